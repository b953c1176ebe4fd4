"""Fails allocations, threads and calls on files. docs/testing.md describes the method."""

import itertools
import resource
import subprocess
from dataclasses import replace

import pytest

from starve_jobs import (
    case_job,
    cases_by_size,
    converting_jobs,
    loading_jobs,
    output_jobs,
    reading_jobs,
    saving_jobs,
    tool_jobs,
    training_jobs,
)
from starve_serving import serving_jobs
from starved import Outcome, Plan, Shortage, Starved
from sweep import Job, Judge, Run, Sweep, read_folder, write_folder

ON_FILES = [Shortage.DESCRIPTORS, Shortage.SPACE, Shortage.DISK, Shortage.LOOKUPS]


@pytest.fixture
def is_exhaustive(request):
    return request.config.getoption("--exhaustive")


@pytest.fixture
def stride(is_instrumented, is_exhaustive):
    """The quick tests take one failure in so many."""
    return 1 if is_exhaustive else 40 if is_instrumented else 4


def every(stride):
    """Keeps one failed allocation in `stride`, and every other failure."""
    turns = itertools.cycle(range(stride))
    return lambda plan: plan.shortage != Shortage.MEMORY or next(turns) == 0


def sweeping(program, folder):
    if not program.exists():
        pytest.skip(f"there is no {program.name} under ThreadSanitizer or an emulator")
    with Starved(program) as starved:
        sweep = Sweep(starved, folder)
        yield sweep


@pytest.fixture
def sweep(build, tmp_path):
    yield from sweeping(build / "tests/starve/starved_softpod", tmp_path / "scratch")


@pytest.fixture
def server_sweep(build, tmp_path):
    yield from sweeping(build / "tests/starve/starved_serve", tmp_path / "scratch")


def conclude(sweep):
    print(f"injected {sweep.injected.total()} failures: {dict(sweep.injected)}")
    assert sweep.injected.total()
    if report := sweep.report():
        pytest.fail(report, pytrace=False)


# ---- Each call site ----


def test_each_call_site_of_the_conformance_cases(sweep, stride):
    keeps = every(stride)
    for name in cases_by_size()[:: max(stride // 4, 1)]:
        sweep.each_new_site(case_job(name), keeps)
    conclude(sweep)


def test_each_call_site_of_the_tools(sweep, stride):
    keeps = every(stride)
    for name in cases_by_size()[:: stride * 10 if stride > 1 else 1]:
        sweep.each_new_site(case_job(name), keeps=lambda _: False)
        for job in tool_jobs(name).values():
            sweep.each_new_site(job, keeps)
    conclude(sweep)


def test_each_call_site_of_saving_converting_and_writing(sweep, build, stride):
    keeps = every(stride)
    sweep.each_new_site(case_job("files/clean"), keeps=lambda _: False)
    for jobs in output_jobs(), saving_jobs(build / "softpod"), converting_jobs(), training_jobs():
        for job in jobs.values():
            sweep.each_new_site(job, keeps)
    conclude(sweep)


def test_each_call_site_of_the_server(server_sweep, stride):
    keeps = every(stride * 2 if stride > 1 else 1)
    for job in serving_jobs():
        server_sweep.each_new_site(job, keeps)
    conclude(server_sweep)


# ---- Each call ----


@pytest.mark.parametrize("kind", ["loading", "reading", "saving", "converting", "writing"])
def test_each_call_on_a_file(sweep, build, kind, stride):
    jobs = {
        "loading": loading_jobs,
        "reading": reading_jobs,
        "saving": lambda: saving_jobs(build / "softpod"),
        "converting": converting_jobs,
        "writing": output_jobs,
    }[kind]()
    for job in jobs.values():
        sweep.each_call(job, ON_FILES, stride)
    conclude(sweep)


@pytest.mark.parametrize("kind", ["loading", "training", "reading", "saving", "converting"])
def test_each_allocation(sweep, build, kind, is_exhaustive):
    job = {
        "loading": lambda: loading_jobs()["saved_model_versions"],
        "training": lambda: training_jobs()["replicas"],
        "reading": lambda: reading_jobs()["data/tfrecord_gzip"],
        "saving": lambda: saving_jobs(build / "softpod")["named"],
        "converting": lambda: converting_jobs()["folder"],
    }[kind]()
    sweep.each_call(job, [Shortage.MEMORY, Shortage.THREADS], 1 if is_exhaustive else 199)
    conclude(sweep)


# ---- A disk that is really full ----

# The disk is seen only inside the namespace, so its files are copied in and out.
ON_SMALL_DISK = """
mount -t tmpfs -o size=$0 tmpfs disk && cp -R before/. disk && cd disk || exit 77
"$@"
status=$?
cp -R . ../after && exit $status
"""


def run_on_small_disk(softpod, job, size, folder):
    for name, files in ("disk", {}), ("before", job.before), ("after", {}):
        write_folder(folder / name, files)
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_SMALL_DISK, str(size)]
    done = subprocess.run([*command, softpod, *job.args], cwd=folder, capture_output=True)
    if done.returncode == 77 or done.stderr.startswith(b"unshare:"):
        pytest.skip(f"cannot mount a tmpfs: {done.stderr.decode()}")
    outcome = Outcome(done.returncode, stdout=done.stdout, stderr=done.stderr.decode())
    return Run(outcome, job.read_files(read_folder(folder / "after")))


@pytest.mark.parametrize("name", ["single", "sharded", "objects", "folder"])
def test_a_disk_of_any_size_keeps_whole_files(sweep, build, tmp_path, name):
    job = (saving_jobs(build / "softpod") | converting_jobs())[name]
    judge = Judge(sweep, job, sweep.run(job, Plan()))
    page = resource.getpagesize()
    pages = sum(-(-len(content or b"") // page) for content in job.before.values())
    for free in itertools.count():
        run = run_on_small_disk(build / "softpod", job, (pages + free) * page, tmp_path)
        assert judge.fault(Plan(Shortage.SPACE), run) is None, run.outcome.stderr
        if not run.outcome.status:
            break
    assert free > 1


# ---- The judge ----


def test_a_file_that_is_written_in_place_is_found_damaged(sweep):
    """--dump-ir is a log, which makes no promise to be whole."""
    job = replace(case_job("files/clean", "--dump-ir={}/ir"), before={"ir": b"old"})
    sweep.each_call(job, [Shortage.SPACE])
    assert "it damaged ir" in sweep.report()


@pytest.mark.parametrize(
    ("changes", "files", "verdict"),
    [
        ({"status": -11}, {}, "it died of SIGSEGV"),
        ({"status": -14}, {}, "it hung"),
        ({"held": {"descriptors": 99}}, {}, "it leaked"),
        ({"stdout": b"y 4"}, {}, "a wrong result"),
        ({"status": 1, "stderr": "softpod: DATA_LOSS: oops"}, {}, "the error lacks"),
        ({"status": 1, "stderr": "RESOURCE_EXHAUSTED"}, {"x.tmp": b""}, "it left x.tmp"),
    ],
)
def test_the_judge_knows_each_kind_of_fault(sweep, changes, files, verdict):
    job = Job("version", ["--version"])
    normal = sweep.run(job, Plan())
    run = Run(replace(normal.outcome, **changes), files)
    assert verdict in Judge(sweep, job, normal).fault(Plan(Shortage.MEMORY), run)
