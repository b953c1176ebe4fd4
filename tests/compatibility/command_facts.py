"""What shell scripts rely on: flags, exit statuses, environment variables and JSON."""

import argparse
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from help_text import ROOT, Help, Program
from softpod import __main__ as runner
from softpod import pytest_plugin

CASES = ROOT / "tests/conformance/cases"
CNN = "models/fashion_cnn/model"
CNN_FEEDS = "--feeds models/fashion_cnn/feeds.npz"
PARTING = f"diff {CNN} {CNN_FEEDS} --precision tpu --rtol 0 --atol 0"
FAULTY = "errors/repeated_replica/graph.pb"

# Command lines for the folder CASES.
ENDINGS = {
    "success": "ops",
    "no command": "",
    "an unknown flag": "run model.pb --unknown",
    "an unknown flag of serve": "serve --unknown",
    "a failure of run": "run absent.pb --fetch y",
    "a failure of bench": "bench absent.pb --fetch y",
    "a failure of export": "export absent.pb --stablehlo --fetch y",
    "a failure of inspect": "inspect absent.pb",
    "a failure of convert": "convert absent.pb --out absent",
    "a failure of serve": "serve absent",
    "a failure of check": "check absent.pb",
    "a failure of diff": "diff absent.pb --fetch y",
    "a timeout": f"bench {CNN} --seconds 1000 --timeout 0.1",
    "check finds no error": f"check {CNN}",
    "check finds an error": f"check {FAULTY}",
    "diff finds no difference": f"diff {CNN} {CNN_FEEDS} --disable fuse --atol 1",
    "diff finds a difference": PARTING,
}
REPORTS = [
    f"inspect {CNN}",
    f"inspect {FAULTY}",
    "inspect errors/unknown_op/graph.pbtxt",
    "inspect partition/train_2x4/graph.pb",
    "inspect feed/loop_v1/graph.pb",
    "inspect feed/outside_strings/graph.pbtxt",
    "inspect data/round_robin/graph.pbtxt",
    "inspect collective/collective_reduce_v2/graph.pb",
    "inspect ../../data/serving/lookup/1",
    "inspect ../../data/training/resnet/model.ckpt-0.meta",
    f"check {CNN} --tpu v4",
    f"check {FAULTY}",
    f"bench {CNN} --steps 1 --warmup 0",
    PARTING,
]
KEYED_BY_THE_MODEL = {"ops"}


def _takes(value: object, is_optional: bool = False) -> str:
    return "takes an optional value" if is_optional else "takes a value" if value else "is a switch"


def flag_facts(command: str, described: Help) -> Iterator[str]:
    yield f"command {command}"
    for flag in described.flags:
        name = f"{command} {flag.name}"
        yield f"flag {name}: {_takes(flag.value, flag.is_value_optional)}"
        yield from (f"choice {name} {choice}" for choice in flag.choices)
        if default := re.search(r"\(default: ([\w.-]+)[),]", flag.help):
            yield f"default {name}: {default[1]}"
        if flag.help.endswith("repeatable"):
            yield f"repeatable {name}"
    for note in described.notes:
        if "accepted, and ignored" in note:
            yield from (f"flag {command} {name}" for name in re.findall(r"--\w+", note))


def _parser_facts(command: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        for flag in action.option_strings:
            yield f"flag {command} {flag}: {_takes(action.nargs != 0)}"
            yield from (f"choice {command} {flag} {choice}" for choice in action.choices or ())
            if action.default and action.default != argparse.SUPPRESS:
                yield f"default {command} {flag}: {action.default}"


def _pytest_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = SimpleNamespace(addoption=parser.add_argument)
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    return parser


def variables_read() -> list[str]:
    """The environment variables of softpod's own that its source names."""
    folders = "src", "cli", "server", "plugin", "python"
    paths = [
        path for f in folders for kind in ("c", "py") for path in ROOT.glob(f"{f}/**/*.{kind}")
    ]
    return sorted({v for p in paths for v in re.findall(r'"(SOFTPOD_\w+)"', p.read_text("utf-8"))})


def _run(softpod: Path, line: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([softpod, *line.split()], cwd=CASES, capture_output=True)


def command_facts(softpod: Path, program: Program) -> list[str]:
    return [
        *(fact for pair in program.commands.items() for fact in flag_facts(*pair)),
        *_parser_facts("python -m softpod", runner._parser()),
        *_parser_facts("pytest", _pytest_parser()),
        *(f"exit status {status}" for status in program.overview.table("Exit statuses")),
        *(f"exit after {how}: {_run(softpod, line).returncode}" for how, line in ENDINGS.items()),
        *(f"environment {name}" for name in variables_read()),
    ]


def json_facts(path: str, value: object) -> Iterator[str]:
    """The path to each key, and the type of its value unless that is null."""
    kinds = {dict: "object", list: "list", str: "string", bool: "boolean"}
    yield path if value is None else f"{path}: {kinds.get(type(value), 'number')}"
    if isinstance(value, dict):
        is_map = path.rpartition(".")[2] in KEYED_BY_THE_MODEL
        for key, inner in value.items():
            yield from json_facts(f"{path}.{'*' if is_map else key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from json_facts(f"{path}[]", inner)


def report_facts(softpod: Path) -> list[str]:
    facts = set()
    for line in REPORTS:
        report = json.loads(_run(softpod, f"{line} --json").stdout)
        facts |= set(json_facts(line.split()[0], report))
    return sorted(facts - {fact.partition(": ")[0] for fact in facts if ": " in fact})
