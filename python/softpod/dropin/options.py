"""The settings of a process's TPU system."""

import argparse
import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path

from softpod._errors import InvalidArgumentError

PRECISIONS = ("float32", "tpu")
MAX_CORES = 65536
MAX_THREADS = 1024


@dataclasses.dataclass(frozen=True)
class Options:
    cores: int
    threads: int | None  # None is one for each CPU that the process may use.
    precision: str
    map_paths: Mapping[str, str]  # From a URL's prefix to an absolute folder.
    strict: bool = False
    check_numerics: bool = False
    engine: str = "cpu"


def checked_options(
    cores: int,
    threads: int | None,
    precision: str,
    map_paths: Mapping[str, str | os.PathLike[str]] | None,
    strict: bool = False,
    check_numerics: bool = False,
    engine: str = "cpu",
) -> Options:
    if not isinstance(cores, int) or not 1 <= cores <= MAX_CORES:
        raise InvalidArgumentError(
            f"cores must be a whole number from 1 to {MAX_CORES}, not {cores!r}"
        )
    if threads is not None and (not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS):
        raise InvalidArgumentError(
            f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}"
        )
    if precision not in PRECISIONS:
        raise InvalidArgumentError(f"precision must be 'float32' or 'tpu', not {precision!r}")
    if not isinstance(engine, str) or "\0" in engine:
        raise InvalidArgumentError(f"engine must be a name such as 'cpu' or 'cuda', not {engine!r}")
    # Absolute, because a script may change its working directory.
    folders = {_prefix(url): str(Path(path).absolute()) for url, path in (map_paths or {}).items()}
    engine = ",".join(map(_with_absolute_path, engine.split(",")))
    return Options(cores, threads, precision, folders, bool(strict), bool(check_numerics), engine)


def path_mapping(text: str) -> tuple[str, str]:
    """Reads the value of --map-path."""
    url, _, folder = text.partition("=")
    if not url or not folder:
        raise argparse.ArgumentTypeError(f"expected URL=DIR, as in gs://bucket=data, not '{text}'")
    return url, folder


def _with_absolute_path(part: str) -> str:
    """For one of the parts of an engine's name."""
    match = re.fullmatch("(pjrt:|cache=)(.+)", part)
    return f"{match[1]}{Path(match[2]).absolute()}" if match and part != "cache=off" else part


def _prefix(url: str) -> str:
    if not re.match("gs://[^/]", url):
        raise InvalidArgumentError(
            f"cannot map '{url}'; expected gs://BUCKET or gs://BUCKET/FOLDER"
        )
    return url.rstrip("/")
