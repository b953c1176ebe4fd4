"""TensorFlow as a peer. Modes: plain, frozen (constant weights), xla, mirrored."""

import contextlib
from pathlib import Path

import peer
import tensorflow as tf
from ops_tf import Ops, train_step
from workloads import Tensor, Workload


def all_sum(tensors: list[Tensor]) -> list[Tensor]:
    return list(tf.distribute.get_replica_context().all_reduce("SUM", tensors))


def mirror(replicas: int) -> tf.distribute.Strategy:
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * replicas
    )
    devices = [f"CPU:{i}" for i in range(replicas)]
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())


def trace_training(work: Workload, mode: str) -> tuple[Tensor, peer.Runner]:
    """The traced step, and a runner for it."""
    strategy = mirror(work.cores) if mode == "mirrored" else None
    initial, batch = work.variables(peer.load("weights")), peer.load("batch")
    with strategy.scope() if strategy else contextlib.nullcontext():
        variables = {name: tf.Variable(value) for name, value in initial.items()}

    def step(x: Tensor, y: Tensor) -> Tensor:
        handles = {name: v.handle for name, v in variables.items()}
        w = {name: tf.convert_to_tensor(variables[name]) for name in work.shapes}
        return train_step(work, Ops(work.cores, all_sum) if strategy else Ops(), handles, w, x, y)

    if strategy:
        shards = [tf.split(batch[name], work.cores) for name in "xy"]
        args = strategy.experimental_distribute_values_from_function(
            lambda replica: tuple(s[replica.replica_id_in_sync_group] for s in shards)
        )

        def whole() -> Tensor:
            return tf.concat(strategy.experimental_local_results(strategy.run(step, args)), 0)
    else:
        # Variables, so that nothing computed from the batch is folded into a constant.
        x, y = (tf.Variable(batch[name]) for name in "xy")

        def whole() -> Tensor:
            return step(x.value(), y.value())

    traced = tf.function(whole, autograph=False, jit_compile=mode == "xla").get_concrete_function()
    return traced, peer.Runner(lambda: [v.assign(initial[n]) for n, v in variables.items()], traced)


def trace_serving(work: Workload, mode: str) -> tuple[Tensor, peer.Runner]:
    """The traced model, and a runner for it."""
    weights, x = peer.load("weights"), peer.load("batch")["x"]

    def answer(x: Tensor) -> Tensor:
        return work.model(Ops(), held or {name: tf.constant(v) for name, v in weights.items()}, x)

    held = {} if mode == "frozen" else {name: tf.Variable(v) for name, v in weights.items()}
    function = tf.function(answer, autograph=False, jit_compile=mode == "xla")
    traced = function.get_concrete_function(tf.TensorSpec(x.shape, x.dtype))
    return traced, peer.server(work, lambda x: traced(tf.constant(x)))


def run_input_graph() -> peer.Runner:
    """The very graph that softpod gets."""
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(
            tf.compat.v1.GraphDef.FromString(Path("model.pb").read_bytes()), name=""
        )
    session = tf.compat.v1.Session(
        graph=graph, config=tf.compat.v1.ConfigProto(device_count={"CPU": 2})
    )
    session.run("init")
    return peer.Runner(lambda: session.run("init"), session.make_callable("result:0"))


def make(work: Workload, mode: str) -> peer.Runner:
    if work.kind == "input":
        return run_input_graph()
    return (trace_training if work.kind == "train" else trace_serving)(work, mode)[1]


if __name__ == "__main__":
    peer.main(make, tf.__version__)
