"""Trains one workload in softpod or in JAX, as step_check.py asks.

Arguments: SIDE SIZE WORKLOAD PROGRAM ENGINE. Each input line is a JSON list of a method of Trainer
and its arguments, and gets a JSON line back. On both sides a step takes the batch from the host and
brings the losses back, and the weights stay on the device.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gpu_workloads import SIZES
from workloads import Array, Workload

DETAIL_STEPS = 5


def step_times(step: Callable[[], object], seconds: float) -> list[float]:
    """In milliseconds."""
    step()  # The device has been idle.
    marks = [time.perf_counter()]
    while len(marks) <= 3 or marks[-1] - marks[0] < seconds:
        step()
        marks.append(time.perf_counter())
    return list(map(float, 1e3 * np.diff(marks)))


class Trainer:
    about: str

    def step(self) -> Array:
        """Each example's loss."""
        raise NotImplementedError

    def details(self) -> Any:
        """What may explain its time."""
        raise NotImplementedError

    def describe(self) -> str:
        return self.about

    def losses(self, steps: int) -> list[list[float]]:
        return [list(map(float, self.step())) for _ in range(steps)]

    def time(self, seconds: float) -> list[float]:
        return step_times(self.step, seconds)


class Softpod(Trainer):
    def __init__(self, work: Workload, program: str, engine: str) -> None:
        import softpod

        weights, self.batch = work.arrays()
        self.session = softpod.Session(program, cores=work.cores, engine=engine)
        self.session.run(targets="ConfigureDistributedTPU")
        self.session.run(feeds=work.variables(weights), targets="init")
        self.train = self.session.prepare("result", ["x", "y"])
        self.about = f"softpod {softpod.__version__}"

    def step(self) -> Array:
        return self.train(self.batch["x"], self.batch["y"])

    def details(self) -> Any:
        with self.session.profile() as profile:
            self.losses(DETAIL_STEPS)
        return {"compilations": self.session.compile_count, "profile": profile.table(rows=8)}


class Jax(Trainer):
    def __init__(self, work: Workload) -> None:
        import jax
        from peer_jax import train_step

        jax.config.update("jax_default_matmul_precision", "highest")
        weights, self.batch = work.arrays()
        self.put = jax.device_put
        self.state = jax.block_until_ready(self.put(work.variables(weights)))
        self.train = jax.jit(partial(train_step, work), donate_argnums=0)
        self.about = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    def step_on(self, batch: dict[str, Any]) -> Array:
        self.state, losses = self.train(self.state, batch["x"], batch["y"])
        return np.asarray(losses)

    def step(self) -> Array:
        return self.step_on(self.batch)

    def details(self) -> Any:
        times = step_times(partial(self.step_on, self.put(self.batch)), 0.2)
        return {"ms_without_upload": float(np.median(times))}


def main(side: str, size: str, name: str, program: str, engine: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # A library may print.
    work = SIZES[size][name]
    trainer = Softpod(work, program, engine) if side == "softpod" else Jax(work)
    for line in sys.stdin:
        method, *args = json.loads(line)
        print(json.dumps(getattr(trainer, method)(*args)), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
