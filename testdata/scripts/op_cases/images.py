"""Resizing, warps and colours."""

from typing import Any

import numpy as np

from . import Case, Cases, Draw, array
from .movement import i32

KERNELS = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")


def resizing(draw: Draw) -> Cases:
    modes: list[dict[str, Any]] = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for op in ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic", "ResizeArea"):
        for attrs in modes[: 2 if op == "ResizeArea" else 3]:
            for shape, size in (((1, 3, 7, 2), [5, 2]), ((2, 2, 3, 1), [4, 3]), ((1, 19, 1, 1), [1, 2])):
                yield Case(op, draw(*shape), size, **attrs)
            yield Case(op, np.arange(14, dtype=np.uint8).reshape(1, 1, 14, 1), [1, 46], **attrs)
        yield Case(op, draw(1, 2, 2, 3, dtype="float16"), [3, 3])
        yield Case(op, draw(0, 2, 2, 1), [3, 3])
        yield Case(op, draw(1, 2, 2, 1), [0, 3], fails=True)
        yield Case(op, draw(1, 0, 2, 1), [3, 3], fails=True)
    yield Case("ResizeBilinear", draw(1, 2, 2, 1), [3, 3], align_corners=True, half_pixel_centers=True, fails=True)
    op, x = "ScaleAndTranslate", draw(1, 11, 3, 2)
    for kernel in KERNELS:
        yield Case(op, x, [3, 5], [3 / 11, 5 / 3], [0.0, 0.0], kernel_type=kernel)
        yield Case(op, x, [4, 4], [0.5, 1.2], [-1.0, 1.5], kernel_type=kernel, antialias=False)
    yield Case(op, x, [3, 3], [0.0, 1.0], [0.0, 0.0], fails=True)


def warps(draw: Draw) -> Cases:
    x = draw(2, 4, 5, 2)
    boxes = array([[0, 0, 1, 1], [0.9, 0.7, 0.2, 0.1], [-0.2, 0.3, 0.6, 1.3], [0.13, 0.37, 1, 1]])
    for method in ("bilinear", "nearest"):
        for size in ([4, 3], [1, 1]):
            yield Case("CropAndResize", x, boxes, i32([1, 0, 0, 1]), size, method=method, extrapolation_value=-7)
    # Whether the last sample of a box that ends at the edge is still inside depends on each rounding.
    flush = array([[start, 0, 1, 1] for start in np.arange(1, 40) / 41])
    yield Case("CropAndResize", np.ones([1, 38, 1, 1], np.uint8), flush, np.zeros(39, np.int32), [8, 1])
    yield Case("CropAndResize", x, draw(0, 4), i32([]), [2, 2])
    yield Case("CropAndResize", x, boxes[:1], i32([2]), [2, 2], fails=True)
    transforms = array([[1.9, 0.7, -7.3, -0.6, 2.3, 1.2, 0.01, -0.02], [3.1, 0, 2.2, 0, -3.3, -0.4, 0, -0.5]])
    for interpolation in ("NEAREST", "BILINEAR"):
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
            attrs: dict[str, Any] = {"interpolation": interpolation, "fill_mode": mode}
            yield Case("ImageProjectiveTransformV3", x[..., :1], transforms, [4, 5], np.float32(3), **attrs)
        small = draw.ints(0, 255, [2, 3, 3, 1], "uint8")
        shift = array([[1, 0, 0.25, 0, 1, -0.5, 0, 0]])
        yield Case("ImageProjectiveTransformV2", small, shift, [3, 2], interpolation=interpolation)
    for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for centered in (False, True):
            for normalized in (False, True):
                attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False, "noise": "zero"}
                yield Case(op, x[..., :1], [2, 3], array([[0.3, -0.6], [1.1, 0.7]]), **attrs)


def colours(draw: Draw) -> Cases:
    rgb = np.concatenate([draw.between(0, 1, [12, 3]), array([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [1, 0, 1]])])
    for op in ("RGBToHSV", "HSVToRGB"):
        yield Case(op, rgb)
        yield Case(op, rgb[0].astype(np.float64))
        yield Case(op, draw(2, 2), fails=True)
    for op, amounts in {"AdjustHue": (0.3, -0.8), "AdjustSaturation": (0.4, 3), "AdjustContrastv2": (1.7,)}.items():
        for amount in amounts:
            yield Case(op, rgb.reshape(2, 2, 4, 3), np.float32(amount))


def cases() -> Cases:
    for group in (resizing, warps, colours):
        yield from group(Draw())
