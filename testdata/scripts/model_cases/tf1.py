"""Models in TensorFlow 1's form: frames, Switch and Merge, TensorArrays and reference variables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras.src.layers.rnn.legacy_cells import GRUCell

from . import DEFAULT, Calls, case, examples, ints, normal, vocabulary_file, words

v1 = tf.compat.v1
Tensors = dict[str, Any]


@contextlib.contextmanager
def saving(path: Path) -> Iterator[dict[str, tuple[Tensors, Tensors]]]:
    """Gives a map to fill with each signature's inputs and outputs."""
    signatures: dict[str, tuple[Tensors, Tensors]] = {}
    v1.disable_control_flow_v2()
    with v1.Session(graph=tf.Graph()) as session:
        yield signatures
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {key: v1.saved_model.predict_signature_def(*ports) for key, ports in signatures.items()},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.group(v1.local_variables_initializer(), v1.tables_initializer()),
        )
        builder.save()
    v1.enable_control_flow_v2()


def variable(value: Any, **options: Any) -> Any:
    return v1.Variable(value, use_resource=False, **options)


@case
def tf1_nested_control_flow(path: Path) -> Calls:
    with saving(path) as signatures:
        x, count = v1.placeholder(tf.float32, [None, 3]), v1.placeholder(tf.int32, [])
        w = variable(normal(3, 3))

        def inner(t: Any, trips: Any) -> Any:
            return tf.while_loop(lambda j, t: j < trips, lambda j, t: (j + 1, tf.tanh(t @ w)), (0, t))[1]

        def trip(i: Any, t: Any) -> Any:
            return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner(t, i), lambda: t - x)

        y = tf.while_loop(lambda i, _: i < count, trip, (0, x))[1]
        sign = v1.case([(count < 2, lambda: -1.0), (count < 5, lambda: 0.0)], lambda: 1.0)
        shared = tf.cond(count > 2, lambda: [e := tf.exp(y), e + 1], lambda: [y, x])
        signatures[DEFAULT] = {"x": x, "count": count}, {"y": y, "sign": sign, "a": shared[0], "b": shared[1]}
    return [(DEFAULT, {"x": normal(2, 3), "count": ints(count)}) for count in (0, 3, 6)]


@case
def tf1_dynamic_rnn(path: Path) -> Calls:
    with saving(path) as signatures:
        x, lengths = v1.placeholder(tf.float32, [None, None, 3]), v1.placeholder(tf.int32, [None])
        cell = GRUCell(4)
        outputs, state = v1.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
        signatures[DEFAULT] = {"x": x, "lengths": lengths}, {"outputs": outputs, "state": state}
    return [(DEFAULT, {"x": normal(3, 5, 3), "lengths": ints(lengths)}) for lengths in ([5, 2, 4], [1, 3, 0])]


@case
def tf1_arrays(path: Path) -> Calls:
    """One array grows with the data, and another is written behind the back of its flow."""
    with saving(path) as signatures:
        x, count = v1.placeholder(tf.float32, [4]), v1.placeholder(tf.int32, [])
        start = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        grown = tf.while_loop(lambda i, _: i < count, lambda i, a: (i + 1, a.write(i, x[: i + 1])), (0, start))[1]
        array = tf.TensorArray(tf.float32, 2, element_shape=[4])
        with tf.control_dependencies([array.write(0, x).flow, array.write(1, -x).flow]):
            stacked = array.stack()
        signatures[DEFAULT] = {"x": x, "count": count}, {"joined": grown.concat(), "stacked": stacked}
    return [(DEFAULT, {"x": normal(4), "count": ints(count)}) for count in (1, 4)]


def batch_norm(x: Any, training: Any) -> Any:
    mean = variable(normal(3))

    def update() -> Any:
        with tf.control_dependencies([v1.assign_sub(mean, 0.5 * (mean - tf.reduce_mean(x, 0)))]):
            return x - tf.reduce_mean(x, 0)

    return tf.cond(training, update, lambda: x - mean)


@case
def tf1_training_flag_unfed(path: Path) -> Calls:
    with saving(path) as signatures:
        x = v1.placeholder(tf.float32, [None, 3])
        signatures[DEFAULT] = {"x": x}, {"y": batch_norm(x, v1.placeholder_with_default(False, []))}
    return [(DEFAULT, {"x": normal(2, 3)})]


@case
def tf1_training_flag_fed(path: Path) -> Calls:
    with saving(path) as signatures:
        x, training = v1.placeholder(tf.float32, [None, 3]), v1.placeholder(tf.bool, [])
        signatures[DEFAULT] = {"x": x, "training": training}, {"y": batch_norm(x, training)}
    return [(DEFAULT, {"x": normal(2, 3), "training": np.asarray(flag)}) for flag in (False, True, False)]


@case
def tf1_train_step(path: Path) -> Calls:
    with saving(path) as signatures:
        x, first, second = v1.placeholder(tf.float32, [None, 3]), variable(normal(3, 4)), variable(normal(4, 1))
        y = tf.tanh(x @ first) @ second
        loss = tf.reduce_mean(tf.square(y - 1))
        with tf.control_dependencies([v1.train.AdamOptimizer(0.1).minimize(loss)]):
            signatures["train"] = {"x": x}, {"loss": tf.identity(loss)}
        signatures[DEFAULT] = {"x": x}, {"y": y}
    return [(name, {"x": normal(5, 3)}) for name in (DEFAULT, "train", "train", DEFAULT)]


@case
def tf1_writes_in_loop(path: Path) -> Calls:
    with saving(path) as signatures:
        x, total, calls = v1.placeholder(tf.float32, [3]), variable(normal(2, 3)), variable(0)

        def trip(i: Any) -> Any:
            with tf.control_dependencies([v1.scatter_add(total, [i % 2], [x])]):
                return i + 1

        with tf.control_dependencies(tf.nest.flatten(tf.while_loop(lambda i: i < 3, trip, [0]))):
            signatures[DEFAULT] = {"x": x}, {"total": total.read_value(), "calls": v1.count_up_to(calls, 10)}
    return [(DEFAULT, {"x": normal(3)}) for _ in range(3)]


@case
def tf1_state_from_init_op(path: Path) -> Calls:
    """A table from an asset, a partitioned variable, and a local variable that is computed from another."""
    with vocabulary_file("oak", "elm", "ash", "yew") as vocabulary, saving(path) as signatures:
        text = v1.placeholder(tf.string, [None])
        lines = tf.lookup.TextFileIndex
        source = tf.lookup.TextFileInitializer(vocabulary, tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER)
        table = v1.lookup.StaticHashTable(source, 4)
        parts = v1.get_variable("rows", [5, 2], partitioner=v1.fixed_size_partitioner(2), use_resource=False)
        scale = variable(variable(normal(2)).initialized_value() * 2, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        y = tf.gather(tf.convert_to_tensor(parts), table.lookup(text)) * scale
        signatures[DEFAULT] = {"text": text}, {"y": y, "size": table.size()}
    return [(DEFAULT, {"text": words("ash", "fir", "oak")})]


@case
def tf1_sparse_features(path: Path) -> Calls:
    """An Estimator's input layer: the dense layer follows parsing, Where, Unique and a sparse segment op."""
    with saving(path) as signatures:
        serialized = v1.placeholder(tf.string, [None])
        features = {"x": tf.io.FixedLenFeature([3], tf.float32), "ids": tf.io.VarLenFeature(tf.int64)}
        parsed = tf.io.parse_example(serialized, features)
        embedded = tf.nn.safe_embedding_lookup_sparse(variable(normal(7, 2)), parsed["ids"])
        y = tf.nn.relu(tf.concat([parsed["x"], embedded], 1) @ variable(normal(5, 4)))
        signatures[DEFAULT] = {"examples": serialized}, {"y": y}
    return [(DEFAULT, {"examples": examples(4)})]
