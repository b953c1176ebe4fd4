"""Session.start_export and Session.export."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from numerics_graphs import cluster, on_core, variable

import softpod
from cli_support import FLOAT
from softpod import ExportedValue

ACCUMULATE = variable(10) + cluster(
    on_core("add", "AssignAddVariableOp", "v", "x", dtype=FLOAT), on_core("out", "Neg", "x", "^add")
)
NEGATE = cluster(on_core("out", "Neg", "x"))


def test_a_program_names_its_values_and_the_step_runs_once(start):
    session = start(ACCUMULATE)
    session.run(targets="init")
    session.run("y", {"x0": 1, "x1": 1})  # It is compiled before the export starts.
    session.start_export()
    assert session.export() == []
    assert session.run("y", {"x0": 2, "x1": 2}) == -2
    assert (session.run("value"), session.compile_count) == (13, 1)
    [program] = session.export()
    session.close()
    v = ExportedValue("v", "variable", 0)
    assert (program.cluster, program.replica_count) == ("c", 2)
    assert program.arguments == (v, ExportedValue("x", "input", 0), ExportedValue("", "seed", 0))
    assert program.results == (ExportedValue("out:0", "output", 0), v)
    assert "stablehlo.negate %1" in str(program)


def test_each_shape_is_kept_once_among_steps_and_threads(start):
    session = start(NEGATE)
    session.start_export()

    def run(i):
        x = [0.0] * (1 + i % 3)
        session.run(f"y:{i % 2}", {"x0": x, "x1": x})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(36)))
    signatures = [str(program).split("@main(%0: ")[1].split(",")[0] for program in session.export()]
    assert sorted(signatures) == ["tensor<1xf32>", "tensor<2xf32>", "tensor<3xf32>"]


def test_misuse_is_refused(start):
    session = start(NEGATE)
    with pytest.raises(softpod.FailedPreconditionError, match="start the export first"):
        session.export()
    session.start_diff()
    with pytest.raises(softpod.FailedPreconditionError, match="start the export first"):
        session.export()
    with pytest.raises(softpod.FailedPreconditionError, match="compares ways"):
        session.start_export()
