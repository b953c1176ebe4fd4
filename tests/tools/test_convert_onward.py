"""Other converters accept what `softpod convert` writes, and their runtimes give the answers."""

import sys

import onnxruntime
import pytest
import tensorflow as tf
import tf2onnx
from converted import Case, frozen_names, read_graph, v1

CNN = "models/fashion_cnn"


def freeze(softpod, tmp_path, case):
    inputs, outputs, _ = frozen_names(softpod("convert", case.model, "--out=frozen.pb").stderr)
    return tmp_path / "frozen.pb", inputs, outputs


def test_the_cnn_goes_from_a_saved_model_to_tflite(softpod, tmp_path):
    case = Case(CNN)
    softpod("convert", case.model, "--out=cpu")
    flat = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "cpu")).convert()
    case.check(tf.lite.Interpreter(model_content=flat).get_signature_runner()(**case.feeds))


def test_the_cnn_goes_from_a_frozen_graph_to_tflite(softpod, tmp_path):
    case = Case(CNN)
    path, inputs, outputs = freeze(softpod, tmp_path, case)
    arrays = [[name.removesuffix(":0") for name in side.values()] for side in (inputs, outputs)]
    shapes = {name: case.feeds[key].shape for key, name in zip(inputs, arrays[0], strict=True)}
    flat = v1.lite.TFLiteConverter.from_frozen_graph(str(path), *arrays, shapes).convert()
    lite = tf.lite.Interpreter(model_content=flat)
    lite.allocate_tensors()
    for key, slot in zip(inputs, lite.get_input_details(), strict=True):
        lite.set_tensor(slot["index"], case.feeds[key])
    lite.invoke()
    slots = zip(outputs, lite.get_output_details(), strict=True)
    case.check({key: lite.get_tensor(slot["index"]) for key, slot in slots})


def test_the_cnn_goes_from_a_saved_model_to_onnx_runtime(softpod, tmp_path, monkeypatch):
    case = Case(CNN)
    softpod("convert", case.model, "--out=cpu")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["tf2onnx", "--saved-model=cpu", "--output=cnn.onnx"])
    tf2onnx.convert.main()
    session = onnxruntime.InferenceSession("cnn.onnx", providers=["CPUExecutionProvider"])
    case.check(dict(zip(case.want, session.run(list(case.want), case.feeds), strict=True)))


@pytest.mark.parametrize("name", [CNN, "models/batch_function"])
def test_a_frozen_graph_goes_to_onnx_runtime(softpod, tmp_path, name):
    case = Case(name)
    path, inputs, outputs = freeze(softpod, tmp_path, case)
    names = list(outputs.values())
    model, _ = tf2onnx.convert.from_graph_def(
        read_graph(path), input_names=list(inputs.values()), output_names=names
    )
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    results = session.run(names, {inputs[key]: x for key, x in case.feeds.items()})
    case.check(dict(zip(outputs, results, strict=True)))
