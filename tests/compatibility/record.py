"""Appends what is new in softpod's interfaces to record/, unless something old is broken.

Run it as `make record`. See docs/compatibility.md.
"""

import argparse
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

import help_text
import rules
import softpod
from c_facts import header_facts, library_facts
from command_facts import command_facts, report_facts
from python_facts import package_facts
from server_facts import server_facts

RECORD = Path(__file__).resolve().with_name("record")
STORED = RECORD.with_name("stored")


def _stored_facts() -> list[str]:
    return [
        f"file {path.relative_to(STORED)}: {hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in sorted(STORED.glob("*/**/*"))
        if path.is_file()
    ]


# Each gives today's facts, from a build folder.
TOPICS: dict[str, Callable[[Path], list[str]]] = {
    "c": lambda b: header_facts(help_text.ROOT / "include") + library_facts(b / "libsoftpod.so"),
    "python": lambda _: package_facts(softpod),
    "commands": lambda b: command_facts(b / "softpod", help_text.read(b / "softpod")),
    "reports": lambda b: report_facts(b / "softpod"),
    "server": server_facts,
    "stored": lambda _: _stored_facts(),
}


def read(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines() if path.exists() else []


def append(path: Path, current: list[str]) -> list[str]:
    """Returns what `current` breaks. If there is any such thing, it writes nothing."""
    recorded = read(path)
    if problems := rules.breaks(recorded, current):
        return problems
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"{fact}\n" for fact in rules.additions(recorded, current))
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    build = parser.parse_args().build.resolve()
    problems = [p for t, facts in TOPICS.items() for p in append(RECORD / f"{t}.txt", facts(build))]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
