"""A signature that claims huge things fails its requests, and the server goes on."""

import hostile_graphs as hostile
import pytest

REASONS = {
    hostile.splat: "would pass the limit",
    hostile.sum_of_outer_product: "would pass the limit",
    hostile.recursion: "calls itself",
    hostile.doubling_calls: "once calls are inlined",
    hostile.doubling_instances: "larger than its file",
    hostile.deep_loops: "more than 64 deep",
}


@pytest.mark.parametrize("make", REASONS)
def test_a_request_is_refused_with_the_reason(serve, tmp_path, make):
    version = tmp_path / "m/1"
    version.mkdir(parents=True)
    (version / "saved_model.pbtxt").write_text(hostile.saved_model(hostile.in_cluster(make)))
    server = serve("--memory-limit=1G", version.parent)
    for _ in range(2):
        assert REASONS[make] in server.post("/v1/models/m:predict", {"inputs": 0}).json["error"]
