"""Times the drop-in's launch op where softpod has next to nothing to compute.

PYTHONPATH=python python bench/launch_op.py
"""

import time
from collections.abc import Callable

from softpod import dropin

dropin.install(cores=8)

import tensorflow as tf  # noqa: E402

ROUNDS = 5


def microseconds(strategy: tf.distribute.TPUStrategy, step: Callable[[], None], runs: int) -> float:
    """Of one launch inside a loop of TensorFlow's, in the fastest round."""

    def loop() -> None:
        for _ in tf.range(runs):
            strategy.run(step)

    traced = tf.function(loop)
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        traced()
        seconds.append(time.perf_counter() - start)
    return min(seconds) / runs * 1e6


def small_variables(strategy: tf.distribute.TPUStrategy, count: int, read_only: bool) -> float:
    with strategy.scope():
        variables = [tf.Variable(tf.zeros(512)) for _ in range(count)]

    def step() -> None:
        if read_only:
            variables[0].assign(tf.add_n(variables))
            return
        for variable in variables:
            variable.assign_add(tf.ones(512))

    return microseconds(strategy, step, 200)


def sparse_table(strategy: tf.distribute.TPUStrategy, rows: int) -> float:
    with strategy.scope():
        table = tf.Variable(tf.zeros((rows, 64)))

    def step() -> None:
        touched = tf.range(256) * (rows // 256)
        tf.raw_ops.ResourceScatterAdd(resource=table.handle, indices=touched, updates=1.0)

    return microseconds(strategy, step, 20)


def main() -> None:
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
    tf.tpu.experimental.initialize_tpu_system(resolver)
    strategy = tf.distribute.TPUStrategy(resolver)
    print(f"8 x 1 variables, updated   {small_variables(strategy, 1, False):8.0f} us")
    print(f"8 x 50 variables, read     {small_variables(strategy, 50, True):8.0f} us")
    print(f"8 x 50 variables, updated  {small_variables(strategy, 50, False):8.0f} us")
    for rows in (1 << 13, 1 << 18):
        print(f"256 rows of a {rows >> 12:2} MiB table {sparse_table(strategy, rows):8.0f} us")


if __name__ == "__main__":
    main()
