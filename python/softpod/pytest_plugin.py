"""`pytest --softpod` gives the tests a TPU. Without that option this plugin does nothing."""

import argparse

import pytest

from softpod import dropin
from softpod.dropin.options import PRECISIONS, path_mapping


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("softpod", "softpod (each of these implies --softpod)")
    add = group.addoption
    add("--softpod", action="store_true", help="give TensorFlow a software TPU")
    add("--softpod-cores", type=int, metavar="N", help="TPU cores (default: 8)")
    add("--softpod-threads", type=int, metavar="N", help="threads that compute")
    add("--softpod-engine", metavar="NAME", help="cpu (default), cuda, reference or pjrt:PLUGIN")
    add("--softpod-precision", choices=PRECISIONS, help="tpu multiplies in bfloat16")
    add(
        "--softpod-map-path",
        type=path_mapping,
        action="append",
        metavar="URL=DIR",
        help="a local folder for a URL such as gs://bucket; repeatable",
    )
    add("--softpod-strict", action="store_true", help="refuse the clusters that a TPU would refuse")
    add(
        "--softpod-check-numerics",
        action="store_true",
        help="fail at the first node that makes a NaN",
    )


# The earliest hook, because a conftest.py may look for the TPU as it is imported.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _install(early_config.known_args_namespace)


# For a plugin that a conftest.py names, which is loaded too late for that hook.
def pytest_configure(config: pytest.Config) -> None:
    _install(config.option)


def _install(args: argparse.Namespace) -> None:
    options = {
        "cores": args.softpod_cores,
        "threads": args.softpod_threads,
        "engine": args.softpod_engine,
        "precision": args.softpod_precision,
        "map_paths": dict(args.softpod_map_path or ()) or None,
        "strict": args.softpod_strict or None,
        "check_numerics": args.softpod_check_numerics or None,
    }
    given = {name: value for name, value in options.items() if value is not None}
    try:
        if args.softpod or given:
            dropin.install(**given)
    except ValueError as error:
        raise pytest.UsageError(f"softpod: {error}") from None
