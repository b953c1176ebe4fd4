"""Cancelling, interrupting, closing, forking and exiting."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import softpod
from cli_support import COUNTER
from python_support import ENDLESS, await_launch, run_script, wait_until

# `interrupt` sends SIGINT once the endless loop has begun.
PRELUDE = """
import os, signal, sys, threading, time
import softpod
from python_support import await_launch

# A shell's background job inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
session = softpod.Session(sys.argv[1], threads=2)

def interrupt(times=1):
    def send(launches):
        await_launch(session, launches)
        for _ in range(times):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2 * (times - 1))
    threading.Thread(target=send, args=[sum(session.launch_counts) + 1]).start()
"""


@pytest.fixture
def script(write_graph):
    return lambda source: run_script(PRELUDE + source, write_graph(ENDLESS))


def test_a_cancellation_stops_its_runs_and_no_others(start):
    session, cancellation = start(ENDLESS), softpod.Cancellation()
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(session.run, "loop", cancellation=cancellation) for _ in range(2)]
        await_launch(session, 2)  # Which this thread could not do if a run held the GIL.
        cancellation.cancel()
    assert [type(run.exception()) for run in runs] == [softpod.CancelledError] * 2
    with pytest.raises(softpod.CancelledError):
        session.prepare("y")(cancellation=cancellation)
    assert session.run("y", cancellation=softpod.Cancellation()) == -3


def test_closing_cancels_a_run(start):
    session = start(ENDLESS)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(session.run, "loop")
        await_launch(session)
        session.close()
    assert isinstance(run.exception(), softpod.CancelledError)


def test_everything_refuses_a_closed_session(start):
    session = start(COUNTER)
    step = session.prepare("zero")
    session.close()
    session.close()
    uses = [
        step,
        lambda: session.run("zero"),
        lambda: session.run("one"),
        lambda: session.call("serving_default"),
        lambda: session.save("model"),
        lambda: session.restore("model"),
        lambda: session.cores,
        lambda: session.profile().__enter__(),
    ]
    for use in uses:
        with pytest.raises(softpod.FailedPreconditionError, match="the session is closed"):
            use()


def test_a_step_keeps_its_session_and_model_alive(write_graph):
    with softpod.Model(write_graph(COUNTER)) as model:
        step = softpod.Session(model).prepare("one")
    with pytest.raises(softpod.FailedPreconditionError, match="is closed"):
        softpod.Session(model)
    del model
    gc.collect()
    assert step() == 1


def test_closing_or_dropping_a_session_frees_it(write_graph):
    def threads():
        return set(Path("/proc/self/task").iterdir())

    path = write_graph(COUNTER)
    softpod.Session(path).run("one")  # Starts the thread that watches for Ctrl-C.
    before = threads()
    session = softpod.Session(path, threads=4)
    step = session.prepare("one")
    assert threads() - before
    session.close()
    softpod.Session(path, threads=4).run("one")
    wait_until(lambda: not threads() - before)  # A joined thread is still listed for a moment.
    del step


def test_ctrl_c_interrupts_a_step_and_spares_the_next(script):
    printed = script("""
for _ in range(20):
    try:
        interrupt()
        session.run("loop")
    except KeyboardInterrupt:
        print(session.run("y"))
""")
    assert printed == "-3.0\n" * 20


def test_ctrl_c_is_never_lost_in_a_loop_of_short_steps(script):
    script("""
step = session.prepare(["y", "x"])
signal.signal(signal.SIGALRM, signal.default_int_handler)
for i in range(500):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + 1e-6 * i)
        while True:
            step()
    except KeyboardInterrupt:
        pass
session.close()
""")


def test_a_handler_of_the_programs_own_is_overruled_by_a_second_ctrl_c(script):
    printed = script("""
import socket
ours, theirs = socket.socketpair()
theirs.setblocking(False)
signal.set_wakeup_fd(theirs.fileno())
signal.signal(signal.SIGINT, lambda *_: None)
interrupt(times=2)
try:
    session.run("loop")
except softpod.CancelledError:
    print(list(ours.recv(9)), signal.set_wakeup_fd(-1) == theirs.fileno())
""")
    assert printed == "[2, 2] True\n"


def test_a_child_refuses_the_session_and_can_make_its_own(script):
    printed = script("""
kept = session.run("y")
threading.Thread(target=lambda: session.run("y"), daemon=True).start()
await_launch(session, 2)
if not (child := os.fork()):
    try:
        session.run("y")
    except softpod.FailedPreconditionError as error:
        print("forked" in str(error), kept)
    session.close()
    session = softpod.Session(sys.argv[1], threads=2)
    try:
        interrupt()
        session.run("loop")
    except KeyboardInterrupt:
        sys.exit(0)
print(os.waitpid(child, 0)[1], session.run("y"))
""")
    assert printed == "True -3.0\n0 -3.0\n"


def test_the_interpreter_exits_under_a_running_step(script):
    script("""
def run():
    try:
        session.run("loop")
    except softpod.CancelledError:
        pass

kept = session.run("y")
threading.Thread(target=run, daemon=True).start()
await_launch(session, 2)
""")
