"""What Predict, Classify and Regress check, and how calls are queued, stopped and given cores."""

import itertools
import time
from pathlib import Path

import grpc
import numpy as np
import pytest

from serve_graphs import node
from serve_grpc import Client, example, predict_request, to_array
from serve_support import HANG_SECONDS, MODELS, wait_until

FOR_EVER = {"steps": np.int32([2**31 - 1])}
SEVERAL = {"pair": np.float32([[1, 2]]), "count": np.int64([3]), "name": np.array([b"a"])}


def failure(call, *args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value.code().name, caught.value.details()


# ---- A model written out by hand, with the faults that TensorFlow's helpers would refuse ----


def dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def constant(name, dtype, shape, value=""):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(shape)} }} {value} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def signature(name, inputs, **outputs):
    kinds = {"examples": ("DT_STRING", [-1]), "x": ("DT_FLOAT", [1])}
    parts = [
        f"inputs {{ key: '{key}' value {{ name: '{source}:0' dtype: {kinds[source][0]} "
        f"tensor_shape {{ {dims(kinds[source][1])} }} }} }}"
        for key, source in inputs.items()
    ]
    parts += [f"outputs {{ key: '{k}' value {{ name: '{v}:0' }} }}" for k, v in outputs.items()]
    return f"signature_def {{ key: '{name}' value {{ {' '.join(parts)} }} }}"


@pytest.fixture(scope="module")
def handmade(serve_for_module, tmp_path_factory):
    floats, one, examples = "type: DT_FLOAT", f"shape {{ {dims([1])} }}", {"inputs": "examples"}
    nodes = [
        node("examples", "Placeholder", dtype="type: DT_STRING"),
        node("x", "Placeholder", dtype=floats, shape=one),
        node("variable", "VariableV2", dtype=floats, shape=one),
        node("set", "Assign", "variable", "x", T=floats),
        node("is_set", "IsVariableInitialized", "variable", dtype=floats),
        constant("f12", "DT_FLOAT", [1, 2]),
        constant("i11", "DT_INT32", [1, 1]),
        constant("s13", "DT_STRING", [1, 3], "string_val: 'a'"),
        *(constant(f"c{i}", "DT_FLOAT", [], f"float_val: {i}") for i in range(5)),
    ]
    signatures = [
        signature("many", {}, **{f"c{i}": f"c{i}" for i in range(5)}),
        signature("one_row", {"x": "x"}, y="x"),
        signature("set", {"x": "x"}, y="set"),
        signature("is_set", {}, y="is_set"),
        signature("scores", examples, scores="f12", other="c0"),
        signature("flat_scores", examples, scores="c0"),
        signature("integer_scores", examples, scores="i11"),
        signature("uneven", examples, scores="f12", classes="s13"),
        signature("wide", examples, outputs="f12"),
        signature("integers", examples, outputs="i11"),
    ]
    folder = tmp_path_factory.mktemp("handmade")
    (folder / "saved_model.pbtxt").write_text(
        f"meta_graphs {{ meta_info_def {{ tags: 'serve' }} graph_def {{ {' '.join(nodes)} }} "
        f"{' '.join(signatures)} }}"
    )
    with Client(serve_for_module(folder, "--model_name=m").grpc_port) as client:
        yield client


# ---- Checks ----


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"pair": SEVERAL["pair"], "count": SEVERAL["count"]},
            "Sent extra: {}. Missing but required: {name}.",
        ),
        (SEVERAL | {"more": np.int32(1)}, "Sent extra: {more}. Missing but required: {}."),
        (
            {"pair": SEVERAL["pair"], "count": SEVERAL["count"], "nam": SEVERAL["name"]},
            "not found in signature: nam. Inputs expected to be in the set {count,name,pair}.",
        ),
        (SEVERAL | {"count": np.int32([3])}, "to be int64 but int32 is provided"),
        (SEVERAL | {"pair": np.float32([[1, 2, 3]])}, "[?,2]"),
    ],
)
def test_inputs_must_be_those_of_the_signature(client, inputs, message):
    code, details = failure(client.predict, "several", inputs)
    assert code == "INVALID_ARGUMENT"
    assert message in details


def test_an_unknown_signature_has_each_methods_own_code(client):
    assert failure(client.predict, "several", SEVERAL, signature_name="no") == (
        "FAILED_PRECONDITION",
        'Serving signature key "no" not found.',
    )
    assert failure(client.regress, "several", [example(x=1.0)], signature_name="no") == (
        "INVALID_ARGUMENT",
        "No signature was found with the name: no",
    )


def test_every_output_filter_is_honoured_even_past_the_limit_on_plans(handmade):
    def predict(*names):
        request = predict_request("m", {}, signature_name="many")
        request.output_filter.extend(names)
        outputs = handmade.prediction.Predict(request, HANG_SECONDS).outputs
        return {name: float(to_array(tensor)) for name, tensor in outputs.items()}

    for count in range(1, 6):
        for chosen in itertools.combinations(range(4, -1, -1), count):
            assert predict(*(f"c{i}" for i in chosen)) == {f"c{i}": i for i in chosen}
    assert failure(predict, "c1", "c1")[1] == "duplicate output tensor alias: c1"
    assert failure(predict, "c")[1].endswith(
        "c Outputs expected to be in the set {c0,c1,c2,c3,c4}."
    )


def test_as_in_tensorflow_a_request_may_have_more_rows_than_are_declared(handmade):
    got = handmade.predict("m", {"x": np.float32([1, 2, 5])}, signature_name="one_row")
    assert got["y"].tolist() == [1, 2, 5]


def test_warming_up_with_zeros_changes_no_variable(handmade):
    assert not handmade.predict("m", {}, signature_name="is_set")["y"]
    handmade.predict("m", {"x": np.float32([1])}, signature_name="set")
    assert handmade.predict("m", {}, signature_name="is_set")["y"]


@pytest.mark.parametrize(
    ("method", "name", "examples", "message"),
    [
        ("classify", "scores", 0, "Input is empty."),
        ("classify", "scores", 2, "Expected scores output batch size of 2. Got: 1"),
        (
            "classify",
            "flat_scores",
            1,
            "Expected Tensor shape: [batch_size num_classes] but got []",
        ),
        ("classify", "integer_scores", 1, "Expected scores Tensor of DT_FLOAT"),
        ("classify", "uneven", 1, "should match in dim_size(1). Got 3 vs. 2"),
        ("classify", "wide", 1, 'at least one of "classes" or "scores"'),
        ("classify", "many", 1, "Expected one input Tensor."),
        ("regress", "one_row", 1, "No regression inputs found"),
        ("regress", "flat_scores", 1, "No regression outputs found"),
        ("regress", "wide", 1, "[batch_size] or [batch_size, 1] but got [1,2]"),
        ("regress", "integers", 2, "did not match output batch size: 2 vs. 1"),
        ("regress", "integers", 1, "Expected output Tensor of DT_FLOAT."),
    ],
)
def test_classifiers_and_regressors_must_have_the_standard_form(
    handmade, method, name, examples, message
):
    call = getattr(handmade, method)
    code, details = failure(call, "m", [example(x=1.0)] * examples, signature_name=name)
    assert code == "INVALID_ARGUMENT"
    assert message in details


def test_each_example_inherits_the_context_and_may_override_it(server):
    body = {"signature_name": "regress", "context": {"x": 2.0}, "examples": [{"z": 1}, {"x": 8.0}]}
    assert server.post("/v1/models/half_plus_n/versions/2:regress", body).json == {
        "results": [3, 6]
    }


# ---- Queues and cores ----


def start_endless(client, timeout=HANG_SECONDS):
    return client.prediction.Predict.future(predict_request("m", FOR_EVER), timeout)


def wait_for(server, name, value, **labels):
    wait_until(lambda: server.metrics().total(name, **labels) == value, f"{name} {value}")


def test_overload_is_refused_and_cancelled_calls_give_up_their_places(serve):
    flags = ["--model_name=m", "--cores=2", "--threads=1", "--max_queued_calls=1"]
    server = serve(MODELS / "slow", *flags)
    with Client(server.grpc_port) as client:
        calls = []
        for count in (1, 2):
            calls.append(start_endless(client))
            wait_for(server, "softpod_core_launches_total", count)
        assert server.metrics().total("softpod_core_launches_total", core="1") == 1
        calls.append(start_endless(client))
        wait_for(server, "softpod_queue_depth", 1)
        assert failure(client.predict, "m", FOR_EVER)[0] == "UNAVAILABLE"
        assert server.post("/v1/models/m:predict", {"inputs": [1]}).status == 503
        calls.pop().cancel()
        wait_for(server, "softpod_queue_depth", 0)
        calls.pop().cancel()
        # The first is still on core 0, so these must all have the other.
        for _ in range(3):
            assert server.predict("m", inputs=[2]) == {"outputs": [2]}
        assert server.metrics().total("softpod_core_launches_total", core="0") == 1
        calls.pop().cancel()
        wait_for(server, "softpod_requests_total", 3, code="CANCELLED")


def test_a_deadline_stops_an_endless_loop_in_a_model_that_was_quick_before(serve):
    server = serve(MODELS / "slow", "--model_name=m", "--cores=1", "--rest_api_timeout_in_ms=200")
    with Client(server.grpc_port) as client:
        for _ in range(20):
            client.predict("m", {"steps": np.int32([0])})
        assert server.post("/v1/models/m:predict", {"inputs": [2**31 - 1]}).status == 504
        assert client.predict("m", {"steps": np.int32([2])})["y"] == [2]


def test_requests_take_turns_on_the_cores_and_share_one_program(serve):
    server = serve(MODELS / "rows", "--model_name=m", "--cores=4")
    for _ in range(12):
        server.predict("m", inputs=[1])
    metrics = server.metrics()
    for core in map(str, range(4)):
        assert metrics.total("softpod_core_launches_total", core=core) == 3
        assert metrics.total("softpod_core_busy_seconds_total", core=core) > 0
    assert metrics.total("softpod_compilations_total") == 1


def test_ever_new_shapes_push_old_programs_out(serve):
    server = serve(MODELS / "rows", "--model_name=m")
    for size in [*range(1, 101), 100, 1]:
        assert server.predict("m", inputs=[1] * size)["outputs"]["y"] == [2] * size
    assert server.metrics().total("softpod_compilations_total") == 101


def test_no_thread_that_computes_runs_while_the_server_is_idle(serve):
    server = serve(MODELS / "slow", "--model_name=m")
    server.predict("m", inputs=[100])
    names = {"softpod-worker\n", "softpod-compute\n", "softpod-timer\n"}
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    threads = [task for task in tasks if (task / "comm").read_text() in names]
    assert threads

    def activity():
        lines = [line for task in threads for line in (task / "status").read_text().splitlines()]
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

    def is_still():
        before = activity()
        time.sleep(0.2)
        return before == activity() and not any("running" in line for line in before)

    wait_until(is_still)
