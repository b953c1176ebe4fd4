"""Write the group `plumbing`: ops that only pass values on or choose a branch.

python plumbing.py [NAME...]
"""

from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, normal, replicate, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.python.framework import op_def_library

v1, raw = tf.compat.v1, tf.raw_ops


def from_tensorflow(function: Any, x: Any, *, compiled: bool) -> Any:
    with tf.Graph().as_default(), v1.Session() as session:
        traced = tf.function(function, autograph=False, jit_compile=compiled)
        return session.run(traced(tf.constant(x)))


def check(p: Program, function: Any, x: Any, *, on_host: bool = True) -> None:
    """In a cluster, against XLA; and on the host, against TensorFlow's own kernels."""
    p.expect(replicate(function, [[p.feed(x)]])[0], from_tensorflow(function, x, compiled=True))
    if on_host:
        p.expect(function(p.feed(x)), from_tensorflow(function, x, compiled=False))


@case
def identities(p: Program) -> None:
    """Each kind of identity hands on its values, in their order."""

    def forward(x: Any) -> Any:
        a, b = raw.IdentityN(input=[raw.Snapshot(input=x), -2 * raw.StopGradient(input=x)])
        a = op_def_library.apply_op("_EagerConst", name="eager", input=a)
        return tf.stack([raw.PreventGradient(input=a), b])

    def lists(x: Any) -> Any:
        pair = op_def_library.apply_op(
            "_ArrayToList", name="list", input=[x, 3 * x], out_types=[tf.float32] * 2
        )
        pair = op_def_library.apply_op("_ListToArray", name="array", input=pair, T=tf.float32, N=2)
        return tf.stack(pair)

    def barrier(x: Any) -> Any:
        return tf.stack(xla.xla_optimization_barrier([x, x + 1]))

    check(p, forward, normal(2, 3))
    check(p, lists, normal(3))
    check(p, barrier, normal(4), on_host=False)


@case
def choices(p: Program) -> None:
    """ToBool, StatelessCase, DeviceIndex and the choice of a random algorithm."""

    def truth(x: Any) -> Any:
        return tf.stack([raw.ToBool(input=y) for y in (x[0], x[1], x[:1], x[:0])])

    def branch(i: Any) -> Any:
        branches = [
            tf.function(lambda x, k=k: x + k).get_concrete_function(tf.TensorSpec([], tf.int32))
            for k in (10, 20, 30)
        ]
        for function in branches:
            function.add_to_graph(v1.get_default_graph())
        return raw.StatelessCase(branch_index=i, input=[i], Tout=[tf.int32], branches=branches)[0]

    def device(i: Any) -> Any:
        return i + raw.DeviceIndex(device_names=["GPU", "CPU", "TPU"])

    def algorithm(i: Any) -> Any:
        return i + raw.StatelessRandomGetAlg()

    check(p, truth, np.float32([0, 2]))
    for index in (1, -1, 7):
        check(p, branch, np.int32(index))
    check(p, device, np.int32(0))
    zero = np.int32(0)
    p.expect(algorithm(p.feed(zero)), from_tensorflow(algorithm, zero, compiled=False))


@case
def ahead_of_time_handle(p: Program) -> None:
    """_XlaAotOnlyVarHandleOp names a variable as VarHandleOp does."""
    x = normal(3)
    names = {"dtype": tf.float32, "shape": [3], "container": "", "shared_name": "v"}
    p.init(raw.AssignVariableOp(resource=raw.VarHandleOp(**names), value=p.feed(x)))
    handle = op_def_library.apply_op("_XlaAotOnlyVarHandleOp", name="aot", debug_name="", **names)
    p.expect(raw.ReadVariableOp(resource=handle, dtype=tf.float32), x)


if __name__ == "__main__":
    write_group("plumbing")
