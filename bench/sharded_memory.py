#!/usr/bin/env python3
"""Measure each rank's peak memory while a model with sharded weights trains.

The model is a stack of square tanh layers, each split by columns over the cores, and trained by
SGD. It runs once in one process and once under mpirun, with one core for each rank. The script
fails if the losses differ, or if a rank's peak passes 40% of the one process's.
"""

import argparse
import json
import math
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

STARTS = ("random", "fill", "whole", "checkpoint")
PLACEMENTS = ("none", "task", "core")
MOST_SHARE = 0.4
BATCH = 8
STEPS = 3
FLOAT, INT32, RESOURCE = "type: DT_FLOAT", "type: DT_INT32", "type: DT_RESOURCE"
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def shape(dims: Sequence[int]) -> str:
    return " ".join(f"dim {{ size: {size} }}" for size in dims)


def octal(data: bytes) -> str:
    return 's: "' + "".join(f"\\{byte:03o}" for byte in data) + '"'


class Graph:
    """A GraphDef in text form."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.common: dict[str, str] = {}
        self.device = ""

    def add(self, op: str, *inputs: str, name: str = "", **attrs: str) -> str:
        name = name or f"{op}_{len(self.lines)}"
        fields = [f'name: "{name}" op: "{op}" device: "{self.device}"']
        fields += [f'input: "{source}"' for source in inputs]
        fields += [
            f'attr {{ key: "{k}" value {{ {v} }} }}' for k, v in (attrs | self.common).items()
        ]
        self.lines.append(f"node {{ {' '.join(fields)} }}\n")
        return name

    def real(self, value: float) -> str:
        tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{}} float_val: {value} }}"
        return self.add("Const", dtype=FLOAT, value=tensor)

    def ints(self, *values: int) -> str:
        dims = shape([len(values)])
        tensor = f"tensor {{ dtype: DT_INT32 tensor_shape {{ {dims} }} int_val: {list(values)} }}"
        return self.add("Const", dtype=INT32, value=tensor)

    def math(self, op: str, *inputs: str, **attrs: str) -> str:
        return self.add(op, *inputs, T=FLOAT, **attrs)

    def noise(self, rows: int, columns: int, scale: float) -> str:
        seed = f"i: {len(self.lines) + 1}"
        dims = self.ints(rows, columns)
        uniform = self.add("RandomUniform", dims, T=INT32, dtype=FLOAT, seed=seed)
        return self.math("Mul", self.math("Sub", uniform, self.real(0.5)), self.real(scale))


@dataclass(frozen=True)
class Model:
    width: int
    layers: int
    cores: int
    start: str = "random"
    placement: str = "none"

    def initial_shards(self, g: Graph, devices: Sequence[str]) -> list[str]:
        columns, scale = self.width // self.cores, math.sqrt(12 / self.width)
        whole = g.noise(self.width, self.width, scale) if self.start == "whole" else None
        shards = []
        for core, device in enumerate(devices):
            g.device = device
            dims = g.ints(self.width, columns)
            if whole:
                shards.append(g.math("Slice", whole, g.ints(0, core * columns), dims, Index=INT32))
            elif self.start == "fill":
                shards.append(g.math("Fill", dims, g.real((core + 1) / self.width)))
            else:
                shards.append(g.noise(self.width, columns, scale))
        g.device = ""
        return shards

    def add_weight(self, g: Graph, layer: int, assignments: list[str]) -> str:
        pattern = {"none": "", "task": "/job:worker/task:{}", "core": "/device:TPU:{}"}
        devices = [pattern[self.placement].format(core) for core in range(self.cores)]
        dims = f"shape {{ {shape([self.width, self.width // self.cores])} }}"
        handles = []
        for core, value in enumerate(self.initial_shards(g, devices)):
            g.device = devices[core]
            handles.append(g.add("VarHandleOp", name=f"w{layer}_{core}", dtype=FLOAT, shape=dims))
            assignments.append(g.add("AssignVariableOp", handles[-1], value, dtype=FLOAT))
        g.device = ""
        return g.add(
            "TPUPartitionedInputV2",
            *handles,
            T=RESOURCE,
            N=f"i: {self.cores}",
            partition_dims=f"list {{ i: [1, {self.cores}] }}",
        )

    def add_metadata(self, g: Graph) -> str:
        places = [number for core in range(self.cores) for number in (core, 0, 0, 0)]
        topology = struct.pack(
            "12B", 10, 4, self.cores, 1, 1, 1, 16, 1, 24, self.cores, 34, len(places)
        )
        return g.add(
            "TPUReplicateMetadata",
            num_replicas="i: 1",
            num_cores_per_replica=f"i: {self.cores}",
            use_spmd_for_xla_partitioning="b: true",
            topology=octal(topology + bytes(places)),
            device_assignment=f"list {{ i: {places} }}",
        )

    def add_training(self, g: Graph, batch: str, handles: Sequence[str]) -> str:
        """The loss is half the mean square of the last layer, summed over its columns."""
        hidden = [g.math("Identity", batch, f"^{self.add_metadata(g)}")]
        weights = [g.add("ReadVariableOp", handle, dtype=FLOAT) for handle in handles]
        for weight in weights:
            hidden.append(g.math("Tanh", g.math("MatMul", hidden[-1], weight)))
        gradient = g.math("Mul", hidden[-1], g.real(1 / BATCH))
        updates = []
        for i in reversed(range(self.layers)):
            gradient = g.math("TanhGrad", hidden[i + 1], gradient)
            step = g.math("Mul", gradient, g.real(1 / self.width))
            change = g.math("MatMul", hidden[i], step, transpose_a="b: true")
            gradient = g.math("MatMul", gradient, weights[i], transpose_b="b: true")
            after = f"^{weights[i]}"
            updates.append(g.add("AssignSubVariableOp", handles[i], change, after, dtype=FLOAT))
        total = g.math("L2Loss", hidden[-1])
        return g.math("Mul", total, g.real(1 / BATCH), *(f"^{update}" for update in updates))

    def text(self) -> str:
        g = Graph()
        assignments: list[str] = []
        handles = [self.add_weight(g, layer, assignments) for layer in range(self.layers)]
        g.add("NoOp", *(f"^{assignment}" for assignment in assignments), name="init")
        batch = g.math("TPUReplicatedInput", g.noise(BATCH, self.width, 2), N="i: 1")
        g.common = {"_tpu_replicate": 's: "training"'}
        loss = self.add_training(g, batch, handles)
        g.common = {}
        g.math("TPUReplicatedOutput", loss, name="loss", num_replicas="i: 1")
        return "".join(g.lines)


@dataclass(frozen=True)
class Outcome:
    loss: float
    peaks: list[int]  # In bytes, by rank.


def record_peak(folder: Path, command: list[str]) -> int:
    """Runs as one rank."""
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    (folder / f"{rank}.peak").write_text(str(usage.ru_maxrss * 1024))
    return os.waitstatus_to_exitcode(status)


def run(softpod: Path, folder: Path, ranks: int, *flags: str) -> Outcome:
    launcher = ["mpirun", "--bind-to", "none", "-np", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, str(Path(__file__).resolve()), "--rank-of", str(folder)]
    command += [str(softpod), "run", "model.pbtxt", "--fetch", "loss", "--threads", "1", *flags]
    environment = os.environ | MPI_ENVIRONMENT
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    peaks = [int((folder / f"{rank}.peak").read_text()) for rank in range(ranks)]
    return Outcome(float(printed.split()[-1]), peaks)


def measure(softpod: Path, model: Model, folder: Path) -> tuple[Outcome, Outcome]:
    """In one process, and with a rank for each core."""
    (folder / "model.pbtxt").write_text(model.text())
    start = ["--init", "init"]
    if model.start == "checkpoint":
        run(softpod, folder, model.cores, *start, "--save", "saved/model")
        start = ["--restore", "saved"]
    flags = [*start, "--steps", str(STEPS)]
    return run(softpod, folder, 1, *flags), run(softpod, folder, model.cores, *flags)


def main() -> int:
    if sys.argv[1:2] == ["--rank-of"]:
        return record_peak(Path(sys.argv[2]), sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--softpod", type=Path, default=Path("build/softpod"))
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--layers", type=int, default=32, help="with the width: 2 GiB of weights")
    parser.add_argument("--ranks", type=int, choices=range(2, 17), default=4, metavar="2..16")
    parser.add_argument("--start", choices=STARTS, default="random", help="the first values")
    parser.add_argument("--placement", choices=PLACEMENTS, default="none", help="of the variables")
    options = parser.parse_args()
    if options.width % options.ranks or not shutil.which("mpirun"):
        parser.error("it needs Open MPI's mpirun, and a width that the ranks divide")

    model = Model(options.width, options.layers, options.ranks, options.start, options.placement)
    with tempfile.TemporaryDirectory() as folder:
        alone, spread = measure(options.softpod.resolve(), model, Path(folder))
    share = max(spread.peaks) / alone.peaks[0]
    report = {
        "weights_mib": 4 * model.layers * model.width**2 >> 20,
        "one_process_mib": alone.peaks[0] >> 20,
        "ranks_mib": [peak >> 20 for peak in spread.peaks],
        "largest_share": round(share, 3),
        "losses": [alone.loss, spread.loss],
    }
    print(json.dumps(report))
    return int(share > MOST_SHARE or not math.isclose(alone.loss, spread.loss, rel_tol=1e-3))


if __name__ == "__main__":
    sys.exit(main())
