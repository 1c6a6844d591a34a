"""Ops that make, measure and rearrange tensors."""

from typing import Any

import numpy as np
import tensorflow as tf

from . import Case, Cases, Const, Draw, array

TYPES = ("float32", "float16", "int8", "int64", "bool", "string", "complex64")


def i32(values: Any) -> Any:
    return array(values, "int32")


def i64(values: Any) -> Any:
    return array(values, "int64")


def every_type(draw: Draw) -> Cases:
    for dtype in TYPES:
        x, one = draw(2, 3, dtype=dtype), draw(dtype=dtype)
        yield Case("Shape", x)
        yield Case("Reshape", x, [3, -1])
        yield Case("ExpandDims", x, -1)
        yield Case("Squeeze", x[None])
        yield Case("Fill", [2, 2], one)
        yield Case("ZerosLike", x)
        yield Case("OneHot", i32([1, 0, 5]), 3, one, draw(dtype=dtype))
        yield Case("Transpose", x, [1, 0])
        yield Case("BroadcastTo", x[:, :1], [2, 2, 2])
        yield Case("Tile", x, [2, 2])
        yield Case("ReverseV2", x, [1])
        yield Case("ReverseSequence", x, i32([2, 3]), seq_dim=1)
        yield Case("Roll", x, 1, 1)
        yield Case("ConcatV2", (x, x[:, :1]), -1)
        yield Case("Pack", (x[0], x[1]), axis=1)
        yield Case("Unpack", x, num=3, axis=-1)
        yield Case("Split", 1, x, num_split=3)
        yield Case("Pad", x, [[1, 0], [0, 2]])
        yield Case("PadV2", x, [[0, 1], [1, 0]], one)
        yield Case("MirrorPad", x, [[1, 0], [2, 1]], mode="REFLECT", optional=True)
        yield Case("Slice", x, i32([1, 1]), [1, 2])
        yield Case("StridedSlice", x, [1, 2], [2, 0], [1, -1])
        yield Case("TensorStridedSliceUpdate", x, [0, 0], [2, 3], [1, 2], draw(2, 2, dtype=dtype))
        yield Case("GatherV2", x, i32([2, 0]), 1)
        yield Case("GatherNd", x, i32([[1, 2], [0, 0]]))


def shapes(draw: Draw) -> Cases:
    for op in ("Shape", "Size", "Rank"):
        yield Case(op, draw(2, 0, 3))
        yield Case(op, draw())
        yield Case(op, draw(2, 3, dtype="complex64"))
    yield Case("Size", draw(2, 3), out_type=tf.int64)
    yield Case("ShapeN", (draw(2, 3), draw(4)), out_type=tf.int64)
    for target in ([6], [1, -1, 2], Const(i64([3, 2])), i32([6]), i32([-1])):
        yield Case("Reshape", draw(2, 3), target)
    for target in ([4], [-1, -1], [4, -1], [-2, -3], i32([5]), [[6]]):
        yield Case("Reshape", draw(2, 3), target, fails=True)
    for target in ([-1, 2], [0, -1], [5, 0]):
        yield Case("Reshape", draw(0, 6), target)
    yield Case("Reshape", draw(1), [])
    yield Case("ExpandDims", draw(2, 3), [1])
    yield Case("ExpandDims", draw(2, 3), 3, fails=True)
    yield Case("Squeeze", draw(1, 2, 1), squeeze_dims=[-1])
    yield Case("Squeeze", draw(1, 2, 1), squeeze_dims=[1], fails=True)
    yield Case("BroadcastArgs", i32([2, 1, 0]), i32([3, 1]))
    yield Case("BroadcastArgs", i64([]), i64([3]))
    yield Case("BroadcastArgs", i32([2]), i32([3]), fails=True)
    for left, right in (([2, 1, 4], [3, 1]), ([1, 2], [1, 2]), ([1, 2], [2]), ([], [2, 3]), ([1, 3, 1], [1, 1, 2])):
        yield Case("BroadcastGradientArgs", left, right)
    yield Case("ConcatOffset", -1, (i32([2, 3]), i32([2, 1]), i32([2, 4])))
    yield Case("ConcatOffset", 1, (i32([2, 3]), i32([1, 1])), fails=True)
    yield Case("DataFormatDimMap", i32([0, 1, 3, -1, -4]))
    yield Case("DataFormatDimMap", i64([1, 4]), src_format="NCDHW", dst_format="NDHWC")
    yield Case("DataFormatVecPermute", i32([1, 2, 3, 4]))
    yield Case("DataFormatVecPermute", draw(4, 2, dtype="int64"), src_format="NCHW", dst_format="NHWC")
    yield Case("DataFormatVecPermute", i32([1, 2]), dst_format="NCWH")


def fills(draw: Draw) -> Cases:
    yield Case("Fill", [2, 0], 1.5)
    yield Case("Fill", [-1], 1.5, fails=True)
    yield Case("Empty", [2, 2], dtype=tf.float32, init=True)
    for dtype in ("float32", "int64", "bool"):
        yield Case("OnesLike", draw(3, dtype=dtype))
    for bounds in ((2, 9, 3), (5, -1, -2), (3, 3, 1), (0.0, 1.0, 0.1), (1.0, -2.05, -0.3), (0.0, 0.3, 0.1)):
        yield Case("Range", *bounds)
    yield Case("Range", *(Const(i64(bound)) for bound in (2**60, 2**60 + 5, 2)))
    yield Case("Range", *(Const(np.float64(bound)) for bound in (0, 0.3, 0.1)))
    for bounds in ((0, 5, 0), (0, 5, -1), (5, 0, 1)):
        yield Case("Range", *bounds, fails=True)
    for count in (1, 2, 7):
        yield Case("LinSpace", np.float32(-1), np.float32(2), count)
    yield Case("LinSpace", 0.0, 1.0, 0, fails=True)
    yield Case("OneHot", i64([[0, -1], [2, 2**32 + 1]]), 3, 1.0, 0.0, axis=1)
    yield Case("OneHot", array([1, 255], "uint8"), 4, 1, -1, axis=0)
    yield Case("OneHot", i32(1), 0, 1.0, 0.0)
    yield Case("OneHot", i32(1), -1, 1.0, 0.0, fails=True)


def layout(draw: Draw) -> Cases:
    x = draw(2, 3, 4)
    yield Case("Transpose", x, Const(i64([2, 0, 1])))
    yield Case("Transpose", draw(0, 2), [1, 0])
    yield Case("Transpose", x, [0, 0, 1], fails=True)
    yield Case("ConjugateTranspose", draw(2, 3, dtype="complex64"), [1, 0])
    yield Case("ConjugateTranspose", draw(2, 3), [1, 0])
    yield Case("BroadcastTo", draw(1, 2), [0, 2])
    yield Case("BroadcastTo", draw(3), [2, 2], fails=True)
    yield Case("Tile", draw(2, 1, 2), [1, 3, 2])
    yield Case("Tile", draw(2, 2), [0, 2])
    yield Case("Tile", draw(2), [-1], fails=True)
    yield Case("Reverse", x, [True, False, True])
    yield Case("ReverseV2", x, [-1, 0])
    yield Case("ReverseV2", x, [0, -3], fails=True)
    yield Case("ReverseSequence", x, i64([0, 1, 2, 2]), seq_dim=0, batch_dim=2)
    yield Case("ReverseSequence", x, i32([4, 1]), seq_dim=1, fails=True)
    yield Case("Roll", x, [7, -5, 1], [1, -1, 1])
    yield Case("Roll", x, i64([-7, 9]), [1, 2])
    yield Case("Roll", x, i32(4), 2)
    yield Case("Roll", draw(0, 2), 1, 0)
    yield Case("Concat", 1, (x, draw(2, 0, 4), draw(2, 1, 4)))
    yield Case("ConcatV2", (draw(2, 3), draw(1, 3)), Const(i64(0)))
    yield Case("ConcatV2", (draw(2, 3), draw(1, 2)), 0, fails=True)
    rows = (draw(1, 2), draw(1, 2))
    yield Case("ParallelConcat", rows, shape=[2, 2], reference=lambda: tf.concat(rows, 0))
    yield Case("Pack", (draw(), draw(), draw()))
    yield Case("Pack", (draw(2, 3),), axis=-2)
    yield Case("Pack", (draw(2), draw(3)), fails=True)
    yield Case("Unpack", x, num=3, fails=True)
    yield Case("Split", -1, x, num_split=2)
    yield Case("Split", 1, x, num_split=2, fails=True)
    yield Case("SplitV", x, [1, -1, 0], -1, num_split=3)
    yield Case("SplitV", x, [2, 1], 1, num_split=2)
    yield Case("SplitV", x, [2, 2], 1, num_split=2, fails=True)
    yield Case("SplitV", x, [-1, -1], 1, num_split=2, fails=True)
    yield Case("Pad", draw(0, 2), [[1, 1], [0, 1]])
    yield Case("Pad", draw(2), [[-1, 0]], fails=True)
    yield Case("MirrorPad", draw(2, 3), [[2, 1], [0, 3]], mode="SYMMETRIC")
    yield Case("MirrorPad", draw(2, 3), [[2, 0], [0, 0]], mode="REFLECT", fails=True)


def strided(x: Any, index: Any, op: str = "StridedSlice", *rest: Any, fails: bool = False) -> Case:
    """Spells a NumPy index as vectors and masks."""
    items = index if isinstance(index, tuple) else (index,)
    spans = [
        item if isinstance(item, slice) else slice(item, item + 1) if isinstance(item, int) else slice(0, 0)
        for item in items
    ]

    def mask(test: Any) -> int:
        return sum(1 << i for i, item in enumerate(items) if test(item))

    masks: dict[str, Any] = {
        "begin_mask": mask(lambda item: isinstance(item, slice) and item.start is None),
        "end_mask": mask(lambda item: isinstance(item, slice) and item.stop is None),
        "ellipsis_mask": mask(lambda item: item is ...),
        "new_axis_mask": mask(lambda item: item is None),
        "shrink_axis_mask": mask(lambda item: isinstance(item, int)),
    }
    vectors = [
        [span.start or 0 for span in spans],
        [span.stop or 0 for span in spans],
        [span.step or 1 for span in spans],
    ]
    return Case(op, x, *vectors, *rest, fails=fails, **masks)


def slices(draw: Draw) -> Cases:
    x, at = np.arange(60, dtype=np.int32).reshape(3, 4, 5), np.s_
    yield Case("Slice", x, [1, 0, 2], [2, -1, 1])
    yield Case("Slice", x, [3, 0, 0], [-1, 2, 0])
    yield Case("Slice", x, i64([1, 2, 0]), Const(i64([2, 2, 5])))
    yield Case("Slice", x, [2, 0, 0], [2, 1, 1], fails=True)
    yield Case("Slice", x, i32([2, 0, 0]), [2, 1, 1], fails=True)
    yield Case("Slice", x, i32([0, -1, 0]), [2, 1, 1], fails=True)
    index: object
    for index in (
        at[1:, :-1, ::2], at[::-1, 2::-2, -1:0:-3], at[-99:2, 99:-99:-1, 3:1], at[1, :, -2], at[..., 1], at[-1, ..., 1:3],
        at[None, 1:, None], at[..., None], at[1:, None, ..., -2, None, :2:-1], at[0, 1, 2, ...], at[::99, ::-99],
    ):  # fmt: skip
        yield strided(x, index)
    yield strided(draw(0, 2), at[::-1, 1])
    yield strided(draw(), at[None])
    for index in (at[3], at[:, -5], at[0, 0, 0, 0], at[..., 0, ...]):
        yield strided(x, index, fails=True)
    yield Case("StridedSlice", x, [0], [1], [0], fails=True)
    yield Case("StridedSlice", x, [2, 1], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=1)
    for position, fails in ((2, False), (-4, False), (4, True), (-5, True)):
        begin, end = i32([0, position]), i32([0, position + 1])
        yield Case("StridedSlice", x, begin, end, [-1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2, fails=fails)
    for index in (at[1:, ::-2, 1::3], at[1, None, ..., 2], at[:, 3:1]):
        yield strided(x, index, "TensorStridedSliceUpdate", -x[index])
    yield strided(x, at[::2, 1], "TensorStridedSliceUpdate", draw(5, dtype="int32"))
    for starts in (i32([1, 0, 2]), i64([-1, 9, 4])):
        yield Case("XlaDynamicSlice", x, starts, Const(array([2, 1, 2], starts.dtype.name)), xla=True)
        yield Case("XlaDynamicUpdateSlice", x, -x[:2, :1, :2], starts, xla=True)
    yield Case("TensorStridedSliceUpdate", x, i32([-1]), i32([0]), [1], -x[0], shrink_axis_mask=1)


def gathers(draw: Draw) -> Cases:
    x = draw(2, 3, 4)
    yield Case("Gather", x, i64([[1], [0]]))
    yield Case("GatherV2", x, i32(2), -1)
    yield Case("GatherV2", x, [3, 0], 2)
    yield Case("GatherV2", x, array([1], "int16"), 1)
    yield Case("GatherV2", x, draw.ints(0, 2, [2, 2]), 1, batch_dims=1)
    yield Case("GatherV2", x, draw.ints(0, 3, [2, 2]), 2, batch_dims=-1)
    yield Case("GatherV2", x, draw.ints(0, 3, [2, 3], "int64"), 2, batch_dims=2)
    yield Case("GatherV2", x, i32([]), 1)
    yield Case("GatherV2", draw(2, 0), i32([1]), 0)
    for indices in (i32([0, 2]), i32([-1]), i64([2**32]), [2]):
        yield Case("GatherV2", x, indices, 0, fails=True)
    yield Case("GatherV2", draw(0, 2), i32([0]), 0, fails=True)
    yield Case("GatherNd", x, i64([[[1]], [[0]]]))
    yield Case("GatherNd", x, [1, 2, 3])
    yield Case("GatherNd", draw(2), draw(2, 0, dtype="int32"))
    yield Case("GatherNd", x, draw(0, 2, dtype="int32"))
    yield Case("GatherNd", x, i32([[0, 3]]), fails=True)
    yield Case("GatherNd", x, [[0, 3]], fails=True)
    yield Case("GatherNd", x, i32([[0, 3], [1, 1], [-1, 0]]), bad_indices_policy="IGNORE")
    yield Case("UnravelIndex", i32([0, 7, 23]), i32([2, 3, 4]))
    yield Case("UnravelIndex", i64(5), i64([3, 2]))
    yield Case("UnravelIndex", i32([6]), i32([3, 2]), fails=True)


def cases() -> Cases:
    for group in (every_type, shapes, fills, layout, slices, gathers):
        yield from group(Draw())
