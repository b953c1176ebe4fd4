"""TF1's TPU programs, under Session.run."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.ops import summary_ops_v2
from tensorflow.python.tpu import tpu_feed, training_loop

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.fixture
def session(graph):
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        yield session


@pytest.fixture(params=["TF1", "TF2"])
def control_flow(request):
    if request.param == "TF1":
        tf.disable_control_flow_v2()
    yield
    tf.enable_control_flow_v2()


def doubled():
    x = tf.placeholder(tf.float32, [None, 3])
    return x, tf.tpu.rewrite(lambda x: 2 * x, [x])[0]


def test_a_rewritten_computation_takes_feeds(session):
    x, y = doubled()
    for rows in (MATRIX, MATRIX[:1]):
        np.testing.assert_array_equal(session.run(y, {x: rows}), 2 * rows)


def test_replicas_sum_across_cores(session):
    outputs = tf.tpu.replicate(tf.tpu.cross_replica_sum, [[2.0**i] for i in range(8)])
    assert session.run(outputs) == [[255]] * 8


def test_shards_split_and_join_a_batch(session):
    (y,) = tf.tpu.shard(lambda x: x - tf.reduce_min(x), [MATRIX], num_shards=2)
    assert session.run(y).tolist() == [[0, 1, 2], [0, 1, 2]]


def test_the_system_stops_and_starts(session):
    x, y = doubled()
    session.run(tf.tpu.shutdown_system())
    try:
        with pytest.raises(tf.errors.FailedPreconditionError, match="shut down"):
            session.run(y, {x: MATRIX})
    finally:
        topology = tf.tpu.experimental.Topology(session.run(tf.tpu.initialize_system()))
    assert topology.num_tpus_per_task == 8
    assert session.run(y, {x: MATRIX}).sum() == 30


def test_initialize_tpu_system_restarts_what_a_session_stopped(session, resolver):
    x, y = doubled()
    session.run(tf.tpu.shutdown_system())
    tf.tpu.experimental.initialize_tpu_system(resolver)
    assert session.run(y, {x: MATRIX}).sum() == 30


def test_the_users_graph_is_untouched(session, graph):
    x, y = doubled()
    before = graph.as_graph_def()
    session.run(y, {x: MATRIX})
    assert session.graph is graph
    assert session.graph_def == before
    assert "TPUReplicateMetadata" in {node.op for node in before.node}


def test_a_graph_grows_between_runs(session):
    total = tf.get_variable("total", initializer=1.0, use_resource=True)
    session.run(total.initializer)
    (first,) = tf.tpu.rewrite(lambda: total.assign_add(1.0))
    assert session.run(first) == 2
    (second,) = tf.tpu.rewrite(lambda x: total.assign(10 * x), [first])
    assert session.run(second) == 30
    with tf.control_dependencies([first]):
        assert session.run(total.read_value() + 0.5) == 31.5


def test_a_half_built_cluster_does_not_spoil_a_run(session):
    def computation(x):
        y = x + 1
        assert session.run(host) == 3
        return y * y

    host = tf.constant(3.0)
    assert session.run(tf.tpu.rewrite(computation, [host])) == [16]


def test_callables_and_partial_runs_reach_clusters(session):
    x, y = doubled()
    assert session.make_callable(y, [x])(MATRIX).sum() == 30
    assert session.make_callable(tf.tpu.rewrite(lambda: tf.constant(2) + 3))() == [5]
    x, y = doubled()
    call = session._make_callable_from_options(CallableOptions(feed=[x.name], fetch=[y.name]))
    assert call(MATRIX)[0].sum() == 30
    x, y = doubled()
    offset = tf.placeholder(tf.float32, [])
    total = tf.reduce_sum(y) + offset
    handle = session.partial_run_setup([y, total], [x, offset])
    assert session.partial_run(handle, y, {x: MATRIX}).sum() == 30
    assert session.partial_run(handle, total, {offset: 1}) == 31


def test_a_workers_address_and_devices_mean_this_process(tmp_path):
    target = f"grpc://unix:{tmp_path}/nothing"
    config = tf.ConfigProto(device_filters=["/job:worker"])
    with tf.device("/job:worker/task:0/device:CPU:0"):
        x, y = doubled()
    with tf.Session(target, config=config) as session:
        assert session.sess_str == target.encode()
        assert session.run(y, {x: MATRIX}).sum() == 30
        kinds = [device.device_type for device in session.list_devices()]
    assert (kinds.count("TPU"), kinds.count("TPU_SYSTEM")) == (8, 1)
    tf.Session.reset(target)


def test_a_reference_variable_is_read_by_a_cluster(session):
    scale = tf.Variable(2.0, use_resource=False)
    (y,) = tf.tpu.rewrite(lambda x: x * scale, [scale])
    session.run(scale.initializer)
    assert session.run(y) == 4
    session.run(scale.assign(3.0))
    assert session.run(y) == 9


def test_a_loop_trains_from_infeed_and_reports_by_outfeed(session, control_flow):
    shards, steps = 2, 3
    batches = np.arange(steps * shards, dtype=np.float32).reshape(steps, shards)
    infeed = tpu_feed.InfeedQueue(tuple_types=[tf.float32], tuple_shapes=[[shards]])
    infeed.set_number_of_shards(shards)

    def step(x):
        weight = tf.get_variable("weight", initializer=1.0)
        loss = tf.reduce_sum(tf.square(weight - x))
        optimizer = tf.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(0.25))
        with tf.control_dependencies([tf.raw_ops.OutfeedEnqueue(input=loss)]):
            return optimizer.minimize(loss)

    train = tf.tpu.shard(
        lambda: training_loop.repeat(steps, step, infeed_queue=infeed), num_shards=shards
    )
    batch = tf.placeholder(tf.float32, [shards])
    enqueue = infeed.split_inputs_and_generate_enqueue_ops([batch])
    losses = [
        tf.raw_ops.OutfeedDequeue(dtype=tf.float32, shape=[], device_ordinal=core)
        for core in range(shards)
    ]
    session.run(tf.global_variables_initializer())
    weight = 1.0
    with ThreadPoolExecutor() as pool:
        training = pool.submit(session.run, train)
        try:
            for rows in batches:
                session.run(enqueue, {batch: rows})
                np.testing.assert_allclose(session.run(losses), (weight - rows) ** 2)
                weight -= 0.25 * np.mean(2 * (weight - rows))
        finally:
            training.result()
    assert session.run(tf.global_variables()) == [weight]


def test_a_cluster_runs_in_a_loop_of_the_host(session, control_flow):
    def body(i, x):
        return i + 1, tf.tpu.rewrite(lambda x: x * x, [x])[0]

    assert session.run(tf.while_loop(lambda i, x: i < 3, body, [0, 2.0])[1]) == 256


def test_an_array_may_be_refilled_while_its_old_contents_wait_in_an_infeed(session):
    size = 4096
    memory = np.zeros(size + 16, np.float32)
    batch = memory[-memory.ctypes.data % 64 // 4 :][:size]  # Aligned, so TensorFlow shares it.
    fed = tf.placeholder(tf.float32, [size])
    enqueue = tf.raw_ops.InfeedEnqueue(input=fed, shape=[size], device_ordinal=0)
    taken = tf.tpu.rewrite(lambda: tf.raw_ops.InfeedDequeue(dtype=tf.float32, shape=[size]))
    for value in (1, 2):
        batch[:] = value
        session.run(enqueue, {fed: batch})
    assert [session.run(taken)[0].max() for _ in range(2)] == [1, 2]


def test_a_timeout_ends_a_wait_for_infeed(session):
    waiting = tf.tpu.rewrite(lambda: tf.raw_ops.InfeedDequeue(dtype=tf.float32, shape=[]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(waiting, options=tf.RunOptions(timeout_in_ms=50))
    session.run(tf.raw_ops.InfeedEnqueue(input=4.0, device_ordinal=0))
    assert session.run(waiting) == [4]


def test_closing_a_session_ends_a_wait_for_outfeed():
    started = threading.Event()
    with tf.control_dependencies([tf.numpy_function(started.set, [], [])]):
        waiting = tf.raw_ops.OutfeedDequeue(dtype=tf.float32, shape=[], device_ordinal=0)
    with ThreadPoolExecutor() as pool, tf.Session() as session:
        run = pool.submit(session.run, waiting)
        started.wait()
    assert isinstance(run.exception(), tf.errors.CancelledError)


def test_a_wait_runs_only_in_the_branch_that_is_taken(session, control_flow):
    def relay():
        with tf.control_dependencies([tf.raw_ops.InfeedEnqueue(input=x, device_ordinal=0)]):
            return tf.tpu.rewrite(lambda: tf.raw_ops.InfeedDequeue(dtype=tf.float32, shape=[]))[0]

    x = tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, relay, lambda: -x)
    assert [session.run(y, {x: value}) for value in (-1, 2, -3)] == [1, 2, 3]


def test_a_cluster_uses_its_sessions_table_and_iterator(session):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [10, 20]), -1)
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.from_tensor_slices([100, 200]))

    def on_host(key):
        return table.lookup(key) + iterator.get_next()

    (y,) = tf.tpu.rewrite(lambda x: 2 * tf.tpu.outside_compilation(on_host, x + 1), [1])
    session.run([tf.tables_initializer(), iterator.initializer])
    assert [session.run(y), session.run(y)] == [240, 440]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(y)


def test_a_cluster_writes_its_sessions_summaries(session, tmp_path):
    writer = summary_ops_v2.create_file_writer_v2(str(tmp_path))

    def on_host(x):
        with writer.as_default():
            return summary_ops_v2.write("x", x, step=7)

    written = tf.tpu.rewrite(lambda x: tf.tpu.outside_compilation(on_host, x * x), [3.0])
    session.run(writer.init())
    session.run(written)
    session.run(writer.flush())
    (path,) = tmp_path.iterdir()
    events = tf.train.summary_iterator(str(path))
    assert [tf.make_ndarray(value.tensor) for e in events for value in e.summary.value] == [9]


def test_a_session_that_is_dropped_is_freed_at_once():
    session = tf.Session()
    x, y = doubled()
    session.run(y, {x: MATRIX})
    reference = weakref.ref(session)
    del session
    assert reference() is None


def test_a_monitored_session_saves_and_resumes(resolver, tmp_path):
    step = tf.get_variable("step", initializer=np.int64(0), use_resource=True, trainable=False)
    tf.add_to_collection(tf.GraphKeys.GLOBAL_STEP, step)
    train = tf.tpu.rewrite(lambda: step.assign_add(1))
    for expected in (1, 2):
        tf.get_default_graph()._unsafe_unfinalize()
        with tf.train.MonitoredTrainingSession(
            resolver.master(), checkpoint_dir=str(tmp_path), save_summaries_steps=None
        ) as session:
            assert session.run(train) == [expected]
    assert tf.train.load_variable(str(tmp_path), "step") == 2
    for path in tmp_path.iterdir():
        assert b"Softpod" not in path.read_bytes()
    assert "TPUReplicateMetadata" in (tmp_path / "graph.pbtxt").read_text()


def test_a_strategy_trains_in_graph_mode(session, resolver):
    tf.tpu.experimental.initialize_tpu_system(resolver)
    strategy = tf.distribute.experimental.TPUStrategy(resolver)
    with strategy.scope():
        weight = tf.get_variable("weight", initializer=0.0, use_resource=True)
        optimizer = tf.train.GradientDescentOptimizer(1 / 8)
    dataset = tf.data.Dataset.range(16, output_type=tf.float32).batch(8, drop_remainder=True)
    iterator = strategy.make_dataset_iterator(dataset)

    def step(x):
        with tf.control_dependencies([optimizer.minimize(tf.reduce_sum(weight * x))]):
            return tf.identity(x)

    seen = strategy.reduce("SUM", strategy.run(step, [iterator.get_next()]), axis=0)
    session.run([tf.global_variables_initializer(), iterator.initializer])
    assert [session.run(seen), session.run(seen)] == [28, 92]
    assert session.run(strategy.experimental_local_results(weight)) == (-15,) * 8


def test_an_error_names_the_users_op(session):
    total = tf.get_variable("never_set", [], use_resource=True)
    with pytest.raises(tf.errors.FailedPreconditionError, match="never_set"):
        session.run(tf.tpu.rewrite(lambda: total + 1))

    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    product = tf.tpu.rewrite(lambda a, b: tf.matmul(a, b, name="misfit"), [a, b])
    with pytest.raises(tf.errors.InvalidArgumentError, match="misfit") as caught:
        session.run(product, {a: MATRIX, b: MATRIX})
    assert caught.value.op.name == "misfit"
    assert __file__ in str(caught.value)


def test_a_tensor_inside_a_cluster_cannot_be_fed(session, graph):
    y = tf.tpu.rewrite(lambda: tf.constant(1.0, name="inner") + 1)
    options = CallableOptions(feed=["inner:0"], fetch=[y[0].name])
    with pytest.raises(tf.errors.InvalidArgumentError, match="'inner' is inside a TPU cluster"):
        session._make_callable_from_options(options)
