"""--feed, --until-end and the flags of saved_model_cli."""

from pathlib import Path

import numpy as np
import pytest

from cli_support import files_in, graph, load, node, placeholder, type_attr

MODELS = Path(__file__).parents[1] / "data/saving"
EPOCH = ["run", MODELS / "epoch.pb", "--init=init", "--fetch=element", "--final=sum"]


def echo(folder, dtype, name="y"):
    nodes = placeholder("x", dtype), node(name, "Identity", "x", T=type_attr(dtype))
    return [*graph(folder, *nodes), "--fetch", name]


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("-1e-4", np.float32(-1e-4)),
        ("9007199254740993", np.int64(2**53 + 1)),
        ("[[1, 2.5], [-inf, 4],]", np.float64([[1, 2.5], [-np.inf, 4]])),
        ("[true, False]", np.array([True, False])),
        ("[[], []]", np.zeros((2, 0), np.int32)),
        ("two words=3", np.array(b"two words=3")),
        ("'12'", np.array(b"12")),
        (r"""[a, "b,\"\n", 'c.npy']""", np.array([b"a", b'b,"\n', b"c.npy"])),
    ],
)
def test_a_typed_value_is_fed(softpod, tmp_path, text, want):
    softpod(*echo(tmp_path, want.dtype), "--feed", f"x={text}", "--out=o.npz")
    np.testing.assert_array_equal(load(tmp_path / "o.npz")["y"], want, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "[[1], [2, 3]]",
        "[1, [2]]",
        "[[], 1]",
        "[1 2]",
        "[1,,]",
        "[1",
        "[1]]",
        "[1, a]",
        '"a',
        "[" * 99,
    ],
)
def test_a_malformed_value_is_refused(softpod, tmp_path, text):
    done = softpod(*echo(tmp_path, "float32"), f"--feed=x={text}", status=1)
    assert "the value of --feed x" in done.stderr


def test_an_npy_file_replaces_the_same_name_in_an_archive(softpod, tmp_path):
    np.savez(tmp_path / "all.npz", x=0.0)
    np.save(tmp_path / "x.npy", 7.0)
    run = [*echo(tmp_path, "float32"), "--feed=x=x.npy", "--feeds=all.npz"]
    assert softpod(*run).stdout == "y 7.0\n"
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    assert "DATA_LOSS" in softpod(*run, status=1).stderr


@pytest.mark.parametrize("source", ["x.npy", "one.npz", "two.npz[b]"])
def test_a_saved_model_cli_command_works(softpod, tmp_path, source):
    np.save(tmp_path / "x.npy", [10.0, 20])
    np.savez(tmp_path / "one.npz", [10.0, 20])
    np.savez(tmp_path / "two.npz", a=0, b=[10.0, 20])
    run = ["run", "--dir", MODELS / "counter", "--tag_set", "serve"]
    run += ["--signature_def", "serving_default", "--inputs", f"x={source};", "--outdir", "a/b"]
    softpod(*run)
    assert "--overwrite" in softpod(*run, status=1).stderr
    softpod(*run, "--overwrite")
    assert np.load(tmp_path / "a/b/total.npy").tolist() == [11, 22]


def test_a_result_stays_in_the_outdir_whatever_its_name(softpod, tmp_path):
    softpod(*echo(tmp_path, "float32", "a/../y"), "--feed=x=1", "--outdir=out")
    assert files_in(tmp_path / "out") == ["a%2F..%2Fy.npy"]


def test_until_end_gives_the_last_results_and_the_finals(softpod, tmp_path):
    done = softpod(*EPOCH, "--until-end", "--save=m")
    assert done.stdout == "element 4\nsum 10\n"
    assert "after 4 steps" in done.stderr
    assert softpod("run", MODELS / "epoch.pb", "--restore=m", "--fetch=sum").stdout == "sum 10\n"
    assert softpod(*EPOCH, "--until-end", "--steps=2").stdout == "element 2\nsum 3\n"


@pytest.mark.parametrize("flags", [["--steps=5"], ["--until-end", "--feed=end=1"]])
def test_data_that_ends_unexpectedly_or_at_once_is_an_error(softpod, flags):
    assert "OUT_OF_RANGE" in softpod(*EPOCH, *flags, status=1).stderr


@pytest.mark.parametrize(
    "flag", ["--feed=x", "--map-path=gs://b", "--save-every=2", "--until-end=1", "--dir=other"]
)
def test_a_misused_flag_is_named(softpod, flag):
    assert flag.split("=")[0] in softpod(*EPOCH, flag, status=2).stderr
