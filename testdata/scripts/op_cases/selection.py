"""Ops that select, count or decode, and so have results whose shapes depend on the data. Also seeded random ops."""

from typing import Any

import numpy as np
import tensorflow as tf

from op_cases import FLOATS, Array, Case, Cases, Const, Draw, array
from op_cases.sparse import longs, row_splits, sparse


def selecting(d: Draw) -> Cases:
    for given in (d(3, 2, 4, dtype="bool"), d.ints(-1, 1, [7]), array([0, -0.0, np.nan, 2]), d(2, 0)):
        yield Case("Where", given)
    yield Case("Where", array([0, 1j, 2], "complex64"))
    for dtype in ("int32", "uint8", "string", "bool", "float16"):
        yield Case("Unique", d(12, dtype=dtype))
    yield Case("UniqueWithCounts", array([0, np.nan, -0.0, 1, np.nan, 1]), out_idx=tf.int64)
    yield Case("Unique", d(0))
    yield Case("Unique", d(2, 2), fails=True)
    for axis in (0, 1, -1):
        yield Case("UniqueWithCountsV2", d(3, 4, 2, dtype="bool")[[0, 1, 0]][:, [0, 1, 1, 3]], [axis])
    yield Case("UniqueV2", d(9, 1, dtype="string"), [0])
    yield Case("UniqueV2", d(9, dtype="int64"), [])
    for dtype in ("int64", "string", "float32"):
        yield Case("ListDiff", d(12, dtype=dtype), d(3, dtype=dtype))
    yield Case("DynamicPartition", d(6, 2), d.ints(0, 2, [6]), num_partitions=4)
    yield Case("DynamicPartition", d(2, 3, dtype="string"), d.ints(0, 1, [2, 3]), num_partitions=2)
    yield Case("DynamicPartition", d(3), np.int32(1), num_partitions=2)
    yield Case("DynamicPartition", d(2), array([0, 2], "int32"), num_partitions=2, fails=True)
    values, boundaries = (array([-2, -1, 0.25, 0.5, 3]), d(5)), (array([-1, 0, 0.5, 1]), array([0]))

    def bucketize() -> list[tf.Tensor]:
        return [tf.minimum(tf.searchsorted(b, v), len(b) - 1) for v, b in zip(values, boundaries, strict=True)]

    yield Case("BoostedTreesBucketize", values, boundaries, reference=bucketize)


def counting(d: Draw) -> Cases:
    for dtype in ("int32", "int64", "float32", "float64"):
        yield Case("Bincount", d.ints(0, 6, [3, 4]), 5, d(0, dtype=dtype))
        yield Case("Bincount", d.ints(0, 6, [12]), np.int32(8), d(12, dtype=dtype))
    yield Case("Bincount", d.ints(0, 6, [0]), 0, d(0))
    yield Case("Bincount", array([1, -1], "int32"), 3, d(0), fails=True)
    yield Case("DenseBincount", array([[1, -1]], "int32"), 3, d(0), fails=True)
    lengths: list[dict[str, Any]] = [{}, {"minlength": 9}, {"maxlength": 3}]
    for binary, weighted in ((False, False), (False, True), (True, False)):
        for shape in ([9], [3, 5]):
            values = d.ints(0, 5, shape, "int64")
            yield Case("DenseBincount", values, Const(longs(5)), d(*shape) if weighted else d(0), binary_output=binary)
            for limits in lengths:
                weights = d(*shape) if weighted else d(0)
                yield Case("DenseCountSparseOutput", values, weights, binary_output=binary, **limits)
            indices, _, dense_shape = sparse(d, *shape, density=0.7)
            values, weights = d.ints(0, 5, [len(indices)]), d(len(indices) * weighted, dtype="int64")
            yield Case("SparseBincount", indices, values, dense_shape, 5, weights, binary_output=binary)
            yield Case("SparseCountSparseOutput", indices, values, dense_shape, weights, binary_output=binary)
        splits = row_splits(d, 5)
        values, weights = d.ints(0, 3, [splits[-1]]), d(splits[-1] * weighted)
        yield Case("RaggedBincount", splits, values, 3, weights, binary_output=binary)
        yield Case("RaggedCountSparseOutput", splits, values, weights, binary_output=binary, minlength=6)
    yield Case("DenseCountSparseOutput", d.ints(0, 5, [2, 0]), d(0), binary_output=False)


def boxes(d: Draw, *leading: int) -> Array:
    """Some are flipped, empty or partly outside the unit square."""
    corner = d.between(-0.1, 0.6, [*leading, 2])
    return np.concatenate([corner, corner + d.between(-0.1, 0.6, corner.shape)], -1)


def suppressing(d: Draw) -> Cases:
    corners, scores = boxes(d, 30), d.between(-0.5, 1, [30])
    yield Case("NonMaxSuppression", corners, scores, 30, iou_threshold=0.25)
    yield Case("NonMaxSuppressionV2", corners, scores, 4, 0.0)
    yield Case("NonMaxSuppressionV2", corners[:0], scores[:0], 4, 0.5)
    yield Case("NonMaxSuppressionV2", corners, scores, 4, 1.5, fails=True)
    yield Case("NonMaxSuppressionV3", corners, scores, 30, 0.25, 0.25)
    yield Case("NonMaxSuppressionV3", array(corners, "float16"), array(scores, "float16"), 30, 0.3, 0.0)
    for pad in (False, True):
        yield Case("NonMaxSuppressionV4", corners, scores, 20, 0.1, 0.5, pad_to_max_output_size=pad)
        for sigma in (0.0, 0.3):
            yield Case("NonMaxSuppressionV5", corners, scores, 25, 0.2, 0.1, sigma, pad_to_max_output_size=pad)
    yield Case("NonMaxSuppressionWithOverlaps", d.between(0, 1, [9, 9]), d(9), 9, 0.7, -1.0)
    for per_box, pad, clip in ((1, False, True), (3, True, False)):
        distinct = array(d.rng.permutation(72).reshape(2, 12, 3) / 128)
        for per_class, total in ((2, 9), (9, 14)):
            inputs = boxes(d, 2, 12, per_box), distinct, per_class, total, 0.2, 0.25
            yield Case("CombinedNonMaxSuppression", *inputs, pad_per_class=pad, clip_boxes=clip)


def decoding(d: Draw) -> Cases:
    for merge, dtype in ((False, "float32"), (True, "float64")):
        logits, lengths = array(d.rng.normal(0, 2, (8, 3, 4)).round(3), dtype), array([8, 3, 6], "int32")
        yield Case("CTCGreedyDecoder", logits, lengths, merge_repeated=merge)
        yield Case("CTCGreedyDecoder", logits, array([0, 8, 1], "int32"), blank_index=0)
        for width, paths in ((1, 1), (4, 3), (100, 2)):
            # TensorFlow adds the probabilities of paths in single precision, whatever the type.
            slack = 1e7 if dtype == "float64" else 1
            yield Case(
                "CTCBeamSearchDecoder",
                logits,
                lengths,
                beam_width=width,
                top_paths=paths,
                merge_repeated=merge,
                slack=slack,
            )
    yield Case("CTCGreedyDecoder", logits, lengths + 1, fails=True)


def drawing(d: Draw) -> Cases:
    seeds: dict[str, Any] = {"seed": 87654321, "seed2": 2**40 + 7}
    for dtype in FLOATS:
        yield Case("RandomUniform", [3, 3], dtype=dtype, slack=0, **seeds)
        yield Case("RandomStandardNormal", [7], dtype=dtype, **seeds)
        yield Case("TruncatedNormal", [5, 9], dtype=dtype, seed=3)
    yield Case("RandomUniform", [], dtype=tf.float32, seed2=-1)
    for dtype in ("int32", "int64"):
        yield Case("RandomUniformInt", longs([7]), array(-5, dtype), array(np.iinfo(dtype).max, dtype), **seeds)
    yield Case("RandomUniformInt", [2], 3, 3, fails=True, **seeds)
    yield Case("RandomShuffle", d(9, 2), **seeds)
    yield Case("RandomShuffle", d(6, dtype="string"), **seeds)
    yield Case("Multinomial", array([[0, 1, -np.inf, 0.5], [2, 2, 2, 2]]), 7, **seeds)
    yield Case("Multinomial", d(1, 5, dtype="float64"), 9, output_dtype=tf.int32, **seeds)
    for dtype in ("float32", "float64"):
        yield Case("RandomGamma", [5], array([0.3, 1, 2.5, 40], dtype), pointwise=True, **seeds)
        yield Case("RandomPoissonV2", [2, 3], array([0, 0.7, 9, 10, 300], dtype), **seeds)


def cases() -> Cases:
    d = Draw()
    for group in (selecting, counting, suppressing, decoding, drawing):
        yield from group(d)
