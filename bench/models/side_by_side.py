"""Time the training of Keras models in softpod and in TensorFlow. README.md has the method."""

import argparse
import hashlib
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# The steps of softpod's short and long runs, and the relative error allowed in the losses of each.
RUNS = {
    "mobilenet": {2: 1e-4, 14: 5e-4},
    "lstm": {4: 1e-5, 36: 1e-4},
    "recommender-sgd": {8: 1e-5, 408: 5e-3},
    "recommender-adagrad": {8: 1e-5, 408: 5e-3},
}
ROUNDS = 2
PEER_SECONDS, PEER_LIMIT_SECONDS = 1.5, 30

# This stops glibc from giving large tensors back to the kernel after every step.
KEEP = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296:glibc.malloc.arena_max=1"
PEERS = {
    "oneDNN": ("plain", {"TF_ENABLE_ONEDNN_OPTS": "1", "GLIBC_TUNABLES": KEEP}),
    "Eigen": ("plain", {"TF_ENABLE_ONEDNN_OPTS": "0", "GLIBC_TUNABLES": KEEP}),
    "XLA": ("xla", {}),
}


class Process(NamedTuple):
    seconds: float
    rss_mb: float
    output: str


class Figures(NamedTuple):
    ms: float
    rss_mb: float


class Failure(Exception):
    """Why there is no figure."""


def run(command: list[str], folder: Path, env: dict[str, str], limit: float = 3600) -> Process:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | env, stdout=output, stderr=errors
        )
        alarm = threading.Timer(limit, child.kill)
        alarm.daemon = True
        alarm.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        alarm.cancel()
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise Failure(f"stopped after {limit} s" if seconds > limit else errors.read()[-8000:])
        return Process(seconds, usage.ru_maxrss / 1024, output.read())


def build(name: str, cache: Path, python: str) -> Path:
    """The model's folder, which is named for the sources that fill it."""
    stops = [str(steps) for steps in RUNS[name]]
    sources = [(HERE / file).read_text() for file in ("keras_models.py", "tpu_program.py")]
    folder = cache / f"{name}-{hashlib.sha256(repr([sources, stops]).encode()).hexdigest()[:8]}"
    if not (folder / "program.json").exists():
        print(f"building {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        env = {"PYTHONPATH": str(ROOT / "tests/conformance/make")}
        run([python, str(HERE / "tpu_program.py"), name, *stops], folder, env)
    return folder


def train_in_softpod(softpod: Path, folder: Path, steps: int, tolerance: float) -> Process:
    args = json.loads((folder / "program.json").read_text())["args"]
    with tempfile.NamedTemporaryFile(suffix=".npz") as out:
        command = [str(softpod), "run", *args, "--steps", str(steps), "--out", out.name]
        process = run(command, folder, {})
        with np.load(out.name) as results, np.load(folder / "expect.npz") as answers:
            got, want = results["result"], answers[str(steps)]
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    if not error <= tolerance:
        raise Failure(f"after {steps} steps, the losses differ from TensorFlow's by {error:.1e}")
    return process


def time_softpod(name: str, folder: Path, softpod: Path) -> Figures:
    short, long = (
        min(train_in_softpod(softpod, folder, steps, tolerance) for _ in range(ROUNDS))
        for steps, tolerance in RUNS[name].items()
    )
    steps = max(RUNS[name]) - min(RUNS[name])
    return Figures(1e3 * (long.seconds - short.seconds) / steps, long.rss_mb)


def time_tensorflow(name: str, folder: Path, python: str, peer: str) -> Figures:
    mode, env = PEERS[peer]
    command = [python, str(HERE / "tf_training.py"), name, mode, str(PEER_SECONDS)]
    try:
        process = run(command, folder, env, PEER_LIMIT_SECONDS)
    except Failure as why:
        reason = next((line for line in str(why).splitlines() if "Error: " in line), str(why))
        print(f"{name} with {peer}: {reason[:160]}", file=sys.stderr)
        return Figures(math.inf, math.inf)
    return Figures(float(process.output.split()[-1]), process.rss_mb)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(RUNS))
    parser.add_argument("--softpod", type=Path, default=ROOT / "build/softpod")
    parser.add_argument("--tf", default=sys.executable, help="a Python with TensorFlow, tf-keras")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "softpod-models"))
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=list(PEERS), help="list none to skip them"
    )
    options = parser.parse_args()
    for name in set(options.models) - set(RUNS):
        parser.error(f"there is no model '{name}'; choose from {', '.join(RUNS)}")
    return options


def cell(figure: float, places: int = 2) -> str:
    return f"{figure:.{places}f}" if figure < math.inf else "-"


def print_row(cells: list[str]) -> None:
    print(f"| {cells[0]:19} |", *(f"{text:>10} |" for text in cells[1:]), flush=True)


def main() -> None:
    options = parse_options()
    folders = {name: build(name, options.cache, options.tf) for name in options.models or RUNS}
    heads = ["model", "softpod ms", "softpod MB"]
    if options.peers:
        heads += [*(f"{peer} ms" for peer in options.peers), "TF MB", "speed-up"]
    print_row(heads)
    print_row(["---"] * len(heads))
    for name, folder in folders.items():
        ours = time_softpod(name, folder, options.softpod.resolve())
        cells = [name, cell(ours.ms), cell(ours.rss_mb, 0)]
        if theirs := [time_tensorflow(name, folder, options.tf, peer) for peer in options.peers]:
            cells += [cell(peer.ms) for peer in theirs]
            cells += [cell(min(peer.rss_mb for peer in theirs), 0), cell(min(theirs).ms / ours.ms)]
        print_row(cells)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
