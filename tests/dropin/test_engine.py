"""The drop-in on a PJRT plugin, which shares its process with TensorFlow's own XLA."""

import json
import subprocess
import sys

import numpy as np

SCRIPT = """
import json
import tensorflow as tf
resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
tf.tpu.experimental.initialize_tpu_system(resolver)
strategy = tf.distribute.TPUStrategy(resolver)
with strategy.scope():
    weight = tf.Variable([1.0, 2.0], aggregation=tf.VariableAggregation.SUM)
seen = []

def descend(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(weight * x))
    weight.assign_sub(0.01 * tape.gradient(loss, weight))
    return tf.compat.v1.tpu.outside_compilation(tf.negative, loss)

x = strategy.experimental_distribute_values_from_function(
    lambda context: tf.constant(1.0 + context.replica_id_in_sync_group))

@tf.function
def step(x):
    return strategy.reduce("sum", strategy.run(descend, (x,)), None)

for _ in range(3):
    seen.append([float(step(x)), *weight.numpy().tolist()])
print(json.dumps(seen))
"""


def run(folder, engine):
    (folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "softpod", "--cores", "4", "--engine", engine, "script.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_script_trains_and_reads_its_variables(tmp_path, pjrt_engine, pjrt_cache):
    done = run(tmp_path, f"{pjrt_engine},devices=2")
    assert done.returncode == 0, done.stderr
    squares = 1 + 4 + 9 + 16
    weights = [np.array([1, 2]) * (1 - 0.02 * squares) ** step for step in range(4)]
    want = [[-squares * weights[step] @ weights[step], *weights[step + 1]] for step in range(3)]
    np.testing.assert_allclose(json.loads(done.stdout), want, rtol=1e-5)
    assert any(pjrt_cache.iterdir())


def test_a_missing_plugin_stops_the_script(tmp_path):
    done = run(tmp_path, f"pjrt:{tmp_path}/absent.so")
    assert (done.returncode, done.stdout) == (1, "")
    assert "absent.so" in done.stderr.splitlines()[-1]
