"""`softpod check` and `run --strict`. tests/tools compares the rules with XLA's own verdicts."""

import json
import re
from pathlib import Path

import pytest
from check_support import (
    BOOL,
    DETERMINANT,
    INT,
    STRING,
    SUM_ALONG_A_FED_AXIS,
    TWO_FAULTS,
    X,
    argument,
    calls,
    cluster,
    fed,
    function,
    inside,
    integers,
    library,
    shape_of,
    types,
)

from cli_support import FLOAT, case_args, graph, node, type_attr

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/conformance/cases"
MANUAL = (ROOT / "docs/check.md").read_text("utf-8")
INT64, DOUBLE, COMPLEX64, COMPLEX128 = map(
    type_attr, ["int64", "float64", "complex64", "complex128"]
)
RESOURCE = "type: DT_RESOURCE"
NEGATION = cluster(X, inside("y", "Neg", "x", T=FLOAT), y=FLOAT)


@pytest.fixture
def check(softpod, tmp_path):
    def check(text, *flags, status=0):
        graph(tmp_path, text)
        done = softpod("check", "graph.pbtxt", "--json", *flags, status=status)
        return json.loads(done.stdout)["findings"]

    return check


def among(findings, *severities):
    return sorted((f["rule"], f["node"]) for f in findings if f["severity"] in severities)


def choice(op, **attrs):
    """Between x and what `op` makes of it and of a constant."""
    constant = integers("k", attrs.pop("constant"), node)
    changed = node("changed", op, "x", "k:output:0", T=FLOAT)
    branches = {"then_branch": calls("same"), "else_branch": calls("other")}
    types_ = {"Tcond": BOOL, "Tin": types(FLOAT), "Tout": types(FLOAT)}
    return cluster(
        X + argument("p", [], BOOL), inside("y", "If", "p", "x", **branches, **types_), y=FLOAT
    ) + library(
        function("same", {"x": FLOAT}, {"x": FLOAT}),
        function("other", {"x": FLOAT}, {"changed:output:0": FLOAT}, constant, changed),
    )


def loop(*body):
    """x becomes the body's `next` for as long as p holds."""
    state = {"x": FLOAT, "p": BOOL}
    attrs = {"T": types(FLOAT, BOOL), "cond": calls("cond"), "body": calls("body")}
    return cluster(
        X + argument("p", [], BOOL), inside("y", "While", "x", "p", **attrs), y=FLOAT
    ) + library(
        function("cond", state, {"p": BOOL}),
        function("body", state, {"next:output:0": FLOAT, "p": BOOL}, *body),
    )


def after_a_loop_that_is_not_lowered(op, *inputs, **attrs):
    """`op` calls `outer`, which reads v after a loop whose condition changes it."""
    state = {"v": RESOURCE, "x": FLOAT, "p": BOOL}
    types_ = types(*state.values())
    update = node("update", "AssignAddVariableOp", "v", "x", dtype=FLOAT)
    inner = node("loop", "While", *state, T=types_, cond=calls("cond"), body=calls("body"))
    read = node("read", "ReadVariableOp", "v", "^loop", dtype=FLOAT)
    return cluster(
        X + argument("p", [], BOOL),
        node("v", "VarHandleOp", dtype=FLOAT, shape=f"shape {shape_of([2, 3])}"),
        inside("y", op, *inputs, *state, Tin=types_, Tout=types(FLOAT), **attrs),
        y=FLOAT,
    ) + library(
        function("cond", state, {"go:output:0": BOOL}, update,
                 node("go", "Identity", "p", "^update", T=BOOL)),
        function("body", state, state),
        function("outer", state, {"read:value:0": FLOAT}, inner, read),
    )  # fmt: skip


def list_of(size):
    attrs = {"element_dtype": FLOAT, "shape_type": INT}
    made = inside("list", "EmptyTensorList", "dims", "size", **attrs)
    length = inside("y", "TensorListLength", "list")
    return cluster(integers("dims", [3]), integers("size", size), made, length, y=INT)


AS_STRING = inside("text", "AsString", "x", T=FLOAT) + inside(
    "y", "StringToNumber", "text", out_type=FLOAT
)
WHERE = argument("mask", [4], BOOL) + inside("y", "Where", "mask", T=BOOL)

REFUSED = {
    "no kernel": (cluster(DETERMINANT, det=FLOAT), [("unsupported-op", "det")]),
    "no such op": (cluster(X, inside("y", "Frobnicate", "x"), y=FLOAT), [("unsupported-op", "y")]),
    "a type that the kernel lacks": (
        cluster(argument("x", [2, 2], COMPLEX64), inside("y", "MatrixInverse", "x", T=COMPLEX64),
                y=COMPLEX64),
        [("unsupported-type", "y")],
    ),
    "a type that a TPU lacks": (
        cluster(X, inside("wide", "Cast", "x", SrcT=FLOAT, DstT=COMPLEX128),
                inside("y", "Cast", "wide", SrcT=COMPLEX128, DstT=FLOAT), y=FLOAT),
        [("missing-type", "wide")],
    ),
    "a string argument": (
        cluster(argument("s", [2], STRING), inside("y", "Identity", "s", T=STRING), y=STRING),
        [("string", "y")],
    ),
    "a fed axis": (cluster(X, SUM_ALONG_A_FED_AXIS, sum=FLOAT), [("constant-argument", "sum")]),
    "a random shape": (
        cluster(integers("one", [1]), integers("low", 1), integers("high", 9),
                inside("dims", "RandomUniformInt", "one", "low", "high", T=INT, Tout=INT),
                inside("y", "Fill", "dims", "low", T=INT), y=INT),
        [("not-constant", "y")],
    ),
    "a fed size of a transposed convolution": (
        cluster(argument("dims", [4], INT), argument("x", [1, 1, 1, 1]),
                inside("y", "Conv2DBackpropInput", "dims", "x", "x", T=FLOAT, padding='s: "SAME"',
                       strides="list { i: [1, 1, 1, 1] }"), y=FLOAT),
        [("constant-argument", "y")],
    ),
    "branches of two ranks": (choice("Reshape", constant=[6]), [("branch-shapes", "y")]),
    "a growing loop variable": (
        loop(integers("k", [2, 1], node), node("next", "Tile", "x", "k:output:0", T=FLOAT)),
        [("loop-shape", "next")],
    ),
    "a list with no bound": (list_of(-1), [("unbounded-list", "list")]),
    "shapes that do not fit": (
        cluster(X, inside("y", "MatMul", "x", "x", T=FLOAT), y=FLOAT), [("invalid-node", "y")]
    ),
    "two faults": (TWO_FAULTS, [("constant-argument", "sum"), ("unsupported-op", "det")]),
}  # fmt: skip

ACCEPTED = {
    "a constant axis": (
        cluster(X, integers("axis", 0), inside("y", "Sum", "x", "axis", T=FLOAT), y=FLOAT), []
    ),
    "a constant from the host": (
        cluster(X, integers("axis", 0, node), inside("y", "Sum", "x", "axis", T=FLOAT), y=FLOAT), []
    ),
    "a shape from a shape": (
        cluster(X, inside("dims", "Shape", "x", T=FLOAT),
                inside("y", "Reshape", "x", "dims", T=FLOAT), y=FLOAT),
        [],
    ),
    "a fed offset": (
        cluster(X, argument("at", [2], INT), integers("size", [1, 2]),
                inside("y", "Slice", "x", "at", "size", T=FLOAT, Index=INT), y=FLOAT),
        [],
    ),
    "branches of one shape": (choice("Reshape", constant=[2, 3]), []),
    "a loop that keeps its shape": (
        loop(integers("k", [1, 1], node), node("next", "Tile", "x", "k:output:0", T=FLOAT)), []
    ),
    "a variable after a loop that only a TPU can run": (
        after_a_loop_that_is_not_lowered("StatefulPartitionedCall", f=calls("outer")), []
    ),
    "the same in a branch": (
        after_a_loop_that_is_not_lowered("If", "p", Tcond=BOOL, then_branch=calls("outer"),
                                         else_branch=calls("outer")),
        [],
    ),
    "a list with a bound": (list_of(5), []),
    "soft placement": (cluster(X, AS_STRING, y=FLOAT, soft_placement=True), []),
    "outside compilation": (
        cluster(X, inside("y", "MatrixDeterminant", "m", T=FLOAT,
                          _xla_outside_compilation='s: "0"'), argument("m", [2, 2]), y=FLOAT),
        [],
    ),
    "a node that nothing needs": (NEGATION + inside("text", "AsString", "x", T=FLOAT), []),
    "branches of two sizes": (choice("Tile", constant=[2, 1]), [("branch-sizes", "y")]),
    "a size that depends on data": (cluster(WHERE, y=INT64), [("dynamic-shape", "y")]),
    "an assertion": (
        cluster(X, argument("p", [], BOOL), inside("holds", "Assert", "p", "x", T=types(FLOAT)),
                inside("y", "Neg", "x", "^holds", T=FLOAT), y=FLOAT),
        [("dropped-assert", "holds")],
    ),
    "a seed": (
        cluster(integers("dims", [2]),
                inside("y", "RandomUniform", "dims", T=INT, dtype=FLOAT, seed="i: 7"), y=FLOAT),
        [("ignored-seed", "y")],
    ),
    "float64": (
        cluster(argument("x", [2], DOUBLE), inside("y", "Exp", "x", T=DOUBLE), y=DOUBLE),
        [("float64", "y")],
    ),
    "an open batch": (
        cluster(argument("x", [-1, 3]), inside("y", "Neg", "x", T=FLOAT), y=FLOAT),
        [("unknown-dimension", "x_fed")],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_one_error_with_its_node_and_a_remedy(check, name):
    text, errors = REFUSED[name]
    findings = check(text, status=1)
    assert among(findings, "error") == errors
    assert all(finding["message"] and finding["remedy"] for finding in findings)


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_a_tpu_takes_has_at_most_warnings(check, name):
    text, warnings = ACCEPTED[name]
    assert among(check(text), "error", "warning") == warnings


def test_nodes_with_one_cause_share_a_finding(check):
    more = [inside(f"sum{i}", "Sum", "x", "axis", T=FLOAT) for i in range(3)]
    results = dict.fromkeys(["sum", "sum0", "sum1", "sum2"], FLOAT)
    error, *rest = check(cluster(X, SUM_ALONG_A_FED_AXIS, *more, **results), status=1)
    assert (error["other_nodes"], among(rest, "error")) == (3, [])
    assert "'reduction_indices'" in error["message"]


def test_a_model_with_no_cluster_is_checked_as_one(check):
    text = fed("m", [2, 2]) + node("det", "MatrixDeterminant", "m", T=FLOAT)
    text += node("y", "Neg", "m", T=FLOAT)
    assert among(check(text, status=1), "error") == [("unsupported-op", "det")]
    assert ("no-cluster", None) in among(check(text, "--fetch", "y"), "note")


@pytest.mark.parametrize("name", ["data/owned_iterator", "data/python_iterator", "data/text_lines",
                                  "feed/first_in_first_out", "system/global_ids_8"])  # fmt: skip
def test_input_pipelines_and_the_tpu_system_stay_on_the_host(softpod, name):
    model = case_args(name)[0]
    assert "0 errors" in softpod("check", CASES / name / model).stdout


def test_a_reference_variable_may_be_read_but_not_updated(check):
    text = fed("x", []) + node("v", "VariableV2", dtype=FLOAT, shape="shape {}")
    text += node("read", "Identity", "v", T=FLOAT) + node("y", "Mul", "x", "read", T=FLOAT)
    assert among(check(text), "error") == []
    text += node("update", "AssignAdd", "v", "y", T=FLOAT)
    assert among(check(text, status=1), "error") == [("reference-variable", "update")]


def test_programs_written_for_a_tpu_have_no_errors(softpod):
    groups = "architectures call collective feed models partition replicate strategy together"
    cases = [file for group in groups.split() for file in CASES.glob(f"{group}/*/expect.npz")]
    assert len(cases) > 80
    for folder in (file.parent for file in cases):
        model, *flags = json.loads((folder / "case.json").read_text("utf-8"))["args"]
        tags = flags[flags.index("--tags") :][:2] if "--tags" in flags else []
        assert "0 errors" in softpod("check", folder / model, *tags).stdout


def test_the_host_may_do_what_a_tpu_cannot(check):
    after = node("text", "AsString", "y_out", T=FLOAT)
    assert among(check(NEGATION + after, "--fetch", "text"), "error", "warning") == []


def test_the_text_has_every_finding_and_their_count(softpod, tmp_path):
    graph(tmp_path, TWO_FAULTS)
    text = softpod("check", "graph.pbtxt", status=1).stdout
    assert "error [unsupported-op] node 'det' (MatrixDeterminant) in cluster 'c'\n" in text
    assert text.count("\n  remedy: ") == len(re.findall(r"(?m)^\w+ \[", text))
    assert re.search(r"\n2 errors, 0 warnings, \d notes?\n$", text)


def test_names_stay_text(softpod, check):
    name = 'a"\x1b[2J'
    text = cluster(X, inside(name, "Frobnicate", "x"), inside("y", "Neg", name, T=FLOAT), y=FLOAT)
    assert check(text.replace("\\u001b", "\\033"), status=1)[0]["node"] == name
    assert "\x1b" not in softpod("check", "graph.pbtxt", status=1).stdout


# ---- Memory ----


def memory(findings):
    (finding,) = (f for f in findings if f["rule"].endswith("memory"))
    return finding


def square(dims):
    """x @ x.T, which holds x and the result."""
    product = inside("y", "MatMul", "x", "x", T=FLOAT, transpose_b="b: true")
    return cluster(argument("x", dims), product, y=FLOAT)


@pytest.mark.parametrize(
    ("tpu", "limit", "status"), [("v2", 8, 1), ("v3", 16, 1), ("v4", 32, 0), ("v5p", 95, 0)]
)
def test_memory_must_fit_the_generation(check, tpu, limit, status):
    finding = memory(check(square([2**16, 2**12]), "--tpu", tpu, status=status))
    assert f"about 17.0 GiB of a {tpu}'s {limit} GiB: 1.0 GiB for" in finding["message"]
    assert finding["node"] == ("y" if status else None)


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ((), "8.0 KiB"),
        (("--batch-size", 1024), "4.5 MiB"),
        (("--shape", "x_fed=2048,?"), "17.0 MiB"),
    ],
)
def test_memory_follows_the_inputs_shapes(check, flags, size):
    assert f"about {size}:" in memory(check(square([-1, 128]), *flags))["message"]


def test_a_generation_that_could_not_be_checked_is_not_passed_in_silence(check):
    text = node("x", "Placeholder", dtype=FLOAT) + node("y", "Neg", "x", T=FLOAT)
    assert memory(check(text, "--tpu", "v4"))["rule"] == "unknown-memory"
    assert memory(check(text, "--tpu", "v4", "--shape", "x=2"))["rule"] == "memory"


def test_memory_counts_the_padding_of_tiles(check):
    """129 rows and 129 lanes take 136 by 256."""
    text = cluster(argument("x", [129, 129]), inside("y", "Neg", "x", T=FLOAT), y=FLOAT)
    assert "136.0 KiB for variables and inputs" in memory(check(text))["message"]


def test_a_variable_is_updated_in_place(check):
    shape = f"shape {shape_of([1024, 1024])}"
    variable = node("v", "VarHandleOp", dtype=FLOAT, shape=shape, shared_name='s: "v"')
    update = inside("update", "AssignAddVariableOp", "v", "x", dtype=FLOAT)
    text = cluster(variable, argument("x", [1024, 1024]), update)
    assert "about 8.0 MiB:" in memory(check(text, "--target", "update"))["message"]


# ---- The command line ----


@pytest.mark.parametrize(
    ("flags", "status", "advice"),
    [
        ("--tpu v9", 1, "name v2, v3"),
        ("--shape z=2", 1, "no input or tensor named 'z'"),
        ("--shape x_fed=4,3", 1, "the graph says [2,3]"),
        ("--shape x_fed=two", 2, "as in x=8,128"),
        ("--fetch z", 1, "no node named 'z'"),
        ("--batch-size 0", 2, "1 or more"),
    ],
)
def test_mistakes_are_explained(softpod, tmp_path, flags, status, advice):
    graph(tmp_path, NEGATION)
    assert advice in softpod("check", "graph.pbtxt", *flags.split(), status=status).stderr


def test_the_manual_has_every_rule():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src/check").rglob("*.c"))
    rules = re.findall(r'sp_rule \w+ = \{\s*"([\w-]+)",\s*SP_SEVERITY_(\w+),\s*(true)?', source)
    rows = re.findall(r"(?m)^\| `([\w-]+)`( †)? \| (error|warning|note) \|", MANUAL)
    assert sorted((name, level.lower(), bool(only)) for name, level, only in rules) == sorted(
        (name, level, bool(only)) for name, only, level in rows
    )


# ---- --strict ----


def test_strict_refuses_with_every_reason_what_would_otherwise_run(softpod, tmp_path):
    feeds = ["x_fed=[[1,2,3],[4,5,6]]", "axis_fed=0", "m_fed=[[1,0],[0,2]]"]
    run = [*graph(tmp_path, TWO_FAULTS), "--fetch=det_out", "--fetch=sum_out"]
    run += [f"--feed={feed}" for feed in feeds]
    assert softpod(*run).stdout.startswith("det_out 2.0\n")
    said = softpod(*run, "--strict", status=1).stderr
    assert "INVALID_ARGUMENT" in said
    assert "[constant-argument] node 'sum'" in said
    assert "[unsupported-op] node 'det'" in said


def test_strict_lets_warnings_pass(softpod, tmp_path):
    run = graph(tmp_path, ACCEPTED["an assertion"][0])
    feeds = ["--feed=x_fed=[[1,2,3],[4,5,6]]", "--feed=p_fed=false"]
    assert "-6" in softpod(*run, "--fetch", "y_out", *feeds, "--strict").stdout
