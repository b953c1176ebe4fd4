"""`softpod.check` and strict sessions."""

import numpy as np
import pytest
from check_support import TWO_FAULTS, argument, cluster, inside

import softpod
from cli_support import FLOAT

OPEN = cluster(argument("x", [-1, 1024]), inside("y", "Neg", "x", T=FLOAT), y=FLOAT)


def test_a_report_lists_every_error_and_outlives_its_model(write_graph):
    report = softpod.check(softpod.Model(write_graph(TWO_FAULTS)))
    assert {(f.rule, f.node, f.op, f.cluster, f.tpu_only) for f in report.errors} == {
        ("constant-argument", "sum", "Sum", "c", True),
        ("unsupported-op", "det", "MatrixDeterminant", "c", False),
    }
    assert all(finding.remedy in str(report) for finding in report.findings)


def test_fetches_narrow_the_check(write_graph):
    report = softpod.check(write_graph(TWO_FAULTS), fetches="det_out")
    assert [finding.node for finding in report.errors] == ["det"]


@pytest.mark.parametrize("size", [{"batch_size": 2**21}, {"shapes": {"x_fed": [2**21, None]}}])
def test_sizes_decide_whether_a_model_fits(write_graph, size):
    path = write_graph(OPEN)
    assert [f.rule for f in softpod.check(path, tpu="v2", **size).errors] == ["out-of-memory"]
    assert not softpod.check(path, tpu="v4", **size).errors


@pytest.mark.parametrize(
    "options", [{"tpu": "v9"}, {"batch_size": 0}, {"shapes": {"x_fed": [1, 2]}}]
)
def test_bad_options_raise(write_graph, options):
    with pytest.raises(softpod.InvalidArgumentError):
        softpod.check(write_graph(OPEN), **options)


def test_only_a_strict_session_refuses(start):
    feeds = {"x_fed": np.ones((2, 3), np.float32), "axis_fed": 1, "m_fed": np.eye(2)}
    assert start(TWO_FAULTS).run("sum_out", feeds).tolist() == [3, 3]
    strict = start(TWO_FAULTS, strict=True)
    for _ in range(2):
        with pytest.raises(softpod.InvalidArgumentError, match=r"\[constant-argument\] node 'sum'"):
            strict.run("sum_out", feeds)
