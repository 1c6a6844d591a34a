"""The models of record_models.py. A case saves its model at a path, and returns the calls to make."""

import contextlib
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Calls = list[tuple[str, dict[str, Any]]]
Case = Callable[[Path], Calls]
CASES: dict[str, Case] = {}
DEFAULT = "serving_default"


def case(save: Case) -> Case:
    CASES[save.__name__] = save
    return save


def reseed(name: str) -> None:
    np.random.seed(zlib.crc32(name.encode()))


def normal(*shape: int) -> Any:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def ints(values: Any) -> Any:
    return np.asarray(values, np.int32)


def words(*values: Any) -> Any:
    return np.asarray(values, object)


@contextlib.contextmanager
def vocabulary_file(*lines: str) -> Iterator[str]:
    """Gives a relative path, since a SavedModel remembers where its assets came from."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("vocabulary.txt").write_text("".join(f"{line}\n" for line in lines))
        yield "vocabulary.txt"


def examples(count: int) -> Any:
    """Serialized tf.Examples with three floats in "x", and from none to two numbers in "ids"."""
    serialized = []
    for number in range(count):
        example = tf.train.Example()
        example.features.feature["x"].float_list.value.extend(normal(3))
        example.features.feature["ids"].int64_list.value.extend(np.random.randint(0, 7, number % 3))
        # NumPy drops trailing zero bytes from a string, so the example ends with a feature of text.
        example.features.feature["z"].bytes_list.value.append(b"end")
        serialized.append(example.SerializeToString(deterministic=True))
    return np.asarray(serialized, object)
