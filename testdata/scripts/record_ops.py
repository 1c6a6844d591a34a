"""Records what TensorFlow's plain CPU kernels answer for single ops.

    python testdata/scripts/record_ops.py [FAMILY...]

Each module of op_cases is a family, and becomes internal/ops/opstest/testdata/FAMILY.jsonl.gz.
internal/ops/opstest/load.go describes the format.
"""

import gzip
import importlib
import json
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import op_cases
import tensorflow as tf
from op_cases import Array, Case, Const
from tensorflow.python.framework import op_def_library, op_def_registry

DESTINATION = Path(__file__).resolve().parents[2] / "internal/ops/opstest/testdata"
TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}
LIST_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type", "shape": "shape"}
PLAIN_SESSION = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
PLAIN_SESSION.graph_options.rewrite_options.disable_meta_optimizer = True
PLAIN_SESSION.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0


def as_array(given: Any) -> Array:
    """Python's numbers become int32 and float32, as in TensorFlow."""
    if isinstance(given, Const):
        return as_array(given.value)
    array = np.asarray(given)
    if array.dtype.kind in "US":
        return np.asarray(given, object)
    if isinstance(given, np.ndarray | np.generic):
        return array
    return array.astype(
        np.int32 if array.size == 0 else {"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype)
    )


def flat_inputs(case: Case) -> list[Any]:
    return [item for given in case.inputs for item in (given if isinstance(given, tuple) else [given])]


def make_op(case: Case, make_input: Callable[[Array, bool], tf.Tensor]) -> tf.Operation:
    """make_input takes an input's value, and whether the op wants a reference."""
    definition = op_def_registry.get(case.op)
    # None asks for an attribute's default, or for the type that the inputs imply.
    implied = {name for arg in definition.input_arg for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    arguments: dict[str, Any] = {attr.name: None for attr in definition.attr if attr.name not in implied}
    for arg, given in zip(definition.input_arg, case.inputs, strict=True):
        if isinstance(given, tuple):
            arguments[arg.name] = [make_input(as_array(item), arg.is_ref) for item in given]
        else:
            arguments[arg.name] = make_input(as_array(given), arg.is_ref)
    return op_def_library._apply_op_helper(case.op, name="op", **(arguments | case.attrs))[2]


def build(case: Case) -> tuple[tf.Operation, dict[tf.Tensor, Array]]:
    """As a rule the inputs have no static shape, so that it is the kernel that judges them."""
    if removed_in := op_def_registry.get(case.op).deprecation.version:
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": removed_in - 1}))  # makes the graph that old
    feeds = {}

    def feed(array: Array, is_ref: bool) -> tf.Tensor:
        dtype = tf.as_dtype(array.dtype)
        if is_ref:
            source = tf.raw_ops.VariableV2(shape=array.shape, dtype=dtype)
        else:
            source = tf.compat.v1.placeholder(dtype, array.shape if case.shaped or case.reference else None)
        feeds[source] = array
        return source

    return make_op(case, feed), feeds


def run_with_xla(case: Case) -> list[Array]:
    def body() -> Any:
        return make_op(case, lambda array, _: tf.constant(array)).outputs

    return [result.numpy() for result in tf.function(body, jit_compile=True, autograph=False)()]


def run(case: Case, op: tf.Operation, feeds: dict[tf.Tensor, Array]) -> list[Array]:
    if case.reference:
        return [np.asarray(result) for result in tf.nest.flatten(case.reference())]
    if case.xla:
        return run_with_xla(case)
    with tf.compat.v1.Session(graph=op.graph, config=PLAIN_SESSION) as session:
        return session.run([op, list(op.outputs)], feeds)[1]


def encode_tensor(dtype: tf.DType, given: Any) -> dict[str, Any]:
    array = np.asarray(given, object if dtype == tf.string else None)
    encoded = {"dtype": dtype.as_datatype_enum, "shape": list(array.shape)}
    flat = array.ravel()
    if dtype == tf.string:
        texts = [text.encode() if isinstance(text, str) else text for text in flat]
        return encoded | {"strings": [text.decode("latin-1") for text in texts]}
    if dtype.is_complex:
        flat = flat.view(flat.real.dtype)
    elif dtype.is_quantized:
        flat = flat.view(np.dtype(dtype.as_numpy_dtype)[0])
    elif dtype in (tf.float16, tf.bfloat16):
        flat = flat.astype(np.float32)
    elif dtype.is_bool:
        flat = flat.astype(np.uint8)
    return encoded | {"values": " ".join(str(number).removesuffix(".0") for number in flat)}


def encode_item(kind: str, item: Any) -> Any:
    if kind == "shape":
        return None if item.unknown_rank else [dim.size for dim in item.dim]
    if kind == "tensor":
        return encode_tensor(tf.as_dtype(item.dtype), tf.make_ndarray(item))
    if kind == "float":
        return str(np.float32(item))
    return item.decode("latin-1") if kind == "string" else item


def encode_attrs(op: tf.Operation) -> dict[str, Any]:
    """Attributes that equal their default are left out, as exporters do."""
    encoded = {}
    for attr in op.op_def.attr:
        value = op.node_def.attr[attr.name]
        if attr.HasField("default_value") and value == attr.default_value:
            continue
        kind = attr.type.removeprefix("list(").removesuffix(")")
        field = LIST_FIELDS.get(kind, kind)
        if kind == attr.type:
            encoded[f"{attr.name}:{kind}"] = encode_item(kind, getattr(value, field))
        else:
            encoded[f"{attr.name}:[]{kind}"] = [encode_item(kind, item) for item in getattr(value.list, field)]
    return encoded


def record(case: Case) -> dict[str, Any] | None:
    """Returns None for an optional case that TensorFlow has no kernel for."""
    try:
        with tf.Graph().as_default():
            op, feeds = build(case)
    except TypeError:
        if case.optional:
            return None
        raise
    results: list[Array] = []
    try:
        results = run(case, op, feeds)
    except tf.errors.OpError as error:
        lacks_kernel = "OpKernel" in error.message
        if lacks_kernel and case.optional:
            return None
        if lacks_kernel or not case.fails:
            raise
    else:
        assert not case.fails, "TensorFlow does not fail"

    inputs = [encode_tensor(placeholder.dtype, array) for placeholder, array in feeds.items()]
    for encoded, given in zip(inputs, flat_inputs(case), strict=True):
        if not isinstance(given, np.ndarray | np.generic):
            encoded["constant"] = True
    outputs = [{"dtype": output.dtype.as_datatype_enum} for output in op.outputs]
    for i, result in enumerate(results[: case.defined]):
        outputs[i] = encode_tensor(op.outputs[i].dtype, result)
    line = {"op": case.op, "attrs": encode_attrs(op), "inputs": inputs, "outputs": outputs}
    usual = max((TOLERANCES.get(output.dtype.name, 0) for output in op.outputs), default=0)
    settings = {"tolerance": usual * case.slack, "pointwise": case.pointwise, "fails": case.fails}
    return line | {name: value for name, value in settings.items() if value}


def record_family(family: str) -> bool:
    lines, ok = [], True
    for case in importlib.import_module(f"op_cases.{family}").cases():
        try:
            line = record(case)
        except (tf.errors.OpError, AssertionError, TypeError, ValueError) as error:
            reason = " ".join(getattr(error, "message", str(error)).split("most recent call last")[-1].split())
            reason = reason.rpartition("Node: 'op'")[2]
            print(f"{case.place}: {case.op}: {reason[:300]}", file=sys.stderr)
            ok = False
            continue
        if line:
            lines.append(json.dumps(line, separators=(",", ":")) + "\n")
    packed = gzip.compress("".join(lines).encode(), mtime=0)
    (DESTINATION / f"{family}.jsonl.gz").write_bytes(packed)
    print(f"{family}: {len(lines)} cases, {len(packed)} bytes")
    return ok


def main() -> None:
    families = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(op_cases.__path__)]
    failed = [family for family in families if not record_family(family)]
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
