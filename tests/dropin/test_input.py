"""A TPUStrategy's iterators deal out what TensorFlow's own would."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute import input_lib

CORES = 8
ON_HOST = tf.distribute.InputOptions(experimental_fetch_to_device=False)


def plain(value):
    if isinstance(value, tf.SparseTensor):
        return value.dense_shape.numpy().tolist(), tf.sparse.to_dense(value).numpy().tolist()
    return value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy().tolist()


def rows(step):
    """What each replica got, as lists."""
    return tf.nest.map_structure(lambda part: [plain(value) for value in part.values], step)


def from_function(strategy, dataset, options=None):
    return strategy.distribute_datasets_from_function(lambda _: dataset, options)


def tensorflows_iterator(dataset):
    return type(dataset).__iter__.__wrapped__(dataset)


def test_a_global_batch_is_split_in_order_and_the_last_leaves_replicas_empty(strategy):
    dataset = strategy.experimental_distribute_dataset(tf.data.Dataset.range(21).batch(16))
    for _ in range(2):
        assert [rows(step) for step in dataset] == [
            [[2 * core, 2 * core + 1] for core in range(CORES)],
            [[16], [17], [18], [19], [20], [], [], []],
        ]


def test_static_shapes_stay_static_and_a_short_round_ends_the_data(strategy):
    dataset = from_function(strategy, tf.data.Dataset.range(22).batch(2, drop_remainder=True))
    assert len(list(dataset)) == 1

    @tf.function
    def take(iterator):
        step = next(iterator)
        assert [value.shape for value in step.values] == [[2]] * CORES
        return step

    iterator = iter(dataset)
    step = take(iterator)
    assert rows(step)[-1] == [14, 15]
    assert tuple(value.device for value in step.values) == strategy.extended.worker_devices
    with pytest.raises(tf.errors.OutOfRangeError):
        take(iterator)


def features(i):
    return {
        "dense": (tf.fill([2], i), tf.cast(i, tf.bfloat16)),
        "string": tf.strings.as_string(i),
        "ragged": tf.RaggedTensor.from_row_lengths(tf.range(i % 3), [i % 3]),
        "sparse": tf.SparseTensor([[i % 4]], [i], [4]),
    }


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("trace", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_optionals_have_tensorflows_values_and_shapes(strategy, trace, drop_remainder):
    source = tf.data.Dataset.range(21).map(features).batch(2, drop_remainder)
    dataset = from_function(strategy, source, ON_HOST)

    def drain(iterator):
        take = trace(lambda iterator: iterator.get_next_as_optional())
        steps = []
        while (step := take(iterator)).has_value():
            steps.append((repr(step.element_spec), rows(step.get_value())))
        return steps

    steps = drain(iter(dataset))
    assert len(steps) == 2
    assert steps == drain(tensorflows_iterator(dataset))


def test_each_epoch_is_shuffled_as_tensorflow_would(strategy):
    def epochs(iterate):
        source = tf.data.Dataset.range(16).shuffle(16, seed=3).batch(16)
        dataset = strategy.experimental_distribute_dataset(source)
        return [rows(next(iterate(dataset))) for _ in range(2)]

    first, second = epochs(iter)
    assert first != second
    assert [first, second] == epochs(tensorflows_iterator)


def test_a_new_iterator_is_not_a_new_signature(strategy):
    dataset = strategy.experimental_distribute_dataset(tf.data.Dataset.range(20).batch(8))

    @tf.function
    def total(iterator):
        result = tf.constant(0, tf.int64)
        for step in iterator:
            result += tf.reduce_sum(tf.concat(step.values, 0))
        return result

    assert [int(total(iter(dataset))) for _ in range(3)] == [190] * 3
    assert total.experimental_get_tracing_count() == 1
    assert isinstance(iter(dataset), tf.distribute.DistributedIterator)
    assert iter(dataset).element_spec == dataset.element_spec


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_function_loops_over_a_dataset(strategy, as_argument):
    dataset = strategy.experimental_distribute_dataset(tf.data.Dataset.range(20).batch(8))

    @tf.function
    def total(given):
        result = tf.constant(0, tf.int64)
        for step in given if as_argument else dataset:
            result += strategy.reduce("SUM", strategy.run(tf.reduce_sum, (step,)), None)
        return result

    assert [int(total(dataset if as_argument else None)) for _ in range(2)] == [190, 190]


def test_endless_and_empty_datasets(strategy):
    endless = iter(from_function(strategy, tf.data.Dataset.range(3).repeat()))
    assert rows(endless.get_next_as_optional().get_value()) == [0, 1, 2, 0, 1, 2, 0, 1]
    for empty in tf.data.Dataset.range(0), tf.data.Dataset.range(3).filter(lambda i: i < 0):
        assert not iter(from_function(strategy, empty)).get_next_as_optional().has_value()


def test_without_a_buffer_nothing_is_read_ahead(strategy):
    made = []

    def count():
        while True:
            made.append(len(made))
            yield made[-1]

    source = tf.data.Dataset.from_generator(count, output_signature=tf.TensorSpec([], tf.int32))
    options = tf.distribute.InputOptions(experimental_per_replica_buffer_size=0)
    iterator = iter(from_function(strategy, source, options))
    for step in range(1, 4):
        assert rows(next(iterator))[-1] == step * CORES - 1
        assert len(made) == step * CORES


def test_a_replica_cannot_take_from_the_iterator(strategy):
    iterator = iter(strategy.experimental_distribute_dataset(tf.data.Dataset.range(9).batch(8)))

    @tf.function
    def take():
        return next(iterator)

    with pytest.raises(ValueError, match="outside of replica_fn"):
        strategy.run(take)


@pytest.mark.parametrize("asked", [False, True])
def test_the_autotuner_runs_only_when_asked_for(strategy, asked):
    options = tf.data.Options()
    if asked:
        options.autotune.enabled = True
    source = tf.data.Dataset.range(8).with_options(options).batch(8)
    rounds = iter(strategy.experimental_distribute_dataset(source))._iterators[0]
    assert rounds._dataset.options().autotune.enabled is asked


def test_other_strategies_keep_their_iterators():
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    dataset = strategy.experimental_distribute_dataset(tf.data.Dataset.range(2).batch(1))
    assert type(iter(dataset)) is input_lib.DistributedIterator


@pytest.mark.parametrize("steps_per_run", [1, 2])
def test_tf1_runs_steps_on_an_iterator_and_can_restart_it(resolver, topology, steps_per_run):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        strategy = tf.compat.v1.distribute.experimental.TPUStrategy(resolver, steps_per_run)
        source = tf.data.Dataset.from_tensor_slices(np.arange(16, dtype=np.float32))
        iterator = strategy.make_dataset_iterator(source.batch(CORES, drop_remainder=True))

        def step(context, batch):
            total = tf.reduce_sum(batch)
            context.set_last_step_output("total", total)
            return tf.no_op()

        context = strategy.extended.experimental_run_steps_on_iterator(
            step, iterator, steps_per_run, {"total": tf.constant(0.0)}
        )
        for _ in range(2):
            session.run(iterator.initializer)
            last = session.run(
                strategy.experimental_local_results(context.last_step_outputs["total"])
            )
            assert np.ravel(last).tolist() == [
                CORES * (steps_per_run - 1) + i for i in range(CORES)
            ]


def test_tf1_gives_empty_batches_and_then_ends(resolver, topology):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        strategy = tf.compat.v1.distribute.experimental.TPUStrategy(resolver)
        iterator = strategy.make_dataset_iterator(tf.data.Dataset.range(3).batch(CORES))
        step = iterator.get_next().values
        session.run(iterator.initializer)
        assert [part.tolist() for part in session.run(step)] == [[0], [1], [2], [], [], [], [], []]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(step)


def test_an_iterator_can_die_in_a_function_with_one_inter_op_thread(tmp_path):
    script = """
        import tensorflow as tf
        tf.config.threading.set_inter_op_parallelism_threads(1)
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
        tf.tpu.experimental.initialize_tpu_system(resolver)
        source = tf.data.Dataset.range(800).map(lambda i: i + 1).batch(8, drop_remainder=True)
        dataset = tf.distribute.TPUStrategy(resolver).experimental_distribute_dataset(source)

        @tf.function
        def two_steps():
            iterator, total = iter(dataset), tf.constant(0, tf.int64)
            for _ in tf.range(2):
                total += tf.reduce_sum(next(iterator).values)
            return total

        print({int(two_steps()) for _ in range(20)})
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    result = subprocess.run(
        [sys.executable, "-m", "softpod", tmp_path / "script.py"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.stdout == "{136}\n", result.stderr
