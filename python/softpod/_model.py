"""Models, and what they declare."""

import ctypes
import functools
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, get_args

import numpy as np

from softpod import _arrays, _capi
from softpod._cancellation import Cancellation, Flag, call_until_cancelled
from softpod._capi import Handle, Path, sp
from softpod._errors import FailedPreconditionError, InvalidArgumentError


@dataclass(frozen=True)
class TensorSpec:
    """A tensor of the graph. None is a dtype that no array has, an unknown rank or size."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class Signature:
    """The tensors that a signature's keys stand for."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]


def _read_spec(name: bytes, spec: _capi.TensorSpec) -> TensorSpec:
    sizes = (spec.dims[axis] for axis in range(spec.rank))
    shape = None if spec.rank < 0 else tuple(None if size < 0 else size for size in sizes)
    return TensorSpec(os.fsdecode(name), _arrays.dtype_of(spec.dtype), shape)


def _read_specs(count: int, keys: Any, names: Any, specs: Any) -> Mapping[str, TensorSpec]:
    return MappingProxyType(
        {os.fsdecode(keys[i]): _read_spec(names[i], specs[i]) for i in range(count)}
    )


def _read_signatures(model: int) -> Mapping[str, Signature]:
    found = (sp.model_signature(model, i)[0] for i in range(sp.model_signature_count(model)))
    return MappingProxyType(
        {
            os.fsdecode(s.name): Signature(
                _read_specs(s.input_count, s.input_keys, s.input_tensors, s.input_specs),
                _read_specs(s.output_count, s.output_keys, s.output_tensors, s.output_specs),
            )
            for s in found
        }
    )


Tensors = str | Iterable[str] | Mapping[str, str]


def _keyed(tensors: Tensors) -> tuple[Any, int]:
    if isinstance(tensors, Mapping):
        return _capi.names(f"{key}={name}" for key, name in tensors.items())
    return _capi.names(_capi.listed(tensors))


Format = Literal["saved_model", "meta", "graph", "frozen"]
_FORMATS = (None, *get_args(Format))  # By their numbers in sp_convert_format.


class _Notes:
    """Keeps what a tool says until it has returned, since a callback cannot raise."""

    def __init__(self) -> None:
        self._said: list[tuple[int, str]] = []

    def add(self, _: object, is_warning: int, message: bytes) -> None:
        self._said.append((is_warning, message.decode(errors="backslashreplace")))

    def deliver(self) -> tuple[str, ...]:
        for is_warning, message in self._said:
            if is_warning:
                warnings.warn(message, stacklevel=3)
        return tuple(message for _, message in self._said)


def _cut_options(
    outputs: Tensors, inputs: Tensors, remove_dropout: bool, moving_averages: bool, notes: _Notes
) -> _capi.CutOptions:
    return _capi.CutOptions(
        ctypes.sizeof(_capi.CutOptions),
        *_keyed(inputs),
        *_keyed(outputs),
        remove_dropout,
        moving_averages,
        _capi.OnNote(notes.add),
    )


class Model:
    """A GraphDef, MetaGraph, SavedModel or MLIR file, as it was read. Sessions may share one.

    `tags` pick a SavedModel's meta graph. `map_paths` serves URLs from folders, as in
    {"gs://bucket": "data"}, for `path` and for the model's sessions.
    """

    def __init__(
        self,
        path: Path,
        *,
        tags: str | Iterable[str] = (),
        map_paths: Mapping[str, Path] | None = None,
    ) -> None:
        self._path = os.fspath(path)
        self._map_paths = dict(map_paths or {})
        options = _capi.ModelOptions(
            ctypes.sizeof(_capi.ModelOptions),
            _capi.encode(",".join(_capi.listed(tags))) or None,
            *_capi.path_mappings(map_paths),
        )
        self._adopt(_capi.create(sp.model_load, _capi.encode(path), options, free=sp.model_free))

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """The model's signatures, by name."""
        return self._signatures

    @property
    def notes(self) -> tuple[str, ...]:
        """What `cut` said in making this model, such as how it serves other batch sizes."""
        return self._notes

    def cut(
        self,
        outputs: Tensors,
        inputs: Tensors = (),
        *,
        remove_dropout: bool = False,
        moving_averages: bool = False,
    ) -> "Model":
        """One replica's forward pass, out of a training graph, with a serving_default signature.

        A mapping gives the signature's keys. With no `inputs`, whatever feeds the outputs becomes
        one. What still behaves as in training raises a warning.
        """
        notes = _Notes()
        options = _cut_options(outputs, inputs, remove_dropout, moving_averages, notes)
        handle = self._borrow()
        model = self._derive(
            _capi.create(sp.model_cut, handle.address, options, free=sp.model_free)
        )
        model._notes = notes.deliver()
        return model

    def convert(
        self,
        path: Path,
        *,
        format: Format | None = None,
        signature: str | None = None,
        restore: Path | None = None,
        inits: str | Iterable[str] = (),
        outputs: Tensors = (),
        inputs: Tensors = (),
        remove_dropout: bool = False,
        moving_averages: bool = False,
        float32: bool = False,
        force: bool = False,
        readable_folders: Path | Iterable[Path] = (),
        cancellation: Cancellation | None = None,
    ) -> tuple[str, ...]:
        """Writes a model that stock TensorFlow runs without a TPU; see docs/convert.md.

        The arguments are the flags of `softpod convert`. It returns what that command would print,
        such as the names of a frozen graph's tensors; warnings are also raised.
        """
        if format not in _FORMATS:
            raise InvalidArgumentError(f"format must be one of {_FORMATS}, not {format!r}")
        notes, flag = _Notes(), Flag()
        cut = _cut_options(outputs, inputs, remove_dropout, moving_averages, notes)
        cuts = cut.output_count or cut.input_count or remove_dropout or moving_averages
        options = _capi.ConvertOptions(
            ctypes.sizeof(_capi.ConvertOptions),
            _FORMATS.index(format),
            None if signature is None else _capi.encode(signature),
            ctypes.pointer(cut) if cuts else None,
            None if restore is None else _capi.encode(restore),
            *_capi.names(_capi.listed(inits)),
            float32,
            force,
            *_capi.path_mappings(self._map_paths),
            *_capi.names(_capi.listed(readable_folders)),
            _capi.OnNote(notes.add),
            cancel=flag.pointer,
        )
        handle = self._borrow()
        work = functools.partial(sp.model_convert, handle.address, options, _capi.encode(path))
        call_until_cancelled(work, flag, cancellation)
        return notes.deliver()

    def for_training(self) -> "Model":
        """A TPUEstimator graph with a signature "train", which trains on one batch."""
        handle = self._borrow()
        return self._derive(_capi.create(sp.model_for_training, handle.address, free=sp.model_free))

    def close(self) -> None:
        """Frees the model, as soon as its sessions are closed too."""
        self._handle: Handle | None = None

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"softpod.Model({self._path!r})"

    def __reduce__(self) -> str:
        raise TypeError("a softpod.Model cannot be copied or pickled; load it again")

    def _adopt(self, address: int) -> None:
        self._handle = Handle(address, sp.model_free)
        self._signatures = _read_signatures(address)
        self._notes: tuple[str, ...] = ()

    def _derive(self, address: int) -> "Model":
        model = Model.__new__(Model)
        model._path, model._map_paths = self._path, self._map_paths
        model._adopt(address)
        return model

    def _borrow(self) -> Handle:
        if (handle := self._handle) is None:
            raise FailedPreconditionError(f"the model {self._path} is closed")
        return handle
