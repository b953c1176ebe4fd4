"""Installing before and after TensorFlow starts, which takes a process each."""

import subprocess
import sys

STEP = """
strategy = tf.distribute.TPUStrategy(tf.distribute.cluster_resolver.TPUClusterResolver("local"))
total = tf.function(lambda: tf.compat.v1.tpu.cross_replica_sum(weight + 0))
print(float(strategy.run(total).values[-1]))
"""


def output_of(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_script_can_still_configure_tensorflow(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import tensorflow as tf
tf.config.threading.set_inter_op_parallelism_threads(1)
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
print(len(tf.config.list_logical_devices("CPU")))
weight = tf.Variable(5.0)
{STEP}""")
    assert output_of("-m", "softpod", "--cores", "3", script) == ["2", "15.0"]


def test_a_nan_is_reported_at_the_line_that_made_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import tensorflow as tf
resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
tf.tpu.experimental.initialize_tpu_system(resolver)
strategy = tf.distribute.TPUStrategy(resolver)
def predict(x):
    scores = tf.math.log(x, name="scores")
    return tf.argmax(scores)
x = strategy.experimental_distribute_values_from_function(
    lambda context: tf.constant([1.0, 0.5 - context.replica_id_in_sync_group]))
@tf.function
def step(x):
    return strategy.run(predict, (x,))
try:
    step(x)
except tf.errors.InvalidArgumentError as error:
    print(error.message)
""")
    said = " ".join(output_of("-m", "softpod", "--cores", "2", "--check-numerics", script))
    assert "line 7, in predict" in said
    assert "node 'scores' (Log) made a NaN" in said
    assert "replica 1" in said


def test_a_notebook_can_install_after_running_ops():
    cells = f"""
import tensorflow as tf
from tensorflow.python.eager.remote import connect_to_cluster
weight = tf.Variable(5.0)
tf.function(lambda: weight + 1)()
print(len(tf.config.list_physical_devices("TPU")))
import softpod
softpod.install(cores=2)
softpod.install(cores=2)
print(len(tf.config.list_physical_devices("TPU")))
connect_to_cluster("TensorFlow's own function would refuse this string")
{STEP}"""
    assert output_of("-c", cells) == ["0", "2", "10.0"]
