"""Write each workload as a program for softpod. Every writer returns what follows `softpod run`."""

import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf
from ops_tf import Ops, train_step
from tensorflow.core.protobuf.tpu import topology_pb2
from tensorflow.python.compiler.xla.experimental import xla_sharding
from workloads import CLASSES, PIXELS, RECORDS, SHARD_BATCH, Array, Tensor, Weights, Workload

v1, raw = tf.compat.v1, tf.raw_ops
GRAPH_ARGS = ["model.pb", "--init", "init", "--fetch", "result"]


def save_graph() -> None:
    Path("model.pb").write_bytes(v1.get_default_graph().as_graph_def().SerializeToString())


def variable(name: str, value: Tensor) -> Tensor:
    """A handle whose variable `init` sets to `value`."""
    name += "_variable"
    handle = raw.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=name, name=name)
    v1.add_to_collection("init", raw.AssignVariableOp(resource=handle, value=value))
    return handle


def read(handle: Tensor, dtype: tf.DType = tf.float32) -> Tensor:
    return raw.ReadVariableOp(resource=handle, dtype=dtype)


def data_parallel(work: Workload, fed: Weights, x: Tensor, y: Tensor) -> Tensor:
    handles = {name: variable(name, value) for name, value in fed.items()}
    o = Ops(work.cores, lambda tensors: [v1.tpu.cross_replica_sum(t) for t in tensors])

    def step(x: Tensor, y: Tensor) -> Tensor:
        return train_step(
            work, o, handles, {name: read(handles[name]) for name in work.shapes}, x, y
        )

    shards = [
        list(pair) for pair in zip(tf.split(x, work.cores), tf.split(y, work.cores), strict=True)
    ]
    return tf.concat([outputs[0] for outputs in v1.tpu.replicate(step, shards)], 0)


def model_parallel(work: Workload, fed: Weights, x: Tensor, y: Tensor) -> Tensor:
    """One replica on all the cores. Each core has a variable for its part of every weight."""

    def mark(name: str, tensor: Tensor, rank: int) -> Tensor:
        sharding = xla_sharding.Sharding.replicate()
        if name in work.split:
            sharding = xla_sharding.Sharding.tile(np.arange(work.cores).reshape(tiles(name, rank)))
        return sharding.apply_to_tensor(tensor, use_sharding_op=tensor.dtype != tf.resource)

    def tiles(name: str, rank: int) -> list[int]:
        return [work.cores if axis == work.split[name] else 1 for axis in range(rank)]

    handles = {}
    for name, value in fed.items():
        cut, rank = name in work.split, value.shape.rank
        parts = tf.split(value, work.cores, work.split[name]) if cut else [value] * work.cores
        inputs = [variable(f"{name}_{core}", part) for core, part in enumerate(parts)]
        whole = raw.TPUPartitionedInputV2(
            inputs=inputs, partition_dims=tiles(name, rank) if cut else []
        )
        handles[name] = mark(name, whole, rank)

    def step(x: Tensor, y: Tensor) -> Tensor:
        w = {n: mark(n, read(handles[n]), len(shape)) for n, shape in work.shapes.items()}
        return train_step(work, Ops(), handles, w, x, y)

    places = [[0, 0, 0, core] for core in range(work.cores)]
    system = topology_pb2.TopologyProto(
        mesh_shape=[1, 1, 1, work.cores],
        num_tasks=1,
        num_tpu_devices_per_task=work.cores,
        device_coordinates=itertools.chain(*places),
    )
    topology = tf.tpu.experimental.Topology(system.SerializeToString())
    assignment = tf.tpu.experimental.DeviceAssignment(topology, [places])
    options = tf.tpu.XLAOptions(use_spmd_for_xla_partitioning=True)
    return v1.tpu.rewrite(step, [x, y], device_assignment=assignment, xla_options=options)[0]


def training_graph(work: Workload, feeds: Weights) -> None:
    """It holds no values: `init` takes the variables' as feeds, and `result` the batch."""
    with tf.Graph().as_default():
        fed = {name: v1.placeholder(a.dtype, a.shape, name) for name, a in feeds.items()}
        x, y = fed.pop("x"), fed.pop("y")
        v1.tpu.initialize_system()
        tf.identity((model_parallel if work.split else data_parallel)(work, fed, x, y), "result")
        tf.group(v1.get_collection("init"), name="init")
        save_graph()


def training(work: Workload, weights: Weights, batch: Weights) -> list[str]:
    feeds = work.variables(weights) | batch
    np.savez("feeds.npz", **feeds)
    training_graph(work, feeds)
    return [
        "model.pb",
        "--init",
        "ConfigureDistributedTPU",
        *GRAPH_ARGS[1:],
        "--feeds",
        "feeds.npz",
    ]


def serving(work: Workload, weights: Weights, x: Array, result: Array) -> list[str]:
    """A SavedModel whose host part varies the request, calls the TPU and adds up the answers."""
    root, spec = tf.Module(), tf.TensorSpec(x.shape, x.dtype, "x")
    root.weights = {name: tf.Variable(value, name=name) for name, value in weights.items()}
    root.count = tf.Variable(tf.zeros((), x.dtype), name="count")
    root.total = tf.Variable(np.zeros_like(result), name="total")

    def on_tpu(x: Tensor) -> Tensor:
        return v1.tpu.rewrite(lambda x: work.model(Ops(), dict(root.weights), x), [x])

    def serve(x: Tensor) -> dict[str, Tensor]:
        body = root.on_tpu.get_concrete_function(spec)
        body.add_to_graph(v1.get_default_graph())
        (answer,) = raw.TPUPartitionedCall(
            args=[work.vary(x, root.count.assign_add(1)), *body.captured_inputs],
            device_ordinal=raw.TPUOrdinalSelector(),
            Tout=[tf.float32],
            f=body,
        )
        return {"result": root.total.assign_add(answer)}

    root.on_tpu = tf.function(on_tpu, autograph=False)
    signature = tf.function(serve, input_signature=[spec], autograph=False)
    tf.saved_model.save(root, "model", signatures=signature)
    return ["model", "--tags", "serve", "--signature", "serving_default", "--feeds", "batch.npz"]


def pipeline() -> tuple[list[str], Array]:
    """Also returns one epoch's sum of the images in each class."""
    rng = np.random.default_rng(0)
    images, labels = (
        rng.integers(256, size=(RECORDS, PIXELS), dtype=np.uint8),
        rng.integers(CLASSES, size=RECORDS),
    )
    with tf.io.TFRecordWriter("records.tfrecord") as writer:
        for image, label in zip(images, labels, strict=True):
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(image.tobytes())
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())

    def decode(record: Tensor) -> tuple[Tensor, Tensor]:
        kinds = {
            "image": tf.io.FixedLenFeature((), tf.string),
            "label": tf.io.FixedLenFeature((), tf.int64),
        }
        fields = tf.io.parse_single_example(record, kinds)
        image = tf.reshape(tf.io.decode_raw(fields["image"], tf.uint8), [PIXELS])
        return tf.cast(image, tf.float32) / 255, fields["label"]

    with tf.Graph().as_default():
        data = tf.data.TFRecordDataset("records.tfrecord", buffer_size=1 << 18).map(decode)
        data = data.shuffle(1024, seed=1).repeat().batch(SHARD_BATCH, drop_remainder=True)
        options = tf.data.Options()  # TensorFlow is faster on small records with these off.
        options.autotune.enabled = options.experimental_optimization.map_parallelization = False
        data = data.with_options(options)
        types = {
            "output_types": [tf.float32, tf.int64],
            "output_shapes": [[SHARD_BATCH, PIXELS], [SHARD_BATCH]],
        }
        devices = [f"/job:localhost/replica:0/task:0/device:CPU:{i}" for i in range(2)]
        iterator = raw.MultiDeviceIterator(
            devices=devices, shared_name="iterator", container="", **types
        )
        incarnation = variable(
            "incarnation",
            raw.MultiDeviceIteratorInit(
                dataset=tf.data.experimental.to_variant(data),
                multi_device_iterator=iterator,
                max_buffer_size=2,
            ),
        )
        total = variable("total", tf.zeros((CLASSES, PIXELS)))
        shards = [
            raw.MultiDeviceIteratorGetNextFromShard(
                multi_device_iterator=iterator,
                shard_num=i,
                incarnation_id=read(incarnation, tf.int64),
                **types,
            )
            for i in range(2)
        ]
        sums = tf.add_n([tf.math.unsorted_segment_sum(x, y, CLASSES) for x, y in shards])
        with tf.control_dependencies([raw.AssignAddVariableOp(resource=total, value=sums)]):
            tf.identity(read(total), "result")
        tf.group(v1.get_collection("init"), name="init")
        save_graph()
    return GRAPH_ARGS, np.stack([images[labels == c].sum(0) / 255 for c in range(CLASSES)])
