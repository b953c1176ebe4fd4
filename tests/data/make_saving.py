"""Has TensorFlow write the models in saving/, and read the checkpoints that softpod makes of them.

Run it with TensorFlow 2.19:
    python tests/data/make_saving.py                  writes the models
    python tests/data/make_saving.py build/softpod    checks that TensorFlow reads softpod's files
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

FOLDER = Path(__file__).resolve().parent / "saving"
TWO_CPUS = v1.ConfigProto(device_count={"CPU": 2})
TYPES = ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float64", "complex64"]
MANY = 3000  # Enough names for an index of several blocks.


def build_tf1(*, sharded: bool, width: int) -> Any:
    """`train` adds 1 to `step`, `wide` and `sliced`; `gap` is 0 while they agree."""
    step = v1.Variable(0.0, name="step", use_resource=False)
    v1.Variable([b"", b"a\0b", b"\xff" * 200], name="words", use_resource=True)
    for name in TYPES:
        v1.Variable(tf.cast([[0, 1, 2], [3, 4, 5]], name), name=name, use_resource=True)
    with tf.device("/cpu:1"):
        wide = v1.Variable(tf.zeros([width]), name="wide", use_resource=True)
    start = np.arange(15, dtype=np.float32).reshape(5, 3)
    sliced = v1.get_variable(
        "sliced",
        initializer=tf.constant(start),
        partitioner=v1.fixed_size_partitioner(2),
    )
    updates = [v.assign_add(tf.ones(v.shape)) for v in [step, wide, *sliced]]
    tf.group(updates, name="train")
    gaps = [tf.reduce_max(abs(x - step)) for x in (wide, tf.convert_to_tensor(sliced) - start)]
    tf.add(*gaps, name="gap")
    v1.global_variables_initializer()
    return v1.train.Saver(sharded=sharded)


def write_tf1(name: str, *, sharded: bool, width: int) -> None:
    with tf.Graph().as_default(), v1.Session(config=TWO_CPUS) as session:
        saver = build_tf1(sharded=sharded, width=width)
        meta = saver.export_meta_graph()
        meta.ClearField("meta_info_def")
        (FOLDER / f"{name}.meta").write_bytes(meta.SerializeToString())
        if not sharded:
            for op in ("init", "train", "train"):
                session.run(op)
            saver.save(session, f"{FOLDER}/two_steps", write_meta_graph=False, write_state=False)


def counter() -> Any:
    module = tf.train.Checkpoint(total=tf.Variable([1.0, 2.0]), label=tf.Variable("counter"))

    def add(x: Any) -> dict[str, Any]:
        return {"total": module.total.assign_add(x)}

    module.add = tf.function(add, input_signature=[tf.TensorSpec([2])])
    return module


def write_epoch() -> None:
    """Each `element` is the next of 1 to 4, and is added to `sum`."""
    with tf.Graph().as_default() as graph:
        end = v1.placeholder_with_default(np.int64(5), [], name="end")
        iterator = v1.data.make_initializable_iterator(tf.data.Dataset.range(1, end))
        total = v1.Variable(np.int64(0), name="total", use_resource=True)
        element = iterator.get_next()
        with tf.control_dependencies([total.assign_add(element)]):
            tf.identity(element, name="element")
        tf.identity(total, name="sum")
        tf.group(total.initializer, iterator.initializer, name="init")
    (FOLDER / "epoch.pb").write_bytes(graph.as_graph_def().SerializeToString())


def write() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_tf1("single", sharded=False, width=4)
    write_tf1("sharded", sharded=True, width=1 << 16)
    write_epoch()
    module = counter()
    tf.saved_model.save(module, FOLDER / "counter", signatures=module.add)
    (FOLDER / "counter/fingerprint.pb").unlink()


def check(softpod: str, scratch: Path) -> None:
    def save(model: Path, *flags: str) -> str:
        folder = scratch / f"é {model.stem}"
        command = [softpod, "run", str(model), f"--save={folder}/model.ckpt", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return str(tf.train.latest_checkpoint(str(folder)))

    want = tf.train.load_checkpoint(f"{FOLDER}/two_steps")
    for name in ("single", "sharded"):
        model = FOLDER / f"{name}.meta"
        prefix = save(model, "--init=init", "--target=train", "--steps=2", "--save-every=1")
        got = tf.train.load_checkpoint(prefix)
        assert got.get_variable_to_dtype_map() == want.get_variable_to_dtype_map()
        for key in want.get_variable_to_dtype_map().keys() - {"wide"}:
            np.testing.assert_array_equal(got.get_tensor(key), want.get_tensor(key))
        with tf.Graph().as_default(), v1.Session(config=TWO_CPUS) as session:
            v1.train.import_meta_graph(str(model)).restore(session, prefix)
            assert session.run(["step:0", "gap:0"]) == [2, 0]

    module = counter()
    module.restore(save(FOLDER / "counter", "--feed=x=[10,20]", "--steps=3")).assert_consumed()
    assert module.total.numpy().tolist() == [31, 62]

    with tf.Graph().as_default() as graph:
        for i in range(MANY):
            value = tf.constant(i)
            name = f"a/long/name/for/variable_{i}"
            handle = tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name=name)
            v1.add_to_collection("set", tf.raw_ops.AssignVariableOp(resource=handle, value=value))
        tf.group(v1.get_collection("set"), name="init")
    (scratch / "many.pb").write_bytes(graph.as_graph_def().SerializeToString())
    got = tf.train.load_checkpoint(save(scratch / "many.pb", "--init=init"))
    assert all(got.get_tensor(f"a/long/name/for/variable_{i}") == i for i in range(MANY))
    print("TensorFlow read every checkpoint")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        write()
    else:
        with tempfile.TemporaryDirectory() as temporary:
            check(sys.argv[1], Path(temporary))
