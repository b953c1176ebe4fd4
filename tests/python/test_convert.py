"""Model.convert."""

import numpy as np
import pytest

import softpod
from cli_support import COUNTER, FASHION_CNN, load
from python_support import CASES


def test_a_converted_model_predicts_without_a_launch(tmp_path):
    assert softpod.Model(FASHION_CNN / "model").convert(tmp_path / "cpu", float32=True) == ()
    with softpod.Session(softpod.Model(tmp_path / "cpu", tags="serve")) as session:
        got = session.call("serving_default", load(FASHION_CNN / "feeds.npz"))
        assert not any(session.launch_counts)
    for key, want in load(FASHION_CNN / "expect.npz").items():
        np.testing.assert_allclose(got[key], want, rtol=1e-3, atol=1e-4)


def test_keywords_are_the_flags(write_graph, tmp_path):
    model, path = softpod.Model(write_graph(COUNTER)), tmp_path / "constant.pb"
    options = {"format": "frozen", "outputs": {"total": "value"}}
    assert "output 'total' is the tensor total:0" in model.convert(path, inits="reset", **options)
    with pytest.raises(softpod.AlreadyExistsError):
        model.convert(path, inits="reset", **options)
    model.convert(path, inits=["reset", "add"], force=True, **options)
    with softpod.Session(path) as session:
        assert session.run("total") == 1
    with pytest.raises(softpod.InvalidArgumentError, match="format must be"):
        model.convert(path, format="onnx")


def test_a_lost_asset_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="a SavedModel would carry a copy"):
        softpod.Model(CASES / "models/recommender/model").convert(tmp_path / "frozen.pb")
