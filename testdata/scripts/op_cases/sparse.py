"""Sparse and ragged tensors, sets and crosses."""

from typing import Any

import numpy as np
import tensorflow as tf

from op_cases import FLOATS, Array, Case, Cases, Const, Draw, array

NUMBERS = ("float32", "float64", "int32", "int64", "complex64")


def longs(values: Any) -> Array:
    return array(values, "int64")


def fixed(values: Any) -> Const:
    return Const(longs(values))


def sparse(d: Draw, *shape: int, dtype: str = "float32", shuffled: bool = False, density: float = 0.4) -> list[Any]:
    """Indices, values and a constant dense shape."""
    indices = longs(np.argwhere(d.rng.random(shape) < density))
    return [d.rng.permutation(indices) if shuffled else indices, d(len(indices), dtype=dtype), fixed(shape)]


def by_kind(*operands: list[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*operands, strict=True))


def row_splits(d: Draw, rows: int, dtype: str = "int64") -> Array:
    return array(np.cumsum([0, *d.ints(0, 3, [rows])]), dtype)


def layout(d: Draw) -> Cases:
    for dtype in ("float32", "int64", "bool", "string", "float16", "complex64"):
        indices, values, shape = sparse(d, 3, 2, 4, dtype=dtype)
        yield Case("SparseToDense", indices, shape, values, d(dtype=dtype))
    indices, values, shape = sparse(d, 4, 5, shuffled=True, density=0.7)
    yield Case("SparseToDense", indices, shape, values, 0.0, validate_indices=False)
    yield Case("SparseToDense", indices, shape, values, 0.0, fails=True)
    yield Case("SparseToDense", array([1, 3], "int32"), array([5], "int32"), np.float32(2), 0.5)
    yield Case("SparseToDense", np.int32(2), [4], np.float32(2), 0.5)
    yield Case("SparseToDense", longs(np.zeros((0, 2))), fixed([2, 0]), d(0), 0.5)
    yield Case("SparseToDense", array([1, 1], "int32"), [5], d(2), 0.5, fails=True)
    yield Case("SparseToDense", array([[0, 5]], "int32"), [2, 5], d(1), 0.5, validate_indices=False, fails=True)

    indices, _, shape = sparse(d, 2, 3, 4)
    for new_shape in ([6, 4], [-1], [4, -1, 2, 1], [2, 3, 4]):
        yield Case("SparseReshape", indices, shape, fixed(new_shape))
    yield Case("SparseReshape", indices[:0], fixed([2, 0, 3]), fixed([2, -1]))
    for new_shape in ([5, -1], [-1, -1], [25], [0, -1]):
        yield Case("SparseReshape", indices, shape, fixed(new_shape), fails=True)
    yield Case("SparseReorder", *sparse(d, 3, 2, 4, dtype="string", shuffled=True))
    yield Case("SparseFillEmptyRows", *sparse(d, 8, 2, dtype="string", density=0.3), "none")
    yield Case("SparseFillEmptyRows", *sparse(d, 8, 2, 2, shuffled=True, density=0.25), 7.0)
    yield Case("SparseFillEmptyRows", *sparse(d, 3, 2, density=1), 7.0)
    yield Case("SparseFillEmptyRows", *sparse(d, 3, 0), 7.0)
    yield Case("SparseFillEmptyRows", *sparse(d, 0, 3), 7.0)
    yield Case("SparseFillEmptyRows", longs([[3, 0]]), d(1), fixed([3, 1]), 7.0, fails=True)
    for start, size in (([1, 0], [2, 3]), ([2, 3], [9, 9]), ([7, 1], [2, 0])):
        yield Case("SparseSlice", *sparse(d, 4, 5), fixed(start), fixed(size))
    yield Case("SparseSplit", fixed(1), *sparse(d, 3, 7, dtype="string"), num_split=3)
    yield Case("SparseSplit", fixed(-2), *sparse(d, 4, 2), num_split=2)
    yield Case("SparseSplit", fixed(0), *sparse(d, 2, 2), num_split=3, fails=True)
    yield Case("SparseConcat", *by_kind(sparse(d, 3, 2), sparse(d, 3, 4), sparse(d, 3, 1)), concat_dim=-1)
    yield Case("SparseConcat", *by_kind(sparse(d, 2, 3, dtype="string"), sparse(d, 4, 3, dtype="string")), concat_dim=0)
    yield Case("SparseConcat", *by_kind(sparse(d, 2, 3), sparse(d, 4, 2)), concat_dim=0, fails=True)

    indices, values, shape = sparse(d, 4, 2, 3, density=0.2)
    yield Case("SerializeSparse", indices, values, shape)
    yield Case("SerializeManySparse", indices, values, shape)
    rows = tf.io.serialize_many_sparse(tf.SparseTensor(indices, values, shape.value)).numpy()
    other = tf.io.serialize_sparse(tf.SparseTensor([[0, 4]], [1.0], [1, 5])).numpy()
    yield Case("DeserializeManySparse", np.concatenate([rows, [other]]), dtype=tf.float32)
    for packed in (other, rows[:1], rows.reshape(2, 2, 3)):
        yield Case("DeserializeSparse", packed, dtype=tf.float32)


def arithmetic(d: Draw) -> Cases:
    for dtype in NUMBERS:
        a, b = sparse(d, 3, 4, dtype=dtype, density=0.6), sparse(d, 3, 4, dtype=dtype, density=0.6)
        yield Case("SparseAdd", *a, *b, array(1.1, "float32" if dtype == "complex64" else dtype))
        yield Case("SparseTensorDenseAdd", *a, d(3, 4, dtype=dtype))
        yield Case("SparseReduceSum", *a, [1])
        for op, shape in (("Add", [3, 4]), ("Mul", [4]), ("Div", [3, 1])):
            yield Case(f"SparseDenseCwise{op}", *a, d.between(1, 3, shape, dtype), optional=True)
        for adjoint_a, adjoint_b in ((False, False), (True, False), (False, True), (True, True)):
            inner = 3 if adjoint_a else 4
            dense = d(*((2, inner) if adjoint_b else (inner, 2)), dtype=dtype)
            yield Case("SparseTensorDenseMatMul", *a, dense, adjoint_a=adjoint_a, adjoint_b=adjoint_b, optional=True)
        for op in ("SparseSparseMaximum", "SparseSparseMinimum"):
            yield Case(op, *a, *b, optional=True)
    yield Case("SparseTensorDenseMatMul", *sparse(d, 3, 4, dtype="float16"), d(4, 2, dtype="float16"))
    yield Case("SparseTensorDenseMatMul", longs([[0, 4]]), d(1), fixed([3, 4]), d(4, 2), fails=True)
    yield Case("SparseDenseCwiseMul", *sparse(d, 3, 1, density=1), d(4), fails=True)
    for op in ("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse"):
        for axes, keep_dims in (([0], False), ([-1, 0], True), ([0, 1, 2], False), ([], False), (1, True)):
            yield Case(op, *sparse(d, 3, 2, 4, shuffled=True), axes, keep_dims=keep_dims)
    for dtype in ("float32", "float64"):
        yield Case("SparseSoftmax", *sparse(d, 2, 2, 4, dtype=dtype, shuffled=dtype == "float64"))

    for name in ("Sum", "Mean", "SqrtN"):
        ids = np.sort(d.rng.choice([1, 2, 4], 14))
        for dtype in (*FLOATS, "int32"):
            inputs = d(20, 2, 2, dtype=dtype), d.ints(0, 19, [14], "int64"), array(ids, "int32")
            yield Case(f"SparseSegment{name}", *inputs, optional=True)
            yield Case(f"SparseSegment{name}WithNumSegments", *inputs, 7, optional=True)
        yield Case(f"SparseSegment{name}", d(0, 3), d.ints(0, 0, [0]), d.ints(0, 0, [0]))
        yield Case(f"SparseSegment{name}WithNumSegments", d(0, 3), d.ints(0, 0, [0]), d.ints(0, 0, [0]), 2)
    for indices, segments in (([0, 3], [0, 1]), ([0, 1, 2], [1, 0, 1]), ([0, 1], [0, 2])):
        yield Case("SparseSegmentSumWithNumSegments", d(3), longs(indices), longs(segments), 2, fails=True)


def sets(d: Draw) -> Cases:
    for operation, dtype in (("a-b", "uint8"), ("b-a", "string"), ("intersection", "string"), ("union", "int64")):
        a, b = d(2, 2, 4, dtype=dtype), sparse(d, 2, 2, 5, dtype=dtype)
        yield Case("DenseToDenseSetOperation", a, d(2, 2, 3, dtype=dtype), set_operation=operation)
        yield Case("DenseToSparseSetOperation", a, *b, set_operation=operation)
        yield Case("SparseToSparseSetOperation", *sparse(d, 2, 2, 3, dtype=dtype), *b, set_operation=operation)
    yield Case(
        "DenseToDenseSetOperation", d(2, 3, dtype="int32"), d(3, 3, dtype="int32"), set_operation="union", fails=True
    )
    yield Case("SetSize", *sparse(d, 2, 3, 5, dtype="string"))
    for normalize, dtype in ((True, "string"), (False, "int64")):
        hypothesis, truth = sparse(d, 3, 4, 5, dtype=dtype, density=0.3), sparse(d, 4, 3, 4, dtype=dtype, density=0.3)
        yield Case("EditDistance", *hypothesis, *truth, normalize=normalize)


def crosses(d: Draw) -> Cases:
    columns = by_kind(sparse(d, 4, 3, dtype="string", density=0.6), sparse(d, 4, 2, dtype="int64", density=0.7))
    dense = (d(4, 2, dtype="string"), d.whole_range(4, 1, dtype="int64"))
    text: dict[str, Any] = {"hashed_output": False, "num_buckets": 0, "hash_key": 0}
    yield Case("SparseCross", *columns, dense, out_type=tf.string, internal_type=tf.int64, **text)
    for buckets in (0, 1000):
        hashed: dict[str, Any] = {"hashed_output": True, "num_buckets": buckets, "hash_key": 956888297470}
        yield Case("SparseCross", *columns, dense, out_type=tf.int64, internal_type=tf.int64, **hashed)
    yield Case("SparseCrossHashed", *columns, dense, fixed(0), False, fixed([137, 173]))
    yield Case("SparseCrossHashed", *columns, dense[:1], fixed(99), True, fixed([137, 173]))
    yield Case("SparseCrossV2", *columns, dense, "+")
    yield Case("SparseCrossV2", (), (), (), dense, "")
    yield Case("SparseCrossV2", *columns, (d(3, 1, dtype="string"),), "+", fails=True)
    splits = row_splits(d, 4)
    inputs = (d(splits[-1], dtype="int64"),), (splits,), *columns, dense[:1]
    yield Case(
        "RaggedCross", *inputs, input_order="SDRS", out_values_type=tf.string, out_row_splits_type=tf.int64, **text
    )
    yield Case(
        "RaggedCross", *inputs, input_order="RSSD", out_values_type=tf.int64, out_row_splits_type=tf.int64, **hashed
    )


def ragged(d: Draw) -> Cases:
    outer = row_splits(d, 4)
    inner = row_splits(d, outer[-1])
    outer_ids, inner_ids = (longs(np.repeat(np.arange(len(s) - 1), np.diff(s))) for s in (outer, inner))
    partitions = {
        "ROW_SPLITS ROW_SPLITS": (outer, inner),
        "FIRST_DIM_SIZE VALUE_ROWIDS VALUE_ROWIDS": (fixed(4), outer_ids, inner_ids),
        "ROW_SPLITS VALUE_ROWIDS": (outer, inner_ids),
    }
    for kinds, tensors in partitions.items():
        for shape in (-1, [-1, 2, -1, 2], [3, 5, 1, -1], [6, -1, 0, 2]):
            yield Case(
                "RaggedTensorToTensor", fixed(shape), d(inner[-1], 2), d(2), tensors, row_partition_types=kinds.split()
            )
    one_level: dict[str, Any] = {"row_partition_types": ["ROW_SPLITS"]}
    yield Case(
        "RaggedTensorToTensor", [-1, 4], d(outer[-1], dtype="string"), "?", (array(outer, "int32"),), **one_level
    )
    yield Case("RaggedTensorToTensor", -1, d(0), 1.0, (longs([0, 0, 0]),), **one_level)
    yield Case("RaggedTensorToTensor", -1, d(0), 1.0, (longs([0]),), **one_level)
    yield Case("RaggedTensorToTensor", [-1, -1, 3], d(2, 2), 1.0, (longs([0, 2]),), fails=True, **one_level)
    yield Case("RaggedTensorToSparse", (outer, inner), d(inner[-1], 2))
    yield Case("RaggedTensorToSparse", (array(outer, "int32"),), d(outer[-1], dtype="string"))
    yield Case("RaggedTensorToSparse", (longs([0, 0]),), d(0, 3))
    yield Case("RaggedTensorToSparse", (longs([0, 3, 2]),), d(2), fails=True)
    yield Case("RaggedGather", (outer, inner), d(inner[-1], 2), d.ints(0, 3, [5]), OUTPUT_RAGGED_RANK=2)
    yield Case("RaggedGather", (outer,), d(outer[-1], dtype="string"), d.ints(0, 3, [2, 3]), OUTPUT_RAGGED_RANK=2)
    yield Case("RaggedGather", (outer,), d(outer[-1]), d.ints(0, 3, [0]), OUTPUT_RAGGED_RANK=1)
    yield Case("RaggedGather", (outer,), d(outer[-1]), [4], OUTPUT_RAGGED_RANK=1, fails=True)
    for dtype in ("int32", "int64", "float32", "float64"):
        yield Case("RaggedRange", d(6, dtype=dtype), d(6, dtype=dtype), array([1, 2, -1, -3, 1.1, -1.7], dtype))
    yield Case("RaggedRange", 0, d.ints(0, 4, [3]), 1, Tsplits=tf.int32)
    yield Case("RaggedRange", 0.0, 1.0, 0.1)
    yield Case("RaggedRange", 0, 3, 0, fails=True)
    yield Case("RaggedFillEmptyRows", outer_ids, d(outer[-1], dtype="string"), fixed(6), "none")


def cases() -> Cases:
    d = Draw()
    for group in (layout, arithmetic, sets, crosses, ragged):
        yield from group(d)
