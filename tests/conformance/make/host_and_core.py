"""Write the group `host_and_core`: feeds, outside compilation, batching and older forms of TPU ops.

python host_and_core.py [NAME...]
"""

from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, node_with_op, normal, read_after, replicate, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.core.protobuf.tpu import dynamic_padding_pb2
from tensorflow.python.framework import op_def_library, op_def_registry
from tensorflow.python.tpu import training_loop

v1, raw = tf.compat.v1, tf.raw_ops
outside = v1.tpu.outside_compilation


def internal(op: str, **arguments: Any) -> Any:
    """An op that has no Python wrapper."""
    for attr in op_def_registry.get(op).attr:
        if attr.HasField("default_value"):
            arguments.setdefault(attr.name, None)
    return op_def_library.apply_op(op, name=op.lstrip("_"), **arguments)


def summing_loop(trips: int) -> Any:
    """Two replicas add up their infeeds, and send each running total to the outfeed."""

    def step(total: Any) -> Any:
        total += v1.tpu.cross_replica_sum(raw.InfeedDequeue(dtype=tf.float32, shape=[]))
        return total, raw.OutfeedEnqueue(input=total)

    return replicate(lambda: training_loop.repeat(trips, step, [0.0]), [[], []])


def enqueue_loop(trips: int, size: int) -> Any:
    """Deals 0, 1, 2, ... from a dataset of `size` numbers to the two cores."""
    numbers = v1.data.make_one_shot_iterator(tf.data.Dataset.range(size, output_type=tf.float32))

    def step(i: Any) -> Any:
        done: list[Any] = []
        for core in range(2):
            with tf.control_dependencies(done):
                done = [raw.InfeedEnqueue(input=numbers.get_next(), device_ordinal=core)]
        with tf.control_dependencies(done):
            return [i + 1]

    return tf.while_loop(lambda i: i < trips, step, [0], parallel_iterations=1)[0]


@case
def three_loops_in_one_step(p: Program) -> None:
    """Dequeue, device and enqueue loops share a step with no edges between them."""

    def dequeue(i: Any, total: Any) -> Any:
        return i + 1, total + raw.OutfeedDequeueV2(device_ordinal=1, dtype=tf.float32, shape=[])

    totals = np.arange(40).reshape(20, 2).sum(1).cumsum()
    p.expect(tf.while_loop(lambda i, _: i < 20, dequeue, (0, 0.0))[1], totals.sum())
    p.expect(summing_loop(20), [totals[-1]] * 2)
    p.expect(enqueue_loop(20, 40), 20)


@case
def error_data_ends_in_the_same_step(p: Program) -> None:
    """Data that ends in the middle of an infeed loop fails the step and wakes the cores."""
    p.fetch(summing_loop(5))
    p.fails(enqueue_loop(5, 7), "OUT_OF_RANGE", "End of sequence")


@case
def error_too_little_was_enqueued(p: Program) -> None:
    """A launch that waits for an infeed which nothing can fill fails instead of hanging."""
    p.init(enqueue_loop(3, 6))
    p.fetch(raw.OutfeedDequeue(dtype=tf.float32, shape=[], device_ordinal=0))
    p.fails(summing_loop(5), "OUT_OF_RANGE", "infeed of core 0")


@case
def error_infeed_of_another_shape(p: Program) -> None:
    """What is dequeued must be what was enqueued."""
    p.init(raw.InfeedEnqueue(input=[1.0, 2.0], shape=[2], device_ordinal=0))
    y = replicate(lambda: raw.InfeedDequeue(dtype=tf.float32, shape=[3], name="taker"), [[]])
    p.fails(y, "INVALID_ARGUMENT", "taker", "float32[2]")


@case
def prelinearized_and_placed(p: Program) -> None:
    """Prelinearized buffers are enqueued as they are, and ordinal -1 means the node's own TPU."""
    x = normal(2, 3)
    single = raw.Prelinearize(input=p.feed(x[0]), shape=[3])
    p.init(raw.InfeedEnqueuePrelinearizedBuffer(input=single, device_ordinal=0))
    with tf.device("/device:TPU:1"):
        buffer = raw.PrelinearizeTuple(inputs=[p.feed(x[1])], shapes=[[3]])
        p.init(raw.InfeedEnqueuePrelinearizedBuffer(input=buffer))

    def body() -> Any:
        (row,) = raw.InfeedDequeueTuple(dtypes=[tf.float32], shapes=[[3]])
        return row, raw.OutfeedEnqueueTuple(inputs=[-row])

    p.expect(replicate(body, [[], []]), x)
    p.expect(
        raw.OutfeedDequeueTupleV2(device_ordinal=1, dtypes=[tf.float32], shapes=[[3]])[0], -x[1]
    )


@case
def named_transfers(p: Program) -> None:
    """XlaHostCompute, XlaSendToHost and XlaRecvFromHost meet their host ends by key."""

    def body(x: Any) -> Any:
        keys = {"key": "pair", "ancestors": [], "shapes": [[]], "shape_inference_graph": ""}
        (y,) = internal("XlaHostCompute", inputs=[x], Toutputs=[tf.float32], **keys)
        with tf.control_dependencies([internal("XlaSendToHost", input=y + 1, key="out")]):
            return internal("XlaRecvFromHost", Toutput=tf.float32, shape=[], key="in")

    p.expect(replicate(body, p.each(np.float32([3]))), [-31])
    host = {"dynamic_key": "", "device_ordinal": 0}
    (first,) = internal("_XlaRecvAtHost", Toutputs=[tf.float32], key="pair", **host)
    reply = internal("_XlaSendFromHost", inputs=[10 * first], key="pair", **host)
    (second,) = internal("_XlaRecvAtHostV2", Toutputs=[tf.float32], key="out", **host)
    last = internal("_XlaSendFromHostV2", inputs=[-second], key="in", **host)
    p.flags += ["--target", reply.name, "--target", last.name]


@case
def transfer_with_send_key(p: Program) -> None:
    """_XlaHostComputeMlir sends to the host under its send_key."""

    def body(x: Any) -> Any:
        keys = {"send_key": "there", "recv_key": "back"}
        sent = internal("_XlaHostComputeMlir", inputs=[10 * x], Toutputs=[], **keys)
        with tf.control_dependencies([sent]):
            return x + 1

    p.expect(replicate(body, p.each(np.float32([3]))), [4])
    host = {"dynamic_key": "", "device_ordinal": 0}
    p.expect(internal("_XlaRecvAtHost", Toutputs=[tf.float32], key="there", **host)[0], 30)


@case
def outside_runs_once_per_replica(p: Program) -> None:
    """A host block runs for each replica and trip, on the host's own variable."""
    count = p.variable(0)

    def step(i: Any, n: Any) -> Any:
        with tf.control_dependencies([outside(lambda n: count.assign_add(n).op, n)]):
            return i + 1, n

    def loop(n: Any) -> Any:
        return tf.while_loop(lambda i, _: i < 3, step, (0, n))[0]

    p.expect(read_after(replicate(loop, p.each(np.int32([1, 20]))), count), 63)


@case
def outside_reads_updated_variable(p: Program) -> None:
    """A host block sees what the core has written, as a summary of the optimiser's step must."""
    step = p.variable(4)

    def body(n: Any) -> Any:
        with tf.control_dependencies([step.assign_add(n)]):
            return outside(lambda: step.read_value() * 10)

    p.expect(replicate(body, p.each(np.int32([3]))), [70])


@case
def string_argument_with_soft_placement(p: Program) -> None:
    """With soft placement a string may enter a cluster, and what touches it runs on the host."""

    def soften(graph: Any) -> None:
        node_with_op(graph, "TPUReplicateMetadata").attr["allow_soft_placement"].b = True

    words = p.feed([b"1", b"22"])

    def body(k: Any) -> Any:
        return tf.strings.to_number(tf.gather(words, k) + "5") * 2

    p.edit = soften
    p.expect(replicate(body, p.each(np.int32([1, 0]))), [450, 30])


@case
def error_host_op_without_soft_placement(p: Program) -> None:
    """Without soft placement or a mark, a host op in a cluster is refused, with the ways out."""
    y = replicate(lambda k: tf.strings.to_number(tf.strings.as_string(k)), p.each([1]))
    p.fails(y, "NOT_FOUND", "AsString", "outside_compilation")


@case
def error_host_shape_depends_on_data(p: Program) -> None:
    """A host result whose shape depends on the data is an error, never a wrong number."""
    y = replicate(lambda x: tf.reduce_sum(outside(tf.where, x > 0)), p.each([[1, 0, 1]]))
    p.fails(y, "INVALID_ARGUMENT", "Where", "depends on the data")


@case
def error_window_overhangs(p: Program) -> None:
    """A ragged last batch sliced in a loop is an error, never rows that were read before."""

    def total(x: Any) -> Any:
        def add_batch(i: Any, so_far: Any) -> Any:
            return i + 1, so_far + tf.reduce_sum(x[i * 2 : (i + 1) * 2])

        return tf.while_loop(lambda i, _: i < 3, add_batch, (0, 0.0))[1]

    y = replicate(total, p.each(np.float32([[1, 2, 3, 4, 5]])))
    p.fails(y, "INVALID_ARGUMENT", "strided_slice", "overhangs")


@case
def error_array_grows_at_run_time(p: Program) -> None:
    """A write past the end of a growing TensorArray is an error, never a clamped index."""

    def fill(x: Any) -> Any:
        array = tf.TensorArray(tf.float32, 2, dynamic_size=True, element_shape=[])
        loop = tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, x)), (0, array))
        return loop[1].read(0)

    p.fails(replicate(fill, p.each(np.float32([1]))), "INVALID_ARGUMENT", "cannot grow")


def padded_mean(x: Any, _: Any) -> Any:
    return tf.reduce_mean(x, 0)


@case
def padding_map(p: Program) -> None:
    """An old graph's padding_map says which input holds another's true number of rows."""
    x, sizes = normal(3, 4, 2), np.int32([4, 1, 2])

    def add_map(graph: Any) -> None:
        entry = dynamic_padding_pb2.PaddingMap(arg_index=0, shape_index=0, padding_arg_index=1)
        node_with_op(graph, "TPUReplicateMetadata").attr["padding_map"].list.s.append(
            entry.SerializeToString()
        )

    p.edit = add_map
    inputs = [rows + size for rows, size in zip(p.each(x), p.each(sizes), strict=True)]
    p.expect(replicate(padded_mean, inputs), [x[r, : sizes[r]].mean(0) for r in range(3)])


@case
def dynamic_size_set_and_removed(p: Program) -> None:
    """A replica may have no rows, and removing a dynamic size restores the bound."""

    def body(x: Any, size: Any) -> Any:
        rows = xla.xla_set_dynamic_dimension_size(x, 0, xla.xla_set_bound(size, 3))
        bound = tf.shape(xla.xla_remove_dynamic_dimension_size(rows, 0))[0]
        return [v1.tpu.cross_replica_sum(tf.reduce_sum(rows)), tf.size(rows), bound]

    x, sizes = np.int32([[1, 2, 4], [8, 16, 32]]), np.int32([2, 0])
    inputs = [rows + size for rows, size in zip(p.each(x), p.each(sizes), strict=True)]
    p.expect(replicate(lambda x, n: tf.stack(body(x, n)), inputs), [[3, 2, 3], [3, 0, 3]])


@case
def copy_with_dynamic_shape(p: Program) -> None:
    """Only the unpadded elements of a TPUCopyWithDynamicShape reach the core."""
    (real,) = raw.TPUCopyWithDynamicShape(tensors=[p.feed(np.int32([1, 2, 4]))], unpadded_sizes=[2])
    y = replicate(
        lambda x: tf.reduce_sum(raw.TPUAnnotateTensorsWithDynamicShape(tensors=[x])), [[real]]
    )
    p.expect(y, [3])


@case
def cross_replica_sum_with_one_input(p: Program) -> None:
    """Until TensorFlow 1.11, an attribute gave each replica's group."""

    def age(graph: Any) -> None:
        node = node_with_op(graph, "CrossReplicaSum")
        del node.input[1]
        node.attr["group_assignment"].list.i.extend([0, 1, 1, 0])

    p.edit = age
    p.expect(
        replicate(lambda x: v1.tpu.cross_replica_sum(x), p.each(np.float32([1, 2, 4, 8]))),
        [9, 6, 6, 9],
    )


@case
def encapsulated_cluster(p: Program) -> None:
    """_TPUReplicate takes each replica's inputs in turn, then the shared ones."""
    total = p.variable(100.0)

    def body(a: Any, b: Any, scale: Any, handle: Any) -> Any:
        return v1.tpu.cross_replica_sum(a, [[0, 1]]) * scale, b + raw.ReadVariableOp(
            resource=handle, dtype=tf.float32
        )

    specs = [tf.TensorSpec([])] * 3 + [tf.TensorSpec([], tf.resource)]
    computation = tf.function(body, autograph=False).get_concrete_function(*specs)
    computation.add_to_graph(v1.get_default_graph())
    outputs = internal(
        "_TPUReplicate",
        inputs=[1.0, 2.0, 4.0, 8.0],
        broadcast_inputs=[p.feed(np.float32(3))],
        variables=[total.handle],
        guaranteed_constants=[],
        computation=computation,
        num_replicas=2,
        output_types=[tf.float32] * 4,
    )
    p.expect(tf.stack(outputs), [15, 102, 15, 108])


@case
def start_up_step_by_step(p: Program) -> None:
    """The ops that TensorFlow rewrites ConfigureDistributedTPU into start the same system."""
    p.flags += ["--cores", "2"]
    p.init(internal("_ShutdownDistributedTPU"))
    count = internal("_DisconnectHostFromDistributedTPUSystem")
    ids = internal(
        "_InitializeHostForDistributedTPU",
        input=internal("_ConfigureDistributedTPU", inputs=[count]),
    )
    topology = internal("_WaitForDistributedTPU", inputs=[ids])
    p.init(
        internal("_SetGlobalTPUArray", topology=topology),
        internal("DTensorSetGlobalTPUArray", topology=topology),
    )
    p.init(internal("UpdateTaskIdAndGlobalCoreArray", tpu_task_id_to_shard_id=[0]))
    p.expect(tf.concat([[count, internal("GetTpuTaskId")], ids], 0), [2, 0, 0, 1])
    p.expect(raw.WorkerHeartbeat(request=""), b"")
    p.expect(replicate(lambda x: -x, p.each([1, 2])), [-1, -2])


def batched(x: Any, **attrs: Any) -> Any:
    """Each row, beside the size and the last row of the batch that it was in."""

    def body(rows: Any) -> Any:
        return tf.stack([rows, 0 * rows + tf.size(rows), 0 * rows + rows[-1]], 1)

    function = tf.function(body, autograph=False).get_concrete_function(
        tf.TensorSpec([None], tf.int32)
    )
    function.add_to_graph(v1.get_default_graph())
    attrs = {"num_batch_threads": 1, "batch_timeout_micros": 10, **attrs}
    return raw.BatchFunction(
        in_tensors=[x], captured_tensors=[], f=function, Tout=[tf.int32], **attrs
    )[0]


@case
def batch_is_split_and_padded(p: Program) -> None:
    """A large request is cut into allowed sizes, and the rest is padded with its own first row."""
    y = batched(
        p.feed(np.int32([1, 2, 3, 4, 5, 6, 7])),
        max_batch_size=8,
        allowed_batch_sizes=[2, 4],
        enable_large_batch_splitting=True,
    )
    p.expect(y, [[x, 4, 4 if x < 5 else 5] for x in range(1, 8)])


@case
def concurrent_calls_fill_one_batch(p: Program) -> None:
    """Three calls of one BatchFunction wait for each other, and each gets its own rows back."""
    attrs = {"max_batch_size": 4, "batch_timeout_micros": 2_000_000_000}
    serve = tf.function(
        lambda x: batched(x, **attrs)[:, :2], [tf.TensorSpec([None], tf.int32)], autograph=False
    )
    for rows in ([1], [2, 3], [4]):
        p.expect(serve(p.feed(np.int32(rows))), [[x, 4] for x in rows])


@case
def error_request_larger_than_batch(p: Program) -> None:
    """A request cannot have more rows than max_batch_size."""
    p.fails(
        batched(p.feed(np.int32([1, 2, 3])), max_batch_size=2), "INVALID_ARGUMENT", "max_batch_size"
    )


if __name__ == "__main__":
    write_group("host_and_core")
