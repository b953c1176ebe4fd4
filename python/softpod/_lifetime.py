"""Keeps a session from being freed under a thread that is using it."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from softpod._cancellation import Flag
from softpod._capi import Handle, sp
from softpod._errors import FailedPreconditionError

T = TypeVar("T")


class _Use:
    """One call into a session, which is under way while its lock is held.

    KeyboardInterrupt can skip any line of Python, even in a `finally`, but not the release of a
    lock by `with`. So a record that it leaves behind holds nothing up.
    """

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.lock = threading.Lock()
        self.flag = Flag()


class Lifetime:
    """Owns an sp_session and its steps. All calls into them go through `use`."""

    def __init__(self, session: Handle) -> None:
        self._session: Handle | None = session
        self._address = session.address
        self._steps: weakref.WeakSet[Handle] = weakref.WeakSet()
        self._uses: set[_Use] = set()
        self._refusal: str | None = None
        _open.add(self)

    def use(self, work: Callable[[int, Flag], T]) -> T:
        """Calls `work` with the session, and a flag that closing it raises."""
        use = _Use()
        with use.lock:
            self._uses.add(use)
            try:
                if self._refusal:
                    raise FailedPreconditionError(self._refusal)
                return work(self._address, use.flag)
            finally:
                self._uses.discard(use)

    def adopt_step(self, address: int) -> Handle:
        """Call it within `use`."""
        step = Handle(address, sp.step_free, self._session)
        self._steps.add(step)
        return step

    def close(self) -> None:
        self._refusal = self._refusal or "the session is closed"
        uses = self._uses.copy()
        for use in uses:
            use.flag.request()
        # A signal handler or a callback cannot wait for its own thread. Collection frees it then.
        if any(use.thread == threading.get_ident() and use.lock.locked() for use in uses):
            return
        for use in uses:
            with use.lock:
                pass
        for step in list(self._steps):
            step.free()
        self._session = None

    def disown(self) -> None:
        """For the child of a fork, which has none of the session's threads."""
        self._uses.clear()
        self._refusal = (
            "the session belongs to the process that forked this one; make a new one here"
        )


_open: weakref.WeakSet[Lifetime] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """No thread of a session may outlive the interpreter, which holds the arrays that it reads."""
    for lifetime in list(_open):
        lifetime.close()


def _disown_all() -> None:
    for lifetime in _open:
        lifetime.disown()


os.register_at_fork(after_in_child=_disown_all)
