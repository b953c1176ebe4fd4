"""Write one case folder, in the format of ../README.md."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

CASES = Path(__file__).resolve().parents[1] / "cases"
Arrays = Mapping[str, Any]


def fresh_folder(name: str) -> Path:
    """The empty folder of the case GROUP/NAME."""
    folder = CASES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def write_case(
    folder: Path,
    about: str,
    graph: Any,
    flags: Sequence[str],
    feeds: Arrays,
    answers: Arrays,
    **keys: Any,
) -> None:
    """`graph` is a GraphDef. `keys` go into case.json; with `error` there are no answers."""
    assert bool(answers) != ("error" in keys), "a case has either answers or an error"
    graph.ClearField("debug_info")
    (folder / "graph.pb").write_bytes(graph.SerializeToString(deterministic=True))
    args = ["graph.pb", *flags]
    if feeds:
        np.savez_compressed(folder / "feeds.npz", **feeds)
        args += ["--feeds", "feeds.npz"]
    if answers:
        np.savez_compressed(folder / "expect.npz", **answers)
    case = {"about": " ".join(about.split()), "args": args, **keys}
    (folder / "case.json").write_text(json.dumps(case) + "\n")
