"""Recurrent cells, the ops that graph optimisers fuse, and gradients."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from . import Case, Cases, Draw, array
from .convolutions import ONES, nhwc

ELEMENTWISE_GRADIENTS = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh Sqrt Rsqrt Reciprocal Inv"
ACTIVATIONS = {
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "LeakyRelu": tf.nn.leaky_relu,
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "GeluExact": tf.nn.gelu,
    "GeluApproximate": partial(tf.nn.gelu, approximate=True),
}


def recurrent(draw: Draw) -> Cases:
    operands = (draw(2, 2), draw(2, 2), draw(5, 8), draw(2), draw(2), draw(2), draw(8))
    for peephole in (False, True):
        attrs: dict[str, Any] = {"use_peephole": peephole, "cell_clip": 0.7 if peephole else -1}
        yield Case("LSTMBlockCell", draw(2, 3), *operands, forget_bias=0.5, **attrs)
        for op in ("BlockLSTM", "BlockLSTMV2"):
            yield Case(op, np.int64(3), draw(3, 2, 3), *operands, **attrs)
    yield Case("LSTMBlockCell", draw(2, 4), *operands, fails=True)
    yield Case("GRUBlockCell", draw(2, 3), draw(2, 2), draw(5, 4), draw(5, 2), draw(4), draw(2))


def fused(draw: Draw) -> Cases:
    """Most of these have a kernel only with oneDNN, so their reference is the ops that were fused."""
    x, weights, bias = draw(2, 3), draw(4, 3), draw(4)
    for name, activation in ACTIVATIONS.items():
        reference = partial(activation, x @ weights.T + bias)
        attrs: dict[str, Any] = {"fused_ops": ["BiasAdd", name], "transpose_b": True}
        yield Case("_FusedMatMul", x, weights, (bias,), reference=eagerly(reference), **attrs)
    image, kernel, side = draw(1, 3, 3, 2), draw(2, 2, 2, 2), draw(1, 3, 3, 2)
    statistics = (draw(2), draw(2), draw(2), draw.between(0.1, 2, [2]))
    same: dict[str, Any] = {"strides": ONES, "padding": "SAME"}
    yield Case("_FusedConv2D", image, kernel, (bias[:2],), (), num_args=1, fused_ops=["BiasAdd", "Relu6"], **same)
    attrs = {"num_args": 4, "fused_ops": ["FusedBatchNorm", "LeakyRelu"], "epsilon": 0.1, "leakyrelu_alpha": 0.3}
    yield Case("_FusedConv2D", image, kernel, statistics, (), **attrs, **same)
    residual = eagerly(lambda: tf.nn.relu(tf.nn.conv2d(image, kernel, **same) + bias[:2] + side))
    attrs = {"num_args": 2, "fused_ops": ["BiasAdd", "Add", "Relu"]}
    yield Case("_FusedConv2D", image, kernel, (bias[:2], side), (), reference=residual, **attrs, **same)
    depthwise = eagerly(lambda: tf.nn.depthwise_conv2d(image, kernel, **same) + bias)
    yield Case(
        "_FusedDepthwiseConv2dNative", image, kernel, (bias,), fused_ops=["BiasAdd"], reference=depthwise, **same
    )
    attrs = {"strides": [1] * 5, "padding": "VALID"}
    volume = eagerly(lambda: tf.nn.conv3d(image[None], kernel[None], **attrs) + bias[:2])
    yield Case("_FusedConv3D", image[None], kernel[None], (bias[:2],), fused_ops=["BiasAdd"], reference=volume, **attrs)
    deep, extra, scale, offset, mean, variance = draw(1, 1, 2, 4), draw(1, 1, 2, 4), *draw.between(0.1, 2, [4, 4])
    normalised = eagerly(
        lambda: tf.nn.relu(tf.nn.batch_normalization(deep, mean, variance, offset, scale, 1e-4) + extra)
    )
    attrs = {"is_training": False, "activation_mode": "Relu"}
    yield Case("_FusedBatchNormEx", deep, scale, offset, mean, variance, (extra,), reference=normalised, **attrs)
    pads = [[0, 0], [1, 2], [0, 1], [0, 0]]
    attrs = {"strides": nhwc(2, 1), "padding": "VALID"}
    yield Case("FusedPadConv2D", image, pads, kernel, mode="REFLECT", shaped=True, **attrs)
    for align in (False, True):
        op = "FusedResizeAndPadConv2D"
        yield Case(op, image, [4, 5], pads, kernel, mode="SYMMETRIC", resize_align_corners=align, shaped=True, **attrs)


def eagerly(compute: Any) -> Any:
    result = compute().numpy()
    return lambda: result


def gradients(draw: Draw) -> Cases:
    for name in ELEMENTWISE_GRADIENTS.split():
        yield Case(name + "Grad", draw(8) + 0.03125, np.append(draw(6) * 4, array([0, 6])))
    yield Case("ReluGrad", draw(2), draw(3), fails=True)
    for layout in ("NHWC", "NCHW"):
        yield Case("BiasAddGrad", draw(2, 3, 1, 2), data_format=layout)
    yield Case("StridedSliceGrad", [3, 5], [1, 4], [2, 0], [1, -2], draw(2), shrink_axis_mask=1)
    for padding in ("SAME", "VALID"):
        for suffix, shape, size in (("", [2, 4, 5, 2], nhwc(3, 2)), ("3D", [1, 3, 2, 4, 1], nhwc(2, 2, 3))):
            x = draw.rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32)
            attrs: dict[str, Any] = {"strides": nhwc(*[2] * (len(shape) - 2)), "padding": padding}
            pooled = getattr(tf.raw_ops, "MaxPool" + suffix)(input=x, ksize=size, **attrs).numpy()
            yield Case(f"MaxPool{suffix}Grad", x, pooled, draw(*pooled.shape), ksize=size, **attrs)
            yield Case(f"AvgPool{suffix}Grad", shape, draw(*pooled.shape), ksize=size, **attrs)
            op = "Conv3DBackpropFilterV2" if suffix else "Conv2DBackpropFilter"
            yield Case(op, draw(*shape), [*size[1:-1], shape[-1], 3], draw(*pooled.shape[:-1], 3), **attrs)
            if not suffix:
                op = "DepthwiseConv2dNativeBackpropFilter"
                yield Case(op, draw(*shape), [*size[1:-1], 2, 2], draw(*pooled.shape[:-1], 4), **attrs)
    x = draw(2, 2, 1, 3)
    operands = (draw(*x.shape), x, draw(3), x.mean((0, 1, 2)), x.var((0, 1, 2)))
    for training in (False, True):
        yield Case("FusedBatchNormGrad", *operands, is_training=training)
        yield Case("FusedBatchNormGradV2", *operands, is_training=training)
        yield Case("FusedBatchNormGradV3", *operands, draw(0), is_training=training)


def cases() -> Cases:
    for group in (recurrent, fused, gradients):
        yield from group(Draw())
