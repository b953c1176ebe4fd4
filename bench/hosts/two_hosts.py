"""Time training on one and two hosts of one CPU each, and print the manual's tables."""

import argparse
import json
import math
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import CHAINS, MODELS, RIVAL, workload
from workloads import Array

HERE = Path(__file__).resolve().parent
CPUS = sorted(os.sched_getaffinity(0))[:2]
MPIRUN = "mpirun --allow-run-as-root -np 2 --bind-to core --mca pml ob1 --mca oob_tcp_if_include lo"
WIRES = {
    "shared memory": f"{MPIRUN} --mca btl self,vader".split(),
    "TCP": f"{MPIRUN} --mca btl self,tcp --mca btl_tcp_if_include lo".split(),
}
MODEL = ["model.pb", "--init=ConfigureDistributedTPU", "--init=init", "--feeds=feeds.npz"]
DEMO = [str(HERE.parents[1] / "examples/fashion_mnist/graph.pb"), "--init", "init", "--cores", "8"]
DEMO_STEPS, TIMEOUT_SECONDS = 40, 120
TOLERANCE = 1e-2  # Of the last step's losses: training amplifies a different order of sums.


@dataclass
class Run:
    seconds: float  # The median step.
    messages: int  # All-reduces between hosts, in each step.
    result: Array


@dataclass
class Wire:
    launch: float  # Seconds for a step that does nothing.
    latency: float  # Seconds for an all-reduce of one number.
    bandwidth: float  # Bytes of a large all-reduce's operand per second.


@dataclass
class Load:
    """One host's share of a step."""

    compute: float
    messages: int
    gradient_bytes: int
    batch_bytes: int

    def seconds(self, wire: Wire, hosts: int, driver_feeds: bool = True) -> float:
        each_host = wire.launch + driver_feeds * self.batch_bytes / wire.bandwidth
        latency = (self.messages + 1) * math.log2(hosts) * wire.latency
        transfer = 2 * (hosts - 1) / hosts * self.gradient_bytes / wire.bandwidth
        return self.compute + (hosts - 1) * each_host + latency + transfer


def on_cpu(index: int) -> list[str]:
    return ["taskset", "--cpu-list", str(CPUS[index])]


def run_together(commands: list[list[str]], folder: Path) -> None:
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    logs = [folder / f"{i}.log" for i in range(len(commands))]
    processes = []
    try:
        for command, log in zip(commands, logs, strict=True):
            with log.open("w") as out:
                processes.append(
                    subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out)
                )
        for process, log in zip(processes, logs, strict=True):
            if process.wait(TIMEOUT_SECONDS):
                sys.exit(f"{process.args!r} failed:\n{log.read_text()}")
    finally:
        for process in processes:
            process.terminate()


def check(what: str, got: Array, want: Array) -> None:
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    if not error <= TOLERANCE:
        sys.exit(f"{what}: the result is off by {error:.2g} of its norm")


def table(title: str, head: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [head, ["---"] * len(head), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:.1f}"


@dataclass
class Bench:
    softpod: Path
    cache: Path
    rounds: int

    def once(self, name: str, steps: int, *launchers: list[str]) -> Run:
        """Runs a copy of the program under each launcher at once, and gives the slowest."""
        folder = self.cache / name
        folder.mkdir(exist_ok=True)
        args, fetch = (DEMO, "loss") if name == "demo" else ([*MODEL, "--cores=2"], "result")
        command = [str(self.softpod), "run", *args, "--fetch", fetch, "--steps", str(steps)]
        run_together(
            [
                [*launcher, *command, "--out", f"{i}.npz", "--trace", f"{i}.json"]
                for i, launcher in enumerate(launchers)
            ],
            folder,
        )
        runs = []
        for i in range(len(launchers)):
            events = json.loads((folder / f"{i}.json").read_text())["traceEvents"]
            times = [e["dur"] for e in events if e.get("cat") == "step"]
            waits = [e for e in events if e.get("cat") == "waiting for hosts"]
            messages = sum(e["args"]["action"] == "all_reduce" for e in waits) // len(times)
            result = np.load(folder / f"{i}.npz")[fetch]
            runs.append(Run(1e-6 * float(np.median(times[1:])), messages, result))
        return max(runs, key=lambda run: run.seconds)

    def best(self, name: str, steps: int, *launchers: list[str]) -> Run:
        runs = [self.once(name, steps, *launchers) for _ in range(self.rounds)]
        return min(runs, key=lambda run: run.seconds)

    def wire(self, launcher: list[str]) -> Wire:
        seconds = {}
        for name, (sums, _, steps) in CHAINS.items():
            run = self.best(name, steps, launcher)
            check(f"the {name} chain", run.result / 2.0**sums, np.ones(2))
            seconds[name] = run.seconds
        small, large = ((seconds[n] - seconds["launch"]) / CHAINS[n][0] for n in ("small", "large"))
        return Wire(seconds["launch"], small, 4 * CHAINS["large"][1] / (large - small))

    def spread(self, name: str, steps: int) -> tuple[Run, dict[str, Run]]:
        """On one host, and on two over each wire."""
        alone = self.best(name, steps, on_cpu(0))
        pods = {wire: self.best(name, steps, launcher) for wire, launcher in WIRES.items()}
        for wire, run in pods.items():
            check(f"{name} over {wire}", run.result, alone.result)
        return alone, pods

    def rival(self, want: Array) -> float:
        with socket.socket() as a, socket.socket() as b:
            for each in (a, b):
                each.bind(("127.0.0.1", 0))
            ports = ",".join(str(each.getsockname()[1]) for each in (a, b))
        worker = [sys.executable, str(HERE / "worker.py")]
        run_together([[*on_cpu(i), *worker, str(i), ports, f"{i}.npz"] for i in (0, 1)], self.cache)
        outs = [np.load(self.cache / f"{i}.npz") for i in (0, 1)]
        check("TensorFlow", np.concatenate([out["result"] for out in outs]), want)
        return max(float(out["seconds"]) for out in outs)


def speed_row(label: str, alone: Run, pods: dict[str, Run]) -> list[str]:
    cells = [f"{ms(run.seconds)} ({alone.seconds / run.seconds:.2f}x)" for run in pods.values()]
    return [label, ms(alone.seconds), *cells]


def model_row(label: str, load: Load, wires: dict[str, Wire], pods: dict[str, Run]) -> list[str]:
    row = [label, ms(load.compute), str(load.messages), f"{load.gradient_bytes / 1e6:.2f}"]
    for name, run in pods.items():
        model = load.seconds(wires[name], 2)
        row.append(f"{ms(model)} ({model / run.seconds - 1:+.0%})")
    return row


def print_prediction(loads: dict[str, Load], wires: dict[str, Wire]) -> None:
    tcp, shared = wires["TCP"], wires["shared memory"]
    networks = {
        "10 Gb/s": Wire(tcp.launch, 50e-6, min(1.1e9, tcp.bandwidth)),
        "100 Gb/s": Wire(shared.launch, 5e-6, min(11e9, shared.bandwidth)),
    }
    counts = (4, 16, 64, 256)
    rows = [
        [label, name]
        + [f"{load.compute / load.seconds(wire, n, False):.0%}" for n in counts]
        + [f"{load.compute / load.seconds(wire, counts[-1]):.0%}"]
        for label, load in loads.items()
        for name, wire in networks.items()
    ]
    head = ["model, batch of 2 hosts", "network", *map(str, counts), "256, fed by the driver"]
    table("Predicted share of a step spent computing, by hosts", head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--softpod", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="where the graphs are kept")
    parser.add_argument("--rounds", type=int, default=2, help="runs of which the best counts")
    options = parser.parse_args()
    if len(CPUS) < 2:
        sys.exit("two hosts need two CPUs")
    bench = Bench(options.softpod.resolve(), options.cache.resolve(), options.rounds)
    bench.cache.mkdir(parents=True, exist_ok=True)
    if not (bench.cache / "complete").exists():
        run_together([[sys.executable, str(HERE / "write_graphs.py")]], bench.cache)

    wires = {name: bench.wire(launcher) for name, launcher in WIRES.items()}
    rows = [
        [
            name,
            f"{1e6 * w.launch:.0f} µs",
            f"{1e6 * w.latency:.1f} µs",
            f"{w.bandwidth / 1e9:.2f} GB/s",
        ]
        for name, w in wires.items()
    ]
    table("Between two hosts", ["wire", "launch", "latency", "bandwidth"], rows)

    speeds, checks, loads, rival = [], [], {}, 0.0
    for (name, batch), steps in MODELS.items():
        label, share = f"{name}, {batch}", workload(name, batch // 2)
        alone, pods = bench.spread(f"{name}-{batch}", steps)
        compute = bench.best(f"{name}-{batch // 2}", steps, on_cpu(0), on_cpu(1)).seconds
        gradient_bytes = 4 * sum(map(math.prod, share.shapes.values()))
        loads[label] = Load(compute, pods["TCP"].messages, gradient_bytes, 4 * math.prod(share.x))
        speeds.append(speed_row(label, alone, pods))
        checks.append(model_row(label, loads[label], wires, pods))
        if (name, batch) == RIVAL:
            rival = bench.rival(alone.result)
    speeds.append(speed_row("the demo, 120", *bench.spread("demo", DEMO_STEPS)))
    speeds.append([f"{RIVAL[0]}, {RIVAL[1]}, in TensorFlow", "", "", ms(rival)])
    table("Milliseconds a step", ["model, batch", "1 host", *(f"2, {w}" for w in WIRES)], speeds)
    head = ["model, batch", "compute", "messages", "gradients, MB", *WIRES]
    table("The model's milliseconds for two hosts, and its error", head, checks)
    print_prediction(loads, wires)


if __name__ == "__main__":
    main()
