"""Fixtures for the tests that run built programs."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
HANG_SECONDS = 300
# A sanitizer's finding must not pass for the status 1 of an expected failure.
SANITIZER_OPTIONS = {f"{tool}_OPTIONS": "exitcode=99" for tool in ("ASAN", "UBSAN", "LSAN", "TSAN")}
SANITIZER_OPTIONS["LSAN_OPTIONS"] += (
    f":suppressions='{ROOT}/tests/pjrt/xla_leaks.supp':print_suppressions=0"
)


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder to test")
    parser.addoption("--exhaustive", action="store_true", help="inject every failure, not a sample")
    parser.addoption("--all-cases", action="store_true", help="on a PJRT plugin, not just a sample")


def pytest_configure(config):
    """The Python package loads the libraries of the build under test."""
    if (build := config.getoption("--build")) != ROOT / "build":
        os.environ["SOFTPOD_LIBRARY_DIR"] = str(build.resolve())


class Program:
    """Runs one executable, by default in the test's own folder."""

    def __init__(self, path, folder):
        self.path = path
        self.defaults = {
            "cwd": folder,
            "env": {**os.environ, **SANITIZER_OPTIONS, "TERM": "xterm"},
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
        }
        self.started = []

    def __call__(self, *args, status=0, **options):
        """Runs to the end, and checks the exit status."""
        command = [self.path, *map(str, args)]
        done = subprocess.run(command, timeout=HANG_SECONDS, **self.defaults | options)
        assert done.returncode == status, done.stderr
        return done

    def start(self, *args, sigint=signal.SIG_DFL, **options):
        process = subprocess.Popen(
            [self.path, *map(str, args)],
            preexec_fn=lambda: signal.signal(signal.SIGINT, sigint),
            **self.defaults | options,
        )
        self.started.append(process)
        return process


@pytest.fixture
def build(request):
    return request.config.getoption("--build").resolve()


@pytest.fixture
def is_instrumented(build):
    """Whether sanitizers, counters of lines or an emulator add their own time and memory."""
    binary = (build / "softpod").read_bytes()
    marks = b"__asan_init", b"__tsan_init", b"__gcov_init"
    return binary.startswith(b"#!") or any(mark in binary for mark in marks)


@pytest.fixture
def pjrt_cache(tmp_path_factory):
    """It starts empty, so a file in it shows that the plugin has compiled."""
    return tmp_path_factory.mktemp("pjrt")


@pytest.fixture
def pjrt_engine(pjrt_cache):
    """The engine's name for XLA's CPU plugin."""
    if not (plugin := os.environ.get("SOFTPOD_TEST_PLUGIN")):
        pytest.skip("SOFTPOD_TEST_PLUGIN names no PJRT plugin")
    return f"pjrt:{Path(plugin).absolute()},cache={pjrt_cache}"


@pytest.fixture
def softpod(build, tmp_path):
    program = Program(build / "softpod", tmp_path)
    yield program
    for process in program.started:
        with process:
            process.kill()


@pytest.fixture
def classify(build, tmp_path):
    return Program(build / "examples/classify", tmp_path)
