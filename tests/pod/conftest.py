"""Fixtures that run softpod under Open MPI's mpirun."""

import re
import shutil
import subprocess

import pytest

from pod_support import Launcher, Network


@pytest.fixture
def mpirun(build, tmp_path):
    if not (build / "softpod-mpi.so").exists() or not shutil.which("mpirun"):
        pytest.skip("MPI is not installed")
    version = subprocess.run(["mpirun", "--version"], capture_output=True, text=True).stdout
    if "Open MPI" not in version:
        pytest.skip("these tests use the flags of Open MPI's mpirun")
    if re.search(r"SOFTPOD_SANITIZE:STRING=.*thread", (build / "CMakeCache.txt").read_text()):
        pytest.skip("TSan cannot see MPI's own locks; tests/mpi runs the transport over threads")
    launcher = Launcher(build / "softpod", tmp_path)
    yield launcher
    launcher.clean_up()


@pytest.fixture
def network(mpirun, tmp_path):
    made = Network(tmp_path)
    try:
        reason = made.build()
        if reason:
            pytest.skip(f"cannot make network namespaces here: {reason}")
        yield made
    finally:
        mpirun.clean_up()
        made.clean_up()
