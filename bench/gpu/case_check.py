"""Runs conformance cases on an engine, in parallel."""

import os
import random
import re
import tempfile
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from children import Child, NoAnswer

from verdict import fault, read_case

MOST_RETRIES = 32
PROGRESS_EVERY = 100
SHOWN_AT_ONCE = 10
# After these, a GPU's context may be of no more use.
POISON = re.compile("CUDA_ERROR|CUDNN_STATUS|CUBLAS_STATUS")


@dataclass
class Runner:
    programs: Path  # The folder of softpod and run_many.
    cases: Path
    engine: str
    env: dict[str, str]
    case_seconds: float

    def words(self, name: str, out: Path) -> list[str]:
        return [*read_case(self.cases / name)["args"], "--engine", self.engine, "--out", str(out)]

    def alone(self, name: str, deadline: float) -> str | None:
        """The case's fault in a process of its own."""
        with tempfile.TemporaryDirectory() as scratch:
            out, folder = Path(scratch, "out.npz"), self.cases / name
            command = [str(self.programs / "softpod"), "run", *self.words(name, out)]
            child = Child(command, self.env, folder)
            try:
                status = child.wait(min(deadline, time.monotonic() + self.case_seconds))
                return fault(folder, status, child.said(), out)
            except NoAnswer as why:
                return str(why)
            finally:
                child.stop()

    def within(self, child: Child, name: str, deadline: float) -> str | None:
        """The case's fault in a run_many."""
        with tempfile.TemporaryDirectory() as scratch:
            out, folder = Path(scratch, "out.npz"), self.cases / name
            words = self.words(name, out)
            request = b"".join(
                os.fsencode(w) + b"\0" for w in [str(len(words)), str(folder), *words]
            )
            status = child.ask(request, min(deadline, time.monotonic() + self.case_seconds))
            return fault(folder, int(status), child.said(), out)


@dataclass
class Outcome:
    total: int = 0
    passed: dict[str, float] = field(default_factory=dict)  # Seconds, by case.
    failed: dict[str, str] = field(default_factory=dict)
    cut_off: dict[str, int] = field(default_factory=dict)  # Seconds, when the time ran out.
    alone: dict[str, str | None] = field(default_factory=dict)  # Failed cases' second faults.

    @property
    def done(self) -> int:
        return len(self.passed) + len(self.failed)

    def tally(self) -> str:
        left = self.total - self.done
        text = f"cases: {len(self.passed)} passed, {len(self.failed)} failed"
        return text + (f", {left} of {self.total} not run" if left else "")


def brief(text: str, size: int) -> str:
    """One line. Its start says what failed, and its end usually says why."""
    line = " ".join(text.split())
    return line if len(line) <= size else f"{line[: size // 3]} ... {line[-2 * size // 3 :]}"


def work_through(runner: Runner, queue: deque[str], deadline: float, outcome: Outcome) -> None:
    child = None
    while time.monotonic() < deadline:
        try:
            name = queue.popleft()
        except IndexError:
            break
        child, start = child or Child([runner.programs / "run_many"], runner.env), time.monotonic()
        try:
            why = runner.within(child, name, deadline)
            is_spent = bool(why and POISON.search(why))
        except NoAnswer as silence:
            if time.monotonic() >= deadline:
                outcome.cut_off[name] = round(time.monotonic() - start)
                break
            why, is_spent = str(silence), True
        if why:
            outcome.failed[name] = why
            if len(outcome.failed) <= SHOWN_AT_ONCE:
                print(f"FAIL {name}: {brief(why, 200)}")
        else:
            outcome.passed[name] = round(time.monotonic() - start, 2)
        if outcome.done % PROGRESS_EVERY == 0:
            print(f"{outcome.done} of {outcome.total} cases, {len(outcome.failed)} failed")
        if is_spent:
            child.stop()
            child = None
    if child:
        child.stop()


def check(
    runner: Runner, names: list[str], jobs: int, seed: int, deadline: float, outcome: Outcome
) -> None:
    """The order is random, so what has run by the deadline is a fair sample."""
    outcome.total = len(names)
    queue = deque(random.Random(seed).sample(names, len(names)))

    def retry(name: str) -> None:
        if time.monotonic() < deadline:
            why = runner.alone(name, deadline)
            if not why or time.monotonic() < deadline:
                outcome.alone[name] = why

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda _: work_through(runner, queue, deadline, outcome), range(jobs)))
        list(pool.map(retry, list(outcome.failed)[:MOST_RETRIES]))


def failure_lines(outcome: Outcome) -> list[str]:
    """Cases whose messages end alike share a line."""
    groups = defaultdict(list)
    for name, why in sorted(outcome.failed.items()):
        ending = re.sub(r"'[^']*'|[\d.]+", "", " ".join(why.split()))[-60:]
        groups[name if why.startswith("'") else ending].append(name)
    lines = []
    for first, *others in sorted(groups.values(), key=len, reverse=True):
        more = f" and {len(others)} more ({brief(' '.join(others), 120)})" if others else ""
        alone = " (but passed in a process of its own)" * (outcome.alone.get(first, "") is None)
        lines.append(f"FAIL {first}{alone}{more}: {brief(outcome.failed[first], 330)}")
    return lines
