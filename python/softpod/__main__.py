"""`python -m softpod`: runs a script or a module as `python` would, with a TPU."""

import argparse
import builtins
import dataclasses
import importlib.machinery
import io
import pkgutil
import runpy
import sys
from pathlib import Path
from types import ModuleType, TracebackType

import softpod
from softpod import dropin
from softpod.dropin import plugin
from softpod.dropin.importing import after_import
from softpod.dropin.options import PRECISIONS, Options, checked_options, path_mapping


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if args.version:
        print("softpod", softpod.__version__)
        return
    if not command:
        if args.module:
            parser.error("-m needs the name of a module")
        parser.exit(2, parser.format_help())
    try:
        options = checked_options(
            args.cores,
            args.threads,
            args.precision,
            dict(args.map_path),
            args.strict,
            args.check_numerics,
            args.engine,
        )
        plugin.check_engine_name(options.engine)
    except ValueError as error:
        parser.error(str(error))
    dropin.install(**vars(options))
    after_import("multiprocessing.spawn", lambda: _install_in_spawned_processes(options))
    _run(command, args.module)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m softpod",
        usage="%(prog)s [flags] (SCRIPT | -m MODULE) [ARGS]",
        description="Runs an unmodified TensorFlow TPU program on this machine's CPUs or GPUs.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--cores", type=int, default=8, metavar="N", help="TPU cores (default: 8)")
    add("--threads", type=int, metavar="N", help="threads that compute (default: one for each CPU)")
    add(
        "--engine",
        default="cpu",
        metavar="NAME",
        help="cpu (default), cuda, reference or pjrt:PLUGIN",
    )
    add(
        "--precision",
        choices=PRECISIONS,
        default="float32",
        help="tpu multiplies in bfloat16 (default: float32)",
    )
    add(
        "--map-path",
        type=path_mapping,
        action="append",
        default=[],
        metavar="URL=DIR",
        help="a local folder for a URL such as gs://bucket; repeatable",
    )
    add("--strict", action="store_true", help="refuse the clusters that a TPU would refuse")
    add("--check-numerics", action="store_true", help="fail at the first node that makes a NaN")
    add("--version", action="store_true", help="print softpod's version, and exit")
    add("-m", dest="module", action="store_true", help="run a module, as python -m does")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _install_in_spawned_processes(options: Options) -> None:
    """They import the script afresh, and without the drop-in it would look for a cloud's TPU."""

    class InstallWhenUnpickled:
        def __reduce__(self) -> tuple[object, tuple[object, ...]]:
            return dropin.install, dataclasses.astuple(options)

    spawn = vars(sys.modules["multiprocessing.spawn"])
    describe = spawn["get_preparation_data"]
    spawn["get_preparation_data"] = lambda name: describe(name) | {"tpu": InstallWhenUnpickled()}


def _run(command: list[str], is_module: bool) -> None:
    # The program's module stays in place after it ends, for threads and exit handlers that pickle.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    sys.argv[:] = command
    try:
        if is_module:
            runpy._run_module_as_main(command[0])  # type: ignore[attr-defined]
        elif pkgutil.get_importer(command[0]):  # A folder or a zip file.
            _search_first(Path(command[0]).absolute())
            runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        else:
            _search_first(Path(command[0]).resolve().parent)
            source = _read_script(command[0])
            module.__file__ = path = str(Path(command[0]).absolute())
            module.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SystemExit:
        raise
    except BaseException:
        _hide_runner_frames()
        raise


def _search_first(folder: Path) -> None:
    """Replaces the working directory, which `python -m` put first unless it was told not to."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(folder)


def _read_script(path: str) -> bytes:
    try:
        with io.open_code(str(Path(path).absolute())) as file:
            return file.read()
    except OSError as error:
        print(f"python -m softpod: can't open file '{path}': {error.strerror}", file=sys.stderr)
        sys.exit(2)


def _hide_runner_frames() -> None:
    """Leaves the report, and the exit status or signal, to the interpreter."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        while frames and any(frames.tb_frame.f_globals is g for g in (globals(), vars(runpy))):
            frames = frames.tb_next
        report(kind, error.with_traceback(frames), frames)

    sys.excepthook = hook


if __name__ == "__main__":
    main()
