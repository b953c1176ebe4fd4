"""TensorFlow's answers, and how far from them a correct result may be."""

from typing import Any

import numpy as np
import tensorflow as tf
from graphs import Scope, Tracer, reference, v1
from programs import Program

EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
ULPS = {"float64": 4096, "float32": 1024, "float16": 2, "bfloat16": 2}  # Long sums drift.
DISTURBED_RUNS = 24
SPREAD_FACTOR = 4


def run(program: Program, tracer: Tracer, compiled: bool, times: int = 1) -> list[Scope]:
    config = v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        v1.set_random_seed(1)
        arrays = [x.arrays for x in program.inputs]
        fed = tf.nest.map_structure(lambda x: v1.placeholder(x.dtype, x.shape), arrays)
        feeds = dict(zip(tf.nest.flatten(fed), tf.nest.flatten(arrays), strict=True))

        def compute(tensors: list[list[Any]]) -> Scope:
            return reference(program, tensors, tracer)

        call = tf.function(compute, jit_compile=True, autograph=False) if compiled else compute
        results = call(fed)
        return [session.run(results, feeds) for _ in range(times)]


def answers(program: Program, xla: bool) -> Scope:
    return run(program, Tracer(), compiled=xla and program.replicas > 0)[0]


def round_differently(x: Any) -> Any:
    x = tf.identity(x)
    if not x.dtype.is_floating:
        return x
    ulps = tf.cast(tf.random.uniform(tf.shape(x), -2, 3, tf.int32), x.dtype)
    return x * (1 + ulps * EPSILON[x.dtype.name])


def distance(a: Any, b: Any) -> Any:
    return abs(np.asarray(a).astype(np.float64) - np.asarray(b).astype(np.float64))


def tolerance(program: Program, want: Any) -> float:
    dtype = want.dtype.name
    if dtype == "float64" and "float32" in str(program):  # It may be a widened float32.
        dtype = "float32"
    largest = float(distance(want, 0).max(initial=1))
    return ULPS[dtype] * EPSILON[dtype] * largest if dtype in EPSILON else 0


def sensitivity(program: Program, want: Scope) -> Scope:
    """How far each element may move when every value in the program is rounded differently.

    This excuses cancellation, and comparisons, floors and maxima that were close to a tie.
    """
    runs = run(program, Tracer(round_differently), compiled=False, times=DISTURBED_RUNS)
    return {
        name: SPREAD_FACTOR * np.max([distance(other[name], y) for other in runs], axis=0)
        for name, y in want.items()
    }
