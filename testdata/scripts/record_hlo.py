"""Writes small unoptimised XLA modules, as TensorFlow 2.19 dumps them.

Usage: python record_hlo.py testdata/hlo/dumped

Each case gives NAME.hlo (text) and NAME.snapshot.pb (an HloSnapshot: the same module with the arguments and result of
one run). One case is also written in the other forms that TensorFlow offers.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla.service import hlo_pb2

Case = tuple[Callable[..., object], list[np.ndarray]]
DUMP_FLAGS = "--xla_dump_hlo_snapshots --xla_dump_hlo_as_text --xla_dump_large_constants --xla_dump_disable_metadata"
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def ints(value: object) -> np.ndarray:
    return np.array(value, np.int32)


def conv_net(x: tf.Tensor, kernel: tf.Tensor, dense: tf.Tensor) -> tf.Tensor:
    y = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), 2, 2, "VALID")
    return tf.reshape(y, [2, -1]) @ dense


def attention(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 2) @ v


def layer_norm(x: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5) * scale


def while_loop(x: tf.Tensor, limit: tf.Tensor) -> object:
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, tf.tanh(y @ x)), (0, x))


def conditional(x: tf.Tensor) -> tf.Tensor:
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.exp(x), lambda: -x)


def switch_case(index: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.switch_case(index, [lambda: x + 1, lambda: tf.sqrt(tf.abs(x)), lambda: x * x])


def data_movement(x: tf.Tensor) -> tf.Tensor:
    y = tf.concat([tf.transpose(x)[1:, ::2], tf.reverse(x, [1])[:, :2]], 0)
    return tf.pad(y, [[1, 0], [0, 2]]) + np.arange(28, dtype=np.float32).reshape(7, 4)


def common_cases() -> dict[str, Case]:
    return {
        "matmul": (lambda x: x @ x, [np.array([[1, 2], [3, 4]], np.float32)]),
        "mlp": (
            lambda x, w1, b1, w2: tf.sigmoid(tf.nn.relu(x @ w1 + b1) @ w2),
            [floats(2, 4), floats(4, 8), floats(8), floats(8, 3)],
        ),
        "conv_net": (conv_net, [floats(2, 6, 6, 2), floats(3, 3, 2, 4), floats(36, 3)]),
        "depthwise_conv": (
            lambda x, k: tf.nn.depthwise_conv2d(x, k, [1, 2, 2, 1], "SAME"),
            [floats(1, 6, 6, 3), floats(3, 3, 3, 2)],
        ),
        "softmax": (lambda x: (tf.nn.softmax(x), tf.nn.log_softmax(x)), [floats(3, 5)]),
        "attention": (attention, [floats(2, 3, 4), floats(2, 5, 4), floats(2, 5, 4)]),
        "layer_norm": (layer_norm, [floats(3, 8), floats(8)]),
        "reduce_window": (lambda x: (tf.nn.avg_pool2d(x, 3, 2, "SAME"), tf.cumsum(x, 2)), [floats(1, 5, 5, 2)]),
        "while_loop": (while_loop, [floats(3, 3), ints(5)]),
        "scan": (lambda x: tf.scan(lambda total, row: total / 2 + row, x), [floats(4, 3)]),
        "conditional": (conditional, [floats(2, 3)]),
        "switch_case": (switch_case, [ints(1), floats(4)]),
        "gather": (lambda x, i: tf.gather(x, i), [floats(6, 3), ints([[5, 0], [2, 2]])]),
        "scatter": (
            lambda x, i, u: tf.tensor_scatter_nd_add(x, i, u),
            [floats(4, 3), ints([[3], [0], [3]]), floats(3, 3)],
        ),
        "tuple_result": (lambda x: (tf.argmax(x, 1), x > 0, tf.reduce_max(x)), [floats(2, 4)]),
        "data_movement": (data_movement, [floats(3, 4)]),
        "integers": (lambda a, b: (a // b, a % b), [ints([7, -7, 7, -7]), ints([2, 2, -2, -2])]),
    }


def ordering(x: tf.Tensor) -> object:
    return tf.math.top_k(x, 3), tf.argmin(x, 0), tf.cumsum(x, 1, exclusive=True, reverse=True)


def gradients(x: tf.Tensor, kernel: tf.Tensor) -> object:
    with tf.GradientTape() as tape:
        tape.watch([x, kernel])
        y = tf.nn.depthwise_conv2d(x, kernel, [1, 2, 2, 1], "SAME")
        loss = tf.nn.max_pool2d(y, 2, 1, "SAME") ** 2
    return tape.gradient(loss, [x, kernel])


def spectra(x: tf.Tensor) -> object:
    z = tf.signal.rfft(x)
    return z, tf.signal.irfft(z * tf.math.conj(z) / tf.exp(z)), tf.abs(tf.signal.ifft2d(z)), tf.reduce_sum(z, 0)


def linear_algebra(x: tf.Tensor, y: tf.Tensor) -> object:
    factor = tf.linalg.cholesky(tf.matmul(x, x, transpose_b=True) + tf.eye(3))
    return factor, tf.linalg.triangular_solve(factor, y, adjoint=True)


def rarer_cases() -> dict[str, Case]:
    return {
        "ordering": (ordering, [floats(3, 7).round(0)]),
        "gradients": (gradients, [floats(2, 5, 5, 2), floats(3, 3, 2, 1)]),
        "spectra": (spectra, [floats(2, 8) / 2]),
        "linear_algebra": (linear_algebra, [floats(2, 3, 3), floats(2, 3, 2)]),
    }


def record(name: str, case: Case, dump: Path, folder: Path) -> None:
    """Runs one case under XLA, and takes the two files that the run dumped."""
    function, arguments = case
    function.__name__ = name
    tf.function(function, jit_compile=True, autograph=False)(*map(tf.constant, arguments))
    (text_file,) = dump.glob("*.before_optimizations.txt")
    (snapshot_file,) = dump.glob("*.hlo_snapshot.pb")
    snapshot = hlo_pb2.HloSnapshot.FromString(snapshot_file.read_bytes())
    forget_paths(snapshot.hlo.hlo_module)
    (folder / f"{name}.hlo").write_text(text_file.read_text())
    (folder / f"{name}.snapshot.pb").write_bytes(snapshot.SerializeToString(deterministic=True))
    text_file.unlink()
    snapshot_file.unlink()


def forget_paths(module: hlo_pb2.HloModuleProto) -> None:
    for computation in module.computations:
        for instruction in computation.instructions:
            instruction.metadata.ClearField("source_file")


def record_other_forms(name: str, case: Case, folder: Path) -> None:
    function, arguments = case
    stages = tf.function(function, jit_compile=True, autograph=False).experimental_get_compiler_ir(*arguments)
    long_text = stages(stage="hlo").replace(str(Path(tf.__file__).parent.parent), "")
    (folder / f"{name}.long.txt").write_text(long_text)
    module = hlo_pb2.HloModuleProto.FromString(stages(stage="hlo_serialized"))
    forget_paths(module)
    (folder / f"{name}.module.pb").write_bytes(module.SerializeToString(deterministic=True))
    (folder / f"{name}.hlo.pb").write_bytes(hlo_pb2.HloProto(hlo_module=module).SerializeToString(deterministic=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes small XLA modules and snapshots.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    cases = common_cases() | rarer_cases()
    with tempfile.TemporaryDirectory() as dump:
        os.environ["XLA_FLAGS"] = f"--xla_dump_to={dump} {DUMP_FLAGS}"  # read at the first compilation
        for name, case in cases.items():
            record(name, case, Path(dump), folder)
        record_other_forms("conditional", cases["conditional"], folder)


if __name__ == "__main__":
    main()
