"""What `softpod diff` finds. docs/diff.md explains it."""

import ctypes
import dataclasses
import json
from typing import Any

from softpod import _capi
from softpod._capi import sp


@dataclasses.dataclass(frozen=True)
class Diff:
    """str() gives the command's text, and `details` is its JSON, parsed."""

    parted: bool
    text: str = dataclasses.field(repr=False)
    details: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def node(self) -> str | None:
        """The first node at which the two ways part."""
        return str(self.details["parting"]["node"]) if self.parted else None

    def __str__(self) -> str:
        return self.text


def read_diff(session: int) -> Diff:
    native = _capi.Leaf(sp.diff_free)
    _capi.check(sp.session_read_diff(session, ctypes.byref(native.pointer)))
    found = ctypes.cast(native.pointer, ctypes.POINTER(_capi.Diff)).contents
    text = found.text.decode(errors="backslashreplace")
    return Diff(bool(found.parted), text, json.loads(found.json))
