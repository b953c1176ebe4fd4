"""`softpod check` on clusters that are put together wrongly, with ops that do not exist."""

import json

import pytest

from cli_support import FLOAT, constant, node, placeholder

MAXIMAL_ON = r"\010\001\032\001\001\042\001\00{}".format
TILED_2_BY_1 = r"\010\003\032\002\002\001\042\002\000\001"
TUPLE_OF_TWO = r"\010\002\052\000\052\000"
# One task, whose two devices are the cores of the one chip.
TOPOLOGY = r's: "\012\004\001\001\001\002\020\001\030\002\042\010\000\000\000\000\000\000\000\001"'
STRUCTURAL = {
    *("cluster-edge", "cluster-marks", "cluster-size", "control-cycle", "device-assignment"),
    *("host-cycle", "leaked-value", "logical-core", "missing-metadata", "nested-cluster"),
    *("partition-count", "repeated-metadata", "replica-count", "replica-groups", "sharding"),
    *("single-core", "stray-boundary", "uneven-replicas", "unplaced-cluster"),
}


def ints(*values):
    return f"list {{ i: {list(values)} }}"


def member(name, *inputs, op="Work", cluster="a", **attrs):
    return node(name, op, *inputs, _tpu_replicate=f's: "{cluster}"', **attrs)


def metadata(replicas=2, name="metadata", **attrs):
    return member(name, op="TPUReplicateMetadata", num_replicas=f"i: {replicas}", **attrs)


def two_cores(**attrs):
    placement = {"topology": TOPOLOGY, "device_assignment": ints(0, 0, 0, 0, 0, 0, 0, 1)}
    return metadata(1, num_cores_per_replica="i: 2", **placement | attrs)


def replicated(name, *inputs, **attrs):
    return node(name, "TPUReplicatedInput", *inputs, T=FLOAT, N=f"i: {len(inputs)}", **attrs)


def output(name, source, replicas=2):
    return node(name, "TPUReplicatedOutput", source, T=FLOAT, num_replicas=f"i: {replicas}")


def joined(name, *inputs, dims=(), **attrs):
    attrs |= {"T": FLOAT, "N": f"i: {len(inputs)}", "partition_dims": ints(*dims)}
    return node(name, "TPUPartitionedInputV2", *inputs, **attrs)


def split(name, source, count):
    attrs = {"T": FLOAT, "num_splits": f"i: {count}", "partition_dims": ints(count)}
    return node(name, "TPUPartitionedOutputV2", source, **attrs)


def identity(name, source):
    return node(name, "Identity", source, T=FLOAT)


def sharded(sharding):
    return member("work", "x", op="Identity", T=FLOAT, _XlaSharding=f's: "{sharding}"')


def exchange(op, rows, **attrs):
    shape = f"dim {{ size: {len(rows)} }} dim {{ size: {len(rows[0])} }}"
    values = [value for row in rows for value in row]
    tensor = f"tensor {{ dtype: DT_INT32 tensor_shape {{ {shape} }} int_val: {values} }}"
    ids = member("ids", op="Const", dtype="type: DT_INT32", value=tensor)
    return ids + member("work", "x", "ids", op=op, T=FLOAT, **attrs)


def function(name, *nodes):
    body = "".join(nodes).replace("node {", "node_def {")
    signature = f'signature {{ name: "{name}" input_arg {{ name: "x" type: DT_FLOAT }} }}'
    return f"library {{ function {{ {signature} {body} }} }}"


def marked(name, cluster, device_type):
    attrs = {"_replication_info": cluster, "_xla_compile_device_type": device_type}
    return node(name, "Work", **{k: f's: "{v}"' for k, v in attrs.items() if v is not None})


@pytest.fixture
def faults(softpod, tmp_path):
    """The rule and node of each structural finding in a file."""

    def check(text, name="graph.pbtxt"):
        (tmp_path / name).write_text(text if name.endswith("mlir") else placeholder("x") + text)
        process = softpod.start("check", name, "--json")
        report = json.loads(process.communicate(timeout=300)[0])
        findings = report["findings"]
        assert process.returncode == any(found["severity"] == "error" for found in findings)
        return sorted((f["rule"], f["node"]) for f in findings if f["rule"] in STRUCTURAL)

    return check


SOUND = {
    "replicas": metadata()
    + replicated("in", "x", "x")
    + member("work", "in")
    + output("y", "work"),
    "packed": metadata() + replicated("in", "x", is_packed="b: true") + member("work", "in"),
    "unmarked identities": metadata()
    + replicated("in", "x", "x")
    + identity("before", "in")
    + member("work", "before")
    + identity("after", "work")
    + output("y", "after"),
    "partitioned": two_cores()
    + joined("whole", "x", "x", dims=[2])
    + member("work", "whole")
    + split("y", "work", 2),
    "one cluster after another": metadata()
    + metadata(name="second", cluster="b")
    + member("work")
    + output("y", "work")
    + member("more", "y:1", cluster="b"),
    "an unused boundary": replicated("in", "x", "x", "x"),
    "the last core": two_cores() + sharded(MAXIMAL_ON(1)),
    "tiles": two_cores(use_spmd_for_xla_partitioning="b: true") + sharded(TILED_2_BY_1),
    "groups": metadata(4) + exchange("CrossReplicaSum", [[0, 2], [3, 1]]),
    "pairs that leave replicas out": metadata(4) + exchange("CollectivePermute", [[0, 1]]),
    "a marked function": metadata() + member("call", "x", op="f") + function("f", member("work")),
    "a loop on the host around a cluster": metadata(1)
    + node("merge", "Merge", "x", "next", T=FLOAT, N="i: 2")
    + member("work", "merge")
    + node("next", "NextIteration", "work", T=FLOAT),
}

FAULTY = [
    ("missing-metadata", "work", member("work")),
    ("missing-metadata", "work", marked("work", "a", "TPU")),
    ("repeated-metadata", "again", metadata() + metadata(name="again")),
    ("cluster-size", "metadata", metadata(0)),
    ("cluster-size", "metadata", member("metadata", op="TPUReplicateMetadata")),
    ("cluster-marks", "work", metadata() + marked("work", "a", None)),
    ("cluster-marks", "work", metadata() + marked("work", "", "TPU")),
    ("cluster-marks", "work", metadata() + marked("work", "a", "NPU")),
    ("cluster-marks", "work", metadata() + member("first") + marked("work", "a", "GPU")),
    ("single-core", "work", marked("work", None, "TPU")),
    ("device-assignment", "metadata", two_cores(device_assignment=ints(*[0] * 8))),
    ("device-assignment", "metadata", two_cores(device_assignment=ints(0, 0, 0, 1))),
    ("device-assignment", "metadata", two_cores(topology='s: ""')),
    ("unplaced-cluster", "metadata", metadata(num_cores_per_replica="i: 2")),
    ("replica-count", "in", metadata(3) + replicated("in", "x", "x") + member("work", "in")),
    (
        "replica-count",
        "in",
        metadata() + replicated("in", "x", "x", is_packed="b: true") + member("work", "in"),
    ),
    ("replica-count", "y", metadata() + member("work") + output("y", "work", 4)),
    ("partition-count", "in", two_cores() + joined("in", "x", "x", "x") + member("work", "in")),
    ("partition-count", "in", joined("in", "x", "x", dims=[2, 2])),
    ("partition-count", "y", two_cores() + member("work") + split("y", "work", 4)),
    ("uneven-replicas", "in", joined("p", "x", "x") + replicated("in", "p", "x")),
    (
        "uneven-replicas",
        "in",
        joined("p", "x", "x", dims=[1, 2])
        + joined("q", "x", "x", dims=[2, 1])
        + replicated("in", "p", "q"),
    ),
    (
        "uneven-replicas",
        "y",
        metadata() + member("work") + output("y", "work") + split("part", "y:1", 1),
    ),
    ("stray-boundary", "host", replicated("in", "x", "x") + node("host", "Work", "in")),
    ("stray-boundary", "y", node("host", "Work") + output("y", "host") + identity("z", "y")),
    (
        "cluster-edge",
        "more",
        metadata()
        + metadata(name="second", cluster="b")
        + member("work")
        + member("more", "work", cluster="b"),
    ),
    ("leaked-value", "host", metadata() + member("work") + node("host", "Work", "work")),
    (
        "host-cycle",
        "last",
        metadata(1) + member("work") + node("host", "Work", "work") + member("last", "host"),
    ),
    (
        "control-cycle",
        "last",
        metadata() + member("work") + node("host", "NoOp", "^work") + member("last", "^host"),
    ),
    (
        "nested-cluster",
        "inner",
        metadata() + member("call", "x", op="f") + function("f", metadata(name="inner")),
    ),
    (
        "logical-core",
        "work",
        two_cores() + member("work").replace("op:", 'device: "/device:TPU_REPLICATED_CORE:2" op:'),
    ),
    ("sharding", "work", two_cores() + sharded(MAXIMAL_ON(2))),
    ("sharding", "work", two_cores() + sharded(TUPLE_OF_TWO)),
    ("sharding", "work", two_cores() + sharded("nonsense")),
    ("sharding", "work", metadata() + sharded(TILED_2_BY_1)),
    (
        "sharding",
        "work",
        two_cores() + member("call", "x", op="f") + function("f", sharded(MAXIMAL_ON(3))),
    ),
    ("replica-groups", "work", metadata(4) + exchange("CrossReplicaSum", [[0, 1]])),
    ("replica-groups", "work", metadata() + exchange("CrossReplicaSum", [[0, 1, 2]])),
    ("replica-groups", "work", metadata(3) + exchange("CollectivePermute", [[0, 1], [2, 1]])),
    ("replica-groups", "work", metadata() + exchange("AllToAll", [[0, 1]], split_count="i: 4")),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_cluster_has_no_structural_finding(faults, name):
    assert faults(SOUND[name]) == []


@pytest.mark.parametrize(("rule", "culprit", "graph"), FAULTY, ids=[row[0] for row in FAULTY])
def test_a_fault_is_reported_once_and_at_its_node(faults, rule, culprit, graph):
    assert faults(graph) == [(rule, culprit)]


def test_every_rule_is_tested():
    assert {row[0] for row in FAULTY} == STRUCTURAL


def test_a_strict_run_refuses_what_softpod_itself_would_run(softpod, tmp_path):
    (tmp_path / "graph.pbtxt").write_text(constant("x", 3) + two_cores() + sharded(TUPLE_OF_TWO))
    command = ["run", "graph.pbtxt", "--fetch", "work"]
    softpod(*command)
    assert "[sharding] node 'work'" in softpod(*command, "--strict", status=1).stderr


def test_a_strict_run_passes_a_warning(softpod, tmp_path):
    graph = constant("x", 3) + metadata() + member("work", "x", op="Neg", T=FLOAT)
    (tmp_path / "graph.pbtxt").write_text(graph + node("host", "Square", "work", T=FLOAT))
    assert "[leaked-value]" in softpod("check", "graph.pbtxt").stdout
    assert "9" in softpod("run", "graph.pbtxt", "--fetch", "host", "--strict").stdout


def test_one_fault_does_not_hide_another(faults):
    graph = metadata(3) + replicated("in", "x", "x") + member("work", "in") + output("y", "work")
    assert faults(graph + member("lost", cluster="b")) == [
        ("missing-metadata", "lost"),
        ("replica-count", "in"),
        ("replica-count", "y"),
    ]


def test_a_ring_of_identities_ends(faults):
    ring = identity("p", "q") + identity("q", "p")
    assert faults(metadata(0) + ring + member("work", "p")) == [("cluster-size", "metadata")]


def test_a_cycle_through_a_long_chain_is_found(faults):
    chain = "".join(identity(f"h{i + 1}", f"h{i}") for i in range(50_000))
    graph = metadata(1) + member("h0") + chain + member("last", "h50000")
    assert faults(graph) == [("host-cycle", "last")]


def test_each_module_of_an_mlir_file_is_checked_and_named_by_line(faults):
    module = """func.func @step(%x: tensor<f32>) {{
  "tf.TPUReplicateMetadata"() {{_replication_info = "c", num_replicas = 2}} : () -> ()
  %in = "tf.TPUReplicatedInput"(%x) {{is_packed = {}}} : (tensor<f32>) -> tensor<f32>
  "tf.Op"(%in) {{_replication_info = "{}", _xla_compile_device_type = "TPU"}} : (tensor<f32>) -> ()
  return
}}
"""
    modules = [module.format(*row) for row in [("true", "c"), ("false", "c"), ("true", "")]]
    assert faults("// -----\n".join(modules), "modules.mlir") == [
        ("cluster-marks", "line18/Op"),
        ("replica-count", "line10/TPUReplicatedInput"),
    ]
