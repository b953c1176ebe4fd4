"""Progress and signals. The runs never end; each test waits for what it expects, then stops one."""

import os
import pty
import re
import select
import signal
import termios
import time
from pathlib import Path

import pytest

from cli_support import COUNTER, FLOAT, ON_TPU, files_in, graph, node

STEPS = 10**12
PATIENCE = 120
SAME = 'func { name: "same" }'

# A loop on the host with no way out, which starts once a cluster has been compiled and run.
ENDLESS_STEP = (
    ON_TPU
    + node("go", "Cast", "y", SrcT=FLOAT, DstT="type: DT_BOOL")
    + node("loop", "While", "go", T="list { type: DT_BOOL }", cond=SAME, body=SAME)
    + """library { function {
      signature {
        name: "same"
        input_arg { name: "x" type: DT_BOOL }
        output_arg { name: "y" type: DT_BOOL }
      }
      ret { key: "y" value: "x" }
    } }"""
)


@pytest.fixture
def endless(tmp_path):
    return [*graph(tmp_path, COUNTER), "--init=reset", "--fetch=count", f"--steps={STEPS}"]


@pytest.fixture
def terminal():
    screen, device = pty.openpty()
    yield screen, device
    os.close(screen)
    os.close(device)


def read_until(descriptor, pattern):
    text, deadline = "", time.monotonic() + PATIENCE
    while not re.search(pattern, text):
        assert select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0], text
        chunk = os.read(descriptor, 4096)
        assert chunk, text
        text += chunk.decode()
    return text


def wait_until_it_watches_signals(process):
    def blocks_sigterm():
        status = Path(f"/proc/{process.pid}/status").read_text()
        mask = int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16)
        # An emulator blocks every signal for a moment as it starts.
        return mask >> (signal.SIGTERM - 1) & 1 and not mask >> (signal.SIGUSR1 - 1) & 1

    deadline = time.monotonic() + PATIENCE
    while not blocks_sigterm():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_pipe_gets_plain_lines_with_the_latest_scalars(softpod, endless):
    text = read_until(softpod.start(*endless).stderr.fileno(), "\n")
    line = re.fullmatch(rf"step (\d+)/{STEPS}  [\d.]+ steps/s  .+ left  count (\S+)\n", text)
    assert line, text
    assert float(line[2]) == pytest.approx(int(line[1]), rel=1e-3)


def test_a_terminal_gets_a_bar_that_follows_its_width(softpod, endless, terminal):
    screen, device = terminal
    termios.tcsetwinsize(device, (24, 120))
    softpod.start(*endless, stderr=device)
    text = read_until(screen, r"\r\[> +\] +\d+/\d+  [\d.]+ steps/s  .+ left  count \S+ *\033\[K")
    assert "\n" not in text
    assert all(len(frame) < 120 for frame in re.findall(r"\r([^\r]*)\033\[K", text))

    termios.tcsetwinsize(device, (24, 32))
    read_until(screen, rf"\r[ \d]{{13}}/{STEPS}\033\[K")


def test_a_short_run_shows_nothing_on_a_terminal(softpod, endless, terminal):
    screen, device = terminal
    softpod(*endless, "--steps=1", stderr=device)
    os.write(device, b"end")
    assert read_until(screen, "end") == "end"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_names_the_step_and_saves_nothing(
    softpod, endless, terminal, tmp_path, number, status
):
    screen, device = terminal
    (tmp_path / "out.npz").write_text("old")
    process = softpod.start(*endless, "--out=out.npz", stderr=device)
    read_until(screen, "steps/s")
    process.send_signal(number)
    text = read_until(screen, "nothing was saved\r\n")
    stop = re.search(r"(\d+)/\d+ [^\r]*\r\nsoftpod: CANCELLED: interrupted at step (\d+) of ", text)
    assert stop, text
    assert int(stop[2]) == int(stop[1]) + 1
    assert process.wait(PATIENCE) == status
    assert (tmp_path / "out.npz").read_text() == "old"
    assert files_in(tmp_path) == ["graph.pbtxt", "out.npz"]


def test_a_signal_ends_a_step_that_would_never_finish(softpod, tmp_path):
    process = softpod.start(*graph(tmp_path, ENDLESS_STEP), "--fetch=loop", "--dump-ir")
    read_until(process.stderr.fileno(), "func main")
    process.send_signal(signal.SIGINT)
    assert "interrupted at step 1 of 1" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130


def test_a_second_signal_exits_even_when_nothing_can_be_cancelled(softpod, endless, tmp_path):
    os.mkfifo(tmp_path / "unread")
    process = softpod.start(*endless, "--dump-ir=unread")
    wait_until_it_watches_signals(process)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE) == 143


def test_a_background_job_goes_on_ignoring_sigint(softpod, endless):
    process = softpod.start(*endless, sigint=signal.SIG_IGN)
    wait_until_it_watches_signals(process)
    process.send_signal(signal.SIGINT)
    read_until(process.stderr.fileno(), "steps/s")
    process.terminate()
    assert process.wait(PATIENCE) == 143
