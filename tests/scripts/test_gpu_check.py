"""gpu-check must notice each way to fail, and end in time."""

import json
import shutil
import time
from pathlib import Path

import case_check
import numpy as np
import pytest
from step_check import Race, Side

from verdict import load, read_case

CASES = Path(__file__).parents[1] / "conformance/cases"
HANG_SECONDS = 120


@pytest.fixture
def add_case(tmp_path):
    def add_case(name, *args):
        folder = shutil.copytree(CASES / "ops/Conv2D", tmp_path / name)
        case = read_case(folder)
        (folder / "case.json").write_text(json.dumps(case | {"args": [*case["args"], *args]}))
        return folder

    return add_case


@pytest.fixture
def check(build, tmp_path):
    def check(names, budget=HANG_SECONDS, case_seconds=HANG_SECONDS):
        runner, outcome = (
            case_check.Runner(build, tmp_path, "cpu", {}, case_seconds),
            case_check.Outcome(),
        )
        case_check.check(runner, names, 1, 0, time.monotonic() + budget, outcome)
        return outcome

    return check


def test_one_process_tells_right_cases_from_wrong_ones(add_case, check):
    add_case("right")
    add_case("refused", "--fetch", "absent")
    expect = add_case("wrong") / "expect.npz"
    np.savez(expect, **{key: array + 1 for key, array in load(expect).items()})
    outcome = check(["right", "wrong", "refused"])
    assert list(outcome.passed) == ["right"]
    assert "differs in" in outcome.failed["wrong"]
    assert "absent" in outcome.failed["refused"]
    assert outcome.alone == outcome.failed


def test_a_case_that_hangs_fails(add_case, check):
    add_case("endless", "--steps", str(10**15))
    assert "no answer" in check(["endless"], case_seconds=0.2).failed["endless"]


def test_what_the_budget_cuts_off_neither_passes_nor_fails(add_case, check):
    add_case("endless", "--steps", str(10**15))
    assert check(["endless"], budget=0.2).tally() == "cases: 0 passed, 0 failed, 1 of 1 not run"


@pytest.mark.parametrize(
    ("softpod_side", "errors", "progress", "verdict"),
    [
        (Side(ms=[104, 104, 500]), [1e-6, 1e-4], 0.1, "ok"),
        (Side(ms=[106, 106, 50]), [1e-6, 1e-4], 0.1, "SLOW"),
        (Side(ms=[100]), [3e-4, 3e-4], 0.1, "LOSSES DIFFER"),  # As with TF32.
        (Side(ms=[100]), [1e-6, np.nan], 0.1, "LOSSES DIFFER"),
        (Side(ms=[100]), [1e-6, 1e-4], 1e-3, "LOSSES STAND STILL"),
        (Side(ms=[100], failure="exit status 1"), [1e-6, 1e-4], 0.1, "FAILED"),
        (Side(), [], 0, "not run"),
    ],
)
def test_a_step_passes_only_if_it_is_right_and_fast(softpod_side, errors, progress, verdict):
    assert (
        Race({"softpod": softpod_side, "jax": Side(ms=[100])}, errors, progress).verdict == verdict
    )
