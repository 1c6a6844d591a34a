"""Fourier transforms and linear algebra."""

import itertools

import numpy as np
import tensorflow as tf

from . import Case, Cases, Draw, array


def fourier(draw: Draw) -> Cases:
    for op in ("FFT", "IFFT"):
        for length in (0, 1, 6, 67, 70):
            yield Case(op, draw(2 if length < 9 else 1, length, dtype="complex64"))
        yield Case(op, draw(5, dtype="complex128"))
        yield Case(op + "2D", draw(2, 3, 4, dtype="complex64"))
        yield Case(op + "3D", draw(2, 3, 2, dtype="complex64"))
    yield Case("FFT", draw(263, dtype="complex64"))
    yield Case("FFT2D", draw(3, dtype="complex64"), fails=True)
    for length in (1, 2, 7, 8, 75, 128, 257):
        batch = 2 if length < 9 else 1
        yield Case("RFFT", draw(batch, length + 1), [length])
        yield Case("IRFFT", draw(batch, length // 2 + 2, dtype="complex64"), [length])
    yield Case("RFFT", draw(6, dtype="float64"), [6], Tcomplex=tf.complex128)
    yield Case("IRFFT", draw(4, dtype="complex128"), [6], Treal=tf.float64)
    yield Case("RFFT", draw.ints(-1, 1, [65 * 65], "float32"), [65 * 65])  # both of its factors are split again
    yield Case("RFFT", draw(0, 4), [4])
    yield Case("RFFT", draw(3), [4], fails=True)
    yield Case("IRFFT", draw(2, dtype="complex64"), [4], fails=True)
    yield Case("RFFT2D", draw(2, 4, 5), [3, 4])
    yield Case("RFFT3D", draw(2, 3, 3), [2, 3, 3])
    yield Case("IRFFT2D", draw(2, 4, 3, dtype="complex64"), [3, 4])
    yield Case("IRFFT3D", draw(2, 3, 2, dtype="complex64"), [2, 3, 3])


def linear_algebra(draw: Draw) -> Cases:
    singular = array([[1, 2], [2, 4]])
    for dtype in ("float32", "float64"):
        x, rhs = draw(2, 4, 4, dtype=dtype), draw(2, 4, 2, dtype=dtype)
        definite = x @ x.transpose(0, 2, 1) + np.eye(4, dtype=dtype)
        yield Case("Cholesky", definite + np.triu(x, 1))
        for op in ("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "Lu"):
            yield Case(op, x, slack=5)
        for adjoint in (False, True):
            yield Case("MatrixSolve", x, rhs, adjoint=adjoint, slack=5)
        # A vector's sign is free, so only the values are compared.
        yield Case("SelfAdjointEigV2", x, defined=1)
        yield Case("Svd", x[:, :3], defined=1)
        yield Case("Svd", x[:, :, :2], full_matrices=True, defined=1)
    yield Case("Svd", singular, compute_uv=False, defined=1)
    yield Case("SelfAdjointEigV2", singular, compute_v=False, defined=1)
    yield Case("Cholesky", array([[[-1]], [[4]], [[0]]]))
    yield Case("MatrixInverse", array([[0, 1, 0], [0, 0, 2], [4, 0, 1]]), adjoint=True)
    for op in ("Cholesky", "MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant"):
        yield Case(op, draw(2, 0, 0))
        yield Case(op, draw(0, 2, 2))
        yield Case(op, draw(2, 3), fails=True)
    yield Case("MatrixDeterminant", singular)
    yield Case("LogMatrixDeterminant", singular[None])
    yield Case("MatrixInverse", singular, fails=True)
    yield Case("MatrixSolve", singular, draw(2, 1), fails=True)
    yield Case("MatrixSolve", draw(2, 2), draw(3, 1), fails=True)
    triangles = draw(2, 1, 3, 3) + 3 * np.eye(3, dtype=np.float32)
    for first, second in itertools.product((False, True), repeat=2):
        yield Case("MatrixTriangularSolve", triangles, draw(2, 3, 2), lower=first, adjoint=second)
        shape = (4, 3) if first else (2, 4)
        yield Case("Qr", draw(2, *shape), full_matrices=second)
        yield Case("MatrixSolveLs", draw(*shape), draw(shape[0], 2), np.float64(0.5), fast=second, slack=5)
    yield Case("Qr", array([[2, 1], [0, -3]]))


def cases() -> Cases:
    for group in (fourier, linear_algebra):
        yield from group(Draw())
