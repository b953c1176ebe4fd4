"""Runs what `softpod convert` wrote in stock TensorFlow, in each way that it can be loaded."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
CASES = Path(__file__).parents[1] / "conformance/cases"


class Case:
    def __init__(self, name):
        self.folder = CASES / name
        self.spec = json.loads((self.folder / "case.json").read_text())
        self.model = self.folder / self.spec["args"][0]
        self.want = dict(np.load(self.folder / "expect.npz"))
        feeds = self.folder / "feeds.npz"
        self.feeds = dict(np.load(feeds)) if feeds.exists() else {}

    def values(self, flag):
        args = self.spec["args"]
        return [args[i + 1] for i, word in enumerate(args) if word == flag]

    def check(self, got):
        for key, want in self.want.items():
            assert_same(got[key], want, self.spec.get("rtol", 1e-4), self.spec.get("atol", 1e-5))


def assert_same(got, want, rtol=1e-5, atol=1e-6):
    got, want = np.asarray(got), np.asarray(want)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)
    else:
        assert got.tolist() == want.tolist()


def tensor(name):
    return name if ":" in name else f"{name}:0"


def read_graph(path):
    return v1.GraphDef.FromString(Path(path).read_bytes())


def all_nodes(graph):
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


def run_v2(folder, feeds, signature="serving_default"):
    loaded = tf.saved_model.load(str(folder), tags=["serve"])
    return loaded.signatures[signature](**{key: tf.constant(x) for key, x in feeds.items()})


def run_signature(session, signature, feeds):
    fetches = {key: info.name for key, info in signature.outputs.items()}
    return session.run(fetches, {signature.inputs[key].name: x for key, x in feeds.items()})


def run_v1(folder, feeds, signature="serving_default"):
    with v1.Session(graph=tf.Graph()) as session:
        meta = v1.saved_model.loader.load(session, ["serve"], str(folder))
        return run_signature(session, meta.signature_def[signature], feeds)


def run_graph(path, fetches, feeds, inits=(), steps=1):
    """`fetches` maps keys to tensors, and `feeds` tensors to values."""
    with v1.Session(graph=tf.Graph()) as session:
        tf.graph_util.import_graph_def(read_graph(path), name="")
        feeds = {tensor(name): x for name, x in feeds.items()}
        for init in inits:
            session.run(init, feeds)
        for _ in range(steps):
            got = session.run({key: tensor(name) for key, name in fetches.items()}, feeds)
        return got


def frozen_names(notes):
    """The inputs, the outputs and the nodes to run first, from what the command printed."""
    inputs, outputs, inits = {}, {}, []
    for words in (line.split()[1:] for line in notes.splitlines()):
        if words[0] in ("input", "output"):
            (inputs if words[0] == "input" else outputs)[words[1].strip("'")] = words[-1]
        elif words[0] == "run":
            inits.append(words[3])
    return inputs, outputs, inits


def run_frozen(path, notes, feeds):
    inputs, outputs, inits = frozen_names(notes)
    return run_graph(path, outputs, {inputs[key]: x for key, x in feeds.items()}, inits)
