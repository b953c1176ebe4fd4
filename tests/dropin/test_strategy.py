"""TPUStrategy's replicas, collectives, device assignments and SPMD."""

import numpy as np
import pytest
import tensorflow as tf

from softpod.dropin import plugin

DeviceAssignment = tf.tpu.experimental.DeviceAssignment
CORE = "/job:localhost/replica:0/task:0/device:TPU:{}".format


def launches():
    return np.array([plugin.launch_count(core) for core in range(8)])


def powers_of_two(strategy):
    """Each sum of these reveals its members."""
    return strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant([2.0**context.replica_id_in_sync_group])
    )


def run(strategy, step, *args):
    return np.array(strategy.experimental_local_results(strategy.run(tf.function(step), args)))


def test_softpod_executes_each_step_on_each_core(strategy):
    with strategy.scope():
        weight = tf.Variable(1.0)

    def step():
        # TensorFlow has no CPU kernel for this op, so it cannot have run the step.
        weight.assign_add(tf.compat.v1.tpu.cross_replica_sum(weight))

    @tf.function
    def train():
        for _ in tf.range(3):
            strategy.run(step)

    before = launches()
    train()
    assert list(launches() - before) == [3] * 8
    assert [copy.numpy() for copy in weight.values] == [9**3] * 8
    with pytest.raises(tf.errors.NotFoundError):
        tf.compat.v1.tpu.cross_replica_sum(1.0, [[0]])


@pytest.mark.parametrize(
    "kind",
    [tf.distribute.experimental.TPUStrategy, tf.compat.v1.distribute.experimental.TPUStrategy],
)
def test_the_older_strategies_run(resolver, topology, kind):
    strategy = kind(resolver)
    with strategy.scope():
        weight = tf.Variable(3.0)
    got = run(
        strategy,
        lambda: weight * tf.distribute.get_replica_context().all_reduce("SUM", tf.ones([])),
    )
    np.testing.assert_array_equal(got, [24] * 8)


def test_reduce_and_gather_combine_the_replicas(strategy):
    results = strategy.run(tf.function(lambda x: x * 2), (powers_of_two(strategy),))
    assert strategy.reduce("SUM", results, axis=0) == 510
    assert strategy.reduce("MEAN", results, axis=None) == 510 / 8
    np.testing.assert_array_equal(strategy.gather(results, axis=0), 2 ** np.arange(1, 9))


@pytest.mark.parametrize("dtype", [tf.float32, tf.int64])  # They take different collectives.
def test_every_replica_gets_the_result_of_a_collective(strategy, dtype):
    def step(x):
        context = tf.distribute.get_replica_context()
        gathered = tf.cast(context.all_gather(tf.cast(x, dtype), axis=0), tf.float32)
        return tf.concat([context.all_reduce("SUM", x), gathered], 0)

    got = run(strategy, step, powers_of_two(strategy))
    np.testing.assert_array_equal(got, [[255, *2 ** np.arange(8)]] * 8)


@pytest.mark.parametrize("packed", [True, False])
def test_each_replica_has_its_own_copy_of_a_sync_on_read_variable(strategy, packed):
    strategy._enable_packed_variable_in_eager_mode = packed
    with strategy.scope():
        total = tf.Variable(
            [0.0],
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
    for _ in range(2):
        run(strategy, lambda x: total.assign_add(x), powers_of_two(strategy))
    assert [copy.numpy()[0] for copy in total.values] == list(2 ** np.arange(1, 9))
    assert total.numpy() == 510


def test_an_assignment_chooses_the_cores_and_their_copies(resolver, topology, strategy):
    with strategy.scope():
        weight = tf.Variable(0)
    for core, copy in enumerate(weight.values):
        assert copy.device == CORE(core)
        copy.assign(10 * core)
    places = topology.device_coordinates[0]
    some = tf.distribute.TPUStrategy(
        resolver, DeviceAssignment(topology, [[places[5]], [places[2]]])
    )
    before = launches()
    results = some.run(tf.function(lambda: weight + 1)).values
    assert [(r.numpy(), r.device) for r in results] == [(51, CORE(5)), (21, CORE(2))]
    assert list(np.flatnonzero(launches() - before)) == [2, 5]


def test_batches_report_their_cores(strategy):
    batch = next(iter(strategy.experimental_distribute_dataset(tf.data.Dataset.range(8).batch(8))))
    assert [part.device for part in batch.values] == list(map(CORE, range(8)))


def test_a_replica_can_span_logical_devices(resolver, topology):
    assignment = DeviceAssignment.build(topology, [1, 1, 1, 2], num_replicas=4)
    strategy = tf.distribute.TPUStrategy(resolver, assignment)
    with strategy.scope():
        first = tf.Variable(3.0)
        with strategy.extended.experimental_logical_device(1):
            second = tf.Variable(5.0)

    def step(x):
        y = first * x
        with tf.distribute.get_replica_context().experimental_logical_device(1):
            return y + second

    np.testing.assert_array_equal(
        run(strategy, step, powers_of_two(strategy))[:, 0], [8, 11, 17, 29]
    )


@pytest.mark.parametrize("shape", [[1, 1, 1, 2], [1, 2, 1, 2]])
def test_spmd_trains_a_split_weight(resolver, topology, shape):
    cores = int(np.prod(shape))
    assignment = DeviceAssignment.build(topology, shape, num_replicas=2)
    strategy = tf.distribute.TPUStrategy(resolver, assignment, True)
    random = np.random.default_rng(1)
    w, x = random.normal(size=(6, 8)).astype("f"), random.normal(size=(2, 3, 6)).astype("f")
    with strategy.scope():
        weight = tf.Variable(w)

    def step(rows):
        with tf.GradientTape() as tape:
            split = strategy.experimental_split_to_logical_devices(tf.identity(weight), [1, cores])
            loss = tf.nn.l2_loss(rows @ split)
        gradient = tape.gradient(loss, weight)
        weight.assign_sub(0.1 * tf.distribute.get_replica_context().all_reduce("SUM", gradient))
        return loss

    rows = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(x[context.replica_id_in_sync_group])
    )
    np.testing.assert_allclose(run(strategy, step, rows), ((x @ w) ** 2).sum((1, 2)) / 2, rtol=1e-5)
    want = w - 0.1 * x.reshape(6, 6).T @ x.reshape(6, 6) @ w
    for copy in (copy for replica in weight.values for copy in replica.variables):
        np.testing.assert_allclose(copy, want, atol=1e-5)


def test_a_function_reads_the_copy_on_the_core_that_it_is_called_on(strategy):
    with strategy.scope():
        weight = tf.Variable(0)
        weight.values[3].assign(30)
        read = tf.function(lambda: weight + 1)
        for core, want in [(0, 1), (3, 31)]:
            with tf.device(CORE(core)):
                assert read() == want

        @tf.function
        def read_two():
            with tf.device(CORE(0)):
                first = read()
            with tf.device(CORE(3)):
                return first, read()

        assert read_two() == (1, 31)


def test_replicas_shapes_may_differ_only_if_no_core_reads_them(strategy):
    uneven = strategy.experimental_distribute_values_from_function(
        lambda context: tf.ragged.constant([[1.0] * context.replica_id_in_sync_group, [5.0]])
    )

    def on_host(rows):
        return 2 * tf.compat.v1.tpu.outside_compilation(lambda: tf.reduce_sum(rows.values))

    @tf.function
    def good(rows):
        return strategy.run(on_host, (rows,))

    @tf.function
    def bad(rows):
        return strategy.run(lambda rows: on_host(rows) + tf.reduce_max(rows.values), (rows,))

    assert [total.numpy() for total in good(uneven).values] == [2 * (n + 5) for n in range(8)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="every replica's shape must be"):
        bad(uneven)


def test_outside_compilation_can_take_its_results_shape_from_an_argument(strategy):
    sparse = tf.SparseTensor([[0, 1], [1, 2]], [3.0, 4.0], dense_shape=[2, 3])

    def step(rows):
        return 2 * tf.compat.v1.tpu.outside_compilation(tf.sparse.to_dense, rows)

    @tf.function
    def train(rows):
        return strategy.run(step, (rows,))

    np.testing.assert_array_equal(train(sparse).values[7], [[0, 6, 0], [0, 0, 8]])
