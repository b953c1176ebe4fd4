"""Has TensorFlow write the model in tasks/, and read the checkpoint that two hosts make of it.

Run it with TensorFlow 2.19:
    python tests/data/make_tasks.py                  writes the model
    python tests/data/make_tasks.py build/softpod    checks that TensorFlow reads the shards

The model has two tasks of two cores each. Its files are named gs://data/NAME.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.dtensor.python import gen_dtensor_ops
from tensorflow.python.data.experimental.ops import distribute
from tensorflow.python.data.ops import multi_device_iterator_ops
from tensorflow.python.tpu import tpu, tpu_replication
from tensorflow.python.tpu.ops import tpu_ops

v1 = tf.compat.v1

MODEL = Path(__file__).resolve().parent / "tasks/two_tasks.meta"
TASKS = ["/job:worker/replica:0/task:0", "/job:worker/replica:0/task:1"]
CPUS = [f"{task}/device:CPU:0" for task in TASKS]
WIDTH = 16384  # Floats in a record, and in a row of a variable.


def records(name: str) -> Any:
    dataset = tf.data.FixedLengthRecordDataset(f"gs://data/{name}", 4 * WIDTH)
    return dataset.map(lambda record: tf.reshape(tf.io.decode_raw(record, tf.float32), [WIDTH]))


def add_system() -> None:
    for k, task in enumerate(TASKS):
        with tf.device(f"{task}/device:TPU_SYSTEM:0"):
            gen_dtensor_ops.configure_and_initialize_global_tpu(name=f"ids{k}")
    tf.raw_ops.ConfigureDistributedTPU(name="topology")
    tf.raw_ops.ShutdownDistributedTPU(name="shutdown")


def add_dealt_input() -> None:
    """Task k deals the records of part-k to its cores. `firsts` has each replica's first number."""
    batches, starts = [], []
    for k, task in enumerate(TASKS):
        with tf.device(CPUS[k]):
            devices = [f"{task}/device:TPU:{i}" for i in range(2)]
            iterator = multi_device_iterator_ops.MultiDeviceIterator(
                records(f"part-{k}"), devices, source_device=CPUS[k]
            )
        starts.append(iterator.initializer)
        batches += [-batch for batch in iterator.get_next()]
    tf.group(starts, name="start_dealing")
    outputs = tpu.replicate(lambda x: -x[0], [[batch] for batch in batches])
    tf.stack([output[0] for output in outputs], name="firsts")


def add_infeed() -> None:
    """As above, through queues. `outfed` has ten times each first number, plus one."""
    enqueues, dequeues, starts = [], [], []
    for k in range(2):
        with tf.device(CPUS[k]):
            iterator = v1.data.make_initializable_iterator(records(f"part-{k}"))
            starts.append(iterator.initializer)
            for ordinal in range(2):
                with tf.control_dependencies(enqueues[2 * k :]):
                    batch = iterator.get_next()
                enqueues.append(tpu_ops.infeed_enqueue(batch, [WIDTH], device_ordinal=ordinal))
                dequeues.append(tpu_ops.outfeed_dequeue(tf.float32, [], device_ordinal=ordinal))

    def replica() -> Any:
        first = 10 * tpu_ops.infeed_dequeue(tf.float32, [WIDTH])[0]
        return tpu_ops.outfeed_enqueue(tpu_replication.outside_compilation(lambda x: x + 1, first))

    tf.group(starts, name="start_infeed")
    tf.group(enqueues, name="enqueue")
    tf.group(tpu.replicate(replica, [[]] * 4), name="launch")
    tf.stack(dequeues, name="outfed")


def add_copied_input() -> None:
    """A dataset is copied to each task, as by a strategy. `copied` has the first numbers."""
    firsts, starts = [], []
    for k, copy in enumerate(distribute.replicate(records("own").shuffle(1), CPUS).values()):
        with tf.device(CPUS[k]):
            iterator = v1.data.make_initializable_iterator(copy.prefetch(1))
            starts.append(iterator.initializer)
            firsts.append(iterator.get_next()[0])
    tf.group(starts, name="start_copies")
    tf.stack(firsts, name="copied")


def add_captures() -> None:
    """A dataset on task 1 gives 3 * [10, 20], by a variable and a table on task 0."""
    with tf.device(CPUS[0]):
        scale = v1.Variable(3, dtype=tf.int64, collections=[], use_resource=True)
        pairs = tf.constant([0, 1], tf.int64), tf.constant([10, 20], tf.int64)
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), -1)
    with tf.device(CPUS[1]):
        dataset = tf.data.Dataset.range(2).map(lambda i: scale * table.lookup(i)).batch(2)
        iterator = v1.data.make_initializable_iterator(dataset)
    tf.group(scale.initializer, table.initializer, iterator.initializer, name="start_captures")
    tf.identity(iterator.get_next(), name="captured")


def add_functions() -> None:
    """Each gives the contents of the file `who` on task 1; `looped` does so twice."""

    def who() -> Any:
        return tf.io.read_file("gs://data/who")

    def append(i: Any, text: Any) -> Any:
        with tf.device(CPUS[1]):
            return i + 1, text + who()

    with tf.device(CPUS[1]):
        tf.identity(tf.function(who)(), name="called")
        iterator = v1.data.make_one_shot_iterator(tf.data.TextLineDataset("gs://data/who"))
        handle = iterator.string_handle()
    read = tf.function(tf.io.read_file).get_concrete_function(tf.TensorSpec([], tf.string))
    path = [tf.constant("gs://data/who")]
    tf.raw_ops.RemoteCall(target=CPUS[1], args=path, Tout=[tf.string], f=read, name="remote")
    tf.identity(tf.while_loop(lambda i, _: i < 2, append, [0, ""])[1], name="looped")
    tf.identity(v1.data.Iterator.from_string_handle(handle, tf.string).get_next(), name="handled")


def add_variables() -> Any:
    """`train` adds 1 to every variable. `a` starts at 1, `b` at 2, and `sliced` as a range."""
    variables = [v1.Variable(0.0, name="step", use_resource=True)]
    for k, name in enumerate("ab"):
        with tf.device(CPUS[k]):
            start = tf.fill([WIDTH], k + 1.0)
            variables.append(v1.Variable(start, name=name, use_resource=k == 0))
    with v1.device(lambda op: CPUS["part_1" in op.name]):
        variables += partitioned()
    tf.group([v.assign_add(tf.ones(v.shape)) for v in variables], name="train")
    tf.concat([tf.reshape(v, [-1]) for v in variables], 0, name="values")
    v1.variables_initializer(variables, name="init")
    return v1.train.Saver(variables, sharded=True)


def partitioned() -> Any:
    def rows(shape: Any, dtype: Any, partition_info: Any) -> Any:
        first = partition_info.var_offset[0] * WIDTH
        return tf.reshape(tf.range(first, first + WIDTH, dtype=dtype), shape)

    halves = v1.fixed_size_partitioner(2)
    return v1.get_variable("sliced", [2, WIDTH], initializer=rows, partitioner=halves)


def write() -> None:
    with tf.Graph().as_default():
        add_system()
        add_dealt_input()
        add_infeed()
        add_copied_input()
        add_captures()
        add_functions()
        saver = add_variables()
        model = v1.train.export_meta_graph(
            saver_def=saver.as_saver_def(), collection_list=[], strip_default_attrs=True
        )
    MODEL.parent.mkdir(exist_ok=True)
    MODEL.write_bytes(model.SerializeToString(deterministic=True))


def check(softpod: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--init", "init", "--target", "train", "--steps", "2", "--save", f"{folder}/model"]
        subprocess.run(["mpirun", "-np", "2", softpod, "run", MODEL, *flags], check=True)
        reader = tf.train.load_checkpoint(folder)
        for name, start in {"a": 1, "b": 2, "sliced": np.arange(2 * WIDTH)}.items():
            np.testing.assert_array_equal(reader.get_tensor(name).ravel(), start + 2)
    print("TensorFlow reads the checkpoint")


if __name__ == "__main__":
    if sys.argv[1:]:
        check(Path(sys.argv[1]))
    else:
        write()
