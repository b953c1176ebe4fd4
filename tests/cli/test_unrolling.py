"""Converted clusters give the conformance cases' answers. softpod runs them, so this needs no
TensorFlow; tests/tools/test_stand_in.py runs a sample there."""

import json

import numpy as np
import pytest

from cli_support import CASES
from cli_support import node as plain_node

GROUPS = [
    "call",
    "collective",
    "partition",
    "pod",
    "replicate",
    "sharding",
    "strategy",
    "unrolling",
    "v1_flow",
]
ABOUT_THE_TPU = ["compilation_result", "default_cores", "default_cores_without_cluster"]
NAMES = sorted(
    str(file.parent.relative_to(CASES))
    for group in GROUPS
    for file in CASES.glob(f"{group}/*/expect.npz")
    if file.parent.name not in ABOUT_THE_TPU
)


@pytest.mark.parametrize("name", NAMES)
def test_converted_case_has_the_same_answers_and_no_cluster(softpod, tmp_path, name):
    folder = CASES / name
    case = json.loads((folder / "case.json").read_text("utf-8"))
    model, *flags = case["args"]
    plain, out = tmp_path / "plain.pb", tmp_path / "out.npz"
    softpod("convert", model, "--out", plain, cwd=folder)
    for mark in (b"_tpu_replicate", b"_replication_info"):
        assert mark not in plain.read_bytes()
    softpod("run", plain, *flags, "--out", out, cwd=folder)
    with np.load(out) as got, np.load(folder / "expect.npz") as want:
        for key, array in want.items():
            assert got[key].shape == array.shape, key
            if array.dtype.kind in "fc":
                rtol, atol = case.get("rtol", 1e-4), case.get("atol", 1e-5)
                np.testing.assert_allclose(got[key], array, rtol, atol, err_msg=key)
            else:
                np.testing.assert_array_equal(got[key], array, err_msg=key)


def node(name, op, inputs="", marked=True, **attrs):
    if marked:
        attrs["_tpu_replicate"] = 's: "c"'
    return plain_node(name, op, *inputs.split(), **attrs)


INT = "type: DT_INT32"


def constant(name, *values, shape=()):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    tensor = f"tensor {{ dtype: DT_INT32 tensor_shape {{ {dims} }} int_val: {list(values)} }}"
    return node(name, "Const", dtype=INT, value=tensor)


def write_cluster(folder, replicas, *nodes):
    """The nodes may use `id`, and must make `y`, which the host gets as `out`."""
    count = f"i: {replicas}"
    text = node("metadata", "TPUReplicateMetadata", num_replicas=count) + node("id", "XlaReplicaId")
    text += node("out", "TPUReplicatedOutput", "y", False, T=INT, num_replicas=count)
    (folder / "graph.pbtxt").write_text(text + "".join(nodes))


def refusal(softpod):
    return softpod("convert", "graph.pbtxt", "--out", "plain.pb", status=1).stderr


def test_replica_0_keeps_its_names(softpod, tmp_path):
    write_cluster(tmp_path, 3, node("y", "Neg", "id", T=INT))
    softpod("convert", "graph.pbtxt", "--out", "plain.pb")
    softpod("run", "plain.pb", "--fetch", "y", "--fetch", "replica_2/y", "--out", "out.npz")
    assert dict(np.load(tmp_path / "out.npz")) == {"y": 0, "replica_2/y": -2}


def test_a_collective_grows_in_proportion_to_the_replicas(softpod, tmp_path):
    sizes = []
    for replicas in (200, 800):
        swap = {"split_dimension": "i: 0", "concat_dimension": "i: 0"}
        write_cluster(
            tmp_path,
            replicas,
            constant("groups", *range(replicas), shape=(1, replicas)),
            constant("size", replicas, shape=(1,)),
            node("row", "Fill", "size id", T=INT),
            node("y", "AllToAll", "row groups", T=INT, split_count=f"i: {replicas}", **swap),
        )
        softpod("convert", "graph.pbtxt", "--out", "plain.pb", "--force")
        sizes.append((tmp_path / "plain.pb").stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]
    softpod("run", "plain.pb", "--fetch", "out:7", "--out", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["out:7"], np.arange(800))


def test_too_many_copies_are_refused_before_they_are_made(softpod, tmp_path):
    chain = [node(f"n{i}", "Neg", f"n{i - 1}" if i else "id", T=INT) for i in range(70)]
    write_cluster(tmp_path, 65536, *chain, node("y", "Neg", "n69", T=INT))
    assert "more than 4194304 nodes" in refusal(softpod)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        (constant("groups", 0, 0, shape=(1, 2)), "each of the 2 replicas once"),
        (constant("groups", 0, 2, shape=(1, 2)), "ids of its 2 replicas"),
    ],
)
def test_bad_groups_are_refused(softpod, tmp_path, groups, words):
    write_cluster(tmp_path, 2, groups, node("y", "CrossReplicaSum", "id groups", T=INT))
    said = refusal(softpod)
    assert "'y'" in said
    assert words in said


def test_an_infeed_that_nothing_fills_points_at_the_cut(softpod, tmp_path):
    write_cluster(tmp_path, 2, node("y", "InfeedDequeue", dtype=INT, shape="shape {}"))
    assert "--inputs" in refusal(softpod)


def test_replicas_that_part_around_a_collective_fail_at_run_time(softpod, tmp_path):
    write_cluster(
        tmp_path,
        2,
        constant("groups", 0, 1, shape=(1, 2)),
        node("odd", "Cast", "id", SrcT=INT, DstT="type: DT_BOOL"),
        node("fork", "Switch", "id odd", T=INT),
        node("sum", "CrossReplicaSum", "fork:1 groups", T=INT),
        node("y", "Merge", "fork sum", T=INT, N="i: 2"),
    )
    softpod("convert", "graph.pbtxt", "--out", "plain.pb")
    assert "different paths" in softpod("run", "plain.pb", "--fetch", "out", status=1).stderr


def test_a_cluster_that_waits_for_itself_is_refused(softpod, tmp_path):
    host = node("host", "Neg", "id", False, T=INT)
    write_cluster(tmp_path, 2, host, node("y", "Neg", "id ^host", T=INT))
    assert "outside_compilation" in refusal(softpod)


def test_gathers_become_plain_ops(softpod, tmp_path):
    original = CASES / "xla/gathers_host/graph.pb"
    assert not softpod("convert", original, "--out", "plain.pb").stderr
    op_field = b"\x12\x09XlaGather"
    assert op_field in original.read_bytes()
    assert op_field not in (tmp_path / "plain.pb").read_bytes()


def test_an_xla_op_without_a_plain_form_stays_with_one_warning(softpod):
    said = softpod("convert", CASES / "xla/sorts_cluster/graph.pb", "--out", "plain.pb").stderr
    assert said.count("(XlaVariadicSort); TensorFlow compiles it with XLA") == 1
