"""Times training steps in softpod beside JAX, and compares their losses."""

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from children import Child, NoAnswer
from contestants import FIRST_TOLERANCE, LAST_TOLERANCE, error

TARGET = 1.05
SIDES = ("softpod", "jax")
CHECKED_STEPS = 16
ROUNDS, ROUND_SECONDS = 3, 0.5
START_SECONDS = 90


@dataclass
class Side:
    about: str = ""
    first_step_seconds: float = 0.0
    ms: list[float] = field(default_factory=list)
    mean_losses: list[float] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    failure: str = ""


@dataclass
class Race:
    sides: dict[str, Side] = field(default_factory=lambda: {side: Side() for side in SIDES})
    errors: list[float] = field(default_factory=list)  # Between the sides' losses, by step.
    progress: float = 0.0  # How far JAX's last losses are from its first.

    @property
    def ratio(self) -> float | None:
        ours, theirs = (self.sides[side].ms for side in SIDES)
        return float(np.median(ours) / np.median(theirs)) if ours and theirs else None

    @property
    def verdict(self) -> str:
        if any(side.failure for side in self.sides.values()):
            return "FAILED"
        if not self.ratio:
            return "not run"
        if not (self.errors[0] <= FIRST_TOLERANCE and self.errors[-1] <= LAST_TOLERANCE):
            return "LOSSES DIFFER"
        if not self.progress > 2 * LAST_TOLERANCE:
            return "LOSSES STAND STILL"
        return "ok" if self.ratio <= TARGET else "SLOW"


def heading() -> str:
    return (
        f"{'ms/step':<12}{'softpod':>9}{'JAX':>9}{'ratio':>7}  {'loss error':<17}"
        f"{'first step, s':<15}target {TARGET}"
    )


def row(name: str, race: Race) -> str:
    sides = race.sides.values()
    times = "".join(f"{np.median(s.ms):9.2f}" if s.ms else f"{'-':>9}" for s in sides)
    ratio = f"{race.ratio:.3f}" if race.ratio else "-"
    errors = f"{race.errors[0]:.0e} to {race.errors[-1]:.0e}" if race.errors else "-"
    first = " / ".join(f"{s.first_step_seconds:.1f}" for s in sides)
    return f"{name:<12}{times}{ratio:>7}  {errors:<17}{first:<15}{race.verdict}"


class Trainer:
    """A trainer.py. After a failure it answers None."""

    def __init__(self, args: list[str], env: dict[str, str], side: Side) -> None:
        self.child = Child([sys.executable, Path(__file__).with_name("trainer.py"), *args], env)
        self.side = side

    def ask(self, deadline: float, *request: object) -> Any:
        if self.side.failure:
            return None
        try:
            return json.loads(self.child.ask(json.dumps(request).encode() + b"\n", deadline))
        except NoAnswer as why:
            self.side.failure = f"in '{request[0]}', {why}"
            self.child.stop()
            return None

    def losses(self, deadline: float) -> Any:
        start = time.monotonic()
        first = self.ask(deadline, "losses", 1)
        self.side.first_step_seconds = time.monotonic() - start
        rest = self.ask(deadline, "losses", CHECKED_STEPS - 1)
        if not rest:
            return None
        losses = np.array(first + rest)
        self.side.mean_losses = list(map(float, losses.mean(1)))
        return losses


def run_race(pair: list[Trainer], race: Race, deadline: float) -> None:
    """The sides take turns even to compile, since XLA chooses kernels by timing them."""
    ours, theirs = (trainer.losses(deadline) for trainer in pair)
    if ours is not None and theirs is not None:
        race.errors = list(map(error, ours, theirs))
        race.progress = error(theirs[0], theirs[-1])
    for _ in range(ROUNDS):
        for trainer in pair:
            trainer.side.ms += trainer.ask(deadline, "time", ROUND_SECONDS) or []
    for trainer in pair:
        trainer.side.details = trainer.ask(deadline, "details") or {}
        trainer.child.stop()


def check(
    races: dict[str, Race],
    programs: Path,
    engine: str,
    envs: dict[tuple[str, str], dict[str, str]],
    deadline: float,
) -> None:
    """`programs` is named for the size, and `envs` is by workload and side."""

    def start(name: str, side: str) -> Trainer:
        args = [side, programs.name, name, str(programs / f"{name}.pb"), engine]
        return Trainer(args, envs[name, side], races[name].sides[side])

    pairs = {name: [start(name, side) for side in SIDES] for name in races}
    ready = min(deadline, time.monotonic() + START_SECONDS)
    trainers = [trainer for pair in pairs.values() for trainer in pair]
    for trainer in trainers:
        trainer.side.about = trainer.ask(max(ready, time.monotonic() + 1), "describe") or ""
    print(", ".join(dict.fromkeys(t.side.about for t in trainers if t.side.about)))
    print(heading())
    for turn, (name, pair) in enumerate(pairs.items()):
        now = time.monotonic()
        if now < deadline:
            # One that hangs must leave time for the others.
            share = 1 if turn == len(pairs) - 1 else 0.6
            run_race(pair, races[name], now + share * (deadline - now))
        print(row(name, races[name]))
    for trainer in trainers:
        trainer.child.stop()
