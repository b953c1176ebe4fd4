"""Files that a release wrote, which every later one must read. See stored/README.md."""

import shutil

import pytest

from record import STORED

RELEASES = sorted(path.name for path in STORED.iterdir() if path.is_dir())


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    """Its files are in the test's folder."""
    shutil.copytree(STORED / request.param, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("checkpoint", ["run", "run/model"])
def test_a_checkpoint_restores(softpod, release, checkpoint):
    fetches = [f"--fetch={name}/read" for name in ("weights", "half", "step", "title")]
    done = softpod("run", "graph.pbtxt", "--restore", checkpoint, *fetches)
    assert all(value in done.stdout for value in ("[4.5 2.0]", " 0.5\n", " 3\n", '"first"'))


def test_training_resumes_over_its_own_checkpoint(softpod, release):
    resume = "run", "graph.pbtxt", "--restore=run"
    softpod(*resume, "--target=train", "--steps=2", "--save=run/model")
    assert softpod(*resume, "--fetch=step/read").stdout == "step/read 5\n"


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("saved_model", []),
        ("converted.meta", ["--restore=converted", "--fetch=y"]),
        ("frozen.pb", ["--fetch=y"]),
    ],
)
def test_a_converted_model_runs(softpod, release, model, flags):
    assert "4.5 20.0]" in softpod("run", model, "--feed=x=[1,10]", *flags).stdout
