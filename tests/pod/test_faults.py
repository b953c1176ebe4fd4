"""Hosts that die, stall, differ or never come. docs/scaling.md gives the times."""

import os
import signal
import time
from pathlib import Path

import pytest

from cli_support import COUNTER, ON_TPU, constant, graph, load
from pod_support import HANG_SECONDS, HOST_NAME, LOST_HOST, NO_KILLING, wait_until

TIMEOUT = 3
QUICKLY = f"--host-timeout={TIMEOUT}"
FOREVER = f"--steps={10**12}"


@pytest.fixture
def count(tmp_path):
    """Counts steps for ever, with a launch in each. A checkpoint shows that it has begun."""
    steps = ["--init=reset", "--target=add", "--fetch=y", FOREVER]
    return [*graph(tmp_path, COUNTER, ON_TPU), *steps, "--save=out/m", "--save-every=50"]


def running(mpirun, commands, **options):
    job = mpirun.start(*commands, **options)
    job.wait_for(mpirun.folder / "out/checkpoint")
    return job


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "stalls"])
def test_every_other_host_exits_and_names_the_lost_one(mpirun, count, victim, fate):
    job = running(mpirun, [[*count, QUICKLY]] * 3, flags=NO_KILLING)
    job.send(victim, fate)
    for rank in {0, 1, 2} - {victim}:
        assert job.status(rank) == LOST_HOST
        assert f"lost host {victim} ({HOST_NAME})" in job.messages(rank)


def test_a_dead_host_is_named_before_mpirun_kills_the_job(mpirun, count):
    job = running(mpirun, [count] * 2, flags=["--mca", "odls_base_sigkill_timeout", 3])
    job.send(1, signal.SIGKILL)
    job.process.communicate(timeout=HANG_SECONDS)
    assert job.process.returncode
    assert f"host 1 ({HOST_NAME})" in job.messages(0)


def test_a_cut_link_ends_both_hosts(mpirun, network, count):
    job = running(mpirun, [[*count, QUICKLY]] * 2, **network.options(*NO_KILLING))
    network.cut_data_link()
    assert job.status(0) == job.status(1) == LOST_HOST
    assert "lost host 1 (right)" in job.messages(0)
    assert "lost host 0 (left)" in job.messages(1)


def test_neither_a_busy_host_nor_a_suspended_pod_is_a_fault(mpirun, tmp_path):
    command = [*graph(tmp_path, ON_TPU), "--fetch=y", QUICKLY]
    os.mkfifo(tmp_path / "ir")
    # The driver blocks as it opens the pipe, and its heartbeats must not.
    job = mpirun.start([*command, "--dump-ir=ir"], command)
    for rank in (0, 1):
        job.send(rank, 0)
    time.sleep(2 * TIMEOUT)
    for number in (signal.SIGSTOP, signal.SIGCONT):
        job.send(0, number)
        job.send(1, number)
        time.sleep(TIMEOUT + 1 if number == signal.SIGSTOP else 0)
    pipe = os.open(tmp_path / "ir", os.O_RDWR)
    assert job.status(0) == job.status(1) == 0
    os.close(pipe)


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        (["run", "other.pbtxt"], "its model"),
        (["run", "graph.pbtxt", "--cores=3"], "cores: 3, not"),
        (["run", "graph.pbtxt", "--precision=tpu"], "precision: tpu, not float32"),
        (["run", "graph.pbtxt", "--fixed-sum-order"], "summation"),
        (["run", "absent.pbtxt"], "absent.pbtxt"),
    ],
)
def test_a_host_that_differs_is_named(mpirun, tmp_path, change, mention):
    command = [*graph(tmp_path, ON_TPU, constant("c", 1)), "--fetch=y"]
    (tmp_path / "other.pbtxt").write_text(ON_TPU + constant("c", 2))
    job = mpirun.start(command, command, [*change, "--fetch=y"], flags=NO_KILLING)
    assert [job.status(rank) for rank in range(3)] == [1, 1, 1]
    assert f"host 2 ({HOST_NAME})" in job.messages(0)
    assert mention in job.messages(0)


def test_the_wait_for_a_host_that_never_joins_ends(mpirun, tmp_path):
    command = [*graph(tmp_path, ON_TPU), "--fetch=y", "--host-timeout=1"]
    _, err = mpirun(1, *command, ":", "-np", 1, "sleep", HANG_SECONDS * 2, status=LOST_HOST)
    assert f"not every host joined the pod within 4 s; host 0 ({HOST_NAME}) did" in err


@pytest.mark.parametrize("ranks", [[0], [1], [0, 1]], ids=str)
def test_a_signal_to_any_host_stops_the_pod_and_saves(mpirun, softpod, tmp_path, count, ranks):
    job = running(mpirun, [count] * 2, flags=NO_KILLING)
    for rank in reversed(ranks):
        job.send(rank, signal.SIGSTOP)
    for number in (signal.SIGTERM, signal.SIGCONT):
        for rank in ranks:
            job.send(rank, number)
    assert job.status(0) == job.status(1) == 128 + signal.SIGTERM
    softpod(*count[:2], "--restore=out", "--final=value", "--out=saved.npz")
    assert f"after {load(tmp_path / 'saved.npz')['value']:.0f} steps" in job.messages(0)


def test_training_resumes_after_a_rank_is_killed(mpirun, softpod, tmp_path):
    """`gap` is 0 only if all the variables are of the same step."""
    model = Path(__file__).parents[1] / "data/saving/sharded.meta"
    train = ["run", model, "--target=train", "--save=out/m"]

    def saved_step():
        softpod("run", model, "--restore=out", "--final=step", "--final=gap", "--out=saved.npz")
        saved = load(tmp_path / "saved.npz")
        assert saved["gap"] == 0
        return saved["step"]

    mpirun(2, *train, "--init=init")
    index, step = tmp_path / "out/m.index", 1
    for victim in (1, 0):
        before = index.stat().st_mtime_ns
        job = mpirun.start(*[[*train, "--restore=out", "--save-every=1", FOREVER]] * 2)
        wait_until(lambda before=before: index.stat().st_mtime_ns != before, job.process)
        job.send(victim, signal.SIGKILL)
        job.process.communicate(timeout=HANG_SECONDS)
        step, earlier = saved_step(), step
        assert step > earlier
    mpirun(3, *train, "--restore=out", "--steps=2")
    assert saved_step() == step + 2
