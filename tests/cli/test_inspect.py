"""softpod inspect, and the lines that it suggests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cli_support import (
    CASES,
    FASHION_CNN,
    FLOAT,
    ON_TPU,
    case_args,
    files_in,
    graph,
    node,
    placeholder,
    type_attr,
)

MANUAL = Path(__file__).parents[2] / "docs/inspect.md"


def model_of(case):
    return CASES / case / case_args(case)[0]


def programs(softpod, model, *flags):
    return json.loads(softpod("inspect", model, "--json", *flags).stdout)["programs"]


def describe(softpod, case):
    (program,) = programs(softpod, model_of(case))
    return program


def describe_nodes(softpod, folder, *nodes):
    (program,) = programs(softpod, graph(folder, *nodes)[1])
    return program


def types(values):
    return [(value["dtype"], value["shape"]) for value in values]


def shaped(name, *dims, dtype="float32"):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    return node(name, "Placeholder", dtype=type_attr(dtype), shape=f"shape {{ {shape} }}")


# ---- What it describes ----


def test_a_saved_model_needs_no_weights(softpod, tmp_path):
    shutil.copytree(FASHION_CNN / "model", tmp_path / "m")
    (whole,) = programs(softpod, "m")
    (data,) = (tmp_path / "m/variables").glob("*.data-*")
    data.write_bytes(data.read_bytes()[:100])
    assert "has 100 bytes" in programs(softpod, "m")[0]["checkpoint"]["problem"]
    data.unlink()
    (bare,) = programs(softpod, "m")

    assert bare["tags"] == ["serve", "tpu"]
    assert types(bare["signatures"][0]["inputs"])[0][1] == [-1, 28, 28, 1]
    assert bare["variable_bytes"] == whole["variable_bytes"] > 0
    assert bare["clusters"] == whole["clusters"] != []
    assert whole["run"]["obstacle"] is None
    assert data.name in bare["run"]["obstacle"]
    assert bare["run"]["line"] == whole["run"]["line"]

    shutil.rmtree(tmp_path / "m/variables")
    assert programs(softpod, "m")[0]["run"]["obstacle"]


def test_replicas_cores_tiles_and_the_host(softpod):
    program = describe(softpod, "together/device_loop")
    training, serving = program["clusters"]
    assert (training["replicas"], training["cores_per_replica"]) == (2, 4)
    assert training["device_assignment"] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    weights = training["arguments"][-1]
    assert (weights["kind"], weights["shape"]) == ("per-replica variable", [8, 4])
    assert weights["sharding"]["tiles"] == [2, 2]
    assert [tally["groups"] for tally in training["collectives"]] == [[[0, 1]]]
    assert serving["function"] is not None

    (iterator,) = program["host"]["iterators"]
    assert iterator["shards"] == 2
    assert iterator["pipeline"][0] == "TensorSliceDataset"
    assert types(iterator["elements"]) == [("float32", [3, 4, 8]), ("int32", [3, 4])]
    assert "TPUOrdinalSelector" in [tally["op"] for tally in program["host"]["services"]]


def test_a_variable_is_traced_into_the_function_that_holds_the_cluster(softpod):
    program = describe(softpod, "strategy/spmd_dense")
    arguments = {value["name"]: value for value in program["clusters"][0]["arguments"]}
    assert types([arguments["sharded_dense/kernel"]]) == [("float32", [196, 32])]


def test_both_ends_of_an_infeed_have_shapes(softpod):
    program = describe(softpod, "feed/loop_v1")
    (cluster,) = program["clusters"]
    queues = {t["op"]: types(t["values"]) for t in cluster["queues"] + program["host"]["queues"]}
    batch = [("float32", [4, 3]), ("float32", [4, 1])]
    assert queues["InfeedDequeueTuple"] == queues["InfeedEnqueueTuple"] == batch
    assert cluster["outside_compilation"] == []


def test_what_runs_on_the_host(softpod):
    (cluster,) = describe(softpod, "feed/outside_strings")["clusters"]
    outside = {tally["op"]: tally["note"] for tally in cluster["outside_compilation"]}
    assert outside["AsString"] == outside["StringToNumber"] == "marked"
    assert "CrossReplicaSum" not in outside


def test_unsupported_ops_are_counted_and_stop_the_line(softpod, tmp_path):
    nodes = placeholder("x"), node("a", "Frobnicate", "x"), node("b", "Frobnicate", "a")
    program = describe_nodes(softpod, tmp_path, *nodes)
    assert [(t["op"], t["count"], t["node"]) for t in program["unsupported"]] == [
        ("Frobnicate", 2, "a")
    ]
    assert program["run"]["line"] is None
    assert "Frobnicate" in program["run"]["obstacle"]


def test_a_faulty_cluster_is_described_with_its_fault(softpod, tmp_path):
    faulty = ON_TPU.replace("i: 1", "i: 2", 1)
    program = describe_nodes(softpod, tmp_path, faulty)
    assert program["clusters"][0]["replicas"] == 2
    assert ("replica-count", "input") in [(f["rule"], f["node"]) for f in program["faults"]]
    assert "A TPU would refuse it\n  node '" in softpod("inspect", "graph.pbtxt").stdout
    assert describe_nodes(softpod, tmp_path, ON_TPU)["faults"] == []


def test_a_broken_module_does_not_hide_the_others(softpod, tmp_path):
    module = (
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{\n  return {} : tensor<2xf32>\n}}\n"
    )
    (tmp_path / "m.mlir").write_text(module.format("%y") + "// -----\n" + module.format("%x"))
    broken, sound = programs(softpod, "m.mlir")
    assert "line 2" in broken["problem"]
    assert "%y" in broken["problem"]
    assert sound["problem"] is None
    assert types(sound["signatures"][0]["inputs"]) == [("float32", [2])]


def test_an_unreadable_file_fails_with_the_place_and_writes_no_page(softpod, tmp_path):
    done = softpod("inspect", model_of("errors/truncated"), "--html", "page.html", status=1)
    assert "byte 277" in done.stderr
    assert (done.stdout, files_in(tmp_path)) == ("", [])


def test_the_page_never_replaces_the_model(softpod, tmp_path):
    graph(tmp_path, ON_TPU)
    softpod("inspect", "graph.pbtxt", "--html", "./graph.pbtxt", status=2)
    assert (tmp_path / "graph.pbtxt").read_text() == ON_TPU
    shutil.copytree(FASHION_CNN / "model", tmp_path / "m")
    softpod("inspect", "m", "--html", "m/saved_model.pb", status=2)
    softpod("inspect", "m", "--html", "m/pod.html")


def test_the_manual_has_every_field(softpod):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*(keys(v) for key, v in value.items() if key != "ops"))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    cases = ["together/device_loop", "feed/loop_v1", "models/fashion_cnn", "errors/replica_count"]
    manual = MANUAL.read_text()
    assert [
        key for key in keys([describe(softpod, c) for c in cases]) if f"`{key}`" not in manual
    ] == []


# ---- The lines ----


@pytest.mark.parametrize(
    "case",
    [
        "call/batch_function",
        "data/round_robin",
        "feed/loop_v1",
        "feed/outside_table_in_loop",
        "files/spaces_and_accents",
        "host_and_core/named_transfers",
        "mlir/replicated_input",
        "mlir/variables",
        "models/fashion_cnn",
        "partition/train_2x4",
        "plumbing/ahead_of_time_handle",
        "replicate/dynamic_batch",
        "replicate/train_adam",
        "together/host_steps",
        "v1_flow/random_1_host",
    ],
)
def test_the_line_runs(softpod, case):
    run = describe(softpod, case)["run"]
    assert run["obstacle"] is None
    softpod(*run["argv"][1:])


def test_a_line_that_may_wait_long_says_so_and_is_bounded(softpod):
    text = softpod("inspect", model_of("host_and_core/concurrent_calls_fill_one_batch")).stdout
    assert "waits long for other requests" in text and " --timeout 60\n" in text
    text = softpod("inspect", model_of("call/batch_function")).stdout
    assert "To run it\n" in text and "--timeout" not in text


def test_a_meta_graph_takes_the_checkpoint_beside_it(softpod, tmp_path):
    model = model_of("models/tf1_metagraph")
    argv = describe(softpod, "models/tf1_metagraph")["run"]["argv"]
    assert argv[argv.index("--restore") + 1] == str(model.with_suffix(".ckpt"))
    softpod(*argv[1:])
    (alone,) = programs(softpod, shutil.copy(model, tmp_path))
    assert "--init" in alone["run"]["argv"]
    softpod(*alone["run"]["argv"][1:])


def test_an_unknown_rank_is_guessed(softpod, tmp_path):
    nodes = placeholder("a"), shaped("b", -1, 3), node("y", "MatMul", "a", "b", T=FLOAT)
    argv = describe_nodes(softpod, tmp_path, *nodes)["run"]["argv"]
    assert softpod(*argv[1:]).stdout.startswith("y float32[1,3]")


@pytest.mark.parametrize(
    "nodes",
    [
        (placeholder("x"), shaped("b", 5, 3), node("y", "MatMul", "x", "b", T=FLOAT)),
        (shaped("x", 2, dtype="S"), node("y", "StringToNumber", "x")),
    ],
    ids=["no guess fits", "strings are parsed"],
)
def test_some_inputs_cannot_be_made_up(softpod, tmp_path, nodes):
    run = describe_nodes(softpod, tmp_path, *nodes)["run"]
    assert "--feeds feeds.npz" in run["line"]
    assert not run["makes_up_feeds"]
    assert run["feeds"][0]["name"] == "x"


def test_a_bucket_is_mapped(softpod, tmp_path):
    path = 'tensor { dtype: DT_STRING tensor_shape {} string_val: "gs://corpus/a.txt" }'
    nodes = node("path", "Const", dtype=type_attr("S"), value=path), node("y", "ReadFile", "path")
    run = describe_nodes(softpod, tmp_path, *nodes)["run"]
    assert run["url"] == "gs://corpus"
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("hello")
    assert softpod(*run["argv"][1:]).stdout == 'y "hello"\n'


def test_the_forward_pass_converts(softpod, tmp_path):
    forward = describe(softpod, "together/device_loop")["forward_pass"]
    assert [output["key"] for output in forward["outputs"]] == ["logits"]
    softpod(*forward["argv"][1:])
    (converted,) = programs(softpod, "forward_pass")
    assert (converted["tags"], converted["clusters"]) == (["serve"], [])


@pytest.mark.parametrize("name", ["it's $HOME; `x`.pbtxt", "-a\x1b[2J\n.pbtxt"])
def test_odd_names_stay_text_in_a_terminal_and_a_shell(softpod, build, tmp_path, name):
    (tmp_path / name).write_text(ON_TPU)
    text = softpod("inspect", f"./{name}").stdout
    assert "\x1b" not in text
    environment = softpod.defaults["env"] | {"PATH": f"{build}:{os.environ['PATH']}"}
    line = text.splitlines()[-1]
    assert (
        subprocess.check_output(["bash", "-c", line], cwd=tmp_path, env=environment) == b"y -3.0\n"
    )


def test_run_makes_up_only_what_is_not_fed(softpod, tmp_path):
    nodes = [shaped(name, -1, dtype="int32") for name in "ab"]
    run = graph(tmp_path, *nodes, node("y", "AddV2", "a", "b", T=type_attr("int32")))
    done = softpod(*run, "--fetch=y", "--make-up=a,b", "--batch-size=3", "--feed=b=[7]")
    assert done.stdout == "y int32[3]\n[7 7 7]\n"
    assert done.stderr == "softpod: made up the input 'a' as int32[3]\n"
    assert "nowhere" in softpod(*run, "--fetch=y", "--make-up=a,b,nowhere", status=1).stderr
