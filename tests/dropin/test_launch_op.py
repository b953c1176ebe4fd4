"""SoftpodLaunch and SoftpodBlockingLaunch, driven directly."""

import concurrent.futures
import ctypes
import dataclasses
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from launching import Program, cluster

from softpod.dropin import plugin

F32 = tf.float32
BLOCKING = "SoftpodBlockingLaunch"


def read(handle, dtype=F32):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def add_to(handle, value):
    return tf.raw_ops.AssignAddVariableOp(resource=handle, value=value)


def address(tensor):
    return np.asarray(memoryview(tensor)).ctypes.data


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def accumulator(replicas=1, op="SoftpodLaunch"):
    """Adds its argument to each replica's variable, in a cluster."""

    def build(x, *handles):
        return cluster(lambda handle, x: [add_to(handle, x)], handles, [x] * replicas)

    return Program(build, [F32], [F32] * replicas, range(replicas), op)


@pytest.mark.parametrize("op", ["SoftpodLaunch", BLOCKING])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_a_launch_runs_its_cluster_in_softpod(op, wrap):
    program = accumulator(2, op)
    variables = [tf.Variable(ramp(3)), tf.Variable(ramp(3))]
    before = plugin.launch_count(), plugin.launch_count(core=1), plugin.compile_count()
    step = wrap(lambda x: program([x], variables))
    for _ in range(3):
        step(tf.ones(3))
    after = plugin.launch_count(), plugin.launch_count(core=1), plugin.compile_count()
    assert np.subtract(after, before).tolist() == [3, 3, 1]
    assert [v.numpy().tolist() for v in variables] == [[3, 4, 5]] * 2


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (40, 30)])
def test_every_kind_of_array_crosses_both_ways(shape):
    dtypes = [tf.bool, tf.uint8, tf.int32, tf.int64, tf.bfloat16, tf.float64, tf.complex64]
    arrays = [tf.cast(ramp(*shape) % 7 if shape else 3.0, dtype) for dtype in dtypes]
    arrays.append(tf.strings.as_string(arrays[2], width=30) + "\0é")
    program = Program(lambda *xs: [tf.stack([x, x]) for x in xs], [x.dtype for x in arrays])
    for array, result in zip(arrays, program(arrays), strict=True):
        assert result.dtype == array.dtype
        np.testing.assert_array_equal(result.numpy(), tf.stack([array, array]).numpy(), strict=True)


def test_a_launch_may_have_no_inputs_and_no_outputs():
    before = plugin.launch_count()
    assert Program(lambda: [tf.no_op()])() == []
    assert plugin.launch_count() == before + 1


def test_a_tensor_that_comes_back_unchanged_or_reshaped_is_not_copied():
    x = tf.constant(ramp(64, 64))
    same, flat = Program(lambda x: [tf.identity(x), tf.reshape(x, [-1])], [F32])([x])
    assert address(same) == address(flat) == address(x)
    assert flat.shape == [4096]


@pytest.mark.parametrize("size", [3, 5000])
def test_replicas_end_up_with_one_aligned_buffer(size):
    variables = [tf.Variable(ramp(size)) for _ in range(8)]
    accumulator(8)([tf.ones(size)], variables)
    (only,) = {address(v.value()) for v in variables}
    assert only % 64 == 0


def test_a_tensor_can_go_back_and_forth_for_ever():
    """A chain of wrappers would overflow the stack as it was freed."""
    program = Program(lambda x: [tf.reshape(x, [2, -1])], [F32])

    @tf.function
    def shuttle(x):
        for _ in tf.range(30000):
            x = tf.reshape(program([x])[0], [512])
        return x

    np.testing.assert_array_equal(shuttle(tf.constant(ramp(512))), ramp(512))


@pytest.mark.parametrize("size", [3, 5000])
def test_neither_side_changes_what_the_other_has_read(size):
    program = accumulator(2)
    first, second = tf.Variable(ramp(size)), tf.Variable(ramp(size))
    reads = []
    for _ in range(3):
        reads.append(first.value())
        program([tf.ones(size)], [first, second])
        reads.append(first.value())
        first.assign_add(tf.fill([size], 10.0))
    for got, added in zip(reads, [0, 1, 11, 12, 22, 23], strict=True):
        np.testing.assert_array_equal(got, ramp(size) + added)
    np.testing.assert_array_equal(second.numpy(), ramp(size) + 3)


def test_a_launch_sees_each_change_that_the_host_makes_to_a_weight():
    def build(x, *handles):
        return cluster(lambda handle, x: [tf.matmul(x, read(handle))], handles, [x, x])

    program = Program(build, [F32], [F32, F32])
    weights = [tf.Variable(np.ones((256, 256), np.float32)) for _ in range(2)]
    changes = [
        (lambda: None, [256, 256]),
        (lambda: weights[1].assign_add(tf.ones((256, 256))), [256, 512]),
        (lambda: weights[0].assign(weights[1]), [512, 512]),
        (lambda: weights[0].scatter_nd_add([[0, 0]], [1.0]), [513, 512]),
        (lambda: weights[0].scatter_nd_add([[0, 0]], [1.0]), [514, 512]),
    ]
    for change, wanted in changes:
        change()
        for _ in range(3):  # The second run packs the weight.
            assert [float(y[0, 0]) for y in program([tf.ones((4, 256))], weights)] == wanted


def test_a_fed_array_that_decides_a_shape_may_change_between_runs():
    program = Program(lambda dims: cluster(lambda dims: [tf.ones(dims)], [dims]), [tf.int32])
    room = np.zeros(32, np.int32)
    dims = room[-room.ctypes.data % 64 // 4 :][:1]  # TensorFlow does not copy an aligned array.
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.int32, [1])
        (ones,) = program([fed])
        for size in (2, 3):
            dims[0] = size
            assert session.run(ones, {fed: dims}).shape == (size,)


def test_equal_copies_of_a_weight_that_is_only_read_become_one_tensor():
    """Then nothing compares them again. An unchanged value comes back as the first such input."""

    def build(*handles):
        return [*cluster(lambda handle: [tf.reduce_sum(read(handle))], handles)]

    weights = [tf.Variable(ramp(1000)), tf.Variable(ramp(1000))]
    assert address(weights[0].value()) != address(weights[1].value())
    summer = Program(build, [], [F32, F32])
    summer([], weights)
    second = Program(lambda a, b: [read(b)], [], [F32, F32])([], weights)[0]
    assert address(second) == address(weights[0].value())


def test_two_replicas_may_have_the_same_variable():
    def build(x, handle):
        return cluster(lambda handle, x: [add_to(handle, x)], [handle, handle], [x, x])

    variable = tf.Variable(ramp(3))
    Program(build, [F32], [F32], [0])([tf.ones(3)], [variable])
    assert variable.numpy().tolist() == [1, 2, 3]


def test_unseeded_random_numbers_differ_between_programs_with_the_same_nodes():
    def build(x):
        return cluster(lambda x: [x + tf.random.uniform([4])], [x])

    tf.random.set_seed(None)
    program = Program(build, [F32])
    draws = [tf.function(lambda: program([0.0]))()[0].numpy() for _ in range(3)]
    assert len(set(np.concatenate(draws))) == 12


def test_runs_of_one_kernel_may_overlap():
    program = accumulator(2)
    step = tf.function(lambda x, value: program.launch([x], [value, value])[1][1])

    def count(by):
        value = tf.zeros(2000)
        for _ in range(100):
            value = step(tf.fill([2000], float(by)), value)
        return set(value.numpy())

    step(tf.zeros(2000), tf.zeros(2000))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [{0}, {100}, {200}, {300}]


def dequeuer(core):
    def build():
        return [tf.raw_ops.OutfeedDequeue(dtype=F32, shape=[], device_ordinal=core)]

    return Program(build, op=BLOCKING)


def enqueuer(replicas):
    def build(*xs):
        return cluster(lambda x: [tf.raw_ops.OutfeedEnqueue(input=x)], xs)

    return Program(build, [F32] * replicas)


def test_waiting_launches_do_not_hold_up_the_launch_that_they_wait_for():
    """There are more of them than TensorFlow has threads on most machines."""
    takers, giver = [dequeuer(core) for core in range(8)], enqueuer(8)

    @tf.function(experimental_attributes={"_disable_acd": True})
    def exchange():
        taken = [taker()[0] for taker in takers for _ in range(8)]
        gate = tf.py_function(lambda: 1.0, [], F32)
        for _ in range(8):
            giver([gate * core for core in range(8)])
        givers = [op for op in gate.graph.get_operations() if op.type == "SoftpodLaunch"]
        with tf.control_dependencies(givers):
            return tf.stack(taken)

    assert exchange().numpy().tolist() == np.repeat(range(8), 8).tolist()


def test_a_waiting_launch_ends_when_another_node_of_its_step_fails():
    taker = dequeuer(0)

    @tf.function(experimental_attributes={"_disable_acd": True})
    def doomed(x):
        return taker()[0] + tf.debugging.check_numerics(tf.py_function(abs, [x], F32), "starved")

    with pytest.raises(tf.errors.InvalidArgumentError, match="starved"):
        doomed(tf.constant(np.nan))
    enqueuer(1)([5.0])
    assert float(doomed(tf.constant(1.0))) == 6


def test_a_table_with_sparse_updates_takes_turns_between_two_buffers():
    def build(row, *handles):
        def body(handle, row):
            return [tf.raw_ops.ResourceScatterAdd(resource=handle, indices=row, updates=1.0)]

        return cluster(body, handles, [row, row])

    program = Program(build, [tf.int32], [F32, F32], [0, 1])
    tables, wanted = [tf.Variable(ramp(512, 16)) for _ in range(2)], ramp(512, 16)
    for step in range(6):
        program([[step, 7]], tables)
        wanted[[step, 7]] += 1
        # A mark survives only in memory that is reused without a copy.
        mark = ctypes.c_float.from_address(address(tables[0].value()) + 511 * 16 * 4)
        assert (mark.value == -1) == (step in (3, 5))
        if step == 1:
            mark.value = -1
        np.testing.assert_array_equal(tables[1].numpy()[:511], wanted[:511])


def test_a_failure_keeps_its_code_and_text_and_changes_no_variable():
    variable = tf.Variable(ramp(3))
    program = accumulator()
    with pytest.raises(tf.errors.InvalidArgumentError, match="AssignAddVariableOp"):
        program([tf.ones(4)], [variable])
    program([tf.ones(3)], [variable])
    assert variable.numpy().tolist() == [1, 2, 3]
    with pytest.raises(tf.errors.NotFoundError, match="MatrixSquareRoot"):
        Program(lambda x: [tf.linalg.sqrtm(x)], [F32])([tf.eye(2)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"program": b"\xff"}, "binary GraphDef"),
        ({"feeds": []}, "'feeds' has 0 entries, but the launch has 1 arguments"),
        ({"variable_names": []}, "'variable_names' has 0 entries"),
        ({"updated": [1]}, "'updated' holds 1, but the launch has 1 variables"),
        ({"Tupdates": [tf.int32.as_datatype_enum]}, "dtype of variable 'weight0'"),
        ({"Tresults": [tf.int32.as_datatype_enum]}, "declared as int32, but .* gives float32"),
    ],
)
def test_attributes_that_disagree_are_refused(changes, message):
    program = Program(lambda x, handle: [x + read(handle)], [F32], [F32], [0])
    program.attrs |= changes
    with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.DataLossError), match=message):
        program.launch([1.0], [2.0])


def test_a_tensor_of_too_many_dimensions_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="rank 13"):
        Program(lambda x: [-x], [F32])([tf.ones([1] * 13)])


def test_supported_ops_are_softpods():
    assert {"MatMul", "TPUOrdinalSelector"} <= plugin.supported_ops()
    assert "MatrixSquareRoot" not in plugin.supported_ops()


# ---- Memory ----

MEGABYTE = 1 << 20
measures_memory = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer keeps freed memory"
)


def resident_megabytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / MEGABYTE


def tensor_megabytes():
    """With oneDNN, TensorFlow's default on recent CPUs, a freed tensor stays resident in a pool."""
    try:
        return tf.config.experimental.get_memory_info("CPU:0")["current"] / MEGABYTE
    except ValueError:  # There is no pool.
        return resident_megabytes()


@measures_memory
def test_memory_stays_flat_while_both_sides_update():
    program, variable, ones = accumulator(), tf.Variable(tf.zeros(MEGABYTE)), tf.ones(MEGABYTE)
    sizes = []
    for _ in range(40):
        program([ones], [variable])
        variable.assign_add(ones)
        sizes.append(resident_megabytes())
    assert sizes[-1] - sizes[4] < 20  # A leak would be 140.


@measures_memory
def test_a_kernel_does_not_keep_a_weight_that_tensorflow_has_dropped():
    reader = Program(lambda handle: [read(handle)[0]], [], [F32])
    other = Program(lambda: [tf.no_op()])
    variable = tf.Variable(tf.ones(16 * MEGABYTE))
    reader([], [variable])
    before = tensor_megabytes()
    del variable
    for _ in range(200):
        other()
    assert before - tensor_megabytes() > 48


# ---- Loading ----


def test_the_system_cannot_start_twice():
    with pytest.raises(RuntimeError, match="loaded already"):
        plugin.load(dataclasses.replace(plugin._loaded_with, cores=2))


def test_loading_without_tensorflow_names_what_is_missing():
    code = (
        "from softpod.dropin import options, plugin\n"
        "plugin.load(options.checked_options(8, None, 'float32', None))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "no TensorFlow library that exports TF_NewStatus" in run.stderr
