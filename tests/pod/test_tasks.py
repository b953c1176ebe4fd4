"""A graph of two tasks on several hosts. tests/data/make_tasks.py describes its nodes."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cli_support import FLOAT, files_in, graph, load, node

MODEL = Path(__file__).parents[1] / "data/tasks/two_tasks.meta"
WIDTH = 16384
START = np.concatenate([[0], np.full(WIDTH, 1), np.full(WIDTH, 2), np.arange(2 * WIDTH)])
IN_OWN_FOLDER = 'cd "rank$OMPI_COMM_WORLD_RANK" && exec "$0" "$@"'
TRAIN = ["--init", "init", "--target", "train", "--final", "values"]


def write_records(path, firsts):
    np.repeat(np.float32(firsts), WIDTH).tofile(path)


def fetches(*names):
    return [word for name in names for word in ("--fetch", name)]


@pytest.fixture
def apart(mpirun, tmp_path):
    """Runs each rank in a folder of its own, where no other rank's files exist."""
    for rank in range(3):
        data = tmp_path / f"rank{rank}/data"
        data.mkdir(parents=True)
        write_records(data / f"part-{rank}", 100 * rank + np.arange(6))
        write_records(data / "own", [7 + rank])
        (data / "who").write_text(f"host{rank}")

    def run(ranks, *args, model=MODEL, status=0):
        flags = ["--map-path", "gs://data=data", "--out", "out.npz"]
        command = ["-c", IN_OWN_FOLDER, mpirun.softpod, "run", model, *flags, *args]
        _, stderr = mpirun(ranks, *command, program="sh", status=status)
        return SimpleNamespace(
            stderr=stderr, results={} if status else load(tmp_path / "rank0/out.npz")
        )

    return run


@pytest.mark.parametrize(
    ("cores", "first", "second"), [(4, [0, 1], [2, 3]), (5, [0, 1], [2, 3, 4]), (1, [], [0])]
)
def test_the_hosts_ids_are_disjoint_and_cover_the_pod(apart, cores, first, second):
    got = apart(2, "--cores", cores, *fetches("ids0", "ids1", "topology")).results
    assert (got["ids0"].tolist(), got["ids1"].tolist()) == (first, second)
    tasks = 1 if cores % 2 else 2
    assert bytes([16, tasks, 24, cores // tasks]) in got["topology"].item()


def test_a_pod_that_was_shut_down_launches_only_after_any_host_starts_it(apart):
    stop = ["--init", "start_dealing", "--init", "shutdown", "--fetch", "firsts"]
    assert "shut down" in apart(2, *stop, status=1).stderr
    assert apart(2, *stop, "--init", "ids1").results["firsts"].tolist() == [0, 1, 100, 101]


@pytest.mark.parametrize("ranks", [2, 3])
def test_each_host_deals_out_its_own_files(apart, ranks):
    done = apart(ranks, "--init", "start_dealing", "--fetch", "firsts", "--until-end")
    assert done.results["firsts"].tolist() == [4, 5, 104, 105]


@pytest.mark.parametrize(
    "flags",
    [
        "--init start_dealing --fetch firsts",
        "--init start_infeed --target enqueue --target launch --fetch outfed",
    ],
)
def test_a_batch_never_leaves_its_host(mpirun, network, tmp_path, flags):
    for task in range(2):
        write_records(tmp_path / f"part-{task}", range(6))
    command = ["run", MODEL, "--map-path", "gs://data=.", "--steps", 3, *flags.split()]
    mpirun(2, *command, **network.options())
    assert sum(network.data_bytes()) < 4 * WIDTH


def test_the_end_of_one_hosts_data_ends_the_run(apart, tmp_path):
    write_records(tmp_path / "rank1/data/part-1", [100, 101, 102, 103])
    flags = ["--init", "start_dealing", "--fetch", "firsts"]
    assert apart(2, *flags, "--until-end").results["firsts"].tolist() == [2, 3, 102, 103]
    error = apart(2, *flags, "--steps", 3, status=1).stderr
    assert all(part in error for part in ("OUT_OF_RANGE", "host 1", "IteratorGetNext"))


def test_a_missing_file_names_its_host_and_node(apart, tmp_path):
    (tmp_path / "rank1/data/who").unlink()
    error = apart(2, "--fetch", "called", status=1).stderr
    assert all(part in error for part in ("NOT_FOUND", "host 1", "ReadFile"))


@pytest.mark.parametrize("ranks", [2, 3])
def test_queues_count_ordinals_within_a_task(apart, ranks):
    flags = ["--init", "start_infeed", "--target", "enqueue", "--target", "launch", "--steps", 2]
    assert apart(ranks, *flags, "--fetch", "outfed").results["outfed"].tolist() == [
        21,
        31,
        1021,
        1031,
    ]


def test_queues_mean_the_same_on_one_host(softpod, tmp_path):
    for task in range(2):
        write_records(tmp_path / f"part-{task}", [100 * task, 100 * task + 1])
    flags = ["--init", "start_infeed", "--target", "enqueue", "--target", "launch"]
    softpod(
        "run", MODEL, "--map-path", "gs://data=.", *flags, "--fetch", "outfed", "--out", "o.npz"
    )
    assert load(tmp_path / "o.npz")["outfed"].tolist() == [1, 11, 1001, 1011]


def test_a_starved_infeed_fails_on_all_hosts(apart):
    assert "OUT_OF_RANGE" in apart(2, "--target", "launch", status=1).stderr


def test_a_dataset_that_is_copied_to_a_task_opens_its_files_there(apart):
    got = apart(2, "--init", "start_copies", "--fetch", "copied").results
    assert got["copied"].tolist() == [7, 8]


def test_a_dataset_reads_a_variable_and_a_table_on_another_host(apart):
    got = apart(2, "--init", "start_captures", "--fetch", "captured").results
    assert got["captured"].tolist() == [30, 60]


def test_calls_loops_and_string_handles_reach_their_task(apart):
    got = apart(2, *fetches("called", "remote", "looped", "handled")).results
    assert [value.item() for value in got.values()] == [b"host1", b"host1", b"host1" * 2, b"host1"]


def on_task(task, text):
    return text.replace("node {", f'node {{ device: "/task:{task}"')


def string(name, text):
    tensor = f'tensor {{ dtype: DT_STRING tensor_shape {{}} string_val: "{text}" }}'
    return node(name, "Const", dtype="type: DT_STRING", value=tensor)


def test_a_task_that_the_pod_lacks_runs_on_the_driver(apart, tmp_path):
    graph(tmp_path, string("path", "gs://data/who"), on_task(2, node("who", "ReadFile", "path")))
    for ranks, host in [(2, b"host0"), (3, b"host2")]:
        assert apart(ranks, "--fetch", "who", model="../graph.pbtxt").results["who"] == host


def test_a_host_writes_only_in_its_writable_folders(apart, tmp_path):
    write = on_task(1, node("write", "WriteFile", "path", "path"))
    graph(tmp_path, string("path", "data/note"), write)
    flags = ["--target", "write", "--fetch", "path"]
    error = apart(2, *flags, model="../graph.pbtxt", status=1).stderr
    assert "PERMISSION_DENIED" in error and "host 1" in error
    apart(2, *flags, "--allow-write", "data", model="../graph.pbtxt")
    assert [path.parts[-3] for path in tmp_path.glob("*/data/note")] == ["rank1"]


def test_a_random_op_draws_the_same_numbers_on_any_host(apart, softpod, tmp_path):
    dims = "tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 2000 }"
    noise = node("noise", "RandomUniform", "dims", T="type: DT_INT32", dtype=FLOAT, seed="i: 1")
    command = graph(
        tmp_path, node("dims", "Const", dtype="type: DT_INT32", value=dims), on_task(1, noise)
    )
    flags = ["--fetch", "noise", "--steps", 2]
    softpod(*command, *flags, "--out", "alone.npz")
    spread = apart(2, *flags, model="../graph.pbtxt").results["noise"]
    np.testing.assert_array_equal(spread, load(tmp_path / "alone.npz")["noise"])


# ---- Checkpoints ----


@pytest.fixture(params=["saver", "no saver"])
def model(request, tmp_path):
    """A model without a saver is the MetaGraphDef's second field, its GraphDef."""
    if request.param == "saver":
        return MODEL
    data, at = MODEL.read_bytes(), 0
    while True:
        tag, size, shift = data[at], 0, 0
        while True:
            at += 1
            size |= (data[at] & 127) << shift
            shift += 7
            if data[at] < 128:
                break
        if tag >> 3 == 2:
            (tmp_path / "bare.pb").write_bytes(data[at + 1 : at + 1 + size])
            return tmp_path / "bare.pb"
        at += 1 + size


def data_sizes(folder):
    return sorted(path.stat().st_size for path in folder.glob("model.data-*"))


def test_two_hosts_save_shards_that_one_and_three_restore(mpirun, model, tmp_path):
    _, stderr = mpirun(
        2, "run", model, *TRAIN, "--steps", 2, "--save", "saved/model", "--save-every", 1
    )
    assert "warning" not in stderr
    sizes = data_sizes(tmp_path / "saved")
    assert sum(sizes) == 4 * START.size and max(sizes) <= 8 * WIDTH + 4
    assert not [name for name in files_in(tmp_path / "saved") if "tmp" in name or "temp" in name]
    resume = ["run", model, "--restore", "saved", *TRAIN[2:], "--out", "out.npz"]
    for ranks in (1, 3):
        assert "warning" not in mpirun(ranks, *resume)[1]
        np.testing.assert_array_equal(load(tmp_path / "out.npz")["values"], START + 3)


def test_a_mirrored_value_is_written_once(mpirun, softpod, tmp_path):
    dims = f"tensor_shape {{ dim {{ size: {WIDTH} }} }}"
    nodes = [
        node(
            "three", "Const", dtype=FLOAT, value=f"tensor {{ dtype: DT_FLOAT {dims} float_val: 3 }}"
        )
    ]
    for name, task in {"a": 1, "b": 1, "c": 2}.items():
        shape = "shape { unknown_rank: true }"
        nodes += [on_task(task, node(name, "VarHandleOp", dtype=FLOAT, shape=shape))]
        nodes += [node(f"set_{name}", "AssignVariableOp", name, "three", dtype=FLOAT)]
        nodes += [node(f"get_{name}", "ReadVariableOp", name, dtype=FLOAT)]
    command = graph(tmp_path, *nodes, node("set", "NoOp", "^set_a", "^set_b", "^set_c"))
    mpirun(3, *command, "--target", "set", "--save", "saved/model")
    assert data_sizes(tmp_path / "saved") == [4 * WIDTH]
    softpod(*command, "--restore", "saved", *fetches("get_a", "get_b", "get_c"), "--out", "o.npz")
    np.testing.assert_array_equal(list(load(tmp_path / "o.npz").values()), np.full((3, WIDTH), 3))


def test_hosts_that_share_no_files_lose_nothing(apart, model, tmp_path):
    done = apart(2, *TRAIN, "--save", "saved/model", model=model)
    assert done.stderr.count("host 1 does not share") == 1
    assert sum(data_sizes(tmp_path / "rank0/saved")) == 4 * START.size
    assert not list(tmp_path.glob("rank1/saved/*"))
    done = apart(2, "--restore", "saved/model", "--fetch", "values", model=model)
    np.testing.assert_array_equal(done.results["values"], START + 1)


def test_a_host_ignores_its_own_older_checkpoint_of_the_same_name(apart, softpod, tmp_path):
    for rank, steps in enumerate([5, 1]):
        softpod("run", MODEL, *TRAIN, "--steps", steps, "--save", f"rank{rank}/saved/model")
    done = apart(2, "--restore", "saved/model", "--fetch", "values")
    assert "another checkpoint" in done.stderr
    np.testing.assert_array_equal(done.results["values"], START + 5)


def test_a_host_that_cannot_write_its_shard_leaves_the_old_checkpoint(
    mpirun, softpod, model, tmp_path
):
    save = ["run", model, *TRAIN, "--save", "saved/model"]
    mpirun(2, *save)
    for name in ["model", *(f"model_temp/part-0000{i}-of-00003" for i in range(3))]:
        (tmp_path / f"saved/{name}.part-1.tmp.data.tmp").mkdir(parents=True)
    assert "host 1" in mpirun(2, *save, "--steps", 2, status=1)[1]
    softpod("run", model, "--restore", "saved", "--fetch", "values", "--out", "out.npz")
    np.testing.assert_array_equal(load(tmp_path / "out.npz")["values"], START + 1)
