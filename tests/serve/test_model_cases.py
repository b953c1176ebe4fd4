"""The conformance cases' SavedModels give TensorFlow's answers to curl and to the gRPC client."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

from serve_grpc import Client

CASES = Path(__file__).parents[1] / "conformance/cases/models"
NAMES = sorted(path.parents[1].name for path in CASES.glob("*/model/saved_model.pb"))


def as_json(array):
    if array.dtype.kind != "S":
        return array.tolist()
    encode = np.frompyfunc(lambda text: {"b64": base64.b64encode(text).decode()}, 1, 1)
    return encode(array).tolist()


class Case:
    def __init__(self, folder):
        self.settings = json.loads((folder / "case.json").read_text())
        with np.load(folder / "feeds.npz") as feeds, np.load(folder / "expect.npz") as expected:
            self.feeds, self.expected = dict(feeds), dict(expected)

    def check(self, outputs):
        for name, expected in self.expected.items():
            got = np.array(outputs[name])
            assert got.shape == expected.shape, name
            tolerances = (self.settings["rtol"], self.settings["atol"])
            np.testing.assert_allclose(got, expected, *tolerances if got.dtype.kind == "f" else [0])


@pytest.fixture(scope="module", params=NAMES)
def served(request, serve_for_module):
    with serve_for_module(CASES / request.param / "model", "--model_name=case") as server:
        yield Case(CASES / request.param), server


def test_curl_gets_the_right_columns(served):
    case, server = served
    inputs = {name: as_json(array) for name, array in case.feeds.items()}
    status, reply = server.curl("/v1/models/case:predict", {"inputs": inputs})
    assert status == 200, reply
    case.check(reply["outputs"])


def test_curl_gets_the_right_rows(served):
    case, server = served
    columns = map(as_json, case.feeds.values())
    instances = [dict(zip(case.feeds, row, strict=True)) for row in zip(*columns, strict=True)]
    status, reply = server.curl("/v1/models/case:predict", {"instances": instances})
    assert status == 200, reply
    case.check({name: [row[name] for row in reply["predictions"]] for name in case.expected})


def test_the_grpc_client_gets_the_right_tensors(served):
    case, server = served
    with Client(server.grpc_port) as client:
        outputs = client.predict("case", case.feeds)
    case.check(outputs)
    for name, expected in case.expected.items():
        assert outputs[name].dtype == expected.dtype
