"""Defaults fill in what a request leaves out: y = x * (scale or 3) + (shift or 10)."""

import grpc
import numpy as np
import pytest

from serve_support import ALONE


@pytest.fixture(scope="module")
def server(serve_for_module):
    return serve_for_module(ALONE / "defaults")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"inputs": [1, 2]}, [13, 16]),
        ({"inputs": {"x": [1, 2]}}, [13, 16]),
        ({"inputs": {"x": [1, 2], "scale": 5}}, [15, 20]),
        ({"inputs": {"x": [1, 2], "scale": 5, "shift": [0]}}, [5, 10]),
        ({"instances": [1, 2]}, [13, 16]),
        ({"instances": [{"x": 1}, {"x": 2}]}, [13, 16]),
        ({"instances": [{"x": 1, "shift": 20}, {"x": 2, "shift": 30}]}, [23, 36]),
    ],
)
def test_rest_fills_in_only_what_is_missing(server, body, expected):
    assert list(server.predict("defaults", **body).values()) == [expected]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"inputs": {"scale": 5}}, "Missing named input: x"),
        ({"instances": [{"shift": 1}]}, "(input 'x')"),
        ({"instances": [{"x": 1, "shift": 20}, {"x": 2}]}, "(input 'shift')"),
        ({"instances": [{"x": 1}, {"x": 2, "shift": 20}]}, "'shift' must be in every instance"),
    ],
)
def test_rest_refuses_a_missing_input_and_rows_that_differ(server, body, message):
    reply = server.post("/v1/models/defaults:predict", body)
    assert reply.status == 400
    assert message in reply.json["error"]


def test_grpc_fills_in_only_what_is_missing(client):
    x = np.float32([1, 2])
    assert client.predict("defaults", {"x": x})["y"].tolist() == [13, 16]
    assert client.predict("defaults", {"x": x, "scale": np.float32(5)})["y"].tolist() == [15, 20]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["shift"], "Missing but required: {x}"), (["x", "shfit"], "not found in signature: shfit")],
)
def test_grpc_refuses_a_missing_or_misspelt_input(client, names, message):
    with pytest.raises(grpc.RpcError) as failure:
        client.predict("defaults", dict.fromkeys(names, np.float32([1])))
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert message in failure.value.details()
