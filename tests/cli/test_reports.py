"""What a graph prints and logs, against what TensorFlow wrote; see data/make_reports.py."""

import time
from pathlib import Path

from cli_support import events, files_in, graph, node

REPORTS = Path(__file__).parents[1] / "data/reports"
RUN = ["run", REPORTS / "graph.pb"]
LOGGING = [*RUN, "--init", "open", "--target", "step"]


def test_summaries_and_prints_from_a_cluster_are_tensorflows(softpod, tmp_path):
    start = time.time()
    softpod(*LOGGING, "--steps", 2, "--allow-write", tmp_path)
    (log,) = (tmp_path / "logs/train").glob("events.out.tfevents.*.v2")
    times, (version, *written) = zip(*events(log.read_bytes()), strict=True)
    assert version.endswith(b"brain.Event:2")
    assert written == [event for _, event in events((REPORTS / "events").read_bytes())[1:]]
    assert min(times) >= int(start)
    assert (tmp_path / "printed/loss.txt").read_text() == (REPORTS / "loss.txt").read_text()


def test_nothing_is_written_without_permission(softpod, tmp_path):
    assert "PERMISSION_DENIED" in softpod(*LOGGING, status=1).stderr
    assert files_in(tmp_path) == []
    (tmp_path / "logs").mkdir()
    assert "loss.txt" in softpod(*LOGGING, "--allow-write", "logs", status=1).stderr
    assert files_in(tmp_path) == ["logs"]


def test_a_closed_writer_refuses_summaries(softpod, tmp_path):
    done = softpod(*LOGGING, "--init", "close", "--allow-write", tmp_path, status=1)
    assert "CreateSummaryFileWriter" in done.stderr


def test_print_shows_the_first_elements_of_the_first_runs(softpod):
    lines = softpod(*RUN, "--target", "print", "--steps", 3).stderr.splitlines()
    assert [x for x in lines if "seen" in x] == (REPORTS / "stderr.txt").read_text().splitlines()


def test_print_v2_writes_to_the_chosen_stream(softpod, tmp_path):
    text = 'tensor { dtype: DT_STRING tensor_shape {} string_val: "hello" }'
    run = graph(
        tmp_path,
        node("text", "Const", dtype="type: DT_STRING", value=text),
        node("out", "PrintV2", "text", output_stream='s: "stdout"', end='s: "!"'),
        node("err", "PrintV2", "text"),
    )
    done = softpod(*run, "--target", "out", "--target", "err")
    assert "hello!" in done.stdout
    assert "hello\n" in done.stderr
