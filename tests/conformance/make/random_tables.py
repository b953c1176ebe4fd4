"""Uses of the random ops, whose numbers must be TensorFlow's. op_cases.py turns them into cases."""

import itertools
from collections.abc import Iterator

from op_uses import INF, Use, Uses, draw, each, of

PHILOX, AUTO = 1, 3
FLOATS = ("float32", "float64", "float16", "bfloat16")
SEED, WIDE_SEED = of([7, -3], "int32"), of([-(2**40), 2**50 + 1], "int64")
# The counter's low half overflows at once.
KEY, COUNTER = of([2**63 + 5], "uint64"), of([2**64 - 2, 11], "uint64")
STATE = of([-2, 11, -5], "int64")
BOUNDS = [of([-3, 100], "int32"), of([-(2**31), 2**31 - 1], "int32"), of([-5, 2**62], "int64")]
LOGITS = of([[0, 1, -INF, 2, 0.5], [9, 9, 9, -INF, 8]])


def stateless() -> Uses:
    laws = ["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"]
    for op, dtype in itertools.product(laws, FLOATS):
        # XLA rounds to float16 at steps of its own choosing.
        only = "host" if dtype == "float16" and "Normal" in op else None
        yield from each(op, [5, 7], SEED, dtype=dtype, only=only)
        yield from each(f"{op}V2", [3, 2, 4], KEY, COUNTER, PHILOX, dtype=dtype, only=only)
    for shape in ([], [0, 3], [5, 3]):
        yield from each("StatelessRandomNormalV2", of(shape, "int32"), KEY, COUNTER, AUTO)
    for low, high in BOUNDS:
        yield from each("StatelessRandomUniformInt", [9], SEED, low, high)
        yield from each("StatelessRandomUniformIntV2", [9], KEY, COUNTER, PHILOX, low, high)
    for dtype in ("int32", "uint64"):
        yield from each("StatelessRandomUniformFullInt", [7], SEED, dtype=dtype)
        yield from each("StatelessRandomUniformFullIntV2", [7], KEY, COUNTER, PHILOX, dtype=dtype)
    yield from each("StatelessRandomGetKeyCounter", SEED)
    yield from each("StatelessRandomGetKeyCounterAlg", WIDE_SEED, outputs=2)
    yield from each("StatelessMultinomial", LOGITS, 21, SEED, only="host")
    yield from each("StatelessShuffle", draw(9, 2), KEY, COUNTER, PHILOX, only="host")
    state = of([5, 2**64 - 1, 7], "uint64")
    yield from each("XlaRngBitGenerator", PHILOX, state, [3, 3], dtype="uint32", only="cluster")


def generator() -> Uses:
    laws = "StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal"
    yield from each(laws, STATE, PHILOX, [3, 3], dtype="float32", variables=1)
    yield from each("StatefulUniformFullInt", STATE, PHILOX, [5], dtype="uint64", variables=1)
    yield from each("StatefulUniformInt", STATE, PHILOX, [5], -3, 9, variables=1)
    yield from each("RngSkip", STATE, PHILOX, 3, variables=1)
    yield from each("RngReadAndSkip", STATE, PHILOX, of(3, "uint64"), variables=1)


def seeded() -> Uses:
    """A cluster's streams are softpod's own, so these are for the host."""
    laws = "RandomUniform RandomStandardNormal TruncatedNormal"
    for k, dtype in enumerate(FLOATS):
        yield from each(laws, [5, 7], dtype=dtype, seed=k, seed2=-9, only="host")
    yield from each("RandomUniformInt", [9], -3, 100, seed=5, only="host")
    yield from each("Multinomial", LOGITS, 21, seed=6, output_dtype="int32", only="host")
    yield from each("RandomShuffle", draw(11, 2), seed=7, seed2=8, only="host")


FAMILIES = {family.__name__: family for family in (stateless, generator, seeded)}


def refusals() -> Iterator[tuple[str, Use, str]]:
    """Each has a name, a use that the host must refuse, and words from the message."""
    table = {
        "empty_interval": (each("RandomUniformInt", [2], 3, 3), "less than maxval"),
        "short_seed": (each("StatelessRandomUniform", [2], [1], dtype="float32"), "shape [2]"),
        "no_classes": (each("Multinomial", draw(2, 0), 1), "at least one class"),
    }
    return ((name, next(uses), words) for name, (uses, words) in table.items())
