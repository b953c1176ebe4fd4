"""Stock TensorFlow runs converted conformance cases to their answers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stand_in

CASES = Path(__file__).parents[1] / "conformance/cases"
SAMPLE = [
    "call/batch_function",
    "collective/gradients",
    "collective/xla_all_reduce",
    "feed/loop_v1",
    "feed/tuples_assigned",
    "models/fashion_cnn",
    "models/tf1_metagraph",
    "partition/manual",
    "partition/train_2x4",
    "pod/tiles_held_twice",
    "replicate/dynamic_batch",
    "replicate/while_v1",
    "sharding/transformer_2d",
    "strategy/mlp_packed_variables",
    "v1_flow/map_and_scan_cluster",
    "xla/gathers_cluster",
    "xla/reductions_cluster",
    *sorted(f"unrolling/{folder.name}" for folder in (CASES / "unrolling").iterdir()),
]


@pytest.mark.parametrize("name", SAMPLE)
def test_tensorflow_gets_the_answers(build, name):
    stand_in.check_case(CASES / name, build / "softpod")


def test_the_stand_in_takes_the_flags_of_run(build, tmp_path):
    folder, out = CASES / "replicate/dense_3", tmp_path / "out.npz"
    flags = ["graph.pb", "--cores", "3", "--feeds", "feeds.npz", "--fetch", "y2", "--out", out]
    environment = {**os.environ, "SOFTPOD": str(build / "softpod")}
    command = [sys.executable, stand_in.__file__, "run", *flags]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=300)
    np.testing.assert_allclose(np.load(out)["y2"], np.load(folder / "expect.npz")["y2"], 1e-4, 1e-5)
