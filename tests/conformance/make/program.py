"""Build small TPU programs whose answers are given by hand or by NumPy."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from writer import fresh_folder, write_case

v1, raw = tf.compat.v1, tf.raw_ops


@dataclass
class Program:
    flags: list[str] = field(default_factory=list)
    feeds: dict[str, Any] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    edit: Callable[[Any], None] = lambda graph: None

    def feed(self, value: Any) -> Any:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = value = np.array(value)
        return v1.placeholder(value.dtype, value.shape, name)

    def each(self, values: Any) -> list[list[Any]]:
        """One input for each replica."""
        return [[row] for row in tf.unstack(self.feed(values))]

    def init(self, *nodes: Any) -> None:
        for node in nodes:
            self.flags += ["--init", getattr(node, "op", node).name]

    def variable(self, value: Any) -> Any:
        variable = tf.Variable(value)
        self.init(variable.initializer)
        return variable

    def fetch(self, tensor: Any) -> str:
        name: str = tf.identity(tensor, "y").op.name
        self.flags += ["--fetch", name]
        return name

    def expect(self, tensor: Any, answer: Any) -> None:
        tensor = tf.convert_to_tensor(tensor)
        dtype = "S" if tensor.dtype == tf.string else tensor.dtype.as_numpy_dtype
        self.answers[self.fetch(tensor)] = np.asarray(answer).astype(dtype)

    def fails(self, tensor: Any, code: str, *mentions: str) -> None:
        self.fetch(tensor)
        self.keys["error"] = {"code": code, "mentions": mentions}


BUILDERS: dict[str, Callable[[Program], None]] = {}


def case(builder: Callable[[Program], None]) -> Callable[[Program], None]:
    BUILDERS[builder.__name__] = builder
    return builder


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def grid(replicas: int, cores: int) -> Any:
    places = np.array([[0, y, 0, core] for y in range(replicas) for core in range(cores)])
    topology = tf.tpu.experimental.Topology(None, [1, replicas, 1, cores], places[None])
    return tf.tpu.experimental.DeviceAssignment(topology, places.reshape(replicas, cores, 4))


def replicate(body: Any, inputs: list[list[Any]], cores: int = 1) -> Any:
    """The body's first result, stacked over the replicas."""
    assignment = grid(len(inputs), cores) if cores > 1 else None
    return tf.stack([y[0] for y in v1.tpu.replicate(body, inputs, device_assignment=assignment)])


def read_after(done: Any, variable: Any) -> Any:
    with tf.control_dependencies([done]):
        return variable.read_value()


def node_with_op(graph: Any, op: str) -> Any:
    return next(node for node in graph.node if node.op == op)


def write_group(group: str) -> None:
    """Write the cases named on the command line, or all of them."""
    for name in sys.argv[1:] or BUILDERS:
        p = Program()
        with tf.Graph().as_default() as built:
            BUILDERS[name](p)
        graph = built.as_graph_def()
        p.edit(graph)
        folder = fresh_folder(f"{group}/{name}")
        write_case(
            folder, BUILDERS[name].__doc__ or "", graph, p.flags, p.feeds, p.answers, **p.keys
        )
