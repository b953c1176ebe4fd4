"""A bare HTTP/2 client, for what gRPC's own client will not send or does not show."""

import ctypes
import socket
import struct
from dataclasses import dataclass, field
from typing import Self

from serve_support import HANG_SECONDS, HOST

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
NO_ERROR, CANCEL = 0, 8
MAX_CONCURRENT_STREAMS, INITIAL_WINDOW_SIZE = 3, 4
LARGEST = 2**31 - 1  # Of windows and of streams' numbers.
PREDICT = "/tensorflow.serving.PredictionService/Predict"

nghttp2 = ctypes.CDLL("libnghttp2.so.14")


class HeaderField(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("value", ctypes.c_char_p),
        ("sizes_and_flags", ctypes.c_size_t * 3),
    )


def framed(message: bytes, compressed: int = 0) -> bytes:
    return struct.pack(">BI", compressed, len(message)) + message


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def header_block(changes: dict[str, str] | None = None) -> bytes:
    """The headers of a call of Predict, as HPACK's literals."""
    fields = {":method": "POST", ":scheme": "http", ":path": PREDICT, ":authority": HOST}
    fields |= {"content-type": "application/grpc", "te": "trailers"} | (changes or {})
    return b"".join(
        bytes([0, len(name), *name.encode(), len(value), *value.encode()])
        for name, value in fields.items()
    )


@dataclass
class Answer:
    headers: dict[str, str] = field(default_factory=dict)  # With the trailers.
    body: bytes = b""
    reset: int | None = None

    @property
    def code(self) -> int:
        assert "grpc-status" in self.headers, self
        return int(self.headers["grpc-status"])

    @property
    def has_ended(self) -> bool:
        return "grpc-status" in self.headers or self.reset is not None


class Wire:
    """It sends only what it is told to, even by way of acknowledgement."""

    def __init__(self, port: int, window: int = LARGEST) -> None:
        self.socket = socket.create_connection((HOST, port), HANG_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.inflater = ctypes.c_void_p()
        assert nghttp2.nghttp2_hd_inflate_new(ctypes.byref(self.inflater)) == 0
        self.answers: dict[int, Answer] = {}
        self.next_stream = 1
        self.socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
            + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", LARGEST - 65535))
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        self.socket.close()
        nghttp2.nghttp2_hd_inflate_del(self.inflater)

    def send(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        self.socket.sendall(frame(kind, flags, stream, payload))

    def begin(self, headers: dict[str, str] | None = None) -> int:
        stream, self.next_stream = self.next_stream, self.next_stream + 2
        self.answers[stream] = Answer()
        self.send(HEADERS, END_HEADERS, stream, header_block(headers))
        return stream

    def write(self, stream: int, body: bytes, *, end: bool = True, piece: int = 16384) -> int:
        for start in range(0, len(body), piece):
            self.send(DATA, 0, stream, body[start : start + piece])
        if end:
            self.send(DATA, END_STREAM, stream)
        return stream

    def decode(self, block: bytes) -> dict[str, str]:
        fields, item, flags = {}, HeaderField(), ctypes.c_int()
        while block:
            outputs = ctypes.byref(item), ctypes.byref(flags)
            size = ctypes.c_size_t(len(block))
            used = nghttp2.nghttp2_hd_inflate_hd2(self.inflater, *outputs, block, size, 1)
            assert used > 0
            fields[item.name.decode()] = item.value.decode()
            block = block[used:]
        nghttp2.nghttp2_hd_inflate_end_headers(self.inflater)
        return fields

    def receive(self) -> tuple[int, bytes] | None:
        """The next frame's type and payload, or None at the end of the connection."""
        head = self.file.read(9)
        if len(head) < 9:
            return None
        kind, _, stream = struct.unpack(">BBI", head[3:])
        payload = self.file.read(int.from_bytes(head[:3]))
        if kind == HEADERS:
            self.answers[stream].headers |= self.decode(payload)
        elif kind == DATA:
            self.answers[stream].body += payload
        elif kind == RST_STREAM:
            self.answers[stream].reset = int.from_bytes(payload)
        return kind, payload

    def wait_for(self, kind: int) -> bytes:
        while received := self.receive():
            if received[0] == kind:
                return received[1]
        raise EOFError

    def wait_for_end(self) -> None:
        while self.receive():
            pass

    def round_trip(self) -> None:
        """Returns when the server has read all that was sent."""
        self.send(PING, 0, 0, b"are you?")
        assert self.wait_for(PING) == b"are you?"

    def answer(self, stream: int) -> Answer:
        while not self.answers[stream].has_ended:
            assert self.receive(), "the connection ended"
        return self.answers[stream]

    def call(self, body: bytes, headers: dict[str, str] | None = None) -> Answer:
        return self.answer(self.write(self.begin(headers), body))
