"""Time softpod and its peers on the same mathematics. See README.md."""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import table
from contestants import HERE, LAST_TOLERANCE, Contestant, Failure, Peer, Softpod, error
from settings import AVX2_CAP, MODULES, settings
from table import Cell, Result
from workloads import WORKLOADS

NAMES = [*WORKLOADS, "cold-start"]
CPUS = len(os.sched_getaffinity(0))


def locate(program: str) -> str:
    """Links are kept, since a virtual environment's Python is one."""
    return str(Path(shutil.which(program) or program).absolute())


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((x.partition(":")[2].strip() for x in lines if x.startswith("model name")), "")


def cap_to_avx2() -> None:
    """For every process that this one starts. Other XLA flags stay."""
    flags = f"{os.getenv('XLA_FLAGS', '')} {AVX2_CAP['XLA_FLAGS']}".strip()
    os.environ.update(AVX2_CAP, XLA_FLAGS=flags)


def has_modules(python: str, modules: list[str]) -> bool:
    probe = f"import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, {modules})))"
    return (
        bool(shutil.which(python))
        and subprocess.run([python, "-c", probe], check=False).returncode == 0
    )


def fma_peak(scratch: Path) -> dict[str, float]:
    """Empty where peak.c does not build or run."""
    try:
        subprocess.run(
            ["cc", "-O2", "-pthread", HERE / "peak.c", "-o", scratch / "peak"], check=True
        )
        return dict(json.loads(subprocess.check_output([scratch / "peak"])))
    except (OSError, subprocess.CalledProcessError):
        return {}


def prepare(name: str, cache: Path, tf: str | None) -> Path:
    """The workload's folder, built if the cache lacks it or the scripts have changed."""
    sources = ("workloads", "ops_tf", "ops_onnx", "tpu_programs", "prepare")
    stamp = hashlib.sha256(b"".join((HERE / f"{s}.py").read_bytes() for s in sources)).hexdigest()[
        :8
    ]
    folder = cache / f"{name}-{stamp}"
    if not (folder / "program.json").exists():
        if not tf:
            sys.exit(f"{name} is not in the cache, and building it needs TensorFlow: see --tf")
        print(f"building {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(
            [tf, HERE / "prepare.py", name], cwd=folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)
    with np.load(folder / "expect.npz") as answers:
        for rung in WORKLOADS[name].rungs:
            if not error(answers[str(rung // 2)], answers[str(rung)]) > 2 * LAST_TOLERANCE:
                sys.exit(
                    f"{name} changes too little by step {rung} to show that the steps were run"
                )
    return folder


def attempt(contestant: Contestant, action: Callable[[], None], timeout: int) -> None:
    def expire(*_: object) -> None:
        raise Failure(f"no answer in {timeout} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(timeout)
    try:
        action()
    except Failure as why:
        contestant.failure = str(why)
        contestant.stop()
    finally:
        signal.alarm(0)


def race(field: list[Contestant], cold: bool, options: argparse.Namespace) -> None:
    """Take turns, one process at a time. A peer far behind the best peer runs only two rounds."""
    try:
        for group in [] if cold else [field[i : i + CPUS] for i in range(0, len(field), CPUS)]:
            for c in group:
                c.start()
            for c in group:
                attempt(c, c.ready, options.timeout)
        for turn in range(options.rounds):
            best = min(
                (c.ms for c in field if isinstance(c, Peer) and c.samples and not c.failure),
                default=0,
            )
            for c in field:
                if not c.failure and not (turn > 1 and isinstance(c, Peer) and c.ms > 2 * best):
                    attempt(
                        c, c.cold if cold else partial(c.round, options.seconds), options.timeout
                    )
    finally:
        for c in field:
            c.stop()


def measure(
    name: str, pythons: dict[str, str], scratch: Path, options: argparse.Namespace
) -> Result:
    cold = name == "cold-start"
    base = "serve-bert" if cold else name
    work, folder = WORKLOADS[base], prepare(base, options.cache.resolve(), pythons.get("tf"))
    program = json.loads((folder / "program.json").read_text())
    field: list[Contestant] = []
    cells: dict[str, Cell] = {}
    for column, setting, mode, env in settings(work, cold, options.avx2):
        family = column.split("-")[0]
        if family not in options.peers:
            continue
        cells[column] = {"missing": True}
        if family in pythons:
            if family == "ort" and not (folder / "model.onnx").exists():
                subprocess.run(
                    [pythons["ort"], HERE / "ops_onnx.py", base], cwd=folder, check=False
                )
            command = [pythons[family], str(HERE / f"peer_{family}.py"), base, mode]
            field.append(
                Peer(column, setting, command, env, work, folder, scratch / f"{len(field)}.npz")
            )
    if options.softpod:
        command = [options.softpod, "run", *program["args"], *shlex.split(options.extra)]
        field.append(
            Softpod("softpod", options.extra, command, {}, work, folder, scratch / "softpod.npz")
        )
    race(field, cold, options)

    tried: list[Cell] = [
        {"column": c.column, "setting": c.setting, "version": c.version, "errors": c.errors}
        | ({"failure": c.failure} if c.failure else {"ms": c.ms, "rounds": c.samples})
        | ({"rss_mb": c.rss_mb} if cold and not c.failure else {})
        for c in field
    ]
    for entry in sorted(tried, key=lambda entry: -entry.get("ms", np.inf)):
        cells[entry["column"]] = entry
    return {"flops": 0 if cold else program["flops"], "best": cells, "tried": tried}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument(
        "--softpod", metavar="BIN", help="the binary under test; default: peers only"
    )
    parser.add_argument(
        "--with", dest="extra", metavar="FLAGS", default="", help="more flags for softpod"
    )
    for family, modules in MODULES.items():
        parser.add_argument(
            f"--{family}",
            metavar="PYTHON",
            default=sys.executable,
            help=f"has {', '.join(modules)}",
        )
    parser.add_argument(
        "--peers",
        type=lambda names: names.split(","),
        default=list(MODULES),
        metavar="A,B",
        help=f"which to run (default: {','.join(MODULES)})",
    )
    parser.add_argument(
        "--avx2", action="store_true", help="cap everyone to AVX2, and leave out ONNX Runtime"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every measurement here")
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir()) / f"softpod-bench-{os.getuid()}"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seconds", type=float, default=0.6, help="the least time for one timed run"
    )
    parser.add_argument(
        "--timeout", type=int, default=300, help="seconds for one round of one contestant"
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.workloads) - set(NAMES):
        parser.error(f"no workload named {', '.join(sorted(unknown))}")
    if unknown := set(options.peers) - set(MODULES):
        parser.error(f"no peer named {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.softpod:
        if not shutil.which(options.softpod):
            parser.error(f"{options.softpod} is not an executable")
        options.softpod = locate(options.softpod)
    return options


def main() -> int:
    options = parse()
    pythons = {
        family: locate(getattr(options, family))
        for family, modules in MODULES.items()
        if has_modules(getattr(options, family), modules)
    }
    if options.avx2:
        cap_to_avx2()
    results, peaks, load = {}, [], os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.workloads or NAMES:
            start = time.monotonic()
            peaks.append(fma_peak(Path(scratch)))
            results[name] = measure(name, pythons, Path(scratch), options)
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    peak = {
        key: max(p.get(key, 0) for p in peaks)
        for key in peaks[0]
        if key.startswith("avx2") or not options.avx2
    }
    print(f"{CPUS} CPUs, load {load:.1f} at the start. FMA peak in GFLOP/s: {peak or 'unknown'}")
    table.show(results, max(peak.values(), default=0), bool(options.softpod))
    failures = [
        (name, entry)
        for name, result in results.items()
        for entry in result["tried"]
        if "failure" in entry
    ]
    for name, entry in failures:
        print(f"FAILED {name}, {entry['column']} [{entry['setting']}]: {entry['failure']}")
    if options.json:
        report = {
            "cpu": cpu_name(),
            "cpus": CPUS,
            "avx2_cap": options.avx2,
            "load": load,
            "peak_gflops": peak,
            "workloads": results,
        }
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
