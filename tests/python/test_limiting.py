"""Timeouts, the memory limit, confined reading, and control characters."""

import gc
from pathlib import Path

import hostile_graphs as hostile
import numpy as np
import pytest

import softpod
from cli_support import FLOAT, constant, files_in, node, placeholder
from python_support import ENDLESS
from softpod._capi import sp

MIB = 2**20
FILL = placeholder("size", "int32") + constant("one", 1) + node("y", "Fill", "size", "one", T=FLOAT)


def test_a_timeout_stops_a_run_and_all_later_ones(start):
    session = start(ENDLESS)
    soon = softpod.Cancellation(timeout=0.05)
    for fetch in ("loop", "y"):
        with pytest.raises(softpod.DeadlineExceededError, match="the timeout has passed"):
            session.run(fetch, cancellation=soon)
    assert session.run("y", cancellation=softpod.Cancellation(timeout=1000)) == -3


def test_a_timeout_stops_one_long_product(start):
    session = start(placeholder("x"), node("y", "MatMul", "x", "x", T=FLOAT), threads=1)
    x = np.ones((6000, 6000), np.float32)
    with pytest.raises(softpod.DeadlineExceededError):
        session.run("y", {"x": x}, cancellation=softpod.Cancellation(timeout=0.1))


def test_a_timeout_is_no_verdict_on_a_cluster(start):
    slow = hostile.in_cluster(
        lambda mark: hostile.tower("PartitionedCall", hostile.calling, 17, 2, mark)
    )
    verdict = hostile.node(
        "verdict", "TPUCompilationResult", "^y", _tpu_compilation_status="s: 'c'"
    )
    with pytest.raises(softpod.DeadlineExceededError):
        start(slow, verdict).run("verdict", cancellation=softpod.Cancellation(timeout=0.05))


def test_a_conversion_stops_between_its_edits(tmp_path, monkeypatch):
    """This model gets one note before the passes over its graph, and one after them."""
    cancellation, notes = softpod.Cancellation(), []

    def cancel_at_note(_self, _context, _is_warning, message):
        notes.append(message)
        cancellation.cancel()

    monkeypatch.setattr("softpod._model._Notes.add", cancel_at_note)
    model = softpod.Model(Path(__file__).parents[1] / "data/models/tf2")
    model.convert(tmp_path / "whole.pb")
    assert len(notes) == 2
    cancellation, notes = softpod.Cancellation(), []
    with pytest.raises(softpod.CancelledError):
        model.convert(tmp_path / "stopped.pb", cancellation=cancellation)
    assert len(notes) == 1
    assert files_in(tmp_path) == ["whole.pb"]


def test_a_run_over_the_memory_limit_fails_alone(start):
    session = start(FILL)
    gc.collect()
    before = softpod.memory_in_use()
    softpod.set_memory_limit(before + 20 * MIB)
    try:
        held = session.run("y", {"size": [4 * MIB]})
        assert softpod.memory_in_use() > before + 15 * MIB
        with pytest.raises(
            softpod.ResourceExhaustedError, match=r"'y'.* softpod\.set_memory_limit"
        ):
            session.run("y", {"size": [4 * MIB]})
        del held
        assert session.run("y", {"size": [4 * MIB]}).all()
    finally:
        softpod.set_memory_limit(None)
    assert session.run("y", {"size": [8 * MIB]}).all()


@pytest.mark.parametrize("name", ["model_load", "session_create", "step_create"])
def test_ctrl_c_during_a_call_leaks_nothing_that_it_made(start, monkeypatch, name):
    freer = name.split("_")[0] + "_free"
    make, free, alive = getattr(sp, name), getattr(sp, freer), []

    def make_then_interrupt(*arguments):
        assert make(*arguments) is None
        alive.append(arguments[-1]._obj.value)
        raise KeyboardInterrupt

    def note_and_free(pointer):
        alive.remove(pointer.value)
        free(pointer)

    monkeypatch.setattr(sp, name, make_then_interrupt)
    monkeypatch.setattr(sp, freer, note_and_free)
    with pytest.raises(KeyboardInterrupt):
        start(FILL).prepare("y", "size")
    assert not alive


def test_bad_limits_are_refused():
    for size in (0, -1, 2**64):
        with pytest.raises(softpod.InvalidArgumentError):
            softpod.set_memory_limit(size)
    for seconds in (-1, float("nan")):
        with pytest.raises(softpod.InvalidArgumentError):
            softpod.Cancellation(timeout=seconds)


def test_readable_folders_confine_a_session(start, tmp_path):
    (tmp_path / "file").write_text("text")
    nodes = placeholder("path", "S"), node("y", "ReadFile", "path")
    feeds = {"path": str(tmp_path / "file")}
    assert start(*nodes, readable_folders=tmp_path).run("y", feeds) == b"text"
    with pytest.raises(softpod.PermissionDeniedError, match=r"readable_folders=\[DIR\]"):
        start(*nodes, readable_folders=tmp_path / "data").run("y", feeds)


def test_errors_and_profiles_escape_control_characters(start):
    name = "a\x1b\u202e"
    nodes = FILL.replace('"y"', r'"a\033\342\200\256"')
    session = start(nodes)
    with pytest.raises(softpod.InvalidArgumentError, match=r"a\\x1b\\xe2\\x80\\xae"):
        session.run(name, {"size": [-1]})
    with session.profile() as profile:
        session.run(name, {"size": [1]})
    assert r"a\x1b\u202e" in profile.table(by="node")
