"""Write the group `pod`: corners of the TPU ops. TensorFlow builds each graph; NumPy answers.

python pod.py [NAME...]
"""

from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, grid, node_with_op, normal, read_after, replicate, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.dtensor.python import gen_dtensor_ops
from tensorflow.python.framework import function
from tensorflow.python.tpu import tpu

v1, raw = tf.compat.v1, tf.raw_ops
OpSharding = xla_data_pb2.OpSharding


def tiled(dims: list[int], **fields: Any) -> bytes:
    proto = OpSharding(type=OpSharding.OTHER, tile_assignment_dimensions=dims, **fields)
    return bytes(proto.SerializeToString())


@case
def train_256_replicas(p: Program) -> None:
    """Three SGD steps on 256 replicas equal those on the whole batch; --cores is not needed."""
    x, w = normal(256, 4, 6), normal(6, 3)
    weights = p.variable(w)

    def step(x: Any) -> Any:
        (slope,) = tf.gradients(tf.reduce_sum(tf.tanh(x @ weights)), weights)
        return weights.assign_sub(1e-3 * v1.tpu.cross_replica_sum(slope))[0, 0]

    done, rows = replicate(step, p.each(x)), x.reshape(-1, 6)
    for _ in range(3):
        w = w - 1e-3 * rows.T @ (1 - np.tanh(rows @ w) ** 2)
    p.flags += ["--steps", "3"]
    p.expect(read_after(done, weights), w)


@case
def diverge_256_replicas(p: Program) -> None:
    """256 replicas loop different numbers of times, and then meet in a sum."""
    trips = np.arange(256, dtype=np.int32) % 7

    def body(n: Any) -> Any:
        power = tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, 2 * x), (0, 1))[1]
        return v1.tpu.cross_replica_sum(power) - power

    p.expect(replicate(body, p.each(trips)), (2**trips).sum() - 2**trips)


@case
def default_cores(p: Program) -> None:
    """Without --cores the system is as large as the program's cluster."""
    p.expect(replicate(lambda x: -x, p.each([1, 2, 3])), [-1, -2, -3])
    p.expect(gen_dtensor_ops.configure_and_initialize_global_tpu(), range(3))


@case
def default_cores_without_cluster(p: Program) -> None:
    """A program that says nothing about its size gets 8 cores."""
    p.expect(gen_dtensor_ops.configure_and_initialize_global_tpu(), range(8))


@case
def shared_variable_keeps_replica_0(p: Program) -> None:
    """Each replica updates a private copy of a shared variable, and replica 0's is kept."""
    total = p.variable(10.0)
    seen = replicate(lambda x: total.assign_add(x), p.each(np.float32([1, 2, 4])))
    p.expect(seen, [11, 12, 14])
    p.expect(read_after(seen, total), 11)


@case
def aliased_variable(p: Program) -> None:
    """A variable that enters a cluster by two edges is still one variable."""
    total = p.variable(1.0)
    alias = tf.identity(total.handle)

    def body(x: Any) -> Any:
        with tf.control_dependencies([total.assign_add(x)]):
            return raw.ReadVariableOp(resource=alias, dtype=tf.float32)

    p.expect(replicate(body, p.each(np.float32([2, 2]))), [3, 3])


@case
def variable_initialised_in_cluster(p: Program) -> None:
    """A cluster may give a variable its first value."""
    late = tf.Variable([0.0, 0.0])
    done = replicate(lambda x: late.assign(2 * x), p.each(np.float32([[1, 3]])))
    p.expect(read_after(done, late), [2, 6])


@case
def variables_in_control_flow(p: Program) -> None:
    """Loops, branches and cases nested in a cluster read and write variables."""
    total, untouched = p.variable(0), p.variable(100)

    def step(i: Any) -> Any:
        branches = [
            lambda: total.assign_add(1),
            lambda: untouched + 0,
            lambda: total.assign_add(10),
        ]
        with tf.control_dependencies([tf.switch_case(i % 4, branches)]):
            return [i + 1]

    def body(n: Any) -> Any:
        with tf.control_dependencies(tf.while_loop(lambda i: i < n, step, [0])):
            return total + untouched

    done = replicate(body, p.each(np.int32([5, 3])))
    p.expect(done, [122, 111])
    p.expect(read_after(done, total), 22)


@case
def shapes_from_arguments(p: Program) -> None:
    """A shape may come from an argument's value, even one that differs between replicas."""

    def body(n: Any) -> Any:
        return v1.tpu.cross_replica_sum(tf.reduce_sum(tf.range(n))) + n

    p.expect(replicate(body, p.each(np.int32([3, 0, 5, 3]))), [19, 16, 21, 19])


@case
def random_streams(p: Program) -> None:
    """A stateful random op differs from replica to replica, trip to trip and launch to launch."""

    def body() -> Any:
        def draw(i: Any, earlier: Any) -> Any:
            return i + 1, tf.concat([earlier[1:], tf.random.uniform([1], seed=1)], 0)

        return tf.while_loop(lambda i, _: i < 3, draw, (0, tf.zeros(3)))[1]

    history = p.variable(tf.zeros([2, 4, 3]))
    draws = history.assign(tf.stack([history[1], replicate(body, [[]] * 4)]))
    p.flags += ["--steps", "2"]
    ordered = tf.sort(tf.reshape(draws, [-1]))
    p.expect(tf.reduce_all(ordered[1:] > ordered[:-1]), True)


@case
def edge_out_of_cluster(p: Program) -> None:
    """An edge that leaves a cluster without TPUReplicatedOutput reads replica 0."""
    inside = []

    def body(x: Any) -> Any:
        inside.append(3 * x)
        return x

    replicate(body, p.each([5, 7]))
    p.expect(inside[0], 15)


@case
def replication_info_marks(p: Program) -> None:
    """_replication_info with a TPU device type marks a cluster as _tpu_replicate does."""

    def rename(graph: Any) -> None:
        for node in graph.node:
            if "_tpu_replicate" in node.attr:
                node.attr["_replication_info"].s = node.attr["_tpu_replicate"].s
                del node.attr["_tpu_replicate"]
                node.attr["_xla_compile_device_type"].s = b"TPU"

    p.edit = rename
    p.expect(replicate(lambda x: v1.tpu.cross_replica_sum(x), p.each(np.int32([1, 2]))), [3, 3])


@case
def compilation_result(p: Program) -> None:
    """TPUCompilationResult compiles without running; a compile error is its data."""
    count = p.variable(0)
    good, _ = tpu.split_compile_and_replicate(lambda x: count.assign_add(x), p.each([np.int32(1)]))
    unshaped = v1.placeholder_with_default([1.0, 2, 3], None)
    bad, _ = tpu.split_compile_and_replicate(lambda x: tf.add(x, [1.0, 2]), [[unshaped]])
    p.expect(good, b"")
    p.expect(read_after(good, count), 0)
    p.expect(tf.not_equal(bad, ""), True)


@case
def partitioned_around_replicated(p: Program) -> None:
    """TPUPartitionedInputV2 may take one TPUReplicatedInput for each core, as well as feed one."""
    x = normal(2, 4, 3)
    rows = [[p.feed(x[r, half : half + 2]) for r in range(2)] for half in (0, 2)]
    cores = [raw.TPUReplicatedInput(inputs=row) for row in rows]
    whole = raw.TPUPartitionedInputV2(inputs=cores, partition_dims=[2, 1])
    p.expect(replicate(lambda: tf.cumsum(whole), [[], []], cores=2), x.cumsum(1))


@case
def tiles_held_twice(p: Program) -> None:
    """Entries of partition_dims beyond the rank repeat each tile."""
    parts = [p.feed(np.float32(part)) for part in ([1, 2], [1, 2], [3, 4], [3, 4])]
    whole = raw.TPUPartitionedInputV2(inputs=parts, partition_dims=[2, 2])
    p.expect(replicate(lambda: tf.cumsum(whole), [[]], cores=4), [[1, 3, 6, 10]])


@case
def manual_permuted_and_uneven(p: Program) -> None:
    """Short tiles are zero-padded, and a tile that stays on its core moves when the layout does."""
    x = normal(7, 2)
    into = tiled([4, 1], iota_reshape_dims=[2, 2], iota_transpose_perm=[1, 0])  # Cores 0 2 1 3.
    back = tiled([4, 1], tile_assignment_devices=[3, 2, 1, 0])

    def body(x: Any) -> Any:
        tile = xla.xla_spmd_full_to_shard_shape(x, into)
        return xla.xla_spmd_shard_to_full_shape(tile + 1, back, [8, 2])

    tiles = np.pad(x, [(0, 1), (0, 0)]).reshape(4, 2, 2) + 1
    p.expect(replicate(body, p.each(x[None]), cores=4), tiles[[3, 1, 2, 0]].reshape(1, 8, 2))


@case
def manual_one_axis_at_a_time(p: Program) -> None:
    """With `dim`, manual regions nest: rows are cut first, then columns, and joined in reverse."""
    x, cores = normal(4, 6), {"tile_assignment_devices": [0, 1, 2, 3]}
    rows = tiled([2, 1, 2], last_tile_dims=[OpSharding.REPLICATED], **cores)
    columns = tiled(
        [1, 2, 2], last_tile_dims=[OpSharding.MANUAL], tile_assignment_devices=[0, 2, 1, 3]
    )

    def body(x: Any) -> Any:
        band = xla.xla_spmd_full_to_shard_shape(x, rows, dim=0)
        tile = xla.xla_spmd_full_to_shard_shape(band, columns, dim=1)
        band = xla.xla_spmd_shard_to_full_shape(tile - tf.reduce_max(tile), columns, [2, 6], dim=1)
        return xla.xla_spmd_shard_to_full_shape(band / tf.reduce_min(band), rows, [4, 6], dim=0)

    tiles = x.reshape(2, 2, 2, 3)
    bands = tiles - tiles.max((1, 3), keepdims=True)
    answer = bands / bands.min((1, 2, 3), keepdims=True)
    p.expect(replicate(body, p.each(x[None]), cores=4), answer.reshape(1, 4, 6))


@case
def all_reduce_in_manual_region(p: Program) -> None:
    """CrossReplicaAndPartition also spans a replica's cores; CrossReplica keeps them apart."""
    x, halves = normal(2, 4), tiled([2], tile_assignment_devices=[0, 1])

    def body(x: Any) -> Any:
        tile = xla.xla_spmd_full_to_shard_shape(x, halves)
        mean = xla.xla_all_reduce(tile, [[0, 1]], "Mean", "CrossReplicaAndPartition")
        total = xla.xla_all_reduce(tile, [[0, 1]], "Add", "CrossReplica")
        return xla.xla_spmd_shard_to_full_shape(total - mean, halves, [4])

    answer = x.sum(0) - np.tile(x.reshape(4, 2).mean(0), 2)
    p.expect(replicate(body, p.each(x), cores=2), [answer, answer])


@case
def gather_across_replicas(p: Program) -> None:
    """CollectiveGatherV2 joins the replicas' rows in order."""

    def body(x: Any) -> Any:
        keys = {"group_size": 3, "group_key": 1, "instance_key": 1, "ordering_token": []}
        return raw.CollectiveGatherV2(input=x, **keys)

    p.expect(replicate(body, p.each(np.float32([[1], [2], [3]]))), [[1, 2, 3]] * 3)


def call(x: Any, ordinal: Any, cores: int = 1) -> Any:
    def on_tpu(x: Any) -> Any:
        return v1.tpu.rewrite(lambda x: x * x, [x], device_assignment=grid(1, cores))

    body = tf.function(on_tpu, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))
    body.add_to_graph(v1.get_default_graph())
    return raw.TPUPartitionedCall(args=[x], device_ordinal=ordinal, Tout=[tf.float32], f=body)[0]


@case
def round_robin_calls(p: Program) -> None:
    """TPURoundRobin gives each call a core that exists."""
    x = normal(5, 3)
    p.flags += ["--cores", "2"]
    p.expect([call(row, raw.TPUOrdinalSelector()) for (row,) in p.each(x)], x * x)

    def use_round_robin(graph: Any) -> None:
        for node in graph.node:
            if node.op == "TPUOrdinalSelector":
                node.op = "TPURoundRobin"

    p.edit = use_round_robin


@case
def many_calls_of_two_cores(p: Program) -> None:
    """Nine independent calls, each of two cores, share a system of five."""
    x = normal(9, 3)
    p.flags += ["--cores", "5", "--steps", "3"]
    p.expect([call(row, raw.TPUOrdinalSelector(), 2) for (row,) in p.each(x)], x * x)


@case
def reference_variables(p: Program) -> None:
    """TensorFlow 1's reference variables are assigned on the host and read by a cluster."""
    w = v1.Variable([1.0, 2.0], use_resource=False)
    p.init(w.initializer)
    raised = tf.identity(v1.assign_add(w, [10.0, 10.0]))
    p.flags += ["--steps", "2"]
    p.expect(replicate(lambda x: x * raised, p.each(np.float32([1, -1]))), [[21, 22], [-21, -22]])


@case
def functions_as_ops(p: Program) -> None:
    """A node's op may be a function's name, on the host and in a cluster."""
    both = function.Defun(tf.float32, tf.float32, func_name="both")(lambda a, b: (a + b, a * b))
    p.expect(replicate(lambda x: both(x, x + 1)[1], p.each(np.float32([2, 3]))), [6, 12])
    p.expect(both(p.feed(np.float32(2)), 5.0)[0], 7)


@case
def error_unsupported_ops(p: Program) -> None:
    """Every unsupported op is listed, with a node, before the failing first --init can run."""
    p.init(tf.debugging.Assert(False, ["ran too early"]))
    load = raw.LoadTPUEmbeddingStochasticGradientDescentParameters
    p.init(load(parameters=[[0.0]], num_shards=1, shard_id=0, table_id=0, name="load"))
    hidden = tf.function(lambda: raw.Timestamp(name="clock"), autograph=False)
    p.fetch(tf.cond(p.feed(False), hidden, lambda: np.float64(0)))
    p.fetch(xla.xla_replica_id("stray"))
    p.edit = lambda graph: setattr(node_with_op(graph, "Neg"), "op", "Versine")
    words = ["4 unsupported ops", "LoadTPUEmbedding", "'load'", "Timestamp", "'clock'", "Versine"]
    y = replicate(lambda x: tf.negative(x, "odd"), p.each([1.0]))
    p.fails(y, "NOT_FOUND", *words, "'odd'", "XlaReplicaId", "'stray'")


@case
def error_collective_mismatch(p: Program) -> None:
    """A replica that skips a collective is reported; the others do not wait for ever."""

    def body(x: Any) -> Any:
        return tf.cond(x > 0, lambda: v1.tpu.cross_replica_sum(x, name="meeting"), lambda: x)

    p.fails(
        replicate(body, p.each(np.float32([1, -1]))), "FAILED_PRECONDITION", "meeting", "replica 1"
    )


@case
def error_launch_after_shutdown(p: Program) -> None:
    """A system that was shut down does not start again by itself."""
    p.init(gen_dtensor_ops.shutdown_tpu_system())
    p.fails(replicate(lambda x: -x, p.each([1])), "FAILED_PRECONDITION", "shut down")


@case
def error_ordinal_out_of_range(p: Program) -> None:
    """A call cannot name a core that the system lacks."""
    p.flags += ["--cores", "2"]
    p.fails(call(p.feed(normal(2)), 2), "INVALID_ARGUMENT", "device_ordinal is 2")


@case
def error_unequal_tiles(p: Program) -> None:
    """TPUPartitionedInputV2 compares its operands' shapes, which TensorFlow does not."""
    parts = [p.feed(normal(2)), p.feed(normal(3))]
    whole = raw.TPUPartitionedInputV2(inputs=parts, partition_dims=[2], name="ragged")
    p.fails(replicate(lambda: whole + 0, [[]], cores=2), "INVALID_ARGUMENT", "ragged", "float32[3]")


@case
def error_core_assigned_twice(p: Program) -> None:
    """A device assignment may name each core once."""

    def repeat_first_core(graph: Any) -> None:
        assignment = node_with_op(graph, "TPUReplicateMetadata").attr["device_assignment"].list.i
        assignment[4:8] = assignment[:4]

    p.edit = repeat_first_core
    p.fails(replicate(lambda x: -x, p.each([1]), cores=2), "INVALID_ARGUMENT", "device_assignment")


@case
def error_cluster_waits_for_itself(p: Program) -> None:
    """A value cannot leave a cluster and come back in."""

    def unmark(graph: Any) -> None:
        del node_with_op(graph, "Sin").attr["_tpu_replicate"]

    p.edit = unmark
    y = replicate(lambda x: tf.cos(tf.sin(tf.exp(x))), p.each([1.0]))
    p.fails(y, "INVALID_ARGUMENT", "its own results")


@case
def error_recursive_function(p: Program) -> None:
    """A function that calls itself is refused."""

    def recurse(graph: Any) -> None:
        (body,) = graph.library.function
        body.node_def[0].op = body.signature.name

    p.edit = recurse
    p.fails(
        function.Defun(tf.float32, func_name="again")(lambda x: -x)(p.feed(np.float32(1))),
        "UNIMPLEMENTED",
        "itself",
    )


if __name__ == "__main__":
    write_group("pod")
