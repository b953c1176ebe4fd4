"""Where a session's time went. See docs/profiling.md."""

import ctypes
import os
import secrets
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from softpod import _capi
from softpod._capi import Leaf, sp
from softpod._errors import FailedPreconditionError, InvalidArgumentError

_STEP = 0  # SP_WORK_STEP


@dataclass(frozen=True)
class ProfileEntry:
    """The totals of one thing that ran, such as a host node or a step of a compiled program."""

    work: str  # Such as "cores", "host" or "waiting for input".
    action: str  # Such as "node", "compile", "dot" or "loop".
    scope: str
    shapes: str
    nodes: tuple[str, ...]
    ops: tuple[str, ...]  # One for each node.
    calls: int
    seconds: float
    fastest_seconds: float
    flops: float
    bytes: float


def _read_entry(entry: _capi.ProfileEntry) -> ProfileEntry:
    texts = (sp.work_name(entry.work), entry.action, entry.scope, entry.shapes)
    work, action, scope, shapes = map(os.fsdecode, texts)
    nodes = tuple(os.fsdecode(entry.nodes[i]) for i in range(entry.node_count))
    ops = tuple(os.fsdecode(entry.ops[i]) for i in range(entry.node_count))
    return ProfileEntry(
        work, action, scope, shapes, nodes, ops, entry.calls,
        entry.nanoseconds / 1e9, entry.fastest_nanoseconds / 1e9, entry.flops, entry.bytes,
    )  # fmt: skip


def _label(entry: ProfileEntry, by: str) -> str:
    if not entry.nodes:
        return f"({entry.action})"
    if by == "op":
        return " + ".join(dict.fromkeys(entry.ops))
    return entry.nodes[0] + (f" + {len(entry.nodes) - 1} fused" if entry.nodes[1:] else "")


def _speed(entries: list[ProfileEntry], seconds: float) -> str:
    flops, size = sum(e.flops for e in entries), sum(e.bytes for e in entries)
    if not seconds or not (flops or size):
        return ""
    return f"{(flops or size) / seconds / 1e9:.1f} {'GFLOP/s' if flops else 'GB/s'}"


class Profile:
    """Made by Session.profile, and filled when its `with` block ends."""

    def __init__(self) -> None:
        self._native = Leaf(sp.profile_free)

    @property
    def entries(self) -> list[ProfileEntry]:
        """All that ran inside the steps, longest first."""
        entries = [_read_entry(entry) for entry in self._entries() if entry.work != _STEP]
        return sorted(entries, key=lambda entry: -entry.seconds)

    @property
    def steps(self) -> int:
        """How many steps ran."""
        return sum(entry.calls for entry in self._entries() if entry.work == _STEP)

    @property
    def seconds(self) -> float:
        """The total time of the steps."""
        nanoseconds: int = sum(e.nanoseconds for e in self._entries() if e.work == _STEP)
        return nanoseconds / 1e9

    def table(self, by: Literal["op", "node"] = "op", rows: int | None = 20) -> str:
        """The `rows` longest ops or nodes, or with None all of them."""
        if by not in ("op", "node"):
            raise InvalidArgumentError(f"by is 'op' or 'node', not {by!r}")
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.work, _label(entry, by)].append(entry)
        times = {key: sum(entry.seconds for entry in group) for key, group in groups.items()}
        shown, whole = sorted(times, key=lambda key: -times[key])[:rows], self.seconds
        lines = [
            f"Steps: {self.steps}, in {whole * 1e3:.3f} ms",
            f"{'ms':>10} {'share':>7} {'calls':>8} {'speed':>14}  {'work':<18} {by}",
        ]
        for key in shown:
            group, seconds, (work, label) = groups[key], times[key], key
            lines.append(
                f"{seconds * 1e3:10.3f} {seconds / whole if whole else 0:7.1%} "
                f"{sum(e.calls for e in group):8} {_speed(group, seconds):>14}  {work:<18} "
                + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in label)
            )
        if len(shown) < len(times):
            lines.append(f"and {len(times) - len(shown)} more")
        return "\n".join(lines)

    def write_trace(self, path: _capi.Path) -> None:
        """Writes the timeline in the Chrome trace format, which Perfetto opens."""
        path = Path(path)
        temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            with temporary.open("xb") as file:
                self._write_trace(file)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)

    def __str__(self) -> str:
        return self.table()

    def _write_trace(self, file: BinaryIO) -> None:
        failures: list[BaseException] = []

        def write(_: int, data: int, size: int) -> int:
            try:
                file.write(ctypes.string_at(data, size))
            except BaseException as failure:  # It cannot pass through C.
                failures.append(failure)
            return len(failures)

        status = sp.profile_write_trace(self._address(), _capi.TraceWriter(write), None)
        if failures:
            sp.status_free(status)
            raise failures[0]
        _capi.check(status)

    def _address(self) -> int:
        if not self._native.pointer.value:
            raise FailedPreconditionError("a profile is ready once its `with` block has ended")
        return self._native.pointer.value

    def _entries(self) -> list[_capi.ProfileEntry]:
        profile = _capi.Profile.from_address(self._address())
        return [profile.entries[i][0] for i in range(profile.entry_count)]
