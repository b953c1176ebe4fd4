"""Keras's text layers, and the string ops under them, give the answers that TensorFlow recorded."""

import json

import numpy as np
import pytest

from serve_support import MODELS

TEXT = MODELS.with_name("serving_text")


@pytest.mark.parametrize("case", json.loads((TEXT / "answers.json").read_text()))
def test_text_is_prepared_as_tensorflow_prepares_it(serve, case):
    got = serve(TEXT).predict(TEXT.name, inputs=case["inputs"])["outputs"]
    expected = dict(case["outputs"])
    np.testing.assert_allclose(got.pop("tf_idf"), expected.pop("tf_idf"), rtol=1e-6)
    assert got == expected
