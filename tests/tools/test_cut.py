"""Inference out of TPUEstimator's graphs, against graphs that were built for inference."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import training_graphs as graphs

CHECKPOINT = "model.ckpt-0"


def estimator(folder, model, examples):
    names = graphs.write_estimator(model, examples, folder)
    return [folder / f"{CHECKPOINT}.meta", "--restore", folder / CHECKPOINT], names


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return estimator(tmp_path_factory.mktemp("bert"), graphs.bert, graphs.bert_examples(64))


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return estimator(tmp_path_factory.mktemp("resnet"), graphs.resnet, graphs.resnet_examples(64))


def flag(name, names, *keys):
    return f"--{name}=" + ",".join(f"{key}={names[key]}" for key in keys)


def assert_serves(folder, model, examples, checkpoint, tolerance=1e-5):
    loaded = tf.saved_model.load(str(folder))
    serve = loaded.signatures["serving_default"]
    inputs = serve.structured_input_signature[1]
    for batch in examples:
        want = graphs.predict(model, batch, checkpoint)
        for key, got in serve(**{key: tf.constant(batch[key]) for key in inputs}).items():
            np.testing.assert_allclose(got.numpy(), want[key], atol=tolerance, strict=True)


def test_bert_predicts_in_tensorflow_at_other_batch_sizes(softpod, tmp_path, bert):
    source, names = bert
    done = softpod("convert", *source, "--out=served", "--remove-dropout",
                   flag("outputs", names, "logits", "probabilities", "pooled"))  # fmt: skip
    assert "was traced" in done.stderr
    assert "warning" not in done.stderr
    batches = [graphs.bert_examples(count, seed=count) for count in (1, 7)]
    assert_serves(tmp_path / "served", graphs.bert, batches, source[2])

    kept = dict(tf.train.list_variables(str(tmp_path / "served/variables/variables")))
    everything = dict(tf.train.list_variables(str(source[2])))
    weights = {key for key in everything if key.startswith(("bert/", "output_"))}
    assert set(kept) == {key for key in weights if "/Adam" not in key}


def test_masked_words_are_predicted_in_chunks(softpod, tmp_path, bert):
    source, names = bert
    inputs = flag("inputs", names, "input_ids", "input_mask", "segment_ids", "masked_positions")
    outputs = flag("outputs", names, "words", "logits")
    done = softpod("convert", *source, "--out=served", "--remove-dropout", inputs, outputs)
    assert "padded chunks of 4" in done.stderr
    batches = [graphs.bert_examples(count, seed=count) for count in (3, 9)]
    assert_serves(tmp_path / "served", graphs.bert, batches, source[2])


def test_resnet_predicts_with_its_moving_averages(softpod, tmp_path, resnet):
    source, names = resnet
    flags = flag("inputs", names, "images"), flag("outputs", names, "logits")
    assert "add --moving-averages" in softpod("convert", *source, "--out=raw", *flags).stderr
    done = softpod("convert", *source, "--out=served", "--moving-averages", *flags)
    assert "warning" not in done.stderr
    assert_serves(tmp_path / "served", graphs.resnet, [graphs.resnet_examples(5)], source[2], 0.02)


def test_run_takes_the_flag_that_its_error_asks_for(softpod, tmp_path, bert):
    source, names = bert
    batch = graphs.bert_examples(5)
    np.savez(tmp_path / "x.npz", input_ids=batch["input_ids"], input_mask=batch["input_mask"],
             segment_ids=batch["segment_ids"])  # fmt: skip
    run = ["run", *source, flag("inputs", names, "input_ids"), flag("outputs", names, "logits")]
    run += ["--remove-dropout", "--feeds=x.npz", "--out=y.npz"]
    softpod(*run, *softpod(*run, status=1).stderr.split("; add ")[1].split())
    want = graphs.predict(graphs.bert, batch, source[2])["logits"]
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["logits"], want, atol=1e-5)


def test_a_result_of_the_whole_loop_is_refused(softpod, bert):
    assert "inside it" in softpod("run", *bert[0], "--outputs=last_loss", status=1).stderr


@pytest.mark.parametrize(("name", "labels"), [("bert", "label_ids"), ("resnet", "labels")])
def test_a_graph_trains_as_it_stands(softpod, tmp_path, request, name, labels):
    source, _ = request.getfixturevalue(name)
    examples = getattr(graphs, f"{name}_examples")(64)

    def loss(checkpoint):
        logits = graphs.predict(getattr(graphs, name), examples, checkpoint)["logits"]
        return np.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(examples[labels], logits))

    done = softpod("run", *source, "--steps=200", "--save=trained/model")
    assert "global_step 200\nloss " in done.stdout
    assert loss(tf.train.latest_checkpoint(tmp_path / "trained")) < loss(source[2]) / 2


def test_a_strategy_train_function_gives_what_keras_predicts(softpod, tmp_path):
    saved = Path(__file__).parents[1] / "data/training/strategy"
    done = softpod("convert", saved / "model", "--out=served", "--outputs=logits=dense/BiasAdd",
                   "--remove-dropout", "--moving-averages")  # fmt: skip
    assert "warning" not in done.stderr
    expected = np.load(saved / "expected.npz")
    loaded = tf.saved_model.load(str(tmp_path / "served"))
    got = loaded.signatures["serving_default"](images=tf.constant(expected["images"]))
    np.testing.assert_allclose(got["logits"], expected["logits"], atol=1e-5)


def test_the_lines_that_inspect_suggests_train_and_convert(softpod, tmp_path, bert):
    source, names = bert
    (program,) = json.loads(softpod("inspect", source[0], "--json").stdout)["programs"]
    assert len(program["host"]["iterators"]) == 1
    assert program["run"]["argv"] == ["softpod", "run", *map(str, source)]
    assert "global_step 1" in softpod(*program["run"]["argv"][1:]).stdout

    forward = program["forward_pass"]
    inputs = {candidate["tensor"]: candidate for candidate in forward["inputs"]}
    features = ("input_ids", "input_mask", "segment_ids")
    assert set(inputs) == {names[feature] for feature in features}
    assert "word_embeddings" in inputs[names["input_ids"]]["first_use"]
    softpod(*forward["argv"][1:])
    batch = graphs.bert_examples(3)
    serve = tf.saved_model.load(str(tmp_path / "forward_pass")).signatures["serving_default"]
    got = serve(**{inputs[names[key]]["key"]: tf.constant(batch[key]) for key in features})
    want = graphs.predict(graphs.bert, batch, source[2])
    np.testing.assert_allclose(got["logits"], want["logits"], atol=1e-5)
