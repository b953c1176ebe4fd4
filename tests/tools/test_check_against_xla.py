"""`softpod check` must refuse exactly the programs that XLA does, but for TPU-only rules."""

import json
from pathlib import Path

import common_programs
import model_programs
import pytest
import stateful_programs
import tensorflow as tf
from xla_verdicts import as_cluster, f32, faulty, i32, programs_of, xla_refusal

PROGRAMS = programs_of(common_programs, model_programs, stateful_programs)
MANUAL = Path(__file__).parents[2] / "docs/check.md"


@pytest.fixture
def errors(softpod, tmp_path):
    """The errors that `softpod check` finds in a GraphDef."""

    def check(graph, *, is_sound):
        (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
        done = softpod("check", "graph.pb", "--json", status=0 if is_sound else 1)
        findings = json.loads(done.stdout)["findings"]
        if is_sound:  # It must not pass for want of shapes.
            assert [f for f in findings if f["rule"] in ("unchecked", "unknown-dimension")] == []
        return [f for f in findings if f["severity"] == "error"]

    return check


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_check_and_xla_agree(errors, program):
    refusal = xla_refusal(program)
    assert (refusal is None) == program.is_sound, refusal
    for in_function in (False, True):
        graph = as_cluster(program, in_function=in_function)
        found = errors(graph, is_sound=program.is_sound and not program.tpu_only)
        if program.tpu_only:
            assert {(f["rule"], f["tpu_only"]) for f in found} == {(program.tpu_only, True)}
            assert f"`{program.tpu_only}`" in MANUAL.read_text()
        elif refusal:
            assert any(explains(finding, refusal) for finding in found), (found, refusal)


def test_half_of_the_programs_are_faulty():
    assert 2 * sum(not program.is_sound for program in PROGRAMS) >= len(PROGRAMS) >= 20


def explains(finding, refusal):
    """Whether the finding is about the fault that XLA names."""
    phrases = {
        "unsupported-op": f"No registered '{finding['op']}' OpKernel",
        "not-constant": f"with op {finding['op']} must be a compile-time constant",
        "constant-argument": f"with op {finding['op']} must be a compile-time constant",
        "branch-shapes": "branch_shape",
        "loop-shape": "shapes of loop body do not match",
        "unbounded-list": "fixed tensor list size",
    }
    return finding["rule"] in phrases and phrases[finding["rule"]] in refusal


@pytest.mark.parametrize(
    "program",
    [common_programs.hashes_numbers_as_strings, common_programs.resizes_bicubically],
    ids=lambda program: program.name,
)
def test_soft_placement_moves_what_xla_lacks_to_the_host(errors, program):
    assert errors(as_cluster(program, soft_placement=True), is_sound=True) == []


@faulty(f32(4))
def leaves_a_string_unused(x):
    tf.strings.as_string(x)
    return x + 1


@faulty(f32(4), i32())
def loops_over_a_fed_range(x, steps):
    for _ in tf.range(steps):  # AutoGraph counts by itself, and leaves the Range unused.
        x = x * 0.5
    return x


@pytest.mark.parametrize(
    "program", [leaves_a_string_unused, loops_over_a_fed_range], ids=lambda program: program.name
)
def test_unused_nodes_are_pruned_as_for_a_tpu_though_jit_compile_keeps_them(errors, program):
    assert xla_refusal(program)
    for in_function in (False, True):
        assert errors(as_cluster(program, in_function=in_function), is_sound=True) == []
