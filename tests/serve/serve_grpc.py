"""TensorFlow Serving's own gRPC client: the stubs and messages of tensorflow-serving-api."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any, Self

import grpc
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from serve_support import HANG_SECONDS, HOST


@contextlib.contextmanager
def tensorflow_messages_only() -> Iterator[None]:
    """Lets TensorFlow's generated messages be imported without the seconds that its start takes."""
    if "tensorflow" in sys.modules:
        yield
        return
    spec = importlib.util.find_spec("tensorflow")
    assert spec, "tensorflow-serving-api needs TensorFlow's messages"
    sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]:
            del sys.modules[name]


with tensorflow_messages_only():
    from tensorflow.core.example import example_pb2
    from tensorflow.core.framework import tensor_pb2, types_pb2
    from tensorflow_serving.apis import (
        classification_pb2,
        get_model_metadata_pb2,
        get_model_status_pb2,
        inference_pb2,  # noqa: F401
        model_service_pb2_grpc,
        predict_pb2,
        prediction_log_pb2,  # noqa: F401 (for the tests of warm-up)
        prediction_service_pb2_grpc,
        regression_pb2,
    )

# A type's name in TensorFlow, and the field that lists its values.
TYPES: dict[np.dtype[Any], tuple[str, str]] = {
    np.dtype(np.float16): ("DT_HALF", "half_val"),
    np.dtype(ml_dtypes.bfloat16): ("DT_BFLOAT16", "half_val"),
    np.dtype(np.float32): ("DT_FLOAT", "float_val"),
    np.dtype(np.float64): ("DT_DOUBLE", "double_val"),
    np.dtype(np.complex64): ("DT_COMPLEX64", "scomplex_val"),
    np.dtype(np.bool_): ("DT_BOOL", "bool_val"),
    np.dtype(object): ("DT_STRING", "string_val"),
    **{np.dtype(t): (f"DT_{t.upper()}", "int_val") for t in ("int8", "int16", "int32")},
    **{np.dtype(t): (f"DT_{t.upper()}", "int_val") for t in ("uint8", "uint16")},
    **{np.dtype(t): (f"DT_{t.upper()}", f"{t}_val") for t in ("int64", "uint32", "uint64")},
}
DTYPES = {types_pb2.DataType.Value(name): dtype for dtype, (name, _) in TYPES.items()}


def to_proto(array: NDArray[Any]) -> Any:
    """Like tf.make_tensor_proto, it sends numbers as raw bytes."""
    shape = {"dim": [{"size": size} for size in array.shape]}
    if array.dtype.kind in "OSU":
        strings = [s.encode() if isinstance(s, str) else bytes(s) for s in array.flat]
        return tensor_pb2.TensorProto(dtype="DT_STRING", tensor_shape=shape, string_val=strings)
    return tensor_pb2.TensorProto(
        dtype=TYPES[array.dtype][0], tensor_shape=shape, tensor_content=array.tobytes()
    )


def to_array(proto: Any) -> NDArray[Any]:
    dtype, shape = DTYPES[proto.dtype], [dim.size for dim in proto.tensor_shape.dim]
    if proto.tensor_content:
        return np.frombuffer(proto.tensor_content, dtype).reshape(shape)
    field = TYPES[dtype][1]
    stored = {"half_val": "uint16", "scomplex_val": "float32"}.get(field)
    array = np.array(list(getattr(proto, field)), stored or dtype)
    return (array.view(dtype) if stored else array).reshape(shape)


def example(**features: Any) -> Any:
    """A tf.Example. Each feature is a value or a list, of floats, integers or bytes."""
    made = example_pb2.Example()
    for name, value in features.items():
        values = value if isinstance(value, list) else [value]
        kind = {float: "float_list", int: "int64_list", bytes: "bytes_list"}[type(values[0])]
        getattr(made.features.feature[name], kind).value.extend(values)
    return made


def predict_request(model: str, inputs: dict[str, NDArray[Any]], **spec: Any) -> Any:
    """`spec` is the rest of the ModelSpec: signature_name, version_label, version={"value": 1}."""
    tensors = {name: to_proto(array) for name, array in inputs.items()}
    return predict_pb2.PredictRequest(model_spec={"name": model, **spec}, inputs=tensors)


class Client:
    """One connection. `prediction` and `models` are the stubs; the methods are short cuts."""

    def __init__(self, port: int, address: str = f"ipv4:{HOST}", **options: Any) -> None:
        defaults = {
            "enable_http_proxy": 0,
            "use_local_subchannel_pool": 1,
            "max_receive_message_length": -1,
        }
        named = [(f"grpc.{name}", value) for name, value in (defaults | options).items()]
        self.channel = grpc.insecure_channel(f"{address}:{port}", named)
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    def predict(
        self, model: str, inputs: dict[str, NDArray[Any]], **spec: Any
    ) -> dict[str, NDArray[Any]]:
        reply = self.prediction.Predict(predict_request(model, inputs, **spec), HANG_SECONDS)
        return {name: to_array(tensor) for name, tensor in reply.outputs.items()}

    def classify(self, model: str, examples: list[Any], **spec: Any) -> Any:
        request = classification_pb2.ClassificationRequest(
            model_spec={"name": model, **spec}, input={"example_list": {"examples": examples}}
        )
        return self.prediction.Classify(request, HANG_SECONDS)

    def regress(self, model: str, examples: list[Any], **spec: Any) -> Any:
        request = regression_pb2.RegressionRequest(
            model_spec={"name": model, **spec}, input={"example_list": {"examples": examples}}
        )
        return self.prediction.Regress(request, HANG_SECONDS)

    def status(self, model: str, **spec: Any) -> Any:
        request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": model, **spec})
        return self.models.GetModelStatus(request, HANG_SECONDS)

    def signatures(self, model: str, **spec: Any) -> Any:
        """The map from names to SignatureDefs that GetModelMetadata gives."""
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec={"name": model, **spec}, metadata_field=["signature_def"]
        )
        reply = self.prediction.GetModelMetadata(request, HANG_SECONDS)
        signatures = get_model_metadata_pb2.SignatureDefMap()
        assert reply.metadata["signature_def"].Unpack(signatures)
        return signatures.signature_def
