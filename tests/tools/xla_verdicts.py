"""Asks XLA whether it compiles a program, and wraps the same program as a TPU cluster."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf


@dataclass(frozen=True)
class Program:
    body: Callable
    inputs: tuple
    is_sound: bool  # What its author expects of XLA.
    tpu_only: str = ""  # The rule by which a TPU refuses it, although XLA for CPUs does not.

    @property
    def name(self):
        return self.body.__name__


def sound(*inputs, tpu_only=""):
    return lambda body: Program(body, inputs, True, tpu_only)


def faulty(*inputs):
    return lambda body: Program(body, inputs, False)


def f32(*shape):
    return tf.TensorSpec(shape, tf.float32)


def i32(*shape):
    return tf.TensorSpec(shape, tf.int32)


def programs_of(*modules):
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, Program)]


def xla_refusal(program):
    """XLA's reason for refusing the program, or None.

    Given values, jit_compile turns any argument that must be constant into one, which a TPU cluster
    never does. Given only shapes, it cannot.
    """
    function = tf.function(program.body, jit_compile=True)
    function.get_concrete_function(*program.inputs)  # A program that does not trace is no test.
    try:
        function.experimental_get_compiler_ir(*program.inputs)(stage="optimized_hlo")
    except (ValueError, tf.errors.OpError) as error:
        return str(error)
    return None


def as_cluster(program, *, in_function=False, soft_placement=False):
    """A GraphDef that runs the program on two replicas, inline or through a call."""
    body = tf.function(program.body) if in_function else tf.autograph.to_graph(program.body)

    @tf.function(autograph=False)
    def step(*inputs):
        return tf.compat.v1.tpu.replicate(body, [list(inputs)] * 2)

    before = tf.config.get_soft_device_placement()
    tf.config.set_soft_device_placement(soft_placement)
    try:
        return with_variables(step.get_concrete_function(*program.inputs))
    finally:
        tf.config.set_soft_device_placement(before)


def with_variables(function):
    """The function's GraphDef, with a typed handle in place of each captured variable."""
    variables = {id(variable.handle): variable for variable in function.variables}
    captured = {inner.op.name: variables.get(id(outer)) for outer, inner in function.graph.captures}
    graph = function.graph.as_graph_def()
    for node in graph.node:
        if (variable := captured.get(node.name)) is not None:
            node.op = "VarHandleOp"
            node.attr["dtype"].type = variable.dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
    return graph
