"""`pytest --softpod` gives the tests a TPU. Without that option this plugin does nothing."""

import argparse

import pytest

from softpod import dropin


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("softpod")
    group.addoption("--softpod", action="store_true", help="give TensorFlow a software TPU")
    group.addoption(
        "--softpod-cores", type=int, metavar="N", help="its cores (default: 8); implies --softpod"
    )
    group.addoption(
        "--softpod-engine",
        metavar="NAME",
        help="cpu (default), cuda or pjrt:PLUGIN.so; implies --softpod",
    )
    group.addoption(
        "--softpod-strict", action="store_true", help="refuse what a TPU would; implies --softpod"
    )
    group.addoption(
        "--softpod-check-numerics",
        action="store_true",
        help="fail at the first node that makes a NaN; implies --softpod",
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
        "engine": args.softpod_engine,
        "strict": args.softpod_strict or None,
        "check_numerics": args.softpod_check_numerics or None,
    }
    given = {name: value for name, value in options.items() if value is not None}
    try:
        if args.softpod or given:
            dropin.install(**given)
    except ValueError as error:
        raise pytest.UsageError(f"softpod: {error}") from None
