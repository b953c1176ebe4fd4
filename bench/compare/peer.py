"""What every peer process shares: its arguments, the timed loop and the replies to measure.py."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from workloads import WORKLOADS, Array, Workload


class Runner(NamedTuple):
    reset: Callable[[], Any]
    step: Callable[[], Any]  # Returns the result so far, which np.array waits for.


def load(name: str) -> dict[str, Array]:
    with np.load(name + ".npz") as arrays:
        return dict(arrays)


def server(work: Workload, answer: Callable[[Array], Any]) -> Runner:
    """Send one request a step, wait for its answer and add the answers up."""
    x, count, total = load("batch")["x"], 0, 0

    def reset() -> None:
        nonlocal count, total
        count = total = 0

    def step() -> Any:
        nonlocal count, total
        count += 1
        total = total + np.asarray(answer(work.vary(x, x.dtype.type(count))))
        return total

    return Runner(reset, step)


def advance(runner: Runner, steps: int) -> Array:
    for _ in range(steps - 1):
        runner.step()
    return np.array(runner.step())


def main(make: Callable[[Workload, str], Runner], version: str) -> None:
    """Arguments: WORKLOAD MODE OUT.npz [--once]. Each input line is the seconds for one run."""
    name, mode, out, *once = sys.argv[1:]
    work = WORKLOADS[name]
    runner = make(work, mode)
    if once:
        np.savez(out, result=advance(runner, 1))
        os._exit(0)
    advance(runner, work.first_steps)
    print(json.dumps({"version": version}), flush=True)
    for seconds in sys.stdin:
        runner.reset()
        done = work.first_steps
        first = advance(runner, done)
        start = time.perf_counter()
        for rung in work.rungs:
            last, done = advance(runner, rung - done), rung
            elapsed = time.perf_counter() - start
            if elapsed >= float(seconds):
                break
        np.savez(out, first=first, last=last)
        print(json.dumps({"steps": done, "seconds": elapsed}), flush=True)
    os._exit(0)
