"""What a script sees of gs://bucket. test_paths.py runs this where there is no network."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.summary.summary_iterator import summary_iterator

gfile = tf.io.gfile
BUCKET = Path(os.environ["BUCKET_FOLDER"])
INNER = Path(os.environ["INNER_FOLDER"])  # Serves gs://bucket/inner.


@pytest.fixture
def url(request):
    return f"gs://bucket/{request.node.name}"


@pytest.fixture
def folder(request):
    (BUCKET / request.node.name).mkdir()
    return BUCKET / request.node.name


def test_files_are_written_appended_and_read(url, folder):
    with gfile.GFile(f"{url}/no/folders/needed.txt", "w") as file:
        file.write("one\n")
    with gfile.GFile(f"{url}/no/folders/needed.txt", "a") as file:
        file.write("two\n")
        assert file.tell() == 8
    assert (folder / "no/folders/needed.txt").read_text() == "one\ntwo\n"
    with gfile.GFile(f"{url}/no/folders/needed.txt") as file:
        assert file.readlines() == ["one\n", "two\n"]
        file.seek(4)
        assert file.read() == "two\n"
    assert gfile.stat(f"{url}/no/folders/needed.txt").length == 8


def test_files_are_copied_renamed_and_removed(url, folder, tmp_path):
    (tmp_path / "a").write_text("text")
    gfile.copy(tmp_path / "a", f"{url}/a")
    gfile.copy(f"{url}/a", f"{url}/b")
    gfile.rename(f"{url}/b", f"{url}/deep/c")
    gfile.remove(f"{url}/a")
    assert sorted(p.name for p in folder.rglob("*")) == ["c", "deep"]
    assert gfile.isdir(f"{url}/deep") and not gfile.exists(f"{url}/deep/c/d")
    with pytest.raises(tf.errors.NotFoundError, match=f"{url}/a"):
        gfile.GFile(f"{url}/a").read()
    gfile.rmtree(url)
    assert not folder.exists()


def test_a_file_cannot_become_a_folder(url, folder):
    (folder / "file").touch()
    gfile.makedirs(url)
    with pytest.raises(tf.errors.FailedPreconditionError, match=f"{url}/file"):
        gfile.makedirs(f"{url}/file")


def test_listed_names_keep_their_form(url, folder):
    for name in ["a.txt", ".hidden", "sub/b.txt", "sub/c.bin", "[x]/d.txt"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    assert gfile.listdir(url) == gfile.listdir(f"{url}/") == [".hidden", "[x]/", "a.txt", "sub/"]
    assert gfile.listdir(f"{url}/[x]") == ["d.txt"]
    assert gfile.glob(f"{url}/*/*.txt") == [f"{url}/[x]/d.txt", f"{url}/sub/b.txt"]
    assert gfile.glob(f"{url}/.*") == [f"{url}/.hidden"]
    assert gfile.glob(f"{url}/absent/*") == []
    assert sum(len(files) for _, _, files in gfile.walk(url)) == 5


def test_datasets_read_paths_that_a_graph_builds(url):
    for shard in range(3):
        with tf.io.TFRecordWriter(f"{url}/{shard}.rec", "GZIP") as writer:
            writer.write(b"record %d" % shard)
    names = tf.data.Dataset.list_files(f"{url}/*.rec", shuffle=False)
    assert [n.numpy().decode() for n in names] == [f"{url}/{i}.rec" for i in range(3)]
    built = tf.data.Dataset.range(3).map(
        lambda i: tf.strings.join(["gs:/", url[4:], "/", tf.as_string(i), ".rec"])
    )
    records = tf.data.TFRecordDataset(built, "GZIP", num_parallel_reads=2).cache(f"{url}/cache")
    for _ in range(2):
        assert [r.numpy() for r in records] == [b"record 0", b"record 1", b"record 2"]


def test_a_checkpoint_manager_keeps_the_latest(url, folder):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), url, max_to_keep=2)
    for _ in range(3):
        step.assign_add(5)
        manager.save()
    assert sorted(p.name for p in folder.glob("*.index")) == ["ckpt-2.index", "ckpt-3.index"]
    assert tf.train.latest_checkpoint(url) == f"{url}/ckpt-3"
    tf.train.Checkpoint(step=step).restore(f"{url}/ckpt-2")
    assert step.numpy() == 10


def test_a_saved_model_loads_again(url, folder):
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    module.apply = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, url)
    assert (folder / "saved_model.pb").exists()
    assert tf.saved_model.load(url).apply(2.0).numpy() == 6


def test_summaries_reach_the_folder(url, folder):
    with tf.summary.create_file_writer(url).as_default():
        tf.summary.write("loss", 0.5, step=7)
        tf.summary.flush()
    (events,) = folder.iterdir()
    assert [e.step for e in summary_iterator(str(events)) if e.summary.value] == [7]


def test_keras_callbacks_write_there(url, folder):
    model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callbacks = [
        tf.keras.callbacks.ModelCheckpoint(f"{url}/model.keras"),
        tf.keras.callbacks.ModelCheckpoint(f"{url}/epochs/{{epoch}}.keras"),
    ]
    model.fit(np.ones([2, 1]), np.ones([2, 1]), callbacks=callbacks, verbose=0)
    assert (folder / "epochs/1.keras").exists()
    assert tf.keras.models.load_model(f"{url}/model.keras").weights[1] == model.weights[1]


def test_a_file_can_be_mapped_into_memory(url, folder):
    (folder / "floats").write_bytes(np.float32([1, 2]).tobytes())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        constant = tf.raw_ops.ImmutableConst(
            dtype=tf.float32, shape=[2], memory_region_name=f"{url}/floats"
        )
        assert session.run(constant).tolist() == [1, 2]


def test_the_longest_prefix_wins():
    tf.io.write_file("gs://bucket/inner/a", "in")
    tf.io.write_file("gs://bucket/innermost/a", "out")
    assert (INNER / "a").read_text() == "in"
    assert (BUCKET / "innermost/a").read_text() == "out"


def test_a_path_cannot_leave_its_folder():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'\.\.'"):
        gfile.GFile("gs://bucket/../outside", "w").write("x")


@pytest.mark.parametrize(
    "use",
    [
        gfile.exists,
        gfile.glob,
        gfile.makedirs,
        tf.io.read_file,
        tf.data.Dataset.list_files,
        lambda path: list(tf.data.TFRecordDataset(path)),
        lambda path: tf.train.Checkpoint().save(path),
        tf.summary.create_file_writer,
        tf.saved_model.load,
        lambda path: tf.profiler.experimental.client.trace("", path, 1),
    ],
)
def test_an_unmapped_path_names_the_flag(use):
    with pytest.raises(tf.errors.FailedPreconditionError, match="--map-path gs://bucket2=DIR"):
        use("gs://bucket2/data")


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "-q", "--noconftest", "-p", "no:cacheprovider"]))
