"""What a TPU's compiler would refuse or treat differently. See docs/check.md."""

import ctypes
import json
from collections.abc import Iterable, Mapping, Sequence
from ctypes import c_int64
from dataclasses import dataclass, field
from typing import Any, Literal

from softpod import _capi
from softpod._capi import Path, sp
from softpod._errors import InvalidArgumentError
from softpod._model import Model


@dataclass(frozen=True)
class Finding:
    """One cause, at the first node that shows it. `source` is "file:line"."""

    rule: str
    severity: Literal["error", "warning", "note"]
    tpu_only: bool
    node: str | None
    op: str | None
    function: str | None
    cluster: str | None
    source: str | None
    other_nodes: int
    message: str
    remedy: str


@dataclass(frozen=True)
class CheckReport:
    """The findings, the gravest first. str() gives the command's text, and `details` its JSON."""

    findings: tuple[Finding, ...]
    text: str = field(repr=False)
    details: dict[str, Any] = field(repr=False)

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The findings for which a TPU's compiler would refuse the model."""
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def __str__(self) -> str:
        return self.text


def _spec(shape: Sequence[int | None]) -> _capi.TensorSpec:
    dims = (c_int64 * len(shape))(*(-1 if size is None else size for size in shape))
    return _capi.TensorSpec(rank=len(shape), dims=dims)


def check(
    model: Model | Path,
    *,
    signature: str | None = None,
    fetches: str | Iterable[str] = (),
    targets: str | Iterable[str] = (),
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    batch_size: int | None = None,
    tpu: Literal["v2", "v3", "v4", "v5e", "v5p", "v6e"] | None = None,
) -> CheckReport:
    """Checks every cluster of `model`, or the model itself as if it were one. It reads no weights.

    `shapes` are by tensor or by signature key, and `batch_size` stands for the sizes that are
    still unknown. With `tpu`, each core's memory must fit that generation.
    """
    if batch_size is not None and not 0 < batch_size < 2**63:
        raise InvalidArgumentError(
            f"batch_size must be a positive whole number, not {batch_size!r}"
        )
    loaded = (model if isinstance(model, Model) else Model(model))._borrow()
    specs = [_spec(shape) for shape in (shapes or {}).values()]
    options = _capi.CheckOptions(
        struct_size=ctypes.sizeof(_capi.CheckOptions),
        signature=None if signature is None else _capi.encode(signature),
        input_specs=(_capi.TensorSpec * len(specs))(*specs),
        batch_size=batch_size or 0,
        tpu=None if tpu is None else _capi.encode(tpu),
    )
    options.fetches, options.fetch_count = _capi.names(_capi.listed(fetches))
    options.targets, options.target_count = _capi.names(_capi.listed(targets))
    options.inputs, options.input_count = _capi.names(shapes or ())
    owner = _capi.Leaf(sp.check_report_free)
    _capi.check(sp.model_check(loaded.address, options, ctypes.byref(owner.pointer)))
    report = ctypes.cast(owner.pointer, ctypes.POINTER(_capi.CheckReport))[0]
    details = json.loads(report.json)
    findings = tuple(Finding(**finding) for finding in details["findings"])
    return CheckReport(findings, report.text.decode(errors="backslashreplace"), details)
