"""Models in TensorFlow 2's form: functions, While and If, tensor lists, resources and Keras."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from . import DEFAULT, Calls, case, examples, ints, normal, vocabulary_file, words

raw = tf.raw_ops


def signature(body: Callable[..., Any], **specs: Any) -> Any:
    """Each spec is a shape of float32, or a pair of a shape and a type."""
    pairs = {key: spec if isinstance(spec, tuple) else (spec, tf.float32) for key, spec in specs.items()}
    named = {key: tf.TensorSpec(*pair, key) for key, pair in pairs.items()}
    return tf.function(body, autograph=False).get_concrete_function(**named)


def save(path: Path, state: Any, default: Any, **others: Any) -> None:
    root = tf.Module()
    root.state = state
    tf.saved_model.save(root, str(path), {DEFAULT: default, **others})


@case
def tf2_control_flow(path: Path) -> Calls:
    w = tf.Variable(normal(3, 3))

    def body(x: Any, count: Any) -> Any:
        def trip(i: Any, t: Any) -> Any:
            return i + 1, tf.switch_case(i, [lambda: tf.tanh(t @ w), lambda: t * t, lambda: t - x])

        y = tf.while_loop(lambda i, _: i < count, trip, (0, x))[1]
        return {"y": y, "row": tf.cond(count < 2, lambda: tf.gather(y, count), lambda: -y[0])}

    save(path, w, signature(body, x=[None, 3], count=([], tf.int32)))
    return [(DEFAULT, {"x": normal(2, 3), "count": ints(count)}) for count in (0, 1, 5)]


@case
def tf2_growing_loop(path: Path) -> Calls:
    """The loop's shapes change, so it runs in bytecode; the product in its body is still compiled."""
    w = tf.Variable(normal(3, 3))

    def body(x: Any, count: Any) -> Any:
        def trip(i: Any, state: Any, rows: Any, items: Any) -> Any:
            state = tf.tanh(state @ w)
            return i + 1, state, tf.concat([rows, state], 0), items.write(i, state)

        start = (0, x, x, tf.TensorArray(tf.float32, 0, dynamic_size=True))
        shapes = [tf.TensorShape(shape) for shape in ([], [1, 3], [None, 3], None)]
        _, _, rows, items = tf.while_loop(lambda i, *_: i < count, trip, start, tuple(shapes))
        return {"rows": rows, "items": items.stack()}

    save(path, w, signature(body, x=[1, 3], count=([], tf.int32)))
    return [(DEFAULT, {"x": normal(1, 3), "count": ints(count)}) for count in (1, 70)]


def list_ops(x: Any, order: Any) -> Any:
    shape, f32 = [2], {"element_dtype": tf.float32}

    def stack(handle: Any) -> Any:
        return raw.TensorListStack(input_handle=handle, element_shape=shape, **f32)

    whole = raw.TensorListFromTensor(tensor=x, element_shape=shape)
    empty = raw.EmptyTensorList(element_shape=shape, max_num_elements=-1, **f32)
    reserved = raw.TensorListReserve(element_shape=shape, num_elements=4, **f32)
    shorter, last = raw.TensorListPopBack(input_handle=whole, element_shape=shape, **f32)
    joined, lengths = raw.TensorListConcatV2(input_handle=whole, element_shape=shape, leading_dims=[], **f32)
    beyond = raw.TensorListSetItem(input_handle=whole, index=4, item=last, resize_if_index_out_of_bounds=True)
    return {
        "pushed": stack(raw.TensorListPushBack(input_handle=empty, tensor=last)),
        "popped": stack(shorter),
        "set": stack(raw.TensorListSetItem(input_handle=reserved, index=order[0], item=last)),
        "set_beyond": stack(beyond),
        "item": raw.TensorListGetItem(input_handle=whole, index=order[1], element_shape=shape, **f32),
        "gathered": raw.TensorListGather(input_handle=whole, indices=order, element_shape=shape, **f32),
        "scattered": stack(raw.TensorListScatter(tensor=x, indices=[4, 0, 2], element_shape=shape)),
        "scattered2": stack(raw.TensorListScatterV2(tensor=x, indices=order, element_shape=shape, num_elements=4)),
        "into": stack(raw.TensorListScatterIntoExistingList(input_handle=reserved, tensor=x, indices=[3, 1, 0])),
        "resized": stack(raw.TensorListResize(input_handle=shorter, size=4)),
        "joined": joined,
        "lengths": lengths,
        "joined1": raw.TensorListConcat(input_handle=whole, element_shape=shape, **f32)[0],
        "length": raw.TensorListLength(input_handle=beyond),
        "shape": raw.TensorListElementShape(input_handle=whole, shape_type=tf.int64),
    }


@case
def tf2_lists(path: Path) -> Calls:
    save(path, [], signature(list_ops, x=[3, 2], order=([3], tf.int32)))
    return [(DEFAULT, {"x": normal(3, 2), "order": ints([2, 0, 1])})]


@case
def tf2_variants_on_host(path: Path) -> Calls:
    def body(x: Any, lengths: Any) -> Any:
        parts = raw.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=lengths)
        twice = raw.TensorListConcatLists(input_a=parts, input_b=parts, element_dtype=tf.float32)
        joined, sizes = raw.TensorListConcat(input_handle=twice, element_dtype=tf.float32)
        maybe = tf.cond(lengths[0] > 1, lambda: raw.OptionalFromValue(components=[x]), raw.OptionalNone)

        def value() -> Any:
            return raw.OptionalGetValue(optional=maybe, output_types=[tf.float32], output_shapes=[[3, 2]])[0]

        chosen = tf.cond(raw.OptionalHasValue(optional=maybe), value, lambda: -x)
        return {"joined": joined, "sizes": sizes, "chosen": chosen}

    save(path, [], signature(body, x=[3, 2], lengths=([2], tf.int64)))
    return [(DEFAULT, {"x": normal(3, 2), "lengths": np.asarray(lengths)}) for lengths in ([1, 2], [3, 0])]


@case
def tf2_shared_variable(path: Path) -> Calls:
    total, scale, history = tf.Variable(normal(2)), tf.Variable(normal(2)), tf.Variable([0.0], shape=[None])

    def add(x: Any) -> Any:
        history.assign(tf.concat([history, x], 0))
        return {"total": total.assign_add(x * scale)}

    def drain(x: Any) -> Any:
        """Its condition writes the variable."""
        trips = tf.while_loop(lambda _: total.assign_sub(tf.abs(x))[0] > -9, lambda i: [i + 1], [0])[0]
        return {"trips": trips}

    read = signature(lambda x: {"y": x * total, "history": history + 0}, x=[2])
    save(path, [total, scale, history], read, add=signature(add, x=[2]), drain=signature(drain, x=[2]))
    return [(name, {"x": normal(2)}) for name in (DEFAULT, "add", "add", DEFAULT, "drain", DEFAULT)]


@case
def tf2_variable_updates(path: Path) -> Calls:
    variables = [tf.Variable(np.abs(normal(3, 2)) + 1) for _ in range(39)]
    generator = tf.random.Generator.from_state([-300, 7, 9], "philox")

    def body(x: Any, rows: Any) -> Any:
        unused = iter(variables)

        def apply(op: str, count: int, *args: Any, **attrs: Any) -> None:
            names = op_def_registry.get(op).input_arg
            inputs = [*(next(unused).handle for _ in range(count)), *args]
            getattr(raw, op)(**{arg.name: value for arg, value in zip(names, inputs, strict=True)}, **attrs)

        for op in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
            apply(f"ResourceScatter{op}", 1, rows, x)
        for op in ("Update", "Add", "Sub", "Min", "Max"):
            apply(f"ResourceScatterNd{op}", 1, rows[:, None], x)
        apply("ResourceScatterAdd", 1, rows, 0.5)
        apply("ResourceStridedSliceAssign", 1, [1], [3], [1], x[:2])
        apply("ResourceApplyGradientDescent", 1, 0.1, x)
        apply("ResourceApplyAdagrad", 2, 0.1, x)
        apply("ResourceApplyAdagradV2", 2, 0.1, 0.2, x)
        apply("ResourceApplyAdadelta", 3, 0.1, 0.9, 0.2, x)
        apply("ResourceApplyRMSProp", 3, 0.1, 0.9, 0.5, 0.2, x)
        for nesterov in (False, True):
            apply("ResourceApplyMomentum", 2, 0.1, x, 0.9, use_nesterov=nesterov)
            apply("ResourceApplyKerasMomentum", 2, 0.1, x, 0.9, use_nesterov=nesterov)
            apply("ResourceApplyAdam", 3, 0.8, 0.7, 0.1, 0.9, 0.95, 0.2, x, use_nesterov=nesterov)
        return {
            "variables": tf.stack([v.read_value() for v in variables]),
            "gathered": variables[1].sparse_read(rows) + variables[2].gather_nd(rows[:, None]),
            "shape": raw.VariableShape(input=variables[0].handle),
            "initialized": raw.VarIsInitializedOp(resource=variables[0].handle),
            "generator": raw.RngReadAndSkip(resource=generator.state.handle, alg=1, delta=np.uint64(2)),
        }

    save(path, [variables, generator], signature(body, x=[3, 2], rows=([3], tf.int32)))
    return [(DEFAULT, {"x": normal(3, 2), "rows": ints(rows)}) for rows in ([2, 0, 1], [1, 1, 0])]


@case
def tf2_tables(path: Path) -> Calls:
    """One table comes from an asset and two from the checkpoint; a signature adds to one of those."""
    with vocabulary_file("oak", "elm", "ash") as vocabulary:
        lines = tf.lookup.TextFileIndex
        source = tf.lookup.TextFileInitializer(vocabulary, tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER)
        ids = tf.lookup.StaticHashTable(source, -1)
        scores = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -2.0)
        dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 9.0, -7, -8, initial_num_buckets=8)
        scores.insert(["elm"], [0.5])
        dense.insert(np.asarray([0, 2]), [1.5, 2.5])

        def find(text: Any) -> Any:
            known = ids.lookup(tf.constant("ash"))
            return {"id": ids.lookup(text) + known, "score": scores.lookup(text) * dense.lookup(ids.lookup(text))}

        def learn(text: Any) -> Any:
            before = scores.lookup(text)
            scores.insert(text, before + 3)
            return {"before": before, "after": scores.lookup(text)}

        spec = ([None], tf.string)
        save(path, [ids, scores, dense], signature(find, text=spec), learn=signature(learn, text=spec))
    return [(name, {"text": words("ash", "fir", "elm")}) for name in (DEFAULT, "learn", DEFAULT)]


@case
def tf2_dense_examples(path: Path) -> Calls:
    w = tf.Variable(normal(3, 4))

    def body(examples: Any) -> Any:
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([3], tf.float32)})["x"]
        return {"y": tf.nn.softmax(x @ w)}

    save(path, w, signature(body, examples=([None], tf.string)))
    return [(DEFAULT, {"examples": examples(count)}) for count in (2, 5)]


def trained(model: Any) -> Any:
    for weight in model.trainable_weights:
        weight.assign(normal(*weight.shape) / 2)
    return model


def perceptron(path: Path, prefix: str) -> Calls:
    layers = [keras.layers.Dense(5, "relu", name=f"{prefix}_hidden"), keras.layers.Dense(1, name=f"{prefix}_head")]
    trained(keras.Sequential([keras.Input([3], name="x"), *layers], name=prefix)).export(str(path), verbose=False)
    return [(DEFAULT, {"x": normal(count, 3)}) for count in (2, 7)]


@case
def keras_perceptron(path: Path) -> Calls:
    return perceptron(path, "first")


@case
def keras_perceptron_retrained(path: Path) -> Calls:
    """The same layers, with other names and other weights."""
    return perceptron(path, "a_second")


@case
def keras_lstm(path: Path) -> Calls:
    layers = [keras.layers.Embedding(9, 3, mask_zero=True), keras.layers.Bidirectional(keras.layers.LSTM(4))]
    model = keras.Sequential([keras.Input([5], dtype="int32", name="ids"), *layers])
    trained(model).export(str(path), verbose=False)
    return [(DEFAULT, {"ids": ints(np.random.randint(0, 9, [count, 5]))}) for count in (2, 5)]


@case
def keras_saved_without_export(path: Path) -> Calls:
    """Its restore op leaves the signature's variables unset."""
    model = trained(keras.Sequential([keras.Input([3]), keras.layers.Dense(4, "tanh"), keras.layers.Dense(2)]))
    model(normal(1, 3))
    tf.saved_model.save(model, str(path))
    return [(DEFAULT, {"inputs": normal(2, 3)})]


@case
def keras_stateful_gru(path: Path) -> Calls:
    model = keras.Sequential([keras.Input(batch_shape=[2, 4, 3], name="x"), keras.layers.GRU(5, stateful=True)])
    trained(model)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(DEFAULT, model.__call__, [tf.TensorSpec([2, 4, 3], name="x")])
    archive.write_out(str(path), verbose=False)
    return [(DEFAULT, {"x": normal(2, 4, 3)}) for _ in range(3)]
