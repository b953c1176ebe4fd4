"""Write the `pipelines` cases from pipeline_programs.py, with stock TensorFlow's answers.

    python pipelines.py [NAME...]

It also writes the graph that tests/iterators/session_test.c drives.
"""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np
import tensorflow as tf
from pipeline_programs import PROGRAMS, REFUSALS, read_all, session_graph

TESTS = Path(__file__).resolve().parents[2]
ROOT = TESTS / "conformance" / "cases" / "pipelines"


@contextlib.contextmanager
def new_case(name: str) -> Iterator[None]:
    """A new graph, and an empty working folder for the files that it reads."""
    shutil.rmtree(ROOT / name, ignore_errors=True)
    (ROOT / name).mkdir(parents=True)
    with contextlib.chdir(ROOT / name), tf.Graph().as_default():
        yield


def name_results(results: dict[str, Any]) -> list[str]:
    """A dataset stands for all its elements."""
    names = []
    for label, result in results.items():
        tensors = read_all(result) if isinstance(result, tf.data.Dataset) else result
        for i, tensor in enumerate(tf.nest.flatten(tensors, expand_composites=True)):
            names.append(tf.identity(tensor, f"{label}_{i}").op.name)
    return names


def save_graph(path: Path) -> None:
    graph = tf.compat.v1.get_default_graph().as_graph_def()
    graph.ClearField("debug_info")
    path.write_bytes(graph.SerializeToString(deterministic=True))


def run_stock(names: list[str]) -> dict[str, Any]:
    with tf.compat.v1.Session() as session:
        arrays = map(np.asarray, session.run([f"{name}:0" for name in names]))
    arrays_by_name = zip(names, arrays, strict=True)
    return {name: x.astype("S") if x.dtype == object else x for name, x in arrays_by_name}


def write_case(about: str, names: list[str], **more: Any) -> None:
    save_graph(Path("graph.pb"))
    args = ["graph.pb", *(word for name in names for word in ("--fetch", name))]
    fields = {"about": " ".join(about.split()), "args": args, **more}
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    Path("case.json").write_text(f"{{\n{lines}\n}}\n")


def write_program(program: Callable[[], dict[str, Any]]) -> None:
    names = name_results(program())
    np.savez_compressed("expect.npz", **run_stock(names))
    write_case(program.__doc__ or "", names)


def write_refusal(name: str, mention: str, program: Callable[[], Any]) -> None:
    names = name_results({"result": program()})
    try:
        run_stock(names)
    except tf.errors.OpError as failure:
        codes = {getattr(tf.errors, code): code for code in dir(tf.errors) if code.isupper()}
        error = {"code": codes[failure.error_code], "mentions": [mention]}
        write_case(f"Fails with TensorFlow's code: {name.replace('_', ' ')}.", names, error=error)
    else:
        raise AssertionError(f"TensorFlow accepts {name}")


def main() -> None:
    programs = {program.__name__: program for program in PROGRAMS}
    for name in sys.argv[1:] or [*programs, *REFUSALS]:
        with new_case(name):
            if name in programs:
                write_program(programs[name])
            else:
                write_refusal(name, *REFUSALS[name])
    with tf.Graph().as_default():
        session_graph()
        save_graph(TESTS / "iterators" / "iterators.pb")


if __name__ == "__main__":
    main()
