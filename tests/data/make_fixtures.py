"""Has TensorFlow write the files that the tests of the readers load.

Run it with TensorFlow 2.19: python tests/data/make_fixtures.py
The tests state the expected values themselves, so change both together.
"""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

v1 = tf.compat.v1

REAL_TYPES = [
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
]
STRINGS = [b"", b"a\0b", b"\xff" * 200]


def sample_tensors() -> dict[str, Any]:
    """A [2,3] tensor of each type, named after it."""
    counting = np.arange(1, 7).reshape(2, 3)
    tensors = {name: counting.astype(tf.as_dtype(name).as_numpy_dtype) for name in REAL_TYPES}
    tensors["bool"] = counting % 2 == 1
    tensors["complex64"] = (counting - 1j * counting).astype(np.complex64)
    tensors["string"] = np.array(STRINGS * 2, dtype=object).reshape(2, 3)
    return tensors


def write_graph(folder: Path) -> None:
    """One graph, with every kind of attribute, in both formats."""

    def branch(x: Any) -> Any:
        return tf.cond(x[0, 0] > 0, lambda: tf.nn.leaky_relu(x, 0.1), lambda: -x)

    with tf.Graph().as_default() as graph:
        for name, value in sample_tensors().items():
            tf.constant(value, name=name)
            tf.constant(value[0, 2], tf.as_dtype(name), shape=[2, 3], name=f"{name}_splat")
        for i, number in enumerate([np.inf, -np.inf, np.nan, -0.0, 1e-45, 3.4028235e38, 0.1]):
            tf.constant(number, tf.float32, name=f"edge_{i}")
        tf.function(branch, autograph=False)(v1.placeholder(tf.float32, [None, 2], name="x"))
    graph_def = graph.as_graph_def()
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    text = text_format.MessageToString(graph_def, as_one_line=True)
    (folder / "graph.pbtxt").write_text(text.replace("} node {", "}\nnode {") + "\n")


def save(prefix: Path, entries: list[tuple[str, str, Any]]) -> None:
    names, slices, tensors = zip(*entries, strict=True)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=tensors
    )


def write_checkpoints(folder: Path, scratch: Path) -> None:
    whole = [(name, "", value) for name, value in sample_tensors().items()]
    whole += [
        ("scalar", "", np.float32(2.5)),
        ("empty", "", np.zeros([0, 3], np.float32)),
        ("complex128", "", np.complex128(1j)),
    ]
    save(folder / "whole", whole)

    # Offsets from 64 on take two bytes in a slice's key, and from 8192 on three.
    grid = np.arange(70 * 3 * 2, dtype=np.int16).reshape(70, 3, 2)
    parts = [
        [
            ("grid", "70 3 2 0,65:0,1:-", grid[:65, :1]),
            ("grid", "70 3 2 65,5:-:-", grid[65:]),
            ("words", "3 0,1", STRINGS[:1]),
            ("partial", "10000 9000,2", np.array([7, 8], np.int16)),
        ],
        [("grid", "70 3 2 0,65:1,2:-", grid[:65, 1:]), ("words", "3 1,2", STRINGS[1:])],
    ]
    prefixes = [scratch / f"part{i}" for i in range(len(parts))]
    for prefix, part in zip(prefixes, parts, strict=True):
        save(prefix, part)
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=[str(prefix) for prefix in prefixes],
        destination_prefix=str(folder / "sliced"),
        delete_old_dirs=False,
    )
    tf.raw_ops.Save(filename=str(folder / "v1.ckpt"), tensor_names=["w"], data=[[1.0, 2.0]])


def write_records(folder: Path) -> None:
    for suffix, compression in [("", ""), (".gz", "GZIP"), (".zz", "ZLIB")]:
        with tf.io.TFRecordWriter(str(folder / f"strings.tfrecord{suffix}"), compression) as writer:
            for record in STRINGS:
                writer.write(record)


def write_tf2_model(folder: Path, asset: Path) -> None:
    module = tf.Module()
    module.weight = tf.Variable(3.0)
    module.words = tf.saved_model.Asset(str(asset))

    def serve(x: Any, bias: Any) -> dict[str, Any]:
        return {"y": x * module.weight + bias, "words": tf.io.read_file(module.words)}

    signature = tf.function(serve, [tf.TensorSpec([], tf.float32)] * 2, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=signature)
    (folder / "fingerprint.pb").unlink()


def write_tf1_model(folder: Path, asset: Path) -> None:
    """A text SavedModel of two meta graphs, and one of them as a .meta file."""
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.Variable(3.0, name="weight", use_resource=False)
        session.run(weight.initializer)
        x = v1.placeholder(tf.float32, name="x")
        signatures = {"predict": v1.saved_model.predict_signature_def({"x": x}, {"y": x * weight})}
        saver = v1.train.Saver()
        v1.train.export_meta_graph(str(folder.parent / "model.meta"), saver_def=saver.saver_def)
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["train"],
            assets_collection=[tf.constant(str(asset), name="words")],
            main_op=tf.no_op(name="start"),
            saver=saver,
        )
        builder.add_meta_graph(["tpu", "serve"], signatures, saver=saver, strip_default_attrs=True)
        builder.save(as_text=True)


def main() -> None:
    data = Path(__file__).resolve().parent
    folders = [data / name for name in ("models", "checkpoints", "records")]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    models, checkpoints, records = folders

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # A graph records its asset's path, which should not name this machine.
        asset = Path("words.txt")
        asset.write_text("pod\n")
        write_graph(models)
        write_checkpoints(checkpoints, Path(scratch))
        write_records(records)
        write_tf2_model(models / "tf2", asset)
        write_tf1_model(models / "tf1", asset)


if __name__ == "__main__":
    main()
