"""Sessions: one TPU system running a model, with its variables and iterators."""

import contextlib
import ctypes
import functools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, overload

from softpod import _capi
from softpod._arrays import Array
from softpod._cancellation import Cancellation, Flag, call_until_cancelled
from softpod._capi import Handle, Path, sp
from softpod._diff import Diff, read_diff
from softpod._errors import FailedPreconditionError, InvalidArgumentError
from softpod._export import ExportedProgram, read_export
from softpod._lifetime import Lifetime
from softpod._model import Model, Signature
from softpod._profile import Profile
from softpod._step import Fetches, Notices, Plan, Step, arrange, fetch_names

Feeds = Mapping[str, object] | None
Names = str | Iterable[str]
NameList = list[str] | tuple[str, ...]  # A Sequence[str] could be a str.

_PRECISIONS = ("float32", "tpu")
_CACHED_STEPS = 256


def _count(name: str, value: int | None, least: int = 1) -> int:
    """ctypes would wrap a number that is too large."""
    if value is not None and not least <= operator.index(value) < 2**31:
        raise InvalidArgumentError(f"{name} cannot be {value}")
    return value or 0


def _precision(name: str) -> int:
    if name not in _PRECISIONS:
        raise InvalidArgumentError(f"precision is 'float32' or 'tpu', not {name!r}")
    return _PRECISIONS.index(name)


def _joined(names: Names) -> bytes | None:
    return _capi.encode(",".join(_capi.listed(names))) or None


def _deferred(kind: Any, callback: Callable[..., object] | None, notices: Notices) -> Any:
    """A C callback that only takes note. The application's code must not run under C's locks."""
    if callback is None:
        return kind()
    return kind(
        lambda _, *texts: notices.append(functools.partial(callback, *map(os.fsdecode, texts)))
    )


class Session:
    """One TPU system running `model`, which is a Model or the path of one.

    A SavedModel's variables are restored and its init op is run, which `cancellation` can stop.
    Any number of threads may use a session at once. docs/python-api.md describes the options.
    """

    def __init__(
        self,
        model: Model | Path,
        *,
        cores: int | None = None,
        threads: int | None = None,
        precision: Literal["float32", "tpu"] = "float32",
        engine: str = "cpu",
        check_numerics: bool = False,
        map_paths: Mapping[str, Path] | None = None,
        writable_folders: Path | Iterable[Path] = (),
        readable_folders: Path | Iterable[Path] = (),
        one_step_at_a_time: bool = False,
        map_checkpoints: bool = False,
        fixed_sum_order: bool = False,
        strict: bool = False,
        disabled_optimisations: Names = (),
        on_compile: Callable[[str, str], object] | None = None,
        on_sharding: Callable[[str], object] | None = None,
        cancellation: Cancellation | None = None,
    ) -> None:
        if not isinstance(model, Model):
            model = Model(model, map_paths=map_paths)
        notices: Notices = deque()
        disabled_optimisations = _capi.listed(disabled_optimisations)
        options = _capi.SessionOptions(
            struct_size=ctypes.sizeof(_capi.SessionOptions),
            cores=_count("cores", cores),
            threads=_count("threads", threads),
            precision=_precision(precision),
            engine=_capi.encode(engine),
            check_numerics=bool(check_numerics),
            one_step_at_a_time=bool(one_step_at_a_time),
            map_checkpoints=bool(map_checkpoints),
            fixed_sum_order=bool(fixed_sum_order),
            strict=bool(strict),
            disabled_optimisations=_joined(disabled_optimisations),
            on_compile=_deferred(_capi.OnCompile, on_compile, notices),
            on_sharding=_deferred(_capi.OnSharding, on_sharding, notices),
        )
        options.path_mappings, options.path_mapping_count = _capi.path_mappings(
            {**model._map_paths, **(map_paths or {})}
        )
        options.writable_folders, options.writable_folder_count = _capi.names(
            _capi.listed(writable_folders)
        )
        options.readable_folders, options.readable_folder_count = _capi.names(
            _capi.listed(readable_folders)
        )
        loaded, flag, out = model._borrow(), Flag(), ctypes.c_void_p()
        options.cancel = flag.pointer
        create = functools.partial(sp.session_create, loaded.address, options, ctypes.byref(out))
        try:
            call_until_cancelled(create, flag, cancellation)
        except BaseException:
            sp.session_free(out)  # Ctrl-C may be raised after a call that has succeeded.
            raise
        # The options keep the callbacks alive.
        self._lifetime = Lifetime(Handle(out.value or 0, sp.session_free, (loaded, options)))
        self._model_address, self._signatures = loaded.address, model.signatures
        self._way = engine, precision, disabled_optimisations
        self._plan = functools.lru_cache(_CACHED_STEPS)(
            functools.partial(Plan, self._lifetime, notices)
        )

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """The model's signatures, by name."""
        return self._signatures

    @property
    def cores(self) -> int:
        """How many cores the TPU system has."""
        return self._lifetime.use(lambda session, _: int(sp.session_core_count(session)))

    @property
    def compile_count(self) -> int:
        """How many programs have been compiled."""
        return self._lifetime.use(lambda session, _: int(sp.session_compile_count(session)))

    @property
    def launch_counts(self) -> list[int]:
        """How many launches have run on each core."""
        cores = range(self.cores)
        return self._lifetime.use(lambda s, _: [sp.session_launch_count(s, i) for i in cores])

    def call(
        self, signature: str, inputs: Feeds = None, *, cancellation: Cancellation | None = None
    ) -> dict[str, Array]:
        """Runs a signature, with its inputs and outputs by key."""
        name = _capi.encode(signature)
        self._lifetime.use(
            lambda *_: _capi.create(sp.model_find_signature, self._model_address, name, free=None)
        )
        declared, inputs = self._signatures[signature], inputs or {}
        if inputs.keys() != declared.inputs.keys():
            raise InvalidArgumentError(
                f"signature '{signature}' takes {list(declared.inputs)}, but got {list(inputs)}"
            )
        feeds = tuple(spec.name for spec in declared.inputs.values())
        fetches = tuple(spec.name for spec in declared.outputs.values())
        values = [inputs[key] for key in declared.inputs]
        results = self._plan(feeds, fetches, ()).run(values, cancellation)
        return dict(zip(declared.outputs, results, strict=True))

    # fmt: off
    @overload
    def run(self, fetches: str, feeds: Feeds = ..., *, targets: Names = ...,
            cancellation: Cancellation | None = ...) -> Array: ...
    @overload
    def run(self, fetches: NameList, feeds: Feeds = ..., *, targets: Names = ...,
            cancellation: Cancellation | None = ...) -> list[Array]: ...
    @overload
    def run(self, fetches: Mapping[str, str], feeds: Feeds = ..., *, targets: Names = ...,
            cancellation: Cancellation | None = ...) -> dict[str, Array]: ...
    @overload
    def run(self, fetches: None = ..., feeds: Feeds = ..., *, targets: Names = ...,
            cancellation: Cancellation | None = ...) -> None: ...
    # fmt: on
    def run(
        self,
        fetches: Fetches = None,
        feeds: Feeds = None,
        *,
        targets: Names = (),
        cancellation: Cancellation | None = None,
    ) -> Any:
        """Computes `fetches` from `feeds`, and runs the nodes in `targets` for their effect.

        A tensor is named "node:1", or "node" for "node:0". A name gives an array, a list of names
        a list, and a dict of names a dict.
        """
        feeds = feeds or {}
        plan = self._plan(tuple(feeds), fetch_names(fetches), _capi.listed(targets))
        return arrange(fetches, plan.run(list(feeds.values()), cancellation))

    # fmt: off
    @overload
    def prepare(self, fetches: str, feeds: Names = ..., *,
                targets: Names = ...) -> Step[Array]: ...
    @overload
    def prepare(self, fetches: NameList, feeds: Names = ..., *,
                targets: Names = ...) -> Step[list[Array]]: ...
    @overload
    def prepare(self, fetches: Mapping[str, str], feeds: Names = ..., *,
                targets: Names = ...) -> Step[dict[str, Array]]: ...
    @overload
    def prepare(self, fetches: None = ..., feeds: Names = ..., *,
                targets: Names = ...) -> Step[None]: ...
    # fmt: on
    def prepare(self, fetches: Fetches = None, feeds: Names = (), *, targets: Names = ()) -> Any:
        """Checks all that such a `run` can reach, and returns it as a function of the feeds."""
        plan = self._plan(_capi.listed(feeds), fetch_names(fetches), _capi.listed(targets))
        return Step(plan, fetches)

    def finish(self, *, cancellation: Cancellation | None = None) -> None:
        """Waits for what steps have left running on a GPU, and raises if any of it failed."""
        self._call(sp.session_finish, (), cancellation)

    def save(self, prefix: Path, *, cancellation: Cancellation | None = None) -> None:
        """Writes a TensorFlow checkpoint, in one of `writable_folders`. Run no step meanwhile."""
        encoded, flag = _capi.encode(prefix), Flag()

        # Neither Ctrl-C nor closing the session may cost the user a checkpoint.
        def save(session: int, _: Flag) -> None:
            work = functools.partial(sp.session_save, session, encoded, flag.pointer)
            call_until_cancelled(work, flag, cancellation, stops_at_ctrl_c=False)

        self._lifetime.use(save)

    def restore(self, prefix: Path, *, cancellation: Cancellation | None = None) -> None:
        """Reads a checkpoint, or a folder's latest one. Run no step meanwhile."""
        self._call(sp.session_restore, (_capi.encode(prefix),), cancellation)

    def start_diff(
        self,
        *,
        engine: str | None = None,
        precision: Literal["float32", "tpu"] | None = None,
        disabled_optimisations: Names = (),
        rtol: float = 1e-3,
        atol: float = 1e-4,
    ) -> None:
        """From now on, also computes each step a second way. Run no step meanwhile.

        That way differs from the session's by the first three arguments, and with none of them is
        the reference engine. Results, variables and effects stay those of the session's own way.
        """
        own_engine, own_precision, own_disabled = self._way
        disabled = _capi.listed(disabled_optimisations)
        options = _capi.DiffOptions(
            struct_size=ctypes.sizeof(_capi.DiffOptions),
            engine=_capi.encode(engine or (own_engine if precision or disabled else "reference")),
            precision=_precision(precision or own_precision),
            disabled_optimisations=_joined(own_disabled + disabled),
            rtol=rtol,
            atol=atol,
        )
        self._lifetime.use(lambda session, _: _capi.check(sp.session_start_diff(session, options)))

    def diff(self) -> Diff:
        """Where and how the two ways have parted since `start_diff`."""
        return self._lifetime.use(lambda session, _: read_diff(session))

    def start_export(self) -> None:
        """From now on, keeps each program that is launched, as StableHLO. Run no step meanwhile."""
        self._lifetime.use(lambda session, _: _capi.check(sp.session_start_export(session)))

    def export(self) -> list[ExportedProgram]:
        """The distinct programs that have been launched since `start_export`."""
        return self._lifetime.use(lambda session, _: read_export(session))

    @contextlib.contextmanager
    def profile(self, *, max_slices: int = 1_000_000) -> Iterator[Profile]:
        """Times all that the session does in a `with` block. The trace keeps `max_slices`."""
        slices, profile = _count("max_slices", max_slices, least=0), Profile()
        out = ctypes.byref(profile._native.pointer)
        self._lifetime.use(lambda s, _: _capi.check(sp.session_start_profile(s, slices)))
        try:
            yield profile
        finally:
            with contextlib.suppress(FailedPreconditionError):  # The block closed the session.
                self._lifetime.use(lambda s, _: _capi.check(sp.session_stop_profile(s, out)))

    def close(self) -> None:
        """Cancels the runs that are under way, waits for them, and frees the session.

        The arrays that it has returned stay valid.
        """
        self._lifetime.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a softpod.Session cannot be copied or pickled; save a checkpoint")

    def _call(
        self, function: Any, arguments: tuple[object, ...], cancellation: Cancellation | None
    ) -> None:
        """For a C function that takes the session first and an sp_cancel last."""
        self._lifetime.use(
            lambda session, flag: call_until_cancelled(
                functools.partial(function, session, *arguments, flag.pointer), flag, cancellation
            )
        )
