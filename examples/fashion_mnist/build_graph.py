"""Writes graph.pb, a TPU program that trains a small CNN on Fashion-MNIST and then tests it.

Stock TensorFlow builds the graph on any machine, but needs a TPU to run it. softpod does not:

    softpod run graph.pb --init init --fetch loss --steps 1500 --final accuracy
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.dtensor.python import gen_dtensor_ops
from tensorflow.python.compiler.xla.experimental import xla_sharding

ops, tpu = tf.raw_ops, tf.compat.v1.tpu

DATA = "/usr/share/datasets/fashion-mnist"
REPLICAS, CORES_PER_REPLICA = 4, 2
BATCH, STEPS, PEAK_RATE = 30, 1500, 0.005  # 4 replicas x 30 images x 1,500 steps: three epochs.
TEST_BATCH, TEST_IMAGES = 250, 10_000
SHAPES = {
    "conv1": (3, 3, 1, 16),
    "conv1_bias": (16,),
    "conv2": (3, 3, 16, 32),
    "conv2_bias": (32,),
    "hidden": (7 * 7 * 32, 128),  # Each core of a replica holds half of these columns.
    "hidden_bias": (128,),
    "output": (128, 10),
    "output_bias": (10,),
}
BY_COLUMNS = xla_sharding.Sharding.tile(np.arange(CORES_PER_REPLICA).reshape(1, -1))

Weights = dict[str, tf.Tensor]


def logits(w: Weights, images: tf.Tensor) -> tf.Tensor:
    x = tf.cast(images, tf.float32) / 255
    for layer in ("conv1", "conv2"):
        x = tf.nn.bias_add(tf.nn.conv2d(x, w[layer], 1, "SAME"), w[f"{layer}_bias"])
        x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")
    x = tf.reshape(x, [x.shape[0], -1])
    x = tf.nn.relu(tf.nn.bias_add(x @ w["hidden"], w["hidden_bias"]))
    return tf.nn.bias_add(x @ w["output"], w["output_bias"])


# ---- Input: a MultiDeviceIterator deals batches to the replicas in turn ----


def batches(split: str, size: int) -> tf.data.Dataset:
    def records(kind: str, record_bytes: int, header_bytes: int) -> tf.data.Dataset:
        path = f"{DATA}/{split}-{kind}-ubyte.gz"
        return tf.data.FixedLengthRecordDataset(
            path, record_bytes, header_bytes, compression_type="GZIP"
        )

    def decode(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images, labels = tf.io.decode_raw(images, tf.uint8), tf.io.decode_raw(labels, tf.uint8)
        return tf.reshape(images, [size, 28, 28, 1]), tf.cast(tf.reshape(labels, [size]), tf.int32)

    data = tf.data.Dataset.zip(records("images-idx3", 28 * 28, 16), records("labels-idx1", 1, 8))
    if split == "train":
        data = data.shuffle(10_000, seed=1).repeat()
    return data.batch(size, drop_remainder=True).map(decode)


def deal(name: str, data: tf.data.Dataset) -> Callable[[], list[list[tf.Tensor]]]:
    """Returns a function that takes the next [images, labels] of every shard."""
    structure = {
        "output_types": [spec.dtype for spec in data.element_spec],
        "output_shapes": [spec.shape for spec in data.element_spec],
    }
    devices = [f"/device:TPU:{replica * CORES_PER_REPLICA}" for replica in range(REPLICAS)]
    iterator = ops.MultiDeviceIterator(devices=devices, shared_name=name, container="", **structure)
    start = ops.MultiDeviceIteratorInit(
        dataset=tf.data.experimental.to_variant(data),
        multi_device_iterator=iterator,
        max_buffer_size=2,
    )
    incarnation = tf.Variable(start, name=f"{name}_incarnation")
    return lambda: [
        ops.MultiDeviceIteratorGetNextFromShard(
            multi_device_iterator=iterator, shard_num=shard, incarnation_id=incarnation, **structure
        )
        for shard in range(REPLICAS)
    ]


# ---- Variables: TPUPartitionedInputV2 joins a replica's tiles into one handle ----


def place(name: str, value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Makes a variable. Returns its handle for the replicas and its value on the host."""
    if value.shape != SHAPES["hidden"]:
        shared = tf.Variable(value, name=name)
        return shared.handle, shared.read_value()

    tiles, handles = tf.split(value, CORES_PER_REPLICA, axis=1), []
    for replica in range(REPLICAS):
        parts = [tf.Variable(t, name=f"{name}_{replica}_{core}") for core, t in enumerate(tiles)]
        whole = ops.TPUPartitionedInputV2(
            inputs=[part.handle for part in parts], partition_dims=[1, CORES_PER_REPLICA]
        )
        handles.append(BY_COLUMNS.apply_to_tensor(whole))
    return ops.TPUReplicatedInput(inputs=handles, is_mirrored_variable=True), tf.concat(parts, 1)


def initial_value(shape: tuple[int, ...], seed: int) -> tf.Tensor:
    if len(shape) == 1:
        return tf.zeros(shape)
    limit = math.sqrt(6 / math.prod(shape[:-1]))
    return tf.random.stateless_uniform(shape, [seed, 0], -limit, limit)


# ---- Training: tpu.replicate gives each replica its batch through TPUReplicatedInput ----


def device_assignment() -> tf.tpu.experimental.DeviceAssignment:
    """Each replica on the two cores of one chip, as on a v3-8."""
    cores = [[x, y, 0, core] for y, x, core in np.ndindex(2, 2, 2)]
    topology = tf.tpu.experimental.Topology(mesh_shape=[2, 2, 1, 2], device_coordinates=[cores])
    return tf.tpu.experimental.DeviceAssignment.build(topology, [1, 1, 1, 2], num_replicas=REPLICAS)


def train(handles: Weights) -> tf.Tensor:
    """One step of Adam on all the replicas. Returns the mean loss."""
    step = tf.Variable(0.0, name="step")
    moments = {
        name: [place(f"{name}_{moment}", tf.zeros(shape))[0] for moment in "mv"]
        for name, shape in SHAPES.items()
    }

    def replica_step(images: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor | tf.Operation]:
        w = {name: ops.ReadVariableOp(resource=h, dtype=tf.float32) for name, h in handles.items()}
        w["hidden"] = BY_COLUMNS.apply_to_tensor(w["hidden"], use_sharding_op=True)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits(w, images))
        loss = tf.reduce_mean(losses) / REPLICAS
        gradients = tf.gradients(loss, list(w.values()))

        t = step.assign_add(1.0).read_value()
        adam = {
            "lr": PEAK_RATE * tf.maximum(1 - t / STEPS, 0),
            "beta1": 0.9,
            "beta2": 0.999,
            "beta1_power": 0.9**t,
            "beta2_power": 0.999**t,
            "epsilon": 1e-7,
        }
        updates = []
        for (name, (m, v)), gradient in zip(moments.items(), gradients, strict=True):
            total = tpu.cross_replica_sum(gradient)
            updates.append(ops.ResourceApplyAdam(var=handles[name], m=m, v=v, grad=total, **adam))
        return [tpu.cross_replica_sum(loss), *updates]

    inputs = deal("train", batches("train", BATCH))()
    return tpu.replicate(replica_step, inputs, device_assignment=device_assignment())[0][0]


# ---- Serving: TPUOrdinalSelector sends each request to a free core ----


def evaluate(weights: Weights) -> tf.Tensor:
    """Classifies the test images, four requests at a time. Returns the accuracy."""

    def classify(images: tf.Tensor) -> tf.Tensor:
        return tpu.rewrite(lambda x: tf.argmax(logits(weights, x), 1, tf.int32), [images])

    request = tf.TensorSpec([TEST_BATCH, 28, 28, 1], tf.uint8)
    function = tf.function(classify, autograph=False).get_concrete_function(request)
    next_requests = deal("test", batches("t10k", TEST_BATCH))

    def serve(seen: tf.Tensor, correct: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for images, labels in next_requests():
            (classes,) = ops.TPUPartitionedCall(
                args=[images, *function.captured_inputs],
                device_ordinal=ops.TPUOrdinalSelector(),
                Tout=[tf.int32],
                f=function,
            )
            correct += tf.reduce_sum(tf.cast(tf.equal(classes, labels), tf.int32))
        return seen + REPLICAS * TEST_BATCH, correct

    _, correct = tf.while_loop(lambda seen, _: seen < TEST_IMAGES, serve, (0, 0))
    return correct / TEST_IMAGES


def main() -> None:
    with tf.Graph().as_default() as graph:
        with tf.device("/device:TPU_SYSTEM:0"):
            system = gen_dtensor_ops.configure_and_initialize_global_tpu()
        handles, weights = {}, {}
        for seed, (name, shape) in enumerate(SHAPES.items()):
            handles[name], weights[name] = place(name, initial_value(shape, seed))
        tf.identity(train(handles), "loss")
        tf.identity(evaluate(weights), "accuracy")
        tf.group(system, *[v.initializer for v in tf.compat.v1.global_variables()], name="init")

    graph_def = graph.as_graph_def()
    graph_def.ClearField("debug_info")  # It holds this machine's paths.
    Path(__file__).with_name("graph.pb").write_bytes(
        graph_def.SerializeToString(deterministic=True)
    )


if __name__ == "__main__":
    main()
