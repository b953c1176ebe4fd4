"""The words that tables of single ops are written in. op_cases.py turns the tables into cases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

Array = npt.NDArray[Any]
NAN, INF = float("nan"), float("inf")


@dataclass(frozen=True)
class Use:
    """Arrays among the inputs are fed, and anything else is a constant."""

    op: str
    inputs: tuple[Any, ...]
    attrs: dict[str, Any]
    variables: int  # This many inputs, from the first, are variables with those values.
    outputs: int | None  # Later outputs are not compared.
    only: str | None  # "host" or "cluster"


Uses = Iterator[Use]


def each(
    ops: str,
    *inputs: Any,
    variables: int = 0,
    outputs: int | None = None,
    only: str | None = None,
    **attrs: Any,
) -> Uses:
    return (Use(op, inputs, attrs, variables, outputs, only) for op in ops.split())


def of(values: Any, dtype: str = "float32") -> Array:
    return np.array(values, tf.as_dtype(dtype).as_numpy_dtype)


@cache
def draw(
    *shape: int, dtype: str = "float32", low: float = -2, high: float = 2, k: int = 0
) -> Array:
    """Numbers on a grid, which for 16-bit floats is coarse enough for exact products."""
    random = np.random.default_rng([k, *shape])
    steps = 1 if "int" in dtype else 2 if "16" in dtype else 64
    real, imag = random.integers(math.ceil(low * steps), int(high * steps) + 1, (2, *shape)) / steps
    return of(real + 1j * imag if dtype == "complex64" else real, dtype)


def scalars(*values: float) -> list[Array]:
    return [of(value) for value in values]
