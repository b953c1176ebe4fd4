"""softpod run --explain-sharding, and what it shows of the partitioned conformance cases."""

import re

import numpy as np
import pytest

from cli_support import CASES, FLOAT, ON_TPU, case_args, graph, load, node, placeholder


def run_case(softpod, tmp_path, name, *flags):
    args = case_args(name)
    return softpod("run", *args, *flags, "--out", tmp_path / "out.npz", cwd=CASES / name).stderr


def explain(softpod, tmp_path, name, *flags):
    return run_case(softpod, tmp_path, name, "--explain-sharding", *flags)


def collectives(text):
    return re.findall(r"^  (\w+) +([\d.]+ \w+)  among (\d+) +(.*)$", text, re.M)


def sharded_chain(tmp_path, parts, names, op="Neg", **attrs):
    """One replica that applies `op` to a matrix once for each name, with every result cut so."""
    cores, member = parts[0] * parts[1], {"_tpu_replicate": 's: "c"'}
    proto = bytes([8, 3, 26, 2, *parts, 34, cores, *range(cores)])
    cut = 's: "' + "".join(f"\\{byte:03o}" for byte in proto) + '"'
    counts = {"num_replicas": "i: 1", "num_cores_per_replica": f"i: {cores}"}
    spmd = {"use_spmd_for_xla_partitioning": "b: true"}
    nodes = [placeholder("x"), node("m", "TPUReplicateMetadata", **counts, **spmd, **member)]
    for name, source in zip(names, ["x", *names[:-1]], strict=True):
        nodes.append(node(name, op, source, T=FLOAT, _XlaSharding=cut, **member, **attrs))
    np.savez(tmp_path / "feeds.npz", x=np.ones((20, 20), np.float32))
    flags = ["--feeds", "feeds.npz", "--fetch", names[-1], "--out", "y.npz", "--explain-sharding"]
    return [*graph(tmp_path, *nodes), *flags]


def test_a_grid_shows_which_core_holds_each_tile(softpod, tmp_path):
    text = explain(softpod, tmp_path, "sharding/permuted_devices")
    assert "1 replica of 4 cores" in text
    assert (
        "  cut in 2 along axis 0, in 2 along axis 1\n"
        "    +---+---+\n"
        "    | 2 | 0 |\n"
        "    +---+---+\n"
        "    | 3 | 1 |\n"
        "    +---+---+\n"
        "    float32[4,6]       24 B a core  x (argument)\n"
    ) in text


def test_a_tile_with_several_holders_lists_them(softpod, tmp_path):
    assert "| 0,2 | 1,3 |" in explain(softpod, tmp_path, "sharding/transformer_2d")


def test_an_mlp_and_its_slots_need_one_all_reduce_and_no_gather(softpod, tmp_path):
    text = explain(softpod, tmp_path, "sharding/adam_slots")
    assert collectives(text) == [("all_reduce", f"{6 * 4 * 4} B", "2", "matmul_1 (MatMul)")]
    assert "Fallbacks: none" in text
    # Half of three copies of each weight, the batch, the step count and the seed.
    arguments = 3 * (8 * 32 + 32 * 4) * 4 // 2 + 6 * 8 * 4 + 4 + 8
    assert re.search(rf"arguments +{arguments / 1024:.1f} KiB", text)
    assert re.search(r"float32\[8,32\] +512 B a core  up_m \(variable\)", text)
    assert text.count("Cluster '") == 1


@pytest.mark.parametrize("name", ["embedding_table", "transformer_2d", "shared_variable"])
def test_sharded_weights_are_never_gathered(softpod, tmp_path, name):
    text = explain(softpod, tmp_path, f"sharding/{name}")
    assert "Fallbacks: none" in text
    assert "all_gather" not in text


def test_slots_that_begin_equal_do_not_cause_a_second_compilation(softpod, tmp_path):
    text = run_case(softpod, tmp_path, "sharding/adam_slots", "--profile=steps")
    assert text.count("Program ") == 1


def test_a_collective_in_a_loop_says_so(softpod, tmp_path):
    found = collectives(explain(softpod, tmp_path, "sharding/loop"))
    assert any(node.endswith("in a loop") for *_, node in found)


def test_a_tuple_shards_one_output_of_a_node(softpod, tmp_path):
    text = explain(softpod, tmp_path, "sharding/annotations")
    assert re.search(r"\| 0 \|\n    \+---\+\n(    float.*\n)*    float32\[6,5\].* split ", text)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sharding/manual_regions", "Fallbacks: none"),
        ("sharding/manual_shape_from_tile", "a shape that depends on a tile's values"),
        ("sharding/manual_random_numbers", "a stateful random op: noise (RandomUniform)"),
        ("sharding/shapes_differ_between_replicas", "the replicas' shapes differ"),
    ],
)
def test_fallbacks_are_listed(softpod, tmp_path, name, words):
    assert words in explain(softpod, tmp_path, name)


def test_it_says_why_there_is_nothing_to_show(softpod, tmp_path):
    assert "is disabled" in explain(softpod, tmp_path, "sharding/loop", "--disable", "partition")
    done = softpod(*graph(tmp_path, ON_TPU), "--fetch", "y", "--explain-sharding")
    assert done.stdout == "y -3.0\n"
    assert "no sharding to explain" in done.stderr


def test_names_stay_text(softpod, tmp_path):
    command = sharded_chain(tmp_path, (2, 1), ["NAME", "y"])
    path = tmp_path / "graph.pbtxt"
    path.write_text(path.read_text().replace("NAME", r"a\033[2J\nFallbacks\302\233%s"))
    text = softpod(*command).stderr
    assert r"a\x1b[2J\x0aFallbacks\xc2\x9b%s (Neg)" in text


def test_large_grids_and_long_programs_are_cut_short(softpod, tmp_path):
    command = sharded_chain(tmp_path, (10, 10), [f"n{i}" for i in range(300)], "Tanh")
    text = softpod(*command).stderr
    assert "| 70 | 71 | 72 | 73 | 74 | 75 | 76 | 77 |\n" in text
    assert "and 2 more across" in text and "and 2 more down" in text
    assert text.count("\n") < 100


SPMD_CASES = sorted(
    str(path.parent.relative_to(CASES))
    for pattern in ("sharding/*", "partition/*", "strategy/spmd_*")
    for path in CASES.glob(f"{pattern}/expect.npz")
)


@pytest.mark.parametrize("name", SPMD_CASES)
def test_the_answers_are_the_same_without_the_partitioner(softpod, tmp_path, name):
    run_case(softpod, tmp_path, name, "--disable", "partition")
    got = load(tmp_path / "out.npz")
    for key, want in load(CASES / name / "expect.npz").items():
        np.testing.assert_allclose(got[key].astype(float), want, 1e-3, 1e-4, err_msg=key)
