#!/usr/bin/env python3
"""Measure how the commands' time and memory grow with the number of nodes in a graph.

Each figure is that of a whole process, less the same for a graph of ten nodes. The tensors are
tiny, so for `run`, nearly all of it is loading and compiling.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from scaling_graphs import SHAPES

COMMANDS = {
    "run": ["--threads", "1"],
    "check": [],
    "inspect": ["--json"],
    "convert": ["--out", "converted.pb", "--force"],
}
# A child's peak starts at its parent's, so a small process stands between.
_MEASURE = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float  # Of CPU time.
    peak: int  # Resident bytes.
    status: int
    errors: str


def cost_of(*command: object, folder: Path) -> Cost:
    words = [sys.executable, "-ISc", _MEASURE, *map(str, command)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    seconds, peak = done.stdout.split()
    return Cost(float(seconds), int(peak), done.returncode, done.stderr)


def measure(softpod: Path, command: str, model: Path, *wrapper: str) -> Cost:
    flags = COMMANDS[command]
    if command == "run" and not model.name.startswith("mlir"):
        flags = [*flags, "--init", "init", "--fetch", "out"]
    cost = cost_of(*wrapper, softpod, command, model, *flags, folder=model.parent)
    if cost.status:
        raise RuntimeError(f"softpod {command} failed on {model}:\n{cost.errors}")
    return cost


def instructions(softpod: Path, command: str, model: Path) -> int:
    """Unlike time, this is the same on a busy machine. It needs Valgrind."""
    counter = ("valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts")
    measure(softpod, command, model, *counter)
    return int(re.findall(r"summary: (\d+)", (model.parent / "counts").read_text())[0])


def write(shape: str, nodes: int, folder: Path) -> Path:
    path = folder.resolve() / f"{shape}-{nodes}"
    path.write_bytes(SHAPES[shape](nodes))
    return path


def row(softpod: Path, command: str, models: list[Path], rounds: int) -> str:
    base, *costs = (min(measure(softpod, command, m) for _ in range(rounds)) for m in models)
    times = (f"{1e3 * (cost.seconds - base.seconds):9.1f}" for cost in costs)
    sizes = (f"{(cost.peak - base.peak) / 2**20:9.1f}" for cost in costs)
    return " ".join([*times, "  ", *sizes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"default: all of {', '.join(SHAPES)}")
    parser.add_argument("--softpod", type=Path, default="build/softpod")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3, help="the best of them counts")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the graphs there")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"no shape named {', '.join(sorted(unknown))}")

    counts = [f"{nodes:9}" for nodes in options.nodes]
    print(f"{'ms, then MiB, for nodes':23}", *counts, "  ", *counts)
    with tempfile.TemporaryDirectory() as scratch:
        for shape in options.shapes or SHAPES:
            models = [write(shape, n, options.keep or Path(scratch)) for n in [10, *options.nodes]]
            for command in options.commands:
                figures = row(options.softpod.resolve(), command, models, options.rounds)
                print(f"{shape:15} {command:7}", figures, flush=True)


if __name__ == "__main__":
    main()
