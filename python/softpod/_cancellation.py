"""Stops a run: on request, at a deadline, or for Ctrl-C."""

import _thread
import contextlib
import ctypes
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from softpod._capi import Leaf, check, sp
from softpod._errors import DeadlineExceededError, InvalidArgumentError

T = TypeVar("T")


class Stoppable(Protocol):
    def request(self) -> None: ...


class Flag(Leaf):
    """Stops one run."""

    def __init__(self) -> None:
        super().__init__(sp.cancel_free)
        check(sp.cancel_create(ctypes.byref(self.pointer)))

    def request(self) -> None:
        sp.cancel_request(self.pointer)


class Cancellation:
    """Makes every run that is given it raise CancelledError, once any thread calls `cancel`.

    Once `timeout` seconds have passed since it was made, they raise DeadlineExceededError.
    """

    def __init__(self, *, timeout: float | None = None) -> None:
        if timeout is not None and not timeout >= 0:
            raise InvalidArgumentError(f"timeout is a number of seconds, not {timeout}")
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._cancelled = False
        self._flags: set[Flag] = set()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
        return self._cancelled

    def cancel(self) -> None:
        """Stops the runs that are under way, and all later ones. It does not wait for them."""
        self._cancelled = True
        for flag in self._flags.copy():
            flag.request()

    def _attach(self, flag: Flag) -> None:
        self._flags.add(flag)
        if self._cancelled:
            flag.request()
        elif self._deadline is not None:
            if (left := self._deadline - time.monotonic()) <= 0:
                raise DeadlineExceededError("the timeout has passed")
            check(sp.cancel_set_timeout(flag.pointer, left))

    def _detach(self, flag: Flag) -> None:
        self._flags.discard(flag)


class _SignalWatcher:
    """Cancels the main thread's run at Ctrl-C.

    Python runs a handler only once the main thread is back from C. But it writes each signal's
    number to the wakeup descriptor at once, so a run borrows that, and a thread reads it.
    """

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._unread = self._poller()
        self._flag: Stoppable | None = None
        self._lender = -1  # The application's own descriptor, such as an event loop's.
        _thread.start_new_thread(self._watch, ())  # Thread.start does not survive Ctrl-C.

    def run(self, work: Callable[[], T], flag: Stoppable) -> T:
        if self._unread.poll(0):
            self._read()  # They were meant for an earlier run.
        self._flag = flag
        lender = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        try:
            if lender != self._writer:
                self._lender = lender
            return work()
        finally:
            signal.set_wakeup_fd(self._lender)

    def close_in_child(self) -> None:
        os.close(self._reader)
        os.close(self._writer)

    def _poller(self) -> "select.poll":
        poller = select.poll()
        poller.register(self._reader, select.POLLIN)
        return poller

    def _read(self) -> bytes:
        numbers = b""
        with contextlib.suppress(OSError):
            numbers = os.read(self._reader, 4096)
            if self._lender >= 0:
                os.write(self._lender, numbers)
        return numbers

    def _watch(self) -> None:
        poller, warned = self._poller(), None
        while poller.poll()[0][1] == select.POLLIN:
            flag = self._flag
            if signal.SIGINT not in self._read() or flag is None:
                continue
            # A program's own handler may want the step finished, unless the user insists.
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler or flag is warned:
                flag.request()
            warned = flag


_watcher: _SignalWatcher | None = None


def run_interruptibly(work: Callable[[], T], flag: Stoppable) -> T:
    """Calls `work`. If this is the main thread, Ctrl-C meanwhile raises `flag`."""
    global _watcher
    if threading.get_ident() != threading.main_thread().ident:
        return work()
    if _watcher is None:
        _watcher = _SignalWatcher()
    return _watcher.run(work, flag)


def call_until_cancelled(
    work: Callable[[], int | None],
    flag: Flag,
    cancellation: Cancellation | None,
    stops_at_ctrl_c: bool = True,
) -> None:
    """Calls a C function that was given `flag`, and raises the status that it returns."""
    try:
        if cancellation:
            cancellation._attach(flag)
        check(run_interruptibly(work, flag) if stops_at_ctrl_c else work())
    finally:
        if cancellation:
            cancellation._detach(flag)


def _forget_watcher() -> None:
    global _watcher
    if _watcher is not None:
        _watcher.close_in_child()
    _watcher = None


os.register_at_fork(after_in_child=_forget_watcher)
