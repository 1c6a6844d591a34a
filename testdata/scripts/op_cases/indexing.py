"""Scatters, segments, ordering, blocks and diagonals."""

from typing import Any

import numpy as np
import tensorflow as tf

from . import FLOATS, Case, Cases, Const, Draw, array
from .movement import i32, i64


def scatters(draw: Draw) -> Cases:
    repeated = i32([[1, 0], [2, 1], [1, 0]])
    for op in ("Update", "Add", "Sub", "Max", "Min"):
        op = "TensorScatter" + op
        for dtype in ("float32", "float16", "uint8", "int64", "bool", "string", "complex64"):
            if op.endswith("Update") or dtype not in ("bool", "string"):
                yield Case(op, draw(3, 2, dtype=dtype), i64([[2], [0]]), draw(2, 2, dtype=dtype), optional=True)
        yield Case(op, draw(3, 2), repeated, draw(3))
        yield Case(op, draw(3, 2), draw(0, 1, dtype="int32"), draw(0, 2))
        yield Case(op, draw(3, 2), i32([[3]]), draw(1, 2), fails=True)
    yield Case("TensorScatterAdd", draw(3), i32([[3], [1], [-1]]), draw(3), bad_indices_policy="IGNORE")
    yield Case("TensorScatterAdd", draw(3, 2), i32([[1]]), draw(1, 3), fails=True)
    yield Case("ScatterNdNonAliasingAdd", draw(3, 2), repeated, draw(3))
    for dtype in ("float32", "int32", "bool", "complex64"):
        yield Case("ScatterNd", repeated, draw(3, 2, dtype=dtype), [3, 2, 2])
    yield Case("ScatterNd", [[[0]], [[2]]], draw(2, 1), [3])
    yield Case("ScatterNd", repeated, draw(3), [2, 2], fails=True)
    for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
        yield Case(op, draw(4, 2), i32([1, -1, 6]), draw(3, 2))
    yield Case("InvertPermutation", i64([2, 0, 3, 1]))
    yield Case("InvertPermutation", i32([0, 0, 1]), fails=True)
    yield Case("InvertPermutation", i32([0, 2]), fails=True)
    yield Case("HistogramFixedWidth", draw(4, 5), array([-1, 1.5]), 5)
    yield Case("HistogramFixedWidth", draw(20, dtype="int32"), [-5, 5], 3, dtype=tf.int64)
    yield Case("HistogramFixedWidth", draw(2), array([1, 1]), 5, fails=True)
    for dtype in ("float32", "string", "complex64"):
        data = (draw(2, 1, 2, dtype=dtype), draw(2, dtype=dtype), draw(2, 2, dtype=dtype))
        yield Case("DynamicStitch", ([[3], [0]], 1, [2, 3]), data)
        yield Case("DynamicStitch", (i32([[3], [0]]), i32(1), i32([2, 3])), data)
    yield Case("ParallelDynamicStitch", ([1], [0, 2]), (draw(1), draw(2)))
    yield Case("DynamicStitch", ([],), (draw(0, 2),))
    yield Case("DynamicStitch", ([-1, 1],), (draw(2),), fails=True)
    yield Case("DynamicStitch", ([0, 1],), (draw(3),), fails=True)


def segments(draw: Draw) -> Cases:
    for name in ("Sum", "Prod", "Max", "Min"):
        op = "UnsortedSegment" + name
        for dtype in ("float32", "float16", "int8", "int64"):
            yield Case(op, draw(4, 2, dtype=dtype), i64([2, 0, -1, 2]), 4)
        yield Case(op, draw(2, 2), [[0, 1], [1, 1]], 2)
        yield Case(op, draw(0, 2), i32([]), 1)
        yield Case(op, draw(2), i32([0, 2]), 2, fails=True)
        yield Case(f"Segment{name}V2", draw(4, 2), i32([0, 0, 2, 2]), 3, xla=True)
    yield Case("UnsortedSegmentSum", draw(3, dtype="complex64"), i32([1, 0, 1]), 2)
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        op = "Segment" + name
        for dtype in ("float32", "float64", "float16", "uint8", "int32"):
            yield Case(op, draw(5, 2, dtype=dtype), [1, 1, 3, 3, 4])
        yield Case(op, draw(3), i64([0, 0, 2]))
        yield Case(op, draw(0, 2), [])
        yield Case(op, draw(3), [1, 0, 2], fails=True)
    yield Case("SegmentMean", draw(3, 2, dtype="complex64"), [0, 0, 1])
    yield Case("SegmentSum", draw(2), [-1, 0], fails=True)


def ordering(draw: Draw) -> Cases:
    for dtype in (*FLOATS, "int8", "uint8", "int32", "int64", "uint64"):
        for k in (1, 3, 9):
            yield Case("TopKV2", draw.ints(0 if dtype[0] == "u" else -3, 3, [2, 11], dtype), k)
    extremes = array([0.0, np.inf, -0.0, -np.inf, 1, -np.inf, np.inf, 0.0, -1, 2, 3, 4, 5, 6])
    for k in (0, 4, 14):
        yield Case("TopKV2", extremes, k, index_type=tf.int64)
    yield Case("TopKV2", i32([-(2**31)] * 8 + [2**31 - 1] * 2), 3)
    yield Case("TopKV2", draw.whole_range(5, dtype="uint64"), 5)
    yield Case("TopKV2", draw.ints(-99, 99, [1500], "int8"), 600)
    yield Case("TopKV2", draw(2, 1, 4), i32(2))
    yield Case("TopKV2", draw(0, 4), 2)
    yield Case("TopKV2", draw(2, 4), 5, fails=True)
    data = draw(2, 6)
    best = [part.numpy() for part in tf.math.top_k(data, 2)]
    yield Case("TopK", data, k=2, reference=lambda: best)
    distinct = array(draw.rng.permutation(24).reshape(2, 4, 3))
    for largest in (False, True):
        yield Case("ApproxTopK", distinct, k=2, reduction_dimension=1, is_max_k=largest, shaped=True, xla=True)
        yield Case("NthElement", draw(2, 9), 1, reverse=largest)
        yield Case("NthElement", draw(5, dtype="int32"), 4, reverse=largest)
    yield Case("NthElement", draw(3), 3, fails=True)
    scores = array([[1, 2, 2, 3], [1, 2, 2, 3], [1, 2, 2, 3], [3, np.nan, 0, 0], [1, 0, 0, 0]])
    yield Case("InTopK", scores, i32([0, 1, 3, 0, 4]), k=2)
    yield Case("InTopKV2", scores, i64([0, 2, 3, 0, -1]), i64(2))
    for op in ("LowerBound", "UpperBound"):
        for length in (0, 5, 33, 64):
            yield Case(op, np.sort(draw.ints(-8, 8, [2, length], "float32")), draw(2, 7, dtype="int32").astype("f"))
        yield Case(op, i64([[1, 3, 3]]), i64([[3, 4, 0]]), out_type=tf.int64)
    for dtype in ("float32", "float64", "int32", "int64"):
        yield Case("Bucketize", draw.ints(-3, 3, [2, 5], dtype), boundaries=[-2, 0, 0, 1.5])
    yield Case("Bucketize", array([np.nan, -np.inf, 7, 50]), boundaries=list(range(40)))
    yield Case("Bucketize", draw(2), boundaries=[])
    yield Case("Bucketize", draw(2), boundaries=[1, 0], fails=True)


def counting(*shape: int) -> Any:
    return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)


def blocks(draw: Draw) -> Cases:
    for layout in ("NHWC", "NCHW"):
        yield Case("SpaceToDepth", counting(1, 4, 2, 4), block_size=2, data_format=layout, xla=layout == "NCHW")
        yield Case("DepthToSpace", counting(1, 8, 2, 4), block_size=2, data_format=layout, xla=layout == "NCHW")
    yield Case("SpaceToDepth", draw(1, 3, 2, 1), block_size=2, fails=True)
    yield Case("DepthToSpace", draw(1, 1, 1, 6), block_size=2, fails=True)
    yield Case("DepthToSpace", draw(1, 1, 2, 4, dtype="string"), block_size=2)
    yield Case("SpaceToBatch", counting(2, 3, 2, 2), [[1, 0], [0, 2]], block_size=2)
    yield Case("BatchToSpace", counting(8, 2, 1, 2), [[1, 0], [0, 1]], block_size=2)
    yield Case("SpaceToBatchND", counting(2, 5, 2), [3], [[0, 1]], shaped=True)
    yield Case("SpaceToBatchND", counting(1, 2, 4), [1, 2], [[1, 0], [1, 1]], shaped=True)
    yield Case("SpaceToBatchND", counting(1, 5, 2), [3], [[0, 0]], shaped=True, fails=True)
    yield Case("BatchToSpaceND", counting(12, 2, 1, 1), [2, 3], [[1, 1], [0, 1]], shaped=True)
    yield Case("BatchToSpace", counting(3, 1, 1, 1), [[0, 0], [0, 0]], block_size=2, fails=True)
    yield Case("BatchToSpaceND", counting(2, 2), [2], [[3, 2]], shaped=True, fails=True)
    for padding in ("SAME", "VALID"):
        window: dict[str, Any] = {"ksizes": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
        yield Case("ExtractImagePatches", counting(1, 3, 6, 2), padding=padding, **window)
        window = {"ksizes": [1, 2, 1, 2, 1], "strides": [1, 1, 2, 2, 1]}
        yield Case("ExtractVolumePatches", counting(1, 2, 3, 3, 2), padding=padding, **window)


def diagonals(draw: Draw) -> Cases:
    yield Case("Diag", counting(2, 2))
    yield Case("DiagPart", counting(2, 3, 2, 3))
    yield Case("DiagPart", counting(2, 3), fails=True)
    x = counting(2, 3, 4)
    for dtype in ("float32", "bool", "complex64"):
        yield Case("MatrixDiag", draw(2, 2, dtype=dtype))
        yield Case("MatrixDiagPart", draw(3, 2, dtype=dtype))
        yield Case("MatrixSetDiag", draw(2, 3, dtype=dtype), draw(2, dtype=dtype))
        yield Case("MatrixBandPart", draw(2, 3, dtype=dtype), 0, 1)
    for k in (0, [2], -1, [-1, 2], [1, 3], [-2, -1]):
        for version, attrs in (
            ("V2", {}),
            ("V3", {}),
            ("V3", {"align": "LEFT_RIGHT"}),
            ("V3", {"align": "RIGHT_RIGHT"}),
        ):
            packed = -tf.raw_ops.MatrixDiagPartV3(input=x, k=k, padding_value=99).numpy()
            yield Case("MatrixDiagPart" + version, x, k, np.int32(-1), **attrs)  # type: ignore[arg-type]
            yield Case("MatrixSetDiag" + version, x, packed, k, **attrs)  # type: ignore[arg-type]
            yield Case("MatrixDiag" + version, packed, k, 3, 4, 7, **attrs)  # type: ignore[arg-type]
    for rows, columns in ((-1, -1), (4, -1), (-1, 5)):
        yield Case("MatrixDiagV3", counting(2), 1, rows, columns, 0)
    yield Case("MatrixDiagV3", counting(2), 1, 4, 5, 0, fails=True)
    yield Case("MatrixDiagV3", counting(0), 0, -1, -1, 0)
    yield Case("MatrixDiagPartV3", counting(2, 0), 0, 0)
    yield Case("MatrixDiagPartV3", x, 4, 0, fails=True)
    yield Case("MatrixBandPart", x, Const(i64(-1)), Const(i64(0)))
    yield Case("MatrixBandPart", x, i64(1), i64(-1))
    yield Case("MatrixBandPart", x, i32(4), i32(0), fails=True)


def cases() -> Cases:
    for group in (scatters, segments, ordering, blocks, diagonals):
        yield from group(Draw())
