"""Shortcuts before the first step change nothing that a script can see."""

import re

import tensorflow as tf
from tensorflow.core.function.capture.capture_container import FunctionCaptures
from tensorflow.python.eager import context
from tensorflow.python.ops import handle_data_util, while_v2


def test_captured_handles_are_traced_as_tensorflow_traces_them(strategy, monkeypatch):
    with strategy.scope():
        weight = tf.Variable([[1.0, 2.0]])

    def loop():
        with tf.name_scope("scope"), tf.device("CPU:0"):
            for _ in tf.range(2):
                strategy.run(lambda: weight.assign(weight * 2))

    def placeholders():
        graph = tf.function(loop).get_concrete_function().graph
        (op,) = (op for op in graph.get_operations() if op.type == "While")
        return [
            (
                re.sub(r"\d+", "", str(tensor.op.node_def)),  # Names hold serial numbers.
                handle_data_util.get_handle_data(tensor),
            )
            for each in (graph, while_v2._get_graph(op, "body", "_body_graph"))
            for tensor in each.inputs
            if tensor.dtype == tf.resource
        ]

    ours = placeholders()
    helper = FunctionCaptures._create_placeholder_helper
    monkeypatch.setattr(FunctionCaptures, "_create_placeholder_helper", helper.__wrapped__)
    assert len(ours) == 16
    assert ours == placeholders()


def test_a_launch_leaves_other_functions_their_optimiser(strategy):
    before = context.context().function_call_options.as_attrs()
    strategy.run(tf.function(lambda: tf.constant(1)))
    assert context.context().function_call_options.as_attrs() == before


def test_a_variables_copies_keep_their_names(strategy):
    with strategy.scope():
        variable = tf.Variable(1.0, name="v")
    assert [copy.name for copy in variable.values[:2]] == ["v:0", "v/replica_1:0"]


def test_only_small_pure_maps_leave_the_pool():
    def uses_pool(function):
        dataset = tf.data.Dataset.range(3).map(function)
        assert list(dataset.as_numpy_iterator()) == [0, 2, 4]
        graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
        (node,) = (node for node in graph.node if node.op == "MapDataset")
        return node.attr["use_inter_op_parallelism"].b

    assert not uses_pool(lambda i: 2 * i)
    assert uses_pool(lambda i: tf.cond(i > 0, lambda: 2 * i, lambda: i))
    assert uses_pool(lambda i: sum([0 * i] * 40, 2 * i))
