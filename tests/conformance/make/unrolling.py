"""Write the group `unrolling`: programs that are hard to free from the TPU.

TensorFlow builds each graph. The answers come from NumPy, or from XLA's compiler for the CPU.

python unrolling.py [NAME...]
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, normal, read_after, replicate, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.tpu.ops import tpu_ops

v1, raw = tf.compat.v1, tf.raw_ops
total = v1.tpu.cross_replica_sum


@contextlib.contextmanager
def frames() -> Iterator[None]:
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def nested_collectives(p: Program) -> None:
    x, turns = normal(3, 4) / 4, np.int32([1, 3, 2])

    def body(x: Any, own: Any) -> Any:
        def step(i: Any, h: Any) -> Any:
            h = tf.while_loop(lambda j, _: j < own, lambda j, h: (j + 1, tf.sin(h + x)), (0, h))[1]
            h = tf.cond(tf.equal(i % 2, 0), lambda: total(h) - x, lambda: h / 2)
            return i + 1, tpu_ops.all_to_all(tf.stack([h, 2 * h, x]), 0, 0, 3)[1]

        return tf.while_loop(lambda i, _: i < 3, step, (0, x), (tf.TensorShape([]), x.shape))[1]

    h = x.copy()
    for i in range(3):
        for replica, count in enumerate(turns):
            for _ in range(count):
                h[replica] = np.sin(h[replica] + x[replica])
        h = h / 2 if i % 2 else h.sum(0) - x
        h = np.stack([h[1], 2 * h[1], x[1]])
    p.expect(replicate(body, [a + b for a, b in zip(p.each(x), p.each(turns), strict=True)]), h)


@case
def collectives_in_functions(p: Program) -> None:
    """A While holds collectives, one in an If, and an inner loop whose trips differ by replica."""
    nested_collectives(p)


@case
def collectives_in_frames(p: Program) -> None:
    """A TF1 loop holds collectives, one in a branch, and a loop whose trips differ by replica."""
    with frames():
        nested_collectives(p)


@case
def collective_in_case(p: Program) -> None:
    """Each branch of a Case has another collective."""
    x, which = normal(2, 3), p.feed(np.int32(1))

    def body(x: Any) -> Any:
        swap = [[0, 1], [1, 0]]
        return tf.switch_case(
            which, [lambda: total(x), lambda: tpu_ops.collective_permute(x, swap)]
        )

    p.expect(replicate(body, p.each(x)), x[::-1])


@case
def computed_groups(p: Program) -> None:
    """Groups and pairs may be computed, or be captured by a loop's body."""
    x, members = normal(4, 6), np.int32([[3, 0], [1, 2]])

    def body(x: Any) -> Any:
        groups = tf.reverse(members[::-1], [0])

        def step(i: Any, _: Any) -> Any:
            part = gen_xla_ops.xla_reduce_scatter(x, groups, 0, "Max")
            part.set_shape([3])
            results = [
                total(x, groups),
                gen_xla_ops.xla_all_reduce(x, groups, "Mean", "CrossReplica"),
                tf.tile(part, [2]),
                raw.AllToAll(
                    input=x,
                    group_assignment=groups,
                    concat_dimension=0,
                    split_dimension=0,
                    split_count=2,
                ),
                tpu_ops.collective_permute(x, groups),
            ]
            return i + 1, tf.reshape(tf.stack(results), [5, 6])

        return tf.while_loop(lambda i, _: i < 1, step, (0, tf.zeros([5, 6])))[1]

    answer = np.zeros((4, 5, 6))
    for group in members:
        for rank, replica in enumerate(group):
            own = x[group, 3 * rank : 3 * rank + 3]
            answer[replica, :4] = x[group].sum(0), x[group].mean(0), [*own.max(0)] * 2, own.ravel()
        answer[group[1], 4] = x[group[0]]
    p.expect(replicate(body, p.each(x)), answer)


@case
def replica_id_in_loop(p: Program) -> None:
    """A loop's condition and body ask which replica they are in."""

    def body(n: Any) -> Any:
        return tf.while_loop(
            lambda n: n < 9 * xla.replica_id(), lambda n: n + xla.replica_id(), [n]
        )

    p.expect(replicate(body, p.each(np.int32([5, 5, 5]))), [5, 9, 19])


def private_writes(p: Program) -> None:
    shared = p.variable(np.float32(100))

    def body(x: Any) -> Any:
        def step(i: Any, seen: Any) -> Any:
            return i + 1, seen + total(shared.assign_add(x))

        return tf.while_loop(lambda i, _: i < 4, step, (0, 0.0))[1]

    p.flags += ["--steps", "2"]
    done = replicate(body, p.each(np.float32([1, 2, 4])))
    p.expect(done, [sum(3 * 104 + 7 * trip for trip in range(1, 5))] * 3)
    p.expect(read_after(done, shared), 108)


@case
def private_writes_in_function(p: Program) -> None:
    """In a While, each replica sees only its own writes to a shared variable. Replica 0's last."""
    private_writes(p)


@case
def private_writes_in_frame(p: Program) -> None:
    """In a TF1 loop, each replica sees only its own writes to a variable. Replica 0's last."""
    with frames():
        private_writes(p)


@case
def argument_follows_write(p: Program) -> None:
    """A cluster reads its variables once all its arguments are ready."""
    shared = p.variable(np.float32(1))
    slow = tf.reduce_sum(tf.linalg.expm(0 * p.feed(normal(40, 40))))
    p.expect(replicate(lambda x: shared + 0 * x, [[1.0], [shared.assign(slow)]]), [40, 40])


@case
def all_to_all_axes(p: Program) -> None:
    """AllToAll's two axes may be the same, and may count from the end."""
    x = normal(2, 4, 6)
    for split, concat in [(1, 1), (-1, 1), (-1, 0), (0, -1), (-2, -1)]:

        def body(x: Any, split: int = split, concat: int = concat) -> Any:
            y = tpu_ops.all_to_all(x, concat % 2, split % 2, 2)
            y.op._set_attr("split_dimension", v1.AttrValue(i=split))
            y.op._set_attr("concat_dimension", v1.AttrValue(i=concat))
            return y

        blocks = [np.split(row, 2, split) for row in x]
        answer = [np.concatenate([sent[j] for sent in blocks], concat) for j in range(2)]
        p.expect(replicate(body, p.each(x)), answer)


@case
def checks_are_dropped(p: Program) -> None:
    """Neither Assert nor CheckNumerics stops a cluster, even from a function."""

    @tf.function(autograph=False)
    def checked(x: Any) -> Any:
        with tf.control_dependencies([raw.Assert(condition=x > 0, data=[x])]):
            return tf.debugging.check_numerics(1 / x, "infinite")

    p.expect(replicate(checked, p.each(np.float32([0, 2]))), [np.inf, 0.5])


@case
def seeded_replicas_differ(p: Program) -> None:
    """Replicas draw different numbers from one seed, also in a function."""
    noise = tf.function(lambda: tf.random.uniform([8], seed=3), autograph=False)
    y = replicate(lambda _: tf.stack([tf.random.uniform([8], seed=5), noise()]), p.each([0.0, 0.0]))
    p.expect(tf.reduce_any(tf.not_equal(y[0], y[1]), 1), [True, True])


def same_as_xla(p: Program, function: Any, *arrays: Any) -> None:
    with tf.Graph().as_default(), v1.Session() as session:
        compiled = tf.function(function, jit_compile=True, autograph=False)
        answers = session.run(compiled(*map(tf.constant, arrays)))
    results = v1.tpu.rewrite(function, [p.feed(array) for array in arrays])
    for result, answer in zip(results, answers, strict=True):
        p.expect(result, answer)


@case
def xla_arrays(p: Program) -> None:
    """XLA's padding, windows, broadcasts, sorts and reductions."""
    spec = tf.TensorSpec([], tf.float32)

    def pure(function: Any, count: int = 2) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(*[spec] * count)

    def function(x: Any, row: Any, at: Any) -> Any:
        falls = pure(lambda a, b, c, d: a > b, 4)
        return [
            xla.pad(x, 7.0, [1, -1], [0, 2], [0, 2]),
            xla.pad(x, 7.0, [2, 0], [-1, 1], [0, 0]),
            xla.dynamic_slice(x, at, [2, 3]),
            xla.dynamic_update_slice(x, tf.ones([2, 2]), at),
            xla.add(x, row, broadcast_dims=[0]),
            xla.sub(row, x, broadcast_dims=[0]),
            xla.sort(x),
            *xla.key_value_sort(x, x * x),
            *xla.variadic_sort([x, x * x], 0, falls, True),
            xla.reduce(x, 0.5, [1], pure(tf.maximum)),
            *gen_xla_ops.xla_optimization_barrier([x, row]),
        ]

    same_as_xla(p, function, normal(4, 5), normal(4), np.int32([9, -2]))


@case
def xla_products(p: Program) -> None:
    """XLA's products, and convolutions and pooling with their channels first."""
    dot = xla_data_pb2.DotDimensionNumbers(
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[2],
        lhs_contracting_dimensions=[3, 0],
        rhs_contracting_dimensions=[0, 3],
    )

    def layout(spatial: list[int]) -> Any:
        return xla_data_pb2.ConvolutionDimensionNumbers(
            input_feature_dimension=1,
            input_spatial_dimensions=spatial,
            kernel_input_feature_dimension=1,
            kernel_spatial_dimensions=spatial,
            output_batch_dimension=1,
            output_spatial_dimensions=spatial[::-1],
        )

    def function(x: Any, y: Any, kernel: Any) -> Any:
        hwio = tf.transpose(tf.tile(kernel, [1, 2, 1, 1]), [2, 3, 1, 0])
        features = tf.nn.conv2d(x, hwio, [1, 1, 2, 1], [[0, 0], [0, 0], [1, 2], [0, 1]], "NCHW")
        pooled = tf.nn.max_pool2d(features, [2, 3], [1, 2], "SAME", "NCHW")
        pooled = tf.nn.avg_pool2d(pooled, [2, 1], 1, "VALID", "NCHW")
        return [
            xla.dot_general(x, y, dot),
            gen_xla_ops.xla_einsum(x[0, 0], y[:, 0, :, 0], "ab,bc->ac"),
            xla.conv(x, kernel, [2, 1], [[1, -1], [2, 0]], [1, 2], [2, 1], layout([2, 3]), 2),
            xla.conv(x[:, :2, 0], kernel[:, :, 0], [2], [[1, 1]], [1], [1], layout([2])),
            pooled,
            *tf.gradients(tf.sin(pooled), [x, kernel]),
        ]

    same_as_xla(p, function, normal(2, 4, 7, 6), normal(6, 3, 4, 2), normal(6, 2, 3, 2))


@case
def kernels_that_only_xla_has(p: Program) -> None:
    """Dilated convolutions with their gradients, and ops that a CPU lacks in bfloat16."""

    def function(x: Any, kernel: Any) -> Any:
        window = {"strides": [1, 1, 1, 1], "padding": "SAME"}
        first = {"data_format": "NCHW", "dilations": [1, 1, 3, 2]}
        volume = {"strides": [1] * 5, "padding": "VALID", "dilations": [1, 1, 2, 2, 1]}
        results = []
        for y in (
            raw.Conv2D(input=x, filter=kernel, dilations=[1, 2, 3, 1], **window),
            raw.Conv2D(input=tf.transpose(x, [0, 3, 1, 2]), filter=kernel, **first, **window),
            raw.DepthwiseConv2dNative(input=x, filter=kernel, dilations=[1, 2, 2, 1], **window),
            raw.Conv3D(input=x[None], filter=kernel[None], **volume),
        ):
            results += [y, *tf.gradients(tf.sin(y), [x, kernel])]
        narrow = tf.cast(3 * x[0, 0, :, 0], tf.bfloat16)
        return [*results, tf.cast(raw.Diag(diagonal=raw.Rint(x=narrow)), tf.float32)]

    p.keys["atol"] = 1e-4
    same_as_xla(p, function, normal(2, 7, 6, 2), normal(3, 2, 2, 3))


if __name__ == "__main__":
    write_group("unrolling")
