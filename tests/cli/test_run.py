import shutil

import numpy as np
import pytest

from cli_support import COUNTER, FASHION_CNN, FLOAT, ON_TPU, graph, load, node, placeholder


@pytest.mark.parametrize(
    ("flags", "printed"),
    [
        ("--init add --init double --init add --init double --fetch value", "value 6.0\n"),
        ("--fetch count --steps 5", "count 5.0\n"),
        ("--target add --target add --steps 5 --final value", "value 5.0\n"),
        ("--final count:0 --fetch count --steps 5", "count 5.0\ncount:0 6.0\n"),
        ("--fetch one --fetch zero --fetch one", "one 1.0\nzero 0.0\n"),
        ("--fetch count --steps 0 --final value", "value 0.0\n"),
        ("--target add", ""),
        ("", ""),
    ],
)
def test_inits_steps_and_finals_run_in_order(softpod, tmp_path, flags, printed):
    done = softpod(*graph(tmp_path, COUNTER), "--init", "reset", *flags.split())
    assert (done.stdout, done.stderr) == (printed, "")


def test_inits_and_finals_get_the_feeds_and_finals_are_saved_last(softpod, tmp_path):
    run = graph(
        tmp_path,
        COUNTER,
        placeholder("x"),
        node("set", "AssignVariableOp", "v", "x", dtype=FLOAT),
        node("product", "Mul", "value", "x", T=FLOAT),
    )
    np.savez(tmp_path / "feeds.npz", x=10.0)
    flags = "--feeds feeds.npz --init set --final product --fetch count --steps 2 --out out.npz"
    assert softpod(*run, *flags.split()).stdout == ""
    assert list(load(tmp_path / "out.npz").items()) == [("count", 12), ("product", 120)]


def test_one_message_lists_every_unsupported_op_before_anything_runs(softpod, tmp_path):
    ops = {"init": "Versine", "target": "Haversine", "fetch": "Exsecant", "final": "Chord"}
    run = graph(tmp_path, COUNTER, *(node(f"for_{flag}", op) for flag, op in ops.items()))
    # `add` would fail if it ran, since nothing has initialised its variable.
    done = softpod(*run, "--init=add", *(f"--{flag}=for_{flag}" for flag in ops), status=1)
    assert done.stderr.startswith("softpod: NOT_FOUND: ")
    assert done.stderr.count("softpod: ") == 1
    for flag, op in ops.items():
        assert op in done.stderr
        assert f"for_{flag}" in done.stderr


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        ("--init add", "--init add"),
        ("--fetch count --steps 7", "step 1 of 7"),
        ("--fetch one --final count", "--final"),
    ],
)
def test_a_failure_gives_its_code_and_place_and_no_results(softpod, tmp_path, flags, place):
    done = softpod(*graph(tmp_path, COUNTER), *flags.split(), status=1)
    assert done.stderr.startswith(f"softpod: FAILED_PRECONDITION: {place}: ")
    assert done.stdout == ""


def test_messages_escape_control_characters_but_keep_other_scripts(softpod):
    done = softpod("run", "é\x1b[2J\x9b\udcff\nsoftpod: fine", "--fetch", "y", status=1)
    assert r"é\x1b[2J\xc2\x9b\xff\nsoftpod: fine" in done.stderr


def test_cores_sets_the_size_of_the_system(softpod, tmp_path):
    run = graph(tmp_path, node("ids", "ConfigureAndInitializeGlobalTPU"))
    assert softpod(*run, "--fetch", "ids", "--cores", 3).stdout == "ids int32[3]\n[0 1 2]\n"


def test_dump_ir_shows_each_program_once_on_stderr_or_in_a_file(softpod, tmp_path):
    run = [*graph(tmp_path, ON_TPU), "--fetch", "y", "--steps", 3]
    done = softpod(*run, "--dump-ir")
    assert done.stdout == "y -3.0\n"
    assert done.stderr.count("func main(") == 1
    assert "negation" in done.stderr
    assert softpod(*run, "--dump-ir=ir.txt").stderr == ""
    assert (tmp_path / "ir.txt").read_text() == done.stderr


def test_an_unwritable_dump_is_a_failure(softpod, tmp_path):
    done = softpod(*graph(tmp_path, ON_TPU), "--fetch", "y", "--dump-ir=none/ir.txt", status=1)
    assert "NOT_FOUND: cannot write none/ir.txt" in done.stderr


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        ("", ["classes", "logits", "probabilities"]),
        ("--signature serving_default --fetch classes", ["classes"]),
        ("--fetch logits --fetch classes", ["logits", "classes"]),
    ],
)
def test_a_saved_model_goes_by_its_signatures_keys(softpod, tmp_path, flags, keys):
    feeds, out = FASHION_CNN / "feeds.npz", tmp_path / "out.npz"
    softpod("run", FASHION_CNN / "model", "--feeds", feeds, "--out", out, *flags.split())
    assert list(load(out)) == keys
    assert (load(out)["classes"] == load(FASHION_CNN / "expect.npz")["classes"]).all()


def test_a_wrong_feed_key_lists_the_signatures_keys(softpod, tmp_path):
    np.savez(tmp_path / "feeds.npz", pictures=np.zeros((1, 28, 28, 1), np.uint8))
    done = softpod("run", FASHION_CNN / "model", "--feeds", "feeds.npz", status=1)
    assert "pictures" in done.stderr
    assert "inputs: images\n" in done.stderr


def test_keys_that_are_taken_for_tensors_point_to_the_signature(softpod):
    flags = "--feeds", FASHION_CNN / "feeds.npz", "--fetch", "clases"
    assert "add --signature" in softpod("run", FASHION_CNN / "model", *flags, status=1).stderr


@pytest.mark.parametrize(("words", "complaint"), [(b"", "is empty"), (b"a\rb\r", "CR alone")])
def test_a_vocabulary_that_would_match_nothing_is_refused(softpod, tmp_path, words, complaint):
    case = FASHION_CNN.with_name("recommender")
    shutil.copytree(case / "model", tmp_path / "model")
    (tmp_path / "model/assets/items.txt").write_bytes(words)
    message = softpod("run", "model", "--feeds", case / "feeds.npz", status=1).stderr
    assert "items.txt" in message
    assert complaint in message


def test_colours_in_mlir_are_refused_with_their_place(softpod, tmp_path):
    (tmp_path / "program.mlir").write_text("module {\n  \x1b[32mfunc.func @main() { return }\n}\n")
    assert "as MLIR: line 2, column 3" in softpod("run", "program.mlir", status=1).stderr


def test_malformed_mlir_is_refused_with_its_place(softpod, tmp_path):
    (tmp_path / "program.mlir").write_text("module {\n  func.func @main() { return %0 }\n}\n")
    assert "as MLIR: line 2, column 30" in softpod("run", "program.mlir", status=1).stderr
