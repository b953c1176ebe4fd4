"""The gRPC front's wire rules, limits, timeouts and drain."""

import contextlib
import gzip
import random
import socket
import struct
import subprocess
import time
import zlib

import grpc
import numpy as np
import pytest

from serve_grpc import Client, predict_pb2, predict_request, to_array
from serve_http2 import (
    ACK,
    CANCEL,
    DATA,
    END_HEADERS,
    END_STREAM,
    GOAWAY,
    HEADERS,
    LARGEST,
    MAX_CONCURRENT_STREAMS,
    NO_ERROR,
    PING,
    RST_STREAM,
    SETTINGS,
    WINDOW_UPDATE,
    Wire,
    frame,
    framed,
    header_block,
)
from serve_support import HANG_SECONDS, HOST, MODELS, Connection, wait_until

OK, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED = 0, 4, 8
UNIMPLEMENTED, INTERNAL, UNAVAILABLE = 12, 13, 14

X = np.float32([1, 2, 5])
LIMIT = 1 << 20


def echo(x):
    return predict_request("echo", {"x": x}).SerializeToString()


ECHO = echo(X)
ENDLESS = predict_request("slow", {"steps": np.int32([LARGEST])}).SerializeToString()


def model(name):
    return f"--model_name={name}", f"--model_base_path={MODELS / name}"


def y_of(answer):
    assert answer.code == OK, answer
    assert answer.body == framed(answer.body[5:])
    return to_array(predict_pb2.PredictResponse.FromString(answer.body[5:]).outputs["y"]).tolist()


@pytest.fixture(scope="module")
def small(serve_for_module):
    return serve_for_module(
        *model("echo"), f"--max_body_bytes={LIMIT}", f"--max_buffered_bytes={LIMIT}"
    )


@pytest.fixture(scope="module")
def impatient(serve_for_module):
    return serve_for_module(*model("echo"), "--client_timeout_ms=250")


@pytest.fixture
def wire(small):
    with Wire(small.grpc_port) as connected:
        connected.wait_for(SETTINGS)
        connected.send(SETTINGS, ACK, 0)  # The server's large window holds from here on.
        yield connected


# ---- Wire rules ----


def test_messages_may_be_split_anywhere_and_interleaved(wire):
    bodies = {wire.begin(): framed(echo(X * i)) for i in (1, 2)}
    for position in range(len(framed(ECHO))):
        for stream, body in bodies.items():
            wire.send(DATA, 0, stream, body[position : position + 1])
    assert y_of(wire.answer(wire.write(3, b""))) == [2, 4, 10]
    assert y_of(wire.answer(wire.write(1, b""))) == [1, 2, 5]


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", framed(gzip.compress(ECHO, mtime=0), 1)),
        ("deflate", framed(zlib.compress(ECHO), 1)),
        ("gzip", framed(ECHO)),
    ],
    ids=["gzip", "deflate", "declared but unused"],
)
def test_compressed_messages_are_inflated(wire, encoding, body):
    assert y_of(wire.call(body, {"grpc-encoding": encoding})) == X.tolist()


GZIP = {"grpc-encoding": "gzip"}
BAD_CALLS = {
    "before its message": (b"", {}, INTERNAL),
    "ends after": (framed(ECHO)[:-1], {}, INTERNAL),
    "one message": (framed(ECHO) * 2, {}, INTERNAL),
    "not a PredictRequest": (framed(b"\x0a\x09"), {}, INTERNAL),
    "does not say how": (framed(ECHO, 1), {}, INTERNAL),
    "cannot be inflated": (framed(ECHO, 1), GZIP, INTERNAL),
    "too soon": (framed(gzip.compress(ECHO)[:-1], 1), GZIP, INTERNAL),
    "deflate or gzip": (framed(ECHO, 1), {"grpc-encoding": "snappy"}, UNIMPLEMENTED),
    "grpc-timeout": (framed(ECHO), {"grpc-timeout": "soon"}, INTERNAL),
    "Deadline Exceeded": (framed(ECHO), {"grpc-timeout": "0n"}, DEADLINE_EXCEEDED),
    "once inflated": (framed(gzip.compress(bytes(LIMIT + 1)), 1), GZIP, RESOURCE_EXHAUSTED),
    "when decoded": (framed(b"\x12\x00" * 50_000), {}, RESOURCE_EXHAUSTED),  # Empty inputs.
}


@pytest.mark.parametrize("mention", BAD_CALLS)
def test_a_bad_call_gets_only_trailers_and_spares_the_connection(wire, mention):
    body, headers, code = BAD_CALLS[mention]
    answer = wire.call(body, headers)
    assert (answer.headers[":status"], answer.code, answer.body) == ("200", code, b"")
    assert mention in answer.headers["grpc-message"]
    assert "gzip" in answer.headers["grpc-accept-encoding"]
    assert y_of(wire.call(framed(ECHO))) == X.tolist()


def test_other_protocols_are_pointed_to_the_rest_port(small, wire):
    assert wire.call(b"{}", {"content-type": "application/json"}).headers[":status"] == "415"
    assert wire.call(b"", {":method": "GET"}).headers[":status"] == "405"
    with contextlib.closing(Connection(small.grpc_port)) as connection:
        reply = connection.ask("GET", "/v1/models/echo")
    assert reply.status == 400
    assert b"--rest_api_port" in reply.body


def test_a_reply_waits_for_the_clients_window(small):
    with Wire(small.grpc_port, window=7) as wire:
        stream = wire.write(wire.begin(), framed(ECHO))
        wire.wait_for(DATA)
        wire.round_trip()
        assert len(wire.answers[stream].body) == 7
        wire.send(WINDOW_UPDATE, 0, stream, struct.pack(">I", 1000))
        assert y_of(wire.answer(stream)) == X.tolist()


def test_damaged_calls_never_harm_the_server(small, wire):
    rng = random.Random(3)

    def damaged(data):
        data = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        return bytes(data)

    codes = {wire.call(framed(damaged(ECHO))).code for _ in range(500)}
    assert {OK, INTERNAL} < codes
    call = frame(HEADERS, END_HEADERS, 1, header_block()) + frame(DATA, END_STREAM, 1, framed(ECHO))
    for _ in range(200):
        with Wire(small.grpc_port) as other:
            other.socket.sendall(damaged(call))
    assert y_of(wire.call(framed(ECHO))) == X.tolist()


# ---- Limits ----


def test_a_large_message_is_refused_at_its_prefix(wire):
    stream = wire.write(wire.begin(), struct.pack(">BI", 0, LIMIT + 1), end=False)
    assert wire.answer(stream).code == RESOURCE_EXHAUSTED
    assert wire.wait_for(RST_STREAM) == struct.pack(">I", NO_ERROR)


def test_full_buffers_are_unavailable_until_they_empty(wire):
    x = np.ones(LIMIT // 6, np.float32)
    body = framed(echo(x))
    hog = wire.write(wire.begin(), body[:-1], end=False)
    assert wire.call(body).code == UNAVAILABLE
    wire.send(RST_STREAM, 0, hog, struct.pack(">I", CANCEL))
    assert y_of(wire.call(body)) == x.tolist()


def test_streams_beyond_the_announced_limit_are_refused(small):
    with Wire(small.grpc_port) as wire:
        limit = dict(struct.iter_unpack(">HI", wire.wait_for(SETTINGS)))[MAX_CONCURRENT_STREAMS]
        *accepted, extra = [wire.begin() for _ in range(limit + 1)]
        assert wire.answer(extra).reset == 7  # REFUSED_STREAM
        assert y_of(wire.answer(wire.write(accepted[-1], framed(ECHO)))) == X.tolist()


def test_a_flood_of_resets_ends_the_connection(wire):
    wire.socket.sendall(
        b"".join(
            frame(HEADERS, END_HEADERS, stream, header_block())
            + frame(RST_STREAM, 0, stream, struct.pack(">I", CANCEL))
            for stream in range(1, 10_000, 2)
        )
    )
    last_stream, error = struct.unpack(">II", wire.wait_for(GOAWAY)[:8])
    assert last_stream < 9999
    assert error != NO_ERROR


def test_a_full_queue_is_unavailable_at_once(serve):
    server = serve(*model("slow"), "--max_queued_calls=1")
    with Wire(server.grpc_port) as wire:
        for _ in range(200):
            wire.write(wire.begin(), framed(ENDLESS))
        wire.wait_for(HEADERS)
        assert {a.code for a in wire.answers.values() if a.has_ended} == {UNAVAILABLE}


def test_connections_beyond_the_limit_are_unavailable(serve):
    server = serve(*model("echo"), "--max_connections=1")
    with Wire(server.grpc_port) as first, Client(server.grpc_port) as second:
        with pytest.raises(grpc.RpcError) as caught:
            second.predict("echo", {"x": X})
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        assert y_of(first.call(framed(ECHO))) == X.tolist()


# ---- Timeouts and cancellation ----


def test_a_silent_client_is_dropped(impatient):
    with socket.create_connection((HOST, impatient.grpc_port), HANG_SECONDS) as silent:
        assert silent.recv(1) == b""


def test_a_trickle_does_not_keep_a_request_alive(impatient):
    with Wire(impatient.grpc_port) as wire:
        stream = wire.write(wire.begin(), struct.pack(">BI", 0, 1000), end=False)
        for _ in range(500):
            if wire.answers[stream].has_ended:
                break
            wire.send(DATA, 0, stream, b"x")
            wire.round_trip()
            time.sleep(0.01)
        assert "too slowly" in wire.answers[stream].headers["grpc-message"]


def test_a_reply_that_is_not_collected_is_reset(impatient):
    with Wire(impatient.grpc_port, window=0) as wire:
        wire.write(wire.begin(), framed(ECHO))
        assert wire.wait_for(RST_STREAM) == struct.pack(">I", CANCEL)


def test_a_client_that_stops_reading_is_dropped(impatient):
    request = predict_pb2.PredictRequest.FromString(ECHO)
    request.inputs["x"].ClearField("tensor_content")
    request.inputs["x"].tensor_shape.dim[0].size = 6 << 20  # More than the sockets can hold.

    def is_dropped():
        try:
            wire.send(PING, ACK, 0, bytes(8))
        except ConnectionError:
            return True
        return False

    with Wire(impatient.grpc_port) as wire:
        wire.write(wire.begin(), framed(request.SerializeToString()))
        wait_until(is_dropped)


def test_an_idle_channel_is_closed_and_reconnects_without_a_failed_call(impatient):
    with Client(impatient.grpc_port) as client:
        client.predict("echo", {"x": X})
        with Wire(impatient.grpc_port) as later:
            assert later.wait_for(GOAWAY) == struct.pack(">II", LARGEST, NO_ERROR)
            later.send(PING, ACK, 0, later.wait_for(PING))
            later.wait_for_end()
        assert client.predict("echo", {"x": X})["y"].tolist() == X.tolist()


@pytest.mark.parametrize("cause", ["deadline", "reset", "disconnect"])
def test_an_abandoned_call_stops_its_model(serve, cause):
    server = serve(*model("slow"), "--drain_seconds=1000")
    with Wire(server.grpc_port) as wire:
        timeout = {"grpc-timeout": "100m"} if cause == "deadline" else {}
        stream = wire.write(wire.begin(timeout), framed(ENDLESS))
        wire.round_trip()
        if cause == "deadline":
            assert wire.answer(stream).code == DEADLINE_EXCEEDED
        if cause == "reset":
            wire.send(RST_STREAM, 0, stream, struct.pack(">I", CANCEL))
            server.wait_for_log("cancelled")
    # The exit waits for every call.
    assert ("DEADLINE_EXCEEDED" if cause == "deadline" else "CANCELLED") in server.stop()


# ---- Listening and draining ----


def test_a_drain_answers_calls_in_flight_and_those_on_their_way(serve):
    server = serve(*model("echo"))
    with Wire(server.grpc_port) as wire:
        begun = wire.write(wire.begin(), framed(ECHO)[:9], end=False)
        wire.round_trip()
        server.terminate()
        assert wire.wait_for(GOAWAY) == struct.pack(">II", LARGEST, NO_ERROR)
        ping = wire.wait_for(PING)
        on_its_way = wire.begin()
        wire.send(PING, ACK, 0, ping)
        assert wire.wait_for(GOAWAY) == struct.pack(">II", on_its_way, NO_ERROR)
        with pytest.raises(ConnectionRefusedError):
            Wire(server.grpc_port)
        assert y_of(wire.answer(wire.write(begun, framed(ECHO)[9:]))) == X.tolist()
        assert y_of(wire.answer(wire.write(on_its_way, framed(ECHO)))) == X.tolist()
        wire.wait_for_end()
    server.wait()


def test_a_call_that_outlasts_the_drain_is_unavailable(serve):
    server = serve(*model("slow"), "--drain_seconds=0")
    with Wire(server.grpc_port) as wire:
        stream = wire.write(wire.begin(), framed(ENDLESS))
        wire.round_trip()
        server.terminate()
        assert wire.answer(stream).code == UNAVAILABLE
    server.wait()


def test_a_port_in_use_is_named(request, small):
    softpod = request.config.getoption("--build") / "softpod"
    result = subprocess.run(
        [softpod, "serve", *model("echo"), f"--port={small.grpc_port}", "--rest_api_port=0"],
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
        check=False,
    )
    assert result.returncode != 0
    assert f"{HOST}:{small.grpc_port}: the port is in use" in result.stderr
