#!/usr/bin/env python3
"""Time how loading and compiling grow with the number of nodes in a cluster.

Each figure is the CPU time of a whole `softpod run` of one step, less that of a graph of ten
nodes. The tensors are tiny, so running the step is a small part of it.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

REPLICAS = 2
WIDTH = 4
FLOAT, INT32 = 1, 3


def varint(number: int) -> bytes:
    low = bytes([number & 0x7F | (0x80 if number > 0x7F else 0)])
    return low + varint(number >> 7) if number > 0x7F else low


def field(number: int, value: int | str | bytes) -> bytes:
    """One field of a protocol buffer."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def shape(dims: Sequence[int]) -> bytes:
    return b"".join(field(2, field(1, size)) for size in dims)


def of_type(dtype: int) -> bytes:
    return field(6, dtype)


class Graph:
    """A GraphDef with one cluster. Attributes are serialised AttrValues."""

    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self.initialisers: list[str] = []
        self.updates: list[str] = []
        self.inside("TPUReplicateMetadata", num_replicas=field(3, REPLICAS))

    def host(self, op: str, *inputs: str, name: str = "", **attrs: bytes) -> str:
        name = name or f"n{len(self.nodes)}"
        parts = [field(1, name), field(2, op), *(field(3, edge) for edge in inputs)]
        parts += [field(5, field(1, key) + field(2, value)) for key, value in attrs.items()]
        self.nodes.append(field(1, b"".join(parts)))
        return name

    def inside(self, op: str, *inputs: str, **attrs: bytes) -> str:
        return self.host(op, *inputs, name="", _tpu_replicate=field(2, "cluster"), **attrs)

    def apply(self, op: str, *inputs: str, **attrs: bytes) -> str:
        return self.inside(op, *inputs, T=of_type(FLOAT), **attrs)

    def constant(self, value: float, dims: Sequence[int], on_host: bool = False) -> str:
        tensor = field(1, FLOAT) + field(2, shape(dims)) + field(5, struct.pack("<f", value))
        if on_host:
            return self.host("Const", dtype=of_type(FLOAT), value=field(8, tensor))
        return self.inside("Const", dtype=of_type(FLOAT), value=field(8, tensor))

    def batch(self) -> str:
        parts = [self.constant(1 + i, (WIDTH, WIDTH), on_host=True) for i in range(REPLICAS)]
        joined = self.host("TPUReplicatedInput", *parts, T=of_type(FLOAT), N=field(3, REPLICAS))
        return self.apply("Identity", joined)

    def variable(self, value: str) -> str:
        handle = self.host("VarHandleOp", dtype=of_type(FLOAT), shape=field(7, shape([WIDTH] * 2)))
        self.initialisers.append(self.host("AssignVariableOp", handle, value, dtype=of_type(FLOAT)))
        return handle

    def finish(self, result: str) -> bytes:
        last = self.apply("Identity", result, *(f"^{update}" for update in self.updates))
        replicas = field(3, REPLICAS)
        self.host("TPUReplicatedOutput", last, name="out", T=of_type(FLOAT), num_replicas=replicas)
        self.host("NoOp", *(f"^{node}" for node in self.initialisers), name="init")
        return b"".join(self.nodes)


def chain(g: Graph, nodes: int) -> str:
    """Each node uses the one before."""
    x = first = g.batch()
    for _ in range(nodes // 4):
        x = g.apply("Tanh", g.apply("AddV2", g.apply("MatMul", g.apply("Neg", x), first), x))
    return x


def elementwise(g: Graph, nodes: int) -> str:
    """A chain that could all be fused."""
    x = first = g.batch()
    for _ in range(nodes // 2):
        x = g.apply("Tanh", g.apply("AddV2", x, first))
    return x


def fan(g: Graph, nodes: int) -> str:
    """One value has many users, and one node sums them all."""
    x = g.batch()
    terms = [g.apply("Tanh", g.apply("Mul", x, g.constant(i, ()))) for i in range(nodes // 3)]
    return g.apply("AddN", *terms, N=field(3, len(terms)))


def variables(g: Graph, nodes: int) -> str:
    """Dense layers, with their gradients, all-reduces and updates."""
    x, rate = g.batch(), g.constant(0.01, ())
    start = g.constant(0.1, (WIDTH, WIDTH), on_host=True)
    members = struct.pack(f"<{REPLICAS}i", *range(REPLICAS))
    table = field(1, INT32) + field(2, shape((1, REPLICAS))) + field(4, members)
    group = g.inside("Const", dtype=of_type(INT32), value=field(8, table))
    layers = []
    for _ in range(nodes // 10):
        handle = g.variable(start)
        w = g.inside("ReadVariableOp", handle, dtype=of_type(FLOAT))
        y = g.apply("Tanh", g.apply("MatMul", x, w))
        layers.append((handle, w, x, y))
        x = y
    dy = x
    for handle, w, x, y in reversed(layers):
        dz = g.apply("TanhGrad", y, dy)
        dw = g.apply("CrossReplicaSum", g.apply("MatMul", x, dz, transpose_a=field(5, 1)), group)
        dy = g.apply("MatMul", dz, w, transpose_b=field(5, 1))
        g.updates.append(g.apply("ResourceApplyGradientDescent", handle, rate, dw))
    return dy


def live(g: Graph, nodes: int) -> str:
    """Many values are alive at once, and every other one ends early, which leaves gaps."""
    values = [g.batch()]
    for _ in range(nodes // 2):
        values.append(g.apply("MatMul", values[-1], values[0]))
    x = values[-1]
    for value in values[::2] + values[1::2]:
        x = g.apply("MatMul", x, value)
    return x


SHAPES: dict[str, Callable[[Graph, int], str]] = {
    build.__name__: build for build in (chain, elementwise, fan, variables, live)
}


def write(name: str, nodes: int, path: Path) -> None:
    graph = Graph()
    path.write_bytes(graph.finish(SHAPES[name](graph, nodes)))


def cpu_seconds(softpod: str, model: Path) -> float:
    command = [softpod, "run", str(model), "--init", "init", "--fetch", "out", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"softpod failed on {model}")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"default: all of {', '.join(SHAPES)}")
    parser.add_argument("--softpod", default="build/softpod")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3, help="the best of them counts")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the graphs there")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"no shape named {', '.join(sorted(unknown))}")

    print(f"{'ms for nodes':12}", *(f"{nodes:9}" for nodes in options.nodes))
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.shapes or SHAPES:
            times = []
            for nodes in [10, *options.nodes]:
                model = (options.keep or Path(scratch)) / f"{name}-{nodes}.pb"
                write(name, nodes, model)
                runs = [cpu_seconds(options.softpod, model) for _ in range(options.rounds)]
                times.append(min(runs))
            print(f"{name:12}", *(f"{1e3 * (t - times[0]):9.1f}" for t in times[1:]), flush=True)


if __name__ == "__main__":
    main()
