"""Host work inside a cluster: outside compilation, printing, summaries, tables and Python."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.tpu.tpu_replication import experimental_map_outside_compilation

from softpod.dropin import plugin

outside = tf.compat.v1.tpu.outside_compilation
IDS = np.arange(8, dtype=np.float32)


def run(strategy, step):
    """Gives each replica its number as a float, and returns their results."""
    ids = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.constant(float(replica.replica_id_in_sync_group))
    )

    @tf.function
    def distributed(x):
        return strategy.run(step, (x,))

    before = plugin.launch_count()
    results = distributed(ids)
    assert plugin.launch_count() > before
    return np.array(strategy.experimental_local_results(results))


def summaries_in(folder):
    (path,) = folder.iterdir()
    events = map(
        tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    )
    return [(e.step, v.tag, tf.make_ndarray(v.tensor)) for e in events for v in e.summary.value]


@pytest.fixture(autouse=True)
def soft_placement():
    tf.config.set_soft_device_placement(True)
    yield
    tf.config.set_soft_device_placement(None)


@pytest.fixture
def table():
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer([1, 3], [10.0, 30.0]), -1.0
    )


def test_each_replica_prints_in_order(strategy, capfd):
    def step(x):
        tf.print("square", x * x, output_stream=sys.stdout)
        return x

    run(strategy, step)
    assert capfd.readouterr().out.splitlines() == [f"square {i * i}" for i in range(8)]


def test_the_old_print_hands_its_input_on(strategy, capfd):
    got = run(strategy, lambda x: tf.compat.v1.Print(2 * x, [x + 70], "seen ") + 1)
    np.testing.assert_array_equal(got, 2 * IDS + 1)
    assert "seen [77]" in capfd.readouterr().err


def test_python_runs_once_for_each_replica(strategy):
    seen = []

    def cube(x):
        seen.append(float(x))
        return x**3

    def step(x):
        return tf.ensure_shape(tf.numpy_function(cube, [x + 1], tf.float32), []) + x

    np.testing.assert_array_equal(run(strategy, step), (IDS + 1) ** 3 + IDS)
    assert seen == list(IDS + 1)


def test_set_shape_serves_as_well_as_ensure_shape(strategy):
    def step(x):
        y = tf.numpy_function(lambda x: np.stack([x, -x]), [x], tf.float32)
        y.set_shape([2])
        return y * 2

    np.testing.assert_array_equal(run(strategy, step), np.stack([2 * IDS, -2 * IDS], 1))


def test_a_result_of_unknown_shape_is_refused_before_python_runs(strategy):
    seen = []
    with pytest.raises(tf.errors.InvalidArgumentError, match="ensure_shape"):
        run(strategy, lambda x: tf.numpy_function(seen.append, [x], tf.float32) + 1)
    assert not seen


def test_a_step_inside_a_step_is_refused_and_does_not_hang(strategy):
    def another_step(x):
        return run(strategy, tf.negative)

    def step(x):
        tf.numpy_function(another_step, [x], [])
        return x

    with pytest.raises(tf.errors.OpError, match="cannot start another step"):
        run(strategy, step)


def test_pythons_exception_reaches_the_caller_and_changes_no_variable(strategy):
    with strategy.scope():
        count = tf.Variable(0.0, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def complain(x):
        raise ValueError("no such luck")

    def step(x):
        tf.numpy_function(complain, [count.assign_add(1.0)], [])
        return x

    with pytest.raises(tf.errors.InvalidArgumentError, match="no such luck"):
        run(strategy, step)
    assert count.numpy() == 0


def test_gradients_pass_through_the_host(strategy):
    def in_numpy(function, x):
        return tf.ensure_shape(tf.numpy_function(function, [x], tf.float32), [])

    @tf.custom_gradient
    def sine(x):
        return in_numpy(np.sin, x), lambda upstream: upstream * in_numpy(np.cos, x)

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = outside(lambda x: sine(x * x), x / 4)
        return tape.gradient(y, x)

    np.testing.assert_allclose(run(strategy, step), IDS / 8 * np.cos(IDS**2 / 16), atol=1e-6)


def test_py_function_may_run_ops_of_its_own(strategy):
    def step(x):
        return tf.ensure_shape(tf.py_function(lambda x: tf.square(x) + 1, [x], tf.float32), [])

    np.testing.assert_array_equal(run(strategy, step), IDS**2 + 1)


def test_tables_serve_loops_and_branches(strategy, table):
    @tf.function
    def step(x):
        total = 0.0
        for key in tf.range(tf.cast(x, tf.int32)):
            if key % 2 == 1:
                total += table.lookup(key)
        return total

    np.testing.assert_array_equal(run(strategy, step), [0, 0, 10, 10, 40, 40, 39, 39])


def test_a_cluster_changes_tensorflows_own_table(strategy):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)

    def step(x):
        table.insert(tf.strings.as_string(tf.cast(x, tf.int32)), x * x)
        return x

    run(strategy, step)
    assert table.lookup(["3", "7"]).numpy().tolist() == [9, 49]


def test_an_iterator_and_its_optionals_stay_tensorflows(strategy):
    numbers = iter(tf.data.Dataset.from_tensor_slices([5.0, 6.0, 7.0]))

    def take():
        number = numbers.get_next_as_optional()
        return tf.cond(number.has_value(), number.get_value, lambda: -1.0)

    np.testing.assert_array_equal(run(strategy, lambda x: outside(take)), [5, 6, 7, *[-1] * 5])


@pytest.mark.parametrize("marked", [False, True])
def test_a_summary_has_the_step_that_the_cluster_then_advances(strategy, tmp_path, marked):
    with strategy.scope():
        count = tf.Variable(
            4, dtype=tf.int64, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA
        )

    def report(x):
        tf.summary.write("loss", x + 0.5, step=count)

    def step(x):
        outside(report, x) if marked else report(x)
        count.assign_add(1)
        return x

    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        run(strategy, step)
        run(strategy, step)
    found = [(at, tag.rpartition("/")[2], value) for at, tag, value in summaries_in(tmp_path)]
    assert found == [(4, "loss", 0.5), (5, "loss", 0.5)]


def test_histograms_and_images_are_tensorflows(strategy, tmp_path):
    pytest.importorskip("tensorboard")
    pixels = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3)

    def step(x):
        tf.summary.histogram("spread", x + np.array([0, 1, 1, 4]), step=0, buckets=2)
        tf.summary.image("picture", pixels + tf.cast(x, tf.uint8), step=0)
        return x

    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        run(strategy, step)
    found = {tag: value for _, tag, value in summaries_in(tmp_path)}
    np.testing.assert_array_equal(found["spread"], [[0, 2, 3], [2, 4, 1]])
    np.testing.assert_array_equal(tf.io.decode_png(found["picture"][2]), pixels[0])


def test_an_assertion_fires_on_the_host_but_not_on_a_core(strategy):
    def check(x):
        tf.debugging.assert_less(x, 7.0, message="too large")
        return x

    np.testing.assert_array_equal(run(strategy, check), IDS)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        run(strategy, lambda x: outside(check, x))


def distance(x):
    """Between two sequences, by an op that softpod lacks."""
    first, second = (tf.sparse.from_dense([[1.0, y, 3.0]]) for y in (x + 1, 2.0))
    return tf.ensure_shape(tf.edit_distance(first, second, normalize=False), [1])[0]


def test_an_op_that_softpod_lacks_moves_to_tensorflow_with_one_warning(strategy, caplog):
    with caplog.at_level(logging.WARNING, "softpod"):
        for _ in range(2):
            np.testing.assert_array_equal(run(strategy, distance), IDS != 1)
    assert sum("EditDistance" in message for message in caplog.messages) == 1


def test_without_soft_placement_only_marked_ops_move(strategy, table):
    tf.config.set_soft_device_placement(False)

    def find(x):
        return table.lookup(tf.cast(x, tf.int32))

    assert run(strategy, lambda x: outside(find, x)).tolist() == [-1, 10, -1, 30, -1, -1, -1, -1]
    with pytest.raises(tf.errors.OpError, match=r"LookupTableFindV2.*outside_compilation"):
        run(strategy, find)
    with pytest.raises(tf.errors.OpError, match=r"EditDistance.*set_soft_device_placement"):
        run(strategy, distance)


@pytest.fixture
def partitioned(resolver, topology):
    assignment = tf.tpu.experimental.DeviceAssignment.build(
        topology, computation_shape=[2, 1, 1, 2], num_replicas=1
    )
    return tf.distribute.TPUStrategy(resolver, assignment, experimental_spmd_xla_partitioning=True)


def test_a_map_sees_each_tile(partitioned):
    whole, seen = np.arange(16, dtype=np.float32).reshape(4, 4) ** 2, []

    def centre(tile):
        tf.numpy_function(lambda tile: seen.append(tile[0, 0]), [tile], [])
        return tile - tf.reduce_mean(tile)

    def step(x):
        tiles = partitioned.experimental_split_to_logical_devices(whole + x, [2, 2])
        return experimental_map_outside_compilation(centre, tiles)

    tiles = whole.reshape(2, 2, 2, 2)
    want = (tiles - tiles.mean((1, 3), keepdims=True)).reshape(4, 4)
    np.testing.assert_array_equal(run(partitioned, step)[0], want)
    assert seen == [0, 4, 64, 100]


def test_a_map_may_branch_and_print_inside_a_function(partitioned, capfd):
    def report(tile):
        tf.print("sum", tf.reduce_sum(tile), output_stream=sys.stdout)
        return tf.cond(tile[0] > 1, lambda: -tile, lambda: tile)

    @tf.function
    def step(x):
        tiles = partitioned.experimental_split_to_logical_devices(x + IDS[:4], [4])
        return experimental_map_outside_compilation(report, tiles)

    assert run(partitioned, step).tolist() == [[0, 1, -2, -3]]
    assert capfd.readouterr().out.splitlines() == [f"sum {i}" for i in range(4)]


def test_a_map_needs_a_split_argument(partitioned):
    with pytest.raises(ValueError, match="experimental_split_to_logical_devices"):
        run(partitioned, lambda x: experimental_map_outside_compilation(tf.square, x))


def test_a_session_calls_python_and_uses_its_own_resources(topology):
    def negate(x):
        return tf.ensure_shape(tf.numpy_function(np.negative, [x], tf.int32), [])

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        table = tf.compat.v1.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer([1], [7]), 0
        )
        negated = tf.compat.v1.tpu.rewrite(lambda x: outside(negate, x + 1), [tf.constant(4)])
        found = tf.compat.v1.tpu.rewrite(lambda x: outside(table.lookup, x), [tf.constant(1)])
        session.run([tf.compat.v1.tpu.initialize_system(), table.initializer])
        assert session.run(negated) == [-5]
        assert session.run(found) == [7]


SCARCE_THREADS = """
import tensorflow as tf
tf.config.set_soft_device_placement(True)
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.experimental.set_synchronous_execution(False)
strategy = tf.distribute.TPUStrategy(tf.distribute.cluster_resolver.TPUClusterResolver("local"))
step = tf.function(lambda: tf.ensure_shape(tf.numpy_function(abs, [-3], tf.int32), []))
print(strategy.reduce("SUM", strategy.run(step), None).numpy())
"""


def test_one_inter_op_thread_and_asynchronous_execution_are_enough(tmp_path):
    (tmp_path / "script.py").write_text(SCARCE_THREADS)
    command = [sys.executable, "-m", "softpod", str(tmp_path / "script.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["24"], done.stderr
