"""Starts `softpod serve` on free loopback ports, and talks REST to it."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

MODELS = Path(__file__).resolve().parents[1] / "data/serving"  # See make_serving.py there.
ALONE = MODELS.with_name("serving_alone")
HOST = "127.0.0.1"
HANG_SECONDS = 120
FREE_PORTS = ["--port=any", "--rest_api_port=any"]
SANITIZER_OPTIONS = {f"{tool}_OPTIONS": "exitcode=99" for tool in ("ASAN", "UBSAN", "LSAN", "TSAN")}
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "the condition") -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + HANG_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


def add_version(base: Path, version: int, source: Path | None = None) -> None:
    """Makes base/VERSION appear at once. By default it computes x / 2 + VERSION, for 1 to 4."""
    staged = base / f"staged-{version}"
    shutil.copytree(source or MODELS / "half_plus_n" / str(version), staged)
    staged.rename(base / str(version))


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Metrics:
    """A page of Prometheus's text format. A line that is not well formed is an error."""

    LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'

    def __init__(self, text: str) -> None:
        self.samples: list[tuple[str, dict[str, str], float]] = []
        for line in text.removesuffix("\n").split("\n"):
            if line.startswith(("# HELP ", "# TYPE ")):
                continue
            sample = re.fullmatch(rf"(\w+)\{{((?:{self.LABEL},?)*)\}} (?P<value>\S+)", line)
            assert sample, line
            labels = {k: json.loads(f'"{v}"') for k, v in re.findall(self.LABEL, sample[2])}
            self.samples.append((sample[1], labels, float(sample["value"])))

    def total(self, name: str, **labels: str) -> float:
        """The sum of the samples that have at least these labels."""
        return sum(v for n, has, v in self.samples if n == name and labels.items() <= has.items())


class Connection(http.client.HTTPConnection):
    """One keep-alive connection."""

    def __init__(self, port: int) -> None:
        super().__init__(HOST, port, timeout=HANG_SECONDS)

    def ask(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A body that is not text or bytes is sent as JSON."""
        if not isinstance(body, str | bytes | None):
            body = json.dumps(body)
        self.request(method, path, body.encode() if isinstance(body, str) else body, headers or {})
        response = self.getresponse()
        return Reply(response.status, response.headers, response.read())


class Server:
    """`softpod serve ARGS`. Leaving a `with` block stops it and demands a clean exit."""

    def __init__(self, build: Path, *args: object, ready: bool = True, **options: Any) -> None:
        """Waits for the ports and, if `ready`, for the models. Options go to Popen."""
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115 (`stop` closes it)
        self._final_log: str | None = None
        command = [str(build / "softpod"), "serve", *FREE_PORTS, *map(str, args)]
        options = {"env": os.environ | SANITIZER_OPTIONS} | options
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **options)
        try:
            self.rest_port = int(self.wait_for_log(r"REST\D*127\.0\.0\.1:(\d+)")[1])
            self.grpc_port = int(self.wait_for_log(r"gRPC\D*127\.0\.0\.1:(\d+)")[1])
            if ready:
                wait_until(lambda: self.get("/readyz").status == 200, "readiness")
        except BaseException as error:
            error.add_note(self.log)
            self.process.kill()
            self.process.wait()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log(self) -> str:
        """All that it has printed."""
        if self._final_log is not None:
            return self._final_log
        return Path(self._log.name).read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            assert found or not ended, f"exit status {self.process.returncode}:\n{self.log}"
            return found

        return wait_until(search, f"{pattern!r} in the log")

    def terminate(self) -> None:
        """Starts the drain. Call `wait` next."""
        self.process.send_signal(signal.SIGTERM)

    def wait(self, status: int = 0) -> str:
        """Waits for the exit, checks its status and that no sanitizer spoke, and gives the log."""
        if self._final_log is None:
            try:
                self.process.wait(HANG_SECONDS)
            finally:
                self.process.kill()
                self._final_log = self.log
                self._log.close()
            assert self.process.returncode == status, f"{self.process.returncode}:\n{self.log}"
            assert not SANITIZER_REPORT.search(self.log), self.log
        return self.log

    def stop(self) -> str:
        self.terminate()
        return self.wait()

    def connect(self) -> Connection:
        return Connection(self.rest_port)

    def ask(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """One request, on a connection of its own."""
        connection = self.connect()
        try:
            return connection.ask(method, path, body, headers)
        finally:
            connection.close()

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self.ask("GET", path, None, headers)

    def post(self, path: str, body: Any, headers: Mapping[str, str] | None = None) -> Reply:
        return self.ask("POST", path, body, headers)

    def predict(self, model: str, **body: Any) -> Any:
        """The JSON of a prediction that must succeed. `model` may end in /versions/N."""
        reply = self.post(f"/v1/models/{model}:predict", body)
        assert reply.status == 200, reply.body
        return reply.json

    def curl(self, path: str, body: Any = None, *flags: str) -> tuple[int, Any]:
        """The status and the JSON that the curl program gets. With a body, it posts."""
        command = ["curl", "--silent", "--show-error", "--noproxy", "*", *flags]
        command += ["--write-out", "\n%{http_code}", f"http://{HOST}:{self.rest_port}{path}"]
        command += [] if body is None else ["--data", "@-"]
        output = subprocess.check_output(
            command, input=json.dumps(body), encoding="utf-8", timeout=HANG_SECONDS
        )
        text, _, status = output.rpartition("\n")
        return int(status), json.loads(text)

    def metrics(self) -> Metrics:
        return Metrics(self.get("/metrics").body.decode())

    def states(self, model: str) -> dict[int, str]:
        """Each version's state, such as AVAILABLE."""
        versions = self.get(f"/v1/models/{model}").json.get("model_version_status", [])
        return {int(version["version"]): version["state"] for version in versions}

    def wait_for_version(self, model: str, version: int, state: str = "AVAILABLE") -> None:
        wait_until(lambda: self.states(model).get(version) == state, f"version {version} {state}")
