"""Processes that answer requests, and that cannot keep gpu-check waiting beyond a deadline."""

import contextlib
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_running: set["Child"] = set()


class NoAnswer(Exception):
    """A child has ended, or has run out of time."""


class Child:
    def __init__(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> None:
        self._log, self._heard = tempfile.TemporaryFile(), 0  # noqa: SIM115 - stop() closes it.
        self._process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **env},
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        _running.add(self)

    def said(self) -> str:
        """Its standard error since the last call."""
        log = self._log.fileno()
        text = os.pread(log, os.fstat(log).st_size - self._heard, self._heard)
        self._heard += len(text)
        return text.decode(errors="replace")

    def ask(self, request: bytes, deadline: float) -> bytes:
        """One line. Deadlines are by time.monotonic."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with contextlib.suppress(BrokenPipeError):
            requests.write(request)
        start, line = time.monotonic(), b""
        while not line.endswith(b"\n"):
            if not select.select([replies], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise NoAnswer(f"no answer in {time.monotonic() - start:.0f} s: {self.said()}")
            if not (more := replies.read(1 << 20)):
                raise NoAnswer(f"exit status {self.wait(deadline + 1)}: {self.said()}")
            line += more
        return line

    def wait(self, deadline: float) -> int:
        start = time.monotonic()
        try:
            return self._process.wait(max(deadline - start, 0))
        except subprocess.TimeoutExpired:
            waited = time.monotonic() - start
            raise NoAnswer(f"no end in {waited:.0f} s: {self.said()}") from None

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in a driver.
            self._process.wait(2)
        for file in (self._log, self._process.stdin, self._process.stdout):
            if file:
                file.close()
        _running.discard(self)


def kill_all() -> None:
    for child in list(_running):
        child._process.kill()
