"""Time `softpod serve` beside its two ceilings, in interleaved rounds. See docs/serving.md.

bert: the benchmark's BERT through each front, beside `softpod bench`.
half-plus-two: REST requests a second under wrk, beside a bare libmicrohttpd echo.
"""

import argparse
import json
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from measure import prepare
from numpy.typing import NDArray

from serve_grpc import Client, predict_request
from serve_support import HANG_SECONDS, HOST, MODELS, Server

T = TypeVar("T")
Span = tuple[float, float]  # When a call began, and how long it took, in seconds.

PREDICT_PATH = "/v1/models/model:predict"
TINY_REQUEST = '{"instances": [1.0, 2.0, 5.0]}'
WRK_CONNECTIONS = 64


def take_turns(contestants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Every other round runs backwards, so that a drift in the machine's speed favours nobody."""
    results: dict[str, list[T]] = {name: [] for name in contestants}
    for turn in range(rounds):
        for name in list(contestants)[:: -1 if turn % 2 else 1]:
            results[name].append(contestants[name]())
    return results


def summary(values: list[float], style: str) -> str:
    low, median, high = np.percentile(values, [25, 50, 75])
    return f"{median:{style}} ({low:{style}} to {high:{style}})"


@dataclass
class Timing:
    rate: float
    median_ms: float
    off_core_ms: float = 0  # A call's mean time outside its TPU core.


def time_bench(build: Path, folder: Path, callers: int, count: int) -> Timing:
    args = json.loads((folder / "program.json").read_text())["args"]
    flags = ["--json", f"--callers={callers}", f"--steps={count}", "--warmup=2"]
    figures = json.loads(
        subprocess.check_output([build / "softpod", "bench", *args, *flags], cwd=folder)
    )
    return Timing(figures["steps_per_second"], figures["latency_ms"]["p50"])


def h2load(url: str, body: bytes, flags: list[str], callers: int, count: int) -> list[Span]:
    with tempfile.TemporaryDirectory() as scratch:
        data, log = Path(scratch, "body"), Path(scratch, "log")
        data.write_bytes(body)
        load = [f"-c{callers}", f"-n{count}", f"--data={data}", f"--log-file={log}"]
        subprocess.check_output(["h2load", *load, *flags, url])
        rows = [list(map(int, line.split())) for line in log.read_text().splitlines()]
    assert [status for _, status, _ in rows] == [200] * count
    return [(start * 1e-6, took * 1e-6) for start, _, took in rows]


def python_client(server: Server, request: Any, callers: int, count: int) -> list[Span]:
    def repeat(_: int) -> list[Span]:
        spans = []
        with Client(server.grpc_port) as client:
            client.status("model")  # Connects.
            for _ in range(count // callers):
                start = time.perf_counter()
                client.prediction.Predict(request, HANG_SECONDS)
                spans.append((start, time.perf_counter() - start))
        return spans

    with ThreadPoolExecutor(callers) as threads:
        return [span for spans in threads.map(repeat, range(callers)) for span in spans]


def clients(server: Server, x: NDArray[Any]) -> dict[str, Callable[[int, int], list[Span]]]:
    request = predict_request("model", {"x": x})
    framed = struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString()
    grpc_url = f"http://{HOST}:{server.grpc_port}/tensorflow.serving.PredictionService/Predict"
    rest_url = f"http://{HOST}:{server.rest_port}{PREDICT_PATH}"
    return {
        "gRPC": partial(h2load, grpc_url, framed, ["-Hcontent-type: application/grpc"]),
        "gRPC, Python": partial(python_client, server, request),
        "REST": partial(h2load, rest_url, json.dumps({"inputs": x.tolist()}).encode(), ["--h1"]),
    }


def busy_seconds(server: Server) -> float:
    pattern = rb"^softpod_core_busy_seconds_total\S* (\S+)"
    return sum(map(float, re.findall(pattern, server.get("/metrics").body, re.MULTILINE)))


def time_client(server: Server, run: Callable[[], list[Span]]) -> Timing:
    busy_before = busy_seconds(server)
    starts, latencies = np.array(run()).T
    assert "failed" not in server.log, server.log  # To h2load, every gRPC reply is a success.
    off_core = latencies.sum() - (busy_seconds(server) - busy_before)
    rate = len(starts) / ((starts + latencies).max() - starts.min())
    return Timing(rate, 1000 * np.median(latencies), 1000 * off_core / len(starts))


def check_bert(server: Server, folder: Path, x: NDArray[Any]) -> None:
    """The model answers with the sum of all its results so far."""
    with Client(server.grpc_port) as client, np.load(folder / "expect.npz") as expected:
        first = client.predict("model", {"x": x})["result"]
        np.testing.assert_allclose(first, expected["1"], atol=1e-3)
        second = server.predict("model", inputs=x.tolist())["outputs"]
        np.testing.assert_allclose(second, expected["2"], atol=1e-3)


def report_bert(callers: int, results: dict[str, list[Timing]]) -> None:
    print(f"\nBERT, {callers} at a time: medians, with quartiles")
    for name, timings in results.items():
        line = f"{name:14} {summary([t.rate for t in timings], '.2f')} requests/s"
        line += f", {summary([t.median_ms for t in timings], '.2f')} ms"
        if name != "softpod bench":
            pairs = list(zip(timings, results["softpod bench"], strict=True))
            line += f"\n{'':14} {summary([a.rate / b.rate for a, b in pairs], '.1%')} of its rate"
            line += f", {summary([a.median_ms - b.median_ms for a, b in pairs], '+.2f')} ms"
            if callers == 1:
                line += (
                    f"\n{'':14} {summary([t.off_core_ms for t in timings], '.2f')} ms off the core"
                )
        print(line)


def bert(options: argparse.Namespace) -> None:
    folder = prepare("serve-bert", options.cache.resolve(), sys.executable)
    with np.load(folder / "batch.npz") as batch:
        x = batch["x"]
    with Server(options.build, folder / "model", "--model_name=model") as server:
        check_bert(server, folder, x)
        for callers in options.callers:
            count = callers * -(-options.requests // callers)
            contestants = {
                "softpod bench": partial(time_bench, options.build, folder, callers, count)
            }
            for name, client in clients(server, x).items():
                contestants[name] = partial(time_client, server, partial(client, callers, count))
            report_bert(callers, take_turns(contestants, options.rounds))


def wrk(port: int, script: Path, seconds: int) -> float:
    flags = ["-t1", f"-c{WRK_CONNECTIONS}", f"-d{seconds}", f"-s{script}"]
    output = subprocess.check_output(
        ["wrk", *flags, f"http://{HOST}:{port}{PREDICT_PATH}"], text=True
    )
    if re.search("Non-2xx|Socket errors", output):
        sys.exit(output)
    return float(output.partition("Requests/sec:")[2].split()[0])


def half_plus_two(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        script = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "post.lua"
        script.write_text(f"wrk.method = 'POST'\nwrk.body = '{TINY_REQUEST}'\n")
        server = stack.enter_context(Server(options.build, options.tiny, "--model_name=model"))
        assert server.post(PREDICT_PATH, TINY_REQUEST).json == {"predictions": [2.5, 3.0, 4.5]}
        # It prints its port, and ends when its input does.
        echo = stack.enter_context(
            subprocess.Popen(
                options.build / "bench_echo", stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        assert echo.stdout
        ports = {"softpod serve": server.rest_port, "bare echo": int(echo.stdout.readline())}
        contestants = {
            name: partial(wrk, port, script, options.seconds) for name, port in ports.items()
        }
        rates = take_turns(contestants, options.rounds)
    print(f"\nhalf-plus-two, {WRK_CONNECTIONS} connections: medians, with quartiles")
    for name, each in rates.items():
        print(f"{name:14} {summary(each, ',.0f')} requests/s")
    print(f"{'ratio':14} {summary([a / b for a, b in zip(*rates.values(), strict=True)], '.2f')}")


WORKLOADS = {"bert": bert, "half-plus-two": half_plus_two}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default="build")
    parser.add_argument("--cache", type=Path, default="build/bench-cache")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=int, default=1, help="of each turn under wrk")
    parser.add_argument("--requests", type=int, default=16, help="of each turn with BERT")
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 4], help="for BERT")
    parser.add_argument("--tiny", default=MODELS / "half_plus_n/2", help="another half-plus-two")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    for name in options.workloads or WORKLOADS:
        WORKLOADS[name](options)


if __name__ == "__main__":
    main()
