"""Finds the files that are built from C."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def library_path(name: str) -> Path:
    """The shared library with a file name such as "libsoftpod.so". ImportError if there is none."""
    # A folder that is asked for is the only one, so that a typo cannot load another build.
    if chosen := os.environ.get("SOFTPOD_LIBRARY_DIR"):
        folders = [Path(chosen).resolve()]
        advice = "Point SOFTPOD_LIBRARY_DIR at the folder that holds it, or unset it."
    else:
        folders = [_PACKAGE / "lib", _PACKAGE.parent.parent / "build"]
        advice = "In a checkout, run `make`; otherwise install softpod again."
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise ImportError(f"{name} is not in {' or '.join(map(str, folders))}. {advice}")
