"""--profile and --trace. Counts, names and ratios are checked, but never how long things take."""

import json
import re
import resource
from collections import Counter, defaultdict

import numpy as np
import pytest

from cli_support import (
    CASES,
    COUNTER,
    FLOAT,
    case_args,
    files_in,
    graph,
    load,
    node,
    placeholder,
)

CLUSTER = {"_tpu_replicate": 's: "layer"'}
M, K, N = 24, 40, 56
PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
ROW = re.compile(
    r"(?m)^ *(?P<time>[\d.]+ \w?)s +[\d.]+% +(?P<calls>\d+) +"
    r"(?:(?P<speed>[\d.]+ \w??)(?P<unit>FLOP|B)/s +)?(?P<where>cores|host|wait|input) +(?P<name>.*)"
)


def number(text):
    value, prefix = text.split(" ")
    return float(value) * PREFIXES[prefix]


def rows(text):
    """By name. Where a node is named after its op, the op's row wins."""
    return {match["name"]: match for match in reversed(list(ROW.finditer(text)))}


def work_per_call(row):
    """The table rounds both figures to three digits."""
    work = number(row["time"]) * number(row["speed"]) / int(row["calls"])
    return pytest.approx(work, rel=0.011), row["unit"]


def layer(folder, replicas=2, product="product"):
    """Each replica computes tanh(sin(x @ w)) from its own x."""
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in range(replicas)]
    feeds = {name: rng.random((M, K), np.float32) for name in names}
    np.savez(folder / "feeds.npz", w=rng.random((K, N), np.float32), **feeds)
    count = f"i: {replicas}"
    run = graph(
        folder,
        *map(placeholder, [*names, "w"]),
        node("metadata", "TPUReplicateMetadata", num_replicas=count, **CLUSTER),
        node("x", "TPUReplicatedInput", *names, T=FLOAT, N=count),
        node(product, "MatMul", "x", "w", "^metadata", T=FLOAT, **CLUSTER),
        node("sine", "Sin", product, T=FLOAT, **CLUSTER),
        node("squash", "Tanh", "sine", T=FLOAT, **CLUSTER),
        node("y", "TPUReplicatedOutput", "squash", T=FLOAT, num_replicas=count),
        node("on_host", "MatMul", "x0", "w", T=FLOAT),
    )
    return [*run, "--feeds", "feeds.npz", "--fetch", "y", "--out", "out.npz"]


def run_case(softpod, name, *flags):
    args = case_args(name)
    return softpod("run", *args, *flags, cwd=CASES / name)


def tracks(path):
    """The slices by the name of their track, after checking that those of each track nest."""
    events = json.loads(path.read_text("utf-8"))["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            found[names[event["pid"], event["tid"]]].append(event)
    for slices in found.values():
        ends = []
        for each in sorted(slices, key=lambda e: (e["ts"], -e["dur"])):
            start, length = round(1000 * each["ts"]), round(1000 * each["dur"])
            ends = [end for end in ends if end > start]
            assert all(start + length <= end for end in ends)
            ends.append(start + length)
    return found


def test_products_count_the_operations_of_every_replica(softpod, tmp_path):
    done = softpod(*layer(tmp_path, 3), "--fetch", "on_host", "--steps", 7, "--profile=all")
    table = rows(done.stderr)
    assert "Profile of 7 steps" in done.stderr
    assert table["product"].group("calls", "where") == ("7", "cores")
    assert work_per_call(table["product"]) == (3 * 2 * M * K * N, "FLOP")
    assert table["on_host"].group("calls", "where") == ("7", "host")
    assert work_per_call(table["on_host"]) == (2 * M * K * N, "FLOP")
    assert table["(lower) layer"]["calls"] == "1"


def test_a_fused_step_is_one_row_that_names_all_its_ops(softpod, tmp_path):
    fused = rows(softpod(*layer(tmp_path), "--profile=all").stderr)
    assert work_per_call(fused["Sin + Tanh"]) == (2 * 2 * M * N * 4, "B")
    assert "sine + 1 fused" in fused
    assert not {"Sin", "Tanh", "sine", "squash"} & set(fused)
    apart = rows(softpod(*layer(tmp_path), "--profile=all", "--disable", "fuse").stderr)
    assert {"Sin", "Tanh", "sine", "squash"} <= set(apart)


def test_a_host_node_counts_its_bytes_in_every_step(softpod, tmp_path):
    np.savez(tmp_path / "feeds.npz", x=np.ones((M, K), np.float32), order=np.int32([1, 0]))
    transpose = node("flip", "Transpose", "x", "order", T=FLOAT)
    run = graph(tmp_path, placeholder("x"), placeholder("order", "int32"), transpose)
    done = softpod(*run, "--feeds", "feeds.npz", "--target", "flip", "--steps", 9, "--profile")
    assert work_per_call(rows(done.stderr)["flip"]) == (2 * M * K * 4, "B")


def test_the_steps_view_lists_a_program_in_order(softpod, tmp_path):
    text = softpod(*layer(tmp_path), "--profile=steps").stderr
    first, second = text[text.index("of cluster layer") :].splitlines()[2:]
    assert first.endswith("dot 2 x float32[24,40] float32[40,56] -> float32[24,56]; product")
    assert second.endswith("loop 2 x float32[24,56], 1 in, 1 out: sin tanh; sine + 1 fused")


def test_the_default_view_says_how_many_rows_it_leaves_out(softpod, tmp_path):
    chain = [node(f"n{i + 1}", "Sin", f"n{i}", T=FLOAT) for i in range(50)]
    run = [*graph(tmp_path, placeholder("n0"), *chain), "--feed", "n0=1", "--fetch", "n50"]
    assert " 30 more; --profile=all" in softpod(*run, "--profile").stderr
    assert {f"n{i + 1}" for i in range(50)} <= set(rows(softpod(*run, "--profile=all").stderr))


def test_profiling_covers_only_the_steps_and_changes_no_result(softpod, tmp_path):
    run = [*graph(tmp_path, COUNTER), "--init", "reset", "--fetch", "count", "--final", "value"]
    done = softpod(*run, "--steps", 3, "--profile")
    assert done.stdout == "count 3.0\nvalue 3.0\n"
    assert rows(done.stderr)["add"]["calls"] == "3"
    assert not {"reset", "value"} & set(rows(done.stderr))


def test_steps_that_fail_still_get_a_profile(softpod, tmp_path):
    run = [*graph(tmp_path, COUNTER), "--fetch", "count", "--profile", "--trace", "t.json"]
    assert "Profile of 1 step," in softpod(*run, status=1).stderr
    assert tracks(tmp_path / "t.json")


@pytest.mark.parametrize("flags", [[], ["--disable", "lockstep"]])
def test_every_core_shows_its_replicas_steps(softpod, tmp_path, flags):
    softpod(*layer(tmp_path, 3), "--steps", 4, "--trace", "t.json", *flags)
    found = tracks(tmp_path / "t.json")
    assert set(found) == {"core 0", "core 1", "core 2", "host thread 0"}
    for core in range(3):
        names = Counter(each["name"] for each in found[f"core {core}"])
        assert names == {"launch": 4, "MatMul": 4, "Sin + Tanh": 4}
    assert Counter(each["name"] for each in found["host thread 0"])["step"] == 4


def test_the_first_64_cores_have_tracks(softpod, tmp_path):
    softpod(*layer(tmp_path, 70), "--trace", "t.json")
    cores = {name for name in tracks(tmp_path / "t.json") if name.startswith("core")}
    assert cores == {f"core {i}" for i in range(64)}


def test_producers_have_tracks_and_waiting_for_them_is_shown(softpod, tmp_path):
    done = run_case(softpod, "data/round_robin", "--profile=all", "--trace", tmp_path / "t.json")
    row = rows(done.stderr)["MultiDeviceIteratorGetNextFromShard"]
    assert row.group("calls", "where") == ("12", "wait")
    assert 0 <= float(re.search(r"([\d.]+)% .* waiting for input", done.stderr)[1]) <= 100
    assert "produce" in {each["name"] for each in tracks(tmp_path / "t.json")["producer 0"]}


def test_infeed_and_outfeed_count_as_waiting(softpod, tmp_path):
    run_case(softpod, "feed/loop_v2", "--trace", tmp_path / "t.json")
    slices = [each for track in tracks(tmp_path / "t.json").values() for each in track]
    kinds = {each["name"].removesuffix("Tuple"): each["cat"] for each in slices}
    assert kinds["InfeedDequeue"] == "waiting for input"
    assert kinds["OutfeedDequeue"] == "waiting for cores"


def test_names_stay_text(softpod, tmp_path):
    run = layer(tmp_path, product="NAME")
    text = (tmp_path / "graph.pbtxt").read_text()
    (tmp_path / "graph.pbtxt").write_text(text.replace("NAME", r"a\"}\\\033[2J\n\303\251\377"))
    for view in ("all", "steps"):
        done = softpod(*run, f"--profile={view}", "--trace", "t.json")
        assert 'a"}\\\\x1b[2J\\né\\xff\n' in done.stderr
    nodes = {each["args"].get("nodes") for each in tracks(tmp_path / "t.json")["core 0"]}
    assert 'a"}\\\x1b[2J\né\ufffd' in nodes


def test_an_unwritable_trace_is_refused_before_any_step(softpod, tmp_path):
    done = softpod(*layer(tmp_path), "--trace", "none/t.json", status=1)
    assert "cannot write none/t.json" in done.stderr
    assert "out.npz" not in files_in(tmp_path)


def test_a_trace_that_does_not_fit_spares_the_old_file_and_the_results(softpod, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    run = [*layer(tmp_path), "--steps", 100, "--trace", "t.json"]
    (tmp_path / "t.json").write_text("old")
    assert "RESOURCE_EXHAUSTED: t.json" in softpod(*run, status=1, preexec_fn=limit_files).stderr
    assert (tmp_path / "t.json").read_text() == "old"
    assert files_in(tmp_path) == ["feeds.npz", "graph.pbtxt", "out.npz", "t.json"]
    assert load(tmp_path / "out.npz")["y"].shape == (M, N)
