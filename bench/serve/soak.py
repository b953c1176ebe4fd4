"""Hold 64 busy connections to `softpod serve` through three version swaps. See docs/serving.md.

Version N of the model computes x / 2 + N, so each answer shows which version gave it. The exit
status is 1 if a request fails, an answer is wrong or stale, memory grows or a sanitizer reports.
Other flags go to the server.
"""

import argparse
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from serve_grpc import Client, example, predict_request, to_array
from serve_support import HANG_SECONDS, Server, add_version, wait_until

MODEL = "half_plus_n"
VERSIONS = (1, 2, 3, 4)
MOST_ROWS = 4
SAMPLE_SECONDS = 0.1
MOST_GROWTH_KIB = 1024

# The y for each x, and the version that the reply names, if it names one.
Answer = tuple[list[float], int | None]
Method = Callable[[list[float]], Answer]


def class_y(scores: list[tuple[str, float]]) -> float:
    y = scores[0][1]
    assert scores == [("y", y), ("minus_y", -y)], scores
    return y


class RestCaller:
    def __init__(self, server: Server) -> None:
        self.connection = server.connect()
        self.connection.connect()
        self.connection.auto_open = False  # A dropped connection is a failure.
        self.methods: list[Method] = [self.rows, self.columns, self.classify, self.regress]
        self.close: Callable[[], None] = self.connection.close

    def post(self, verb: str, **body: Any) -> Any:
        reply = self.connection.ask("POST", f"/v1/models/{MODEL}:{verb}", body)
        assert reply.status == 200, f"{reply.status} {reply.body!r}"
        return reply.json

    def results(self, verb: str, xs: list[float]) -> Any:
        return self.post(verb, signature_name=verb, examples=[{"x": x} for x in xs])["results"]

    def rows(self, xs: list[float]) -> Answer:
        return self.post("predict", instances=xs)["predictions"], None

    def columns(self, xs: list[float]) -> Answer:
        return self.post("predict", inputs={"x": xs})["outputs"], None

    def classify(self, xs: list[float]) -> Answer:
        return [class_y(list(map(tuple, row))) for row in self.results("classify", xs)], None

    def regress(self, xs: list[float]) -> Answer:
        return self.results("regress", xs), None


class GrpcCaller:
    def __init__(self, server: Server) -> None:
        self.client = Client(server.grpc_port, enable_retries=0)
        self.methods: list[Method] = [self.predict, self.predict, self.classify, self.regress]
        self.close: Callable[[], None] = self.client.channel.close

    def predict(self, xs: list[float]) -> Answer:
        request = predict_request(MODEL, {"x": np.array(xs, np.float32)})
        reply = self.client.prediction.Predict(request, HANG_SECONDS)
        return to_array(reply.outputs["y"]).tolist(), reply.model_spec.version.value

    def classify(self, xs: list[float]) -> Answer:
        reply = self.client.classify(MODEL, [example(x=x) for x in xs], signature_name="classify")
        rows = [[(c.label, c.score) for c in row.classes] for row in reply.result.classifications]
        return list(map(class_y, rows)), reply.model_spec.version.value

    def regress(self, xs: list[float]) -> Answer:
        reply = self.client.regress(MODEL, [example(x=x) for x in xs], signature_name="regress")
        return [row.value for row in reply.result.regressions], reply.model_spec.version.value


def version_that_gave(xs: list[float], answer: Answer, oldest: int, newest: int) -> int:
    ys, named = answer
    for version in range(oldest, newest + 1):
        if ys == [x / 2 + version for x in xs] and named in (None, version):
            return version
    raise AssertionError(f"{xs} gave {answer} while versions {oldest} to {newest} could serve")


@dataclass
class Load:
    """What the callers share."""

    newest: int = VERSIONS[0]  # In the model's folder.
    oldest: int = VERSIONS[0]  # Once a version has answered, no later request may go further back.
    lock: threading.Lock = field(default_factory=threading.Lock)
    over: threading.Event = field(default_factory=threading.Event)
    failures: list[str] = field(default_factory=list)
    answers: dict[tuple[int, int], int] = field(default_factory=dict)  # By connection and version.

    def keep_calling(self, index: int, caller: RestCaller | GrpcCaller) -> None:
        rng = random.Random(index)
        try:
            while not self.over.is_set():
                xs = [rng.randrange(-4096, 4096) + 0.5 for _ in range(rng.randint(1, MOST_ROWS))]
                oldest = self.oldest
                answer = rng.choice(caller.methods)(xs)
                with self.lock:
                    version = version_that_gave(xs, answer, oldest, self.newest)
                    self.oldest = max(self.oldest, version)
                    self.answers[index, version] = self.answers.get((index, version), 0) + 1
        except Exception as error:
            self.failures.append(f"{type(caller).__name__} {index}: {error!r}")
        finally:
            caller.close()


def resident_kib(server: Server) -> int:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


def hold(server: Server, load: Load, connections: int, until: float) -> int:
    """Waits for the newest version to answer on every connection, and for `until`.

    Returns the median resident memory over the last half of that time, when the swap is over.
    """

    def all_swapped() -> bool:
        return all((index, load.newest) in load.answers for index in range(connections))

    wait_until(lambda: load.failures or all_swapped(), f"answers from version {load.newest}")
    samples = [resident_kib(server)]
    while time.monotonic() < until and not load.failures:
        time.sleep(SAMPLE_SECONDS)
        samples.append(resident_kib(server))
    return statistics.median_low(samples[len(samples) // 2 :])


def soak(build: Path, seconds: float, connections: int, flags: list[str]) -> tuple[Load, list[int]]:
    """Also returns the server's resident KiB under each version."""
    load, memory = Load(), []
    with tempfile.TemporaryDirectory() as base:
        add_version(Path(base), VERSIONS[0])
        model = f"--model_name={MODEL}", f"--model_base_path={base}"
        with Server(build, *model, "--file_system_poll_wait_seconds=1", *flags) as server:
            callers = [
                GrpcCaller(server) if i % 2 else RestCaller(server) for i in range(connections)
            ]
            threads = [
                threading.Thread(target=load.keep_calling, args=c) for c in enumerate(callers)
            ]
            for thread in threads:
                thread.start()
            start = time.monotonic()
            try:
                for phase, version in enumerate(VERSIONS, 1):
                    if version > load.newest:
                        load.newest = version
                        add_version(Path(base), version)
                    until = start + seconds * phase / len(VERSIONS)
                    memory.append(hold(server, load, connections, until))
            finally:
                load.over.set()
                for thread in threads:
                    thread.join()
    return load, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, default=Path("build"), help="such as build/tsan")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--connections", type=int, default=64, help="half are REST, half gRPC")
    options, flags = parser.parse_known_args()
    load, memory = soak(options.build, options.seconds, options.connections, flags)

    print("version  REST answers  gRPC answers  resident KiB")
    for version, kib in zip(VERSIONS, memory, strict=True):
        counts = [load.answers.get((index, version), 0) for index in range(options.connections)]
        print(f"{version:7}  {sum(counts[::2]):12}  {sum(counts[1::2]):12}  {kib:12}")
    print(f"{len(load.failures)} failed or wrong", *load.failures, sep="\n")

    # The first swap is the first time that two versions are loaded at once.
    growth = memory[-1] - memory[1]
    sanitized = re.search(
        r"SOFTPOD_SANITIZE:\w+=\w", (options.build / "CMakeCache.txt").read_text()
    )
    verdict = "flat" if growth <= MOST_GROWTH_KIB else "growing"
    verdict = "not judged, since a sanitizer holds memory of its own" if sanitized else verdict
    print(f"memory since the first swap: {growth:+} KiB, {verdict}")
    sys.exit(bool(load.failures) or verdict == "growing")


if __name__ == "__main__":
    main()
