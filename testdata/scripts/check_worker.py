"""Runs TensorFlow programs on a worker and in this process, and compares the results.

Usage: python check_worker.py HOST:PORT [CASE...]

TensorFlow's client listens on every interface, so run this and the worker in a network namespace that
has only loopback, as docs/worker.md shows.
"""

import faulthandler
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

WORKER = "/job:worker/replica:0/task:0/device:CPU:0"
CLIENT = "/job:localhost/replica:0/task:0/device:CPU:0"
SECONDS_PER_CASE = 120

Case = Callable[[str], Any]  # takes the device, and gives tensors
CASES: dict[str, Case] = {}
FAILURES: dict[str, tuple[Callable[[], Any], type[Exception], str]] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def placed(function: Callable[[], Any]) -> None:
    """Adds a case that runs wholly under the device's scope."""

    def run(device: str) -> Any:
        with tf.device(device):
            return function()

    CASES[function.__name__] = run


def fails(kind: type[Exception], words: str) -> Callable[[Callable[[], Any]], None]:
    """Adds a case that must raise an exception on the worker."""

    def add(function: Callable[[], Any]) -> None:
        FAILURES[function.__name__] = (function, kind, words)

    return add


def noise(*shape: int) -> tf.Tensor:
    return tf.constant(np.random.default_rng(sum(shape)).normal(size=shape), tf.float32)


def small_convnet() -> keras.Model:
    keras.utils.set_random_seed(1)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(5, activation="softmax"),
        ]
    )


@placed
def keras_inference() -> Any:
    model = small_convnet()
    traced = tf.function(model)
    return model(noise(4, 16, 16, 3)), traced(noise(4, 16, 16, 3)), traced(noise(1, 16, 16, 3))


@case
def keras_with_local_weights(device: str) -> Any:
    model = small_convnet()
    with tf.device(device):
        return model(noise(4, 16, 16, 3))


@case
def keras_called_from_outside(device: str) -> Any:
    with tf.device(device):
        model = small_convnet()
    return tf.function(model)(noise(4, 16, 16, 3))


@placed
def keras_training() -> Any:
    keras.utils.set_random_seed(2)
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(16, activation="tanh"), keras.layers.Dense(3)])
    optimizer = keras.optimizers.Adam(0.01)

    def step(x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    traced = tf.function(step)
    losses = [run(noise(4, 6), tf.constant([0, 1, 2, 1])) for run in (step, step, traced, traced, traced)]
    return losses, [tf.identity(weight) for weight in model.weights]


@placed
def keras_lstm_and_attention() -> Any:
    keras.utils.set_random_seed(3)
    tokens = keras.Input((7,), dtype="int32")
    x = keras.layers.LSTM(8, return_sequences=True)(keras.layers.Embedding(20, 8)(tokens))
    model = keras.Model(tokens, keras.layers.LayerNormalization()(keras.layers.MultiHeadAttention(2, 4)(x, x)))
    batch = tf.reshape(tf.range(14), [2, 7])
    return model(batch), tf.function(model)(batch)


@placed
def loops_with_variables() -> Any:
    total, steps = tf.Variable([0.0, 1.0]), tf.Variable(0)

    @tf.function
    def run(count: tf.Tensor) -> tf.Tensor:
        history = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for i in tf.range(count):
            if i % 2 == 0:
                total.assign_add([1.0, 2.0])
            else:
                total.assign(total * 1.5)
            steps.assign_add(1)
            history = history.write(i, total)
        return history.stack()

    return run(tf.constant(3)), run(tf.constant(6)), total.read_value(), steps.read_value()


@placed
def variable_updates() -> Any:
    v, grows = tf.Variable(noise(4, 2)), tf.Variable([1], shape=tf.TensorShape(None))
    v.scatter_add(tf.IndexedSlices(tf.ones([2, 2]), [0, 3]))
    v[1].assign([5.0, 6.0])
    grows.assign([[1, 2], [3, 4]])
    same_twice = tf.function(lambda a, b: (a.assign_sub(b * 0.5), b + 1))
    return same_twice(v, v), tf.gather(v, [3, 1]), tf.shape(grows), grows.read_value()


@placed
def gradients_through_functions() -> Any:
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def power(x: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        for _ in tf.range(count):
            x = x * v
        return x * x if tf.reduce_sum(x) > 0 else -x

    x = tf.constant([0.5, 1.5])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = power(x, tf.constant(3))
    return y, tape.gradient(y, [x, v])


@placed
def values_that_decide_shapes() -> Any:
    @tf.function
    def fold(x: tf.Tensor, shape: tf.Tensor, k: tf.Tensor) -> Any:
        return tf.math.top_k(tf.reshape(x, shape) @ tf.ones([shape[1], 5]) * tf.range(5.0), k)

    x = noise(24)
    folded = [fold(x, tf.constant([rows, 24 // rows]), tf.constant(rows % 3 + 1)) for rows in (2, 3, 4)]
    return folded, [tf.fill([n], n) for n in range(40)], tf.where(x > 0), tf.unique([3, 1, 3]), x[3:20:2]


@placed
def strings() -> Any:
    text = tf.constant(["The quick fox", "", "jumps  Över"])
    words = tf.strings.split(tf.strings.lower(text))
    tag = tf.function(lambda s: tf.strings.regex_replace(s + "!", "o+", "0"))
    numbers = tf.strings.to_number(tf.strings.as_string([1.5, -2.0]))
    return words.values, words.row_splits, tag(text), tf.strings.to_hash_bucket_fast(text, 100), numbers


@placed
def tables() -> Any:
    fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)
    counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
    dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, empty_key=-1, deleted_key=-2)
    dense.insert([4], [0.5])

    @tf.function
    def count() -> tf.Tensor:
        keys = tf.constant(["b", "z"])
        counts.insert(keys, counts.lookup(keys) + fixed.lookup(keys))
        return counts.lookup(keys), dense.lookup(tf.constant([4, 5], tf.int64))

    return count(), count(), counts.size(), keras.layers.StringLookup(vocabulary=["x", "y"])(["y", "?"])


@placed
def data_types() -> Any:
    x = noise(3, 3)
    halves = [tf.cast(tf.cast(x, dtype) * 2, tf.float32) for dtype in (tf.float16, tf.bfloat16, tf.float64, tf.int8)]
    return halves, tf.signal.fft(tf.complex(x, x)), tf.bitcast(tf.constant([1, 2], tf.int8), tf.qint8)


@placed
def random_numbers() -> Any:
    tf.random.set_seed(5)
    generator = tf.random.Generator.from_seed(1, alg="philox")
    draw = tf.function(lambda: tf.random.uniform([3]))
    return tf.random.normal([4]), tf.random.normal([4]), draw(), draw(), generator.normal([2]), generator.normal([2])


@placed
def large_product() -> Any:
    x = noise(1024, 1024) / 32
    return tf.function(lambda y: tf.reduce_mean(tf.nn.relu(y @ y), 0), jit_compile=True)(x @ x)


@case
def back_and_forth(device: str) -> Any:
    with tf.device(device):
        v = tf.Variable([1.0, 2.0])

    @tf.function
    def volley(x: tf.Tensor) -> tf.Tensor:
        for _ in range(3):
            with tf.device(device):
                x = v.assign_add(x) * 2
            with tf.device(CLIENT):
                x = tf.sin(x)
        return x

    return volley(tf.ones(2)), volley(tf.ones(2)), v


@case
def read_after_streamed_write(device: str) -> Any:
    seen = []
    for size in range(1, 30):
        with tf.device(device):
            v = tf.Variable(tf.zeros(size))
            v.assign_add(tf.ones(size))
        seen.append(v.numpy())
    return seen


@case
def whole_loop_in_a_part(device: str) -> Any:
    @tf.function
    def double(x: tf.Tensor) -> tf.Tensor:
        with tf.device(device):
            y = tf.while_loop(lambda y: tf.reduce_sum(y) < 100, lambda y: [y * 2], [x + 1])[0]
        return y - 1

    return double(tf.ones(2))


@case
def many_threads(device: str) -> Any:
    with tf.device(device):
        total = tf.Variable(0)

    def add(amount: int) -> None:
        with tf.device(device):
            for _ in range(50):
                total.assign_add(amount)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    with tf.device(device):
        return total.read_value()


@fails(tf.errors.InvalidArgumentError, "too small")
def failed_assertion() -> Any:
    @tf.function
    def checked(x: tf.Tensor) -> tf.Tensor:
        tf.debugging.assert_greater(x, 5.0, message="too small")
        return x

    return checked(tf.constant(1.0))


@fails(tf.errors.InvalidArgumentError, "zero")
def division_by_zero() -> Any:
    return tf.constant([1]) // tf.constant([0])


@fails(tf.errors.UnimplementedError, "file")
def reading_a_file() -> Any:
    return tf.io.read_file("check_worker.txt")


@fails(tf.errors.UnimplementedError, "Python")
def calling_python() -> Any:
    return tf.function(lambda x: tf.py_function(lambda y: y, [x], tf.float32))(tf.ones(2))


@fails(tf.errors.ResourceExhaustedError, "--max-memory")
def too_much_memory() -> Any:
    return tf.fill([50_000, 50_000], 1.5)


@fails(tf.errors.UnimplementedError, "another task")
def function_with_a_local_variable() -> Any:
    with tf.device(CLIENT):
        v = tf.Variable(1.0)
    return tf.function(lambda: v + 1)()


@fails(tf.errors.UnimplementedError, "split")
def split_loop() -> Any:
    v = tf.Variable(1.0)

    @tf.function
    def grow(x: tf.Tensor) -> tf.Tensor:
        while x < 100:
            with tf.device(CLIENT):
                x = tf.sin(x) + x + 2
            x = x + v
        return x

    with tf.device(None):
        return grow(tf.constant(1.0))


@fails(tf.errors.InvalidArgumentError, "out of range")
def error_in_a_part() -> Any:
    @tf.function
    def pick(i: tf.Tensor) -> tf.Tensor:
        with tf.device(WORKER):
            y = tf.gather([1.0, 2.0], i)
        with tf.device(CLIENT):
            return y + 1

    with tf.device(None):
        return pick(tf.constant(7))


def as_arrays(results: Any) -> list[np.ndarray]:
    return [np.asarray(value.numpy() if hasattr(value, "numpy") else value) for value in tf.nest.flatten(results)]


def check(name: str) -> None:
    if name in FAILURES:
        function, kind, words = FAILURES[name]
        with np.testing.assert_raises_regex(kind, words), tf.device(WORKER):
            as_arrays(function())
        return
    for got, want in zip(as_arrays(CASES[name](WORKER)), as_arrays(CASES[name](CLIENT)), strict=True):
        if want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def main() -> int:
    tf.config.experimental_connect_to_host(sys.argv[1])
    names, failed = sys.argv[2:] or [*CASES, *FAILURES], 0
    for name in names:
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)  # the client sets no deadlines
        try:
            check(name)
            print("ok  ", name, flush=True)
        except (AssertionError, ValueError, tf.errors.OpError) as error:
            failed += 1
            print("FAIL", name, " ".join(repr(error).split())[:400], getattr(error, "message", "")[-600:], flush=True)
        tf.experimental.async_clear_error()
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
