"""Run random programs in softpod and in TensorFlow, and compare the results."""

import argparse
import collections
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.update(
    TF_CPP_MIN_LOG_LEVEL="3",
    TF_ENABLE_ONEDNN_OPTS="0",
    XLA_FLAGS="--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes",
)

import numpy as np
import oracle
import tensorflow as tf
from generate import generate
from graphs import Scope, for_softpod
from programs import Program

HANG_SECONDS = 120
REFUSALS = (tf.errors.OpError, LookupError, TypeError, ValueError)


class Failure(Exception):
    pass


def run_softpod(softpod: Path, program: Program, want: Scope, folder: Path) -> Scope:
    graph, feeds = for_softpod(program)
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    np.savez(folder / "feeds.npz", **feeds)
    np.savez(folder / "expect.npz", **{name: widened(y) for name, y in want.items()})
    steps = 1 if program.assigned else 2  # A second step shows inputs that were overwritten.
    command = [str(softpod.resolve()), "run", "graph.pb", "--cores", str(program.lanes)]
    command += ["--init", "init", "--steps", str(steps), "--feeds", "feeds.npz", "--out", "out.npz"]
    command += [word for name in want for word in ("--fetch", name)]
    (folder / "command").write_text(shlex.join(command) + "\n")
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired as hang:
        raise Failure(f"no result after {HANG_SECONDS} seconds") from hang
    if done.returncode:
        raise Failure(f"exit status {done.returncode}: {done.stderr.decode(errors='replace')}")
    with np.load(folder / "out.npz") as results:
        return dict(results)


def widened(x: Any) -> Any:
    return x.astype(np.float32) if x.dtype == "bfloat16" else x


def difference(program: Program, got: Scope, want: Scope, slack: Scope) -> str | None:
    for name, y in want.items():
        x = got[name]
        if (x.dtype, x.shape) != (widened(y).dtype, y.shape):
            return f"{name} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        wrong = ~(oracle.distance(x, y) <= oracle.tolerance(program, y) + slack.get(name, 0))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return f"{name}{list(at)} is {x[at]}, not {y[at]} ({wrong.sum()} of {y.size} differ)"
    return None


def check(softpod: Path, program: Program, xla: bool, folder: Path) -> str:
    """The verdict, unless it is a Failure."""
    try:
        want = oracle.answers(program, xla)
    except REFUSALS:
        return "refused by TensorFlow"
    if not all(np.isfinite(oracle.distance(y, 0)).all() for y in want.values()):
        return "overflowed in TensorFlow"
    got = run_softpod(softpod, program, want, folder)
    if not difference(program, got, want, {}):
        return "agreed"
    if problem := difference(program, got, want, oracle.sensitivity(program, want)):
        raise Failure(problem)
    return "agreed within their sensitivity to rounding"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--softpod", type=Path, default=Path("build/softpod"))
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=40, help="programs, with consecutive seeds")
    parser.add_argument("--no-xla", action="store_true", help="answer clusters with CPU kernels")
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")

    verdicts: collections.Counter[str] = collections.Counter()
    for seed in range(options.seed, options.seed + options.count):
        program = generate(seed)
        folder = Path(tempfile.mkdtemp(prefix=f"softpod-differential-{seed}-"))
        (folder / "program.txt").write_text(f"{program}\n")
        try:
            verdicts[check(options.softpod, program, not options.no_xla, folder)] += 1
            shutil.rmtree(folder)
        except Failure as failure:
            verdicts["failed"] += 1
            print(f"Seed {seed}: {failure}\n{program}\nIts files are in {folder}\n", flush=True)
    print(f"{options.count} programs:", ", ".join(f"{n} {v}" for v, n in verdicts.most_common()))
    return 1 if verdicts["failed"] or not verdicts["agreed"] else 0


if __name__ == "__main__":
    sys.exit(main())
