"""HTTP byte by byte, for what a well-behaved client library would never send."""

import http.client
import json
import socket
from typing import Any, Self

from serve_support import HANG_SECONDS, HOST, Reply

PREDICT = "/v1/models/m:predict"


def head(path: str, *headers: str, verb: str = "POST", version: str = "1.1") -> bytes:
    return "\r\n".join([f"{verb} {path} HTTP/{version}", "Host: test", *headers, "", ""]).encode()


def post(body: Any, *headers: str, path: str = PREDICT, version: str = "1.1") -> bytes:
    """A body that is not bytes is sent as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(path, f"Content-Length: {len(data)}", *headers, version=version) + data


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class Wire:
    """A connection to a server on this machine."""

    def __init__(self, port: int, first: bytes = b"", receive_buffer: int = 0) -> None:
        self.socket = socket.socket()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(HANG_SECONDS)
        self.socket.connect((HOST, port))
        self.input = self.socket.makefile("rb")
        self.send(first)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def reply(self, has_body: bool = True) -> Reply:
        status = int(self.input.readline().split()[1])
        headers = http.client.parse_headers(self.input)
        size = int(headers.get("Content-Length", 0)) if has_body else 0
        return Reply(status, headers, self.input.read(size))

    def rest(self) -> bytes:
        """All that comes until the server closes the connection."""
        return self.input.read()
