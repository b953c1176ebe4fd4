"""Inference out of a SavedModel that holds only a TPUStrategy train function."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def test_a_train_function_gives_what_keras_predicts(softpod, tmp_path):
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": str(here.parents[1] / "python")}
    generate = [sys.executable, here / "training_graphs.py", "strategy", tmp_path]
    subprocess.run(generate, env=environment, check=True, timeout=300)
    done = softpod("convert", "model", "--out=served", "--remove-dropout", "--moving-averages",
                   "--outputs=logits=sequential/dense/BiasAdd")  # fmt: skip
    assert "warning" not in done.stderr
    expected = np.load(tmp_path / "expected.npz")
    loaded = tf.saved_model.load(str(tmp_path / "served"))
    got = loaded.signatures["serving_default"](images=tf.constant(expected["images"]))
    np.testing.assert_allclose(got["logits"], expected["logits"], atol=1e-5)
