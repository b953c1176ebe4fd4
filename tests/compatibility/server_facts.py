"""What the server's clients and monitors rely on, found by asking it. List a new route here."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from command_facts import json_facts
from serve_http2 import Wire, framed
from serve_support import MODELS, Server

CONFIG = f"""model_config_list {{ config {{
  name: "m" base_path: "{MODELS / "half_plus_n"}" model_platform: "tensorflow"
  version_labels {{ key: "stable" value: 4 }}
}} }}"""
ROWS, EXAMPLES = {"instances": [1.0]}, {"examples": [{"x": 1.0}]}
REQUESTS = [
    ("GET", "", None),
    ("GET", "/metadata", None),
    ("POST", ":predict", ROWS),
    ("POST", ":predict", {"inputs": [1.0]}),
    ("POST", ":classify", EXAMPLES | {"signature_name": "classify"}),
    ("POST", ":regress", EXAMPLES | {"signature_name": "regress"}),
]
ROUTES = [
    *(
        (method, f"/v1/models/m{which}{ending}", body)
        for which in ("", "/versions/4", "/labels/stable")
        for method, ending, body in REQUESTS
    ),
    ("POST", "/v1/models/absent:predict", ROWS),
    ("POST", "/v1/models/m:predict", {"unknown": 1}),
    *(("GET", page, None) for page in ("/healthz", "/readyz", "/metrics")),
    ("GET", "/monitoring/prometheus/metrics", None),
]
PREDICTION = "Predict", "Classify", "Regress", "MultiInference", "GetModelMetadata"
METHODS = [
    *(f"tensorflow.serving.PredictionService/{name}" for name in PREDICTION),
    "tensorflow.serving.ModelService/GetModelStatus",
    "grpc.health.v1.Health/Check",
]
UNIMPLEMENTED = 12


def rest_facts(server: Server, routes: list[tuple[str, str, object]]) -> Iterator[str]:
    for method, path, body in routes:
        reply = server.ask(method, path, body)
        name = f"{method} {path}" + (f" with {next(iter(body))}" if body else "")
        yield f"route {name}: {reply.status}"
        # The forms for a version answer alike, and metadata's keys are the model's.
        if path.startswith("/v1/") and not re.search("versions|labels|metadata", path):
            yield from json_facts(f"reply to {name} $", reply.json)


def grpc_facts(server: Server, methods: list[str]) -> Iterator[str]:
    with Wire(server.grpc_port) as wire:
        for method in methods:
            if wire.call(framed(b""), {":path": f"/{method}"}).code != UNIMPLEMENTED:
                yield f"method {method}"


def _metric_facts(server: Server) -> Iterator[str]:
    page = server.get("/metrics").body.decode()
    for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", page):
        yield f"metric {name}: {kind}"
    for name, labels, _ in server.metrics().samples:
        yield from (f"label {name} {label}" for label in labels)


def start(build: Path, folder: Path) -> Server:
    (folder / "models.config").write_text(CONFIG)
    return Server(
        build,
        f"--model_config_file={folder}/models.config",
        "--allow_version_labels_for_unavailable_models",
        "--enable_batching",
    )


def server_facts(build: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, start(build, Path(folder)) as server:
        return [*rest_facts(server, ROUTES), *grpc_facts(server, METHODS), *_metric_facts(server)]
