"""The man page, and completion in real shells."""

import contextlib
import os
import pty
import re
import select
import shutil
import signal
import subprocess

import pytest

import help_text
from write_share import SHARE, files_for

MAN_PAGE = SHARE / "man/man1/softpod.1"
HANG_SECONDS = 120


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def program(request):
    return help_text.read(request.config.getoption("--build").resolve() / "softpod")


def test_the_files_are_those_of_todays_help(program):
    stale = [path.name for path, text in files_for(program).items() if path.read_text() != text]
    assert not stale, "run `make share`, and commit the result"


def test_every_commands_help_fits_a_terminal(softpod, program):
    for words in [[], *([command] for command in program.commands)]:
        assert [line for line in softpod(*words, "--help").stdout.splitlines() if line[80:]] == []


def test_the_man_page_is_well_formed():
    done = subprocess.run([tool("mandoc"), "-Tlint", "-Wwarning", MAN_PAGE], capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_the_man_page_has_each_commands_flags_and_examples(program):
    page = subprocess.check_output([tool("mandoc"), "-Tascii", MAN_PAGE], text=True)
    sections = re.split(r"(?m)^(\S.*)\n", re.sub(".\b", "", page))
    sections = dict(zip(sections[1::2], sections[2::2], strict=True))
    for name, command in program.commands.items():
        text = sections[f"SOFTPOD {name.upper()}"]
        assert {flag.name for flag in command.flags} <= set(re.findall(r"--[\w-]+", text))
        assert all(example in text for example in command.lists.get("Examples", []))
    assert "SOFTPOD_MAX_ISA" in sections["ENVIRONMENT"]


# ---- Completion ----

# Each ends with what Tab adds, in brackets.
LINES = [
    "softpod ins[pect]",
    "softpod help conv[ert]",
    "softpod run mod[el.pb]",
    "softpod run model.pb --prec[ision]",
    "softpod run model.pb --precision t[pu]",
    "softpod run model.pb --precision=t[pu]",
    "softpod run model.pb --init a --ini[t]",
    "softpod run model.pb --feeds inputs.[npz]",
    "softpod run model.pb --allow-write inp[uts_folder]",
    "softpod run model.pb --profile=st[eps]",
    "softpod run --profile mod[el.pb]",
    "softpod run --strict mod[el.pb]",
    "softpod run model.pb --steps mod[]",
    "softpod run model.pb --call[]",
    "softpod bench model.pb --call[ers]",
    "softpod diff model.pb --base-engine ref[erence]",
    "softpod convert model.pb --format fr[ozen]",
    "softpod serve --model_base[_path]",
    "softpod serve --enable_batching=f[alse]",
    "softpod ops mod[]",
]


def typed_and_added(line):
    return line.rstrip("]").split("[")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("completion")
    (folder / "inputs_folder").mkdir()
    for name in "model.pb", "inputs.npz", "inputs.txt":
        (folder / name).touch()
    return folder


SET_UP = {
    "bash": (
        ["--norc", "--noprofile"],
        f"XDG_DATA_DIRS='{SHARE}'; . /usr/share/bash-completion/bash_completion",
    ),
    "zsh": (
        ["-f"],
        f"fpath=('{SHARE}/zsh/site-functions' $fpath); autoload compinit; compinit -uD",
    ),
}


@pytest.fixture(scope="module", params=SET_UP)
def type_line(request, folder):
    """Types a line into an interactive shell, where `softpod` only prints its arguments."""
    flags, set_up = SET_UP[request.param]
    terminal, device = pty.openpty()
    shell = subprocess.Popen(
        [tool("setsid"), "--ctty", tool(request.param), *flags, "-i"],
        stdin=device,
        stdout=device,
        stderr=device,
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "dumb", "HISTFILE": ""},
    )
    os.close(device)

    def type_line(keys):
        os.write(terminal, keys.encode() + b"\n")
        shown = b""
        while not (ran := re.search(rb"RAN: (.*)\r\n(?s:.*)READY>", shown)):
            assert select.select([terminal], [], [], HANG_SECONDS)[0], shown
            shown += os.read(terminal, 4096)
        return ran[1].decode()

    type_line(f"""{set_up}; softpod() {{ echo RAN': 'softpod "$@"; }}; PS1=READY'>'; softpod""")
    yield type_line
    with shell, contextlib.closing(os.fdopen(terminal)):
        shell.send_signal(signal.SIGKILL)


@pytest.mark.parametrize("line", LINES)
def test_tab_completes(type_line, line):
    typed, added = typed_and_added(line)
    # zsh follows a flag with an equals sign, and bash a folder with a slash.
    assert type_line(typed + "\t").rstrip("=/") == typed + added


# fish does not choose files by their extension.
@pytest.mark.parametrize("line", [line for line in LINES if "--feeds" not in line])
def test_fish_completes(folder, line):
    typed, added = typed_and_added(line)
    script = f"source '{SHARE}/fish/vendor_completions.d/softpod.fish'; complete -C '{typed}'"
    offered = subprocess.check_output(
        [tool("fish"), "--no-config", "-c", script], cwd=folder, env={"HOME": folder}, text=True
    )
    word = typed.split()[-1]
    found = {offer.split("\t")[0].rstrip("=/") for offer in offered.splitlines()}
    assert {offer for offer in found if offer.startswith(word)} == (
        {word + added} if added else set()
    )
