"""Has TensorFlow write the small SavedModels that the tests of `softpod serve` load.

Run it with TensorFlow 2.19: python tests/data/make_serving.py
Each is serving/NAME/VERSION, or serving_alone/NAME/VERSION if it needs a server to itself. The
tests state the expected values themselves.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1, raw = tf.compat.v1, tf.raw_ops
Signatures = dict[str, Any]

DTYPES = [
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "bool", "string"),
]


def traced(function: Callable[..., Any], args: list[Any]) -> Any:
    specs = [tf.TensorSpec(arg.shape, arg.dtype) for arg in args]
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    concrete.add_to_graph(v1.get_default_graph())
    return concrete


def on_tpu(function: Callable[..., Any], *args: Any) -> list[Any]:
    """Calls a function, whose results are floats, on the core that the selector picks."""

    def cluster(*values: Any) -> Any:
        return v1.tpu.rewrite(function, list(values))

    body = traced(cluster, list(args))
    results: list[Any] = raw.TPUPartitionedCall(
        args=[*args, *body.captured_inputs],
        device_ordinal=raw.TPUOrdinalSelector(),
        Tout=[tf.float32] * len(body.outputs),
        f=body,
    )
    return results


def shaped(tensor: Any, *shape: int | None) -> Any:
    tensor.set_shape(shape)
    return tensor


def predict(inputs: dict[str, Any], **outputs: Any) -> Any:
    return v1.saved_model.predict_signature_def(inputs, outputs)


def half_plus(n: int) -> Signatures:
    """y = x / 2 + n. Examples hold x; the classes "y" and "minus_y" score y and -y."""
    a, b = v1.Variable(0.5, name="a"), v1.Variable(float(n), name="b")

    def model(x: Any) -> Any:
        return shaped(on_tpu(lambda x: a * x + b, x)[0], None)

    x = v1.placeholder(tf.float32, [None], "x")
    examples = v1.placeholder(tf.string, [None], "examples")
    y = model(tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([], tf.float32)})["x"])
    classes = tf.tile([["y", "minus_y"]], [tf.size(y), 1])
    scores = tf.stack([y, -y], 1)
    return {
        "serving_default": predict({"x": x}, y=model(x)),
        "regress": v1.saved_model.regression_signature_def(examples, y),
        "classify": v1.saved_model.classification_signature_def(examples, classes, scores),
    }


def echo() -> Signatures:
    """A signature for each type, named after it, gives x of any shape back as y.

    The default is float32's. "bytes" gives strings back as y_bytes, which REST encodes in base64.
    """
    xs = {name: v1.placeholder(name, None, name) for name in DTYPES}
    signatures = {name: predict({"x": x}, y=tf.identity(x)) for name, x in xs.items()}
    return signatures | {
        "serving_default": signatures["float32"],
        "bytes": predict({"x": xs["string"]}, y_bytes=tf.identity(xs["string"])),
    }


def several() -> Signatures:
    """scaled = pair * count, on the TPU; greeting = "hello " + name.

    The signature "total" sums all of pair into a scalar, so its result has no rows.
    """
    pair = v1.placeholder(tf.float32, [None, 2], "pair")
    count = v1.placeholder(tf.int64, [None], "count")
    name = v1.placeholder(tf.string, [None], "name")
    (scaled,) = on_tpu(lambda p, c: p * tf.cast(c, tf.float32)[:, None], pair, count)
    return {
        "serving_default": predict(
            {"pair": pair, "count": count, "name": name},
            scaled=shaped(scaled, None, 2),
            greeting=tf.strings.join(["hello ", name]),
        ),
        "total": predict({"pair": pair}, total=tf.reduce_sum(pair)),
    }


def lookup() -> Signatures:
    """y = 10 * index. The host refuses an index outside [0, 10) with INVALID_ARGUMENT."""
    index = v1.placeholder(tf.int32, [None], "index")
    found = tf.gather(np.arange(10, dtype=np.float32), index)
    (y,) = on_tpu(lambda found: 10 * found, found)
    return {"serving_default": predict({"index": index}, y=shaped(y, None))}


def batched() -> Signatures:
    """y = x / 2 + 2 under BatchFunction, which waits 20 ms and pads to 2, 4 or 8 rows.

    Each row of `rows` is the size of the batch that it ran in.
    """
    x = v1.placeholder(tf.float32, [None], "x")

    def batch(x: Any) -> list[Any]:
        return [on_tpu(lambda x: x / 2 + 2, x)[0], tf.fill(tf.shape(x), tf.size(x))]

    y, rows = raw.BatchFunction(
        in_tensors=[x],
        captured_tensors=[],
        f=traced(batch, [x]),
        num_batch_threads=2,
        max_batch_size=8,
        batch_timeout_micros=20_000,
        allowed_batch_sizes=[2, 4, 8],
        Tout=[tf.float32, tf.int32],
    )
    return {"serving_default": predict({"x": x}, y=shaped(y, None), rows=shaped(rows, None))}


def rows() -> Signatures:
    """y = 2 * x, for x of any shape. Each row of `rows` is how many rows the model was fed."""
    x = v1.placeholder(tf.float32, None, "x")
    (y,) = on_tpu(lambda x: 2 * x, x)
    count = tf.shape(x)[:1]
    return {"serving_default": predict({"x": x}, y=y, rows=tf.tile(count, count))}


def slow() -> Signatures:
    """y = steps, after as many 64 x 64 matrix products on the TPU as the largest of `steps`."""
    steps = v1.placeholder(tf.int32, [None], "steps")

    def spin(steps: Any) -> Any:
        _, product = tf.while_loop(
            lambda i, _: i < tf.reduce_max(steps),
            lambda i, matrix: (i + 1, matrix @ matrix),
            (0, tf.ones([64, 64]) / 64),
        )
        return tf.cast(steps, tf.float32) * (64 * product[0, 0])

    return {"serving_default": predict({"steps": steps}, y=shaped(on_tpu(spin, steps)[0], None))}


def endless() -> Signatures:
    """Under BatchFunction, a loop on the TPU adds the largest x until it reaches y >= 10."""
    x = v1.placeholder(tf.float32, [None], "x")

    def climb(x: Any) -> Any:
        (total,) = tf.while_loop(lambda t: t < 10, lambda t: (t + tf.reduce_max(x),), (0.0,))
        return tf.fill(tf.shape(x), total)

    (y,) = raw.BatchFunction(
        in_tensors=[x],
        captured_tensors=[],
        f=traced(lambda x: on_tpu(climb, x), [x]),
        num_batch_threads=1,
        max_batch_size=2,
        batch_timeout_micros=0,
        allowed_batch_sizes=[1, 2],
        Tout=[tf.float32],
    )
    return {"serving_default": predict({"x": x}, y=shaped(y, None))}


def counter() -> Signatures:
    """Each call adds one to a variable, after `steps` matrix products, and gives its new value."""
    count = v1.Variable(0.0, name="count")
    steps = v1.placeholder(tf.int32, [], "steps")

    def add_one(steps: Any) -> Any:
        _, product = tf.while_loop(
            lambda i, _: i < steps,
            lambda i, matrix: (i + 1, matrix @ matrix),
            (0, tf.ones([64, 64]) / 64),
        )
        return count.assign_add(64 * product[0, 0]) + 0

    return {"serving_default": predict({"steps": steps}, y=shaped(on_tpu(add_one, steps)[0]))}


def save_defaults(folder: Path) -> None:
    """y = x * scale + shift, where scale is 3 and shift is [10] unless they are given."""
    three, ten = tf.constant(3.0), tf.constant([10.0])

    def line(x: Any, scale: Any = three, shift: Any = ten) -> Any:
        return {"y": x * scale + shift}

    specs = [tf.TensorSpec(shape, tf.float32) for shape in ([None], [], [None])]
    function = tf.function(line, input_signature=specs, autograph=False)
    tf.saved_model.save(tf.Module(), str(folder), signatures=function)


def save(folder: Path, tags: list[str], model: Callable[..., Signatures], *args: Any) -> None:
    # The session has no TPU kernels, so it must place only the ops that it runs.
    config = v1.ConfigProto(graph_options={"place_pruned_graph": True})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        signatures = model(*args)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, tags, signatures, strip_default_attrs=True)
        builder.save()
    if not any((folder / "variables").iterdir()):
        (folder / "variables").rmdir()


def main() -> None:
    root = Path(__file__).resolve().parent / "serving"
    shutil.rmtree(root, ignore_errors=True)
    for n in range(1, 5):
        save(root / "half_plus_n" / str(n), ["serve", "tpu"], half_plus, n)
    save(root / "echo/1", ["serve"], echo)
    for model in (several, lookup, batched, rows, slow):
        save(root / model.__name__ / "1", ["serve", "tpu"], model)
    alone = root.with_name("serving_alone")
    shutil.rmtree(alone, ignore_errors=True)
    for model in (endless, counter):
        save(alone / model.__name__ / "1", ["serve", "tpu"], model)
    save_defaults(alone / "defaults/1")


if __name__ == "__main__":
    main()
