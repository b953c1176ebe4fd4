"""Steps: a choice of feeds, fetches and targets, checked once and run many times."""

import ctypes
import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import c_void_p
from typing import Any, Generic, TypeVar

from softpod import _arrays, _capi
from softpod._arrays import Array, Tensor
from softpod._cancellation import Cancellation, Flag, call_until_cancelled
from softpod._capi import sp
from softpod._errors import InvalidArgumentError
from softpod._lifetime import Lifetime

Fetches = str | Sequence[str] | Mapping[str, str] | None
Result = TypeVar("Result", covariant=True)

# Calls to the application's callbacks, which wait until a run is over.
Notices = deque[Callable[[], object]]


def fetch_names(fetches: Fetches) -> tuple[str, ...]:
    if isinstance(fetches, str):
        return (fetches,)
    return tuple(fetches.values() if isinstance(fetches, Mapping) else fetches or ())


def arrange(fetches: Fetches, results: list[Array]) -> Any:
    """Gives results the structure of the fetches that asked for them."""
    if isinstance(fetches, str):
        return results[0]
    if isinstance(fetches, Mapping):
        return dict(zip(fetches, results, strict=True))
    return None if fetches is None else results


def _names(kind: str, items: Iterable[str]) -> tuple[Any, int]:
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"a {kind} is named by a str, such as 'loss:0', not by {item!r}")
    return _capi.names(items)


class Plan:
    """An sp_step."""

    def __init__(
        self,
        lifetime: Lifetime,
        notices: Notices,
        feeds: tuple[str, ...],
        fetches: tuple[str, ...],
        targets: tuple[str, ...],
    ) -> None:
        self._lifetime, self._notices, self._feeds = lifetime, notices, feeds
        self._fetch_count = len(fetches)
        spec = _capi.StepSpec(
            ctypes.sizeof(_capi.StepSpec),
            *_names("feed", feeds),
            *_names("fetch", fetches),
            *_names("target", targets),
        )
        lifetime.use(lambda session, _: self._create(session, spec))

    def _create(self, session: int, spec: _capi.StepSpec) -> None:
        address = _capi.create(sp.step_create, session, spec, free=sp.step_free)
        self._step = self._lifetime.adopt_step(address)
        self._dtypes = [
            sp.step_feed_spec(self._step.address, i).dtype for i in range(len(self._feeds))
        ]

    def run(self, values: Sequence[object], cancellation: Cancellation | None) -> list[Array]:
        if len(values) != len(self._feeds):
            raise TypeError(f"the step takes values for {list(self._feeds)}, but got {len(values)}")
        feeds = list(map(self._lend, self._feeds, values, self._dtypes))
        try:
            results = self._lifetime.use(lambda _, flag: self._run(feeds, flag, cancellation))
        finally:
            self._deliver_notices()
        return list(map(_arrays.view, results))

    @staticmethod
    def _lend(name: str, value: object, dtype: int) -> Tensor:
        try:
            return _arrays.lend(value, dtype)
        except (ValueError, BufferError) as error:
            raise InvalidArgumentError(f"feed '{name}': {error}") from None

    def _run(
        self, feeds: list[Tensor], flag: Flag, cancellation: Cancellation | None
    ) -> list[Tensor]:
        given = (c_void_p * len(feeds))(*[feed.pointer for feed in feeds])
        addresses = (c_void_p * self._fetch_count)()
        results = [Tensor() for _ in range(self._fetch_count)]
        work = functools.partial(sp.step_run, self._step.address, given, addresses, flag.pointer)
        try:
            call_until_cancelled(work, flag, cancellation)
        finally:
            # Ctrl-C may be raised after a run that has succeeded.
            for result, address in zip(results, addresses, strict=True):
                result.pointer.value = address
        return results

    def _deliver_notices(self) -> None:
        while self._notices:
            try:
                notice = self._notices.popleft()
            except IndexError:  # Another thread took it.
                return
            notice()


class Step(Generic[Result]):
    """Made by Session.prepare. Any number of threads may call it at once."""

    def __init__(self, plan: Plan, fetches: Fetches) -> None:
        self._plan = plan
        self._fetches = dict(fetches) if isinstance(fetches, Mapping) else fetches

    def __call__(self, *values: object, cancellation: Cancellation | None = None) -> Result:
        """Runs it with a value for each feed, in order."""
        result: Result = arrange(self._fetches, self._plan.run(values, cancellation))
        return result
