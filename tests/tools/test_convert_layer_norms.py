"""A converted layer norm keeps its epsilon in TensorFlow with oneDNN, on any x86 CPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from converted import assert_same

EPSILON = 1e-7
X = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32) / 100  # So epsilon matters.
GAMMA, BETA = np.random.default_rng(1).normal(size=(2, 8)).astype(np.float32)

# TensorFlow reads its choice of oneDNN once, so it needs a process of its own.
RUN_ALL = """
import numpy as np
from converted import run_frozen, run_v2

feeds = {"x": np.load("x.npy")}
np.savez("cpu.npz", **run_v2("cpu", feeds))
np.savez("frozen.npz", **run_frozen("frozen.pb", open("notes").read(), feeds))
"""


def moments(x):
    return tf.nn.moments(x, [1], keepdims=True)


def as_batch_norm(x, gamma, beta):
    return tf.nn.batch_normalization(x, *moments(x), beta, gamma, EPSILON)


def epsilon_first(x, gamma, beta):
    mean, variance = moments(x)
    return (x - mean) / tf.sqrt(EPSILON + tf.identity(variance)) * gamma + beta


def divided(x, gamma, beta):
    mean, variance = moments(x)
    return (x - mean) / tf.sqrt(variance + EPSILON) * gamma + beta


FORMS = (as_batch_norm, epsilon_first, divided)


def test_onednn_gives_each_form_its_epsilon(softpod, tmp_path):
    module = tf.Module()
    module.gamma, module.beta = tf.Variable(GAMMA), tf.Variable(BETA)

    @tf.function(input_signature=[tf.TensorSpec(X.shape, name="x")])
    def serve(x):
        # Forms that shared their moments would not be fused.
        return {f.__name__: f(x + i / 100, module.gamma, module.beta) for i, f in enumerate(FORMS)}

    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    softpod("convert", "model", "--out=cpu")
    (tmp_path / "notes").write_text(softpod("convert", "model", "--out=frozen.pb").stderr)
    np.save(tmp_path / "x.npy", X)
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1", "PYTHONPATH": Path(__file__).parent}
    command = [sys.executable, "-c", RUN_ALL]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)

    centred = X - X.mean(1, keepdims=True)
    want = centred / np.sqrt(X.var(1, keepdims=True) + EPSILON) * GAMMA + BETA
    for result in ("cpu.npz", "frozen.npz"):
        for form in FORMS:
            assert_same(np.load(tmp_path / result)[form.__name__], want, 1e-4, 1e-5)
