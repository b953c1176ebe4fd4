"""Reads `softpod --help` and each command's, which the CLI prints from its tables of flags."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# "  --name VALUE  help", "  --name[=VALUE]  help" or "  --name  help". The help may have wrapped.
_FLAG = re.compile(r"^  (--[\w-]+)(?:\[=(\S+)\]| (\S+))?(?:  +|\n +)(\S.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    name: str  # With its dashes.
    value: str  # Such as "N", "FILE.npz" or "float32|tpu"; empty if it takes none.
    is_value_optional: bool  # The value must then follow an equals sign.
    help: str

    @property
    def choices(self) -> list[str]:
        """Leaves out those with a part to fill in, such as pjrt:PLUGIN."""
        return [choice for choice in self.value.split("|") if choice.islower()]


@dataclass
class Help:
    usages: list[str] = field(default_factory=list)
    description: list[str] = field(default_factory=list)  # The paragraphs before the flags.
    groups: dict[str, list[Flag]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # Those after them.
    lists: dict[str, list[str]] = field(default_factory=dict)  # Such as "Examples".

    @property
    def flags(self) -> list[Flag]:
        return [flag for group in self.groups.values() for flag in group]

    def table(self, title: str) -> dict[str, str]:
        """A list with two columns, such as "Commands"."""
        return dict(line.split(maxsplit=1) for line in self.lists[title])


@dataclass(frozen=True)
class Program:
    version: str
    overview: Help
    commands: dict[str, Help]


def _flags(text: str) -> list[Flag]:
    flags = [Flag(m[1], m[2] or m[3] or "", bool(m[2]), m[4]) for m in _FLAG.finditer(text)]
    if len(flags) != len(re.findall(r"(?m)^  --", text)):
        raise ValueError(f"cannot read every flag of:\n{text}")
    return flags


def parse(text: str) -> Help:
    found = Help()
    for paragraph in text.strip().split("\n\n"):
        first, _, rest = paragraph.partition("\n")
        if first.startswith("Usage: "):
            found.usages = [line[len("Usage: ") :] for line in paragraph.splitlines()]
        elif first.endswith(":") and rest.startswith("  --"):
            found.groups[first[:-1]] = _flags(rest)
        elif first.endswith(":") and rest.startswith("  "):
            found.lists[first[:-1]] = [line.strip() for line in rest.splitlines()]
        else:
            (found.notes if found.groups else found.description).append(" ".join(paragraph.split()))
    return found


def read(softpod: Path) -> Program:
    def printed(*words: str) -> str:
        return subprocess.run([softpod, *words], check=True, stdout=subprocess.PIPE).stdout.decode()

    overview = parse(printed("--help"))
    commands = {name: parse(printed(name, "--help")) for name in overview.table("Commands")}
    return Program(printed("--version").split()[1], overview, commands)
