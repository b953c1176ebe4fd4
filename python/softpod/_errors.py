"""The exceptions that statuses become."""

import re
from typing import ClassVar


class Error(Exception):
    """A failure in softpod. Its subclasses have the names and codes of those in tf.errors."""

    code: ClassVar[int] = 2

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "softpod"  # As tracebacks should name it.


class CancelledError(Error):
    """The call was cancelled, or its session was closed."""

    code = 1


class UnknownError(Error):
    """No other class fits."""

    code = 2


class InvalidArgumentError(Error, ValueError):
    """The model, a feed or an option is wrong."""

    code = 3


class DeadlineExceededError(Error):
    """The time ran out."""

    code = 4


class NotFoundError(Error):
    """There is no such file, node, signature or op."""

    code = 5


class AlreadyExistsError(Error):
    """Something is in the way."""

    code = 6


class PermissionDeniedError(Error):
    """The session may not read or write there."""

    code = 7


class ResourceExhaustedError(Error):
    """Memory or disk space ran out, or a limit was reached."""

    code = 8


class FailedPreconditionError(Error):
    """Something else must happen first, such as initialising a variable."""

    code = 9


class AbortedError(Error):
    """The work was given up part of the way."""

    code = 10


class OutOfRangeError(Error):
    """The data has ended."""

    code = 11


class UnimplementedError(Error):
    """softpod does not support that."""

    code = 12


class InternalError(Error):
    """A bug in softpod, or in a plugin."""

    code = 13


class UnavailableError(Error):
    """A device or a host cannot be reached."""

    code = 14


class DataLossError(Error):
    """A file is corrupt or truncated."""

    code = 15


class UnauthenticatedError(Error):
    """Only ever passed on, from a plugin."""

    code = 16


class UnknownLayoutError(RuntimeError):
    """The drop-in cannot work with the installed TensorFlow."""

    __module__ = "softpod"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}

# The library's advice is written for the command line.
_KEYWORDS = {
    r"use --cores (\d+)": r"use cores=\1",
    r"raise --cores": "raise `cores`",
    r"--map-path (\S+)=DIR": r'map_paths={"\1": DIR}',
    r"--allow-\w+ DIR \((\w+) in the C API\)": r"\1=[DIR]",
    r"--memory-limit \(set_memory_limit in the APIs\)": "softpod.set_memory_limit",
    r"the timeout of \S+ s": "the timeout",  # The library knows only what was left of it.
    r" \(--(init|restore)\)": "",
}


def error_of(code: int, message: str) -> Error:
    for flag, keyword in _KEYWORDS.items():
        message = re.sub(flag, keyword, message)
    return _BY_CODE.get(code, UnknownError)(message)
