"""What is saved under the drop-in is what a TPU would save, and what a TPU saved runs."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import softpod

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHTS = np.float32([[1], [2], [4]])
SPEC = tf.TensorSpec([None, 3], name="x")


class Server(tf.Module):
    """As TensorFlow's inference converter leaves a model: a batched call on a selected core."""

    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[SPEC])
    def on_core(self, x):
        return tf.compat.v1.tpu.rewrite(lambda x: x @ self.weights, [x])

    @tf.function(input_signature=[SPEC])
    def serve(self, x):
        @tf.nondifferentiable_batch_function(1, 4, 1, allowed_batch_sizes=[4])
        def batched(x):
            function = self.on_core.get_concrete_function()
            return tf.raw_ops.TPUPartitionedCall(
                args=[x, *function.captured_inputs],
                device_ordinal=tf.raw_ops.TPUOrdinalSelector(),
                Tout=[tf.float32],
                f=function,
            )[0]

        return {"y": batched(x)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    server = Server()
    np.testing.assert_array_equal(server.serve(X)["y"], X @ WEIGHTS)
    tf.saved_model.save(server, folder, server.serve)
    model = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    model.meta_graphs[0].meta_info_def.tags.append("tpu")
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return str(folder)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, resolver, topology):
    """Everything that a script saves, after a step that added 8 to each weight."""
    folder = tmp_path_factory.mktemp("trained")
    strategy = tf.distribute.TPUStrategy(resolver)
    with strategy.scope():
        module = tf.Module()
        module.weights = tf.Variable(WEIGHTS - 8, aggregation=tf.VariableAggregation.SUM)
        model = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dense(1)])
    model.set_weights([WEIGHTS, np.zeros(1)])

    @tf.function
    def step():
        module.weights.assign_add(tf.ones([3, 1]))

    @tf.function(input_signature=[SPEC])
    def on_host(x):
        return x @ module.weights

    @tf.function(input_signature=[tf.TensorSpec([2, 3], name="x")])
    def on_cores(x):
        return {"y": strategy.reduce("SUM", strategy.run(on_host, [x]), None)}

    strategy.run(step)
    module.on_host, module.on_cores = on_host, on_cores
    np.testing.assert_array_equal(module.on_cores(X)["y"], 8 * X @ WEIGHTS)
    tf.train.Checkpoint(module=module).write(folder / "checkpoint")
    tf.saved_model.save(module, folder / "module", module.on_cores)
    model.save(folder / "model.keras")
    return folder


def test_a_tpu_saved_model_loads_and_answers(served):
    serve = tf.saved_model.load(served, ["serve", "tpu"]).signatures["serving_default"]
    np.testing.assert_array_equal(serve(x=X)["y"], X @ WEIGHTS)


def test_a_tpu_saved_model_loads_into_a_session(served):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve", "tpu"], served)
        signature = loaded.signature_def["serving_default"]
        y = session.run(signature.outputs["y"].name, {signature.inputs["x"].name: X})
    np.testing.assert_array_equal(y, X @ WEIGHTS)


def test_a_sessions_export_is_a_tpu_graph(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        weights = v1.get_variable("weights", initializer=WEIGHTS, use_resource=True)
        (y,) = v1.tpu.rewrite(lambda x: x @ weights, [x])
        session.run(weights.initializer)
        session.run(y, {x: X})
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    saved = (tmp_path / "model/saved_model.pb").read_bytes()
    assert b"TPUReplicateMetadata" in saved and b"softpod" not in saved.lower()
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], str(tmp_path / "model"))
        np.testing.assert_array_equal(session.run(y.name, {x.name: X}), X @ WEIGHTS)


def test_a_saved_strategy_function_runs_again(trained):
    loaded = tf.saved_model.load(trained / "module")
    np.testing.assert_array_equal(loaded.on_cores(X)["y"], 8 * X @ WEIGHTS)


def test_nothing_saved_holds_a_trace_of_softpod(trained, served):
    files = [path for top in (trained, Path(served)) for path in top.rglob("*") if path.is_file()]
    contents = [path.read_bytes() for path in files]
    with zipfile.ZipFile(trained / "model.keras") as archive:
        contents += map(archive.read, archive.namelist())
    assert not any(b"softpod" in content.lower() for content in contents)
    assert b"TPUReplicateMetadata" in (trained / "module/saved_model.pb").read_bytes()


def test_stock_tensorflow_loads_what_was_saved(trained):
    script = f"""
import json, tensorflow as tf
x = tf.constant({X.tolist()})
module = tf.Module()
module.weights = tf.Variable(tf.zeros([3, 1]))
tf.train.Checkpoint(module=module).read("checkpoint").assert_consumed()
loaded = tf.saved_model.load("module")
results = [
    x @ module.weights,
    loaded.on_host(x),
    tf.keras.models.load_model("model.keras")(x),
]
print(json.dumps([y.numpy().tolist() for y in results]))
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=trained,
        env={**os.environ, "PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        timeout=300,
        check=True,
    )
    assert json.loads(result.stdout) == [(X @ WEIGHTS).tolist()] * 3


def test_a_saved_cluster_runs_without_tensorflow(trained):
    with softpod.Session(trained / "module", cores=8) as session:
        outputs = session.call("serving_default", {"x": X})
    np.testing.assert_array_equal(outputs["y"], 8 * X @ WEIGHTS)
