"""The scripts in examples/drop_in learn, when run briefly in this process."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/drop_in"


@pytest.fixture
def run(monkeypatch, capsys):
    def run_script(name, *arguments):
        """Returns what the script printed, and the accuracy in its last line."""
        script = EXAMPLES / name
        assert "softpod" not in script.read_text()
        monkeypatch.setattr(sys, "argv", [str(script), *map(str, arguments)])
        runpy.run_path(str(script), run_name="__main__")
        output = capsys.readouterr().out
        return output, float(output.rpartition("accuracy ")[2])

    return run_script


@pytest.mark.parametrize("name", ["fit.py", "custom_loop.py"])
def test_fifty_steps_learn(run, name):
    _, accuracy = run(name, "--epochs=1", "--steps=50")
    assert accuracy > 0.7


def test_training_resumes_from_a_checkpoint(run, tmp_path):
    _, accuracy = run("many_steps.py", tmp_path, "--steps=60")
    assert accuracy > 0.7
    output, resumed = run("many_steps.py", tmp_path, "--steps=61")
    assert output.startswith("resuming at step 60\nstep 61:")
    assert resumed > 0.7
