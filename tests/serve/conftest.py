"""Fixtures that run `softpod serve`. A server must end with status 0 and no sanitizer's report."""

import contextlib

import pytest

from serve_support import MODELS, Server


@contextlib.contextmanager
def servers(config, folder):
    build = config.getoption("--build").resolve()
    with contextlib.ExitStack() as started:
        yield lambda *args, **options: started.enter_context(
            Server(build, *args, **{"cwd": folder} | options)
        )


@pytest.fixture
def serve(request, tmp_path):
    """serve(*flags) gives a Server that is ready, and that lasts until the test ends."""
    with servers(request.config, tmp_path) as start:
        yield start


@pytest.fixture(scope="module")
def serve_for_module(request, tmp_path_factory):
    with servers(request.config, tmp_path_factory.mktemp("serve")) as start:
        yield start


@pytest.fixture(scope="module")
def server(serve_for_module, tmp_path_factory):
    """One server for a whole file, with every version of every model in tests/data/serving.

    half_plus_n has the labels "stable", for version 2, and "canary", for version 4.
    """
    labels = 'version_labels { key: "stable" value: 2 } version_labels { key: "canary" value: 4 }'
    models = [
        f'config {{ name: "{base.name}" base_path: "{base}" model_platform: "tensorflow" '
        f"model_version_policy {{ all {{}} }} {labels if base.name == 'half_plus_n' else ''} }}"
        for base in sorted(MODELS.iterdir())
    ]
    config = tmp_path_factory.mktemp("config") / "models.config"
    config.write_text(f"model_config_list {{ {' '.join(models)} }}")
    return serve_for_module(f"--model_config_file={config}")


@pytest.fixture
def client(server):
    """A gRPC connection to `server`."""
    from serve_grpc import Client

    with Client(server.grpc_port) as connected:
        yield connected
