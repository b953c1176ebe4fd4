"""What must survive the replacement of a cluster by a launch: order, identity and errors."""

import gc
import inspect

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from softpod.dropin import plugin
from softpod.dropin.rewrite import COPY_MARK

pytestmark = pytest.mark.usefixtures("topology")


def traced(function, **options):
    function.__name__ = "traced"  # TensorFlow cannot name a cluster after "<lambda>".
    return tf.function(function, autograph=False, **options)


def on_core(computation, *inputs):
    return tf.compat.v1.tpu.rewrite(computation, list(inputs))[0]


def test_a_cluster_is_ordered_against_the_hosts_reads_and_writes():
    v = tf.Variable(1.0)

    @tf.function
    def step():
        v.assign_add(2.0)
        before = v.read_value()
        tripled = on_core(lambda: v.assign(v * 3))
        between = v.read_value()
        v.assign_sub(1.0)
        return before, tripled, between, on_core(lambda: v * 10)

    launches = plugin.launch_count()
    assert [float(x) for x in step()] == [3, 9, 9, 80]
    assert float(v) == 8
    assert plugin.launch_count() > launches


def test_clusters_run_in_the_hosts_loops_and_branches():
    v = tf.Variable(0)

    @tf.function
    def count(n):
        for i in tf.range(n):
            if i % 2 == 0:
                on_core(lambda x: v.assign_add(x), i)
        return v.read_value()

    assert int(count(tf.constant(7))) == 0 + 2 + 4 + 6


def test_a_variable_is_written_from_the_clusters_own_loops_branches_and_calls():
    written, read = tf.Variable(1), tf.Variable(3)

    @tf.function
    def add():
        written.assign_add(read)

    @tf.function
    def repeat(n):
        for i in tf.range(n):
            if i > 0:
                add()
        return n

    traced(lambda n: on_core(repeat, n))(tf.constant(4))
    assert (int(written), int(read)) == (10, 3)


@pytest.mark.parametrize("nested", [False, True])
def test_a_variable_that_is_both_argument_and_capture_is_one_variable(nested):
    captured, other = tf.Variable(1.0), tf.Variable(1.0)

    @tf.function
    def step(given):
        def both():
            given.assign_add(1.0)
            captured.assign(captured * 10)
            return given + 0

        return on_core(both)

    call = traced(lambda given: step(given)) if nested else step
    assert float(call(other)) == 2
    assert (float(captured), float(other)) == (10, 2)
    assert float(call(captured)) == 110
    assert float(captured) == 110


def test_a_generator_advances_in_a_cluster_as_under_xla():
    ours, theirs = tf.random.Generator.from_seed(7), tf.random.Generator.from_seed(7)
    draw = traced(lambda: on_core(lambda: ours.uniform([5])))
    expect = traced(lambda: theirs.uniform([5]), jit_compile=True)
    for _ in range(2):
        np.testing.assert_array_equal(draw(), expect())
    np.testing.assert_array_equal(ours.state, theirs.state)


def test_a_variable_whose_shape_alone_is_read():
    v = tf.Variable([1, 2, 3], shape=[None], dtype=tf.int64)
    size = traced(lambda: on_core(lambda: tf.raw_ops.VariableShape(input=v.handle)))
    assert size().numpy().tolist() == [3]


def test_jit_compile_around_a_cluster_is_ignored(strategy):
    doubled = traced(lambda x: strategy.run(lambda y: y * 2, (x,)), jit_compile=True)
    outer = traced(lambda x: doubled(x + 1))
    assert [int(x) for x in outer(tf.constant(2)).values] == [6] * 8


def test_tensorflow_keeps_the_true_tpu_graph():
    function = traced(lambda x: on_core(tf.square, x))
    assert int(function(tf.constant(3))) == 9
    graph = function.get_concrete_function(tf.constant(3)).graph.as_graph_def()
    assert "TPUReplicatedInput" in {node.op for node in graph.node}
    assert b"oftpod" not in graph.SerializeToString()


def test_a_copy_goes_with_its_function():
    def copies():
        gc.collect()
        return {name for name in context.context().list_function_names() if COPY_MARK in name}

    before = copies()
    function = traced(lambda x: on_core(tf.square, x))
    function(tf.constant(3))
    assert copies() - before
    del function
    assert not copies() - before


def this_line():
    return f'test_rewrite.py", line {inspect.currentframe().f_back.f_lineno},'


@pytest.mark.parametrize("nested", [False, True])
def test_an_error_in_a_cluster_points_at_the_users_line(strategy, nested):
    lines = []

    def multiply(a, b):
        return tf.matmul(a, b, name="faulty"), lines.append(this_line())

    inner = traced(multiply) if nested else multiply

    @tf.function(autograph=False, input_signature=[tf.TensorSpec(None), tf.TensorSpec(None)])
    def step(a, b):
        return strategy.run(lambda: inner(a, b)[0])

    call = tf.function(step, input_signature=step.input_signature) if nested else step
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        call(tf.ones([2, 3]), tf.ones([4, 5]))
    assert "Detected at node faulty" in caught.value.message
    assert lines[-1] in caught.value.message
    assert COPY_MARK not in caught.value.message


def test_an_error_on_the_host_beside_a_cluster_points_at_the_users_line():
    lines = []

    @tf.function(autograph=False, input_signature=[tf.TensorSpec(None)])
    def step(x):
        return tf.reshape(on_core(lambda: x + 1), [7]), lines.append(this_line())

    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        step(tf.ones([2]))
    assert lines[-1] in caught.value.message


def test_a_launch_that_fails_changes_no_variable():
    v = tf.Variable(1.0)

    @tf.function(autograph=False, input_signature=[tf.TensorSpec(None)])
    def step(x):
        return on_core(lambda: v.assign_add(1.0) + tf.reshape(x, [3]))

    with pytest.raises(tf.errors.InvalidArgumentError):
        step(tf.ones([2]))
    assert float(v) == 1
    assert step(tf.ones([3])).numpy().tolist() == [3, 3, 3]
