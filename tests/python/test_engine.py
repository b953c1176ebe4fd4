"""Session(engine=...) with a PJRT plugin."""

import numpy as np
import pytest

import softpod
from python_support import CASES
from verdict import load

CNN = CASES / "models/fashion_cnn"


def test_a_model_gives_tensorflows_answers_that_outlive_the_session(pjrt_engine, pjrt_cache):
    with softpod.Session(CNN / "model", engine=pjrt_engine) as session:
        got = session.call("serving_default", load(CNN / "feeds.npz"))
        session.finish()
    for key, want in load(CNN / "expect.npz").items():
        np.testing.assert_allclose(got[key], want, rtol=1e-4, atol=1e-5)
    assert any(pjrt_cache.iterdir())


def test_a_missing_plugin_is_an_error(tmp_path):
    with pytest.raises(softpod.Error, match=r"absent\.so"):
        softpod.Session(CNN / "model", engine=f"pjrt:{tmp_path}/absent.so")
