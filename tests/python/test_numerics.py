"""Session.start_diff, Session.diff and check_numerics."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from numerics_graphs import NEAR_ONE, PRODUCT, cluster, on_core, variable

import softpod
from cli_support import FLOAT

EXACT = {"x0": [[0.5]], "x1": [[2]]}
ROUNDED = {"x0": [[0.5]], "x1": [[NEAR_ONE]]}


def test_a_diff_grows_with_the_steps_and_leaves_the_results_alone(start):
    session = start(cluster(*PRODUCT))
    session.start_diff(precision="tpu")
    session.run("y", EXACT)
    before = session.diff()
    assert session.run("y", ROUNDED).item() == 0.25 + NEAR_ONE**2
    after = session.diff()
    session.close()
    assert (before.parted, before.node) == (False, None)
    assert (after.parted, after.node, after.details["parting"]["step"]) == (True, "product", 2)
    assert "They part at node 'product'" in str(after)


def test_the_default_is_the_reference_engine_at_the_sessions_precision(start):
    session = start(cluster(*PRODUCT), precision="tpu")
    session.start_diff()
    session.run("y", ROUNDED)
    assert session.diff().details["second_way"] == "engine reference, precision tpu"
    assert not session.diff().parted


def test_many_threads_may_run_while_ways_are_compared(start):
    session = start(cluster(*PRODUCT))
    session.start_diff(precision="tpu")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feeds: session.run("y", feeds), [EXACT, ROUNDED] * 20))
    assert (session.diff().node, session.diff().details["launches"]) == ("product", 40)


def test_misuse_is_refused(start):
    session = start(cluster(*PRODUCT))
    with pytest.raises(softpod.FailedPreconditionError, match="start a diff first"):
        session.diff()
    with pytest.raises(softpod.InvalidArgumentError, match="no engine 'abacus'"):
        session.start_diff(engine="abacus")
    with pytest.raises(softpod.InvalidArgumentError, match="negative"):
        session.start_diff(rtol=-1)
    with pytest.raises(softpod.FailedPreconditionError, match="checks numerics"):
        start(cluster(*PRODUCT), check_numerics=True).start_diff()


def test_a_launch_that_makes_a_nan_changes_no_variable_and_the_session_goes_on(start):
    add = on_core("add", "AssignAddVariableOp", "v", "out", dtype=FLOAT)
    session = start(variable(1), cluster(on_core("out", "Sqrt", "x"), add), check_numerics=True)
    session.run(targets="init")
    with pytest.raises(softpod.InvalidArgumentError, match=r"(?s)'out' \(Sqrt\).*variable 'v'"):
        session.run(feeds={"x0": -4, "x1": -4}, targets="add")
    assert session.run("value") == 1
    session.run(feeds={"x0": 4, "x1": 4}, targets="add")
    assert session.run("value") == 3
