"""Writes seeds for the targets "graph" and "tools", from the conformance cases.

    python tests/fuzz/graphs/seeds.py FOLDER

A small seed runs quickly and wastes few mutations, so each has one fetch of one case, with the
case's feeds as constants. Where a cluster is simple, another seed does its work on the host.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import tensorflow as tf
from google.protobuf import message, text_format

CASES = Path(__file__).parents[2] / "conformance" / "cases"
LARGEST = 12_000
GraphDef = tf.compat.v1.GraphDef


def node_name(tensor):
    return tensor.lstrip("^").split(":")[0]


def values_of(flag, args):
    return [value for name, value in itertools.pairwise(args) if name == flag]


def read_graph(path):
    try:
        if path.suffix == ".pbtxt":
            return text_format.Parse(path.read_text(), GraphDef())
        return GraphDef.FromString(path.read_bytes())
    except (OSError, UnicodeError, message.Error, text_format.Error):
        return None


def bake_feeds(graph, feeds):
    for node in graph.node:
        value = feeds.get(node.name, feeds.get(node.name + ":0"))
        if node.op != "Placeholder" or value is None:
            continue
        dtype = tf.as_dtype(node.attr["dtype"].type)
        if dtype != tf.string:
            value = value.astype(dtype.as_numpy_dtype)
        node.op = "Const"
        node.attr.pop("shape", None)
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))


def functions_named_by(node):
    yield node.op
    for value in node.attr.values():
        yield from (function.name for function in [value.func, *value.list.func])


def part_for(graph, roots):
    """What the roots need. The targets run ends in order, so each root becomes one."""
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    waiting = [nodes[name] for name in roots if name in nodes]
    waiting += [node for node in graph.node if node.op == "TPUReplicateMetadata"]
    kept, called = set(), set()
    while waiting:
        node = waiting.pop()
        if nodes.get(node.name) is node:
            if node.name in kept:
                continue
            kept.add(node.name)
            waiting += [nodes[name] for name in map(node_name, node.input) if name in nodes]
        for name in set(functions_named_by(node)) & functions.keys() - called:
            called.add(name)
            waiting += functions[name].node_def

    part = GraphDef(node=[node for node in graph.node if node.name in kept - set(roots)])
    part.node.extend(nodes[name] for name in dict.fromkeys(roots) if name in nodes)
    part.library.function.extend(functions[name] for name in sorted(called))
    part.versions.producer = graph.versions.producer
    for function in part.library.function:
        function.ClearField("arg_attr")
    for node in [*part.node, *(node for f in part.library.function for node in f.node_def)]:
        node.ClearField("experimental_debug_info")
        node.ClearField("experimental_type")
        node.attr.pop("_output_shapes", None)
    return part


def on_the_host(graph):
    """The first replica's work. None if that takes more than dropping the cluster's marks."""
    gone = {node.name for node in graph.node if node.op == "TPUReplicateMetadata"}
    if not gone or any(node.op.startswith("TPUPartitioned") for node in graph.node):
        return None
    edges = {node.name for node in graph.node if node.op.startswith("TPUReplicated")}
    host = GraphDef(library=graph.library, versions=graph.versions)
    for node in graph.node:
        inputs = [name for name in node.input if node_name(name) not in gone]
        inputs = [name.split(":")[0] if node_name(name) in edges else name for name in inputs]
        if node.name in edges:
            host.node.add(
                name=node.name, op="Identity", input=inputs[:1], attr={"T": node.attr["T"]}
            )
        elif node.name not in gone:
            attr = {key: value for key, value in node.attr.items() if not key.startswith("_")}
            host.node.add(name=node.name, op=node.op, input=inputs, attr=attr)
    return host


def seeds_of(case):
    args = json.loads(case.read_text())["args"]
    graph = read_graph(case.parent / args[0])
    if not graph:
        return
    for name in values_of("--feeds", args):
        bake_feeds(graph, dict(np.load(case.parent / name)))
    inits = [name for name in values_of("--init", args) if name != "ConfigureDistributedTPU"]
    targets = values_of("--target", args)
    for fetch in values_of("--fetch", args) or targets:
        roots = [node_name(name) for name in [*inits, *targets, fetch]]
        yield part_for(graph, roots)
        if host := on_the_host(graph):
            yield part_for(host, roots)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    seen = set()
    for case in sorted(CASES.glob("*/*/case.json")):
        try:
            seeds = list(seeds_of(case))
        except (OSError, TypeError, ValueError):  # Some cases are about bad files and feeds.
            continue
        for seed in seeds:
            nodes = [*seed.node, *(node for f in seed.library.function for node in f.node_def)]
            ops = frozenset(node.op for node in nodes)
            if ops not in seen and seed.ByteSize() <= LARGEST:
                seen.add(ops)
                name = f"{case.parent.parent.name}-{case.parent.name}-{len(seen)}.pb"
                (folder / name).write_bytes(seed.SerializeToString(deterministic=True))
    print(f"Wrote {len(seen)} seeds")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
