"""The limit on the memory that softpod holds in this process."""

import operator

from softpod._capi import sp
from softpod._errors import InvalidArgumentError


def set_memory_limit(size: int | None) -> None:
    """Bounds the bytes that all models and sessions hold together; see docs/limits.md.

    Work that needs more raises ResourceExhaustedError. None restores the default, which is nearly
    all that the machine or the cgroup has.
    """
    if size is not None and not 0 < operator.index(size) < 2**63:
        raise InvalidArgumentError(f"the memory limit is a number of bytes above 0, not {size}")
    sp.set_memory_limit(operator.index(size or 0))


def memory_in_use() -> int:
    """The bytes that count towards the memory limit now."""
    return int(sp.memory_in_use())
