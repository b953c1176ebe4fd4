"""Completion for bash, zsh and fish, from the program's help."""

import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterable

from help_text import Flag, Program

NOTICE = "# Written by scripts/write_share.py."


def _is_path(flag: Flag) -> bool:
    return flag.value.partition(".")[0] in ("FILE", "PATH", "PREFIX", "MODEL")


def _extension(flag: Flag) -> str:
    return flag.value.partition(".")[2]


def _takes_model(program: Program, command: str) -> bool:
    return "MODEL" in program.commands[command].usages[0]


# ---- bash ----

BASH = """{notice}
_softpod() {{
  local cur prev words cword split flags= takes_model=true
  _init_completion -s || return
  if ((cword == 1)) || [[ $cword == 2 && ${{words[1]}} == help ]]; then
    COMPREPLY=($(compgen -W '{commands}' -- "$cur"))
    return
  fi
  case ${{words[1]}} in
{cases}
    *) return ;;
  esac
  if [[ $split == true ]]; then
    return
  elif [[ $cur == -* ]]; then
    COMPREPLY=($(compgen -W "$flags --help" -- "$cur"))
  elif $takes_model; then
    _filedir
  fi
}}
complete -F _softpod softpod
"""


def _bash_action(flag: Flag) -> str:
    action = "return"
    if flag.choices:
        action = f"""COMPREPLY=($(compgen -W '{" ".join(flag.choices)}' -- "$cur")); return"""
    elif flag.value == "DIR":
        action = "_filedir -d; return"
    elif _is_path(flag):
        action = f"_filedir {_extension(flag)}".strip() + "; return"
    return f"if [[ $split == true ]]; then {action}; fi" if flag.is_value_optional else action


def _wrapped(words: Iterable[str], separator: str) -> list[str]:
    return textwrap.wrap(separator.join(words), 84, break_on_hyphens=False)


def _bash_case(program: Program, command: str) -> str:
    flags = program.commands[command].flags
    by_action = defaultdict(list)
    for flag in flags:
        if flag.value:
            by_action[_bash_action(flag)].append(flag.name)
    lines = [f"{command})"]
    if not _takes_model(program, command):
        lines += ["  takes_model=false"]
    if flags:
        listed = _wrapped((flag.name for flag in flags), " ")
        lines += ["  flags='", *(f"    {line}" for line in listed), "  '", "  case $prev in"]
        for action, names in by_action.items():
            lines += ["    " + " \\\n    ".join(_wrapped(names, " | ")) + ")", f"      {action} ;;"]
        lines += ["  esac"]
    return textwrap.indent("\n".join([*lines, "  ;;"]), "    ")


def bash(program: Program) -> str:
    return BASH.format(
        notice=NOTICE,
        commands=" ".join([*program.commands, "help", "--help", "--version"]),
        cases="\n".join(_bash_case(program, command) for command in program.commands),
    )


# ---- zsh ----

ZSH = """#compdef softpod
{notice}
local -a commands=(
{commands}
)
if ((CURRENT == 2)) || [[ $CURRENT == 3 && $words[2] == help ]]; then
  _describe command commands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}
esac
"""


def _zsh_action(flag: Flag) -> str:
    if flag.choices:
        return f"({' '.join(flag.choices)})"
    if flag.value == "DIR":
        return "_files -/"
    if not _is_path(flag):
        return " "
    return f'_files -g "*.{_extension(flag)}"' if _extension(flag) else "_files"


def _zsh_spec(flag: Flag) -> str:
    name = "*" + flag.name if "repeatable" in flag.help else flag.name
    meaning = "[" + re.sub(r"[][\\]", r"\\\g<0>", flag.help) + "]"
    if not flag.value:
        return name + meaning
    value = flag.value.replace(":", r"\:") + ":" + _zsh_action(flag)
    return f"{name}=-{meaning}::{value}" if flag.is_value_optional else f"{name}={meaning}:{value}"


def _zsh_case(program: Program, command: str) -> str:
    specs = [*map(_zsh_spec, program.commands[command].flags), "(- *)--help[list the flags]"]
    if _takes_model(program, command):
        specs.append("1:MODEL:_files")
    arguments = "".join(f" \\\n      {shlex.quote(spec)}" for spec in specs)
    return f"  {command})\n    _arguments -S{arguments}\n    ;;"


def zsh(program: Program) -> str:
    summaries = program.overview.table("Commands") | {"help": "describe a command"}
    return ZSH.format(
        notice=NOTICE,
        commands="\n".join(f"  {shlex.quote(f'{c}:{text}')}" for c, text in summaries.items()),
        cases="\n".join(_zsh_case(program, command) for command in program.commands),
    )


# ---- fish ----


def _fish_value(flag: Flag) -> str:
    if not flag.value:
        return ""
    required = "" if flag.is_value_optional else " -r"
    if flag.choices:
        return f"{required} -f -a '{' '.join(flag.choices)}'"
    if flag.value == "DIR":
        return f"{required} -f -a '(__fish_complete_directories)'"
    return required + (" -F" if _is_path(flag) else " -f")


def fish(program: Program) -> str:
    is_first = "__fish_use_subcommand; or __fish_seen_subcommand_from help"
    lines = [NOTICE, f"set -l first -c softpod -n '{is_first}' -f"]
    for command, summary in program.overview.table("Commands").items():
        lines += [
            "",
            f"complete $first -a {command} -d {shlex.quote(summary)}",
            f"set -l own -c softpod -n '__fish_seen_subcommand_from {command}'",
        ]
        lines += [
            f"complete $own -l {flag.name[2:]}{_fish_value(flag)} -d {shlex.quote(flag.help)}"
            for flag in program.commands[command].flags
        ]
        if not _takes_model(program, command):
            lines.append("complete $own -f")
    return "\n".join(lines) + "\n"
