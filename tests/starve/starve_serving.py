"""A client that expects each request to be answered, if not at once then after the shortage."""

import gzip
import http.client
import json
import re
import time

from serve_http2 import Wire, framed
from serve_support import MODELS, Connection
from sweep import Job

PATH = "/v1/models/m"
EXAMPLES = {"examples": [{"x": 1.0}, {"x": 4.0}]}
GZIP = {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
REFUSALS = {"429", "503", "grpc 8", "grpc 14", "closed"}
MOST_ATTEMPTS = 5


def field(number, *parts):
    content = b"".join(parts)
    return bytes([number << 3 | 2, len(content)]) + content


def model_spec(signature=b""):
    return field(1, field(1, b"m"), field(3, signature))


ONE_FLOAT = b"\x08\x01" + field(2, field(2, b"\x08\x01")) + field(5, b"\0\0\x80\x3f")
EXAMPLE = field(1, field(1, field(1, b"x"), field(2, field(2, field(1, b"\0\0\x80\x3f")))))
INPUT = field(2, field(1, field(1, EXAMPLE)))


def rest(method, path, body=None, headers=None):
    def ask(ports):
        connection = Connection(ports[1])
        try:
            reply = connection.ask(method, path, body, headers)
        finally:
            connection.close()
        is_packed = reply.headers["Content-Encoding"] == "gzip"
        text = gzip.decompress(reply.body) if is_packed else reply.body
        return str(reply.status), b"\n".join(re.findall(rb"^# TYPE.*", text, re.MULTILINE)) or text

    return ask


def grpc(method, *message, service="PredictionService"):
    def ask(ports):
        with Wire(ports[0]) as wire:
            stream = wire.begin({":path": f"/tensorflow.serving.{service}/{method}"})
            answer = wire.answers[wire.write(stream, framed(b"".join(message)))]
            while not answer.has_ended and wire.receive():
                pass
        code = answer.headers.get("grpc-status")
        return f"grpc {code}" if code else "closed", answer.body

    return ask


def attempt(request, ports):
    try:
        return request(ports)
    except TimeoutError:
        return "no answer", b""
    except (OSError, http.client.HTTPException):
        return "closed", b""


def wait_until_ready(starved):
    """The ports, or None if the server has given up."""
    while not (progress := starved.ask("poll"))["has_ended"]:
        ports = progress["ports"]
        if all(ports) and attempt(rest("GET", "/readyz"), ports)[0] == "200":
            return ports
        time.sleep(0.002)
        if progress["failures"]:
            starved.ask("relieve")
    return None


def answer_to(request, starved, ports):
    for _ in range(MOST_ATTEMPTS):
        code, body = attempt(request, ports)
        if code not in REFUSALS or not starved.ask("poll")["failures"]:
            break
        starved.ask("relieve")
    return code.encode() + b" " + body


def serving_job(model, requests, *flags):
    def client(starved):
        ports = wait_until_ready(starved)
        answers = [answer_to(request, starved, ports) for request in requests] if ports else []
        starved.ask("stop")
        return b"\n".join(answers)

    args = [MODELS / model, "--model_name=m", "--port=any", "--rest_api_port=any", "--threads=1"]
    return Job(f"serving {model}", [*args, *flags], may_retry=False, client=client)


def serving_jobs():
    numbers = json.dumps({"instances": [1.0, 2.5] * 200})
    predict = [
        rest("POST", f"{PATH}:predict", {"instances": [1.0]}),
        grpc("Predict", model_spec(), field(2, field(1, b"x"), field(2, ONE_FLOAT))),
    ]
    others = [
        rest("POST", f"{PATH}:predict", gzip.compress(numbers.encode()), GZIP),
        rest("POST", f"{PATH}:classify", EXAMPLES | {"signature_name": "classify"}),
        rest("POST", f"{PATH}:regress", EXAMPLES | {"signature_name": "regress"}),
        rest("GET", PATH),
        rest("GET", f"{PATH}/metadata"),
        rest("GET", "/monitoring/prometheus/metrics"),
        grpc("Classify", model_spec(b"classify"), INPUT),
        grpc("Regress", model_spec(b"regress"), INPUT),
        grpc("GetModelMetadata", model_spec(), field(2, b"signature_def")),
        grpc("GetModelStatus", model_spec(), service="ModelService"),
    ]
    inputs = {"pair": [[1, 2]], "count": [3], "name": [{"b64": "eW91"}]}
    return [
        serving_job("half_plus_n/4", predict + others),
        serving_job("several/1", [rest("POST", f"{PATH}:predict", {"inputs": inputs})]),
        serving_job("half_plus_n/1", predict, "--enable_batching"),
        serving_job("batched/1", predict),
    ]
