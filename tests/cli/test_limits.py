"""--memory-limit and --timeout."""

import os
import zipfile

import numpy as np
import pytest
from numerics_graphs import MEMBER, on_core
from scaling import cost_of
from scaling_graphs import SHAPES

from cli_support import COUNTER, FLOAT, ON_TPU, constant, files_in, graph, load, node, placeholder

MIB = 2**20
INT32, STRING = "type: DT_INT32", "type: DT_STRING"
TIMED_OUT = 124


def integers(name, values, kind="int"):
    dtype = {"int": "DT_INT32", "int64": "DT_INT64"}[kind]
    shape = f"dim {{ size: {len(values)} }}" if isinstance(values, list) else ""
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape} }} {kind}_val: {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def text(name, value):
    return node(
        name, "Const", dtype=STRING, value=f'tensor {{ dtype: DT_STRING string_val: "{value}" }}'
    )


def ones(name, *dims):
    size = integers(f"{name}/size", list(dims))
    return (
        size
        + constant(f"{name}/one", 1)
        + node(name, "Fill", f"{name}/size", f"{name}/one", T=FLOAT)
    )


def function(name, dtype, result_type, result, *nodes):
    body = "".join(nodes).replace("node {", "node_def {")
    return f"""function {{
      signature {{ name: "{name}" input_arg {{ name: "x" {dtype} }}
                   output_arg {{ name: "y" {result_type} }} }}
      {body} ret {{ key: "y" value: "{result}" }} }}"""


def for_ever(start, dtype, result, *nodes):
    """`loop` applies the nodes to their `x` again and again."""
    true = node(
        "true", "Const", dtype="type: DT_BOOL", value="tensor { dtype: DT_BOOL bool_val: true }"
    )
    calls = {"cond": 'func { name: "cond" }', "body": 'func { name: "body" }'}
    cond = function("cond", dtype, "type: DT_BOOL", "true:output:0", true)
    body = function("body", dtype, dtype, result, *nodes)
    return (
        node("loop", "While", start, T=f"list {{ {dtype} }}", **calls)
        + f"library {{ {cond} {body} }}"
    )


ENDLESS = constant("start", 0) + for_ever("start", FLOAT, "x")

# ---- Memory ----


def growing_queue(*dims):
    fresh = node("fresh", "Neg", "x", T=FLOAT)
    shape = "shape { unknown_rank: true }"
    send = node(
        "send", "InfeedEnqueue", "fresh:y:0", dtype=FLOAT, shape=shape, device_ordinal="i: 0"
    )
    after = node("after", "Identity", "x", "^send", T=FLOAT)
    return ones("start", *dims) + for_ever("start", FLOAT, "after:output:0", fresh, send, after)


def growing_list():
    variant, element = "type: DT_VARIANT", {"element_dtype": FLOAT}
    push = node("push", "TensorListPushBack", "x", "one:output:0", **element)
    empty = node("start", "EmptyTensorList", "any", "any", shape_type=INT32, **element)
    return (
        integers("any", -1)
        + empty
        + for_ever("start", variant, "push:output_handle:0", constant("one", 1), push)
    )


def doubling_string():
    join = node("join", "StringJoin", "x", "x", N="i: 2")
    return text("start", "ab") + for_ever("start", STRING, "join:output:0", join)


def cached_numbers():
    types = {"output_types": "list { type: DT_INT64 }", "output_shapes": "list { shape {} }"}
    return (
        integers("zero", 0, "int64") + integers("end", 2**60, "int64")
        + integers("one", 1, "int64") + text("none", "")
        + node("all", "RangeDataset", "zero", "end", "one", **types)
        + node("kept", "CacheDataset", "all", "none", **types)
        + node("skipped", "SkipDataset", "kept", "end", **types)
        + node("loop", "DatasetToSingleElement", "skipped", **types)
    )  # fmt: skip


def large_table():
    types = {"Tin": INT32, "Tout": INT32}
    return (
        integers("zero", 0) + integers("end", 2_000_000) + integers("one", 1)
        + node("keys", "Range", "zero", "end", "one")
        + node("table", "HashTableV2", key_dtype=INT32, value_dtype=INT32)
        + node("loop", "LookupTableImportV2", "table", "keys", "keys", **types)
    )  # fmt: skip


def product_on_a_core():
    return (
        ones("column", 20_000, 1)
        + node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **MEMBER)
        + on_core("square", "MatMul", "column", "column", T=FLOAT, transpose_b="b: true")
        + on_core("product", "MatMul", "square", "column")
        + node("loop", "TPUReplicatedOutput", "product", T=FLOAT, num_replicas="i: 1")
    )


HOGS = {
    "small tensors": growing_queue(2),
    "large tensors": growing_queue(300_000),
    "list": growing_list(),
    "string": doubling_string(),
    "cache": cached_numbers(),
    "table": large_table(),
    "intermediate values": product_on_a_core(),
}


@pytest.mark.parametrize("hog", HOGS)
def test_a_program_is_stopped_near_the_limit(softpod, tmp_path, is_instrumented, hog):
    limit = 4 if hog == "list" else 64
    run = [
        *graph(tmp_path, HOGS[hog]),
        "--target=loop",
        "--timeout=200",
        f"--memory-limit={limit}M",
    ]
    cost = cost_of(softpod.path, *run, folder=tmp_path)
    assert cost.status == 1, cost.errors
    for part in ("RESOURCE_EXHAUSTED", " more, with ", f"limit of {limit} MiB", "--memory-limit"):
        assert part in cost.errors
    assert "'loop'" in cost.errors or "cluster" in cost.errors
    assert is_instrumented or cost.peak < (limit + 12) * MIB


def test_work_that_fits_may_use_the_limit_many_times_over(softpod, tmp_path):
    sizes = range(2_000_000, 3_000_000, 100_000)
    nodes = [integers("axis", 0), node("after0", "NoOp")]
    for i, size in enumerate(sizes):
        nodes += [
            integers(f"size{i}", [size]), constant(f"one{i}", 1),
            node(f"fill{i}", "Fill", f"size{i}", f"one{i}", f"^after{i}", T=FLOAT),
            node(f"after{i + 1}", "Sum", f"fill{i}", "axis", T=FLOAT),
        ]  # fmt: skip
    run = [*graph(tmp_path, *nodes), f"--fetch=after{len(sizes)}", "--memory-limit=16M"]
    assert float(softpod(*run).stdout.split()[1]) == sizes[-1]


def test_a_fused_value_may_be_larger_than_the_limit(softpod, tmp_path):
    """The differences between all pairs of rows would take 128 MiB."""
    rows = np.random.default_rng(0).random((512, 128), np.float32)
    np.savez(tmp_path / "feeds.npz", a=rows[:, None], b=rows[None])
    nodes = [
        placeholder("a"), placeholder("b"), integers("axis", 2),
        node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **MEMBER),
        on_core("squares", "SquaredDifference", "a", "b"),
        on_core("sums", "Sum", "squares", "axis"),
        node("y", "TPUReplicatedOutput", "sums", T=FLOAT, num_replicas="i: 1"),
    ]  # fmt: skip
    run = [*graph(tmp_path, *nodes), "--feeds=feeds.npz", "--fetch=y", "--out=out.npz"]
    softpod(*run, "--memory-limit=16M")
    expected = [((rows - row) ** 2).sum(1) for row in rows]
    np.testing.assert_allclose(load(tmp_path / "out.npz")["y"], expected, rtol=1e-5)
    errors = softpod(*run, "--memory-limit=7M", status=1).stderr
    assert "node 'squares'" in errors and "float32[512,512,128]" in errors


def test_without_a_flag_the_limit_is_the_machines(softpod, tmp_path):
    errors = softpod(*graph(tmp_path, ones("y", 2**20, 2**20)), "--fetch=y", status=1).stderr
    assert "RESOURCE_EXHAUSTED" in errors and "'y'" in errors
    assert "4 TiB more" in errors and "this machine" in errors


@pytest.fixture(scope="module")
def large_graph():
    return SHAPES["chain"](30_000)


@pytest.mark.parametrize(
    "command",
    ["run --fetch=out", "bench --fetch=out", "diff --fetch=out", "export --stablehlo --fetch=out",
     "check", "inspect", "convert --out=c.pb"],
)  # fmt: skip
def test_every_command_has_both_limits(softpod, tmp_path, large_graph, command):
    (tmp_path / "g.pb").write_bytes(large_graph)
    name, *flags = command.split()
    failed = softpod(name, "g.pb", *flags, "--memory-limit=1MiB", status=2 if name == "diff" else 1)
    assert "RESOURCE_EXHAUSTED" in failed.stderr and "limit of 1 MiB" in failed.stderr
    late = softpod(name, "g.pb", *flags, "--timeout=0.000001", status=TIMED_OUT)
    assert "DEADLINE_EXCEEDED" in late.stderr
    assert files_in(tmp_path) == ["g.pb"]


def test_feeds_and_checkpoints_count(softpod, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "feeds.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("x.npy", "w") as entry,
    ):
        np.save(entry, np.zeros(2 * MIB, np.float32))
    variable = node("v", "VarHandleOp", dtype=FLOAT, shape="shape { unknown_rank: true }")
    store = node("store", "AssignVariableOp", "v", "x", dtype=FLOAT)
    run = graph(tmp_path, placeholder("x"), variable, store)
    save = [*run, "--feeds=feeds.npz", "--target=store", "--save=m"]
    assert "8 MiB more" in softpod(*save, "--memory-limit=7M", status=1).stderr
    softpod(*save, "--memory-limit=10M")
    restore = [*run, "--target=v", "--restore=m"]
    assert "8 MiB more" in softpod(*restore, "--memory-limit=7M", status=1).stderr
    softpod(*restore, "--memory-limit=10M")


@pytest.mark.parametrize("size", ["1572864", "1536k", "1536KB", "1.5M", "1.5Mi", "1.5MiB"])
def test_a_size_may_be_spelt_in_several_ways(softpod, tmp_path, size):
    run = [*graph(tmp_path, ones("y", MIB)), "--fetch=y", "--memory-limit", size]
    assert "limit of 1.5 MiB" in softpod(*run, status=1).stderr


@pytest.mark.parametrize(
    "flag",
    [
        f"--memory-limit={size}"
        for size in ("0", "-1G", "M", "2X", "2GBs", "1e3", "0x10", "9999999999T")
    ]
    + [f"--timeout={seconds}" for seconds in ("0", "-1", "nan", "inf", "2s", "1.2.3")],
)
def test_a_bad_limit_is_a_usage_error(softpod, flag):
    assert flag.split("=")[0] + " takes" in softpod("run", "graph.pb", flag, status=2).stderr


# ---- Time ----


def test_a_timeout_that_does_not_pass_changes_nothing(softpod, tmp_path):
    assert softpod(*graph(tmp_path, ON_TPU), "--fetch=y", "--timeout=1000").stdout == "y -3.0\n"


@pytest.mark.parametrize(
    "flags", [["--fetch=loop", "--out=y.npz"], ["--init=loop", "--fetch=start"]]
)
def test_an_endless_loop_times_out(softpod, tmp_path, flags):
    errors = softpod(*graph(tmp_path, ENDLESS), *flags, "--timeout=0.2", status=TIMED_OUT).stderr
    assert "DEADLINE_EXCEEDED: reached the --timeout of 0.2 s" in errors
    assert files_in(tmp_path) == ["graph.pbtxt"]


def test_converting_leaves_nothing_behind(softpod, tmp_path):
    graph(tmp_path, ENDLESS)
    softpod("convert", "graph.pbtxt", "--init=loop", "--out=m", "--timeout=0.3", status=TIMED_OUT)
    assert files_in(tmp_path) == ["graph.pbtxt"]


def test_what_cannot_be_cancelled_times_out_too(softpod, tmp_path):
    os.mkfifo(tmp_path / "unread")
    run = [*graph(tmp_path, ON_TPU), "--fetch=y", "--dump-ir=unread", "--timeout=0.1"]
    assert "left the work in hand unfinished" in softpod(*run, status=TIMED_OUT).stderr


def test_with_save_it_keeps_the_steps_that_were_done(softpod, tmp_path):
    run = graph(tmp_path, COUNTER)
    train = [*run, "--init=reset", "--target=add", f"--steps={2**60}", "--save=m"]
    for seconds in (0.2, 2, 20):  # On a busy machine, it may not reach the steps in time.
        errors = softpod(*train, "--timeout", seconds, status=TIMED_OUT).stderr
        if "saved m after" in errors:
            break
    softpod(*run, "--restore=m", "--fetch=value", "--out=y.npz")
    steps = int(errors.split("saved m after")[1].split()[0])
    assert load(tmp_path / "y.npz")["value"] == min(steps, 2**24)
