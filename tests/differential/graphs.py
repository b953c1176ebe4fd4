"""A program as TensorFlow ops: once for softpod, and once without TPU ops for the oracle."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from programs import VARYING, Block, Input, Program, Step

v1, raw = tf.compat.v1, tf.raw_ops
MOST_ITERATIONS = 3
Scope = dict[str, Any]  # One replica's values, by name.


def portable(x: Any) -> Any:
    """An .npz file cannot hold bfloat16, so it travels as float32."""
    return tf.cast(x, tf.float32) if x.dtype == tf.bfloat16 else x


@dataclass
class Tracer:
    """Adds a program's ops for all replicas side by side, with variables as plain values."""

    disturb: Callable[[Any], Any] = tf.identity
    final: dict[str, list[Any]] = field(default_factory=dict)  # Of the assigned variables.

    def block(self, block: Block, scopes: list[Scope], arguments: list[Any]) -> list[Any]:
        """Arguments and results have a list of tensors for each replica."""
        scopes = [
            scope | dict(zip(block.parameters, map(self.disturb, given), strict=True))
            for scope, given in zip(scopes, arguments or [[]] * len(scopes), strict=True)
        ]
        for step in block.steps:
            if step.in_step:
                outputs = self.step(step, scopes)
            else:
                outputs = [self.step(step, [scope])[0] for scope in scopes]
            for scope, tensors in zip(scopes, outputs, strict=True):
                scope.update(zip(step.outputs, map(self.disturb, tensors), strict=True))
        return [[scope[name] for name in block.results] for scope in scopes]

    def step(self, step: Step, scopes: list[Scope]) -> Any:
        if step.op == "eval":
            return [[eval(step.operands[0], {"tf": tf}, scope)] for scope in scopes]
        first, *rest = step.operands
        heads = [scope[first] for scope in scopes]
        tails = [[scope[name] for name in rest] for scope in scopes]
        if step.op == "cross_sum":
            return [[y] for y in self.cross_sum(heads, step.groups)]
        if step.op == "gradient":
            sources = tf.nest.flatten(tails)
            found = tf.gradients(heads, sources, heads)
            dense = [
                tf.zeros_like(x) if y is None else tf.reshape(tf.convert_to_tensor(y), x.shape)
                for x, y in zip(sources, found, strict=True)
            ]
            return tf.nest.pack_sequence_as(tails, dense)
        if step.op == "cond":
            yes, no = (lambda b=b: self.block(b, scopes, []) for b in step.blocks)
            return v1.cond(heads[0] < 2, yes, no, strict=True)
        if step.op == "while":
            return tf.while_loop(
                lambda i, _: i < heads[0],
                lambda i, carried: (i + 1, self.block(step.blocks[0], scopes, carried)),
                (0, tails),
                maximum_iterations=MOST_ITERATIONS,
            )[1]
        adds = step.op == "assign_add"
        after = [self.assign(first, old, x, adds) for old, [x] in zip(heads, tails, strict=True)]
        self.final[first] = after
        return [[tf.stop_gradient(x)] for x in after]

    def cross_sum(self, xs: list[Any], groups: list[list[int]]) -> list[Any]:
        group_of = {replica: group for group in groups for replica in group}
        return [tf.add_n([xs[other] for other in group_of[r]]) for r in range(len(xs))]

    def assign(self, name: str, old: Any, x: Any, adds: bool) -> Any:
        return old + x if adds else x


@dataclass
class PodTracer(Tracer):
    """Adds one replica's ops, with real collectives and variables."""

    handles: Scope = field(default_factory=dict)

    def cross_sum(self, xs: list[Any], groups: list[list[int]]) -> list[Any]:
        return [v1.tpu.cross_replica_sum(xs[0], groups)]

    def assign(self, name: str, old: Any, x: Any, adds: bool) -> Any:
        write = raw.AssignAddVariableOp if adds else raw.AssignVariableOp
        with tf.control_dependencies([old]):
            return read(self.handles[name], old, write(resource=self.handles[name], value=x))


def read(handle: Any, like: Any, *after: Any) -> Any:
    with tf.control_dependencies(after):
        value = raw.ReadVariableOp(resource=handle, dtype=like.dtype)
    value.set_shape(like.shape)
    return value


def reference(program: Program, fed: list[list[Any]], tracer: Tracer) -> Scope:
    """The results by name, given the tensors of each input's arrays."""
    scopes = [
        {
            x.name: tracer.disturb(x.arrays[0] if x.kind == "constant" else given[r % len(given)])
            for x, given in zip(program.inputs, fed, strict=True)
        }
        for r in range(program.lanes)
    ]
    results: Scope = {}
    for r, tensors in enumerate(tracer.block(program.body, scopes, [])):
        results |= {f"{x}.{r}": y for x, y in zip(program.body.results, tensors, strict=True)}
        results |= {f"{x}.final.{r}": y[r] for x, y in tracer.final.items()}
    return results


def for_softpod(program: Program) -> tuple[Any, Scope]:
    """The GraphDef and its feeds. It has a node `init`, and one for each result's name."""
    feeds: Scope = {}
    initializers = []

    def source(x: Input, r: int) -> Any:
        array, name = x.arrays[r], f"{x.name}_{r}"
        feeds[name] = array.astype(np.float32) if array.dtype == "bfloat16" else array
        tensor = tf.cast(v1.placeholder(feeds[name].dtype, array.shape, name), array.dtype)
        if x.kind not in ("variable", "weight"):
            return tensor
        handle = raw.VarHandleOp(dtype=array.dtype, shape=array.shape, shared_name=name)
        initializers.append(raw.AssignVariableOp(resource=handle, value=tensor))
        return handle

    def replica(*arguments: Any) -> list[Any]:
        given = {name: tensors[0] for name, tensors in sources.items()}
        given |= dict(zip(passed, arguments, strict=True))
        scope = {}
        for x in program.inputs:
            value = given.get(x.name, x.arrays[0])
            held = x.kind in ("variable", "weight")
            scope[x.name] = tf.identity(read(value, x.arrays[0]) if held else value)
        tracer = PodTracer(handles=given)
        results = tracer.block(program.body, [scope], [])[0]
        with tf.control_dependencies(tf.nest.flatten(tracer.final)):
            return [*results, tf.constant(0)]

    with tf.Graph().as_default() as graph:
        sources = {
            x.name: [source(x, r) for r in range(len(x.arrays))]
            for x in program.inputs
            if x.kind != "constant"
        }
        tf.group(initializers, name="init")
        passed = [x.name for x in program.inputs if x.kind in (*VARYING, "shared")]
        inputs = [[sources[x][r % len(sources[x])] for x in passed] for r in range(program.lanes)]
        outputs = v1.tpu.replicate(replica, inputs) if program.replicas else [replica(*inputs[0])]
        for r, (*tensors, done) in enumerate(outputs):
            for name, tensor in zip(program.body.results, tensors, strict=True):
                tf.identity(portable(tensor), f"{name}.{r}")
            for x in program.inputs:
                if x.name in program.assigned:
                    after = read(sources[x.name][r], x.arrays[r], done)
                    tf.identity(portable(after), f"{x.name}.final.{r}")
    return graph.as_graph_def(), feeds
