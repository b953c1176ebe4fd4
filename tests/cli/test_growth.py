"""Ten times the nodes cost about ten times the memory and the instructions."""

import shutil
import subprocess

import pytest
from scaling import COMMANDS, instructions, measure, write

# The growth of arrays by doubling, and of sorting, is allowed for.
MOST_RATIO = 11
COUNTED = [
    *(("run", shape) for shape in ("text", "mlir", "clusters", "host-functions")),
    ("check", "clusters"),
    ("inspect", "functions"),
    ("convert", "variables"),
]


@pytest.fixture
def plain(build, is_instrumented):
    if is_instrumented:
        pytest.skip("the instruments' own costs hide the program's")
    return build / "softpod"


@pytest.mark.parametrize(("command", "shape"), COUNTED)
def test_work_grows_linearly(plain, tmp_path, command, shape):
    probe = ["valgrind", "--tool=none", plain, "--version"]
    if not shutil.which("valgrind") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("Valgrind, which counts the instructions, is missing or cannot run this build")
    small, large = (instructions(plain, command, write(shape, n, tmp_path)) for n in (500, 5000))
    assert 3 < large / small < MOST_RATIO


@pytest.mark.parametrize("shape", ["variables", "functions"])
def test_memory_grows_linearly(plain, tmp_path, shape):
    small, large = (write(shape, nodes, tmp_path) for nodes in (3_000, 30_000))
    for command in COMMANDS:
        ratio = measure(plain, command, large).peak / measure(plain, command, small).peak
        assert 2 < ratio < MOST_RATIO, command
