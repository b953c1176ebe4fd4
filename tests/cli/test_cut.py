"""--inputs and --outputs, on graphs in text form."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from cli_support import FLOAT, constant, graph, load, node, placeholder

SAVED = Path(__file__).parents[1] / "data/training"
INT = "type: DT_INT32"
CLUSTER = {"_tpu_replicate": 's: "cluster"'}
FRAME = {"T": FLOAT, "frame_name": 's: "training"'}


def integers(name, *values):
    items = " ".join(f"int_val: {value}" for value in values)
    shape = f"tensor_shape {{ dim {{ size: {len(values)} }} }}"
    return node(name, "Const", dtype=INT, value=f"tensor {{ dtype: DT_INT32 {shape} {items} }}")


def infeed(*controls):
    shapes = "shape { dim { size: 2 } dim { size: 2 } } " * 2
    return node("infeed", "InfeedDequeueTuple", *controls, dtypes=f"list {{ {FLOAT} {FLOAT} }}",
                shapes=f"list {{ {shapes} }}", **CLUSTER)  # fmt: skip


# In a loop on the cores: net/y is 3 * infeed:0, flattened with the batch size baked in.
TRAINING = (
    node("metadata", "TPUReplicateMetadata", num_replicas="i: 8", **CLUSTER)
    + constant("three", 3)
    + node("gain", "Enter", "three", is_constant="b: true", **FRAME)
    + node("enter", "Enter", "three", "^metadata", **FRAME)
    + node("step", "Merge", "enter", "next", T=FLOAT, N="i: 2")
    + node("less", "Less", "step", "gain", T=FLOAT)
    + node("again", "LoopCond", "less")
    + node("switch", "Switch", "step", "again", T=FLOAT)
    + node("pivot", "Identity", "switch:1", T=FLOAT)
    + infeed("^pivot")
    + integers("size", 4)
    + node("net/scaled", "Mul", "infeed", "gain", T=FLOAT, **CLUSTER)
    + node("net/y", "Reshape", "net/scaled", "size", T=FLOAT, **CLUSTER)
    + node("net/error", "Sub", "net/scaled", "infeed:1", T=FLOAT, **CLUSTER)
    + node("other/error", "Mul", "net/scaled", "pivot", T=FLOAT, **CLUSTER)
    + integers("ramp", 0, 1, 0, 2)
    + node("offsets", "Cast", "ramp", SrcT=INT, DstT=FLOAT)
    + node("shifted", "AddV2", "net/y", "offsets", T=FLOAT, **CLUSTER)
    + node("sum", "AddV2", "pivot", "gain", T=FLOAT)
    + node("next", "NextIteration", "sum", T=FLOAT)
)
X = np.float32([[1, 2], [3, 4], [5, 6]])
FEED = f"--feed=x={X.tolist()}"


def test_a_pass_runs_outside_its_loop_at_another_batch_size(softpod, tmp_path):
    done = softpod(
        *graph(tmp_path, TRAINING), "--inputs=x=infeed", "--outputs=y", FEED, "--out=o.npz"
    )
    assert "was traced" in done.stderr
    np.testing.assert_array_equal(load(tmp_path / "o.npz")["y"], 3 * X.ravel())


def test_what_depends_on_a_place_in_the_batch_runs_in_chunks(softpod, tmp_path):
    run = graph(tmp_path, TRAINING)
    done = softpod(*run, "--inputs=x=infeed", "--outputs=y=shifted", FEED, "--out=o.npz")
    assert "chunks of 2, because 'shifted'" in done.stderr
    np.testing.assert_array_equal(load(tmp_path / "o.npz")["y"], 3 * X.ravel() + [0, 1, 0, 2, 0, 1])


def test_an_input_may_be_any_tensor(softpod, tmp_path):
    softpod(*graph(tmp_path, TRAINING), "--inputs=x=net/scaled", "--outputs=y", FEED, "--out=o.npz")
    np.testing.assert_array_equal(load(tmp_path / "o.npz")["y"], X.ravel())


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--inputs=x=infeed --outputs=net/error", "add --inputs input_1=infeed:1"),
        ("--outputs=other/error", "step:0 (float32, which the training loop changes)"),
        ("--outputs=error", "is the end of 2 names"),
        ("--outputs=z", "no tensor 'z'"),
        ("--outputs=y:1", "not one of its tensors"),
        ("--outputs=^net/y", "not one of its tensors"),
        ("--outputs=y,", "neither KEY=TENSOR nor TENSOR"),
        ("--outputs=a=y,a=shifted", "the output 'a' is given twice"),
        ("--outputs=y --inputs=a=infeed,b=infeed:0", "'infeed:0' is given twice"),
    ],
)
def test_a_cut_that_cannot_be_made_says_why(softpod, tmp_path, flags, complaint):
    assert complaint in softpod(*graph(tmp_path, TRAINING), *flags.split(), status=1).stderr


@pytest.mark.parametrize("flag", ["--inputs=infeed", "--remove-dropout", "--moving-averages"])
def test_the_other_flags_need_outputs(softpod, tmp_path, flag):
    assert "--outputs" in softpod(*graph(tmp_path, TRAINING), flag, status=2).stderr


@pytest.mark.parametrize(
    "nodes",
    [
        node("y", "IdentityN", "y", T=f"list {{ {FLOAT} }}"),
        node("y", "Neg", "z", T=FLOAT) + node("z", "Neg", "y", T=FLOAT),
        node("y", "Neg", "absent", T=FLOAT),
        node("y", "Enter", **FRAME),
        infeed() + node("y", "MatMul", "infeed", T=FLOAT),
        infeed() + node("y", "Reshape", "infeed", "infeed:1", T=FLOAT),
        infeed() + node("y", "Mul", "infeed:7", "infeed", T=FLOAT),
        infeed() + node("y", "CrossReplicaSum", "infeed", T=FLOAT),
        placeholder("x") + node("y", "ResourceGather", dtype=FLOAT),
    ],
)
def test_a_malformed_graph_is_an_error(softpod, tmp_path, nodes):
    flags = "--outputs=y", "--remove-dropout", "--moving-averages", "--feed=input_0=[[1,2],[3,4]]"
    softpod(*graph(tmp_path, nodes), *flags, status=1)


def test_a_variable_in_tiles_never_becomes_an_input(softpod, tmp_path):
    demo = Path(__file__).parents[2] / "examples/fashion_mnist/graph.pb"
    done = softpod("convert", demo, "--init=init", "--outputs=BiasAdd_3", "--out=cut", status=1)
    assert "one replica cannot compute it" in done.stderr
    assert not (tmp_path / "cut").exists()
    assert "--inputs" not in softpod("inspect", demo).stdout


def convert_as_suggested(softpod, model):
    lines = softpod("inspect", model).stdout.splitlines()
    (line,) = (line for line in lines if line.strip().startswith("softpod convert"))
    words = shlex.split(line)[1:]
    assert "warning" not in softpod(*words).stderr
    return words[words.index("--out") + 1]


def test_the_suggested_cut_of_a_train_function_predicts_what_keras_does(softpod, tmp_path):
    served = convert_as_suggested(softpod, SAVED / "strategy/model")
    expected = SAVED / "strategy/expected.npz"
    softpod("run", served, f"--feed=images={expected}[images]", "--out=o.npz")
    np.testing.assert_allclose(load(tmp_path / "o.npz")["logits"], load(expected)["logits"],
                               atol=1e-5)  # fmt: skip


def test_the_suggested_cut_of_an_spmd_step_gives_the_logits_behind_its_loss(softpod, tmp_path):
    case = Path(__file__).parents[1] / "conformance/cases/strategy/spmd_dense"
    step = case / "graph.pb", "--init=init", "--feeds", case / "feeds.npz"
    softpod("run", *step, "--fetch=replica_losses", "--out=step.npz")
    batch = load(case / "feeds.npz")  # A step deals 32 of them to two replicas.
    np.savez(tmp_path / "x.npz", input_0=batch["images"][:16].astype(np.float32) / 255)
    softpod("run", convert_as_suggested(softpod, case / "graph.pb"), "--feeds=x.npz", "--out=o.npz")
    logits = load(tmp_path / "o.npz")["logits"]
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(16), batch["labels"][:16]]
    first_replica = load(tmp_path / "step.npz")["replica_losses"][0]
    np.testing.assert_allclose(losses.sum() / 32, first_replica, rtol=1e-5)


def test_the_suggested_cut_of_an_estimator_keeps_examples_apart(softpod, tmp_path):
    served = convert_as_suggested(softpod, SAVED / "resnet/model.ckpt-0.meta")
    images = np.random.default_rng(0).standard_normal((7, 6, 6, 3), np.float32)
    for count in (2, 7):
        np.savez(tmp_path / "x.npz", images=images[:count])
        softpod("run", served, "--feeds=x.npz", f"--out={count}.npz")
    few, many = (load(tmp_path / f"{count}.npz")["logits"] for count in (2, 7))
    assert many.shape == (7, 3)
    np.testing.assert_allclose(few, many[:2], rtol=0.01)  # It computes in bfloat16.


def test_an_estimator_graph_resumes_its_training(softpod):
    run = "run", SAVED / "resnet/model.ckpt-0.meta", "--steps=3"
    softpod(*run, "--restore", SAVED / "resnet/model.ckpt-0", "--save=more/model")
    assert "global_step 6\n" in softpod(*run, "--restore=more").stdout
