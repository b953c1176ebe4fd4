"""usage: tidy.py BUILD [PATH...]

Runs clang-tidy in parallel on every C file that BUILD compiles, or on those under the PATHs.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def compile_commands(build: Path, paths: list[Path]) -> dict[Path, dict[str, str]]:
    """One command for each file, though a *.simd.c is compiled for every instruction set."""
    commands: dict[Path, dict[str, str]] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        file = Path(command["file"]).resolve()
        if not file.is_relative_to(build) and (not paths or any(map(file.is_relative_to, paths))):
            commands.setdefault(file, command)
    return commands


def is_clean(file: str, database: str) -> bool:
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", database, file], capture_output=True, text=True, check=False
    )
    if done.returncode:
        print(done.stdout or done.stderr, end="", flush=True)
    return not done.returncode


def main(build: Path, *paths: Path) -> int:
    commands = compile_commands(build, list(paths))
    # The largest go first, so that no worker is left alone with a slow one.
    files = [commands[f]["file"] for f in sorted(commands, key=lambda f: -f.stat().st_size)]
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        clean = sum(pool.map(lambda file: is_clean(file, database), files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    return 0 if files and clean == len(files) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(*(Path(word).resolve() for word in sys.argv[1:])))
