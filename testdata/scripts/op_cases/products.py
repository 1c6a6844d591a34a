"""Matrix products and Einsum."""

import itertools

import tensorflow as tf

from . import COMPLEX, FLOATS, Case, Cases, Const, Draw

EQUATIONS = (
    "ab,bc->ac", "ab,cb->ca", "abc,acd->abd", "abc,cde->abde", "aecd,abcd->acbe", "acbe,aecd->abcd", "abcd,cde->abe",
    "ab,ac->abc", "ab,ab->a", "ab,ab->", "abc,bde->da", "a,b->ba", ",ab->ab", "abc->ca", "aba->b", "aab,bc->ac",
    "ab->aab", "cd,abc->abd",
)  # fmt: skip
SIZES = {"a": 2, "b": 3, "c": 2, "d": 4, "e": 3}


def matrices(draw: Draw) -> Cases:
    for flip_left, flip_right in itertools.product((False, True), repeat=2):
        left, right = (3, 2) if flip_left else (2, 3), (4, 3) if flip_right else (3, 4)
        for dtype in ("float32", "complex64"):
            x, y = draw(*left, dtype=dtype), draw(*right, dtype=dtype)
            yield Case("MatMul", x, y, transpose_a=flip_left, transpose_b=flip_right)
            yield Case("BatchMatMulV2", draw(2, *left, dtype=dtype), y, adj_x=flip_left, adj_y=flip_right)
    for dtype in (*FLOATS, "int32", "int64"):
        yield Case("MatMul", draw(2, 5, dtype=dtype), draw(5, 3, dtype=dtype))
    yield Case("MatMul", draw(7, 19), Const(draw(19, 18)))
    yield Case("MatMul", draw(2, 0), draw(0, 3))
    yield Case("MatMul", draw(0, 2), draw(2, 3))
    yield Case("MatMul", draw(2, 3), draw(2, 3), fails=True)
    yield Case("MatMul", draw(1, 2, 3), draw(3, 2), fails=True)
    yield Case("SparseMatMul", draw(3, 2), draw(3, 4, dtype="bfloat16"), transpose_a=True)
    yield Case("BatchMatMul", draw(2, 2, 3), draw(2, 3, 2))
    for batches in (((2, 1), (3,)), ((2, 3), (2, 1)), ((), (2,)), ((2, 3), (1, 1)), ((1,), (0,))):
        yield Case("BatchMatMulV2", draw(*batches[0], 2, 3), draw(*batches[1], 3, 2))
    yield Case("BatchMatMulV2", draw(2, 2, 3), draw(3, 3, 2), fails=True)
    x, y = draw.whole_range(2, 2, 5, dtype="int8"), draw.whole_range(2, 5, 3, dtype="int8")
    yield Case("BatchMatMulV3", x, y, Tout=tf.int32)
    yield Case("BatchMatMulV3", draw(2, 2, 3), draw(3, 2), Tout=tf.float32)


def einsums(draw: Draw) -> Cases:
    for equation in EQUATIONS:
        terms = equation.split("->")[0].split(",")
        yield Case("Einsum", tuple(draw(*(SIZES[label] for label in term)) for term in terms), equation=equation)
    yield Case("Einsum", (Const(draw(3, 2)), draw(4, 2)), equation="ab,cb->ac")
    yield Case("Einsum", (draw(2, 1, 2, 3), draw(3, 3, 2)), equation="...ab,...bc->...ac")
    yield Case("Einsum", (draw(2, 2, 3), draw(2, 3)), equation="a...b,cb->...ca")
    yield Case("XlaEinsum", draw(2, 3), draw(4, 3), equation="ab,cb->ca", xla=True)
    yield Case("Einsum", (draw(2, 0), draw(0, 3)), equation="ab,bc->ac")
    for dtype in ("float16", "int32", *COMPLEX):
        yield Case("Einsum", (draw(2, 3, dtype=dtype), draw(2, 3, dtype=dtype)), equation="ab,cb->ac")
    yield Case("Einsum", (draw(2, 2, dtype="complex64"),), equation="aa->")
    yield Case("Einsum", (draw(2, 3), draw(1, 3)), equation="ab,ab->b", fails=True)
    yield Case("Einsum", (draw(2, 3),), equation="abc->a", fails=True)
    yield Case("Einsum", (draw(2, 3),), equation="...a->a", fails=True)


def cases() -> Cases:
    for group in (matrices, einsums):
        yield from group(Draw())
