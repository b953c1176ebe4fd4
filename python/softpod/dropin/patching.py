"""Checked changes to TensorFlow's private names."""

import functools
import importlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

from softpod._errors import UnknownLayoutError


class Patches:
    """Collects changes, and makes either all of them or none.

    A name is "module:attribute" or "module:Class.attribute".
    """

    def __init__(self) -> None:
        self._changes: list[tuple[Any, str, Callable[[Any], Any]]] = []
        self._missing: list[str] = []

    def require(self, *names: str) -> None:
        """Notes private names that the drop-in uses without changing them."""
        for name in names:
            self._find(name)

    def replace(self, name: str, make: Callable[[Any], Any]) -> None:
        """Sets the attribute to `make(old value)`."""
        if found := self._find(name):
            self._changes.append((*found, make))

    def wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Sends a function's calls to `wrapper`, with the original before their arguments."""

        def make(original: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(original)
            def wrapped(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            return wrapped

        self.replace(name, make)

    def wrap_in_place(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Like `wrap`, but also reaches whoever has already imported the function by name."""
        if found := self._find(name):
            function = getattr(*found)
            if isinstance(function, FunctionType) and not function.__closure__:
                self._changes.append((*found, lambda old: _divert(old, wrapper)))
            else:
                self.wrap(name, wrapper)

    def check(self, version: str) -> None:
        if self._missing:
            raise UnknownLayoutError(
                f"softpod does not know the layout of TensorFlow {version}, which lacks "
                f"{', '.join(self._missing)}; install TensorFlow 2.19, 2.20 or 2.21"
            )

    def apply(self, version: str) -> None:
        self.check(version)
        for owner, attribute, make in self._changes:
            setattr(owner, attribute, make(getattr(owner, attribute)))

    def _find(self, name: str) -> tuple[Any, str] | None:
        module, _, path = name.partition(":")
        *parents, attribute = path.split(".")
        try:
            owner = functools.reduce(getattr, parents, importlib.import_module(module))
            getattr(owner, attribute)
        except (ImportError, AttributeError):
            self._missing.append(name)
            return None
        return owner, attribute


def _divert(function: FunctionType, wrapper: Callable[..., Any]) -> FunctionType:
    def diverted(*args: Any, _target: Callable[..., Any], **kwargs: Any) -> Any:
        return _target(*args, **kwargs)

    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    function.__code__ = diverted.__code__
    function.__defaults__ = None
    function.__kwdefaults__ = {"_target": functools.partial(wrapper, original)}
    vars(function)["__wrapped__"] = original  # For inspect.signature.
    return function
