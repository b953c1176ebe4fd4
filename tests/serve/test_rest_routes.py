"""Routes, codes and bodies are TensorFlow Serving's."""

import pytest

from serve_support import MODELS

MODEL = "/v1/models/half_plus_n"
ROWS = {"instances": [2.0]}
CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST, GET",
    "Access-Control-Allow-Headers": "Content-Type",
}


@pytest.mark.parametrize(
    ("path", "version"),
    [
        (MODEL, 4),
        (f"{MODEL}/versions/1", 1),
        (f"{MODEL}/versions/003", 3),
        (f"{MODEL}/labels/stable", 2),
        ("/V1/Models/half_plus_n/VERSIONS/1", 1),
        ("/v1/models/half%5Fplus%5fn/Labels/%73table", 2),
        (f"http://test:8501{MODEL}/versions/1", 1),
    ],
)
def test_a_path_picks_its_version(server, path, version):
    reply = server.post(f"{path}:predict", ROWS)
    assert (reply.status, reply.json) == (200, {"predictions": [1.0 + version]})
    assert reply.headers["Content-Type"] == "application/json"
    assert server.get(f"{path}/metadata").json["model_spec"]["version"] == str(version)


def test_curl_predicts_classifies_and_regresses(server):
    examples = {"examples": [{"x": 2.0}, {"x": 4.0}]}
    assert server.curl(f"{MODEL}:predict", {"inputs": [2.0]}) == (200, {"outputs": [5.0]})
    regression = server.curl(f"{MODEL}:regress", examples | {"signature_name": "regress"})
    assert regression == (200, {"results": [5.0, 6.0]})
    classes = server.curl(f"{MODEL}:classify", examples | {"signature_name": "classify"})
    assert classes == (200, {"results": [[["y", y], ["minus_y", -y]] for y in (5.0, 6.0)]})


def test_status_is_printed_as_tensorflow_serving_prints_it(server):
    assert server.get(f"{MODEL}/versions/2").body.decode().splitlines() == [
        "{",
        ' "model_version_status": [',
        "  {",
        '   "version": "2",',
        '   "state": "AVAILABLE",',
        '   "status": {',
        '    "error_code": "OK",',
        '    "error_message": ""',
        "   }",
        "  }",
        " ]",
        "}",
    ]


def test_metadata_has_the_fields_that_hold_defaults(server):
    def vector(dtype, name):
        shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
        return {"dtype": dtype, "tensor_shape": shape, "name": name}

    metadata = server.get(f"{MODEL}/metadata").json
    assert metadata["model_spec"] == {"name": "half_plus_n", "signature_name": "", "version": "4"}
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    assert set(signatures) == {"serving_default", "regress", "classify"}
    regress = signatures["regress"]
    assert regress == {
        "inputs": {"inputs": vector("DT_STRING", "examples:0")},
        "outputs": {"outputs": vector("DT_FLOAT", regress["outputs"]["outputs"]["name"])},
        "method_name": "tensorflow/serving/regress",
        "defaults": {},
    }
    echo = server.get("/v1/models/echo/metadata").json["metadata"]["signature_def"]["signature_def"]
    assert echo["bool"]["inputs"]["x"]["tensor_shape"] == {"dim": [], "unknown_rank": True}


def test_metadata_in_upper_case_gives_the_status(server):
    assert server.get(f"{MODEL}/METADATA").json == server.get(MODEL).json


@pytest.mark.parametrize(
    "line",
    [
        "GET /v1/",
        "GET /v1/foo",
        "GET /v1/models/",
        "GET /v1/modelsx",
        f"GET {MODEL}/",
        f"GET {MODEL}:predict",
        f"GET {MODEL}/versions/",
        f"GET {MODEL}/versions/-1",
        f"GET {MODEL}/versions/%31",
        f"POST {MODEL}",
        f"POST {MODEL}/metadata",
        f"POST {MODEL}:PREDICT",
        f"POST {MODEL}%3Apredict",
        f"POST {MODEL}:predict?x=1",
        f"POST {MODEL}/version/1:predict",
        f"POST {MODEL}/versions/one:predict",
        f"POST {MODEL}/versions/2/labels/stable:predict",
        "POST /v1/models/:predict",
        f"PUT {MODEL}:predict",
        f"DELETE {MODEL}",
        f"PATCH {MODEL}",
    ],
)
def test_anything_else_under_v1_is_malformed(server, line):
    reply = server.ask(*line.split(), ROWS)
    assert (reply.status, reply.json) == (400, {"error": f"Malformed request: {line}"})


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/v1/models", "Missing model name in request."),
        ("/v1/models/versions/1", "Missing model name in request."),
        (f"{MODEL}/versions/{2**63}", f"Failed to convert version: {2**63} to numeric."),
    ],
)
def test_a_path_that_names_no_version_is_invalid(server, path, error):
    reply = server.get(path)
    assert (reply.status, reply.json) == (400, {"error": error})


@pytest.mark.parametrize(
    ("path", "status", "error"),
    [
        ("/v1/models/nope", 404, "Servable not found for request: Latest(nope)"),
        ("/v1/models/HALF_PLUS_N", 404, "Servable not found for request: Latest(HALF_PLUS_N)"),
        ("/v1/models/a%2F%22+%zz", 404, 'Servable not found for request: Latest(a/"+%zz)'),
        (f"{MODEL}%00", 404, "Servable not found for request: Latest(half_plus_n%00)"),
        (f"{MODEL}/versions/9", 404, "Servable not found for request: Specific(half_plus_n, 9)"),
        (f"{MODEL}/labels/nope", 400, "Unrecognized servable version label: nope"),
    ],
)
def test_what_is_not_served_is_named(server, path, status, error):
    for reply in server.post(f"{path}:predict", ROWS), server.get(f"{path}/metadata"):
        assert (reply.status, reply.json) == (status, {"error": error})


def test_a_bad_body_is_reported_before_an_unknown_model(server):
    reply = server.post("/v1/models/nope:predict", "{")
    assert reply.status == 400 and reply.json["error"].startswith("JSON Parse error")


@pytest.mark.parametrize(
    ("line", "status"),
    [("GET /", 404), ("GET /v1", 404), ("GET /health", 404), (f"TRACE {MODEL}", 501)],
)
def test_other_paths_and_methods_get_a_page(server, line, status):
    reply = server.ask(*line.split())
    assert (reply.status, reply.headers["Content-Type"]) == (status, "text/html")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/readyz?verbose"])
def test_probes_succeed(server, path):
    assert server.get(path).status == 200


@pytest.mark.parametrize("path", ["/metrics", "/monitoring/prometheus/metrics"])
def test_metrics_are_prometheus_text(server, path):
    reply = server.get(path)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert b"# TYPE " in reply.body


def test_cors_headers_come_only_with_their_flag(server, serve):
    allowing = serve(MODELS / "half_plus_n", "--rest_api_enable_cors_support")
    for asked, expected in (server, {}), (allowing, CORS):
        replies = [
            asked.ask("OPTIONS", f"{MODEL}:predict", None, {"Origin": "https://example.test"}),
            asked.ask("OPTIONS", f"{MODEL}:predict"),
            asked.post(f"{MODEL}:predict", ROWS),
        ]
        assert [reply.status for reply in replies] == [200, 400, 200]
        for reply in replies:
            assert {name: reply.headers[name] for name in CORS if name in reply.headers} == expected
