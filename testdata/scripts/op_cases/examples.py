"""Parsing of tf.Example and tf.SequenceExample."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from op_cases import Array, Case, Cases, Const, Draw, array

KEYS = ["ids", "weights", "tags"]
TYPES = [tf.int64, tf.float32, tf.string]
NO_NAMES = Const(array([], "string"))
REQUIRED = Const(array([], "float32"))


def feature(values: Array) -> tf.train.Feature:
    if values.dtype == object:
        return tf.train.Feature(bytes_list={"value": [word.encode() for word in values]})
    return tf.train.Feature(**{"float_list" if values.dtype.kind == "f" else "int64_list": {"value": values.tolist()}})


def features(d: Draw) -> dict[str, Any]:
    """Only "vector" is always there."""
    optional = {
        key: feature(d(int(d.rng.integers(0, 4)), dtype=dtype.name)) for key, dtype in zip(KEYS, TYPES, strict=True)
    }
    optional |= {"count": feature(d.whole_range(1, dtype="int64")), "word": feature(d(2, dtype="string"))}
    optional |= {"pairs": feature(d(2 * int(d.rng.integers(0, 3)))), "unused": feature(d(1))}
    return {"feature": {"vector": feature(d(4))} | {key: f for key, f in optional.items() if d.rng.random() < 0.7}}


def example(d: Draw) -> bytes:
    return bytes(tf.train.Example(features=features(d)).SerializeToString(deterministic=True))


def sequence_example(d: Draw) -> bytes:
    def steps(dtype: str, width: int | None = None) -> dict[str, Any]:
        count = int(d.rng.integers(0, 4))
        return {"feature": [feature(d(width or int(d.rng.integers(0, 3)), dtype=dtype)) for _ in range(count)]}

    optional = {"ids": steps("int64"), "tags": steps("string"), "words": steps("string", 1)}
    lists = {"frames": steps("float32", 2)} | {key: value for key, value in optional.items() if d.rng.random() < 0.7}
    message = tf.train.SequenceExample(context=features(d), feature_lists={"feature_list": lists})
    return bytes(message.SerializeToString(deterministic=True))


def field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | 2, len(body)]) + body


def entry(key: str, value: bytes) -> bytes:
    return field(1, field(1, field(1, key.encode()) + field(2, value)))


DENSE_KEYS = ["vector", "count", "word"]
DENSE_DEFAULTS = (REQUIRED, Const(array(-1, "int64")), ["x", "y"])
DENSE_SHAPES: list[list[int | None]] = [[2, 2], [], [2]]


def parse_v2(serialized: Array, fails: bool = False) -> Case:
    return Case(
        "ParseExampleV2",
        serialized,
        NO_NAMES,
        KEYS[:2],
        [*DENSE_KEYS, "pairs"],
        KEYS[2:],
        (*DENSE_DEFAULTS, 9.0),
        num_sparse=2,
        sparse_types=TYPES[:2],
        dense_shapes=[*DENSE_SHAPES, [None, 2]],
        ragged_value_types=TYPES[2:],
        ragged_split_types=[tf.int32],
        fails=fails,
    )


def plain(d: Draw) -> Cases:
    batch = array([example(d) for _ in range(6)], "string")
    dense: dict[str, Any] = {"dense_shapes": DENSE_SHAPES, "sparse_types": TYPES}
    yield Case("ParseExample", batch, NO_NAMES, tuple(KEYS), tuple(DENSE_KEYS), DENSE_DEFAULTS, **dense)
    for serialized in (batch, batch[:1], batch[:0], array(batch[1], "string"), array(batch[2], "string")):
        yield parse_v2(serialized)
    for single in batch[:3]:
        keys: dict[str, Any] = {
            "num_sparse": 3,
            "sparse_keys": KEYS,
            "dense_keys": [*DENSE_KEYS, "pairs"],
            "sparse_types": TYPES,
        }
        shapes = [*DENSE_SHAPES, [None, 2]]
        yield Case("ParseSingleExample", array(single, "string"), (*DENSE_DEFAULTS, 9.0), dense_shapes=shapes, **keys)

    unpacked = entry("ids", field(3, b"\x08\x05\x08\x7f")) + entry(
        "weights", field(2, b"\x0d" + np.float32(2).tobytes())
    )
    kindless = entry("count", b"") + entry("tags", b"")
    yield parse_v2(
        array(
            [batch[0] + batch[1], batch[2] + unpacked, entry("vector", feature(d(4)).SerializeToString()) + kindless],
            "string",
        )
    )
    wrong_type, wrong_size = (
        entry("count", feature(d(1)).SerializeToString()),
        entry("vector", feature(d(3)).SerializeToString()),
    )
    odd_pairs, empty_list = entry("pairs", feature(d(3)).SerializeToString()), entry("count", field(3, b""))
    for bad in (
        b"",
        b"not an example",
        batch[0][:-3],
        *(batch[0] + end for end in (wrong_type, wrong_size, odd_pairs, empty_list)),
    ):
        yield parse_v2(array([batch[1], bad], "string"), fails=True)
    yield parse_v2(batch.reshape(2, 3), fails=True)


def with_unset_splits_zeroed(case: Case) -> list[tf.Tensor]:
    """For a single example, TensorFlow leaves the scalars that stand for the batch's row splits unset."""
    names = [arg.name for arg in op_def_registry.get(case.op).input_arg]
    inputs = tf.nest.map_structure(lambda given: given.value if isinstance(given, Const) else given, case.inputs)
    result = tf.raw_ops.ParseSequenceExampleV2(**dict(zip(names, inputs, strict=True)), **case.attrs)
    unset = ("context_ragged_row_splits", "feature_list_ragged_outer_splits")
    return [tf.zeros_like(t) if name in unset else t for name, group in result._asdict().items() for t in group]


def sequences(d: Draw) -> Cases:
    batch = array([sequence_example(d) for _ in range(5)], "string")
    attrs: dict[str, Any] = {
        "context_sparse_types": TYPES[:2],
        "context_dense_shapes": DENSE_SHAPES,
        "feature_list_sparse_types": [tf.int64],
        "feature_list_dense_types": [tf.float32, tf.string],
        "feature_list_dense_shapes": [[2], []],
    }
    counts: dict[str, Any] = {"Ncontext_sparse": 2, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 2}
    keys: dict[str, Any] = {
        "context_sparse_keys": KEYS[:2],
        "context_dense_keys": DENSE_KEYS,
        "feature_list_sparse_keys": ["ids"],
        "feature_list_dense_keys": ["frames", "words"],
        "feature_list_dense_missing_assumed_empty": ["words"],
    }
    yield Case("ParseSequenceExample", batch, NO_NAMES, DENSE_DEFAULTS, Ncontext_dense=3, **attrs, **counts, **keys)
    ragged: dict[str, Any] = {
        "context_ragged_value_types": [tf.string],
        "context_ragged_split_types": [tf.int64],
        "feature_list_ragged_value_types": [tf.string],
        "feature_list_ragged_split_types": [tf.int32],
    }
    no_lists = array([example(d)], "string")
    for serialized in (batch, array(batch[0], "string"), array(batch[1], "string"), no_lists):
        case = Case(
            "ParseSequenceExampleV2",
            serialized,
            NO_NAMES,
            KEYS[:2],
            DENSE_KEYS,
            ["tags"],
            ["ids"],
            ["frames", "words"],
            ["tags"],
            [False, True],
            DENSE_DEFAULTS,
            **attrs,
            **counts,
            **ragged,
            fails=serialized is no_lists,
        )
        if serialized.ndim == 0:
            case.reference = partial(with_unset_splits_zeroed, case)
        yield case
    for single in batch:
        yield Case(
            "ParseSingleSequenceExample",
            array(single, "string"),
            ["words"],
            tuple(KEYS[:2]),
            tuple(DENSE_KEYS),
            ("ids",),
            ("frames", "words"),
            DENSE_DEFAULTS,
            "name",
            **attrs,
        )


def cases() -> Cases:
    d = Draw()
    yield from plain(d)
    yield from sequences(d)
