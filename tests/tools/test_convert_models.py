"""The conformance cases' models, converted, give their answers in stock TensorFlow."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from converted import (
    CASES,
    Case,
    all_nodes,
    read_graph,
    run_frozen,
    run_graph,
    run_signature,
    run_v1,
    run_v2,
    v1,
)
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

SAMPLE = ("batch_function", "bert_encoder", "fashion_cnn", "greedy_decoder", "recommender")
SAVED_MODELS = [f"models/{name}" for name in SAMPLE]
INIT = "__saved_model_init_op"
CALLS = sorted(f"call/{path.name}" for path in CASES.glob("call/*"))


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_both_loaders_serve_a_saved_model(softpod, tmp_path, name):
    case = Case(name)
    softpod("convert", case.model, "--out=cpu")
    case.check(run_v1(tmp_path / "cpu", case.feeds))
    case.check(run_v2(tmp_path / "cpu", case.feeds))
    assert not (tmp_path / "cpu/fingerprint.pb").exists()


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_a_frozen_graph_needs_no_checkpoint(softpod, tmp_path, name):
    case = Case(name)
    notes = softpod("convert", case.model, "--out=frozen.pb").stderr
    case.check(run_frozen(tmp_path / "frozen.pb", notes, case.feeds))
    ops = {node.op for node in all_nodes(read_graph(tmp_path / "frozen.pb"))}
    assert not [op for op in ops if "Call" in op or "TPU" in op or "Restore" in op]


@pytest.mark.parametrize("name", ["models/recommender", "models/greedy_decoder"])
def test_one_signature_loads_without_the_objects(softpod, tmp_path, name):
    case = Case(name)
    softpod("convert", case.model, "--out=cpu", "--signature=serving_default")
    (tmp_path / "cpu").rename(tmp_path / "moved")
    case.check(run_v1(tmp_path / "moved", case.feeds))
    case.check(run_v2(tmp_path / "moved", case.feeds))


@pytest.mark.parametrize("name", CALLS)
def test_a_plain_graph_keeps_its_names_and_initialisers(softpod, tmp_path, name):
    case = Case(name)
    softpod("convert", case.model, "--out=plain.pb")
    fetches = {key: key for key in case.values("--fetch")}
    steps = int(next(iter(case.values("--steps")), 1))
    case.check(run_graph(tmp_path / "plain.pb", fetches, case.feeds, case.values("--init"), steps))


def test_the_batch_size_stays_open(softpod, tmp_path):
    case = Case("models/fashion_cnn")
    softpod("convert", case.model, "--out=cpu")
    got = run_v2(tmp_path / "cpu", {key: x[:1] for key, x in case.feeds.items()})
    case.want = {key: x[:1] for key, x in case.want.items()}
    case.check(got)


def test_a_meta_graph_comes_with_its_checkpoint(softpod, tmp_path):
    case = Case("models/tf1_metagraph")
    softpod("convert", case.model, "--restore", case.folder / "model.ckpt", "--out=cpu.meta")
    with v1.Session(graph=tf.Graph()) as session:
        saver = v1.train.import_meta_graph(str(tmp_path / "cpu.meta"))
        saver.restore(session, str(tmp_path / "cpu"))
        feeds = {f"{key}:0": x for key, x in case.feeds.items()}
        case.check(session.run({"logits": "logits:0"}, feeds))
    old = tf.train.load_checkpoint(str(case.folder / "model.ckpt"))
    new = tf.train.load_checkpoint(str(tmp_path / "cpu"))
    for key in new.get_variable_to_shape_map():
        np.testing.assert_array_equal(new.get_tensor(key), old.get_tensor(key))


@pytest.mark.parametrize("name", ["models/tf1_metagraph", "call/variables"])
def test_a_graph_gains_a_signature_and_variables(softpod, tmp_path, name):
    case = Case(name)
    flags = [f"--init={node}" for node in case.values("--init")]
    flags += [f"--restore={case.folder / prefix}" for prefix in case.values("--restore")]
    flags += [f"--inputs={key}={key}" for key in case.feeds]
    flags += [f"--outputs={key}={key}" for key in case.want]
    softpod("convert", case.model, "--out=cpu", *flags)
    case.check(run_v1(tmp_path / "cpu", case.feeds))
    case.check(run_v2(tmp_path / "cpu", case.feeds))
    assert tf.saved_model.load(str(tmp_path / "cpu")).variables
    notes = softpod("convert", case.model, "--out=frozen.pb", *flags).stderr
    case.check(run_frozen(tmp_path / "frozen.pb", notes, case.feeds))


def test_a_saved_model_in_text_keeps_its_assets(softpod, tmp_path):
    case = Case("models/recommender")
    binary = shutil.copytree(case.model, tmp_path / "model") / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(binary.read_bytes())
    binary.with_suffix(".pbtxt").write_text(text_format.MessageToString(saved))
    binary.unlink()
    softpod("convert", "model", "--out=cpu")
    shutil.rmtree(tmp_path / "model")
    case.check(run_v1(tmp_path / "cpu", case.feeds))
    case.check(run_v2(tmp_path / "cpu", case.feeds))


def test_a_saved_model_becomes_a_meta_graph(softpod, tmp_path):
    case = Case("models/recommender")
    softpod("convert", case.model, "--out=cpu.meta")
    meta = v1.MetaGraphDef.FromString((tmp_path / "cpu.meta").read_bytes())
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(meta).restore(session, str(tmp_path / "cpu"))
        session.run(meta.signature_def[INIT].outputs[INIT].name)
        case.check(run_signature(session, meta.signature_def["serving_default"], case.feeds))
