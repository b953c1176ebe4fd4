"""Server-side batching, and a model's own BatchFunction.

Most batches here have a timeout of an hour, so a test ends only if its batch fills.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from serve_support import MODELS, wait_until

HOUR = 3_600_000_000


def parameters(allowed=(), pad=False, **values):
    values = {"batch_timeout_micros": HOUR} | values
    lines = [f"{name} {{ value: {str(value).lower()} }}" for name, value in values.items()]
    lines += [f"allowed_batch_sizes: {size}" for size in allowed]
    return "\n".join([*lines, f"pad_variable_length_inputs: {str(pad).lower()}"])


@pytest.fixture
def batching(serve, tmp_path):
    def start(model, **values):
        path = tmp_path / "batching.config"
        path.write_text(parameters(**values))
        flags = ["--model_name=m", "--enable_batching", f"--batching_parameters_file={path}"]
        return serve(MODELS / model, *flags)

    return start


def together(server, *inputs):
    with ThreadPoolExecutor(len(inputs)) as threads:
        return list(
            threads.map(lambda x: server.post("/v1/models/m:predict", {"inputs": x}), inputs)
        )


def outputs(server, *inputs):
    return [reply.json["outputs"] for reply in together(server, *inputs)]


def test_requests_share_a_batch_and_get_their_own_rows(batching):
    server = batching("rows", max_batch_size=4)
    assert outputs(server, [1], [2, 3], [4]) == [
        {"y": [2], "rows": [4]},
        {"y": [4, 6], "rows": [4, 4]},
        {"y": [8], "rows": [4]},
    ]
    metrics = server.metrics()
    assert metrics.total("softpod_batch_size_count", batcher="server") == 1
    assert metrics.total("softpod_batch_size_sum", batcher="server") == 4


def test_a_batch_that_times_out_is_padded_to_an_allowed_size(batching):
    server = batching("rows", max_batch_size=8, allowed=[2, 4, 8], batch_timeout_micros=1000)
    assert outputs(server, [1, 2, 3]) == [{"y": [2, 4, 6], "rows": [4, 4, 4]}]
    assert outputs(server, []) == [{"y": [], "rows": []}]


def test_a_request_of_another_shape_waits_for_its_own_batch(batching):
    server = batching("rows", max_batch_size=2)
    got = outputs(server, [[1]], [[1, 2]], [[3]], [[3, 4]])
    assert [each["y"] for each in got] == [[[2]], [[2, 4]], [[6]], [[6, 8]]]


def test_shorter_inputs_are_padded_with_their_first_element(batching):
    server = batching("rows", max_batch_size=2, pad=True)
    got = outputs(server, [[1, 2]], [[3, 4, 5]])
    assert [each["y"] for each in got] == [[[2, 4, 2]], [[6, 8, 10]]]


def test_padding_does_not_repair_a_size_that_the_signature_fixes(batching):
    server = batching("several", max_batch_size=2, pad=True)
    good = {"pair": [[1, 2]], "count": [3], "name": ["a"]}
    bad = good | {"pair": [[1]]}
    replies = together(server, good, bad, good, bad)
    assert [reply.status for reply in replies] == [200, 400, 200, 400]
    assert replies[0].json["outputs"] == {"scaled": [[3, 6]], "greeting": ["hello a"]}


def test_an_index_out_of_range_fails_only_its_own_request(batching):
    server = batching("lookup", max_batch_size=4)
    replies = together(server, [1], [99], [2, 3])
    assert [reply.status for reply in replies] == [200, 400, 200]
    assert [replies[0].json, replies[2].json] == [{"outputs": [10]}, {"outputs": [20, 30]}]
    assert "99" in replies[1].json["error"]


def test_a_client_that_leaves_stops_the_loop_that_held_its_batch(batching):
    server = batching("slow", max_batch_size=2)
    culprit = server.connect()
    culprit.request("POST", "/v1/models/m:predict", '{"inputs": [2000000000]}')
    with ThreadPoolExecutor(1) as thread:
        innocent = thread.submit(server.predict, "m", inputs=[3])
        wait_until(lambda: server.metrics().total("softpod_batch_size_count"))
        culprit.close()
        assert innocent.result() == {"outputs": [3]}


def test_a_large_request_is_split_up_to_max_batch_size(batching):
    server = batching(
        "rows",
        max_batch_size=10,
        enable_large_batch_splitting=True,
        max_execution_batch_size=4,
        allowed=[2, 4],
    )
    assert outputs(server, list(range(9))) == [{"y": list(range(0, 18, 2)), "rows": [4] * 8 + [2]}]
    (refused,) = together(server, [0] * 11)
    assert refused.status == 400
    assert refused.json["error"] == "Task size 11 is larger than maximum input batch size 10"


def test_inputs_and_outputs_must_have_rows(batching):
    server = batching("several", batch_timeout_micros=0)
    (uneven,) = together(server, {"pair": [[1, 2]], "count": [3, 4], "name": ["a"]})
    assert "equal 0th-dimension size" in uneven.json["error"]
    scalar = server.post("/v1/models/m:predict", {"signature_name": "total", "inputs": [[1, 2]]})
    assert scalar.json["error"] == "Batched output tensor has 0 dimensions"


def test_a_full_queue_refuses_and_draining_runs_what_waits(batching):
    server = batching("rows", max_batch_size=3, max_enqueued_batches=1)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(server.predict, "m", inputs=[1, 2])
        wait_until(lambda: server.metrics().total("softpod_queue_depth") == 1)
        assert together(server, [[1], [2]])[0].status == 503
        server.terminate()
        assert waiting.result()["outputs"]["y"] == [2, 4]
    server.wait()


def test_examples_are_batched_too(batching):
    server = batching("half_plus_n/2", max_batch_size=2)

    def regress(x):
        body = {"signature_name": "regress", "examples": [{"x": x}]}
        return server.post("/v1/models/m:regress", body).json["results"]

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(regress, [2.0, 6.0])) == [[3], [5]]


def test_every_allowed_size_is_compiled_before_the_model_is_ready(batching):
    server = batching("lookup", max_batch_size=8, allowed=[2, 4, 8], batch_timeout_micros=0)
    assert server.metrics().total("softpod_compilations_total") == 3
    for rows in range(1, 9):
        assert outputs(server, [1] * rows) == [[10] * rows]
    assert server.metrics().total("softpod_compilations_total") == 3


def test_a_batch_function_is_compiled_beforehand_and_gets_enough_requests_to_fill(serve):
    server = serve(MODELS / "batched", "--model_name=m")
    assert server.metrics().total("softpod_compilations_total") == 3

    def fills_a_batch():
        got = outputs(server, *([x] for x in range(24)))
        assert [each["y"] for each in got] == [[x / 2 + 2] for x in range(24)]
        metrics = server.metrics()
        return metrics.total("softpod_batch_size_count", batcher="model") > metrics.total(
            "softpod_batch_size_bucket", batcher="model", le="4"
        )

    wait_until(fills_a_batch)
    assert server.metrics().total("softpod_compilations_total") == 3


@pytest.mark.parametrize(
    ("values", "mention"),
    [
        ({"max_batch_size": 0}, "max_batch_size must be at least 1"),
        ({"max_batch_size": 4, "allowed": [2, 2, 4]}, "monotonically increasing"),
        ({"max_batch_size": 4, "allowed": [2, 3]}, "last entry was 3; expected 4"),
    ],
)
def test_parameters_that_contradict_each_other_are_refused(batching, values, mention):
    with pytest.raises(AssertionError, match=mention):
        batching("rows", **values)
