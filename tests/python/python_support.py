"""Graphs and helpers for the tests of the Python package."""

import os
import subprocess
import sys
import time
from pathlib import Path

from cli_support import FLOAT, ON_TPU, node, placeholder

TESTS = Path(__file__).parents[1]
CASES = TESTS / "conformance/cases"
HANG_SECONDS = 120

# `loop` never ends. `y` is launched before it begins, which tells other threads that it has.
ENDLESS = (
    ON_TPU
    + node("go", "Cast", "y", SrcT=FLOAT, DstT="type: DT_BOOL")
    + node(
        "loop", "While", "go",
        T="list { type: DT_BOOL }", cond='func { name: "same" }', body='func { name: "same" }',
    )
    + """library { function {
      signature {
        name: "same"
        input_arg { name: "x" type: DT_BOOL }
        output_arg { name: "y" type: DT_BOOL }
      }
      ret { key: "y" value: "x" }
    } }"""
)  # fmt: skip


def echo(dtype):
    """`y` is the feed `x`, whose dtype is given as TensorFlow names it."""
    attr = f"type: DT_{dtype}"
    return node("x", "Placeholder", dtype=attr) + node("y", "Identity", "x", T=attr)


def variable(name="v"):
    """The float32 variable `v`, of any shape, and its `value`."""
    shape = "shape { unknown_rank: true }"
    handle = node(name, "VarHandleOp", dtype=FLOAT, shape=shape, shared_name=f's: "{name}"')
    return handle + node("value", "ReadVariableOp", name, dtype=FLOAT)


STORE = variable() + placeholder("x") + node("store", "AssignVariableOp", "v", "x", dtype=FLOAT)


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def await_launch(session, count=1):
    wait_until(lambda: sum(session.launch_counts) >= count)


def run_script(source, *arguments):
    """Runs it in a new interpreter, which must succeed in silence, and returns what it prints."""
    paths = os.pathsep.join(map(str, [TESTS.parent / "python", TESTS / "cli", TESTS / "python"]))
    done = subprocess.run(
        [sys.executable, "-c", source, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": paths, "PYTHONWARNINGS": "ignore::DeprecationWarning"},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout
