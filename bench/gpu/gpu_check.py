"""Checks softpod on a GPU: training steps beside JAX, and the conformance cases.

It needs NumPy, and JAX for the steps. The exit status is 0 if everything that ran passed, and 1 if
not. See docs/gpus.md.
"""

import argparse
import dataclasses
import importlib.util
import json
import os
import signal
import sys
import tarfile
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import case_check
import children
import step_check
from case_check import brief
from gpu_workloads import SIZES

from verdict import case_names

FOLDER = Path(__file__).resolve().parents[1]
PROGRAMS = FOLDER / "code/softpod/lib"
PROBE = "ops/Conv2D"
PROBE_SECONDS = 90
MOST_SECONDS, GRACE_SECONDS = 560, 15
STEPS_SHARE = 0.6
MOST_FAILURE_LINES = 14


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__)
    add = parser.add_argument
    add("--engine", default="cuda", metavar="NAME", help="the engine to check (default: cuda)")
    add("--steps", nargs="*", metavar="NAME", help=f"these, or all, of {', '.join(SIZES['full'])}")
    add("--cases", nargs="*", metavar="PREFIX", help="the cases that start with these, or all")
    add("--size", choices=SIZES, default="full", help="of the steps; small suits a CPU")
    add("--budget", type=int, default=420, metavar="S", help="seconds for it all (default: 420)")
    add("--case-seconds", type=int, default=120, metavar="S", help="for one case (default: 120)")
    add("--jobs", type=int, metavar="N", help="cases at once (default: one for each CPU)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the order of the cases")
    add("--json", type=Path, default="gpu-check.json", metavar="FILE", help="the full report")
    add("--hlo", type=Path, metavar="FILE.tar.gz", help="keep what XLA made of both sides' steps")
    options = parser.parse_args()
    if options.steps is None and options.cases is None:
        options.steps, options.cases = [], []
    if unknown := set(options.steps or ()) - set(SIZES["full"]):
        parser.error(f"no step is named {', '.join(sorted(unknown))}")
    if not 1 <= options.budget <= MOST_SECONDS:
        parser.error(f"--budget must be from 1 to {MOST_SECONDS}")
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be at least 1")
    for path in (options.json, options.hlo):
        if path and not os.access(path.parent, os.W_OK):
            parser.error(f"cannot write {path}")
    return options


def library_path(*folders: Path) -> dict[str, str]:
    paths = [*map(str, folders), os.getenv("LD_LIBRARY_PATH", "")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, paths))}


def package_files(package: str, pattern: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    roots = (spec.submodule_search_locations if spec else None) or []
    return sorted(file for root in roots for file in Path(root).glob(pattern))


def full_engine_name(engine: str, cache: Path) -> str:
    """A new cache makes everything compile. Paths are absolute, since each case has its folder."""
    name, *pairs = engine.split(",")
    if name.startswith("pjrt:"):
        name = f"pjrt:{Path(name.removeprefix('pjrt:')).absolute()}"
    elif name != "cuda":
        return engine
    settings = {"cache": str(cache)}
    settings.update(pair.partition("=")[::2] for pair in pairs)
    if settings["cache"] != "off":
        settings["cache"] = str(Path(settings["cache"]).absolute())
    return ",".join([name, *map("=".join, settings.items())])


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.start = options, scratch, time.monotonic()
        self.deadline = self.start + options.budget
        self.problems: list[str] = []
        self.cases = case_check.Outcome()
        steps = [] if options.steps is None else options.steps or SIZES[options.size]
        self.races = {name: step_check.Race() for name in steps}

        self.is_cuda = "cuda" in Path(options.engine.split(",")[0]).name
        self.runner = case_check.Runner(
            PROGRAMS,
            scratch / "cases",
            full_engine_name(options.engine, scratch / "cache"),
            library_path(PROGRAMS),
            options.case_seconds,
        )

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.start:3.0f} s] {text}")

    def probe(self, runner: case_check.Runner, how: str) -> bool:
        why = runner.alone(PROBE, min(self.deadline, time.monotonic() + PROBE_SECONDS))
        if why:
            self.problems.append(f"{PROBE}, {how}: {why}")
        self.say(f"{PROBE}, {how}: {brief(why, 600) if why else 'ok'}")
        return not why

    def open_engine(self) -> None:
        """If `cuda` does not work, the rest may still say much with the plugin found for it."""
        if self.probe(self.runner, f"on {self.runner.engine}"):
            self.probe(self.runner, "again")
            return
        name, _, settings = self.runner.engine.partition(",")
        plugins = package_files("jax_plugins", "xla_cuda*/xla_cuda_plugin.so")
        if name == "cuda" and plugins:
            engine = f"pjrt:{plugins[-1]},{settings}"
            env = library_path(PROGRAMS, *package_files("nvidia", "*/lib"))
            helped = dataclasses.replace(self.runner, engine=engine, env=env)
            if self.probe(helped, f"on {engine} with NVIDIA's libraries on the path"):
                self.runner = helped

    def trainer_env(self, name: str, side: str) -> dict[str, str]:
        jax = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        jax["JAX_PLATFORMS"] = "cuda" if self.is_cuda else "cpu"
        env = dict(self.runner.env if side == "softpod" else jax)
        if self.options.hlo:
            dump = f"--xla_dump_to={self.scratch}/hlo/{name}-{side} --xla_dump_hlo_as_text"
            env["XLA_FLAGS"] = f"{os.getenv('XLA_FLAGS', '')} {dump}"
        return env

    def run_steps(self) -> None:
        self.say(f"timing {len(self.races)} training steps of {self.options.size} size")
        envs = {(n, s): self.trainer_env(n, s) for n in self.races for s in step_check.SIDES}
        share, now = 1 if self.options.cases is None else STEPS_SHARE, time.monotonic()
        programs, deadline = (
            FOLDER / "steps" / self.options.size,
            now + share * (self.deadline - now),
        )
        step_check.check(self.races, programs, self.runner.engine, envs, deadline)
        if self.options.hlo:
            with tarfile.open(self.options.hlo, "w:gz") as archive:
                for file in sorted(self.scratch.glob("hlo/*/*_optimizations.txt")):
                    archive.add(file, file.relative_to(self.scratch))

    def run_cases(self, names: list[str]) -> None:
        jobs = min(self.options.jobs or len(os.sched_getaffinity(0)), len(names))
        self.say(f"running {len(names)} cases in {jobs} processes, each of which takes many")
        case_check.check(self.runner, names, jobs, self.options.seed, self.deadline, self.cases)

    def run(self) -> None:
        with tarfile.open(FOLDER / "cases.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(self.runner.cases)
        prefixes, names = self.options.cases or [], case_names(self.runner.cases)
        for prefix in prefixes:
            if not any(name.startswith(prefix) for name in names):
                self.problems.append(f"no case starts with '{prefix}'")
        self.open_engine()
        if self.races:
            self.run_steps()
            self.save()
        chosen = [name for name in names if name.startswith(tuple(prefixes) or "")]
        if self.options.cases is not None and chosen:
            self.run_cases(chosen)

    @property
    def passed(self) -> bool:
        steps_pass = all(race.verdict == "ok" for race in self.races.values())
        cases_pass = self.options.cases is None or (self.cases.passed and not self.cases.failed)
        return bool(steps_pass and cases_pass and not self.problems)

    def save(self) -> None:
        report: dict[str, Any] = {
            "passed": self.passed,
            "engine": self.runner.engine,
            "size": self.options.size,
            "seed": self.options.seed,
            "seconds": round(time.monotonic() - self.start),
            "problems": self.problems,
            "steps": {
                name: {"verdict": race.verdict, "ratio": race.ratio, **dataclasses.asdict(race)}
                for name, race in self.races.items()
            },
            "cases": vars(self.cases),
        }
        draft = self.options.json.with_name(f".{self.options.json.name}.tmp")
        draft.write_text(json.dumps(report) + "\n")
        draft.replace(self.options.json)

    def conclude(self) -> int:
        self.save()
        self.say(f"summary; {self.options.json} has every time and every message in full")
        for problem in self.problems:
            print(f"FAIL {brief(problem, 400)}")
        lines = case_check.failure_lines(self.cases)
        for line in lines[:MOST_FAILURE_LINES]:
            print(line)
        if lines[MOST_FAILURE_LINES:]:
            print(f"... and {len(lines) - MOST_FAILURE_LINES} more kinds of failure")
        for name, race in self.races.items():
            for title, side in race.sides.items():
                if side.failure:
                    print(f"FAIL {name} in {title}: {brief(side.failure, 400)}")
        if self.races:
            print(step_check.heading())
        for name, race in self.races.items():
            print(step_check.row(name, race))
        if self.options.cases is not None:
            print(self.cases.tally())
        if self.cases.done < self.cases.total:
            print(f"The time ran out, so these are a sample, chosen by --seed {self.options.seed}.")
        if self.cases.cut_off:
            seconds, name = max((s, name) for name, s in self.cases.cut_off.items())
            print(f"Of those that it cut off, {name} had run longest: {seconds} s.")
        print("PASSED" if self.passed else "FAILED")
        return int(not self.passed)


def main() -> None:
    options = parse()
    # softpod asks the python3 on the PATH where the plugin is.
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.getenv('PATH', os.defpath)}"
    scratch = tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True)
    check = Check(options, Path(scratch.name))

    def end(problem: str | None = None) -> None:
        """Waits for no thread and no child."""
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(GRACE_SECONDS)
            check.problems += [problem] if problem else []
            status = check.conclude()
        except Exception:
            traceback.print_exc()
        finally:
            children.kill_all()
            scratch.cleanup()
            sys.stdout.flush()
            os._exit(status)

    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda n, _: end(f"stopped by {signal.Signals(n).name}"))
    signal.alarm(options.budget + GRACE_SECONDS)
    try:
        check.run()
    except Exception:
        end(traceback.format_exc())
    end()


if __name__ == "__main__":
    main()
