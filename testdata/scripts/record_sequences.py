"""Records what TensorFlow answers for ops that pass a table or a variant on, or that keep state.

    python testdata/scripts/record_sequences.py

It writes internal/ops/host/testdata/sequences.jsonl.gz in the format of record_ops.py. A step whose first input
is CARRIED takes the table or variant that the last step to make one gave; the recording leaves that input out.
An Asset is recorded as its contents in place of its name.
"""

import gzip
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import record_ops
import tensorflow as tf
from op_cases import Array, Case, Draw, array
from op_cases.sparse import longs, row_splits, sparse
from record_ops import PLAIN_SESSION, as_array, encode_attrs, encode_tensor, flat_inputs
from tensorflow.python.framework import op_def_library, op_def_registry

DESTINATION = record_ops.DESTINATION.parents[1] / "host/testdata/sequences.jsonl.gz"
CARRIED = object()


class Asset(str):
    """The contents of a file."""


def words(text: str) -> Array:
    return array(text.split(), "string")


def table_steps(version: str, maker: Case, keys: Array, values: Array, default: Array) -> list[Case]:
    """keys and values have six rows. A dense table exports its buckets, which kiln does not have."""
    find, size = Case(f"LookupTableFind{version}", CARRIED, keys, default), Case(f"LookupTableSize{version}", CARRIED)
    insert = f"LookupTableInsert{version}"
    steps = [maker, find, Case(insert, CARRIED, keys[:4], values[:4]), find, size]
    steps += [
        Case(insert, CARRIED, keys[3:5], values[4:]),
        Case(insert, CARRIED, keys[:2], values[:3], fails=True),
        find,
    ]
    if version:
        steps += [Case("LookupTableRemoveV2", CARRIED, keys[[0, 5, 2]]), find, size]
        steps += [Case(insert, CARRIED, keys[5:], values[:1]), find]
    if "Dense" not in maker.op:
        types: dict[str, Any] = {"Tkeys": maker.attrs["key_dtype"], "Tvalues": maker.attrs["value_dtype"]}
        steps += [Case(f"LookupTableExport{version}", CARRIED, **types), Case(find.op, CARRIED, keys, values)]
        steps += [Case(f"LookupTableImport{version}", CARRIED, keys[:2], values[2:4]), find, size]
    return steps


def mutable_tables(d: Draw) -> Iterator[list[Case]]:
    names, numbers = words("f b d a c e"), longs([5, -1, 2**40, 0, 7, 3])
    for template, version in (("{}", ""), ("{}V2", "V2"), ("Anonymous{}", "V2")):
        scalars = Case(template.format("MutableHashTable"), key_dtype=tf.string, value_dtype=tf.float32)
        yield table_steps(version, scalars, names, d(6), d())
        types: dict[str, Any] = {"key_dtype": tf.int64, "value_dtype": tf.string, "value_shape": [6]}
        vectors = Case(template.format("MutableHashTableOfTensors"), **types)
        yield table_steps(version, vectors, numbers, d(6, 6, dtype="string"), d(6, dtype="string"))
        if not version:
            continue  # TensorFlow can no longer run the first version of the dense table
        reserved = longs(-8), longs(-9)
        dense = Case(template.format("MutableDenseHashTable"), *reserved, value_dtype=tf.int32, initial_num_buckets=8)
        steps = table_steps(version, dense, numbers, d(6, dtype="int32"), array(-1, "int32"))
        yield [*steps, Case(steps[1].op, CARRIED, longs([-8]), -1, fails=True)]
    pairs = Case("MutableDenseHashTableV2", longs([0, 0]), longs([0, 1]), value_dtype=tf.float32, value_shape=[3])
    yield table_steps("V2", pairs, np.stack([numbers, numbers + 2], 1), d(6, 3), d(3))

    saved = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "$", initial_num_buckets=16)
    saved.insert(names, numbers)
    saved.remove(names[:2])
    yield [
        Case("MutableDenseHashTableV2", "", "$", value_dtype=tf.int64),
        Case("LookupTableImportV2", CARRIED, *(part.numpy() for part in saved.export())),
        Case("LookupTableFindV2", CARRIED, names, longs(-1)),
        Case("LookupTableSizeV2", CARRIED),
    ]


def static_tables(d: Draw) -> Iterator[list[Case]]:
    keys, values = words("a b c"), longs([7, 8, 9])
    for op, version in (("HashTable", ""), ("HashTableV2", "V2"), ("AnonymousHashTable", "V2")):
        find = Case(f"LookupTableFind{version}", CARRIED, words("c x a b").reshape(2, 2), longs(-1))
        yield [
            Case(op, key_dtype=tf.string, value_dtype=tf.int64),
            Case(find.op, *find.inputs, fails=True),
            Case(f"InitializeTable{version}", CARRIED, words("a b a"), values, fails=True),
            Case(f"InitializeTable{version}", CARRIED, keys, values),
            Case(f"InitializeTable{version}", CARRIED, keys, values),
            Case(f"InitializeTable{version}", CARRIED, keys[:2], values[:2], fails=True),
            Case(f"LookupTableInsert{version}", CARRIED, keys, values, fails=True),
            find,
            Case(find.op, CARRIED, "b", longs(-1)),
            Case(find.op, CARRIED, values, longs(-1), fails=True),
        ]
    yield [
        Case("HashTableV2", key_dtype=tf.int32, value_dtype=tf.string),
        Case("LookupTableImportV2", CARRIED, array([3, -2, 1], "int32"), keys),
        Case("LookupTableFindV2", CARRIED, d.ints(-2, 3, [9]), "?"),
        Case("LookupTableExportV2", CARRIED, Tkeys=tf.int32, Tvalues=tf.string),
    ]

    columns = Asset("b,1.5,7\r\na, 2 ,8\nc,-1e2,9,extra")
    files: list[tuple[Asset, tf.DType, tf.DType, dict[str, Any]]] = [
        (Asset("x y\nz\n"), tf.string, tf.int64, {"key_index": -2, "value_index": -1, "offset": 5}),
        (columns, tf.int64, tf.string, {"key_index": -1, "value_index": -2, "vocab_size": 2}),
        (columns, tf.string, tf.float32, {"key_index": 0, "value_index": 1, "delimiter": ","}),
        (columns, tf.int32, tf.string, {"key_index": 2, "value_index": 0, "delimiter": ","}),
        (columns, tf.string, tf.int64, {"key_index": 0, "value_index": 1, "delimiter": ",", "fails": True}),
        (columns, tf.string, tf.string, {"key_index": 0, "value_index": 3, "delimiter": ",", "fails": True}),
        (columns, tf.string, tf.int64, {"key_index": -2, "value_index": -1, "vocab_size": 4, "fails": True}),
        (Asset("a\n\nb\n"), tf.string, tf.int64, {"key_index": -2, "value_index": -1, "fails": True}),
    ]
    for i, (asset, key, value, options) in enumerate(files):
        version = "V2" if i else ""
        steps = [Case(f"HashTable{version}", key_dtype=key, value_dtype=value)]
        steps.append(Case(f"InitializeTableFromTextFile{version}", CARRIED, asset, **options))
        if not steps[-1].fails:
            steps.append(Case(f"LookupTableExport{version}", CARRIED, Tkeys=key, Tvalues=value))
        yield steps
    yield [Case("ReadFile", columns)]


def variants(d: Draw) -> Iterator[list[Case]]:
    outer = row_splits(d, 4)
    inner = row_splits(d, outer[-1])
    for batched in (False, True):
        for splits, values in (((outer, inner), d(inner[-1], 2)), ((outer,), d(outer[-1], dtype="string"))):
            ranks: dict[str, Any] = {"input_ragged_rank": len(splits) - batched, "output_ragged_rank": len(splits)}
            yield [
                Case("RaggedTensorToVariant", splits, values, batched_input=batched),
                Case("RaggedTensorFromVariant", CARRIED, Tvalues=tf.as_dtype(values.dtype), **ranks),
                Case("RaggedTensorFromVariant", CARRIED, Tvalues=tf.int8, fails=True, **ranks),
            ]
    for op in ("SerializeSparse", "SerializeManySparse"):
        yield [Case(op, *sparse(d, 3, 4), out_type=tf.variant), Case("DeserializeSparse", CARRIED, dtype=tf.float32)]


def repeated_draws(d: Draw) -> Iterator[list[Case]]:
    """A step that is the very same object as the one before runs that node again."""
    seeds: dict[str, Any] = {"seed": 5, "seed2": 6}
    yield [Case("RandomUniform", [3], dtype=tf.float32, **seeds)] * 3
    yield [Case("TruncatedNormal", [5], dtype=tf.float32, **seeds)] * 2
    yield [Case("RandomShuffle", d.ints(0, 99, [6]), **seeds)] * 3
    yield [Case("Multinomial", d(1, 4), 5, **seeds)] * 2


def is_carried(output: tf.Tensor) -> bool:
    return output.dtype in (tf.resource, tf.variant) or output.dtype != output.dtype.base_dtype


def build(step: Case, carried: tf.Tensor | None, folder: Path) -> tuple[tf.Operation, dict[tf.Tensor, Array]]:
    feeds = {}

    def feed(given: Any) -> tf.Tensor:
        if given is CARRIED:
            return carried
        if isinstance(given, Asset):
            (folder / "asset").write_bytes(given.encode())
            given = str(folder / "asset")
        value = as_array(given)
        with tf.control_dependencies(None):  # or TensorFlow would order the fed placeholder, and not the step
            placeholder = tf.compat.v1.placeholder(tf.as_dtype(value.dtype))
        feeds[placeholder] = value
        return placeholder

    definition = op_def_registry.get(step.op)
    implied = {name for arg in definition.input_arg for name in (arg.type_attr, arg.number_attr)}
    arguments: dict[str, Any] = {attr.name: None for attr in definition.attr if attr.name not in implied}
    for arg, given in zip(definition.input_arg, step.inputs, strict=True):
        arguments[arg.name] = [feed(item) for item in given] if isinstance(given, tuple) else feed(given)
    return op_def_library._apply_op_helper(step.op, **(arguments | step.attrs))[2], feeds


def describe(step: Case, op: tf.Operation, results: list[Array]) -> dict[str, Any]:
    if "Export" in step.op:
        results = [result[np.argsort(results[0])] for result in results]
    arrays = [as_array(given) for given in flat_inputs(step) if given is not CARRIED]
    outputs = [{"dtype": output.dtype.base_dtype.as_datatype_enum} for output in op.outputs]
    for i, result in enumerate(results):
        outputs[i] = encode_tensor(op.outputs[i].dtype, result)
    inputs = [encode_tensor(tf.as_dtype(given.dtype), given) for given in arrays]
    line = {"op": step.op, "attrs": encode_attrs(op), "inputs": inputs, "outputs": outputs}
    return line | {"fails": step.fails, "tolerance": 1e-6}


def record(steps: list[Case], folder: Path) -> Iterator[dict[str, Any]]:
    """An anonymous table lasts for one run, so each step is run in a new session, after those that succeeded."""
    carried = None
    done: list[tf.Operation] = []
    feeds: dict[tf.Tensor, Array] = {}
    for i, step in enumerate(steps):
        runs = 1 + i if step is steps[0] else 1
        if runs == 1:
            with tf.control_dependencies(done):
                op, own_feeds = build(step, carried, folder)
            feeds |= own_feeds
        makes_carried = any(is_carried(output) for output in op.outputs)
        results: list[Array] = []
        try:
            with tf.compat.v1.Session(config=PLAIN_SESSION) as session:
                for _ in range(runs):
                    results = session.run([op, [] if makes_carried else list(op.outputs)], feeds)[1]
        except tf.errors.OpError:
            if not step.fails:
                raise
        else:
            assert not step.fails, f"{step.place}: TensorFlow does not fail"
            done = [op]
        carried = op.outputs[0] if makes_carried else carried
        yield describe(step, op, results)


def main() -> None:
    d, lines = Draw(), []
    sequences = [steps for group in (mutable_tables, static_tables, variants, repeated_draws) for steps in group(d)]
    for steps in sequences:
        with tf.Graph().as_default(), tempfile.TemporaryDirectory() as folder:
            lines += [json.dumps(line, separators=(",", ":")) + "\n" for line in record(steps, Path(folder))]
    DESTINATION.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main()
