"""Lets Ctrl-C stop a launch that does not end by itself.

TensorFlow finishes a step before it raises KeyboardInterrupt, and scripts that save on Ctrl-C count
on that. So a step is given a moment first.
"""

import functools
import signal
import time
from collections.abc import Callable
from typing import Any

from softpod._cancellation import run_interruptibly
from softpod.dropin import plugin

_PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.01


class _Step:
    is_running = True
    was_stopped = False

    def request(self) -> None:
        """Runs on the thread that watches for signals. A later launch of the step must stop too."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.is_running:
            if time.monotonic() > deadline:
                self.was_stopped = True
                plugin.library().softpod_tensorflow_interrupt()
            time.sleep(_POLL_SECONDS)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Calls into TensorFlow to run a step that may launch."""
    step = _Step()
    try:
        return run_interruptibly(functools.partial(function, *args), step)
    except Exception:
        # The KeyboardInterrupt is lost if it arrives while TensorFlow makes its own exception.
        if step.was_stopped and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            raise KeyboardInterrupt from None
        raise
    finally:
        step.is_running = False
