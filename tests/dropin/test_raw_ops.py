"""TensorFlow's TPU ops, called directly."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.dtensor.python import gen_dtensor_ops
from tensorflow.python.compiler.xla.experimental import xla_sharding

raw = tf.raw_ops


def function(build):
    """TensorFlow names a cluster after its function, and "<lambda>" will not do."""

    def named(*args):
        return build(*args)

    return tf.function(named, autograph=False)


def eagerly(build):
    return tf.nest.map_structure(lambda tensor: tensor.numpy(), build())


def in_a_function(build):
    return eagerly(function(build))


def in_a_session(build):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return session.run(build())


everywhere = pytest.mark.parametrize("run", [eagerly, in_a_function, in_a_session])
in_graphs = pytest.mark.parametrize("run", [in_a_function, in_a_session])


def in_cluster(result):
    getattr(result, "op", result)._set_attr("_tpu_replicate", AttrValue(s=b"by_hand"))
    return result


@everywhere
def test_the_global_system_numbers_its_cores(run):
    assert run(gen_dtensor_ops.configure_and_initialize_global_tpu).tolist() == list(range(8))


@everywhere
def test_the_distributed_system_describes_itself(run, topology):
    assert run(raw.ConfigureDistributedTPU) == topology.serialized()


def test_a_system_that_was_shut_down_runs_nothing():
    step = function(lambda: tf.compat.v1.tpu.rewrite(lambda: tf.constant(1) + 1))
    raw.ShutdownDistributedTPU()
    try:
        with pytest.raises(tf.errors.FailedPreconditionError, match="shut down"):
            step()
    finally:
        raw.ConfigureDistributedTPU()
    assert step() == [2]


@in_graphs
def test_a_cluster_made_by_hand_runs(run):
    def build():
        in_cluster(raw.TPUReplicateMetadata(num_replicas=2))
        x = raw.TPUReplicatedInput(inputs=[tf.constant(3.0), tf.constant(4.0)])
        square = in_cluster(raw.Square(x=x))
        return raw.TPUReplicatedOutput(input=square, num_replicas=2)

    assert run(build) == [9, 16]


@in_graphs
def test_partitions_enter_as_one_tensor(run, topology):
    assignment = tf.tpu.experimental.DeviceAssignment.build(topology, [1, 1, 1, 2], num_replicas=1)

    def build():
        tiles = [tf.constant([[1.0, 2.0]]), tf.constant([[3.0, 4.0]])]
        whole = raw.TPUPartitionedInputV2(inputs=tiles, partition_dims=[2, 1])
        xla_sharding.split(whole, 0, 2)
        return tf.compat.v1.tpu.rewrite(
            lambda x: x @ x,
            [whole],
            device_assignment=assignment,
            xla_options=tf.tpu.XLAOptions(use_spmd_for_xla_partitioning=True),
        )

    assert run(build)[0].tolist() == [[7, 10], [15, 22]]


def test_a_clusters_input_means_nothing_alone():
    with pytest.raises(ValueError, match=r"only inside strategy\.run or tpu\.replicate"):
        raw.TPUReplicatedInput(inputs=[1.0, 2.0])


@everywhere
def test_a_call_runs_on_the_selected_core(run):
    def build():
        body = function(lambda x: tf.compat.v1.tpu.rewrite(tf.square, [x]))
        return raw.TPUPartitionedCall(
            args=[tf.constant(5.0)],
            device_ordinal=raw.TPUOrdinalSelector(),
            Tout=[tf.float32],
            f=body.get_concrete_function(tf.TensorSpec([])),
        )

    assert run(build) == [25]


def test_a_call_on_a_missing_core_is_refused():
    body = function(lambda: tf.compat.v1.tpu.rewrite(lambda: tf.constant(1.0)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="device_ordinal is 8"):
        raw.TPUPartitionedCall(
            args=[], device_ordinal=8, Tout=[tf.float32], f=body.get_concrete_function()
        )


@everywhere
def test_a_batch_function_may_hold_a_cluster(run):
    @tf.nondifferentiable_batch_function(1, 4, 1, allowed_batch_sizes=[4])
    def batched(x):
        return tf.compat.v1.tpu.rewrite(lambda x: x + tf.reduce_sum(x), [x])[0]

    # The batch is padded with copies of its first row.
    assert run(lambda: batched(tf.constant([1.0]))).tolist() == [5]


@everywhere
def test_an_iterators_shards_take_turns(run):
    def build():
        types = {"output_types": [tf.int64], "output_shapes": [[]]}
        iterator = raw.AnonymousMultiDeviceIteratorV3(devices=["/TPU:0", "/TPU:1"], **types)
        incarnation = raw.MultiDeviceIteratorInit(
            dataset=tf.data.Dataset.range(10, 14)._variant_tensor,
            multi_device_iterator=iterator,
            max_buffer_size=2,
        )
        return [
            raw.MultiDeviceIteratorGetNextFromShard(
                multi_device_iterator=iterator, shard_num=shard, incarnation_id=incarnation, **types
            )
            for shard in (1, 0)
        ]

    assert run(build) == [[11], [10]]


@pytest.mark.parametrize("run", [eagerly, in_a_function])
def test_each_core_has_its_own_queues(run):
    def relay():
        x, n = raw.InfeedDequeueTuple(dtypes=[tf.float32, tf.int32], shapes=[[2], []])
        return raw.OutfeedEnqueue(input=x * tf.cast(n, tf.float32))

    def launch():
        tf.compat.v1.tpu.replicate(relay, [[], []])

    def enqueue():
        raw.InfeedEnqueueTuple(inputs=[[1.0, 2.0], 3], shapes=[[2], []], device_ordinal=0)
        with tf.device("/TPU:1"):
            raw.InfeedEnqueueTuple(inputs=[[4.0, 5.0], 6], shapes=[[2], []])
        return []

    def dequeue():
        return [
            raw.OutfeedDequeueV2(device_ordinal=1, dtype=tf.float32, shape=[2]),
            raw.OutfeedDequeue(device_ordinal=0, dtype=tf.float32, shape=[2]),
        ]

    run(enqueue)
    function(launch)()
    np.testing.assert_array_equal(run(dequeue), [[24, 30], [3, 6]])


@everywhere
def test_a_tensor_is_split_into_tiles_and_joined(run):
    def build():
        tiles = raw.XlaSplitND(input=[[1, 2], [3, 4]], N=2, num_splits=[1, 2])
        return raw.XlaConcatND(inputs=tiles, num_concats=[2, 1])

    assert run(build).tolist() == [[1], [3], [2], [4]]


def test_a_variable_is_read_and_written_in_tiles():
    variable = tf.Variable([1.0, 2.0, 3.0, 4.0])
    low, high = raw.ReadVariableXlaSplitND(
        resource=variable.handle, T=tf.float32, N=2, num_splits=[2]
    )
    raw.AssignVariableXlaConcatND(resource=variable.handle, inputs=[high, low], num_concats=[2])
    assert variable.numpy().tolist() == [3, 4, 1, 2]
