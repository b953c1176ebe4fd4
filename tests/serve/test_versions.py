"""Versions come and go with their folders, and a model that serves never stops serving."""

import contextlib
import shutil
import signal
import threading

import numpy as np
import pytest

from serve_graphs import tfrecord, write_warm_up
from serve_grpc import prediction_log_pb2, to_proto
from serve_support import MODELS, add_version, wait_until

SHARD = "variables/variables.data-00000-of-00001"


@pytest.fixture
def base(tmp_path):
    (tmp_path / "m").mkdir()
    return tmp_path / "m"


def answer(server, model="m"):
    """Version N of half_plus_n gives N for 0."""
    return server.predict(model, instances=[0])["predictions"][0]


def health(server, version):
    (only,) = server.get(f"/v1/models/m/versions/{version}").json["model_version_status"]
    return only["state"], only["status"]["error_code"], only["status"]["error_message"]


def configure(path, *models):
    """Each model is the inside of a `config`."""
    staged = path.with_suffix(".new")
    staged.write_text(f"model_config_list {{ {' '.join(f'config {{ {m} }}' for m in models)} }}")
    staged.rename(path)
    return f"--model_config_file={path}"


def model(name, base, policy="", **labels):
    pairs = " ".join(f'version_labels {{ key: "{k}" value: {v} }}' for k, v in labels.items())
    return f'name: "{name}" base_path: "{base}" model_version_policy {{ {policy} }} {pairs}'


@contextlib.contextmanager
def asking(server, model="m"):
    """Asks without pause, and collects each answer, or each failure's body."""
    answers, done = [], threading.Event()

    def ask():
        with contextlib.closing(server.connect()) as connection:
            while not done.is_set():
                reply = connection.ask("POST", f"/v1/models/{model}:predict", {"instances": [0]})
                answers.append(reply.json["predictions"][0] if reply.status == 200 else reply.body)
                done.wait(0.001)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        wait_until(lambda: answers)
        yield answers
        count = len(answers)
        wait_until(lambda: len(answers) > count + 1)
    finally:
        done.set()
        thread.join()


def changes(answers):
    return [now for before, now in zip([None, *answers], answers, strict=False) if now != before]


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
    server = serve(base)
    (base / "1" / SHARD).write_bytes((MODELS / "half_plus_n/4" / SHARD).read_bytes())
    assert answer(server) == 1
    shutil.rmtree(base / "1")
    (base / "2").mkdir()
    server.wait_for_version("m", 2, "END")
    assert answer(server) == 1
    shutil.rmtree(base)
    server.wait_for_log("cannot list")
    assert server.predict("m", instances=[2, 4, 6]) == {"predictions": [2, 3, 4]}


def test_the_server_waits_for_its_first_version(serve, base):
    server = serve("--model_name=m", f"--model_base_path={base}/later", ready=False)
    server.wait_for_log("waiting for a version of m")
    assert server.get("/readyz").status == 503
    assert server.get("/v1/models/m").json == {"error": "Could not find any versions of model m"}
    add_version(base / "later", 3)
    wait_until(lambda: server.get("/readyz").status == 200)
    assert answer(server) == 3


def test_each_policy_chooses_its_versions_by_number(serve, base, tmp_path):
    for name, source in {"9": 1, "10": 2, "0011": 3, "12.tmp": 4, "-13": 4, "9" * 20: 4}.items():
        shutil.copytree(MODELS / "half_plus_n" / str(source), base / name)
    (base / "14").write_text("a file")
    server = serve(
        configure(
            tmp_path / "config",
            model("plain", base),
            model("two", base, "latest { num_versions: 2 }"),
            model("all", base, "all {}", old=9),
            model("some", base, "specific { versions: [9, 10, 9] }"),
        )
    )
    served = {name: list(server.states(name)) for name in ("plain", "two", "all", "some")}
    assert served == {"plain": [11], "two": [11, 10], "all": [11, 10, 9], "some": [10, 9]}
    assert [answer(server, m) for m in ("plain", "some", "all/labels/old")] == [3, 2, 1]
    unknown = server.post("/v1/models/two/labels/old:predict", {"instances": [0]})
    assert unknown.status == 400
    assert unknown.json == {"error": "Unrecognized servable version label: old"}


def test_a_label_moves_only_to_a_version_that_serves(serve, base, tmp_path):
    add_version(base, 1)
    add_version(base, 3)
    path = tmp_path / "config"
    flag = configure(path, model("m", base, "specific { versions: 1 }", stable=1))
    server = serve(flag, "--model_config_file_poll_wait_seconds=1")
    with asking(server, "m/labels/stable") as answers:
        configure(path, model("m", base, "specific { versions: [2, 3] }", stable=2))
        server.wait_for_log("the label 'stable' names version 2 of m, which does not serve")
        add_version(base, 2)
        server.wait_for_version("m", 1, "END")
    assert changes(answers) == [1, 2]


def test_a_new_config_adds_moves_and_removes_models_but_a_bad_one_changes_nothing(serve, tmp_path):
    path, first, second = tmp_path / "config", tmp_path / "first", tmp_path / "second"
    add_version(first, 1)
    add_version(second, 1, MODELS / "half_plus_n/2")
    flag = configure(path, model("m", first), model("old", first))
    server = serve(flag, "--model_config_file_poll_wait_seconds=1")
    with asking(server) as answers:
        path.write_text("")
        server.wait_for_log("keeping the models as they are.*no model_config_list")
        assert answer(server, "old") == 1
        configure(path, model("m", second), model("new", first))
        server.wait_for_version("old", 1, "END")
    assert changes(answers) == [1, 2]
    assert answer(server, "new") == 1
    assert server.post("/v1/models/old:predict", {"instances": [0]}).status == 404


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


# ---- Warm-up ----


def warm_up_request(**inputs):
    log = prediction_log_pb2.PredictionLog()
    for name, value in inputs.items():
        log.predict_log.request.inputs[name].CopyFrom(to_proto(np.array(value, np.int32)))
    return tfrecord(log.SerializeToString())


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        (warm_up_request(index=[1]) + warm_up_request(index=[10]), "warm-up request 2 of"),
        (warm_up_request(index=[1])[:-3], "tf_serving_warmup_requests"),
        (warm_up_request(index=[1]) * 1001, "limit of 1000"),
        (tfrecord(b""), "no PredictionLog"),
    ],
    ids=["refused", "cut", "too many", "empty"],
)
def test_a_version_whose_warm_up_fails_does_not_serve(serve, base, records, complaint):
    for version, content in enumerate([warm_up_request(index=[9]), records], 1):
        add_version(base, version, MODELS / "lookup/1")
        write_warm_up(base / str(version), content)
    server = serve(base)
    assert server.states("m") == {2: "END", 1: "AVAILABLE"}
    assert complaint in health(server, 2)[2]
    assert serve(base, "--enable_model_warmup=false").states("m") == {2: "AVAILABLE"}


def test_warm_up_classifies_and_regresses(serve, base):
    for version, feature in ((1, "x"), (2, "unknown")):
        records = b""
        for method in ("classify", "regress"):
            log = prediction_log_pb2.PredictionLog()
            request = getattr(log, f"{method}_log").request
            request.model_spec.signature_name = method
            example = request.input.example_list.examples.add()
            example.features.feature[
                feature if method == "regress" else "x"
            ].float_list.value.append(1)
            records += tfrecord(log.SerializeToString())
        add_version(base, version)
        write_warm_up(base / str(version), records)
    server = serve(base)
    assert server.states("m") == {2: "END", 1: "AVAILABLE"}
    assert "warm-up request 2 of" in health(server, 2)[2]


def test_sigterm_ends_a_warm_up_that_never_would(serve, base):
    add_version(base, 1, MODELS / "slow/1")
    write_warm_up(base / "1", warm_up_request(steps=[2_000_000_000]))
    server = serve(base, "--drain_seconds=1000", ready=False)
    server.wait_for_version("m", 1, "LOADING")
    assert server.get("/readyz").status == 503
    assert "cannot load" not in server.stop()
