"""Small graphs in text form, for the tests of the command line."""

import json
import struct
from pathlib import Path

import numpy as np

CASES = Path(__file__).parents[1] / "conformance/cases"
FASHION_CNN = CASES / "models/fashion_cnn"
DTYPES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


def node(name, op, *inputs, **attrs):
    fields = [f"name: {json.dumps(name, ensure_ascii=False)}", f'op: "{op}"']
    fields += [f"input: {json.dumps(source, ensure_ascii=False)}" for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"node {{ {' '.join(fields)} }}\n"


def type_attr(dtype):
    dtype = np.dtype(dtype)
    name = "STRING" if dtype.kind in "SU" else DTYPES.get(dtype.name, dtype.name.upper())
    return f"type: DT_{name}"


FLOAT = type_attr("float32")


def placeholder(name, dtype="float32"):
    return node(name, "Placeholder", dtype=type_attr(dtype))


def constant(name, value):
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{}} float_val: {value} }}"
    return node(name, "Const", dtype=FLOAT, value=tensor)


# `reset` sets a variable to 0, `add` adds 1 and `double` doubles it. `value` reads it, and `count`
# reads it after `add`.
COUNTER = (
    node("v", "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name='s: "v"')
    + constant("zero", 0)
    + constant("one", 1)
    + node("reset", "AssignVariableOp", "v", "zero", dtype=FLOAT)
    + node("add", "AssignAddVariableOp", "v", "one", dtype=FLOAT)
    + node("value", "ReadVariableOp", "v", dtype=FLOAT)
    + node("double", "AssignAddVariableOp", "v", "value", dtype=FLOAT)
    + node("count", "ReadVariableOp", "v", "^add", dtype=FLOAT)
)

# `y` is -3, from a cluster.
CLUSTER = {"_tpu_replicate": 's: "negation"'}
ON_TPU = (
    constant("x", 3)
    + node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **CLUSTER)
    + node("input", "TPUReplicatedInput", "x", T=FLOAT, N="i: 1")
    + node("negate", "Neg", "input", "^metadata", T=FLOAT, **CLUSTER)
    + node("y", "TPUReplicatedOutput", "negate", T=FLOAT, num_replicas="i: 1")
)


def graph(folder, *nodes):
    """Writes the graph, and returns the start of a command line that runs it."""
    (folder / "graph.pbtxt").write_text("".join(nodes), "utf-8")
    return ["run", "graph.pbtxt"]


def echo(folder, dtype="float32"):
    """A command line that fetches the array x of feeds.npz as y."""
    nodes = placeholder("x", dtype), node("y", "Identity", "x", T=type_attr(dtype))
    return [*graph(folder, *nodes), "--feeds", "feeds.npz", "--fetch", "y"]


def case_args(name):
    """The arguments of a conformance case, to be run in the folder CASES / name."""
    return json.loads((CASES / name / "case.json").read_text("utf-8"))["args"]


def load(path):
    with np.load(path) as archive:
        return dict(archive)


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def events(log):
    """Each event's time, and the rest of its bytes."""
    rest, found = log, []
    while rest:
        (size,) = struct.unpack_from("<Q", rest)
        event = rest[12 : 12 + size]
        assert rest.startswith(rest[:8] + checksum(rest[:8]) + event + checksum(event))
        found.append((struct.unpack_from("<xd", event)[0], event[9:]))
        rest = rest[16 + size :]
    return found


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())
