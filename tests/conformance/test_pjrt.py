"""The cases on the PJRT plugin in SOFTPOD_TEST_PLUGIN: a sample, or with --all-cases all."""

import random
from itertools import groupby
from pathlib import Path

import pytest

from verdict import case_names, fault, read_case

CASES = Path(__file__).parent / "cases"
DEFAULT_CORES = 8


def sample(names):
    """One case of each group, since XLA compiles slowly."""
    groups = groupby(names, lambda name: name.split("/")[0])
    return [random.Random(group).choice(list(members)) for group, members in groups]


def pytest_generate_tests(metafunc):
    names = case_names(CASES)
    metafunc.parametrize("name", names if metafunc.config.option.all_cases else sample(names))


@pytest.mark.parametrize("placement", ["folded", "device_per_core"])
def test_right_outcome(softpod, pjrt_engine, tmp_path, name, placement):
    folder, out = CASES / name, tmp_path / "out.npz"
    case = read_case(folder)
    args = case["args"]
    cores = int(args[args.index("--cores") + 1]) if "--cores" in args else DEFAULT_CORES
    engine = f"{pjrt_engine},devices={1 if placement == 'folded' else cores}"
    flags = ["--engine", engine, "--out", out]
    done = softpod("run", *args, *flags, cwd=folder, status=int("error" in case))
    assert fault(folder, done.returncode, done.stderr, out) is None
