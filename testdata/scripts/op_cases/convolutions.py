"""Convolutions and pools."""

from typing import Any

import numpy as np
import tensorflow as tf

from . import FLOATS, Case, Cases, Draw, array

ONES = [1, 1, 1, 1]


def nhwc(*spatial: int) -> list[int]:
    return [1, *spatial, 1]


def forward(draw: Draw) -> Cases:
    x = draw(2, 5, 6, 2)
    for padding in ("SAME", "VALID"):
        for kernel, strides, dilations in (
            ((3, 3), (1, 1), (1, 1)), ((2, 4), (2, 3), (1, 1)), ((1, 1), (2, 2), (1, 1)), ((2, 3), (1, 1), (3, 2)),
        ):  # fmt: skip
            yield Case(
                "Conv2D", x, draw(*kernel, 2, 2), strides=nhwc(*strides), dilations=nhwc(*dilations), padding=padding
            )
        yield Case("Conv3D", draw(1, 3, 4, 3, 2), draw(2, 3, 1, 2, 2), strides=nhwc(1, 2, 2), padding=padding)
        yield Case("DepthwiseConv2dNative", x, draw(3, 2, 2, 2), strides=nhwc(2, 2), padding=padding)
        yield Case("Dilation2D", x[:1], draw(2, 3, 2), strides=nhwc(2, 1), rates=nhwc(1, 2), padding=padding)
    explicit: dict[str, Any] = {
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, 2, 0, 1, 3, 0, 0],
        "strides": nhwc(2, 2),
    }
    yield Case("Conv2D", x, draw(2, 2, 2, 1), **explicit)
    yield Case("DepthwiseConv2dNative", x, draw(2, 2, 2, 1), **explicit)
    yield Case(
        "DepthwiseConv2dNative", x, draw(2, 2, 2, 1), strides=ONES, dilations=nhwc(2, 3), padding="VALID", xla=True
    )
    valid: dict[str, Any] = {"strides": ONES, "padding": "VALID"}
    for dtype in (*FLOATS, "int32"):
        yield Case("Conv2D", draw(1, 3, 3, 2, dtype=dtype), draw(2, 2, 2, 2, dtype=dtype), **valid)
    yield Case("Conv2D", draw(1, 3, 3, 4), draw(2, 2, 2, 6), **valid)
    yield Case("Conv2D", draw(0, 3, 3, 2), draw(2, 2, 2, 3), **valid)
    yield Case("Conv2D", draw(1, 2, 3, 2), draw(3, 2, 2, 3), **valid)
    yield Case("Conv2D", draw(1, 1, 3, 2), draw(3, 2, 2, 3), fails=True, **valid)
    yield Case("Conv2D", draw(1, 3, 3, 3), draw(2, 2, 2, 3), fails=True, **valid)
    yield Case("Conv2D", x, draw(1, 1, 2, 1), strides=[2, 1, 1, 1], padding="SAME", fails=True)
    yield Case(
        "Conv2D", draw(1, 2, 4, 5), draw(2, 3, 2, 3), strides=[1, 1, 2, 1], data_format="NCHW", xla=True,
        padding="EXPLICIT", explicit_paddings=[0, 0, 0, 0, 1, 0, 0, 2],
    )  # fmt: skip
    yield Case(
        "Conv3D", draw(1, 2, 3, 3, 2), draw(2, 2, 1, 2, 2), strides=[1, 1, 2, 1, 1], dilations=[1, 1, 1, 2, 1],
        padding="SAME", data_format="NCDHW", xla=True,
    )  # fmt: skip
    yield Case("Conv", draw(2, 2, 3, 3, 2), draw(2, 2, 2, 2), batch_dims=2, **valid)
    yield Case("Conv", draw(1, 2, 3, 2, 2), draw(2, 2, 1, 2, 2), strides=nhwc(1, 2, 1), padding="SAME")


def transposed(draw: Draw) -> Cases:
    def case(op: str, image: list[int], kernel: list[int], xla: bool = False, **attrs: Any) -> Case:
        forward_op = getattr(tf.raw_ops, op.split("Backprop")[0])
        weights = draw(*kernel)
        convolve = tf.function(lambda x: forward_op(input=x, filter=weights, **attrs), autograph=False)
        shape = convolve.get_concrete_function(tf.TensorSpec(image)).output_shapes
        return Case(op, image, weights, draw(*shape), xla=xla, **attrs)

    op = "Conv2DBackpropInput"
    for padding in ("SAME", "VALID"):
        for kernel, strides in (
            ((2, 2), (2, 2)), ((4, 6), (2, 3)), ((3, 3), (2, 2)), ((3, 2), (1, 1)), ((1, 2), (3, 3)), ((5, 4), (3, 2)),
        ):  # fmt: skip
            yield case(op, [1, 7, 6, 2], [*kernel, 2, 2], strides=nhwc(*strides), padding=padding)
        yield case(op, [1, 7, 8, 1], [3, 2, 1, 2], strides=nhwc(2, 3), dilations=nhwc(2, 2), padding=padding, xla=True)
        for kernel, strides in (((2, 2, 2), (2, 2, 1)), ((3, 2, 1), (2, 1, 2))):  # type: ignore[assignment]
            yield case(
                "Conv3DBackpropInputV2", [1, 4, 3, 3, 1], [*kernel, 1, 2], strides=nhwc(*strides), padding=padding
            )
        for size in (2, 3):
            depthwise = "DepthwiseConv2dNativeBackpropInput"
            yield case(depthwise, [2, 4, 5, 2], [size, size, 2, 2], strides=nhwc(2, 2), padding=padding)
    for size in (2, 3):
        yield case(op, [1, 4, 4, 4], [size, size, 2, 6], strides=nhwc(2, 2), padding="SAME", xla=True)
        pads = [0, 0, 5, 0, 1, 4, 0, 0]
        yield case(op, [1, 4, 3, 1], [size, size, 1, 2], strides=nhwc(2, 2), padding="EXPLICIT", explicit_paddings=pads)
    yield case(op, [1, 2, 2, 1], [1, 1, 1, 1], strides=nhwc(3, 3), padding="SAME")
    yield case(op, [0, 4, 4, 1], [2, 2, 1, 1], strides=nhwc(2, 2), padding="SAME")
    yield case(op, [1, 2, 4, 5], [3, 3, 2, 1], strides=[1, 1, 2, 2], padding="SAME", data_format="NCHW", xla=True)
    yield Case(op, [4, 4], draw(2, 2, 1, 2), draw(1, 2, 2, 2), strides=nhwc(2, 2), padding="SAME")
    yield Case(op, [1, 9, 4, 1], draw(2, 2, 1, 2), draw(1, 2, 2, 2), strides=nhwc(2, 2), padding="SAME", fails=True)


def pools(draw: Draw) -> Cases:
    x = draw(2, 5, 4, 2) - 2
    for padding in ("SAME", "VALID"):
        for op in ("MaxPool", "AvgPool"):
            yield Case(op, x, ksize=nhwc(2, 2), strides=nhwc(2, 2), padding=padding)
            yield Case(op, x, ksize=nhwc(4, 3), strides=nhwc(3, 1), padding=padding)
            yield Case(op + "3D", draw(1, 3, 4, 3, 1) - 2, ksize=nhwc(2, 3, 2), strides=nhwc(2, 1, 2), padding=padding)
        yield Case("MaxPoolV2", x, nhwc(3, 2), nhwc(2, 1), padding=padding)
        for batch in (False, True):
            yield Case(
                "MaxPoolWithArgmax", draw.ints(-3, -1, [2, 4, 3, 2], "float32"), ksize=nhwc(3, 2), strides=nhwc(2, 2),
                padding=padding, include_batch_in_index=batch,
            )  # fmt: skip
    halves: dict[str, Any] = {"ksize": nhwc(2, 2), "strides": nhwc(2, 2), "padding": "SAME"}
    for op in ("MaxPool", "AvgPool"):
        for dtype in ("float64", "float16", "bfloat16", "int8", "uint8", "int64"):
            yield Case(op, draw(1, 3, 3, 1, dtype=dtype), optional=True, **halves)
        yield Case(op, draw(0, 4, 4, 1), **halves)
        yield Case(op, x, ksize=[1, 1, 3, 2], strides=[1, 1, 2, 1], padding="SAME", data_format="NCHW", xla=True)
    yield Case("MaxPool", array([1, np.inf, -np.inf, 2]).reshape(1, 2, 2, 1), **halves)
    yield Case(
        "MaxPool", x, ksize=nhwc(2, 3), strides=ONES, padding="EXPLICIT", explicit_paddings=[0, 0, 1, 0, 2, 1, 0, 0]
    )
    yield Case("MaxPool", draw(1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    yield Case("MaxPool", x, ksize=[2, 1, 1, 1], strides=ONES, padding="VALID", fails=True)


def cases() -> Cases:
    for group in (forward, transposed, pools):
        yield from group(Draw())
