"""Programs give the same answers on several hosts as on one."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest

from cli_support import constant, graph, load
from pod_support import HANG_SECONDS

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/conformance/cases"
SAMPLE = [
    "replicate/dense_3",
    "replicate/train_adam",
    "replicate/per_replica_variable",
    "collective/sum_groups",
    "collective/all_to_all",
    "collective/ring_in_loop",
    "partition/conv_halo",
    "partition/train_2x4",
    "feed/loop_v2",
    "feed/outside_strings",
    "strategy/cnn_batchnorm_adam",
    "strategy/last_partial_batch",
]


def check_case(mpirun, folder, ranks, *more, **options):
    case = json.loads((folder / "case.json").read_text("utf-8"))
    out = mpirun.folder / "out.npz"
    mpirun(ranks, "run", *case["args"], *more, "--out", out, cwd=folder, **options)
    got, want = load(out), load(folder / "expect.npz")
    assert want
    for key, array in want.items():
        assert got[key].shape == array.shape, key
        if array.dtype.kind in "fc":
            rtol, atol = case.get("rtol", 1e-4), case.get("atol", 1e-5)
            np.testing.assert_allclose(got[key], array, rtol, atol, err_msg=key)
        else:
            np.testing.assert_array_equal(got[key], array, err_msg=key)


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("name", SAMPLE)
def test_conformance_case(mpirun, name, ranks):
    check_case(mpirun, CASES / name, ranks)


def test_a_fixed_order_of_summation_gives_the_same_answers(mpirun):
    case = CASES / "replicate/train_adam"
    check_case(mpirun, case, 3, "--fixed-sum-order")


def test_a_small_cnn_trains_over_tcp(mpirun, network, tmp_path):
    """It stands in for the demo where the dataset is absent."""
    mpirun(2, *graph(tmp_path, constant("c", 1)), "--fetch=c", **network.options())
    to_join_and_leave = max(network.data_bytes())
    check_case(mpirun, CASES / "strategy/cnn_batchnorm_adam", 2, **network.options())
    assert min(network.data_bytes()) > 3 * to_join_and_leave


@pytest.fixture
def demo():
    if not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("the package dataset-fashion-mnist is not installed")
    return ["run", ROOT / "examples/fashion_mnist/graph.pb", "--init=init", "--fetch=loss"]


def test_the_demo_trains_over_tcp(mpirun, network, softpod, tmp_path, demo):
    steps, gradient_bytes = 20, 4 * 7 * 7 * 32 * 128
    softpod(*demo, f"--steps={steps}", "--out=alone.npz")
    mpirun(2, *demo, f"--steps={steps}", "--out=pod.npz", **network.options())
    loss = load(tmp_path / "pod.npz")["loss"]
    assert loss < np.log(10) / 2
    assert loss == pytest.approx(load(tmp_path / "alone.npz")["loss"], rel=0.02)
    for crossed in network.data_bytes():
        assert steps * gradient_bytes < crossed < 3 * steps * gradient_bytes


def test_the_demo_resumes_over_tcp_after_a_rank_is_killed(mpirun, network, softpod, tmp_path, demo):
    """Its variables are on both hosts. Resumed on them, it must go on as it does on one."""
    forever = [f"--steps={10**12}", "--save=out/m", "--save-every=10"]
    job = mpirun.start(*[[*demo, *forever]] * 2, **network.options())
    job.wait_for(tmp_path / "out/checkpoint")
    job.send(1, signal.SIGKILL)
    job.process.communicate(timeout=HANG_SECONDS)
    resume = [*demo, "--restore=out", "--steps=2", "--final=step/Read/ReadVariableOp"]
    softpod(*resume, "--out=alone.npz")
    mpirun(2, *resume, "--out=pod.npz", **network.options())
    loss, step = load(tmp_path / "pod.npz").values()
    assert step > 10 and step % 10 == 2
    assert loss < 0.7 * np.log(10)
    assert loss == pytest.approx(load(tmp_path / "alone.npz")["loss"], rel=1e-3)
