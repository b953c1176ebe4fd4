"""`python -m softpod --strict`, which needs a process of its own."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import json
import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
tf.tpu.experimental.initialize_tpu_system(resolver)
strategy = tf.distribute.TPUStrategy(resolver)
outcomes = {}

def attempt(name, step):
    @tf.function
    def run(x, n):
        rows = tf.shape(x)[0]
        return strategy.run(lambda x, n: step(x, n, rows), (x, n))
    try:
        run(tf.eye(4), tf.constant(2))
        outcomes[name] = None
    except tf.errors.InvalidArgumentError as error:
        outcomes[name] = error.message

def two_faults(x, n, rows):
    folded = tf.reshape(x, [n, -1])
    return folded, tf.linalg.det(x)

def gradient_of_a_branch(x, n, rows):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(n > 0, lambda: tf.exp(x) * x, lambda: tf.sin(x))
    return tape.gradient(y, x)

attempt("two faults", two_faults)
attempt("gradient of a branch", gradient_of_a_branch)
attempt("a size from outside", lambda x, n, rows: tf.reshape(x, [rows, -1]))
attempt("a fed row", lambda x, n, rows: x[n])
attempt("an unused op", lambda x, n, rows: (tf.linalg.det(x), x + 1)[1])
attempt("an assertion", lambda x, n, rows: (tf.debugging.assert_positive(x), x + 1)[1])
tf.config.set_soft_device_placement(True)
attempt("soft placement", lambda x, n, rows: tf.linalg.det(x))
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    script = tmp_path_factory.mktemp("strict") / "script.py"
    script.write_text(SCRIPT)
    command = [sys.executable, "-m", "softpod", "--strict", "--cores", "2", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_fault_is_listed_and_one_is_traced_to_its_line(outcomes):
    message = outcomes["two faults"]
    assert "[constant-argument] node 'Reshape'" in message
    assert "[unsupported-op] node 'MatrixDeterminant'" in message
    assert "folded = tf.reshape(x" in message or "tf.linalg.det(x)" in message


def test_what_a_tpu_would_take_still_runs(outcomes):
    assert [name for name, error in outcomes.items() if error] == ["two faults"]
