"""Reductions, scans, softmax and normalisation."""

import itertools

import numpy as np
import tensorflow as tf

from . import FLOATS, Case, Cases, Draw, array

ODD_ROWS = array([[1, np.nan, 3], [np.nan, 2, 1], [1, np.inf, np.inf], [-np.inf, 1, 2], [-np.inf] * 3, [np.nan] * 3])


def reductions(draw: Draw) -> Cases:
    for op in ("Sum", "Prod", "Max", "Min", "Mean", "EuclideanNorm"):
        for dtype in (*FLOATS, "int8", "uint8", "int32", "int64"):
            data = draw(3, 3, dtype=dtype)
            yield Case(op, data // array(2, dtype) if op == "EuclideanNorm" else data, -1, optional=True)
        yield Case(op, draw(2, 3, 4), [0, 2], keep_dims=True)
        yield Case(op, draw(2, 3), [1, 0])
        yield Case(op, draw(2, 3), [])
        yield Case(op, draw(0, 2), 0)
        yield Case(op, draw(0, 2), 1)
        yield Case(op, ODD_ROWS, 1)
    for op in ("Sum", "Mean", "EuclideanNorm"):
        yield Case(op, draw(2, 3, dtype="complex64"), 1)
    for dtype in ("int8", "uint8", "int32"):
        yield Case("Mean", draw.whole_range(3, 5, dtype=dtype), 1)
    yield Case("Mean", draw(0, 2, dtype="int32"), 0)
    yield Case("Max", draw(0, 2, dtype="int32"), 0)
    yield Case("Sum", draw(2, 3), 2, fails=True)
    yield Case("Sum", draw(2, 3), [1, -1], fails=True)
    for op in ("All", "Any"):
        yield Case(op, array([[0, 0], [0, 1], [1, 1]], "bool"), 1)
        yield Case(op, draw(0, 2, dtype="bool"), 0, keep_dims=True)
    yield Case("L2Loss", draw(2, 3))
    for op in ("ArgMax", "ArgMin"):
        for dtype in (*FLOATS, "uint8", "int32", "int64", "bool"):
            yield Case(op, draw.ints(0, 2, [3, 5], dtype), -1)
        yield Case(op, draw(3, 2, 2), 0, output_type=tf.int32)
        yield Case(op, ODD_ROWS, 1)
        yield Case(op, draw(0, 2), 1)
        yield Case(op, draw(0, 2), 0, fails=True)


def scans(draw: Draw) -> Cases:
    for op in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
        for exclusive, reverse in itertools.product((False, True), repeat=2):
            yield Case(op, draw(5, 2), 0, exclusive=exclusive, reverse=reverse)
        for dtype in ("float64", "float16", "int64", "uint8"):
            yield Case(op, draw(2, 3, dtype=dtype), -1, optional=True)
        yield Case(op, draw(2, 0), 1, exclusive=True)
    yield Case("Cumsum", draw(4, dtype="complex64"), 0)
    yield Case("CumulativeLogsumexp", array([-np.inf, -np.inf, -1000, 0, 1000]), 0, pointwise=True)


def softmaxes(draw: Draw) -> Cases:
    for op in ("Softmax", "LogSoftmax"):
        for dtype in FLOATS:
            yield Case(op, draw(2, 5, dtype=dtype))
        yield Case(op, draw(2, 1, 3) + 1000)
        yield Case(op, array([1, -np.inf, 2]))
        yield Case(op, draw(0, 3))
        yield Case(op, draw(), fails=True)
    yield Case("SoftmaxCrossEntropyWithLogits", draw(2, 4), draw.between(0, 1, [2, 4]))
    yield Case("SoftmaxCrossEntropyWithLogits", draw(2, 4), draw.between(0, 1, [4]))
    yield Case("SparseSoftmaxCrossEntropyWithLogits", draw(3, 4), array([3, 0, 1], "int64"))
    yield Case("SparseSoftmaxCrossEntropyWithLogits", draw(1, 4), array([4], "int32"), fails=True)


def norms(draw: Draw) -> Cases:
    statistics = (draw(3), draw(3), draw(3), draw.between(0.1, 2, [3]))
    for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
        yield Case(op, draw(2, 2, 1, 3), *statistics, is_training=False, epsilon=0.1, defined=3)
        yield Case(op, draw(2, 2, 2, 3), *statistics[:2], draw(0), draw(0), defined=5)
    op = "FusedBatchNormV3"
    yield Case(op, draw(1, 3, 2, 2), *statistics, is_training=False, data_format="NCHW", defined=3)
    yield Case(op, draw(1, 3, 2, 1, 2), *statistics, data_format="NCDHW", exponential_avg_factor=0.25, defined=5)
    yield Case(op, draw(1, 2, 2, 3, dtype="float16"), *statistics, is_training=False, defined=1)
    yield Case(op, draw(1, 2, 2, 2), *statistics, is_training=False, fails=True)
    x, (scale, offset, mean, variance) = draw(1, 2, 2, 3), statistics
    for scaled in (False, True):
        op = "BatchNormWithGlobalNormalization"
        yield Case(op, x, mean, variance, offset, scale, variance_epsilon=0.1, scale_after_normalization=scaled)
    for radius, beta in ((1, 0.5), (2, 0.75), (9, 1.3)):
        yield Case("LRN", draw(1, 1, 2, 6), depth_radius=radius, bias=1.5, alpha=0.3, beta=beta)


def cases() -> Cases:
    for group in (reductions, scans, softmaxes, norms):
        yield from group(Draw())
