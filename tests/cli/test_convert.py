"""softpod convert's formats, paths and errors. softpod runs the results, so this needs no
TensorFlow; tests/tools runs them there."""

import json
import shutil

import numpy as np
import pytest

from cli_support import CASES, COUNTER, FLOAT, ON_TPU, files_in, graph, load, node, placeholder

SAVED_MODELS = sorted(path.parent.name for path in CASES.glob("models/*/model"))
TF1 = CASES / "models/tf1_metagraph"
# As a node's op is encoded, since the nodes keep their names.
TPU_OPS = [b"TPUPartitionedCall", b"TPUReplicateMetadata", b"BatchFunction"]
TPU_WORDS = [b"\x12%c%s" % (len(op), op) for op in TPU_OPS]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def check_answers(softpod, tmp_path, case, *args):
    softpod("run", *args, "--out=got.npz")
    got, spec = load(tmp_path / "got.npz"), json.loads((case / "case.json").read_text("utf-8"))
    for key, want in load(case / "expect.npz").items():
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got[key], want, spec["rtol"], spec["atol"], strict=True)
        else:
            assert got[key].tolist() == want.tolist()


def fetch(softpod, tmp_path, tensor, *args):
    softpod("run", *args, "--fetch", tensor, "--out=got.npz")
    return load(tmp_path / "got.npz")[tensor].tolist()


@pytest.fixture
def model(tmp_path):
    """A SavedModel with variables and an asset."""
    return shutil.copytree(CASES / "models/recommender/model", tmp_path / "model")


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_a_saved_model_keeps_its_answers_and_files(softpod, tmp_path, name):
    case = CASES / "models" / name
    assert not softpod("convert", case / "model", "--out=cpu").stderr
    check_answers(softpod, tmp_path, case, "cpu", "--tags=serve", "--feeds", case / "feeds.npz")
    before, after = contents(case / "model"), contents(tmp_path / "cpu")
    assert [word for word in TPU_WORDS if word in before["saved_model.pb"]]
    assert not [word for word in TPU_WORDS if word in after["saved_model.pb"]]
    for file in before.keys() - {"saved_model.pb", "fingerprint.pb"}:
        assert after[file] == before[file]


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_a_frozen_graph_runs_by_the_names_that_are_printed(softpod, tmp_path, name):
    case = CASES / "models" / name
    notes = softpod("convert", case / "model", "--out=frozen.pb").stderr
    feeds, renamed, outputs, flags = load(case / "feeds.npz"), {}, {}, []
    for kind, *words in (line.split()[1:] for line in notes.splitlines()):
        if kind == "input":
            renamed[words[-1]] = feeds[words[0].strip("'")]
        elif kind == "output":
            outputs[words[0].strip("'")] = words[-1]
            flags += ["--fetch", words[-1]]
        elif kind == "run":
            flags += ["--init", words[2]]
    np.savez(tmp_path / "feeds.npz", **renamed)
    softpod("run", "frozen.pb", "--feeds=feeds.npz", *flags, "--out=got.npz")
    got = load(tmp_path / "got.npz")
    spec = json.loads((case / "case.json").read_text("utf-8"))
    for key, want in load(case / "expect.npz").items():
        np.testing.assert_allclose(got[outputs[key]], want, spec["rtol"], spec["atol"])
    assert "--init" in flags or b"VarHandleOp" not in (tmp_path / "frozen.pb").read_bytes()


def test_a_meta_graph_gets_a_checkpoint_of_its_own(softpod, tmp_path):
    source = [TF1 / "model.meta", "--restore", TF1 / "model.ckpt"]
    assert "its checkpoint is cpu" in softpod("convert", *source, "--out=cpu.meta").stderr
    flags = ["--restore=cpu", "--fetch=logits", "--feeds", TF1 / "feeds.npz"]
    check_answers(softpod, tmp_path, TF1, "cpu.meta", *flags)
    (tmp_path / "cpu.meta").unlink()
    assert "cpu.index exists" in softpod("convert", *source, "--out=cpu.meta", status=1).stderr


def test_only_a_plain_graph_can_do_without_the_weights(softpod, tmp_path):
    shutil.copytree(CASES / "models" / SAVED_MODELS[0] / "model", tmp_path / "bare")
    softpod("convert", "bare", "--out=with.pb")
    (shard,) = tmp_path.glob("bare/variables/*.data-*")
    shard.unlink()
    softpod("convert", "bare", "--out=without.pb")
    assert (tmp_path / "without.pb").read_bytes() == (tmp_path / "with.pb").read_bytes()
    assert f"{shard.name} is missing" in softpod("convert", "bare", "--out=o", status=1).stderr


def test_a_plain_graph_keeps_its_initialisers(softpod, tmp_path):
    graph(tmp_path, COUNTER)
    softpod("convert", "graph.pbtxt", "--out=plain.pb")
    assert fetch(softpod, tmp_path, "count", "plain.pb", "--init=reset", "--steps=3") == 3


@pytest.mark.parametrize("out", ["served", "frozen.pb"])
def test_inits_set_the_variables_in_order(softpod, tmp_path, out):
    graph(tmp_path, COUNTER)
    command = ["convert", "graph.pbtxt", "--outputs=value", "--out", out]
    assert "--restore, or the nodes" in softpod(*command, status=1).stderr
    assert files_in(tmp_path) == ["graph.pbtxt"]
    softpod(*command, "--init=reset", "--init=add", "--init=double", "--init=add")
    assert fetch(softpod, tmp_path, "value", out) == 3


def test_float32_keeps_the_bits_that_bfloat16_drops(softpod, tmp_path):
    half = "type: DT_BFLOAT16"
    two = "tensor { dtype: DT_BFLOAT16 tensor_shape { dim { size: 2 } } half_val: 16384 }"
    graph(
        tmp_path,
        placeholder("x"),
        node("narrow", "Cast", "x", SrcT=FLOAT, DstT=half),
        node("two", "Const", dtype=half, value=two),
        node("product", "Mul", "narrow", "two", T=half),
        node("y", "Cast", "product", SrcT=half, DstT=FLOAT),
    )
    x = 1 + 2**-12
    softpod("convert", "graph.pbtxt", "--out=narrow.pb")
    softpod("convert", "graph.pbtxt", "--out=wide.pb", "--float32")
    assert fetch(softpod, tmp_path, "y", "narrow.pb", f"--feed=x={x}") == [2, 2]
    assert fetch(softpod, tmp_path, "y", "wide.pb", f"--feed=x={x}") == [2 * x, 2 * x]


def test_float32_refuses_to_change_what_bits_mean(softpod, tmp_path):
    cast = node("y", "Bitcast", "x", T="type: DT_INT16", type="type: DT_BFLOAT16")
    graph(tmp_path, placeholder("x", "int16"), cast)
    errors = softpod("convert", "graph.pbtxt", "--out=wide.pb", "--float32", status=1).stderr
    assert "'y' (Bitcast)" in errors


def test_what_needs_a_tpu_is_listed_and_nothing_is_written(softpod, tmp_path):
    embedding = node("rows", "RecvTPUEmbeddingActivations", num_outputs="i: 1", config='s: ""')
    graph(tmp_path, ON_TPU, embedding, node("z", "Mystery", "y"))
    errors = softpod("convert", "graph.pbtxt", "--out=plain.pb", status=1).stderr
    assert "'rows' (RecvTPUEmbeddingActivations)" in errors
    assert "'z' (Mystery)" in errors
    assert files_in(tmp_path) == ["graph.pbtxt"]


@pytest.mark.parametrize("out", ["cpu", "frozen.pb", "plain.pb"])
def test_only_force_replaces_a_result(softpod, tmp_path, model, out):
    softpod("convert", CASES / "models/fashion_cnn/model", "--out", out)
    before = contents(tmp_path)
    assert "--force replaces it" in softpod("convert", model, "--out", out, status=1).stderr
    softpod("convert", model, "--out", out, "--force", "--signature=missing", status=1)
    assert contents(tmp_path) == before

    softpod("convert", model, "--out", out, "--force")
    softpod("convert", model, "--out", f"fresh/{out}")
    fresh = contents(tmp_path / "fresh")
    shutil.rmtree(tmp_path / "fresh")
    assert {k: v for k, v in contents(tmp_path).items() if not k.startswith("model/")} == fresh


def test_force_spares_a_folder_that_is_no_model(softpod, tmp_path, model):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.txt").write_text("words")
    assert (
        "not a SavedModel" in softpod("convert", model, "--out=thesis", "--force", status=1).stderr
    )
    assert files_in(tmp_path / "thesis") == ["draft.txt"]


@pytest.mark.parametrize(
    "out", ["model", "model/", ".", "link", "model/cpu", "link/frozen.pb", "model/../model/assets"]
)
def test_even_force_never_changes_the_input(softpod, tmp_path, model, out):
    (tmp_path / "link").symlink_to(model)
    before = contents(model)
    errors = softpod("convert", "model", "--out", out, "--force", status=1).stderr
    assert "would change the input" in errors
    assert contents(model) == before
    assert files_in(tmp_path) == ["link", "model"]


def test_even_force_never_changes_the_checkpoint(softpod, tmp_path):
    shutil.copytree(TF1, tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    command = ["convert", "model.meta", "--restore=model.ckpt", "--out=model.ckpt.meta", "--force"]
    assert "would change the input" in softpod(*command, status=1).stderr
    assert contents(tmp_path) == before


def test_urls_are_served_from_folders(softpod, tmp_path, model):
    softpod("convert", "gs://bucket/model", "--out=gs://bucket/cpu", "--map-path=gs://bucket=.")
    assert files_in(tmp_path / "cpu") == ["assets", "saved_model.pb", "variables"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "with --out PATH"),
        (["cpu"], 2, "the result's path follows --out"),
        (["--out=cpu", "--format=onnx"], 2, "saved_model, meta, graph or frozen"),
        (["--out=cpu", "--signature=a", "--outputs=b"], 2, "not both"),
        (["--out=cpu.tflite"], 1, "give that to TensorFlow Lite's converter"),
        (["--out=cpu.pbtxt"], 1, "only binary graphs"),
        (["--out=cpu/saved_model.pb"], 1, "name the SavedModel's folder"),
        (["--out=cpu", "--signature=missing"], 1, "serving_default"),
        (["--out=cpu", "--restore=missing"], 1, "missing"),
    ],
)
def test_a_mistake_is_explained(softpod, tmp_path, model, flags, status, message):
    assert message in softpod("convert", model, *flags, status=status).stderr
    assert files_in(tmp_path) == ["model"]
