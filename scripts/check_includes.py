"""Checks that each folder includes only the folders in earlier rows of the architecture."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/softpod"
ROWS = [
    [PUBLIC],
    ["src/base"],
    ["src/tensor", "src/proto"],
    ["src/kernels", "src/ir", "src/graph", "src/io"],
    ["src/eval", "src/import", "src/rewrite", "src/passes", "src/spmd", "src/stablehlo"],
    ["src/lower", "src/engine", "src/edit", "src/fold", "src/split"],
    ["src/cpu", "src/reference", "src/pjrt", "src/mpi", "src/check", "src/cut"],
    ["src/runtime"],
    ["src/hostops", "src/data", "src/numerics", "src/convert", "src/export"],
    ["src/inspect"],
    ["src/api"],
]
ROW_OF = {folder: number for number, row in enumerate(ROWS) for folder in row}
FRONTS = ["cli", "examples", "plugin", "python"]  # These use the public header only.
# The server runs models through the public header, but shares these with the library and the CLI.
SERVER = "server"
SHARED_WITH_SERVER = ["src/base", "src/tensor", "src/proto", "src/io", "src/graph", "cli"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str:
    return path.parts[0] if path.parts[0] in (*FRONTS, SERVER) else "/".join(path.parts[:2])


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that `source` means by `name`, or None for a system header."""
    written = name.replace(".pb-c.h", ".proto")
    for base in (source.parent, Path("src"), Path("include"), Path()):
        path = Path(os.path.normpath(base / written))
        if (root / path).is_file():
            return path
    return None


def may_include(folder: str, other: str) -> bool:
    if other in (folder, PUBLIC):
        return True
    if folder == SERVER:
        return other in SHARED_WITH_SERVER
    return folder in ROW_OF and other in ROW_OF and ROW_OF[other] < ROW_OF[folder]


def violations(root: Path) -> Iterator[str]:
    tops = ("include", "src", SERVER, *FRONTS)
    files = [file for top in tops for file in (root / top).rglob("*")]
    for source in sorted(f.relative_to(root) for f in files if f.suffix in (".c", ".h", ".inc")):
        folder = folder_of(source)
        if folder not in ROW_OF and folder not in (*FRONTS, SERVER):
            yield f"{source}: {folder} has no row; give it one in {Path(__file__).name}"
            continue
        for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            header = resolve(root, source, match[1]) if match else None
            if header and not may_include(folder, folder_of(header)):
                yield f"{source}:{number}: {folder} may not include {header}"


def main(root: Path) -> int:
    found = list(violations(root))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parents[1]))
