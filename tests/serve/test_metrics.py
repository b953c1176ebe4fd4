"""Prometheus metrics, and the log of failures."""

import json
from urllib.parse import quote

import numpy as np

from serve_grpc import Client
from serve_support import MODELS, wait_until

HALF_PLUS_TWO = MODELS / "half_plus_n/2"


def metrics_after(server, requests):
    """A request may be counted just after its reply has left."""
    wait_until(lambda: server.metrics().total("softpod_request_duration_seconds_count") >= requests)
    return server.metrics()


def test_requests_are_counted_by_model_protocol_method_and_code(serve):
    server = serve(HALF_PLUS_TWO, "--model_name=m")
    for _ in range(3):
        server.predict("m", instances=[1.0])
    server.post("/v1/models/m:classify", {"signature_name": "absent", "examples": [{"x": 1.0}]})
    with Client(server.grpc_port) as client:
        client.predict("m", {"x": np.float32([1])})
    metrics = metrics_after(server, 5)
    assert {
        tuple(labels.values()): value
        for name, labels, value in metrics.samples
        if name == "softpod_requests_total"
    } == {
        ("m", "rest", "predict", "OK"): 3,
        ("m", "rest", "classify", "INVALID_ARGUMENT"): 1,
        ("m", "grpc", "predict", "OK"): 1,
    }
    buckets = [
        (float(labels["le"]), value)
        for name, labels, value in metrics.samples
        if name == "softpod_request_duration_seconds_bucket" and labels["method"] == "predict"
    ]
    assert buckets[-1] == (float("inf"), 4)
    for column in zip(*buckets, strict=True):
        assert list(column) == sorted(column)
    assert metrics.total("softpod_request_duration_seconds_sum", method="predict") > 0
    assert metrics.total("softpod_queue_wait_seconds_count") == 4
    assert metrics.total("softpod_queue_depth") == 0


def test_unknown_models_share_one_series(serve):
    server = serve(HALF_PLUS_TWO, "--model_name=m")
    for i in range(20):
        assert server.post(f"/v1/models/absent{i}:predict", {"instances": [1]}).status == 404
    metrics = metrics_after(server, 20)
    assert {labels.get("model", "") for _, labels, _ in metrics.samples} == {"", "m"}
    assert metrics.total("softpod_requests_total", model="", code="NOT_FOUND") == 20


def test_a_models_name_stays_inside_its_label(serve):
    name = 'a"b\\c\nd} é'
    server = serve(HALF_PLUS_TWO, f"--model_name={name}")
    server.predict(quote(name, safe=""), instances=[1.0])
    assert metrics_after(server, 1).total("softpod_requests_total", model=name) == 1


def test_each_failure_is_one_line_of_printable_text(serve):
    server = serve(HALF_PLUS_TWO, "--model_name=m")
    before = len(server.log)
    server.predict("m", instances=[1.0])
    body = json.dumps({"signature_name": "a\nsoftpod: forged\x1b[2J\u2028", "instances": [1.0]})
    assert server.post("/v1/models/m:predict", body).status == 400
    assert server.post(f"/v1/models/{'%0D' * 2000}:predict", body).status == 404
    server.wait_for_log("NOT_FOUND.*\n")
    server.wait_for_log("forged.*\n")
    first, second = sorted(server.log[before:].splitlines())
    assert first.startswith('softpod: FAILED_PRECONDITION: rest predict of "m" failed after')
    assert first.endswith(r'key "a\nsoftpod: forged\x1b[2J\xe2\x80\xa8" not found.')
    assert second.isascii()
    assert second.isprintable()
    assert len(second) < 5000
