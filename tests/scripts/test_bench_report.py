"""The table and the chart that bench/compare/report.py makes from measurements."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

REPORT = Path(__file__).parents[2] / "bench/compare/report.py"
CELLS = {
    "four times": {"tf": {"ms": 30}, "tf-xla": {"ms": 8}, "jax": {"ms": 9}, "softpod": {"ms": 2}},
    "half": {"tf": {"failure": "crashed"}, "ort": {"ms": 100}, "softpod": {"ms": 200}},
    "<wrong>": {"tf": {"ms": 1}, "jax": {"missing": True}, "softpod": {"failure": "wrong"}},
}


def report(folder, *flags):
    workloads = {name: {"best": cells} for name, cells in CELLS.items()}
    (folder / "all.json").write_text(json.dumps({"cpus": 2, "workloads": workloads}))
    command = [sys.executable, REPORT, "all.json", *flags]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")


def test_softpod_is_measured_against_the_best_peer_and_a_failure_gets_no_speed_up(tmp_path):
    assert report(tmp_path).replace("\N{MULTIPLICATION SIGN}", "x").splitlines()[2:] == [
        "| four times | 8.00 ms | 9.00 ms | - | 2.00 ms | **4.00x** |",
        "| half | FAILED | - | 100 ms | 200 ms | **0.50x** |",
        "| <wrong> | 1.00 ms | missing | - | FAILED | - |",
    ]


def test_bars_grow_from_one_on_a_logarithmic_scale(tmp_path):
    report(tmp_path, "--chart", "chart.svg")
    chart = ElementTree.parse(tmp_path / "chart.svg")
    bars = [rect for rect in chart.findall("{*}rect") if rect.get("fill") != "#fff"]
    (one, gain), (left, loss) = ((float(bar.get("x")), float(bar.get("width"))) for bar in bars)
    assert left + loss == pytest.approx(one, abs=0.2)
    assert gain == pytest.approx(2 * loss, abs=0.2)
    assert "<wrong>" in [text.text for text in chart.findall("{*}text")]
