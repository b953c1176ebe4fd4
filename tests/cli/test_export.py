"""softpod export. tests/stablehlo has XLA run the printer's text."""

import re

import numpy as np
from numerics_graphs import cluster, feeds, number, on_core, sum_of_replicas, variable

from cli_support import COUNTER, FASHION_CNN, FLOAT, files_in, graph, node

SUM = cluster(sum_of_replicas("out", "x"))


def export(softpod, tmp_path, text, *flags, status=0):
    return softpod("export", graph(tmp_path, text)[1], "--stablehlo", *flags, status=status)


def comments(text):
    return re.findall(r"(?m)^// (.*)", text)


def test_a_module_is_one_replica_with_the_shapes_of_the_feeds(softpod, tmp_path):
    text = export(softpod, tmp_path, SUM, *feeds([1, 2, 3], [4, 5, 6]), "--fetch", "y").stdout
    assert comments(text) == [
        'argument 0: input "x"',
        "argument 1: seed",
        'result 0: output "out:0"',
    ]
    assert "mhlo.num_replicas = 2 " in text
    assert "@main(%0: tensor<3xf32>, %1: tensor<ui64>) -> (tensor<3xf32>)" in text
    assert re.search(r'replica_groups = dense<\[\[0, 1\]\]>.* loc\("out"\)', text)


def test_a_variable_that_is_partly_updated_is_returned_whole(softpod, tmp_path):
    rows, integer = 100_000, "type: DT_INT32"
    np.savez(tmp_path / "feeds.npz", x0=np.float32(1), x1=np.float32(1), table=np.ones(rows, "f4"))
    text = (
        node(
            "v",
            "VarHandleOp",
            dtype=FLOAT,
            shape="shape { unknown_rank: true }",
            shared_name='s: "v"',
        )
        + node("table", "Placeholder", dtype=FLOAT)
        + node("init", "AssignVariableOp", "v", "table", dtype=FLOAT)
        + cluster(
            on_core("row", "Cast", "x", SrcT=FLOAT, DstT=integer),
            on_core("add", "ResourceScatterAdd", "v", "row", "x", dtype=FLOAT, Tindices=integer),
            on_core("out", "Identity", "x", "^add"),
        )
    )
    flags = "--feeds", "feeds.npz", "--init", "init", "--fetch", "y"
    module = export(softpod, tmp_path, text, *flags).stdout
    assert comments(module)[-2:] == ['result 0: output "out:0"', 'result 1: variable "v"']
    assert f"-> (tensor<f32>, tensor<{rows}xf32>) {{" in module


def test_replicas_of_different_shapes_get_a_module_each(softpod, tmp_path):
    text = cluster(
        on_core("size", "Cast", "x", SrcT=FLOAT, DstT="type: DT_INT32"),
        number("one", 1),
        on_core("ones", "Fill", "size", "one"),
        number("axis", 0, "int"),
        on_core("out", "Sum", "ones", "axis"),
    )
    done = export(softpod, tmp_path, text, *feeds([2], [3]), "--fetch", "y", "--steps", 3)
    modules = done.stdout.split("\n// -----\n")
    assert [comments(module)[0] for module in modules] == ['argument 0: fixed "x"'] * 2
    assert "dense<2.0" in modules[0]
    assert "dense<3.0" in modules[1]


def test_a_saved_model_needs_no_feeds(softpod, tmp_path):
    flags = "--tags", "serve,tpu", "--batch-size", 5, "--out", "cnn.mlir", "--precision", "tpu"
    assert not softpod("export", FASHION_CNN / "model", "--stablehlo", *flags).stdout
    text = (tmp_path / "cnn.mlir").read_text("ascii")
    assert 'argument 1: variable "conv2d/kernel"' in comments(text)
    assert "@main(%0: tensor<5x28x28x1xf32>" in text
    assert "reduce_precision" in text


def test_a_failed_step_writes_nothing(softpod, tmp_path):
    text = variable(1) + cluster(
        on_core("read", "ReadVariableOp", "v", dtype=FLOAT), on_core("out", "Mul", "x", "read")
    )
    done = export(
        softpod, tmp_path, text, *feeds(1, 2), "--fetch", "y", "--out", "a.mlir", status=1
    )
    assert "'v'" in done.stderr
    assert files_in(tmp_path) == ["graph.pbtxt"]


def test_a_step_without_a_cluster_is_an_error(softpod, tmp_path):
    done = export(softpod, tmp_path, COUNTER, "--target", "reset", status=1)
    assert "no TPU cluster of graph.pbtxt ran" in done.stderr


def test_the_format_must_be_named(softpod):
    assert "MODEL --stablehlo" in softpod("export", "graph.pb", status=2).stderr


def test_help_fits_a_terminal(softpod):
    text = softpod("export", "--help").stdout
    assert re.search(r"(?m)^  --stablehlo ", text)
    assert max(map(len, text.splitlines())) <= 80
