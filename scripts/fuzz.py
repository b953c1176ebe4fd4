"""Runs fuzz targets one after another, and reports on each. See docs/testing.md."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TARGETS = Path(__file__).resolve().parents[1] / "tests/fuzz"
# An input of a few kilobytes has no business with this much memory or time. tests/fuzz/NAME.flags
# may add to these, or override them.
FLAGS = ["-max_len=8192", "-malloc_limit_mb=128", "-rss_limit_mb=2560", "-timeout=30"]
# Some targets sync what they write, which costs nothing in memory.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


@dataclass
class Outcome:
    runs: int
    cpu_seconds: float
    edges: int
    log: str
    has_finding: bool


def cpu_seconds_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_for(pid: int, cpu_seconds: float | None) -> tuple[int, float]:
    """Gives the wait status and the CPU time. libFuzzer's own limit would count time spent idle."""
    while True:
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            return status, usage.ru_utime + usage.ru_stime
        if cpu_seconds is not None and cpu_seconds_of(pid) >= cpu_seconds:
            os.kill(pid, signal.SIGUSR1)
            cpu_seconds = None
        time.sleep(0.1)


def last_number(pattern: str, log: str) -> int:
    return int([0, *re.findall(pattern, log, re.MULTILINE)][-1])


def command_for(name: str, corpus: Path, options: argparse.Namespace) -> list[str]:
    command = [f"{options.build}/tests/fuzz/fuzz_{name}", *FLAGS, "-close_fd_mask=3"]
    command += ["-print_final_stats=1", f"-artifact_prefix={options.findings}/{name}-"]
    if (flags := TARGETS / f"{name}.flags").exists():
        command += flags.read_text().split()
    if (dictionary := TARGETS / f"{name}.dict").exists():
        command.append(f"-dict={dictionary}")
    if options.runs:
        command += [f"-runs={options.runs}", "-seed=1", "-reload=0"]
    kept = (TARGETS / kind / name for kind in ("seeds", "found"))
    return [*command, str(corpus), *(str(folder) for folder in kept if folder.exists())]


def fuzz(name: str, options: argparse.Namespace) -> Outcome:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch, tempfile.TemporaryFile() as output:
        corpus = Path(scratch, "corpus") if options.runs else options.corpora / name
        corpus.mkdir(parents=True, exist_ok=True)
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": scratch}
        command = command_for(name, corpus, options)
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        process.returncode, seconds = wait_for(
            process.pid, None if options.runs else options.seconds
        )
        output.seek(0)
        log = output.read().decode(errors="replace")
    runs = last_number(r"^stat::number_of_executed_units: (\d+)", log)
    return Outcome(runs, seconds, last_number(r" cov: (\d+)", log), log, process.returncode != 0)


def parse_arguments() -> argparse.Namespace:
    known = sorted(path.stem.removesuffix("_fuzzer") for path in TARGETS.glob("*_fuzzer.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"of {', '.join(known)}")
    parser.add_argument("--build", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time, for each target")
    parser.add_argument("--runs", type=int, help="instead: a fixed seed, and no corpus")
    parser.add_argument("--corpora", type=Path, default=Path("build/fuzz/corpora"))
    parser.add_argument("--findings", type=Path, default=Path("build/fuzz/findings"))
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    options.findings.mkdir(parents=True, exist_ok=True)
    print(f"{'target':<14}{'runs':>10}{'CPU s':>8}{'edges':>8}  findings", flush=True)
    findings = 0
    for name in options.names:
        outcome = fuzz(name, options)
        findings += outcome.has_finding
        if outcome.has_finding:
            report = re.split(r"^#\d+\s.*\n", outcome.log, flags=re.MULTILINE)[-1]
            print(report, file=sys.stderr, flush=True)
        figures = f"{outcome.runs:>10}{outcome.cpu_seconds:>8.0f}{outcome.edges:>8}"
        print(f"{name:<14}{figures}  {outcome.has_finding:d}", flush=True)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
