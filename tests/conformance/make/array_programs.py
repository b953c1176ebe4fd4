"""Write the array and random cases that need more than one op, or that XLA cannot answer.

    python array_programs.py

Each function runs in a cluster. Its answer comes from running it eagerly, or from NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from op_uses import INF, Array, draw, of
from tensorflow.python.framework import op_def_library
from writer import fresh_folder, write_case

Results = dict[str, Any]
RAW = tf.raw_ops


def write(name: str, about: str, f: Callable[[Any], Results], x: Array, want: Results) -> None:
    def computation(fed: Any) -> list[Any]:
        results = f(fed)
        return [results[key] for key in want]

    with tf.Graph().as_default() as graph:
        feed = tf.compat.v1.placeholder(x.dtype, x.shape, "x")
        results = tf.compat.v1.tpu.rewrite(computation, [feed])
        for key, result in zip(want, results, strict=True):
            tf.identity(result, f"got/{key}")
    answers = {f"got/{key}": np.array(value) for key, value in want.items()}
    flags = [word for key in answers for word in ("--fetch", key)]
    write_case(fresh_folder(name), about, graph.as_graph_def(), flags, {"x": x}, answers)


def windows(x: Any, i: Any) -> Results:
    with tf.GradientTape() as tape:
        tape.watch(x)
        strided = x[::-2, i : i + 4 : 3]
    return {
        "row": x[i],
        "row_from_end": x[..., None, -1 - i],
        "window": x[i : i + 1, 1:],
        "batch": x[i * 2 : (i + 1) * 2],
        "strided": strided,
        "gradient": tape.gradient(strided, x, strided),
        "updated": RAW.TensorStridedSliceUpdate(
            input=x, begin=[i, 1], end=[i + 3, 6], strides=[2, 4], value=x[:2, :2]
        ),
        "slice": tf.slice(x, [i, 2], [2, -1]),
        "range": tf.cast(tf.range(i, i + 3), x.dtype),
        "rolled": tf.roll(x, -i, 1),
    }


def windows_in_a_loop(x: Any) -> Results:
    def step(i: Any, sums: Results) -> tuple[Any, Results]:
        return i + 1, {key: 2 * sums[key] + part for key, part in windows(x, i).items()}

    start = {key: tf.zeros_like(part) for key, part in windows(x, 0).items()}
    unknown = {key: tf.TensorShape(None) for key in start}
    sums: Results = tf.while_loop(
        lambda i, _: i < 3, step, [0, start], [tf.TensorShape([]), unknown]
    )[1]
    return sums


def tpu_rankings(x: Any) -> Results:
    def op(name: str, **attrs: int) -> Any:
        return op_def_library.apply_op(name, input=x, **attrs)  # tf.raw_ops lacks these.

    distinct, tagged = op("TopKUnique", k=4), op("TopKWithUnique", k=2)
    return {
        "third": op("KthOrderStatistic", k=3),
        "distinct": distinct[0],
        "distinct_at": distinct[1],
        "tagged_bits": tf.bitcast(op("MakeUnique"), tf.uint32),
        "tagged_top": tagged[0],
        "tagged_at": tagged[1],
    }


def write_tpu_rankings() -> None:
    x = of([[1, 3, 3, 0, 2], [-2, -2, -1, -1, -2]])
    tagged = np.where(x == 0, of(2.0**-126), x).view(np.uint32) & ~np.uint32(7)
    want = {
        "third": np.sort(x)[:, -3],
        "distinct": of([[3, 2, 1, 0], [-1, -2, -INF, -INF]]),
        "distinct_at": of([[2, 4, 0, 3], [3, 4, -1, -1]], "int32"),
        "tagged_bits": tagged | np.arange(5, dtype=np.uint32),
        "tagged_top": of([[3, 3], [-1, -1]]),
        "tagged_at": of([[2, 1], [2, 3]], "int32"),
    }
    write("array/tpu_rankings", "The TPU's own top-k ops break ties.", tpu_rankings, x, want)


def samples(weights: Any) -> Results:
    def rounded_mean(draws: Any) -> Any:
        return tf.round(tf.reduce_mean(tf.cast(draws, tf.float32), -1) * 10)

    many, order = 40000, tf.range(100)
    bounds = {"means": [0.0, 5.0], "minvals": [0.0, 3.0], "maxvals": [9.0, 7.0]}
    stateful = RAW.ParameterizedTruncatedNormal(shape=[2, many], stdevs=2.0, seed=1, **bounds)
    stateless = RAW.StatelessParameterizedTruncatedNormal(
        shape=[many, 2], seed=[1, 2], stddevs=2.0, **bounds
    )
    first, second = (RAW.RandomShuffle(value=order, seed=1, seed2=k) for k in (1, 2))
    return {
        "class": rounded_mean(tf.random.categorical(tf.math.log(weights), many, seed=1)),
        "stateful": rounded_mean(stateful),
        "stateless": rounded_mean(tf.transpose(stateless)),
        "least": tf.round(tf.reduce_min(stateful, 1) * 10),
        "sorted": -tf.math.top_k(-first, 100)[0],
        "differ": tf.reduce_any(first != order) & tf.reduce_any(first != second),
    }


def write_samples() -> None:
    means = of([16, 50])  # In tenths. Half a normal distribution has the mean sqrt(2 / pi) * sigma.
    want = {
        "class": of([15, 4]),
        "stateful": means,
        "stateless": means,
        "least": of([0, 30]),
        "sorted": np.arange(100, dtype=np.int32),
        "differ": True,
    }
    about = "In a cluster, samples follow the distribution that their inputs give."
    write("random/samples", about, samples, of([[1, 0, 3], [3, 2, 0]]), want)


def main() -> None:
    x = draw(6, 7)
    about = "Slices whose bounds move with a loop's counter keep a static shape."
    write("array/moving_windows", about, windows_in_a_loop, x, windows_in_a_loop(tf.constant(x)))
    write_tpu_rankings()
    write_samples()


if __name__ == "__main__":
    main()
