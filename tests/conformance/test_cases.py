"""Runs each cases/GROUP/NAME/case.json. README.md gives the format."""

from pathlib import Path

import pytest

from verdict import case_names, fault, load, read_case

CASES = Path(__file__).parent / "cases"
THREAD_COUNTS = (1, 2, 5)


def bits(arrays):
    return {key: (array.dtype, array.shape, array.tobytes()) for key, array in arrays.items()}


@pytest.mark.parametrize("name", case_names(CASES))
def test_right_outcome_on_any_threads(softpod, tmp_path, name):
    folder = CASES / name
    case = read_case(folder)
    results = []
    for threads in THREAD_COUNTS:
        out = tmp_path / f"{threads}.npz"
        args = [*case["args"], "--threads", threads, "--out", out]
        done = softpod("run", *args, cwd=folder, status=int("error" in case))
        assert fault(folder, done.returncode, done.stderr, out) is None
        if "error" not in case:
            results.append(bits(load(out)))
    assert all(other == results[0] for other in results[1:])
