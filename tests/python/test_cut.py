"""Model.cut and Model.for_training."""

from pathlib import Path

import numpy as np
import pytest

import softpod

DATA = Path(__file__).parents[1] / "data/training"


def test_a_cut_outlives_its_model_and_predicts_what_keras_does():
    with softpod.Model(DATA / "strategy/model") as whole:
        model = whole.cut({"y": "dense/BiasAdd"}, remove_dropout=True, moving_averages=True)
    assert model.signatures["serving_default"].inputs["images"].shape == (None, 6, 6, 3)
    assert "was traced" in model.notes[0]
    with np.load(DATA / "strategy/expected.npz") as expected, softpod.Session(model) as session:
        got = session.call("serving_default", {"images": expected["images"]})
        np.testing.assert_allclose(got["y"], expected["logits"], atol=1e-5)


def test_what_stays_in_training_mode_is_a_warning():
    with pytest.warns(UserWarning, match="batch's own statistics"):
        softpod.Model(DATA / "strategy/model").cut("dense/BiasAdd", remove_dropout=True)


def test_an_estimator_graph_takes_one_batch_a_call():
    model = softpod.Model(DATA / "resnet/model.ckpt-0.meta").for_training()
    with softpod.Session(model) as session:
        session.restore(DATA / "resnet/model.ckpt-0")
        assert [session.call("train")["global_step"] for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(("inputs", "key"), [((), "images"), ({"x": "images"}, "x")])
def test_an_infeed_has_the_names_of_the_features_that_fill_it(inputs, key):
    whole = softpod.Model(DATA / "resnet/model.ckpt-0.meta")
    found = whole.cut("logits", inputs, moving_averages=True).signatures["serving_default"].inputs
    assert {name: spec.shape for name, spec in found.items()} == {key: (None, 6, 6, 3)}


def test_another_graph_has_no_training_step():
    with pytest.raises(softpod.NotFoundError, match="_tpu_train_op"):
        softpod.Model(DATA / "strategy/model").for_training()
