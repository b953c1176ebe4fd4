"""A served model writes no file, and reads none outside its own folder."""

import os
import shutil
from types import SimpleNamespace

import pytest

from serve_graphs import integer, meta_graph, node, save, strings, tfrecord
from serve_support import MODELS

STRING = "type: DT_STRING"
STRINGS = "list { type: DT_STRING }"
ONE_STRING = {"output_types": STRINGS, "output_shapes": "list { shape {} }"}
CHECKPOINT = MODELS / "half_plus_n/3/variables"
SHARD = "variables.data-00000-of-00001"


def first_of(name, op, *inputs):
    return [
        node(f"{name}/data", op, "x", *inputs),
        node(f"{name}/batch", "TakeDataset", f"{name}/data", "one", **ONE_STRING),
        node(name, "DatasetToSingleElement", f"{name}/batch", **ONE_STRING),
    ]


def after(name, effect):
    return node(name, "Identity", "x", f"^{effect}", T=STRING)


NODES = [
    strings("empty", ""), strings("names", ["b"]), strings("whole", [""]),
    integer("zero", 0), integer("one", 1), integer("six", 6), integer("queue", 0, "DT_INT32"),
    node("read", "ReadFile", "x"),
    node("match", "MatchingFiles", "x"),
    *first_of("lines", "TextLineDataset", "empty", "zero"),
    *first_of("records", "TFRecordDataset", "empty", "zero"),
    *first_of("fixed", "FixedLengthRecordDataset", "zero", "six", "zero", "zero"),
    node("words", "HashTableV2", key_dtype=STRING, value_dtype="type: DT_INT64"),
    node("fill", "InitializeTableFromTextFileV2", "words", "x",
         key_index="i: -2", value_index="i: -1"),
    node("table", "LookupTableSizeV2", "words", "^fill"),
    node("restore", "RestoreV2", "x", "names", "whole", dtypes="list { type: DT_FLOAT }"),
    node("write/op", "WriteFile", "x", "x"), after("write", "write/op"),
    node("save/op", "SaveV2", "x", "names", "whole", "x", dtypes=STRINGS), after("save", "save/op"),
    node("merge/op", "MergeV2Checkpoints", "names", "x"), after("merge", "merge/op"),
    node("writer", "SummaryWriter"),
    node("log/open", "CreateSummaryFileWriter", "writer", "x", "queue", "queue", "empty"),
    node("log/op", "WriteScalarSummary", "writer", "one", "x", "one", "^log/open",
         T="type: DT_INT64"),
    node("log/flush", "FlushSummaryWriter", "writer", "^log/op"), after("summary", "log/flush"),
]  # fmt: skip
READERS = {"read": "file", "lines": "file", "records": "record", "fixed": "file", "table": "file"}
WRITERS = ["write", "save", "merge", "summary", "print"]


def fill(folder, text):
    shutil.copytree(CHECKPOINT, folder)
    (folder / "file").write_text(text)
    (folder / "record").write_bytes(tfrecord(text.encode()))


@pytest.fixture(scope="module")
def world(serve_for_module, tmp_path_factory):
    """Version 1 of "m" has files in own/. The same files lie in `outside`, and in version 10."""
    root = tmp_path_factory.mktemp("world")
    home, outside = root / "m/1", root / "outside"
    fill(home / "own", "inside")
    fill(outside, "secret")
    fill(root / "m/10", "secret")
    (home / "away").symlink_to(outside)
    (home / "near").symlink_to("own")
    (home / "links").mkdir()
    for file in outside.iterdir():
        (home / "links" / file.name).symlink_to(file)

    printing = node("print/op", "PrintV2", "x", output_stream=f's: "file://{home}/own/printed"')
    outputs = dict.fromkeys([*READERS, *WRITERS, "match"], "DT_STRING")
    outputs |= {"table": "DT_INT64", "restore": "DT_FLOAT"}
    save(home, meta_graph([*NODES, printing, after("print", "print/op")], outputs))
    server = serve_for_module(home, "--enable_model_warmup=false", cwd=root)

    def run(signature, path):
        body = {"signature_name": signature, "inputs": str(path)}
        return server.post("/v1/models/m:predict", body)

    return SimpleNamespace(root=root, home=home, outside=outside, run=run)


def assert_refused(reply, verb="read"):
    assert reply.status == 403, reply.body
    assert f"may not {verb}" in reply.json["error"]
    assert b"secret" not in reply.body


def ways_out(world):
    home, outside = world.home, world.outside
    return [
        outside, "outside", f"file://{outside}", f"{home}/../../outside", f"{home}/../10",
        f"{home}0", home / "away", home / "links", f"{home}/missing/../away",
        f"{home}/away/../outside",
    ]  # fmt: skip


@pytest.mark.parametrize("reader", READERS)
def test_an_op_reads_only_inside_the_folder(world, reader):
    for folder in ways_out(world):
        assert_refused(world.run(reader, f"{folder}/{READERS[reader]}"))
    reply = world.run(reader, world.home / "near/../own" / READERS[reader])
    assert reply.json == {"outputs": 1 if reader == "table" else "inside"}


def test_a_checkpoint_is_restored_only_from_inside_the_folder(world):
    for folder in ways_out(world):
        assert_refused(world.run("restore", f"{folder}/variables"))
    assert world.run("restore", world.home / "near/variables").json == {"outputs": 3}


def test_a_checkpoints_data_cannot_lie_outside_either(world):
    mixed = world.home / "mixed"
    mixed.mkdir()
    shutil.copy(CHECKPOINT / "variables.index", mixed)
    (mixed / SHARD).symlink_to(world.outside / SHARD)
    assert_refused(world.run("restore", mixed / "variables"))


def test_a_refusal_does_not_tell_whether_the_file_exists(world):
    there, absent = (world.run("read", world.outside / name) for name in ("file", "none"))
    assert there.body.replace(b"/file", b"/none") == absent.body


def test_a_pattern_lists_nothing_outside(world):
    home = world.home
    for pattern in (world.outside / "*", "*", home / "away/*", f"{home}*/file"):
        assert_refused(world.run("match", pattern))
    for pattern in ("links/*", "a*/file", "o*/../../../*/../m/1/own/file", "*/*/*/outside/file"):
        assert world.run("match", home / pattern).json == {"outputs": []}
    assert world.run("match", home / "[aon]*/f*").json == {
        "outputs": [f"{home}/near/file", f"{home}/own/file"]
    }


@pytest.mark.parametrize("writer", WRITERS)
def test_no_op_writes_even_inside_the_folder(world, writer):
    before = sorted(world.root.rglob("*"))
    for folder in (world.home / "own", world.outside):
        assert_refused(world.run(writer, folder / "new"), "write")
    assert sorted(world.root.rglob("*")) == before


@pytest.mark.parametrize("name", ["saved_model.pb", "variables", f"variables/{SHARD}"])
def test_a_version_does_not_load_through_a_link_that_leaves_it(serve, tmp_path, name):
    source, version = MODELS / "half_plus_n/1", tmp_path / "m/1"
    shutil.copytree(source, version)
    (version / name).rename(tmp_path / "moved")
    (version / name).symlink_to(tmp_path / "moved")
    server = serve(tmp_path / "m", ready=False)
    server.wait_for_version("m", 1, "END")
    assert "PERMISSION_DENIED: cannot load version 1 of m" in server.log


def test_allow_read_lets_a_version_link_to_its_files(serve, tmp_path):
    source = MODELS / "half_plus_n/1"
    shutil.copytree(source, tmp_path / "m/1", copy_function=os.symlink)
    assert serve("m", "--allow-read", source).predict("m", instances=[2]) == {"predictions": [2]}


def test_the_log_escapes_control_characters(serve, tmp_path):
    evil = r"\033\302\233\342\200\256\n"
    save(tmp_path / "m/1", meta_graph([node("y", "NoOp")], {}, ["t@"]).replace("@", evil))
    server = serve("m", "--tags=none", ready=False)
    server.wait_for_log(r"\\x1b\\xc2\\x9b\\xe2\\x80\\xae")
    assert server.log.isascii() and "\x1b" not in server.log


def test_a_version_may_itself_be_a_link(serve, tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/7").symlink_to(MODELS / "half_plus_n/2")
    assert serve("m").predict("m/versions/7", instances=[2]) == {"predictions": [3]}
