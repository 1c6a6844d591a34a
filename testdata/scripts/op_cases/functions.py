"""Special functions, quantisation and stateless random numbers."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from . import EDGES, FLOATS, Case, Cases, Draw, array

ARGUMENTS = {
    "Lgamma": [1e-8, 0.3, 1, 1.5, 2, 4.5, 9.9, 10.1, 1e3, 1e20, -0.5, -3.3, -20.7],
    "Digamma": [1e-8, 0.3, 1, 2, 9.9, 1e3, 1e20, -0.25, -3.3],
    "Erfinv": [0.01, 0.1, -0.45, 0.7, 0.9375, -0.99609375],
    "Ndtri": [1e-30, 1e-5, 0.1, 0.45, 0.5, 0.7, 0.9999],
}
BESSEL = [1e-6, 0.3, 1.9, 2.1, 7.5, 19.5, 20.5, 60]


def special(_: Draw) -> Cases:
    for op, arguments in ARGUMENTS.items():
        for dtype in ("float32", "float64"):
            yield Case(op, array(arguments, dtype), pointwise=True)
        yield Case(op, array([*EDGES, 2, -2]))
    yield Case("Lgamma", array([0.5, 3], "float16"))
    for name in ("I0", "I1", "I0e", "I1e", "J0", "J1", "K0", "K1", "K0e", "K1e", "Y0", "Y1"):
        yield Case("Bessel" + name, array(BESSEL, "float64"), pointwise=True)
        yield Case(
            "Bessel" + name, array([0.5, np.nan, *([-3] if name[0] in "IJ" else []), *([0] if name != "Y1" else [])])
        )
    shapes, places = [[0.1], [1], [4.5], [300]], [0, 0.01, 1, 5, 30, 290, 320]
    for dtype in ("float32", "float64"):
        slack = 30 if dtype == "float32" else 5  # TensorFlow's own error, for large shapes
        for op in ("Igamma", "Igammac"):
            yield Case(op, array(shapes, dtype), array(places, dtype), slack=slack)
        a, b, x = array(list(itertools.product([0.5, 3, 40], [0.2, 7], [0, 0.1, 0.85, 1])), dtype).T
        yield Case("Betainc", a, b, x, slack=slack)
        yield Case(
            "Zeta", array([[1.1], [2], [7], [30]], dtype), array([0.1, 1, 25, -2.3], dtype), pointwise=True, slack=5
        )
        yield Case("Polygamma", array([[0], [1], [2], [5]], dtype), array([0.3, 4, 70], dtype), pointwise=True)
    for op in ("Igamma", "Igammac"):
        yield Case(op, array([-1, 1, np.nan, 2]), array([1, -1, 1, np.inf]))
    yield Case("Betainc", np.float32(2), array([-1, 1, 1]), array([0.5, 2, 0.5]))
    yield Case("Zeta", array([1, 0.5, 2, 3, 2.5]), array([2, 2, -1, 0, -0.5]))
    yield Case("Polygamma", array([0.5, -1]), array([1, 1]))


def quantisation(draw: Draw) -> Cases:
    x = draw.rng.uniform(-3, 3, [4, 3]).round(3).astype(np.float32)
    lows, highs = array([-1.1, 0.3, -2.5]), array([2.05, 1.9, -0.4])
    for narrow, bits in ((False, 8), (True, 3)):
        attrs: dict[str, Any] = {"narrow_range": narrow, "num_bits": bits}
        for low, high in zip(lows, highs, strict=True):
            yield Case("FakeQuantWithMinMaxArgs", x, min=low, max=high, **attrs)
        yield Case("FakeQuantWithMinMaxVars", x, lows[0], highs[0], **attrs)
        yield Case("FakeQuantWithMinMaxVarsPerChannel", x, lows, highs, **attrs)
        for signed, given in itertools.product((False, True), repeat=2):
            attrs |= {"signed_input": signed, "range_given": given}
            yield Case("QuantizeAndDequantizeV2", x, lows[0], highs[0], **attrs)
        yield Case("QuantizeAndDequantizeV4", x, 0.0, 0.0, axis=0, num_bits=bits, narrow_range=narrow)
        yield Case("QuantizeAndDequantizeV3", x.T, lows[[0, 0, 2]], abs(highs), bits, axis=0, narrow_range=narrow)
    yield Case("FakeQuantWithMinMaxVars", x, np.float32(0), np.float32(0))
    yield Case("FakeQuantWithMinMaxArgs", x, min=1, max=1, fails=True)
    ties = array([-2.5, -1.5, 0.5, 1.5, 2.5, 200])
    for mode in ("HALF_UP", "HALF_TO_EVEN"):
        yield Case("QuantizeAndDequantizeV2", ties, -128.0, 127.0, range_given=True, round_mode=mode)
    yield Case("QuantizeAndDequantizeV2", np.zeros(2, np.float32), 0.0, 0.0)
    yield Case("QuantizeAndDequantizeV2", x, 1.0, -1.0, range_given=True, fails=True)
    yield Case("QuantizeAndDequantizeV3", x, lows[0], highs[0], 5)
    yield Case("QuantizeAndDequantize", x, range_given=True, input_min=-1, input_max=2, num_bits=4)
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for dtype in (tf.quint8, tf.qint8, tf.qint16):
            levels = draw.whole_range(2, 3, dtype=dtype.name[1:]).view(dtype.as_numpy_dtype)
            yield Case("QuantizeV2", x, lows[0], highs[0], T=dtype, mode=mode)
            yield Case("Dequantize", levels, lows[0], highs[0], mode=mode)
            if mode != "MIN_FIRST":
                yield Case("QuantizeV2", x, lows, highs, T=dtype, mode=mode, axis=1, narrow_range=dtype != tf.quint8)
                yield Case("Dequantize", levels, lows, highs, mode=mode, axis=1, narrow_range=True, shaped=True)
    for mode in ("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"):
        yield Case("QuantizeV2", ties, -128.0, 127.0, T=tf.qint8, mode="SCALED", round_mode=mode)
    yield Case("QuantizeV2", x, 0.0, 0.0, T=tf.quint8)
    attrs = {"quantization_min_val": -127, "quantization_max_val": 127}
    levels = draw.whole_range(2, 3, dtype="int8").view(tf.qint8.as_numpy_dtype)
    for scales, zeros, axis in ((0.5, 3, -1), ([0.011, 0.13, 2.0], [0, -5, 9], 1)):
        yield Case(
            "UniformQuantize", ties.reshape(2, 3) / 2, scales, zeros, Tout=tf.qint8, quantization_axis=axis, **attrs
        )
        yield Case("UniformDequantize", levels, scales, zeros, Tout=tf.float32, quantization_axis=axis, **attrs)


def random(draw: Draw) -> Cases:
    seed = array([7, -3], "int32")
    # The counter carries through three words within the first few blocks.
    state = (draw.whole_range(1, dtype="uint64"), np.array([2**64 - 2, 2**32 - 1], np.uint64), 1)
    for version, generator in (("", (seed,)), ("V2", state)):
        for dtype in FLOATS:
            yield Case("StatelessRandomUniform" + version, [3, 5], *generator, dtype=dtype, slack=0)
            yield Case("StatelessRandomNormal" + version, [7], *generator, dtype=dtype)
            yield Case("StatelessTruncatedNormal" + version, [41], *generator, dtype=dtype)
        for dtype in ("int32", "int64"):
            yield Case(
                "StatelessRandomUniformInt" + version, [5], *generator, array(-7, dtype), array(2**31 - 9, dtype)
            )
        for dtype in ("int32", "uint32", "int64", "uint64"):
            yield Case("StatelessRandomUniformFullInt" + version, [5], *generator, dtype=dtype, optional=True)
        yield Case("StatelessRandomUniform" + version, [0, 2], *generator)
        yield Case("StatelessRandomUniformInt" + version, [2], *generator, np.int32(3), np.int32(3), fails=True)
    yield Case("StatelessRandomUniformV2", [], *state[:2], np.int32(3))
    yield Case("StatelessRandomUniformV2", [2], *state[:2], np.int32(2), fails=True)
    yield Case("StatelessRandomUniform", [2], array([1, 2, 3], "int32"), fails=True)
    yield Case("StatelessRandomGetKeyCounter", draw.whole_range(2, dtype="int64"))
    yield Case("StatelessRandomGetKeyCounterAlg", seed)
    yield Case("StatelessRandomGetAlg")
    yield Case("StatelessMultinomial", array([[0, 1, -np.inf, 2], [5, 5, 4, np.nan]]), 9, seed)
    yield Case("StatelessMultinomial", draw(1, 50), 6, seed, output_dtype=tf.int32)


def cases() -> Cases:
    for group in (special, quantisation, random):
        yield from group(Draw())
