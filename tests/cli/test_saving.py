"""Checkpoints. tests/data/make_saving.py made the models, and checks the files in TensorFlow."""

import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from cli_support import COUNTER, FLOAT, files_in, graph, load, node

MODELS = Path(__file__).parents[1] / "data/saving"
TRAIN = ["--init=init", "--target=train"]
FOREVER = f"--steps={10**12}"
ONE_SHARD = ["checkpoint", "m.data-00000-of-00001", "m.index"]
TWO_SHARDS = ["checkpoint", "m.data-00000-of-00002", "m.data-00001-of-00002", "m.index"]


def restored(softpod, model, checkpoint, *names):
    finals = [f"--final={name}" for name in names]
    softpod("run", model, "--restore", checkpoint, *finals, "--out=restored.npz")
    arrays = load(softpod.defaults["cwd"] / "restored.npz")
    return [arrays[name].tolist() for name in names]


def wait_for_a_new(path, process):
    def version():
        return path.stat().st_mtime_ns if path.exists() else None

    before = version()
    while version() == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def test_a_saver_writes_the_data_that_tensorflow_writes(softpod, tmp_path):
    softpod("run", MODELS / "single.meta", *TRAIN, "--steps=2", "--save-every=1", "--save=new/m")
    assert files_in(tmp_path / "new") == ONE_SHARD
    data = "data-00000-of-00001"
    assert (tmp_path / f"new/m.{data}").read_bytes() == (MODELS / f"two_steps.{data}").read_bytes()
    assert restored(softpod, MODELS / "single.meta", "new", "step", "gap") == [2, 0]


def test_training_resumes_with_the_same_command_and_restore(softpod, tmp_path):
    command = ["run", MODELS / "sharded.meta", *TRAIN, "--steps=3", "--save=out/m"]
    softpod(*command)
    softpod(*command, "--restore=out")
    assert files_in(tmp_path / "out") == TWO_SHARDS
    assert restored(softpod, MODELS / "sharded.meta", "out/m", "step", "gap") == [6, 0]


def test_a_saved_model_saves_and_restores_through_a_mapped_url(softpod, tmp_path):
    maps = [f"--map-path=gs://models={MODELS}", "--map-path=gs://runs/=out"]
    command = ["run", "gs://models/counter", *maps, "--feed=x=[10,20]", "--out=o.npz"]
    softpod(*command, "--save=gs://runs/m")
    softpod(*command, "--restore=gs://runs")
    assert files_in(tmp_path / "out") == ONE_SHARD
    assert load(tmp_path / "o.npz")["total"].tolist() == [21, 42]


def test_a_graph_without_a_saver_keeps_its_initialised_variables_by_name(softpod, tmp_path):
    unset = node("unset", "VarHandleOp", dtype=FLOAT, shape="shape {}")
    run = [*graph(tmp_path, COUNTER, unset), "--init=reset", "--fetch=count", "--steps=4"]
    softpod(*run, "--save=m")
    assert softpod(*run, "--restore=m").stdout == "count 8.0\n"
    assert "none of its" in softpod(*run, "--restore", MODELS / "two_steps", status=1).stderr


def test_a_variable_of_another_shape_is_not_restored(softpod, tmp_path):
    wide = node("wide", "VarHandleOp", dtype=FLOAT, shape="shape { dim { size: 5 } }")
    run = [*graph(tmp_path, wide), "--target=wide", "--restore", MODELS / "two_steps"]
    assert "'wide' is float32[4], but the variable is float32[5]" in softpod(*run, status=1).stderr


def test_the_state_file_keeps_other_checkpoints_and_survives_a_move(softpod, tmp_path):
    for name in ("two_steps.index", "two_steps.data-00000-of-00001"):
        shutil.copy(MODELS / name, tmp_path)
    old = '"gs://elsewhere/two_steps"\n'
    state = tmp_path / "checkpoint"
    state.write_text(
        f"model_checkpoint_path: {old}all_model_checkpoint_paths: {old}"
        "last_preserved_timestamp: 1.5\n"
    )
    softpod("run", MODELS / "single.meta", "--restore=.", "--target=train", "--save=m")
    assert state.read_text() == (
        f'model_checkpoint_path: "m"\nall_model_checkpoint_paths: {old}'
        'all_model_checkpoint_paths: "m"\n'
    )
    assert restored(softpod, MODELS / "single.meta", ".", "step") == [3]


def test_the_state_file_keeps_the_times_that_a_checkpoint_manager_prunes_by(softpod, tmp_path):
    def state(latest, times):
        return (
            f'model_checkpoint_path: "{latest}"\n'
            + "".join(f'all_model_checkpoint_paths: "{name}"\n' for name in times)
            + "".join(f"all_model_checkpoint_timestamps: {time}\n" for time in times.values())
            + "last_preserved_timestamp: 1.5\n"
        )

    path = tmp_path / "checkpoint"
    path.write_text(state("b", {"a": 1700000000.1234567, "m": 1700000001.5, "b": 1700000002.25}))
    softpod(*graph(tmp_path, COUNTER), "--init=reset", "--target=add", "--save=m")
    assert path.read_text() == state("m", {"a": 1700000000.1234567, "b": 1700000002.25, "m": 1.5})


@pytest.mark.parametrize("prefix", ["folder/", ".", "graph.pbtxt/m", "gs://unmapped.invalid/m"])
def test_a_prefix_that_cannot_work_is_refused_before_training(softpod, tmp_path, prefix):
    run = [*graph(tmp_path, COUNTER), "--init=reset", "--target=add", FOREVER]
    softpod(*run, "--save", prefix, status=1)
    assert files_in(tmp_path) == ["graph.pbtxt"]


def test_a_failed_save_leaves_the_last_checkpoint(softpod):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    command = ["run", MODELS / "sharded.meta", *TRAIN, "--save=out/m"]
    softpod(*command)
    done = softpod(*command, "--steps=2", preexec_fn=limit_files, status=1)
    assert "RESOURCE_EXHAUSTED" in done.stderr
    assert restored(softpod, MODELS / "sharded.meta", "out", "step", "gap") == [1, 0]


def test_ctrl_c_saves_exactly_the_finished_steps(softpod, tmp_path):
    model = MODELS / "sharded.meta"
    process = softpod.start("run", model, *TRAIN, FOREVER, "--save=out/m", "--save-every=97")
    wait_for_a_new(tmp_path / "out/checkpoint", process)
    time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1]
    assert process.returncode == 130
    step, gap = restored(softpod, model, "out", "step", "gap")
    assert gap == 0
    assert f"saved out/m after {step:.0f} steps" in message


@pytest.mark.parametrize(("name", "files"), [("single", ONE_SHARD), ("sharded", TWO_SHARDS)])
def test_a_kill_at_any_moment_leaves_a_whole_checkpoint(softpod, tmp_path, name, files):
    model, delays, last = MODELS / f"{name}.meta", random.Random(1), 1
    softpod("run", model, *TRAIN, "--save=out/m")
    resume = ["run", model, "--target=train", "--restore=out", "--save=out/m", "--save-every=1"]
    for _ in range(25):
        process = softpod.start(*resume, FOREVER)
        wait_for_a_new(tmp_path / "out/m.index", process)
        time.sleep(delays.uniform(0, 0.02))
        process.kill()
        process.wait()
        step, gap = restored(softpod, model, "out", "step", "gap")
        assert gap == 0
        assert step > last
        last = step
        assert len(list((tmp_path / "out").rglob("*"))) <= 16
    softpod(*resume)
    assert files_in(tmp_path / "out") == files
