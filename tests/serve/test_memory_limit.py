"""--memory-limit."""

from serve_graphs import integer, meta_graph, node, save

INT32 = "type: DT_INT32"


def test_a_request_that_needs_too_much_fails_alone(serve, tmp_path):
    nodes = [
        node("count", "StringToNumber", "x", out_type=INT32),
        integer("zero", 0, "DT_INT32"),
        integer("one", 1, "DT_INT32"),
        node("all", "Range", "zero", "count", "one"),
        node("last", "Max", "all", "zero", T=INT32),
    ]
    save(tmp_path / "m", meta_graph(nodes, {"last": "DT_INT32"}))
    server = serve("m", "--memory-limit=32M")
    for _ in range(2):
        reply = server.post(
            "/v1/models/m:predict", {"signature_name": "last", "inputs": "20000000"}
        )
        assert reply.status == 429 and "limit of 32 MiB" in reply.json["error"]
        assert server.post("/v1/models/m:predict", b" " * 40_000_000).status == 503
        assert server.predict("m", signature_name="last", inputs="2000000") == {"outputs": 1999999}
