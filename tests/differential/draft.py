"""A program being written. Each value has a sample, which gives its type and bounds its size."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from programs import UNIFORM, VARYING, Input, Kind, Program, Step

Shape = Sequence[int]
MOST_ELEMENTS = 70_000
LARGEST_VALUE = 2_000  # Far from where float16 overflows.
HALVES = ("float16", "bfloat16")
SIZES = {0: 1, 1: 12, 2: 12, 3: 12, 4: 8, 5: 8, 7: 4, 8: 4, 17: 4, 33: 3, 130: 2, 1031: 1}


class Unfit(Exception):
    """The op does not suit its operand."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


class Draft(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.program = Program(self.choice([0, 1, 2, 2, 3, 3, 4, 4]))
        self.dtypes = ["float32"] * 5 + ["float64", "int32", "int32", "int64", "bool"]
        if self.chance(0.15):
            self.dtypes += [self.choice(HALVES)] * 6
        self.samples: dict[str, Any] = {}
        self.visible: list[str] = []
        self.block = self.program.body

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def size(self) -> int:
        return self.choices(list(SIZES), list(SIZES.values()))[0]

    def shape(self, x: str) -> list[int]:
        return list(self.samples[x].shape)

    def dtype(self, x: str) -> str:
        return str(self.samples[x].dtype.name)

    def axis(self, x: str) -> int:
        require(self.shape(x))
        return self.randrange(len(self.shape(x)))

    def define(self, sample: Any, letter: str = "v") -> str:
        name = f"{letter}{len(self.samples)}"
        self.samples[name] = sample
        self.visible.append(name)
        return name

    def emit(self, expression: str) -> str:
        try:
            sample = eval(expression, {"tf": tf}, self.samples)
        except (tf.errors.OpError, TypeError, ValueError) as refusal:
            raise Unfit from refusal
        numbers = tf.cast(sample, tf.float64).numpy()
        require(numbers.size <= MOST_ELEMENTS and (abs(numbers) <= LARGEST_VALUE).all())
        self.block.steps.append(Step("eval", [name := self.define(sample)], [expression]))
        return name

    def input(self, shape: Shape, dtype: str, kind: Kind | None = None, below: int = 0) -> str:
        """A new input. With `below`, it holds indices."""
        require(np.prod(shape) <= MOST_ELEMENTS)
        kind = kind or self.choice([*UNIFORM, "each", "each", "each", "variable"])
        lanes = (self.program.lanes if kind in VARYING else 1, *shape)
        if "float" in dtype:
            data: Any = self.numbers.standard_normal(lanes)
        else:
            low, high = (0, below or 2) if below or dtype == "bool" else (-5, 6)
            data = self.numbers.integers(low, high, lanes)
        data = data.astype(tf.as_dtype(dtype).as_numpy_dtype)
        arrays = [np.asarray(row, data.dtype) for row in data]
        name = self.define(tf.constant(arrays[0]), "x")
        self.program.inputs.append(Input(name, kind, arrays))
        return name

    def indices(self, shape: Shape, below: int) -> str:
        require(below)
        return self.input(shape, "int32", self.choice(["each", "shared", "constant"]), below)

    def recent(self) -> str:
        return self.visible[-1 - int(self.expovariate(0.4)) % len(self.visible)]

    def cast(self, x: str, dtype: str) -> str:
        return x if self.dtype(x) == dtype else self.emit(f"tf.cast({x}, tf.{dtype})")

    def real(self, x: str) -> str:
        return x if "float" in self.dtype(x) else self.cast(x, "float32")

    def number(self, x: str) -> str:
        return self.cast(x, "int32") if self.dtype(x) == "bool" else x

    def fit(self, x: str, shape: Shape, dtype: str) -> str:
        """The elements of x, repeated or cut to fill the shape."""
        have, want = int(np.prod(self.shape(x))), int(np.prod(shape))
        if want and not have:
            return self.input(shape, dtype)
        x = self.cast(x, dtype)
        if self.shape(x) == list(shape):
            return x
        flat = f"tf.reshape({x}, [{have}])"
        if have < want:
            flat = f"tf.tile({flat}, [{-(-want // have)}])"
        start = self.randint(0, max(have - want, 0))
        return self.emit(f"tf.reshape({flat}[{start}:{start + want}], {list(shape)})")

    def operand(self, shape: Shape, dtype: str) -> str:
        """A value of this type, by preference one that is in use already."""
        alike = [x for x in self.visible if self.shape(x) == list(shape)]
        if alike and self.chance(0.7):
            return self.cast(self.choice(alike), dtype)
        if self.chance(0.3):
            return self.fit(self.recent(), shape, dtype)
        return self.input(shape, dtype)

    def partner(self, x: str, dtype: str | None = None) -> str:
        """An operand that broadcasts with x."""
        shape = self.shape(x)
        if self.chance(0.5):
            shape = [self.size() if n == 1 else self.choice([1, n]) for n in shape]
            shape = shape[self.randint(0, len(shape)) :]
        return self.operand(shape, dtype or self.dtype(x))
