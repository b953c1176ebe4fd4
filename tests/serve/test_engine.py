"""softpod serve --engine."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from serve_support import FREE_PORTS, HANG_SECONDS, MODELS


def test_a_plugins_devices_serve_every_request(serve, pjrt_engine, pjrt_cache):
    server = serve(MODELS / "half_plus_n", f"--engine={pjrt_engine},devices=2")
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda x: server.predict("half_plus_n", instances=[x]), range(32))
    assert [reply["predictions"] for reply in replies] == [[x / 2 + 4] for x in range(32)]
    assert any(pjrt_cache.iterdir())


def test_without_its_plugin_the_server_does_not_start(build, tmp_path):
    engine = f"--engine=pjrt:{tmp_path}/absent.so"
    command = [build / "softpod", "serve", *FREE_PORTS, MODELS / "half_plus_n", engine]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 1
    assert "absent.so" in done.stderr
