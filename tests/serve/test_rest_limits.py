"""No client can take more than its share of memory, connections or time."""

import contextlib
import gzip
import os
import resource
import select
import socket

import pytest

from serve_socket import PREDICT, Wire, chunk, head, post
from serve_support import MODELS, wait_until

FOR_EVER = {"inputs": [2**31 - 1]}
HEALTH = head("/healthz", verb="GET")


@pytest.fixture
def start(serve):
    return lambda model, *flags, **options: serve(
        "--model_name=m", f"--model_base_path={MODELS / model}", *flags, **options
    )


def use_one_cpu():
    """So that the server has one network thread."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def padded(size):
    return b'{"inputs": 1}'.ljust(size)


def is_readable(wire, seconds=0):
    return bool(select.select([wire.socket], [], [], seconds)[0])


def assert_refused(wire, status, flag):
    reply = wire.reply()
    assert reply.status == status and flag in reply.json["error"]
    assert reply.headers["Connection"] == "close"


def test_a_body_is_bounded_however_it_comes(start):
    server = start("echo", "--max_body_bytes=100000")
    assert server.post(PREDICT, padded(100_000)).status == 200
    zipped = {"Content-Encoding": "gzip"}
    assert server.post(PREDICT, gzip.compress(padded(100_000)), zipped).status == 200
    chunked = head(PREDICT, "Transfer-Encoding: chunked")
    for request in [
        head(PREDICT, "Content-Length: 100001"),
        head(PREDICT, "Content-Length: 100001", "Expect: 100-continue"),
        post(padded(20_000_000)),  # The client reads nothing until it has sent it all.
        chunked + chunk(padded(100_000)) + chunk(b" "),
        post(gzip.compress(padded(100_001)), "Content-Encoding: gzip"),
    ]:
        with Wire(server.rest_port, request) as wire:
            assert_refused(wire, 413, "--max_body_bytes")


def test_unfinished_bodies_share_a_budget_and_give_it_back(start):
    server = start("echo", "--max_buffered_bytes=100000")
    # Of two that cannot both fit, at least one is refused.
    unfinished = head(PREDICT, "Transfer-Encoding: chunked") + chunk(padded(60_000))
    with Wire(server.rest_port, unfinished) as one, Wire(server.rest_port, unfinished) as other:
        refused = wait_until(lambda: next(filter(is_readable, (one, other)), None))
        assert_refused(refused, 503, "--max_buffered_bytes")
        assert server.predict("m", inputs=1) == {"outputs": 1}
    wait_until(lambda: server.post(PREDICT, padded(100_000)).status == 200, "the whole budget")


@contextlib.contextmanager
def unread_answer(start, *flags):
    """A server whose budget is all but spent on an answer that is more than the sockets hold."""
    size = 12_000_000
    server = start("echo", f"--max_buffered_bytes={size + 1000}", *flags)
    request = post({"signature_name": "string", "inputs": "x" * size})
    with Wire(server.rest_port, request, receive_buffer=4096) as wire:
        assert wire.reply(has_body=False).status == 200
        yield server


def test_an_unread_answer_counts_against_the_budget(start):
    with unread_answer(start) as server:
        assert server.post(PREDICT, padded(5000)).status == 503
        assert server.get("/healthz").status == server.get("/metrics").status == 200
    wait_until(lambda: server.post(PREDICT, padded(5000)).status == 200, "the budget")


def test_a_client_that_never_reads_times_out(start):
    with unread_answer(start, "--client_timeout_ms=1000") as server:
        wait_until(lambda: server.post(PREDICT, padded(5000)).status == 200, "the timeout")


def test_a_client_that_never_reads_does_not_outlast_the_drain(start):
    with unread_answer(start, "--drain_seconds=0", "--client_timeout_ms=999999") as server:
        server.stop()


def open_until_refused(server, stack):
    wires = []
    while True:
        wire = stack.enter_context(Wire(server.rest_port, HEALTH))
        reply = wire.reply()
        if reply.status != 200:
            assert reply.status == 503 and "--max_connections" in reply.json["error"]
            return wires
        wires.append(wire)


def test_a_connection_too_many_gets_503_and_the_others_go_on(start):
    server = start("echo", "--max_connections=5")
    with contextlib.ExitStack() as stack:
        wires = []
        # The harness's own connections may not have been closed yet.
        wait_until(lambda: wires.extend(open_until_refused(server, stack)) or len(wires) >= 5)
        assert len(wires) == 5
        assert server.post(PREDICT, padded(1_000_000)).status == 503
        wires[0].send(post({"inputs": 1}))
        assert wires[0].reply().status == 200
    wait_until(lambda: server.get("/healthz").status == 200, "a free connection")


def test_few_file_descriptors_also_give_503(start):
    def limit_files():
        use_one_cpu()
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    server = start("echo", preexec_fn=limit_files)
    with contextlib.ExitStack() as stack:
        assert open_until_refused(server, stack)
        for _ in range(300):
            assert stack.enter_context(Wire(server.rest_port, HEALTH)).reply().status in (200, 503)


def test_silent_and_trickling_clients_time_out(start):
    server = start("echo", "--client_timeout_ms=600")
    beginnings = {
        "idle": b"",
        "line": b"POST /",
        "headers": HEALTH[:-2] + b"X: ",
        "body": head(PREDICT, "Content-Length: 1000000"),
    }
    with contextlib.ExitStack() as stack:
        wires = {
            key: stack.enter_context(Wire(server.rest_port, b)) for key, b in beginnings.items()
        }
        trickling = [wires["line"], wires["headers"], wires["body"]]
        while trickling := [wire for wire in trickling if not is_readable(wire, 0.01)]:
            for wire in trickling:
                with contextlib.suppress(ConnectionError):
                    wire.send(b"x")
        assert wires["idle"].rest() == b""
        assert_refused(wires["headers"], 408, "--client_timeout_ms")
        assert_refused(wires["body"], 408, "--client_timeout_ms")


def test_a_request_that_its_client_abandons_is_dropped_without_a_timeout(start):
    server = start("echo", "--client_timeout_ms=999999")
    for size in 3, 40, -1:
        with Wire(server.rest_port) as wire:
            # Corked, the last bytes and the end of the input arrive together.
            wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            wire.send(post({"inputs": 1})[:size])
            wire.socket.shutdown(socket.SHUT_WR)
            assert wire.rest() == b""


def test_a_call_ends_at_its_deadline_which_no_client_timeout_shortens(start):
    server = start("slow", "--rest_api_timeout_in_ms=1000", "--client_timeout_ms=500")
    assert server.post(PREDICT, FOR_EVER).status == 504


def test_a_slow_call_blocks_no_network_thread_and_ends_with_its_client(start):
    server = start("slow", "--rest_api_timeout_in_ms=0", preexec_fn=use_one_cpu)
    for _ in range(50):  # So far the model seems quick.
        server.predict("m", inputs=[0])
    with Wire(server.rest_port, post(FOR_EVER)) as wire:
        for _ in range(20):
            assert server.get("/healthz").status == 200
        assert not is_readable(wire)
    server.wait_for_log("CANCELLED")


def test_draining_answers_what_has_begun_and_accepts_no_more(start):
    server = start("slow")
    upload, probe = post({"inputs": [3]}), head("/readyz", verb="GET")
    with (
        Wire(server.rest_port) as idle,
        Wire(server.rest_port, upload[:-1]) as uploading,
        Wire(server.rest_port, probe[:-1]) as probing,
        Wire(server.rest_port, post({"inputs": [1000]})) as running,
    ):
        server.terminate()
        assert idle.rest() == b""
        with pytest.raises(ConnectionRefusedError):
            server.get("/healthz")
        probing.send(probe[-1:])
        assert probing.reply().status == 503
        uploading.send(upload[-1:])
        reply = uploading.reply()
        assert (reply.json, reply.headers["Connection"]) == ({"outputs": [3]}, "close")
        assert running.reply().json == {"outputs": [1000]}
        server.wait()


def test_what_outlasts_the_drain_gets_503(start):
    server = start("slow", "--drain_seconds=0", "--rest_api_timeout_in_ms=0")
    with (
        Wire(server.rest_port, post(FOR_EVER)) as running,
        Wire(server.rest_port, post(FOR_EVER)[:-1]) as uploading,
    ):
        server.terminate()
        for wire in running, uploading:
            reply = wire.reply()
            assert (reply.status, reply.json) == (503, {"error": "The server is shutting down"})
        server.wait()
