"""Writes the man page and the shells' completion, in share/, from a built program's help.

They are committed, so that installing needs neither Python nor a program that can run on the
building machine. A test keeps them current.
"""

import argparse
from pathlib import Path

import completions
import help_text
from man_page import man_page

SHARE = help_text.ROOT / "share"


def files_for(program: help_text.Program) -> dict[Path, str]:
    return {
        SHARE / "man/man1/softpod.1": man_page(program),
        SHARE / "bash-completion/completions/softpod": completions.bash(program),
        SHARE / "zsh/site-functions/_softpod": completions.zsh(program),
        SHARE / "fish/vendor_completions.d/softpod.fish": completions.fish(program),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("softpod", type=Path, help="the built program")
    for path, text in files_for(help_text.read(parser.parse_args().softpod)).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
