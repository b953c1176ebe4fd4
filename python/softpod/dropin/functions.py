"""Calls a rewritten copy in the place of each function that holds TPU work."""

import threading
from collections.abc import Callable
from typing import Any

from tensorflow.python.framework.errors_impl import NotFoundError, OpError

from softpod.dropin import errors
from softpod.dropin.patching import Patches
from softpod.dropin.rewrite import Copy, Rewriter
from softpod.dropin.rewrite.library import Library

_CONTEXT = "tensorflow.python.eager.context:Context"

# By the context's function_scope_id, and then by the original's name.
_copies: dict[int, dict[str, Copy | None]] = {}
_targets: dict[tuple[int, bytes], bytes] = {}
_rewriting = threading.RLock()


def add_patches(patches: Patches) -> None:
    patches.require(
        f"{_CONTEXT}.add_function_def",
        f"{_CONTEXT}.function_scope_id",
        f"{_CONTEXT}.get_function_def",
        f"{_CONTEXT}.get_graph_debug_info",
    )
    patches.wrap(f"{_CONTEXT}.call_function", _call_function)
    patches.wrap(f"{_CONTEXT}.remove_function", _remove_function)


def runnable_name(context: Any, name: bytes) -> bytes:
    """The name of the function's copy, which is made if need be; or its own, if it needs none."""
    key = (context.function_scope_id, name)
    if (target := _targets.get(key)) is None:
        with _rewriting:
            copies = _copies.setdefault(context.function_scope_id, {})
            rewriter = Rewriter(_library_of(context), context.add_function_def, copies)
            copy = rewriter.copy_of(name.decode())
            target = _targets[key] = copy.name.encode() if copy else name
    return target


def _library_of(context: Any) -> Library:
    def fetch(name: str) -> Any:
        try:
            return context.get_function_def(name)
        except NotFoundError:
            return None

    return Library(fetch)


def _call_function(original: Callable[..., Any], context: Any, name: bytes, *rest: Any) -> Any:
    target = runnable_name(context, name)
    try:
        return original(context, target, *rest)
    except OpError as error:
        if target != name:
            errors.point_at_source(error, context, _library_of(context), name.decode())
        raise


def _remove_function(original: Callable[..., Any], context: Any, name: str | bytes) -> None:
    # The garbage collector calls this, on any thread, so it takes no lock.
    original(context, name)
    text = name if isinstance(name, str) else name.decode()
    _targets.pop((context.function_scope_id, text.encode()), None)
    if copy := _copies.get(context.function_scope_id, {}).pop(text, None):
        original(context, copy.name)
