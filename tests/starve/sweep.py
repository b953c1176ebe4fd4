"""Fails a command's calls one at a time, and compares each run with one where nothing fails."""

import os
import re
import shutil
import signal
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import indent

from starved import Outcome, Plan, Shortage, Starved, locate

Files = dict[str, bytes | None]  # By relative path. A folder is None.

EXPLANATIONS = {
    Shortage.MEMORY: "RESOURCE_EXHAUSTED",
    Shortage.THREADS: "RESOURCE_EXHAUSTED",
    Shortage.DESCRIPTORS: "RESOURCE_EXHAUSTED",
    Shortage.SPACE: "RESOURCE_EXHAUSTED.*No space left on device",
    Shortage.DISK: "Input/output error",
    Shortage.LOOKUPS: "softpod: ",  # Where only the message depends on it, a file may seem absent.
}
MAY_LAST = {Shortage.MEMORY, Shortage.THREADS, Shortage.SPACE, Shortage.PATIENCE}
# What cannot be helped, by the fault and the stack of the call that failed.
EXCUSES = [
    (r"it leaked 1 (blocks|descriptors)", r"libzip"),  # 1.7 does, when it lacks memory.
    (r"it left|differ$", r"^(clear|discard|remove_stale_shards) "),
    (r"a wrong result", r"^sp_annotate "),  # A message in a report has lost its context.
    (
        r"inspect: a wrong result",
        r"(?s)(cannot_|_f?stat ).*^sp_describe_variables ",
    ),  # It reports what it cannot read.
]
RETRYING = "\nretrying\n"  # From retry.c.
ERROR_CODE = re.compile(r"^softpod: ([A-Z_]+): ", re.MULTILINE)


def unchanged(value):
    return value


@dataclass
class Job:
    """A command. It writes only in the scratch folder, which "{}" in its arguments stands for."""

    name: str
    args: list
    folder: Path | None = None  # Where it runs, if not in the scratch folder.
    before: Files = field(default_factory=dict)
    # What the files and the standard output mean, without whatever may differ between runs.
    read_files: Callable[[Files], dict] = unchanged
    read_stdout: Callable[[bytes], object] = unchanged
    # What the files may mean on the way from `before` to the end.
    stages: list[dict] = field(default_factory=list)
    is_one_output: bool = False  # The files must all be old, or all be new.
    atomic_runs: int = 0  # It makes this many sp_step_run, each with all of its effects or none.
    is_random: bool = False  # A second run of a step draws other numbers.
    may_retry: bool = True
    failure_status: int = 1
    client: Callable[[Starved], bytes] | None = None  # Talks to a server, and gives its answers.


def read_folder(root, prefix=""):
    files = {}
    for entry in os.scandir(root):
        name = prefix + entry.name
        files[name] = None if entry.is_dir() else Path(entry).read_bytes()
        if entry.is_dir():
            files |= read_folder(entry, f"{name}/")
    return files


def write_folder(root, files):
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    for name, content in sorted(files.items()):
        (root / name).mkdir() if content is None else (root / name).write_bytes(content)


@dataclass
class Run:
    outcome: Outcome
    files: dict

    def result(self, job):
        stderr = self.outcome.stderr.rpartition(RETRYING)[2]
        codes = ERROR_CODE.findall(stderr)[-1:] if self.outcome.status else []
        return self.outcome.status, codes, job.read_stdout(self.outcome.stdout), self.files


class Sweep:
    """Collects faults, so that one sweep shows them all."""

    def __init__(self, starved, scratch):
        self.starved, self.scratch = starved, scratch
        self.injected = Counter()
        self.faults = []
        self.present = None

    def run(self, job, plan):
        if self.present != job.before:
            write_folder(self.scratch, job.before)
        args = [str(arg).replace("{}", str(self.scratch)) for arg in job.args]
        self.starved.start(plan, job.folder or self.scratch, args)
        answers = job.client(self.starved) if job.client else b""
        outcome = self.starved.wait()
        outcome.stdout += answers
        self.present = read_folder(self.scratch)
        return Run(outcome, job.read_files(self.present))

    def each_call(self, job, shortages, stride=1):
        """Every call of the job fails in turn, or one in `stride`."""
        normal = self.run(job, Plan())
        plans = [Plan(s, skip) for s in shortages for skip in range(normal.outcome.calls[s])]
        self.try_plans(job, normal, [Plan(Shortage.PATIENCE), *plans[::stride]])

    def each_new_site(self, job, keeps=lambda _: True):
        """Each call site that no earlier job has reached sees its callee fail."""
        normal = self.run(job, Plan(surveys=True))
        plans = [Plan(Shortage(s), skip, stack) for s, skip, stack in normal.outcome.points]
        self.try_plans(job, normal, filter(keeps, plans))

    def try_plans(self, job, normal, plans):
        assert 0 <= normal.outcome.status <= 2, f"{job.name}: {normal.outcome.stderr}"
        assert normal.outcome.held["accounted bytes"] == 0, job.name
        judge = Judge(self, job, normal)
        for plan in plans:
            if plan.shortage in EXPLANATIONS:
                self.try_plan(judge, replace(plan, retries=job.may_retry))
            if plan.shortage in MAY_LAST:
                self.try_plan(judge, replace(plan, persists=True))

    def try_plan(self, judge, plan):
        run = self.run(judge.job, plan)
        self.injected[plan.shortage.name.lower()] += run.outcome.failures > 0
        if fault := judge.fault(plan, run):
            traces = self.starved.ask("traces")
            self.faults.append((f"{judge.job.name}: {fault}", plan, run.outcome.stderr, traces))

    def report(self):
        places = locate(f for *_, traces in self.faults for t in traces.values() for f in t)
        lines = []
        for fault, plan, stderr, traces in self.faults:
            failure, crash = (
                "\n".join(line for frame in traces[name] for line in places[tuple(frame)])
                for name in ("failure", "crash")
            )
            if any(re.search(a, fault) and re.search(b, failure, re.M) for a, b in EXCUSES):
                continue
            how = "from here on" if plan.persists else "once"
            lines += ["", fault, *(f"  | {line}" for line in stderr.splitlines()[:40])]
            lines += [f"  {plan.shortage.name} lacked {how}:", indent(failure, "    ")]
            lines += ["  died:", indent(crash, "    ")] if crash else []
        return "\n".join(lines)


class Judge:
    def __init__(self, sweep, job, normal):
        self.job, self.normal = job, normal
        self.old = job.read_files(job.before)
        numbers = range(1, job.atomic_runs + 1)
        self.repeated = {n: sweep.run(job, Plan(repeated_run=n)).result(job) for n in numbers}

    def fault(self, plan, run):
        outcome = run.outcome
        if outcome.status < 0:
            number = signal.Signals(-outcome.status)
            return "it hung" if number == signal.SIGALRM else f"it died of {number.name}"
        if outcome.status not in (0, self.normal.outcome.status, self.job.failure_status):
            return f"exit status {outcome.status}"
        for what, count in outcome.held.items():
            if count > self.normal.outcome.held[what]:
                return f"it leaked {count - self.normal.outcome.held[what]} {what}"
        first, retried, second = outcome.stderr.partition(RETRYING)
        if retried:
            return self.unexplained(plan, first) or self.fault_of_retry(run, second)
        if run.result(self.job) == self.normal.result(self.job):
            return None
        if outcome.status != self.job.failure_status or plan.shortage not in EXPLANATIONS:
            return f"a wrong result: {self.difference(run)}"
        return self.unexplained(plan, first) or self.damage(run.files)

    def unexplained(self, plan, message):
        """A command that fails anyway may give its usual error."""
        usual = ERROR_CODE.findall(self.normal.outcome.stderr)[-1:]
        wanted = "|".join([EXPLANATIONS.get(plan.shortage, "no failure"), *usual])
        return None if re.search(wanted, message, re.DOTALL) else f"the error lacks '{wanted}'"

    def fault_of_retry(self, run, stderr):
        result, number = run.result(self.job), run.outcome.retried_run
        if result == self.normal.result(self.job):
            return None
        if (number and not self.job.atomic_runs) or self.job.is_random:
            is_broken = {"INTERNAL", "RESOURCE_EXHAUSTED"} & set(ERROR_CODE.findall(stderr))
            return "the session stayed broken" if is_broken else None
        if result == self.repeated.get(number):
            return None
        return f"a wrong result after the retry: {self.difference(run)}"

    def difference(self, run):
        if run.outcome.status != self.normal.outcome.status:
            return f"exit status {run.outcome.status}"
        got, want = run.files, self.normal.files
        names = sorted(n for n in got.keys() | want.keys() if got.get(n, 0) != want.get(n, 0))
        return f"{names} differ" if names else f"it printed {run.outcome.stdout[:2000]!r}"

    def damage(self, files):
        states = [self.old, *self.job.stages, self.normal.files]
        if self.job.is_one_output and files in states:
            return None
        for name in sorted(files.keys() | self.old.keys()):
            if all(files.get(name, 0) != state.get(name, 0) for state in states):
                verb = "lost" if name not in files else "damaged" if name in self.old else "left"
                return f"it {verb} {name}"
        return "it left old and new files together" if self.job.is_one_output else None
