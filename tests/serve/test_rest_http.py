"""HTTP itself: framing, gzip, keep-alive and addresses."""

import gzip
import json
import random
import re
import socket
import subprocess

import numpy as np
import pytest

from serve_grpc import Client
from serve_socket import Wire, chunk, head, post
from serve_support import FREE_PORTS, HANG_SECONDS, MODELS, wait_until

ECHO = "/v1/models/echo:predict"
SLOW = "/v1/models/slow:predict"
VALUES = [float(value) for value in random.Random(1).sample(range(10**6), 15_000)]
BODY = json.dumps({"inputs": VALUES}).encode()
GZIP = {"Content-Encoding": "gzip"}


def echo(value, *headers, version="1.1"):
    return post({"inputs": value}, *headers, path=ECHO, version=version)


def test_a_connection_outlives_failed_requests(server):
    with Wire(server.rest_port) as wire:
        for request, status in [
            (echo(1), 200),
            (post(b"{", path=ECHO), 400),
            (post(BODY, path="/v1/nope"), 400),
            (post(BODY, path="/nope"), 404),
            (echo(2), 200),
        ]:
            wire.send(request)
            assert wire.reply().status == status


def test_pipelined_requests_are_answered_in_order(server):
    steps = [300, 1, 200, 2, 3, 100]
    requests = b"".join(post({"inputs": [n]}, path=SLOW) + echo(-n) for n in steps)
    with Wire(server.rest_port, requests) as wire:
        for n in steps:
            assert [wire.reply().json["outputs"] for _ in range(2)] == [[n], -n]


def test_a_request_may_come_a_byte_at_a_time(server):
    with Wire(server.rest_port) as wire:
        for byte in echo(7):
            wire.send(bytes([byte]))
        assert wire.reply().json == {"outputs": 7}


def test_http_1_0_closes_unless_it_asks_for_keep_alive(server):
    with Wire(server.rest_port, echo(1, "Connection: keep-alive", version="1.0")) as wire:
        assert wire.reply().json == {"outputs": 1}
        wire.send(echo(2, version="1.0"))
        assert wire.reply().json == {"outputs": 2}
        assert wire.rest() == b""


def test_head_gets_the_headers_alone(server):
    with Wire(server.rest_port, head("/healthz", verb="HEAD") + echo(1)) as wire:
        reply = wire.reply(has_body=False)
        assert reply.status == 200
        assert int(reply.headers["Content-Length"]) == len(server.get("/healthz").body)
        assert wire.reply().json == {"outputs": 1}


def test_a_client_that_expects_100_continue_gets_it(server):
    request = head(ECHO, f"Content-Length: {len(BODY)}", "Expect: 100-continue")
    with Wire(server.rest_port, request) as wire:
        assert wire.reply().status == 100
        wire.send(BODY)
        assert wire.reply().json == {"outputs": VALUES}


@pytest.mark.parametrize(
    "flags", [["-H", "Transfer-Encoding: chunked"], ["--compressed"], ["--http1.0"], ["--http2"]]
)
def test_curl_may_use(server, flags):
    assert server.curl(ECHO, {"inputs": VALUES}, *flags) == (200, {"outputs": VALUES})


@pytest.mark.parametrize("size", [29, 5000, 10**6])
def test_gzip_members_may_be_cut_into_any_chunks(server, size):
    packed = gzip.compress(BODY[:65536]) + gzip.compress(b"") + gzip.compress(BODY[65536:])
    chunks = [chunk(packed[i : i + size]) for i in range(0, len(packed), size)]
    request = head(ECHO, "Transfer-Encoding: chunked", "Content-Encoding: gzip")
    with Wire(server.rest_port, request + b"".join(chunks) + chunk(b"")) as wire:
        assert wire.reply().json == {"outputs": VALUES}


@pytest.mark.parametrize(
    "body",
    [BODY, gzip.compress(BODY)[:-1], gzip.compress(BODY) + b"junk"],
    ids=["plain", "truncated", "followed"],
)
def test_bad_gzip_is_named(server, body):
    reply = server.post(ECHO, body, GZIP)
    assert reply.status == 400 and "not valid gzip" in reply.json["error"]


@pytest.mark.parametrize(
    ("accepted", "is_gzip"),
    [
        ("gzip", True),
        ("br, GZIP ; q=0.01", True),
        ("*", True),
        ("identity", False),
        ("gzipped", False),
        ("*, gzip;q=0", False),
        ("gzip; q=0.000, br;q=1", False),
    ],
)
def test_answers_are_compressed_if_accepted(server, accepted, is_gzip):
    reply = server.post(ECHO, {"inputs": VALUES[:999]}, {"Accept-Encoding": accepted})
    assert reply.headers["Content-Encoding"] == ("gzip" if is_gzip else None)
    body = gzip.decompress(reply.body) if is_gzip else reply.body
    assert json.loads(body) == {"outputs": VALUES[:999]}


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (head(ECHO, "Content-Length: 1", "Content-Length: 2"), 400),
        (head(ECHO, "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (head(ECHO, "Content-Length: -1"), 400),
        (head(ECHO, f"Content-Length: {2**64 - 1}"), 413),
        (head(ECHO, f"Content-Length: {2**70}"), (400, 413)),  # By libmicrohttpd's version.
        (head(ECHO, "Transfer-Encoding: gzip"), 501),
        (head(ECHO, "Transfer-Encoding: chunked") + b"xyz\r\n", 400),
        (head(ECHO, "no colon"), 400),
        (head(ECHO, version="3.0"), 505),
        (head(ECHO, "X: " + "x" * 20_000), 431),
        (head(ECHO, "X: " + "x" * 200_000), 431),
        (head("/" + "x" * 200_000), 414),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_broken_http_is_refused_and_nothing_after_it_is_read(server, request_bytes, status):
    with Wire(server.rest_port, request_bytes + echo(1)) as wire:
        allowed = status if isinstance(status, tuple) else (status,)
        assert wire.reply(has_body=False).status in allowed
        assert b"outputs" not in wire.rest()


def test_damaged_requests_harm_nobody_else(server):
    generator = random.Random(2)
    chunked = head(ECHO, "Transfer-Encoding: chunked", "Content-Encoding: gzip")
    samples = [echo([1, 2]), chunked + chunk(gzip.compress(b'{"inputs": 1}')) + chunk(b"")]
    for _ in range(300):
        damaged = bytearray(generator.choice(samples))
        start = generator.randrange(len(damaged))
        damaged[start : start + generator.randrange(30)] = generator.choice([b"", b"\0", b"\r\n"])
        with Wire(server.rest_port, damaged):
            pass
    assert server.predict("echo", inputs=1) == {"outputs": 1}


@pytest.mark.parametrize("front", ["port", "rest_api_port"])
def test_a_port_in_use_is_named(request, server, front):
    port = server.rest_port
    softpod = request.config.getoption("--build") / "softpod"
    command = [softpod, "serve", MODELS / "echo", *FREE_PORTS]
    ended = subprocess.run(
        [*command, f"--{front}={port}"], capture_output=True, text=True, timeout=HANG_SECONDS
    )
    assert ended.returncode == 1
    assert f"127.0.0.1:{port}: the port is in use" in ended.stderr


def test_both_fronts_answer_over_ipv6(request, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    softpod = request.config.getoption("--build") / "softpod"
    command = [softpod, "serve", MODELS / "echo", *FREE_PORTS, "--host=::1"]
    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            found = wait_until(lambda: re.search(r"REST\D*(\[::1\]:\d+)", log.read_text()))
            curl = ["curl", "--silent", "--noproxy", "*", f"http://{found[1]}/healthz"]
            assert subprocess.check_output(curl, timeout=HANG_SECONDS) == b"ok\n"
            wait_until(lambda: "softpod: ready" in log.read_text())
            port = int(re.search(r"gRPC\D*\[::1\]:(\d+)", log.read_text())[1])
            with Client(port, "ipv6:[::1]") as client:
                assert client.predict("echo", {"x": np.float32([7])})["y"].tolist() == [7]
        finally:
            process.terminate()
    assert process.returncode == 0
