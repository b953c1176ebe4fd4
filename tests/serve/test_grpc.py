"""The gRPC methods, through TensorFlow Serving's own client."""

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from serve_grpc import (
    TYPES,
    Client,
    classification_pb2,
    example,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    predict_pb2,
    predict_request,
    regression_pb2,
    tensor_pb2,
    to_array,
)
from serve_support import HANG_SECONDS, MODELS

X = np.float32([1, 2, 5])
CLASSIFY, REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"


def failure(call, *args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value.code(), caught.value.details()


def spec_of(reply):
    spec = reply.model_spec
    return spec.name, spec.version.value, spec.signature_name


def tensor(dtype, *dims, **fields):
    shape = {"dim": [{"size": size} for size in dims]}
    return tensor_pb2.TensorProto(dtype=dtype, tensor_shape=shape, **fields)


def echo(client, proto, signature="float32"):
    request = predict_pb2.PredictRequest(
        model_spec={"name": "echo", "signature_name": signature}, inputs={"x": proto}
    )
    return client.prediction.Predict(request, HANG_SECONDS).outputs["y"]


@pytest.mark.parametrize(
    ("choice", "version"),
    [({}, 4), ({"version": {"value": 1}}, 1), ({"version_label": "stable"}, 2)],
)
def test_a_prediction_has_float_val_and_names_the_version_that_answered(client, choice, version):
    reply = client.prediction.Predict(predict_request("half_plus_n", {"x": X}, **choice))
    assert reply.outputs["y"] == tensor("DT_FLOAT", 3, float_val=X / 2 + version)
    assert spec_of(reply) == ("half_plus_n", version, "serving_default")


# Each type's extremes, and the list that TensorFlow makes of them.
EXTREMES = {
    **{
        name: ([np.iinfo(name).min, np.iinfo(name).max],) * 2
        for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
    },
    "float16": ([-2, 1], [0xC000, 0x3C00]),
    "bfloat16": ([-2, 1], [0xC000, 0x3F80]),
    "float32": ([-np.inf, 2.0**-149],) * 2,
    "float64": ([-1e300, 0.1],) * 2,
    "complex64": ([1 + 2j, -3j], [1, 2, -0.0, -3]),
    "bool": ([False, True],) * 2,
}


@pytest.mark.parametrize("name", EXTREMES)
def test_every_type_comes_as_a_list_or_as_bytes_and_returns_as_a_list(client, name):
    values, listed = EXTREMES[name]
    dtype, field = TYPES[np.dtype(name)]
    as_list = tensor(dtype, 1, 2, **{field: listed})
    as_bytes = tensor(dtype, 1, 2, tensor_content=np.array(values, name).tobytes())
    assert echo(client, as_list, name) == as_list
    assert echo(client, as_bytes, name) == as_list


def test_strings_hold_any_bytes_in_either_encoding(client):
    as_list = tensor("DT_STRING", 3, string_val=[b"a\0\xff", b"", b"bc"])
    assert echo(client, as_list, "string") == as_list
    assert (
        echo(client, tensor("DT_STRING", 3, tensor_content=b"\3\0\2a\0\xffbc"), "string") == as_list
    )


@pytest.mark.parametrize(
    ("dims", "sent", "meant"),
    [((2, 2), [1, 7], [1, 7, 7, 7]), ((3,), [], [0, 0, 0]), ((), [4], [4]), ((0, 3), [], [])],
)
def test_the_last_value_fills_the_shape(client, dims, sent, meant):
    reply = echo(client, tensor("DT_FLOAT", *dims, float_val=sent))
    assert reply == tensor("DT_FLOAT", *dims, float_val=meant)


@pytest.mark.parametrize(
    ("proto", "code", "mention"),
    [
        (tensor("DT_FLOAT", 10**7, float_val=[1]), "RESOURCE_EXHAUSTED", "1 of its 10000000"),
        (tensor("DT_FLOAT", 2**36, tensor_content=b"x"), "RESOURCE_EXHAUSTED", "274877906944"),
        (tensor("DT_STRING", 2**20, string_val=[bytes(999)]), "RESOURCE_EXHAUSTED", "string["),
        (tensor("DT_FLOAT", 2**62, 2**62), "RESOURCE_EXHAUSTED", "elements"),
        (tensor("DT_FLOAT", -1), "INVALID_ARGUMENT", "-1"),
        (tensor("DT_FLOAT", *[1] * 13), "INVALID_ARGUMENT", "rank 13"),
        (tensor("DT_FLOAT", 2, tensor_content=bytes(7)), "INVALID_ARGUMENT", "7 bytes"),
        (tensor("DT_RESOURCE"), "INVALID_ARGUMENT", "resource"),
        (tensor("DT_QINT8"), "INVALID_ARGUMENT", "DT_QINT8"),
        (tensor_pb2.TensorProto(), "INVALID_ARGUMENT", "DT_INVALID"),
    ],
)
def test_a_bad_tensor_is_refused_by_name(client, proto, code, mention):
    got, message = failure(echo, client, proto)
    assert got.name == code
    assert "input 'x'" in message
    assert mention in message


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_megabytes_pass_both_ways(client, compression):
    x = np.arange(1_500_000, dtype=np.float32) % 1001
    reply = client.prediction.Predict(predict_request("echo", {"x": x}), compression=compression)
    np.testing.assert_array_equal(np.array(reply.outputs["y"].float_val), x)


def test_replies_use_tensor_content_on_request(serve):
    server = serve(
        "--model_name=echo",
        f"--model_base_path={MODELS / 'echo'}",
        "--enable_serialization_as_tensor_content",
    )
    with Client(server.grpc_port) as client:
        reply = echo(client, tensor("DT_FLOAT", 3, float_val=X))
        assert reply == tensor("DT_FLOAT", 3, tensor_content=X.tobytes())


def test_a_filter_chooses_the_outputs(client):
    inputs = {"pair": np.float32([[1, 2]]), "count": np.int64([3]), "name": np.array(["you"])}
    request = predict_request("several", inputs)
    assert set(client.prediction.Predict(request).outputs) == {"scaled", "greeting"}
    request.output_filter.append("greeting")
    outputs = client.prediction.Predict(request).outputs
    assert {name: to_array(y).tolist() for name, y in outputs.items()} == {
        "greeting": [b"hello you"]
    }


def classes_of(result):
    return [[(c.label, c.score) for c in row.classes] for row in result.classifications]


def test_classify_and_regress_answer_each_example(client):
    examples = [example(x=2.0), example(x=-8.0)]
    reply = client.classify("half_plus_n", examples, signature_name="classify")
    assert classes_of(reply.result) == [[("y", 5), ("minus_y", -5)], [("y", 0), ("minus_y", 0)]]
    assert spec_of(reply) == ("half_plus_n", 4, "classify")
    reply = client.regress("half_plus_n", examples, signature_name="regress")
    assert [r.value for r in reply.result.regressions] == [5, 0]
    assert spec_of(reply) == ("half_plus_n", 4, "regress")


def regress_with_context(client, context, examples):
    request = regression_pb2.RegressionRequest(
        model_spec={"name": "half_plus_n", "signature_name": "regress"},
        input={"example_list_with_context": {"context": context, "examples": examples}},
    )
    return [r.value for r in client.prediction.Regress(request).result.regressions]


def test_a_context_is_shared_within_the_limit(client):
    assert regress_with_context(client, example(x=2.0), [example(), example(z=1)]) == [5, 5]
    code, _ = failure(regress_with_context, client, example(z=bytes(10**6)), [example()] * 1000)
    assert code == StatusCode.RESOURCE_EXHAUSTED


def infer(client, *tasks):
    request = inference_pb2.MultiInferenceRequest(
        tasks=[
            {"model_spec": {"name": model, "signature_name": signature}, "method_name": method}
            for model, signature, method in tasks
        ],
        input={"example_list": {"examples": [example(x=2.0)]}},
    )
    return client.prediction.MultiInference(request).results


def test_multi_inference_answers_each_task_in_order(client):
    first, second = infer(
        client, ("half_plus_n", "classify", CLASSIFY), ("half_plus_n", "regress", REGRESS)
    )
    assert classes_of(first.classification_result) == [[("y", 5), ("minus_y", -5)]]
    assert [r.value for r in second.regression_result.regressions] == [5]
    assert spec_of(first) == ("half_plus_n", 4, "classify")
    assert spec_of(second) == ("half_plus_n", 4, "regress")


@pytest.mark.parametrize(
    ("task", "code", "mention"),
    [
        (("echo", "classify", CLASSIFY), "INVALID_ARGUMENT", "same model name"),
        (("half_plus_n", "regress", REGRESS), "INVALID_ARGUMENT", "Duplicate evaluation"),
        (("half_plus_n", "absent", REGRESS), "INVALID_ARGUMENT", "absent"),
        (("half_plus_n", "classify", "guess"), "UNIMPLEMENTED", "guess"),
    ],
)
def test_multi_inference_checks_every_task(client, task, code, mention):
    got, message = failure(infer, client, ("half_plus_n", "regress", REGRESS), task)
    assert got.name == code
    assert mention in message


def test_status_and_metadata_describe_the_model(client):
    versions = client.status("half_plus_n").model_version_status
    available = get_model_status_pb2.ModelVersionStatus.AVAILABLE
    assert {v.version: v.state for v in versions} == dict.fromkeys([1, 2, 3, 4], available)
    signatures = client.signatures("half_plus_n")
    assert set(signatures) == {"serving_default", "classify", "regress"}
    assert signatures["regress"].method_name == REGRESS
    assert signatures["serving_default"].inputs["x"].name == "x:0"


def test_failures_have_tensorflow_servings_codes(client):
    stub, spec = client.prediction, {"name": "half_plus_n"}
    missing = (StatusCode.INVALID_ARGUMENT, "Missing ModelSpec")
    assert failure(stub.Predict, predict_pb2.PredictRequest()) == missing
    assert (
        failure(client.models.GetModelStatus, get_model_status_pb2.GetModelStatusRequest())
        == missing
    )
    assert failure(client.predict, "absent", {"x": X})[0] == StatusCode.NOT_FOUND
    assert (
        failure(client.predict, "echo", {"x": X}, version={"value": 0})[0] == StatusCode.NOT_FOUND
    )
    assert failure(client.predict, "echo", {"z": X})[0] == StatusCode.INVALID_ARGUMENT
    assert failure(client.predict, "echo", {"x": X}, signature_name="z") == (
        StatusCode.FAILED_PRECONDITION,
        'Serving signature key "z" not found.',
    )
    empty = classification_pb2.ClassificationRequest(
        model_spec=spec | {"signature_name": "classify"}
    )
    assert failure(stub.Classify, empty) == (StatusCode.INVALID_ARGUMENT, "Input is empty.")
    for fields in ([], ["weights"]):
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=spec, metadata_field=fields
        )
        assert failure(stub.GetModelMetadata, request)[0] == StatusCode.INVALID_ARGUMENT


def test_any_text_survives_in_a_message(client):
    name = "100%25 café\r\nx: y"
    assert name.replace("\r", r"\r") in failure(client.predict, name, {"x": X})[1]
    assert failure(client.predict, "€" * 100_000, {"x": X})[0] == StatusCode.NOT_FOUND


def test_other_methods_are_unimplemented(client):
    path = "/tensorflow.serving.ModelService/HandleReloadConfigRequest"
    code, message = failure(client.channel.unary_unary(path), b"")
    assert code == StatusCode.UNIMPLEMENTED
    assert path in message
    assert "PredictionService/Predict" in message


def test_health_is_known_for_the_server_and_its_services(client):
    check = client.channel.unary_unary("/grpc.health.v1.Health/Check")
    for name in (b"", b"ModelService", b"tensorflow.serving.PredictionService"):
        assert check(bytes([10, len(name)]) + name) == b"\x08\x01"  # status: SERVING
    assert failure(check, b"\x0a\x01z")[0] == StatusCode.NOT_FOUND


def test_calls_on_one_channel_each_get_their_own_answer(client):
    requests = [predict_request("half_plus_n", {"x": np.float32([2 * i])}) for i in range(600)]
    futures = [client.prediction.Predict.future(request, HANG_SECONDS) for request in requests]
    assert [f.result().outputs["y"].float_val[0] for f in futures] == list(range(4, 604))


def test_large_headers_fail_only_their_call(client):
    request = predict_request("echo", {"x": X})
    client.prediction.Predict(request, metadata=[("token", "t" * 8000)])
    code, _ = failure(client.prediction.Predict, request, metadata=[("token", "t" * 20_000)])
    assert code == StatusCode.RESOURCE_EXHAUSTED
    client.prediction.Predict(request)
