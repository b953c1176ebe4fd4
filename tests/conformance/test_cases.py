"""Runs each cases/GROUP/NAME/case.json. README.md gives the format."""

import json
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parent / "cases"
NAMES = sorted(str(file.parent.relative_to(CASES)) for file in CASES.glob("*/*/case.json"))
THREAD_COUNTS = (1, 2, 5)


def load(path):
    with np.load(path) as archive:
        return dict(archive)


def assert_agrees(got, want, case):
    assert want, "expect.npz is empty"
    for key, array in want.items():
        assert got[key].shape == array.shape, key
        both_strings = got[key].dtype.kind == array.dtype.kind == "S"
        assert both_strings or got[key].dtype == array.dtype, key
        if array.dtype.kind in "fc":
            rtol, atol = case.get("rtol", 1e-4), case.get("atol", 1e-5)
            np.testing.assert_allclose(got[key], array, rtol, atol, err_msg=key)
        else:
            np.testing.assert_array_equal(got[key], array, err_msg=key)


def bits(arrays):
    return {key: (array.dtype, array.shape, array.tobytes()) for key, array in arrays.items()}


@pytest.mark.parametrize("name", NAMES)
def test_right_outcome_on_any_threads(softpod, tmp_path, name):
    folder = CASES / name
    case = json.loads((folder / "case.json").read_text("utf-8"))
    error = case.get("error")
    results = []
    for threads in THREAD_COUNTS:
        out = tmp_path / f"{threads}.npz"
        args = [*case["args"], "--threads", threads, "--out", out]
        done = softpod("run", *args, cwd=folder, status=1 if error else 0)
        if error:
            for word in [error["code"], *error.get("mentions", [])]:
                assert word in done.stderr
            assert not out.exists()
        else:
            results.append(load(out))
    if not error:
        assert_agrees(results[0], load(folder / "expect.npz"), case)
        for other in results[1:]:
            assert bits(other) == bits(results[0])
