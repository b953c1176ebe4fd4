"""What `softpod export --stablehlo` writes. docs/gpus.md explains it."""

import ctypes
from dataclasses import dataclass, field
from typing import Any, Literal

from softpod import _capi
from softpod._capi import sp


@dataclass(frozen=True)
class ExportedValue:
    """An argument or a result of `main`. `piece` counts the parts of a partitioned tensor."""

    name: str
    role: Literal["input", "output", "variable", "fixed", "seed", "unused"]
    piece: int


@dataclass(frozen=True)
class ExportedProgram:
    """One replica of a cluster, for one set of shapes. str() gives its StableHLO."""

    cluster: str
    replica_count: int
    arguments: tuple[ExportedValue, ...]
    results: tuple[ExportedValue, ...]
    stablehlo: str = field(repr=False)

    def __str__(self) -> str:
        return self.stablehlo


def _values(values: Any, count: int) -> tuple[ExportedValue, ...]:
    return tuple(
        ExportedValue(
            value.name.decode(errors="backslashreplace"), value.role.decode(), value.piece
        )
        for value in (pointer.contents for pointer in values[:count])
    )


def read_export(session: int) -> list[ExportedProgram]:
    native = _capi.Leaf(sp.export_free)
    _capi.check(sp.session_read_export(session, ctypes.byref(native.pointer)))
    found = ctypes.cast(native.pointer, ctypes.POINTER(_capi.Export)).contents
    return [
        ExportedProgram(
            program.cluster.decode(errors="backslashreplace"),
            program.replica_count,
            _values(program.arguments, program.argument_count),
            _values(program.results, program.result_count),
            program.stablehlo.decode(),
        )
        for program in (pointer.contents for pointer in found.programs[: found.program_count])
    ]
