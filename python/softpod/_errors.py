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
    code = 1


class InvalidArgumentError(Error, ValueError):
    code = 3


class DeadlineExceededError(Error):
    code = 4


class NotFoundError(Error):
    code = 5


class AlreadyExistsError(Error):
    code = 6


class PermissionDeniedError(Error):
    code = 7


class ResourceExhaustedError(Error):
    code = 8


class FailedPreconditionError(Error):
    code = 9


class AbortedError(Error):
    code = 10


class OutOfRangeError(Error):
    code = 11


class UnimplementedError(Error):
    code = 12


class InternalError(Error):
    code = 13


class UnavailableError(Error):
    code = 14


class DataLossError(Error):
    code = 15


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}

# The library's advice is written for the command line.
_KEYWORDS = {
    r"use --cores (\d+)": r"use cores=\1",
    r"raise --cores": "raise `cores`",
    r"--map-path (\S+)=DIR": r'map_paths={"\1": DIR}',
    r"--allow-write DIR \(writable_folders in the C API\)": "writable_folders=[DIR]",
    r" \(--(init|restore)\)": "",
}


def error_of(code: int, message: str) -> Error:
    for flag, keyword in _KEYWORDS.items():
        message = re.sub(flag, keyword, message)
    return _BY_CODE.get(code, Error)(message)
