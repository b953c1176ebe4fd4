"""The man page, from the program's help."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from help_text import Flag, Help, Program

DATE = "2027-01-01"  # Of the latest release.

DROP_IN = (
    "To run an unmodified TensorFlow TPU script, use the Python package: python -m softpod "
    "script.py. Its --help lists its flags."
)
SEE_ALSO = "The manual, in the folder docs of softpod's source."


def _escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"), ('"', r"\(dq"):
        text = text.replace(plain, roff)
    return text


def _prose(text: str) -> Iterator[str]:
    """Its flags are bold."""
    marked = re.sub(r"\\-\\-\w(?:\w|\\-)*", r"\\fB\g<0>\\fP", _escaped(text))
    for line in textwrap.wrap(marked, 76, break_long_words=False, break_on_hyphens=False):
        yield rf"\&{line}" if line.startswith(".") else line


def _paragraphs(texts: Iterable[str], follows_heading: bool = False) -> Iterator[str]:
    for index, text in enumerate(texts):
        if index or not follows_heading:
            yield ".PP"
        yield from _prose(text)


def _verbatim(lines: Iterable[str]) -> list[str]:
    return [".nf", *map(_escaped, lines), ".fi"]


def _item(tag: str, meaning: str) -> list[str]:
    return [".TP", tag, *_prose(meaning)]


def _table(rows: dict[str, str]) -> Iterator[str]:
    for key, meaning in rows.items():
        yield from _item(f".B {_escaped(key)}", meaning)


def _flag(flag: Flag) -> list[str]:
    value = rf"\fI{_escaped(flag.value)}\fP" if flag.value else ""
    ending = f"[={value}]" if flag.is_value_optional else f" {value}".rstrip()
    return _item(rf"\fB{_escaped(flag.name)}\fP{ending}", flag.help)


def _command(name: str, command: Help, run: Help) -> Iterator[str]:
    """A whole group that is as in `run` is only listed."""
    yield f".SH SOFTPOD {name.upper()}"
    yield from _verbatim(command.usages)
    yield from _paragraphs(command.description)
    yield from _paragraphs(command.notes)
    shared: list[Flag] = []
    for title, flags in command.groups.items():
        if command is not run and all(flag in run.flags for flag in flags):
            shared += flags
            continue
        yield f".SS {_escaped(title)}"
        for flag in flags:
            yield from _flag(flag)
    if shared:
        yield ".SS As for softpod run"
        yield from _prose(", ".join(flag.name for flag in shared))
    if "Examples" in command.lists:
        yield ".SS Examples"
        yield from _verbatim(command.lists["Examples"])


def man_page(program: Program) -> str:
    overview = program.overview
    lines = [
        r".\" Written by scripts/write_share.py.",
        f'.TH SOFTPOD 1 {DATE} "softpod {program.version}"',
        ".nh",
        ".ad l",
        ".SH NAME",
        r"softpod \- a software TPU pod",
        ".SH SYNOPSIS",
        *_verbatim(overview.usages),
        ".SH DESCRIPTION",
        *_paragraphs([*overview.description, DROP_IN], follows_heading=True),
        ".SH COMMANDS",
        *_table(overview.table("Commands")),
    ]
    for name, command in program.commands.items():
        lines += _command(name, command, program.commands["run"])
    lines += [".SH ENVIRONMENT", *_table(overview.table("Environment"))]
    lines += [".SH EXIT STATUS", *_table(overview.table("Exit statuses"))]
    lines += [".SH SEE ALSO", *_prose(SEE_ALSO)]
    return "\n".join(lines) + "\n"
