#!/usr/bin/env python3
"""A stand-in for `softpod run`, which converts the model and runs the result in stock TensorFlow.

    stand_in.py run MODEL [flags]        the flags that the conformance cases use
    stand_in.py cases ROOT [PREFIX...]   every ROOT/GROUP/NAME with an answer, in one process

$SOFTPOD names the program that converts. The default is build/softpod.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)
Arrays = dict[str, Any]
SOFTPOD = Path(os.environ.get("SOFTPOD") or Path(__file__).parents[2] / "build/softpod").resolve()
HANG_SECONDS = 60


class RunError(Exception):
    """What `softpod run` would print before it exits with status 1."""


def parse(args: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="stand_in.py run", allow_abbrev=False)
    parser.add_argument("model", type=Path)
    for flag in ("--cores", "--tags", "--signature", "--restore", "--feeds", "--out"):
        parser.add_argument(flag)
    for flag in ("--init", "--target", "--fetch"):
        parser.add_argument(flag, action="append", default=[])
    parser.add_argument("--steps", type=int, default=1)
    return parser.parse_args(args)


def convert(options: argparse.Namespace, folder: Path, softpod: Path) -> Path:
    """Writes the model in the format that it came in."""
    suffix = "" if options.model.is_dir() else ".meta" if options.model.suffix == ".meta" else ".pb"
    out = folder / f"converted{suffix}"
    command = [softpod, "convert", options.model, "--out", out]
    if options.tags:
        command += ["--tags", options.tags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    if done.returncode:
        raise RunError(done.stderr)
    return out


def load(session: Any, path: Path, options: argparse.Namespace) -> Any:
    """Returns the signature to run, or None."""
    if path.is_dir():
        meta = v1.saved_model.loader.load(session, ["serve"], str(path))
        by_default = None if options.fetch or options.target else "serving_default"
        return meta.signature_def.get(options.signature or by_default or "")
    if path.suffix == ".pb":
        tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
    elif (saver := v1.train.import_meta_graph(str(path))) and options.restore:
        saver.restore(session, options.restore)
    return None


def tensor_name(name: str, keys: Any) -> str:
    return str(keys[name].name) if name in keys else name if ":" in name else f"{name}:0"


def read_arrays(path: Any) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def play(session: Any, signature: Any, options: argparse.Namespace) -> Arrays:
    inputs, outputs = (signature.inputs, signature.outputs) if signature else ({}, {})
    given = read_arrays(options.feeds) if options.feeds else {}
    feeds = {tensor_name(key, inputs): value for key, value in given.items()}
    fetches = {key: tensor_name(key, outputs) for key in options.fetch or outputs}
    for node in options.init:
        session.run(node, feeds)
    results = {}
    for _ in range(options.steps):
        results, _ = session.run([fetches, options.target], feeds)
    arrays = {key: np.asarray(value) for key, value in results.items()}
    return {key: a.astype("S") if a.dtype == object else a for key, a in arrays.items()}


def run(options: argparse.Namespace, softpod: Path = SOFTPOD) -> Arrays:
    config = v1.ConfigProto(operation_timeout_in_ms=1000 * HANG_SECONDS)
    with tempfile.TemporaryDirectory() as folder, v1.Session("", tf.Graph(), config) as session:
        path = convert(options, Path(folder), softpod)
        try:
            return play(session, load(session, path, options), options)
        except tf.errors.OpError as error:
            codes = {getattr(tf.errors, name): name for name in dir(tf.errors) if name.isupper()}
            raise RunError(f"{codes[error.error_code]}: {error.message}") from None
        except ValueError as error:  # Importing a graph reports INVALID_ARGUMENT so.
            raise RunError(f"INVALID_ARGUMENT: {error}") from None


def check_case(folder: Path, softpod: Path = SOFTPOD) -> None:
    """Raises AssertionError or RunError unless TensorFlow gets the case's answers."""
    case = json.loads((folder / "case.json").read_text("utf-8"))
    with contextlib.chdir(folder):
        got = run(parse(case["args"]), softpod)
    for key, want in read_arrays(folder / "expect.npz").items():
        assert key in got, f"{key} is missing"
        assert got[key].shape == want.shape, f"{key} has the shape {got[key].shape}"
        assert got[key].dtype == want.dtype or want.dtype.kind == "S", f"{key} is {got[key].dtype}"
        if want.dtype.kind in "fc":
            rtol, atol = case.get("rtol", 1e-4), case.get("atol", 1e-5)
            np.testing.assert_allclose(got[key], want, rtol, atol, err_msg=key)
        else:
            np.testing.assert_array_equal(got[key], want, err_msg=key)


def check_cases(root: Path, prefixes: list[str]) -> int:
    names = sorted(str(file.parent.relative_to(root)) for file in root.glob("*/*/expect.npz"))
    names = [name for name in names if name.startswith(tuple(prefixes) or "")]
    failed = 0
    for name in names:
        try:
            check_case(root / name)
        except (AssertionError, RunError) as error:
            failed += 1
            print(f"FAIL {name}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed or not names else 0


def main(args: list[str]) -> int:
    if len(args) < 2 or args[0] not in ("run", "cases"):
        print(__doc__, file=sys.stderr)
        return 2
    if args[0] == "cases":
        return check_cases(Path(args[1]).resolve(), args[2:])
    options = parse(args[1:])
    try:
        results = run(options)
    except RunError as error:
        print(error, file=sys.stderr)
        return 1
    if options.out:
        np.savez(options.out, **results)
    else:
        print(results)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
