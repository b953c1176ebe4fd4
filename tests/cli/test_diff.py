"""softpod diff. tests/numerics/engines_test.c gives it faulty engines."""

import json
from pathlib import Path

import numpy as np
import pytest
from numerics_graphs import NEAR_ONE, PRODUCT, cluster, feeds, number, on_core, variable

from cli_support import CASES, COUNTER, FLOAT, ON_TPU, case_args, graph, load, node

ROUNDED_ON_REPLICA_1 = [*feeds([[0.5]], [[NEAR_ONE]]), "--fetch", "y"]
TPU = ["--precision", "tpu"]


def diff(softpod, tmp_path, text, *flags, status):
    return softpod("diff", graph(tmp_path, text)[1], *flags, status=status)


def findings(softpod, tmp_path, text, *flags, status=1):
    return json.loads(diff(softpod, tmp_path, text, *flags, "--json", status=status).stdout)


def diff_case(softpod, name, *flags, status):
    args = case_args(name)
    done = softpod("diff", *args, *flags, "--json", cwd=CASES / name, status=status)
    return json.loads(done.stdout)


def test_it_names_the_first_node_and_replica_not_those_that_inherit(softpod, tmp_path):
    found = findings(softpod, tmp_path, cluster(*PRODUCT), *ROUNDED_ON_REPLICA_1, *TPU)
    parting = found["parting"]
    assert (parting["node"], parting["op"], parting["replica"]) == ("product", "MatMul", 1)
    assert float(parting["first"]) == pytest.approx(-(NEAR_ONE**2), rel=1e-7)
    assert float(parting["second"]) == -1
    assert [entry["node"] for entry in found["contributors"]] == ["product"]
    assert found["results"][0]["largest_error"] == pytest.approx(NEAR_ONE**2 - 1)


def test_the_text_says_the_same(softpod, tmp_path):
    text = diff(softpod, tmp_path, cluster(*PRODUCT), *ROUNDED_ON_REPLICA_1, *TPU, status=1).stdout
    assert "Second way: engine cpu, precision tpu\n" in text
    assert (
        "They part at node 'product' (MatMul)\n  where:    cluster 'c', replica 1, step 1" in text
    )


@pytest.mark.parametrize("tolerance", [["--rtol", "0.01"], ["--rtol", "0", "--atol", "0.01"]])
def test_within_the_tolerance_they_agree_and_the_source_is_still_listed(
    softpod, tmp_path, tolerance
):
    flags = [*ROUNDED_ON_REPLICA_1, *TPU, *tolerance]
    found = findings(softpod, tmp_path, cluster(*PRODUCT), *flags, status=0)
    assert found["parting"] is None
    assert found["contributors"][0]["node"] == "product"


@pytest.mark.parametrize(
    ("flags", "first", "second"),
    [
        ([], "engine cpu, precision float32", "engine reference, precision float32"),
        (
            ["--disable", "fuse"],
            "engine cpu, precision float32",
            "engine cpu, precision float32, without fuse",
        ),
        (
            ["--base-precision", "tpu"],
            "engine cpu, precision tpu",
            "engine reference, precision tpu",
        ),
        (
            ["--base-engine", "reference", "--engine", "cpu"],
            "engine reference, precision float32",
            "engine cpu, precision float32",
        ),
    ],
)
def test_the_second_way_is_the_first_but_for_its_flags(softpod, tmp_path, flags, first, second):
    found = findings(softpod, tmp_path, cluster(*PRODUCT), *ROUNDED_ON_REPLICA_1, *flags, status=0)
    assert (found["first_way"], found["second_way"], found["launches"]) == (first, second, 1)


def test_the_second_way_follows_its_own_course_through_the_host(softpod, tmp_path):
    text = cluster(*PRODUCT) + number("level", 1.25, make=node)
    text += node("above", "Greater", "y", "level", T=FLOAT)
    flags = [*feeds([[0.5]], [[NEAR_ONE]]), "--fetch", "above", *TPU, "--rtol", "0.01"]
    parting = findings(softpod, tmp_path, text, *flags)["parting"]
    assert (parting["node"], parting["cluster"]) == ("above", None)
    assert (parting["first"], parting["second"]) == ("true", "false")


def test_an_error_that_builds_up_in_a_variable_parts_in_a_later_step(softpod, tmp_path):
    text = variable(0) + cluster(
        on_core("product", "MatMul", "x", "x"),
        on_core("out", "Squeeze", "product"),
        on_core("add", "AssignAddVariableOp", "v", "out", dtype=FLOAT),
    )
    flags = [*feeds([[NEAR_ONE]], [[NEAR_ONE]]), "--init", "init", "--target", "add", *TPU]
    # Each step adds 0.0039 to the gap.
    found = findings(softpod, tmp_path, text, *flags, "--steps", 5, "--rtol", 0, "--atol", 0.01)
    parting = found["parting"]
    assert (parting["node"], parting["variable"], parting["step"]) == ("add", "v", 3)
    assert float(found["variables"][0]["first"]) == pytest.approx(5 * NEAR_ONE**2)
    assert float(found["variables"][0]["second"]) == 5


def test_without_a_cluster_it_says_that_there_was_little_to_compare(softpod, tmp_path):
    done = diff(softpod, tmp_path, COUNTER, "--init", "reset", "--fetch", "count", status=0)
    assert "No TPU cluster ran" in done.stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--engine", "abacus"], "there is no engine 'abacus'"),
        (["--engine", "cpu"], "the two ways are the same"),
        (["--disable", "group"], "are not compared"),
        (["--rtol", "-1"], "--rtol takes a number"),
        (["--atol", "nan"], "--atol takes a number"),
        (["--fetch", "absent"], "absent"),
        (["--feed", "x1=[1, 2]"], "shape must be the same"),
    ],
)
def test_trouble_has_status_2_and_no_verdict(softpod, tmp_path, flags, words):
    done = diff(softpod, tmp_path, cluster(*PRODUCT), *ROUNDED_ON_REPLICA_1, *flags, status=2)
    assert words in done.stderr
    assert not done.stdout


def test_a_verdict_that_cannot_be_written_is_trouble_too(softpod, tmp_path):
    with Path("/dev/full").open("w") as full:
        done = softpod("diff", graph(tmp_path, ON_TPU)[1], "--fetch=y", stdout=full, status=2)
    assert "cannot write to standard output" in done.stderr


# Infeed, outfeed, random numbers and host ops must happen once, and reach both ways.
@pytest.mark.parametrize("group", ["collective", "feed", "host_and_core", "random", "sharding"])
def test_the_engines_agree_on_the_conformance_cases(softpod, group):
    names = sorted(f"{group}/{file.parent.name}" for file in CASES.glob(f"{group}/*/expect.npz"))
    assert sum(diff_case(softpod, name, status=0)["launches"] for name in names)


@pytest.mark.parametrize(
    ("name", "first", "has_loop"),
    [
        ("models/fashion_cnn", "model/conv2d/Conv2D", False),
        ("sharding/transformer_2d", "matmul", False),
        ("feed/loop_v1", "matmul", True),
    ],
)
def test_tpu_precision_parts_at_a_models_first_product(softpod, name, first, has_loop):
    parting = diff_case(softpod, name, *TPU, "--rtol", 1e-5, "--atol", 0, status=1)["parting"]
    assert (parting["node"], parting["localised"]) == (first, True)
    assert bool(parting["loops"]) == has_loop


def test_run_can_use_the_reference_engine(softpod, tmp_path):
    command = [*graph(tmp_path, cluster(*PRODUCT)), *feeds([[2]], [[3]]), "--fetch", "y"]
    softpod(*command, "--engine", "reference", "--out", "out.npz")
    np.testing.assert_array_equal(load(tmp_path / "out.npz")["y"], [[13]])


@pytest.mark.parametrize("devices", [1, 2])
def test_a_plugin_is_tapped_inside_a_loop(softpod, pjrt_engine, devices):
    engine = f"{pjrt_engine},devices={devices}"
    found = diff_case(softpod, "together/device_loop", "--engine", engine, status=0)
    assert found["parting"] is None
    assert found["contributors"]
