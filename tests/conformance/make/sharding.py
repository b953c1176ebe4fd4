"""Write the group `sharding`: SPMD programs. TensorFlow without TPU ops, or NumPy, answers.

python sharding.py [NAME...]
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, grid, node_with_op, normal, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.compiler.xla.experimental.xla_sharding import Sharding

v1, raw = tf.compat.v1, tf.raw_ops
Arrays = dict[str, Any]
STEPS = 3


def on(cores: Any, shared: bool = False) -> Any:
    """The tiles' cores. If `shared`, the last axis lists the holders of one tile."""
    return (Sharding.partial_tile if shared else Sharding.tile)(np.array(cores))


def mark(x: Any, sharding: Any, **options: Any) -> Any:
    return sharding.apply_to_tensor(x, use_sharding_op=True, **options)


def spmd(body: Any, inputs: list[list[Any]], cores: int) -> Any:
    options = tf.tpu.XLAOptions(use_spmd_for_xla_partitioning=True)
    assignment = grid(len(inputs), cores)
    return v1.tpu.replicate(body, inputs, device_assignment=assignment, xla_options=options)


def parts_of(sharding: Any) -> list[int]:
    return list(sharding.proto.tile_assignment_dimensions)


def pieces(x: Any, sharding: Any, cores: int) -> list[Any]:
    tiles = [x]
    for axis, parts in enumerate(parts_of(sharding)[: np.ndim(x)]):
        tiles = [piece for tile in tiles for piece in np.split(tile, parts, axis)]
    return [tile for tile in tiles for _ in range(cores // len(tiles))]


def joined(inputs: list[Any], sharding: Any, name: str) -> Any:
    whole = raw.TPUPartitionedInputV2(inputs=inputs, partition_dims=parts_of(sharding), name=name)
    return sharding.apply_to_tensor(whole)


def train(p: Program, step: Callable[..., Any], state: Arrays, layouts: Arrays, x: Any) -> None:
    """`step(state, x, total, mark)` gives the loss and the next state; x has a row per replica."""
    cores = len(next(iter(layouts.values())).proto.tile_assignment_devices)
    layouts = {name: layouts.get(name, Sharding.replicate()) for name in state}
    want = state
    with tf.Graph().as_default(), v1.Session() as session:
        for _ in range(STEPS):
            constants = tf.nest.map_structure(tf.constant, want)
            batch = tf.constant(np.concatenate(x))
            loss, want = session.run(step(constants, batch, lambda g: g, lambda t, _: t))

    tiles = {
        name: [tf.Variable(tile, name=name) for tile in pieces(value, layouts[name], cores)]
        for name, value in state.items()
    }
    p.init(v1.global_variables_initializer())
    handles = {n: joined([v.handle for v in tiles[n]], layouts[n], n) for n in state}

    def body(rows: Any) -> Any:
        old = {n: raw.ReadVariableOp(resource=h, dtype=tf.float32) for n, h in handles.items()}
        loss, new = step(old, rows, v1.tpu.cross_replica_sum if len(x) > 1 else lambda g: g, mark)
        writes = [raw.AssignVariableOp(resource=handles[n], value=new[n]) for n in new]
        with tf.control_dependencies(writes):
            return tf.identity(loss)

    done = tf.add_n([y[0] for y in spmd(body, p.each(x), cores)])
    p.flags += ["--steps", str(STEPS)]
    p.expect(done, loss)
    with tf.control_dependencies([done]):
        for name, variables in tiles.items():
            p.expect([v.read_value() for v in variables], pieces(want[name], layouts[name], cores))


def descend(loss: Any, w: Arrays, total: Any, rate: float) -> tuple[Any, Arrays]:
    slopes = tf.gradients(loss, list(w.values()))
    pairs = zip(w, map(tf.convert_to_tensor, slopes), strict=True)
    return loss, {name: w[name] - rate * total(slope) for name, slope in pairs}


@case
def permuted_devices(p: Program) -> None:
    """Piece i is tile i, whichever core holds it; a manual region shows which core that is."""
    x, layout = normal(4, 6), on([[2, 0], [3, 1]])
    whole = joined([p.feed(t) for t in pieces(x, layout, 4)], layout, "x")

    def body() -> Any:
        tile = xla.xla_spmd_full_to_shard_shape(whole, layout.proto.SerializeToString())
        by_core = on([[0], [1], [2], [3]]).proto.SerializeToString()
        return 2 * whole, xla.xla_spmd_shard_to_full_shape(tile, by_core, [8, 3])

    ((twice, by_core),) = spmd(body, [[]], 4)
    other = on([[3], [0], [2], [1]])
    rows = raw.TPUPartitionedOutputV2(inputs=twice, num_splits=4, partition_dims=[4, 1])
    rows[0].op._set_attr("_XlaSharding", AttrValue(s=other.proto.SerializeToString()))
    p.expect(rows, pieces(2 * x, other, 4))
    p.expect(by_core, np.concatenate([pieces(x, layout, 4)[i] for i in (1, 3, 0, 2)]))


@case
def embedding_table(p: Program) -> None:
    """Two replicas train a table whose rows are spread over four cores."""

    def step(w: Arrays, ids: Any, total: Any, mark: Any) -> Any:
        scores = tf.reduce_mean(tf.gather(w["table"], ids), 1) @ w["head"]
        return descend(tf.reduce_sum(tf.tanh(scores)), w, total, 0.1)

    ids = np.random.default_rng(0).integers(0, 64, (2, 3, 4), np.int32)
    state = {"table": normal(64, 8), "head": normal(8, 2)}
    train(p, step, state, {"table": on([[0], [1], [2], [3]])}, ids)


@case
def adam_slots(p: Program) -> None:
    """An MLP split by columns and then rows, with Adam's moments split like their weights."""

    def step(s: Arrays, x: Any, total: Any, mark: Any) -> Any:
        loss = tf.reduce_sum(tf.tanh(tf.nn.relu(x @ s["up"]) @ s["down"] / 8))
        new = {"t": s["t"] + 1}
        rate = 0.01 * tf.sqrt(1 - 0.999 ** new["t"]) / (1 - 0.9 ** new["t"])
        for n, g in zip(("up", "down"), tf.gradients(loss, [s["up"], s["down"]]), strict=True):
            m, v = 0.9 * s[n + "_m"] + 0.1 * g, 0.999 * s[n + "_v"] + 0.001 * g * g
            new |= {n: s[n] - rate * m / (tf.sqrt(v) + 1e-3), n + "_m": m, n + "_v": v}
        return loss, new

    state: Arrays = {"t": np.float32(0), "up": normal(8, 32), "down": normal(32, 4)}
    layouts = {"up": on([[0, 1]]), "down": on([[0], [1]])}
    for name, slot in [(n, n + s) for n in layouts for s in ("_m", "_v")]:
        state[slot], layouts[slot] = np.zeros_like(state[name]), layouts[name]
    train(p, step, state, layouts, normal(1, 6, 8))


@case
def read_only_tiles(p: Program) -> None:
    """Tiles that a cluster only reads keep their values, and it sees what the host assigns."""
    x, w, columns = normal(2, 4), normal(4, 6), on([[2, 0, 1]])
    tiles = [p.variable(t) for t in pieces(w, columns, 3)]
    handle = joined([v.handle for v in tiles], columns, "w")

    def body(x: Any) -> Any:
        return x @ raw.ReadVariableOp(resource=handle, dtype=tf.float32)

    ((y,),) = spmd(body, [[p.feed(x)]], 3)
    p.init(y, tiles[1].assign(-tiles[1], read_value=False))
    p.flags += ["--steps", "3"]
    w[:, 2:4] *= -1
    p.expect(y, x @ w)
    with tf.control_dependencies([y]):
        p.expect([v.read_value() for v in tiles], pieces(w, columns, 3))


@case
def loop(p: Program) -> None:
    """A loop carries a state that is cut by columns, and writes a variable that is cut by rows."""
    x, w, rows = normal(3, 8), normal(8, 8) / 3, on([[1], [0]])
    tiles = [p.variable(t) for t in pieces(w, rows, 2)]
    handle = joined([v.handle for v in tiles], rows, "w")

    def trip(i: Any, h: Any) -> Any:
        old = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
        with tf.control_dependencies([raw.AssignVariableOp(resource=handle, value=0.9 * old)]):
            return i + 1, mark(tf.tanh(h @ tf.ensure_shape(old, w.shape)), on([[0, 1]]))

    def body(x: Any) -> Any:
        return tf.while_loop(lambda i, _: i < 4, trip, (0, x))[1]

    ((done,),) = spmd(body, [[p.feed(x)]], 2)
    for i in range(4):
        x = np.tanh(x @ (0.9**i * w))
    p.expect(done, x)
    with tf.control_dependencies([done]):
        p.expect([v.read_value() for v in tiles], pieces(0.9**4 * w, rows, 2))


@case
def transformer_2d(p: Program) -> None:
    """A transformer block on a 2 x 2 mesh: the batch along one axis, heads along the other."""
    batch = on([[[[0, 1]]], [[[2, 3]]]], shared=True)
    columns, rows = on([[[0, 2], [1, 3]]], shared=True), on([[[0, 2]], [[1, 3]]], shared=True)

    def norm(x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-3)

    def step(w: Arrays, x: Any, total: Any, mark: Any) -> Any:
        x = mark(x, batch)
        q, k, v = (tf.reshape(norm(x) @ w[name], [4, 5, 4, 2]) for name in "qkv")
        weights = tf.nn.softmax(tf.einsum("bshd,bthd->bhst", q, k))
        mixed = tf.reshape(tf.einsum("bhst,bthd->bshd", weights, v), [4, 5, 8])
        x = mark(x + mixed @ w["o"], batch)
        x = mark(x + tf.nn.gelu(norm(x) @ w["up"]) @ w["down"], batch)
        return descend(tf.reduce_mean(tf.square(x)), w, total, 0.05)

    state = dict(zip("qkvo", normal(4, 8, 8) / 3, strict=True))
    state |= {"up": normal(8, 16) / 3, "down": normal(16, 8) / 4}
    layouts = {name: rows if name in ("o", "down") else columns for name in state}
    train(p, step, state, layouts, normal(1, 4, 5, 8))


@case
def annotations(p: Program) -> None:
    """Shardings on ordinary nodes, in tuples and with unspecified_dims leave the values alone."""
    x = normal(6, 10)

    def body(x: Any) -> Any:
        x = mark(x, on([[[0, 1]], [[2, 3]]], shared=True), unspecified_dims=[1])
        left, right = tf.split(on([[0, 1], [2, 3]]).apply_to_tensor(tf.exp(x, "grid")), 2, 1)
        return left * on([[3], [2], [1], [0]]).apply_to_tensor(right)

    p.expect(spmd(body, [[p.feed(x)]], 4)[0][0], np.exp(x[:, :5] + x[:, 5:]))


@case
def host_calls(p: Program) -> None:
    """Outside compilation runs once for each replica, on the whole tensor."""
    x, calls = normal(2, 4, 3), p.variable(0)

    def on_host(x: Any) -> Any:
        with tf.control_dependencies([calls.assign_add(1)]):
            return tf.cumsum(x)

    def body(x: Any) -> Any:
        return mark(v1.tpu.outside_compilation(on_host, mark(2 * x, on([[0], [1]]))), on([[0, 1]]))

    done = tf.stack([y[0] for y in spmd(body, p.each(x), 2)])
    p.expect(done, 2 * x.cumsum(1))
    with tf.control_dependencies([done]):
        p.expect(calls.read_value(), 2)


@case
def shapes_differ_between_replicas(p: Program) -> None:
    """Replicas whose shapes come from different arguments still meet at their collectives."""
    w, columns = normal(6, 4), on([[0, 1]])
    whole = joined([p.feed(t) for t in pieces(w, columns, 2)], columns, "w")

    def body(n: Any) -> Any:
        rows = mark(tf.gather(whole, tf.range(n)), on([[0], [1]]))
        return v1.tpu.cross_replica_sum(tf.reduce_sum(rows[::-1], 0))

    p.expect(spmd(body, p.each(np.array([5, 2], np.int32)), 2), [[w[:5].sum(0) + w[:2].sum(0)]] * 2)


@case
def shared_variable(p: Program) -> None:
    """Of tiles that two replicas share, replica 0's are kept, also when only a few rows change."""
    table, rows = np.zeros((2048, 4), np.float32), on([[1], [0]])
    tiles = [tf.Variable(tf.zeros([1024, 4])) for _ in range(2)]
    p.init(*[v.initializer for v in tiles])
    handle = joined([v.handle for v in tiles], rows, "table")

    def body(ids: Any) -> Any:
        write = raw.ResourceScatterAdd(resource=handle, indices=ids, updates=tf.ones([2, 4]))
        with tf.control_dependencies([write]):
            return tf.identity(ids)

    done = spmd(body, p.each(np.array([[5, 1030], [7, 2000]], np.int32)), 2)
    table[[5, 1030]] = 2
    p.flags += ["--steps", "2"]
    with tf.control_dependencies(tf.nest.flatten(done)):
        p.expect(tf.reduce_sum(tf.concat([v.read_value() for v in tiles], 0), 1), table.sum(1))


@case
def manual_regions(p: Program) -> None:
    """A manual region may hold a loop whose trips differ between cores, and a sum over them."""
    x, halves = np.array([[1, 3], [2, 5]], np.float32), on([0, 1]).proto.SerializeToString()

    def body(x: Any) -> Any:
        tile = xla.xla_spmd_full_to_shard_shape(x, halves)
        tile = tf.while_loop(lambda t: t[0] < 10, lambda t: [2 * t], [tile])[0]
        total = xla.xla_all_reduce(tile, [[0, 1]], "Add", "CrossReplicaAndPartition")
        return xla.xla_spmd_shard_to_full_shape(total - tile, halves, [2])

    p.expect(spmd(body, p.each(x), 2), [[[38, 42]], [[38, 44]]])


@case
def manual_shape_from_tile(p: Program) -> None:
    """A shape in a manual region may differ between cores."""
    halves = on([0, 1]).proto.SerializeToString()

    def body(n: Any) -> Any:
        total = tf.reduce_sum(tf.range(xla.xla_spmd_full_to_shard_shape(n, halves)[0]))
        return xla.xla_spmd_shard_to_full_shape(total[None], halves, [2])

    p.expect(spmd(body, [[p.feed(np.array([3, 5], np.int32))]], 2)[0][0], [3, 10])


@case
def manual_random_numbers(p: Program) -> None:
    """In a manual region each core draws its own numbers."""
    halves = on([0, 1]).proto.SerializeToString()

    def body(x: Any) -> Any:
        tile = xla.xla_spmd_full_to_shard_shape(x, halves)
        noise = raw.RandomUniform(
            shape=raw.Shape(input=tile), dtype=tf.float32, seed=1, name="noise"
        )
        return xla.xla_spmd_shard_to_full_shape(noise, halves, [6])

    ((y,),) = spmd(body, [[p.feed(normal(6))]], 2)
    p.expect(tf.size(tf.unique(y)[0]), 6)


@case
def random_numbers(p: Program) -> None:
    """A stateful random op draws the same numbers however its result is cut."""

    def draw(cores: int) -> Any:
        def body() -> Any:
            return mark(tf.random.uniform([5, 6], seed=7), on([range(cores)]))

        return tf.stack([y[0] for y in spmd(body, [[], []], cores)])

    cut, whole = draw(4), draw(1)
    p.expect(tf.reduce_all(tf.equal(cut, whole)), True)
    p.expect(tf.reduce_any(tf.equal(cut[0], cut[1])), False)


@case
def encapsulated(p: Program) -> None:
    """A _TPUReplicate node may ask for SPMD."""
    x = normal(2, 4, 3)

    def body(x: Any) -> Any:
        x = mark(x, on([[0], [1]]))
        return tf.reduce_sum(x, 0), v1.tpu.cross_replica_sum(x, [[0, 1]])

    function = tf.function(body, autograph=False).get_concrete_function(tf.TensorSpec([4, 3]))
    function.add_to_graph(v1.get_default_graph())
    first, second = tf.unstack(p.feed(x))
    outputs = tf.identity_n([first, first, second, second], name="launch")

    def encapsulate(graph: Any) -> None:
        node = node_with_op(graph, "IdentityN")
        node.op = "_TPUReplicate"
        del node.input[::2], node.attr["T"]
        node.attr["computation"].func.name = function.name
        node.attr["num_replicas"].i = node.attr["num_cores_per_replica"].i = 2
        node.attr["NumVariables"].i = 0
        node.attr["use_spmd_for_xla_partitioning"].b = True
        lists = {
            "Tinputs": 2,
            "Tbroadcast_inputs": 0,
            "Tguaranteed_constants": 0,
            "output_types": 4,
        }
        for key, count in lists.items():
            node.attr[key].list.type[:] = [tf.float32.as_datatype_enum] * count

    p.edit = encapsulate
    for output, answer in zip(outputs, [x[0].sum(0), x.sum(0), x[1].sum(0), x.sum(0)], strict=True):
        p.expect(output, answer)


@case
def partitioned_calls(p: Program) -> None:
    """Calls of a partitioned cluster share a system that has room for two of them."""
    x = normal(3, 4, 4)

    def square(x: Any) -> Any:
        return mark(x, on([[0, 1]])) @ x

    def on_tpu(x: Any) -> Any:
        return spmd(square, [[x]], 2)[0]

    body = tf.function(on_tpu, autograph=False).get_concrete_function(tf.TensorSpec([4, 4]))
    body.add_to_graph(v1.get_default_graph())
    calls = [
        raw.TPUPartitionedCall(
            args=row, device_ordinal=raw.TPUOrdinalSelector(), Tout=[tf.float32], f=body
        )[0]
        for row in p.each(x)
    ]
    p.flags += ["--cores", "5"]
    p.expect(calls, x @ x)


@case
def error_shape_from_tiles(p: Program) -> None:
    """A tiled input cannot decide a shape, since no core has all of it."""
    sizes = joined(
        [p.feed(np.array([2], np.int32)), p.feed(np.array([3], np.int32))], on([0, 1]), "sizes"
    )
    ((y,),) = spmd(lambda: tf.fill(sizes, 1.0, "filled"), [[]], 2)
    p.fails(y, "INVALID_ARGUMENT", "filled", "tiled input")


@case
def error_unequal_tiles(p: Program) -> None:
    """The cores' tiles must have one shape."""
    whole = joined([p.feed(normal(2)), p.feed(normal(3))], on([0, 1]), "ragged")
    ((y,),) = spmd(lambda: whole + 0, [[]], 2)
    p.fails(y, "INVALID_ARGUMENT", "ragged", "core 1", "float32[3]")


@case
def error_too_many_tiles(p: Program) -> None:
    """A sharding must be for the cluster's cores."""
    ((y,),) = spmd(lambda x: mark(x, on([0, 1, 2])), [[p.feed(normal(6))]], 2)
    p.fails(y, "INVALID_ARGUMENT", "XlaSharding", "3 tiles")


if __name__ == "__main__":
    write_group("sharding")
