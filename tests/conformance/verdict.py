"""Judges a run of a case. It needs only NumPy, since scripts/gpu-check takes it along."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Case = dict[str, Any]


def case_names(root: Path) -> list[str]:
    return sorted(str(file.parent.relative_to(root)) for file in root.glob("*/*/case.json"))


def read_case(folder: Path) -> Case:
    return dict(json.loads((folder / "case.json").read_text("utf-8")))


def load(path: Path) -> dict[str, NDArray[Any]]:
    with np.load(path) as archive:
        return dict(archive)


def difference(got: NDArray[Any], want: NDArray[Any], case: Case) -> str | None:
    both_strings = got.dtype.kind == want.dtype.kind == "S"
    if got.shape != want.shape or not (both_strings or got.dtype == want.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "fc":
        rtol, atol = case.get("rtol", 1e-4), case.get("atol", 1e-5)
        differs = ~np.isclose(got, want, rtol, atol, equal_nan=True)
    else:
        differs = np.asarray(got != want)
    if not differs.any():
        return None
    at = tuple(map(int, np.argwhere(differs)[0]))
    return f"differs in {differs.sum()} of {differs.size}; at {list(at)}: {got[at]}, not {want[at]}"


def fault(folder: Path, status: int, stderr: str, out: Path) -> str | None:
    """What is wrong with a run of the case in `folder` that had `--out out`, if anything is."""
    case = read_case(folder)
    error = case.get("error")
    if status != (1 if error else 0):
        return f"exit status {status}: {stderr.strip()}"
    if error:
        if missing := [w for w in [error["code"], *error.get("mentions", [])] if w not in stderr]:
            return f"the message lacks {missing}: {stderr.strip()}"
        return "it failed, but wrote its output" if out.exists() else None
    try:
        got, want = load(out), load(folder / "expect.npz")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as why:
        return f"cannot read the results: {why}"
    for key, array in want.items():
        if how := difference(got[key], array, case) if key in got else "is missing":
            return f"'{key}' {how}"
    return None if want else "expect.npz is empty"
