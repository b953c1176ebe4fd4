"""Describing a model without running it, and what softpod can run."""

import ctypes
import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from softpod import _capi
from softpod._capi import Leaf, Path, sp


@dataclass(frozen=True)
class Inspection:
    """What `softpod inspect` prints, its `--json` once parsed, and its `--html` page."""

    text: str = field(repr=False)
    details: dict[str, Any] = field(repr=False)
    html: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def inspect(
    path: Path, *, tags: str | Iterable[str] = (), map_paths: Mapping[str, Path] | None = None
) -> Inspection:
    """Describes every meta graph or MLIR module of a model, or the one with `tags`."""
    options = _capi.ModelOptions(
        ctypes.sizeof(_capi.ModelOptions),
        _capi.encode(",".join(_capi.listed(tags))) or None,
        *_capi.path_mappings(map_paths),
    )
    found = Leaf(sp.inspection_free)
    _capi.check(sp.inspect(_capi.encode(path), options, ctypes.byref(found.pointer)))
    shown = ctypes.cast(found.pointer, ctypes.POINTER(_capi.Inspection)).contents
    return Inspection(shown.text.decode(), json.loads(shown.json), shown.html.decode())


def supported_ops() -> list[str]:
    """The TensorFlow ops that softpod runs, sorted, as `softpod ops` lists them."""
    names = map(sp.supported_op, itertools.count())
    return sorted(name.decode() for name in itertools.takewhile(bool, names))
