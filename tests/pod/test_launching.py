"""Joining a pod from the command line. Slurm appears only as its environment variables."""

import json

import pytest

from cli_support import ON_TPU, graph

SRUN = {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2"}
IN_A_POD = [
    {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"},
    {"PMI_SIZE": "2", "PMI_RANK": "0"},
    {"PMIX_RANK": "0"},
    SRUN,
]
ALONE = [
    {"OMPI_COMM_WORLD_SIZE": "1", "OMPI_COMM_WORLD_RANK": "0", "PMIX_RANK": "0", **SRUN},
    {"SLURM_NTASKS": "4", "SLURM_PROCID": "0"},  # A batch script.
    {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0", "PMIX_RANK": "0"},
    {"PMI_SIZE": "many", "PMI_RANK": "0"},
]


@pytest.fixture
def negate(tmp_path):
    return [*graph(tmp_path, ON_TPU), "--fetch=y"]


def without_mpi(softpod, variables):
    return softpod.defaults["env"] | variables | {"SOFTPOD_MPI_MODULE": "./absent.so"}


@pytest.mark.parametrize("variables", IN_A_POD)
def test_a_launcher_without_the_module_says_what_to_install(softpod, negate, variables):
    env = without_mpi(softpod, variables)
    done = softpod(*negate, env=env, status=1)
    assert "libopenmpi-dev" in done.stderr and "--single-host" in done.stderr
    for flag in ("--single-host", "--single_host"):
        assert "-3" in softpod(*negate, flag, env=env).stdout


@pytest.mark.parametrize("variables", ALONE)
def test_a_lone_process_needs_no_mpi(softpod, negate, variables):
    assert "-3" in softpod(*negate, env=without_mpi(softpod, variables)).stdout


def test_a_launcher_that_mpi_cannot_see_is_refused(mpirun, negate):
    """Each process would otherwise run the whole job."""
    program = ["OMPI_COMM_WORLD_SIZE=4", mpirun.softpod, *negate]
    out, err = mpirun(1, *program, program="env", status=1)
    assert not out
    assert "started 4 processes" in err and "--mpi=pmix" in err


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_transport_keeps_its_promises_over_mpi(mpirun, build, ranks):
    module = ("-x", f"SOFTPOD_MPI_MODULE={build / 'softpod-mpi.so'}")
    out, _ = mpirun(ranks, program=build / "tests/mpi_transport_test", flags=module)
    assert out.count("passed") == ranks


def test_only_the_driver_prints(mpirun, softpod, negate):
    assert mpirun(3, *negate)[0] == softpod(*negate).stdout
    assert mpirun(2, *negate, "--single-host")[0].count("-3") == 2


def test_bench_runs_on_a_pod(mpirun, negate):
    out, _ = mpirun(2, "bench", *negate[1:], "--steps=7", "--json")
    assert json.loads(out)["steps"] == 7


@pytest.mark.parametrize(
    ("mistake", "status"), [("--fetch=absent", 1), ("--tags=absent", 1), ("--absent", 2)]
)
def test_a_failure_is_printed_once_and_is_the_status_of_all(mpirun, negate, mistake, status):
    job = mpirun.start(*[[*negate, mistake]] * 3, flags=["--enable-recovery"])
    assert [job.status(rank) for rank in range(3)] == [status] * 3
    assert "absent" in job.messages(0) and "left the pod" not in job.messages(0)
    assert job.messages(1) == job.messages(2) == ""
