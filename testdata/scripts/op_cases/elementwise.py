"""Ops on each element, or on each pair of elements."""

import numpy as np
import tensorflow as tf

from . import COMPLEX, EDGES, FLOATS, INTEGERS, SIGNED, Case, Cases, Const, Draw, array

# Each op with the span of its ordinary arguments.
UNARY = {
    "Abs": (-4, 4), "Neg": (-4, 4), "Sign": (-4, 4), "Square": (-4, 4), "Reciprocal": (0.3, 4), "Inv": (0.3, 4),
    "Sqrt": (0, 9), "Rsqrt": (0.1, 9), "Floor": (-4, 4), "Ceil": (-4, 4), "Rint": (-4, 4), "Round": (-4, 4),
    "Exp": (-3, 3), "Expm1": (-3, 3), "Log": (0.1, 9), "Log1p": (-0.9, 9), "Erf": (-3, 3), "Erfc": (-3, 2),
    "Sin": (-3, 3), "Cos": (-7, 7), "Tan": (-1.4, 1.4), "Asin": (-1, 1), "Acos": (-1, 1), "Atan": (-6, 6),
    "Sinh": (-3, 3), "Cosh": (-3, 3), "Tanh": (-4, 4), "Asinh": (-6, 6), "Acosh": (1, 9), "Atanh": (-0.95, 0.95),
    "Relu": (-4, 4), "Relu6": (-4, 9), "LeakyRelu": (-4, 4), "Elu": (-4, 4), "Selu": (-4, 4), "Sigmoid": (-5, 5),
    "Softplus": (-4, 4), "Softsign": (-4, 4), "IsNan": (0, 1), "IsInf": (0, 1), "IsFinite": (0, 1),
}  # fmt: skip
FAR = {
    "Sinh": [1e-6, -1e-3, 19, -21, 80], "Cosh": [1e-6, 21, -80], "Asinh": [1e-6, -1e-3, 1e5, -1e10, 1e30],
    "Acosh": [1.001, 1e5, 1e30, 0.5, -1e10], "Atanh": [1e-6, -1e-3, 0.999, 2], "Asin": [1e-6, 0.9999, -2],
    "Acos": [0.9999, -0.9999, 2], "Softplus": [-30, -12, 12, 30, 200, 1e30], "Sigmoid": [-12, -7, 30],
    "Round": [0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, 8388609], "Exp": [88, 89.5, -80, -110],
}  # fmt: skip
COMPLEX_UNARY = "Neg Sign Square Reciprocal Inv Sqrt Rsqrt Exp Log Sin Cos Tanh Conj OnesLike ZerosLike"
ARITHMETIC = "Add AddV2 Sub Mul Maximum Minimum SquaredDifference"
DIVISIONS = "Div RealDiv TruncateDiv FloorDiv Mod TruncateMod FloorMod"
GUARDED = "DivNoNan MulNoNan Xdivy Xlogy Xlog1py"
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"


def unary(draw: Draw) -> Cases:
    for op, span in UNARY.items():
        for dtype in FLOATS:
            yield Case(op, draw.between(*span, [11], dtype), optional=True, pointwise=dtype == "float32")
        yield Case(op, array(EDGES))
    for op, values in FAR.items():
        yield Case(op, array(values), pointwise=True)
    for op in ("Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Invert", "PopulationCount"):
        for dtype in INTEGERS:
            yield Case(op, np.append(draw.whole_range(6, dtype=dtype), array([0, 3], dtype)), optional=True)
    for op in COMPLEX_UNARY.split():
        for dtype in COMPLEX:
            yield Case(op, draw(2, 4, dtype=dtype))
    for op in ("Real", "Imag", "ComplexAbs", "Angle"):
        yield Case(op, array([0, 3 + 4j, -1, -2j, 1e30 + 1e30j, 1e-30 - 1e-30j], "complex64"), pointwise=True)
        yield Case(op, draw(5, dtype="complex128"), Tout=tf.float64)
    for op in ("Sqrt", "Sign"):
        yield Case(op, array([0, -4, 4, 2j, -2j], "complex64"))
    yield Case("LeakyRelu", draw(9), alpha=2.5)
    yield Case("LogicalNot", draw(9, dtype="bool"))
    yield Case("Exp", draw(0, 3))


def binary(draw: Draw) -> Cases:
    column, line = array(EDGES + [2.5, -3])[:, None], array(EDGES + [2, -0.5])
    for op in f"{ARITHMETIC} {DIVISIONS} {GUARDED} {COMPARISONS} Atan2 Pow NextAfter".split():
        slack = 0 if op == "NextAfter" else 1
        for dtype in FLOATS:
            divisors = draw.between(0.5, 3, [5], dtype) * array([1, -1, 1, -1, 1], dtype)
            yield Case(op, draw(2, 5, dtype=dtype), divisors, optional=True, slack=slack)
        if op != "DivNoNan":
            yield Case(op, column, line, slack=slack)
    yield Case("DivNoNan", column, array([0, -0.0, 2]))
    for dtype in INTEGERS:
        for op in f"{ARITHMETIC} BitwiseAnd BitwiseOr BitwiseXor {COMPARISONS}".split():
            yield Case(op, draw.whole_range(2, 1, dtype=dtype), draw.whole_range(3, dtype=dtype), optional=True)
        for op in DIVISIONS.split():
            divisors = array([1, 2, 7, -3 if dtype in SIGNED else 3], dtype)
            yield Case(
                op, np.append(draw.whole_range(3, dtype=dtype), array(42, dtype))[:, None], divisors, optional=True
            )
        for op in ("LeftShift", "RightShift"):
            yield Case(op, draw.whole_range(2, 1, dtype=dtype), array([0, 1, 7, 15, 40, 100, -1], dtype))
        yield Case("Pow", draw(3, 1, dtype=dtype), array([0, 1, 2, 5, 67], dtype), optional=True)
    for op in ("Div", "FloorDiv", "FloorMod", "Mod"):
        yield Case(op, array([1, 2], "int32"), array([1, 0], "int32"), fails=True)
        yield Case(op, array([7, -7], "int32"), 2)
    yield Case("FloorDiv", array([1, 2], "int32"), 0, fails=True)
    yield Case("FloorDiv", draw(0, dtype="int32"), np.int32(0))
    yield Case("Pow", array([2, 3], "int32"), array([1, -1], "int32"), fails=True)
    for exponent in (0, 1, 5):
        yield Case("Pow", draw(2, 3, dtype="int32"), exponent)
    for op in ("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Pow", "SquaredDifference", "Equal", "NotEqual"):
        yield Case(op, draw(2, 1, dtype="complex64"), draw(3, dtype="complex64"))
    yield Case("DivNoNan", draw(2, dtype="complex64"), array([0, 1j], "complex64"))
    yield Case("Equal", array([1, 1j, 1 + 1j], "complex128"), array(1 + 1j, "complex128"))
    yield Case("Complex", draw(2, 1), draw(3))
    for op in ("Add", "Equal", "NotEqual"):
        yield Case(op, draw(4, 1, dtype="string"), draw(4, dtype="string"))
    for op in ("LogicalAnd", "LogicalOr", "Equal", "NotEqual"):
        yield Case(op, array([[0], [1]], "bool"), array([0, 1], "bool"))
    for op in ("Equal", "NotEqual"):
        yield Case(op, draw(2), draw(3), incompatible_shape_error=False)
        yield Case(op, draw(2, 3), np.float32(1), incompatible_shape_error=False)
    yield Case("Sub", draw(2, 1, 3, 1), draw(2, 1, 2))
    yield Case("Sub", draw(0, 3), draw(1, 3))
    yield Case("Sub", draw(2), draw(3), fails=True)
    yield Case("ApproximateEqual", array([1, 2, 3]), array([1.05, 2.5, 3]), tolerance=0.1)
    yield Case("Cross", draw(2, 3), draw(2, 3))
    yield Case("Cross", draw(3, dtype="int32"), draw(3, dtype="int32"))
    yield Case("Cross", draw(2), draw(2), fails=True)


def several(draw: Draw) -> Cases:
    for dtype in ("float32", "float16", "int64", "complex64"):
        yield Case("AddN", tuple(draw(2, 3, dtype=dtype) for _ in range(3)))
        yield Case("BiasAdd", draw(2, 2, 3, dtype=dtype), draw(3, dtype=dtype))
    terms = (draw(3), draw(3))
    yield Case("AccumulateNV2", terms, shape=[3], reference=lambda: tf.add_n(terms))
    yield Case("AddN", (draw(3), draw(1)), fails=True)
    yield Case("BiasAdd", draw(1, 3, 2, 2), draw(3), data_format="NCHW")
    yield Case("BiasAdd", draw(2, 3, 2), draw(3), data_format="NCHW")
    yield Case("BiasAdd", draw(2, 3), draw(1), fails=True)
    yield Case("BiasAddV1", draw(2, 3), draw(3))
    yield Case("ClipByValue", array([*EDGES, 0.25]), np.float32(-0.5), np.float32(0.5))
    yield Case("ClipByValue", draw(6, dtype="int32"), draw(6, dtype="int32"), draw(6, dtype="int32"))
    yield Case("ClipByValue", draw(2, 3), draw(3), draw(3), fails=True)
    for dtype in ("float32", "float16", "int64", "uint8", "bool", "string", "complex64"):
        yield Case("SelectV2", draw(2, 1, dtype="bool"), draw(3, dtype=dtype), draw(2, 3, dtype=dtype))
        yield Case("Select", array([1, 0, 1], "bool"), draw(3, 3, dtype=dtype), draw(3, 3, dtype=dtype))
    yield Case("Select", np.bool_(False), draw(2, 3), draw(2, 3))
    yield Case("Select", draw(2, 3, dtype="bool"), draw(2, 3), draw(2, 3))
    yield Case("Select", draw(3, dtype="bool"), draw(2, 3), draw(2, 3), fails=True)
    yield Case("Select", draw(3, dtype="bool"), draw(3), draw(1), fails=True)
    for value in (np.float32(0), np.int32(2), draw(0, 2), array([0]), array("", "string"), array("a", "string")):
        yield Case("ToBool", value)


def casts(draw: Draw) -> Cases:
    types = ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "uint32", "int64", "uint64")
    for source in (*types, "bool", "complex64"):
        for target in (*types, "bool", "complex128"):
            if source in INTEGERS:
                data = np.append(draw.whole_range(3, dtype=source), array([0, 5], source))
            else:
                data = array([0, 0.4, 1.5, 99.7, 0.3 if target.startswith("uint") else -2.7], source)
            yield Case("Cast", data, DstT=target, optional=True, slack=0)
    yield Case("Cast", array([1 + 2j], "complex128"), DstT=tf.complex64)
    yield Case("Cast", array(EDGES), DstT=tf.bool)
    for source, target in (("float32", "float16"), ("float32", "bfloat16"), ("float64", "float32")):
        yield Case("Cast", array([1.9999999, -1.0077, 3.14159265, *EDGES], source), DstT=target, Truncate=True, slack=0)
    yield Case("Bitcast", draw(3), type=tf.int32)
    yield Case("Bitcast", draw(3), type=tf.uint8)
    yield Case("Bitcast", draw.whole_range(2, dtype="int64"), type=tf.int16)
    yield Case("Bitcast", draw.whole_range(3, 4, dtype="int8"), type=tf.uint32)
    yield Case("Bitcast", draw.whole_range(2, dtype="int32"), type=tf.int64)
    yield Case("Bitcast", draw(3, 2), type=tf.complex64)
    yield Case("Bitcast", draw(3, dtype="complex64"), type=tf.int64)
    yield Case("Bitcast", draw(3), type=tf.int64, fails=True)


def identities(draw: Draw) -> Cases:
    for op in ("Identity", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst", "DeepCopy"):
        yield Case(op, draw(2, 2))
    data = draw(3)
    for op in ("DebugGradientIdentity", "RefIdentity", "XlaSharding"):
        yield Case(op, data, reference=lambda: tf.identity(data))
    yield Case("XlaOptimizationBarrier", (data, data), reference=lambda: (data, data))
    yield Case("Identity", Const(draw(3, dtype="int32")))
    yield Case("IdentityN", (draw(2), draw(2, dtype="string"), draw(3, dtype="complex64")))
    yield Case("EnsureShape", draw(2, 3), shape=[None, 3])
    yield Case("EnsureShape", draw(2, 3), shape=None)
    yield Case("EnsureShape", draw(2, 3), shape=[None, 4], fails=True)
    for op in ("CheckNumerics", "CheckNumericsV2"):
        yield Case(op, draw(3), message="x")
        yield Case(op, array([1, np.inf]), message="x", fails=True)
        yield Case(op, array([np.nan], "float16"), message="x", fails=True)


def cases() -> Cases:
    for group in (unary, binary, several, casts, identities):
        yield from group(Draw())
