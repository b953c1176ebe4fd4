"""A graph that claims huge things is refused with the reason, and none exhausts the stack."""

import resource
import subprocess

import hostile_graphs as hostile
import pytest
from hostile_graphs import F32, I32, I64, const, longs, node

MEMORY, INLINED, DEEP = "would pass the limit of 1 GiB", "once calls are inlined", "than 64 deep"
REASONS = {
    hostile.splat: MEMORY,
    hostile.fill: MEMORY,
    hostile.sum_of_fill: MEMORY,
    hostile.sum_of_outer_product: MEMORY,
    hostile.empty_batch_of_huge_matrices: MEMORY,
    hostile.variable: "not initialised",
    hostile.endless_list: "cannot be a list of",
    hostile.many_outputs: "larger than its file",
    hostile.doubling_instances: "larger than its file",
    hostile.recursion: "calls itself",
    hostile.recursive_loop: "calls itself",
    hostile.doubling_calls: INLINED,
    hostile.doubling_loops: INLINED,
    hostile.doubling_branches: INLINED,
    hostile.deep_calls: DEEP,
    hostile.deep_loops: DEEP,
    hostile.deep_conditionals: DEEP,
    hostile.deep_frames: DEEP,
}
CHAINS = [hostile.long_chain, hostile.long_chain_of_identities, hostile.chain_of_branches]
TOOLS = ["check --fetch y", "inspect", "convert --out a.pb", "convert --outputs y --out b.pb"]
everywhere = pytest.mark.parametrize("place", [hostile.on_host, hostile.in_cluster])


def small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.fixture
def run(softpod, tmp_path):
    """Fetches `y` from a graph, and returns all that was printed."""

    def fetch_y(graph, status):
        (tmp_path / "graph.pbtxt").write_text(graph)
        flags = "--fetch", "y", "--memory-limit", "1G"
        done = softpod("run", "graph.pbtxt", *flags, status=status, preexec_fn=small_stack)
        return done.stdout + done.stderr

    return fetch_y


@everywhere
@pytest.mark.parametrize("make", REASONS)
def test_a_run_is_refused(run, place, make):
    assert REASONS[make] in run(place(make), 1)


@everywhere
@pytest.mark.parametrize("make", CHAINS)
def test_a_long_chain_runs(run, place, make):
    run(place(make), 0)


@pytest.mark.parametrize("make", [*REASONS, *CHAINS])
def test_each_tool_comes_to_an_end(softpod, tmp_path, make):
    """It may succeed, since it need not make what the graph claims."""
    (tmp_path / "graph.pbtxt").write_text(hostile.in_cluster(make))
    for tool in TOOLS:
        command = *tool.split(), "graph.pbtxt", "--timeout", "100"
        done = subprocess.run([softpod.path, *command], preexec_fn=small_stack, **softpod.defaults)
        assert done.returncode in (0, 1), (tool, done.stderr)


def test_a_huge_number_of_replicas_is_refused(run):
    assert "65536 cores" in run(hostile.in_cluster(hostile.fill, replicas=1 << 40), 1)


@everywhere
@pytest.mark.parametrize(
    ("op", "reason"),
    [("DynamicStitch", f"float32[{2**31}]"), ("NthElement", f"cannot rank {2**31} elements")],
)
def test_one_more_than_the_greatest_index_does_not_overflow(run, place, op, reason):
    def graph(dtype, value):
        stitches = op == "DynamicStitch"
        tensor = f"d{dtype} tensor_shape {{ {hostile.dims(1) if stitches else ''} }} {value}"
        nodes = node("at", "Const", dtype=I32, value=f"tensor {{ {tensor} }}")
        nodes += const("x", F32, "float_val: 1", 1)
        inputs, attrs = (("at", "x"), {"N": "i: 1"}) if stitches else (("x", "at"), {})
        return place(lambda mark: nodes + node("y", op, *inputs, T=F32, **attrs, **mark))

    assert reason in run(graph(I32, f"int_val: {2**31 - 1}"), 1)
    assert "the node declares int32" in run(graph(I64, f"int64_val: {2**63 - 1}"), 1)


def test_a_long_chain_of_variables_that_hold_each_other_is_freed(run):
    """Each turn of a loop stores the last variable's handle in a new, nameless one."""
    handle = "type: DT_RESOURCE"
    fresh = {"dtype": handle, "shape": "shape {}", "shared_name": f"s: '{hostile.ANONYMOUS}'"}
    types = f"list {{ {I32} {handle} }}"
    arguments = f"input_arg {{ name: 'n' {I32} }} input_arg {{ name: 'last' {handle} }}"
    one = f"tensor {{ d{I32} tensor_shape {{}} int_val: 1 }}"
    body = hostile.inner("v", "VarHandleOp", **fresh)
    body += hostile.inner("set", "AssignVariableOp", "v:resource:0", "last", dtype=handle)
    body += hostile.inner("next", "Identity", "v:resource:0", "^set", T=handle)
    body += hostile.inner("one", "Const", dtype=I32, value=one)
    body += hostile.inner("left", "Sub", "n", "one:output:0", T=I32)
    functions = hostile.library(
        f"function {{ signature {{ name: 'more' {arguments} output_arg {{ name: 'r' {I32} }} }} "
        "ret { key: 'r' value: 'n' } }",
        f"function {{ signature {{ name: 'link' {arguments} output_arg {{ name: 'r' {I32} }} "
        f"output_arg {{ name: 's' {handle} }} }} {body} "
        "ret { key: 'r' value: 'left:z:0' } ret { key: 's' value: 'next:output:0' } }",
    )
    nodes = const("n", I32, "int_val: 30000") + node("first", "VarHandleOp", **fresh)
    loop = {"T": types, "cond": hostile.named("more"), "body": hostile.named("link")}
    run(nodes + node("y", "While", "n", "first", **loop) + functions, 0)


def test_a_zip_that_doubles_is_refused(run):
    """Each level zips the last with itself, and maps the pair to one value."""
    one = {"output_types": hostile.FLOATS, "output_shapes": "list { shape {} }"}
    two = {"output_types": f"list {{ {F32} {F32} }}", "output_shapes": "list { shape {} shape {} }"}
    shapes, first = one["output_shapes"], {"f": hostile.named("first"), "Targuments": "list {}"}
    nodes = node("d0", "TensorDataset", "x", Toutput_types=hostile.FLOATS, output_shapes=shapes)
    for i in range(60):
        nodes += node(f"z{i}", "ZipDataset", f"d{i}", f"d{i}", N="i: 2", **two)
        nodes += node(f"d{i + 1}", "MapDataset", f"z{i}", **first, **one)
    nodes += node("y", "DatasetToSingleElement", "d60", **one)
    pick = hostile.function("first", "", "a", declarations=f"input_arg {{ name: 'b' {F32} }}")
    assert "at once" in run(hostile.X + nodes + hostile.library(pick), 1)


def test_the_empty_rows_of_a_cross_take_no_time(run):
    nodes = const("at", I64, "", 1, 2) + longs("values", 7) + longs("shape", 1 << 60, 1)
    nodes += node(
        "cross", "SparseCross", "at", "values", "shape", N="i: 1", hashed_output="b: true",
        num_buckets="i: 0", hash_key="i: 0", sparse_types=f"list {{ {I64} }}",
        dense_types="list {}", out_type=I64, internal_type=I64,
    )  # fmt: skip
    assert str(1 << 60) in run(nodes + node("y", "Identity", "cross:2", T=I64), 0)
