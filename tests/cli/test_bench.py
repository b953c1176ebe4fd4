"""softpod bench. Counts and relations between figures are checked, but never their sizes."""

import json
import signal

import pytest

from cli_support import COUNTER, FASHION_CNN, FLOAT, ON_TPU, graph, node

CLASSIFIER = ["bench", FASHION_CNN / "model", "--warmup", 0]


def bench(folder, *nodes):
    return ["bench", *graph(folder, *nodes)[1:]]


def signature_of(folder, shape):
    """A MetaGraphDef whose signature passes on a float input of that shape."""
    nodes = node("x", "Placeholder", dtype=FLOAT, shape=f"shape {{ {shape} }}")
    nodes += node("y", "Identity", "x", T=FLOAT)
    ports = (
        'inputs { key: "in" value { name: "x:0" } } outputs { key: "out" value { name: "y:0" } }'
    )
    signature = f'signature_def {{ key: "serving_default" value {{ {ports} }} }}'
    (folder / "model.pbtxt").write_text(f"graph_def {{ {nodes} }} {signature}")
    return ["bench", "model.pbtxt", "--steps", 1]


@pytest.mark.parametrize("callers", [1, 3])
def test_the_first_step_the_warm_up_and_the_timed_steps_all_run(softpod, tmp_path, callers):
    printer = node("print", "PrintV2", "text", output_stream='s: "stderr"')
    text = 'tensor { dtype: DT_STRING tensor_shape {} string_val: "tick" }'
    run = bench(tmp_path, node("text", "Const", dtype="type: DT_STRING", value=text), printer)
    flags = ["--target", "print", "--warmup", 2, "--steps", 50, "--callers", callers, "--json"]
    done = softpod(*run, *flags)
    figures = json.loads(done.stdout)
    assert done.stderr.count("tick") == 1 + 2 * callers + 50
    assert (figures["warmup_steps"], figures["steps"]) == (2 * callers, 50)
    assert figures["steps_per_second"] == pytest.approx(50 / figures["seconds"])
    latency = figures["latency_ms"]
    ranked = [latency[key] for key in ("min", "p50", "p90", "p99", "p99.9", "max")]
    assert ranked == sorted(ranked)
    assert latency["min"] <= latency["mean"] <= latency["max"] == latency["p99"]
    assert 50 * (latency["mean"] - 1e-6) <= callers * 1000 * figures["seconds"]


def test_the_median_of_three_is_the_middle_one(softpod, tmp_path):
    done = softpod(*bench(tmp_path, ON_TPU), "--fetch", "y", "--steps", 3, "--json")
    latency = json.loads(done.stdout)["latency_ms"]
    middle = 3 * latency["mean"] - latency["min"] - latency["max"]
    # The errors add: the percentile's 0.4%, and three times the mean's rounding to a nanosecond.
    assert latency["p50"] == pytest.approx(middle, abs=0.004 * middle + 2e-6)


def test_compiling_is_shown_apart_and_left_out_of_the_profile(softpod, tmp_path):
    done = softpod(*bench(tmp_path, ON_TPU), "--fetch", "y", "--steps", 9, "--profile")
    lines = {line[:12].strip(): line for line in done.stdout.splitlines()}
    assert lines["first step"].endswith(", compiling 1 program")
    assert lines["timed"].endswith("by 1 caller")
    assert "Profile of 9 steps" in done.stderr
    assert "compil" not in done.stderr


@pytest.mark.parametrize(("flags", "steps"), [("1e-9", 1), ("1000 --steps 4", 4)])
def test_the_limit_that_comes_first_ends_the_steps(softpod, tmp_path, flags, steps):
    run = [*bench(tmp_path, COUNTER), "--init", "reset", "--fetch", "count", "--json"]
    assert json.loads(softpod(*run, "--seconds", *flags.split()).stdout)["steps"] == steps


def test_inputs_are_made_up_from_the_signature(softpod):
    done = softpod(*CLASSIFIER, "--steps", 1, "--batch-size", 3, "--profile=steps")
    assert "made up the input 'images' as uint8[3,28,28,1]" in done.stderr
    assert "conv float32[3,28,28,1]" in done.stderr
    assert "examples/s" in done.stdout


def test_an_input_that_is_fed_is_not_made_up(softpod, tmp_path):
    run = signature_of(tmp_path, "dim { size: -1 } dim { size: 2 }")
    assert "'in' as float32[1,2]" in softpod(*run).stderr
    for name in ("in", "x", "x:0"):
        assert softpod(*run, "--feed", f"{name}=[[1, 2]]").stderr == ""
    assert (
        "leave it out" in softpod(*run, "--feed", "in=[[1, 2]]", "--batch-size", 2, status=1).stderr
    )


@pytest.mark.parametrize(
    ("shape", "advice"),
    [("unknown_rank: true", "rank is unknown"), ("dim { size: -1 } " * 4, "at most 268435456")],
)
def test_an_input_that_cannot_be_made_up_is_named(softpod, tmp_path, shape, advice):
    done = softpod(*signature_of(tmp_path, shape), "--batch-size", 2**31 - 1, status=1)
    assert advice in done.stderr
    assert "'in'" in done.stderr


def test_one_callers_failure_ends_all_and_prints_no_figures(softpod):
    case = FASHION_CNN.parents[1] / "data/round_robin/graph.pbtxt"
    fetches = [word for shard in range(3) for word in ("--fetch", f"e{shard}_0")]
    flags = ["--init", "incarnation/Assign", "--callers", 4, "--warmup", 0, "--seconds", 1000]
    done = softpod("bench", case, *fetches, *flags, status=1)
    assert done.stderr.count("softpod: ") == done.stderr.count("OUT_OF_RANGE") == 1
    assert done.stdout == ""


def test_an_interrupt_ends_every_caller(softpod, tmp_path):
    flags = ["--fetch", "y", "--callers", 3, "--seconds", 1000, "--dump-ir"]
    process = softpod.start(*bench(tmp_path, ON_TPU), *flags)
    assert process.stderr.readline().startswith("// cluster")
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.stderr.read()
    assert process.wait() == 130


def test_callers_share_a_plugins_devices(softpod, pjrt_engine, pjrt_cache):
    flags = ["--engine", f"{pjrt_engine},devices=2", "--steps", 20, "--callers", 3, "--json"]
    figures = json.loads(softpod(*CLASSIFIER, *flags).stdout)
    assert (figures["steps"], figures["compilations"]) == (20, 0)
    assert any(pjrt_cache.iterdir())
