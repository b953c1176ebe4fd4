"""softpod run --check-numerics."""

import pytest
from numerics_graphs import cluster, feeds, loop_of, number, on_core, sum_of_replicas, variable

from cli_support import CASES, FLOAT, case_args, graph, node, placeholder

BOOL, INT = "type: DT_BOOL", "type: DT_INT32"
LOG = on_core("log", "Log", "x")
NEGATIVE_ON_REPLICA_1 = [*feeds([1, 2], [3, -4]), "--fetch", "y"]
LOG_MADE_IT = (
    "node 'log' (Log) made a NaN from operands that had none\n"
    "  where: cluster 'c', replica 1, step 1\n"
)
# where(x > 0, log(x), x)
MASKED = (
    LOG
    + number("zero", 0)
    + on_core("positive", "Greater", "x", "zero")
    + on_core("masked", "SelectV2", "positive", "log", "x")
)


def check(softpod, tmp_path, text, *flags, status=1):
    done = softpod(*graph(tmp_path, text), *flags, "--check-numerics", status=status)
    assert status == 0 or "INVALID_ARGUMENT" in done.stderr
    return done.stderr


@pytest.mark.parametrize("way", [[], ["--engine", "reference"], ["--disable", "lockstep"]])
def test_it_names_the_maker_and_not_the_replicas_that_a_sum_infects(softpod, tmp_path, way):
    text = cluster(LOG, sum_of_replicas("total", "log"), on_core("out", "Neg", "total"))
    message = check(softpod, tmp_path, text, *NEGATIVE_ON_REPLICA_1, *way)
    assert LOG_MADE_IT in message
    assert "1 NaN at [1]\n  operand 0, 'x': float32[2], from -4 to 3\n" in message


def test_a_nan_that_a_select_discards_is_no_error(softpod, tmp_path):
    text = cluster(MASKED, on_core("out", "Neg", "masked"))
    check(softpod, tmp_path, text, *NEGATIVE_ON_REPLICA_1, status=0)


def test_a_discarded_nan_is_not_blamed_for_a_later_one(softpod, tmp_path):
    text = cluster(MASKED, on_core("out", "Sqrt", "masked"))
    assert "node 'out' (Sqrt) made" in check(softpod, tmp_path, text, *NEGATIVE_ON_REPLICA_1)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "result"),
    [
        ("ArgMax", ["log", "axis"], {"T": FLOAT, "output_type": INT}, INT),
        ("Cast", ["log"], {"SrcT": FLOAT, "DstT": INT}, INT),
        ("Less", ["x", "log"], {}, BOOL),
    ],
)
def test_a_nan_that_a_decision_would_hide_is_an_error(softpod, tmp_path, op, inputs, attrs, result):
    text = cluster(
        LOG, number("axis", 0, "int"), on_core("out", op, *inputs, **attrs), result=result
    )
    message = check(softpod, tmp_path, text, *NEGATIVE_ON_REPLICA_1)
    assert LOG_MADE_IT in message
    assert f"it reaches 'out' ({op})" in message


@pytest.mark.parametrize(
    "test", [("IsNan", "log"), ("IsFinite", "log"), ("NotEqual", "log", "log")]
)
def test_a_program_may_test_for_nans(softpod, tmp_path, test):
    text = cluster(LOG, on_core("out", *test), result=BOOL)
    check(softpod, tmp_path, text, *NEGATIVE_ON_REPLICA_1, status=0)


def test_an_infinity_is_no_error_until_it_makes_a_nan(softpod, tmp_path):
    text = on_core("huge", "Exp", "x") + on_core("negated", "Neg", "huge")
    flags = [*feeds([100], [1]), "--fetch", "y"]
    check(softpod, tmp_path, cluster(text, on_core("out", "Neg", "negated")), *flags, status=0)
    message = check(
        softpod, tmp_path, cluster(text, on_core("out", "AddV2", "negated", "huge")), *flags
    )
    assert "node 'out' (AddV2) made a NaN" in message
    assert message.count("1 infinity, first made by 'huge' (Exp) on replica 0") == 2


def test_in_a_loop_it_names_the_iteration(softpod, tmp_path):
    # 1e6, 13.8, 2.63, 0.965, -0.035, NaN; and 10, 2.30, 0.834, -0.181, NaN.
    message = check(softpod, tmp_path, cluster(loop_of("Log", 6)), *feeds(1e6, 10), "--fetch", "y")
    assert "node 'each' (Log) made" in message
    assert "function 'body', cluster 'c', replica 1, step 1, iteration 3 of 'loop'" in message


def test_it_names_the_step_and_the_variable(softpod, tmp_path):
    text = variable(10) + cluster(
        on_core("old", "ReadVariableOp", "v", dtype=FLOAT),
        on_core("out", "Log", "old"),
        on_core("store", "AssignVariableOp", "v", "out", dtype=FLOAT),
    )
    flags = [*feeds(0, 0), "--init", "init", "--target", "store", "--steps", 9]
    message = check(softpod, tmp_path, text, *flags)
    assert "step 4 of 9" in message
    assert "node 'out' (Log) made" in message


def test_an_optimiser_is_not_blamed_for_its_gradient(softpod, tmp_path):
    slot = node("slot", "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name='s: "slot"')
    slot += node("clear", "AssignVariableOp", "slot", "initial", dtype=FLOAT)
    text = cluster(
        LOG,
        number("rate", 0.5),
        on_core("apply", "ResourceApplyMomentum", "v", "slot", "rate", "log", "rate"),
        on_core("new", "ReadVariableOp", "v", "^apply", dtype=FLOAT),
        on_core("out", "Less", "new", "x"),
        result=BOOL,
    )
    flags = [*feeds(1, -1), "--init", "init", "--init", "clear", "--fetch", "y"]
    assert LOG_MADE_IT in check(softpod, tmp_path, variable(0) + slot + text, *flags)


def test_a_nan_that_was_fed_is_blamed_on_the_feed(softpod, tmp_path):
    text = cluster(on_core("out", "Neg", "x"))
    message = check(softpod, tmp_path, text, *feeds([1], "[nan]"), "--fetch", "y")
    assert "a NaN arrived in feed 'x1'" in message
    assert "replica 1" in message


@pytest.mark.parametrize(
    ("fetch", "end"), [("negated", "fetch 'negated:0'"), ("less", "'less' (Less)")]
)
def test_the_hosts_nodes_are_checked_too(softpod, tmp_path, fetch, end):
    text = placeholder("x") + node("root", "Sqrt", "x", T=FLOAT)
    text += node("negated", "Neg", "root", T=FLOAT) + node("less", "Less", "negated", "x", T=FLOAT)
    message = check(softpod, tmp_path, text, "--feed", "x=-1", "--fetch", fetch)
    assert "node 'root' (Sqrt) made a NaN from operands that had none\n  where: the host" in message
    assert f"it reaches {end}" in message


@pytest.mark.parametrize(
    "name", ["models/fashion_cnn", "models/greedy_decoder", "sharding/loop", "feed/loop_v1"]
)
def test_a_sound_program_gives_the_same_file(softpod, tmp_path, name):
    args = case_args(name)
    softpod("run", *args, "--out", tmp_path / "plain.npz", cwd=CASES / name)
    softpod("run", *args, "--out", tmp_path / "checked.npz", "--check-numerics", cwd=CASES / name)
    assert (tmp_path / "plain.npz").read_bytes() == (tmp_path / "checked.npz").read_bytes()
