"""A version is warmed up before it serves, and gives its memory back afterwards."""

import re
from pathlib import Path

import numpy as np
import pytest

from serve_graphs import integer, meta_graph, node, save, tfrecord, write_warm_up
from serve_grpc import prediction_log_pb2, to_proto
from serve_support import ALONE, MODELS, add_version, wait_until
from serve_versions import answer, health


@pytest.fixture
def base(tmp_path):
    (tmp_path / "m").mkdir()
    return tmp_path / "m"


def test_the_server_waits_for_its_first_version(serve, base):
    server = serve("--model_name=m", f"--model_base_path={base}/later", ready=False)
    server.wait_for_log("waiting for a version of m")
    assert server.get("/readyz").status == 503
    assert server.get("/v1/models/m").json == {"error": "Could not find any versions of model m"}
    add_version(base / "later", 3)
    wait_until(lambda: server.get("/readyz").status == 200)
    assert answer(server) == 3


def test_unloading_gives_the_memory_back(serve, base, request):
    if request.config.getoption("--build").name in ("asan", "tsan"):
        pytest.skip("a sanitizer keeps freed memory")
    mebibytes = 64
    shape = f"tensor_shape {{ dim {{ size: {mebibytes << 18} }} }}"
    ones = f"tensor {{ dtype: DT_FLOAT {shape} float_val: 1 }}"
    nodes = [
        node("ones", "Const", dtype="type: DT_FLOAT", value=ones),
        node("at", "StringToNumber", "x", out_type="type: DT_INT32"),
        node("one", "Gather", "ones", "at", Tparams="type: DT_FLOAT", Tindices="type: DT_INT32"),
    ]
    save(base / "1", meta_graph(nodes, {"one": "DT_FLOAT"}))
    server = serve(base)

    def resident():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024

    assert server.predict("m", signature_name="one", inputs="5") == {"outputs": 1}
    before = resident()
    add_version(base, 2)
    server.wait_for_version("m", 1, "END")
    assert before - resident() > 0.8 * mebibytes


# ---- Warm-up ----


def warm_up_request(dtype=np.int32, **inputs):
    log = prediction_log_pb2.PredictionLog()
    for name, value in inputs.items():
        log.predict_log.request.inputs[name].CopyFrom(to_proto(np.array(value, dtype)))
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


@pytest.mark.parametrize("model", ["batched", "half_plus_n"])
def test_every_allowed_batch_size_is_compiled_before_a_version_serves(serve, tmp_path, model):
    """The first has a BatchFunction, and the server batches for the second."""
    (tmp_path / "b").write_text("max_batch_size { value: 8 } allowed_batch_sizes: [2, 4, 8]")
    flags = [] if model == "batched" else ["--enable_batching", "--batching_parameters_file=b"]
    server = serve(MODELS / model, *flags)

    def compiled():
        return int(
            re.search(rb"softpod_compilations_total{.*} (\d+)", server.get("/metrics").body)[1]
        )

    at_start = compiled()
    for rows in range(1, 9):
        server.predict(model, instances=[0] * rows)
    assert compiled() == at_start >= 3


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


def test_a_loop_that_zeros_never_end_is_stopped_and_the_version_serves(serve):
    server = serve(ALONE / "endless", "--warmup_timeout_ms=100")
    assert server.log.count("gave up warming version 1 of endless on zeros") == 1
    assert server.predict("endless", instances=[4]) == {"predictions": [12]}


def save_with_endless_init(folder):
    types = {"output_types": "list { type: DT_INT64 }", "output_shapes": "list { shape {} }"}
    nodes = [
        integer("zero", 0), integer("one", 1), integer("many", 2**62),
        node("range", "RangeDataset", "zero", "many", "one", **types),
        node("batches", "ShardDataset", "range", "many", "zero", **types),
        node("init", "DatasetToSingleElement", "batches", **types),
    ]  # fmt: skip
    save(folder, meta_graph(nodes, {"one": "DT_INT64"}, init="init"))


def test_an_init_op_that_overruns_fails_its_version(serve, base):
    add_version(base, 1)
    save_with_endless_init(base / "2")
    server = serve(base, "--load_timeout_ms=3000")
    state, code, message = health(server, 2)
    assert (state, code) == ("END", "DEADLINE_EXCEEDED")
    assert "--load_timeout_ms" in message
    assert answer(server) == 1


def test_stopping_does_not_wait_for_an_init_op(serve, base):
    add_version(base, 1)
    server = serve(base, "--file_system_poll_wait_seconds=1")
    save_with_endless_init(base / "next")
    (base / "next").rename(base / "2")
    wait_until(lambda: "LOADING" in str(server.get("/v1/models/m").json))
    server.stop()
    assert server.process.returncode == 0


def test_a_warm_up_request_that_overruns_fails_its_version(serve, base):
    add_version(base, 1)
    add_version(base, 2, ALONE / "endless/1")
    write_warm_up(base / "2", warm_up_request(np.float32, x=[0]))
    server = serve(base, "--warmup_timeout_ms=500")
    state, code, message = health(server, 2)
    assert (state, code) == ("END", "DEADLINE_EXCEEDED")
    assert "warm-up request 1" in message
    assert "--warmup_timeout_ms" in message
    assert answer(server) == 1
