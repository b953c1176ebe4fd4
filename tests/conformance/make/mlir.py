"""Write cases of the group `mlir`: TensorFlow runs each function, and prints it as MLIR.

python mlir.py [--all]

Each program is kept in one printed form. `--all` writes every form of every program, under the
group `mlir_sweep`, which is for a longer check and is not committed.
"""

import json
import re
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from mlir_texts import ALIASES, TEXTS, X
from tensorflow.python import pywrap_mlir
from writer import fresh_folder

v1 = tf.compat.v1
FUNCTIONAL = "tf-executor-to-functional-conversion"
COARSE = "func.func(tf-executor-graph-pruning,tf-executor-island-coarsening)"
REGIONS = "tf-standard-pipeline,tf-functional-control-flow-to-regions"
PIPELINES = {
    "islands": "",
    "located": "",
    "coarse": COARSE,
    "functional": f"{COARSE},func.func({FUNCTIONAL})",
    "standard": "tf-standard-pipeline",
    "regions": REGIONS,
    "inlined": f"{REGIONS},inline,canonicalize",
}

Program = Callable[..., Any]
PROGRAMS: list[tuple[Program, str, Sequence[Any]]] = []
random = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return random.normal(size=shape).astype(np.float32)


def program(kept_form: str, *args: Any) -> Callable[[Program], Program]:
    def register(function: Program) -> Program:
        PROGRAMS.append((function, kept_form, [np.asarray(arg) for arg in args]))
        return function

    return register


@program("located", np.int32(1))
def constants(index: Any) -> Any:
    """Constants of every type keep their values as splats, nested lists and hexadecimal."""
    ramp = np.arange(-60, 60).reshape(2, 60)
    values = []
    for dtype in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "?"]:
        many = (ramp % 3 if dtype == "?" else ramp * 1.5).astype(int if "u" in dtype else float)
        typed = many.astype(dtype)
        values += [typed, typed[:, :2], np.full((2, 3), typed[0, 1])]
    values += [
        np.array([[0, 0, 0, 0], [np.inf, -np.inf, 1e-30, 1 / 3]], np.float32),
        np.array([[0, 0], [-(2**63), 2**63 - 1]], np.int64),
        np.array([[0, 0], [1 + 2j, -3j]], np.complex64),
        np.array([[b"", b""], [b'a"\\\n// >', b"\xff\x01z"]]),
        np.array([[b"0x12"] * 2] * 2),
    ]
    brain = tf.gather(tf.constant(ramp / 7, tf.bfloat16), index)
    return [tf.cast(brain, tf.float32), *(tf.gather(value, index) for value in values)]


@program("standard", normal(2, 6, 6, 2))
def attributes(x: Any) -> Any:
    """Lists, strings and floats as attributes, and lengths and types that follow from operands."""
    y = tf.nn.conv2d(x, normal(3, 3, 2, 4), [1, 2, 1, 1], [[0, 0], [1, 0], [2, 1], [0, 0]])
    y = tf.nn.leaky_relu(tf.nn.max_pool2d(y, 2, 1, "SAME"), 0.3)
    a, b = tf.split(y, [1, 3], 3)
    top = tf.math.top_k(tf.concat([b, a, a], 3)[:, ::-1, 1], 2)
    stitched = tf.dynamic_stitch([[0, 2], [3, 1]], tf.unstack(x[:, 0, :2, 0]))
    return [top.values, tf.argmax(b, 3), tf.einsum("abcd,abce->de", b, y), stitched]


@program("inlined", normal(3), np.int32(4))
def nested_control_flow(x: Any, n: Any) -> Any:
    """Nested regions use values from one and from two levels out."""
    y = tf.sin(x)

    def step(i: Any, h: Any) -> Any:
        inner = lambda: tf.while_loop(lambda j, _: j < i, lambda j, g: (j + 1, g + y), (0, h))[1]  # noqa: E731
        branches = [lambda: h * x, inner, lambda: tf.cond(i > 2, lambda: h - y, lambda: -h)]
        return i + 1, tf.switch_case(tf.minimum(i, 2), branches)

    return tf.while_loop(lambda i, _: i < n, step, (0, x))


@program("coarse", normal(3))
def variables(x: Any) -> Any:
    """Reads and writes of a variable happen in program order, also inside a loop and a call."""
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[3], shared_name="v")

    def read() -> Any:
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)

    def step(i: Any) -> Any:
        tf.raw_ops.AssignAddVariableOp(resource=handle, value=read() * x)
        return [i + 1]

    tf.raw_ops.AssignVariableOp(resource=handle, value=x)
    first = read()
    tf.while_loop(lambda i: i < 3, step, [0])
    second = read()
    tf.function(step, autograph=False)(tf.constant(0))
    return [first, second, read()]


@program("functional", normal(4, 3))
def tensor_lists(x: Any) -> Any:
    """A tensor list's element type comes from its variant type."""
    return [tf.scan(lambda h, row: tf.tanh(h + row), x)]


def example(**features: Any) -> bytes:
    message = tf.train.Example()
    for key, values in features.items():
        message.features.feature[key].int64_list.value.extend(values)
    return bytes(message.SerializeToString(deterministic=True))


@program("standard", [example(a=[1, 2], b=[3], c=[4]), example(a=[5, 6], c=[7, 8])])
def segments(serialized: Any) -> Any:
    """resultSegmentSizes divides an op's results among several lists."""
    features = {
        "a": tf.io.FixedLenFeature([2], tf.int64),
        "b": tf.io.VarLenFeature(tf.int64),
        "c": tf.io.RaggedFeature(tf.int64),
    }
    return tf.nest.flatten(tf.io.parse_example(serialized, features), expand_composites=True)


@program("islands", np.int64(3))
def datasets(n: Any) -> Any:
    """Functions as attributes of datasets, with what they capture."""
    data = tf.data.Dataset.range(10).map(lambda i: i * n).batch(2)
    return [data.reduce(np.int64(0), lambda total, batch: total + tf.reduce_sum(batch))]


def dataflow(x: Any, n: Any) -> Any:
    """A TF1 loop with a branch in it runs from tf_executor's Switch, Merge, Enter and Exit."""
    step = lambda i, h: (i + 1, v1.cond(i > 1, lambda: h * x, lambda: h + 1))  # noqa: E731
    return v1.while_loop(lambda i, _: i < n, step, (0, x))


def as_text(message: Any) -> str:
    """The converters call str(message), which leaves quotes in bytes fields unescaped."""
    return str(text_format.MessageToString(message))


def write(name: str, about: str | None, text: str, args: Sequence[Any], results: Any) -> None:
    def plain(value: Any) -> Any:
        array = np.asarray(value)
        return array.astype("S") if array.dtype == object else array

    folder = fresh_folder(name)
    (folder / "program.mlir").write_text(text)
    feeds = {f"arg{i}": plain(value) for i, value in enumerate(args)}
    answers = {f"result{i}": plain(value) for i, value in enumerate(results)}
    np.savez_compressed(folder / "feeds.npz", **feeds)
    np.savez_compressed(folder / "expect.npz", **answers)
    case = {"about": about, "args": ["program.mlir", "--feeds", "feeds.npz"]}
    (folder / "case.json").write_text(json.dumps(case) + "\n")


def write_function(function: Program, kept_form: str, args: Sequence[Any], sweep: bool) -> None:
    tensors = [tf.constant(arg) for arg in args]
    concrete = tf.function(function, autograph=False).get_concrete_function(*tensors)
    results = concrete(*tensors)
    printable = SimpleNamespace(function_def=as_text(concrete.function_def))
    for form in PIPELINES if sweep else [kept_form]:
        text = tf.mlir.experimental.convert_function(printable, PIPELINES[form], form == "located")
        text = re.sub(r'loc\("/[^"]*/', 'loc("', text)  # Folders differ from machine to machine.
        name = f"mlir_sweep/{function.__name__}_{form}" if sweep else f"mlir/{function.__name__}"
        write(name, function.__doc__, text, args, results)


def write_dataflow(sweep: bool) -> None:
    args = [normal(3), np.int32(4)]
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        inputs = [v1.placeholder(arg.dtype, arg.shape, f"x{i}") for i, arg in enumerate(args)]
        outputs = [tf.identity(y) for y in dataflow(*inputs)]
        results = session.run(outputs, dict(zip(inputs, args, strict=True)))
    for form in ["islands", "located", "coarse"] if sweep else ["islands"]:
        text = pywrap_mlir.import_graphdef(
            as_text(graph.as_graph_def()),
            PIPELINES[form],
            form == "located",
            ["x0", "x1"],
            ["DT_FLOAT", "DT_INT32"],
            ["3", ""],
            [y.op.name for y in outputs],
        )
        name = f"mlir_sweep/dataflow_{form}" if sweep else "mlir/dataflow"
        write(name, dataflow.__doc__, text, args, results)


if __name__ == "__main__":
    for title, (summary, source, expected) in TEXTS.items():
        tf.mlir.experimental.run_pass_pipeline(ALIASES + source, "")  # TensorFlow must accept it.
        write(f"mlir/{title}", summary, ALIASES + source, [X], expected)
    for entry in PROGRAMS:
        write_function(*entry, sweep="--all" in sys.argv)
    write_dataflow(sweep="--all" in sys.argv)
