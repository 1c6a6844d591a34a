"""Writes internal/opdef/ops.tsv from the op and kernel registries of TensorFlow 2.19 on Linux.

    python testdata/scripts/op_table.py > internal/opdef/ops.tsv

internal/opdef/table.go describes the format.
"""

import ctypes
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels

FIELD_OF_KIND = {"string": "s", "int": "i", "float": "f", "bool": "b"}


class CppString(ctypes.Structure):
    """libstdc++'s std::string."""

    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("inline", ctypes.c_char * 16))


class CppSetNode(ctypes.Structure):
    """A link of libstdc++'s std::unordered_set<std::string>."""

    _fields_ = (("next", ctypes.c_void_p), ("value", CppString))


class CppSet(ctypes.Structure):
    _fields_ = (("buckets", ctypes.c_void_p), ("bucket_count", ctypes.c_size_t), ("first", ctypes.c_void_p))


def constant_inputs(library: ctypes.CDLL, op: str) -> list[str]:
    """The inputs that XLA needs at compile time. Python has no binding for this, so it asks the C++ registry."""
    query = library[
        "_ZN10tensorflow13XlaOpRegistry32CompileTimeConstantInputArgNames"
        "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    ]
    query.restype = ctypes.POINTER(CppSet)
    found = query(ctypes.byref(CppString(op.encode(), len(op))))
    names = []
    address = found.contents.first if found else None
    while address:
        node = CppSetNode.from_address(address)
        names.append(node.value.data.decode())
        address = node.next
    return sorted(names)


def xla_kernels() -> dict[str, set[str]]:
    """For each op, the type constraints of each of its XLA kernels."""
    tf.function(lambda x: x + 1, jit_compile=True)(tf.constant(1))  # the first compilation registers them
    found = defaultdict(set)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type == "XLA_CPU_JIT":
            masks = {c.name: sum(1 << t for t in set(c.allowed_values.list.type)) for c in kernel.constraint}
            found[kernel.op].add(",".join(f"{name}:{mask:x}" for name, mask in sorted(masks.items())))
    return found


def format_arg(arg: Any) -> str:
    element = f"...{arg.type_list_attr}" if arg.type_list_attr else arg.type_attr or str(arg.type)
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}:{'&' if arg.is_ref else ''}{count}{element}"


def plain_value(kind: str, value: Any) -> Any:
    if kind == "string":
        return value.decode()
    if kind == "float":
        return str(np.float32(value))  # as text, since JSON has no infinity
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    if kind == "tensor":
        array = tf.make_ndarray(value)
        return {"dtype": value.dtype, "shape": array.shape, "values": array.ravel().tolist()}
    return value


def format_default(attr: Any) -> str:
    kind = attr.type.removeprefix("list(").removesuffix(")")
    field = FIELD_OF_KIND.get(kind, kind)
    if kind == attr.type:
        value = plain_value(kind, getattr(attr.default_value, field))
    else:
        value = [plain_value(kind, element) for element in getattr(attr.default_value.list, field)]
        kind = f"[]{kind}"
    text = json.dumps(value, separators=(",", ":")).replace(" ", r"\u0020")
    return f"{attr.name}:{kind}={text}"


def main() -> None:
    library = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
    constraints = xla_kernels()
    registry = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    for op in sorted(registry.op, key=lambda op: op.name):
        traits = ["stateful"] if op.is_stateful else []
        traits += [f"xla={kernel}" for kernel in sorted(constraints[op.name])]
        if names := constant_inputs(library, op.name):
            traits.append(f"const={','.join(names)}")
        columns = [
            [op.name],
            [format_arg(arg) for arg in op.input_arg],
            [format_arg(arg) for arg in op.output_arg],
            [format_default(attr) for attr in op.attr if attr.HasField("default_value")],
            traits,
        ]
        print("\t".join(" ".join(column) or "-" for column in columns))


if __name__ == "__main__":
    main()
