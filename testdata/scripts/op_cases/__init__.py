"""The cases that record_ops.py runs. Each module is a family, with a function `cases` that yields them.

A case's inputs come in the op's order. A NumPy array or scalar is known only at run time. Anything
else is a compile-time constant: a Python number, string or list, or an array wrapped in Const.
A tuple is an input that takes a list of tensors.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Array = np.ndarray[Any, Any]

FLOATS = ("float32", "float64", "float16", "bfloat16")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
COMPLEX = ("complex64", "complex128")
EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]


@dataclass
class Const:
    value: Any


class Case:
    """One node. Keywords that are not named here are its attributes.

    fails: TensorFlow must report an error.
    optional: leave the case out if TensorFlow has no kernel for these types.
    slack: multiplies the usual tolerance of the outputs' type; 0 asks for equal values.
    pointwise: the tolerance is relative to each value, not to the largest of its output.
    defined: how many of the outputs have a defined value.
    shaped: give the inputs static shapes, for an op that cannot be made without them.
    xla: run through XLA, for a layout that the CPU kernel refuses.
    reference: computes the outputs by other TensorFlow ops, where there is no CPU kernel at all.
    """

    def __init__(
        self,
        op: str,
        /,
        *inputs: Any,
        fails: bool = False,
        optional: bool = False,
        slack: float = 1,
        pointwise: bool = False,
        defined: int | None = None,
        shaped: bool = False,
        xla: bool = False,
        reference: Callable[[], Any] | None = None,
        **attrs: Any,
    ) -> None:
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self.fails, self.optional, self.defined = fails, optional, defined
        self.slack, self.pointwise = slack, pointwise
        self.shaped, self.xla, self.reference = shaped, xla, reference
        caller = inspect.stack(0)[1]
        self.place = f"{Path(caller.filename).name}:{caller.lineno}"


Cases = Iterator[Case]


def array(values: Any, dtype: str = "float32") -> Array:
    return (
        np.asarray(values, object)
        if dtype == "string"
        else np.asarray(values).astype(tf.as_dtype(dtype).as_numpy_dtype)
    )


class Draw:
    """Seeded data with few digits, which packs well."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, *shape: int, dtype: str = "float32") -> Array:
        """Small values of any type."""
        if dtype == "string":
            return array(self.rng.choice(["", "a", "bc", "déf"], shape), dtype)
        if dtype in COMPLEX:
            return array(self(*shape) + 1j * self(*shape), dtype)
        if dtype in FLOATS:
            return self.between(-2, 2, shape, dtype)
        return self.ints(-9 if dtype in SIGNED else 0, 1 if dtype == "bool" else 9, shape, dtype)

    def between(self, low: float, high: float, shape: Sequence[int], dtype: str = "float32") -> Array:
        """Multiples of 1/16."""
        return array(self.rng.integers(np.ceil(low * 16), np.floor(high * 16), shape, endpoint=True) / 16, dtype)

    def ints(self, low: int, high: int, shape: Sequence[int], dtype: str = "int32") -> Array:
        """Both ends are included."""
        return array(self.rng.integers(low, high, shape, endpoint=True), dtype)

    def whole_range(self, *shape: int, dtype: str) -> Array:
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max, shape, dtype=np.dtype(dtype), endpoint=True))
