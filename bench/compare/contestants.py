"""Start softpod or a peer, time it, and check what it computed."""

import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Array, Workload

HERE = Path(__file__).resolve().parent
# Relative 2-norm error. The first is too tight for bf16. Training drifts over a long run.
FIRST_TOLERANCE, LAST_TOLERANCE = 5e-5, 2e-3


class Failure(Exception):
    """Why a contestant gets no time."""


def error(got: Array, want: Array) -> float:
    return float(
        np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64))
    )


@dataclass
class Contestant:
    column: str
    setting: str
    command: list[str]
    env: dict[str, str]
    work: Workload
    folder: Path
    out: Path
    version: str = ""
    failure: str = ""
    samples: list[float] = field(default_factory=list)  # Milliseconds, one for each round.
    errors: dict[int, float] = field(default_factory=dict)  # By the number of steps run.
    rss_mb: float = 0.0

    @property
    def ms(self) -> float:
        return min(self.samples)

    def check(self, key: str, steps: int) -> None:
        try:
            with np.load(self.out) as results, np.load(self.folder / "expect.npz") as answers:
                got, want = results[key], answers[str(steps)]
        except (OSError, KeyError, ValueError) as why:
            raise Failure(f"no result: {why}") from why
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise Failure(
                f"wrong result: {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
            )
        self.errors[steps] = error(got, want)
        if not self.errors[steps] <= (
            FIRST_TOLERANCE if steps <= self.work.first_steps else LAST_TOLERANCE
        ):
            raise Failure(
                f"wrong result after {steps} steps: relative error {self.errors[steps]:.1e}"
            )

    def spawn(self, args: list[str], stdout: int) -> subprocess.Popen[str]:
        self.out.unlink(missing_ok=True)
        with self.out.with_suffix(".log").open("w") as log:
            return subprocess.Popen(
                [*self.command, *args],
                cwd=self.folder,
                env=os.environ | self.env,
                text=True,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=log,
            )

    def crash(self, status: int) -> Failure:
        said = " ".join(self.out.with_suffix(".log").read_text(errors="replace").split())
        return Failure(f"exit status {status}: {said[-200:]}")

    def run(self, args: list[str], steps: int) -> float:
        """The seconds that one whole process takes. A hang ends at measure.py's alarm."""
        start = time.perf_counter()
        with self.spawn(args, subprocess.DEVNULL) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.kill()
                raise
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise self.crash(process.returncode)
        self.rss_mb = usage.ru_maxrss / 1024
        self.check("result", steps)
        return seconds

    def cold(self) -> None:
        """Add the time of a whole process that runs one step."""
        raise NotImplementedError

    def round(self, seconds: float) -> None:
        """Add the time of one step, from a run of at least that long."""
        raise NotImplementedError

    def start(self) -> None:
        """Begin any preparation, without waiting for it."""

    def ready(self) -> None:
        """Wait for the preparation."""

    def stop(self) -> None:
        """End any process that is left."""


@dataclass
class Softpod(Contestant):
    """Timed from outside: a long run less a short one."""

    rung: int = 0
    short: list[float] = field(default_factory=list)
    long: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return self.per_step(min(self.long), min(self.short)) if self.long else min(self.samples)

    def per_step(self, long: float, short: float) -> float:
        return 1e3 * (long - short) / (self.rung - self.work.first_steps)

    def steps(self, steps: int) -> float:
        return self.run(["--steps", str(steps), "--out", str(self.out)], steps)

    def ready(self) -> None:
        self.steps(self.work.first_steps)  # An engine may keep what it compiles on disk.

    def cold(self) -> None:
        self.samples.append(1e3 * self.steps(1))

    def round(self, seconds: float) -> None:
        self.short.append(self.steps(self.work.first_steps))
        for rung in [self.rung] if self.rung else self.work.rungs:
            long = self.steps(rung)
            if long - self.short[-1] >= max(seconds, self.short[-1]):
                break
        self.rung = rung
        self.long.append(long)
        self.samples.append(self.per_step(long, self.short[-1]))
        if self.ms <= 0:
            raise Failure("the long run took no more time than the short one")


@dataclass
class Peer(Contestant):
    """Times itself, in a process that sleeps between its rounds."""

    process: subprocess.Popen[str] | None = None

    def cold(self) -> None:
        self.samples.append(1e3 * self.run([str(self.out), "--once"], 1))

    def reply(self) -> dict[str, Any]:
        assert self.process and self.process.stdout
        for line in self.process.stdout:
            if line.startswith("{"):
                return dict(json.loads(line))
        raise self.crash(self.process.wait())

    def start(self) -> None:
        self.process = self.spawn([str(self.out)], subprocess.PIPE)

    def ready(self) -> None:
        self.version = self.reply()["version"]

    def round(self, seconds: float) -> None:
        assert self.process
        if self.process.poll() is None:
            print(seconds, file=self.process.stdin, flush=True)
        reply = self.reply()
        self.check("first", self.work.first_steps)
        self.check("last", reply["steps"])
        self.samples.append(1e3 * reply["seconds"] / (reply["steps"] - self.work.first_steps))

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
