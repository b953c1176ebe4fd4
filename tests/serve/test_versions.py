"""Versions come and go with their folders, and a model that serves never stops serving."""

import contextlib
import shutil
import signal

import pytest

from serve_support import MODELS, add_version
from serve_versions import answer, asking, changes, health

SHARD = "variables/variables.data-00000-of-00001"


@pytest.fixture
def base(tmp_path):
    (tmp_path / "m").mkdir()
    return tmp_path / "m"


def test_a_new_version_is_swapped_in_and_out_again_with_no_failed_request(serve, base):
    add_version(base, 1)
    server = serve(base)
    with asking(server) as answers:
        add_version(base, 2)
        server.wait_for_version("m", 1, "END")
        assert server.states("m") == {2: "AVAILABLE", 1: "END"}
        gone = server.post("/v1/models/m/versions/1:predict", {"instances": [0]})
        assert gone.status == 404
        assert gone.json == {"error": "Servable not found for request: Specific(m, 1)"}
        shutil.rmtree(base / "2")
        server.wait_for_version("m", 2, "END")
    assert changes(answers) == [1, 2, 1]


def test_a_broken_version_is_reported_once_and_loaded_when_it_is_mended(serve, base):
    add_version(base, 1)
    for version in (2, 3, 4):
        add_version(base, version)
    (base / "2" / SHARD).write_bytes(b"cut")
    shutil.rmtree(base / "3/variables")
    (base / "4/saved_model.pb").write_bytes((base / "1/saved_model.pb").read_bytes()[:5000])
    (base / "5").mkdir()

    server = serve(base)
    with asking(server) as answers:
        codes = {version: health(server, version)[:2] for version in range(1, 6)}
        assert codes == {
            1: ("AVAILABLE", "OK"), 2: ("END", "DATA_LOSS"), 3: ("END", "NOT_FOUND"),
            4: ("END", "DATA_LOSS"), 5: ("END", "NOT_FOUND"),
        }  # fmt: skip
        assert "variables.index" in health(server, 3)[2]
        shutil.copy(MODELS / "half_plus_n/2" / SHARD, base / "2" / SHARD)
        server.wait_for_version("m", 1, "END")
    assert changes(answers) == [1, 2]
    assert health(server, 2) == ("AVAILABLE", "OK", "")
    for version in (2, 3, 4, 5):
        assert server.log.count(f"cannot load version {version} of m") == 1


def test_a_version_outlives_its_files(serve, base):
    add_version(base, 1)
    add_version(base, 2)
    server = serve(base)
    (base / "2" / SHARD).write_bytes((MODELS / "half_plus_n/4" / SHARD).read_bytes())
    assert answer(server) == 2
    (base / "3").mkdir()
    shutil.rmtree(base / "2")
    server.wait_for_version("m", 3, "END")
    shutil.rmtree(base)
    server.wait_for_log("cannot list")
    assert server.states("m") == {3: "END", 2: "AVAILABLE"}
    assert server.predict("m", instances=[2, 4, 6]) == {"predictions": [3, 4, 5]}


def test_a_request_keeps_its_version_loaded_and_sigint_drains(serve, base):
    add_version(base, 1, MODELS / "slow/1")
    server = serve(base, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with contextlib.closing(server.connect()) as endless:
        endless.request("POST", "/v1/models/m:predict", '{"instances": [2000000000]}')
        add_version(base, 2)
        server.wait_for_version("m", 1, "UNLOADING")
        assert answer(server) == 2
    server.wait_for_version("m", 1, "END")
    server.process.send_signal(signal.SIGINT)
    assert "draining" in server.wait()
