"""Train a model in TensorFlow, on whole batches, and print the milliseconds that a step takes.

Usage: tf_training.py MODEL plain|xla SECONDS, in the model's folder.
"""

import itertools
import sys
import time

import numpy as np
import tensorflow as tf
from keras_models import RECIPES, Trainer

ROUNDS = 3


def main() -> None:
    name, mode, seconds = sys.argv[1:]
    with np.load("feeds.npz") as data:
        pairs = zip(data["data_0"], data["data_1"], strict=True)
        batches = itertools.cycle([(tf.constant(x), tf.constant(y)) for x, y in pairs])
    function = tf.function(Trainer(RECIPES[name]).step, jit_compile=mode == "xla")
    step = function.get_concrete_function(*next(batches))
    step(*next(batches)).numpy()

    def one_round() -> float:
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < float(seconds) / ROUNDS:
            step(*next(batches)).numpy()
            steps += 1
        return (time.perf_counter() - start) / steps

    print(1e3 * min(one_round() for _ in range(ROUNDS)))


if __name__ == "__main__":
    main()
