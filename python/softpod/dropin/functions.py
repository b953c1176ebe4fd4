"""Calls a rewritten copy in the place of each function that holds TPU work."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from tensorflow.python.framework.errors_impl import FailedPreconditionError, NotFoundError, OpError

from softpod.dropin import devices, errors, interrupts, overheads, plugin
from softpod.dropin.patching import Patches
from softpod.dropin.rewrite import Copies, Copy, Rewriter
from softpod.dropin.rewrite.aliases import Aliases, find_aliases, handle_parameters
from softpod.dropin.rewrite.library import Library

_CONTEXT = "tensorflow.python.eager.context:Context"
_NESTED_LAUNCH = (
    "Python that a TPU step calls cannot start another step, which would wait for ever for the "
    "first one's cores; run it before or after that step"
)

# Both go by the context's function_scope_id, and then by the original's name.
_copies: dict[int, Copies] = {}
_handle_positions: dict[tuple[int, str], list[int]] = {}
_rewriting = threading.RLock()


def add_patches(patches: Patches) -> None:
    patches.require(
        f"{_CONTEXT}.add_function_def",
        f"{_CONTEXT}.function_scope_id",
        f"{_CONTEXT}.get_function_def",
        f"{_CONTEXT}.get_graph_debug_info",
    )
    errors.add_patches(patches)
    patches.wrap(f"{_CONTEXT}.call_function", _call_function)
    patches.wrap(f"{_CONTEXT}.remove_function", _remove_function)


def _copy_of(context: Any, name: str, aliases: Aliases = ()) -> Copy | None:
    with _rewriting:
        copies = _copies.setdefault(context.function_scope_id, {})
        if aliases in (known := copies.get(name, {})):
            return known[aliases]
        return Rewriter(_library_of(context), context.add_function_def, copies).copy_of(
            name, aliases
        )


def _aliases_among(context: Any, name: str, inputs: list[Any]) -> Aliases:
    key = (context.function_scope_id, name)
    if key not in _handle_positions:
        _handle_positions[key] = list(handle_parameters(context.get_function_def(name)).values())
    positions = _handle_positions[key]
    handles = [id(inputs[position]) for position in positions]
    if len(set(handles)) == len(handles):
        return ()
    return find_aliases(zip(positions, handles, strict=True))


def _library_of(context: Any) -> Library:
    def fetch(name: str) -> Any:
        try:
            return context.get_function_def(name)
        except NotFoundError:
            return None

    return Library(fetch)


def _call_function(
    original: Callable[..., Any], context: Any, name: bytes, inputs: list[Any], output_count: int
) -> Any:
    text = name.decode()
    if (copy := _copy_of(context, text)) is None:
        return original(context, name, inputs, output_count)
    if copy.launches and plugin.is_in_foreign_call():
        raise FailedPreconditionError(None, None, _NESTED_LAUNCH)
    if aliases := _aliases_among(context, text, inputs):
        copy = _copy_of(context, text, aliases) or copy
    try:
        with overheads.light_optimisation(context) if copy.launches else nullcontext():
            results = interrupts.call(original, context, copy.name.encode(), inputs, output_count)
    except OpError as error:
        errors.point_at_source(error, context, _library_of(context), text)
        raise
    for position, core in copy.cores.items():
        devices.say_on_core(results[position], devices.core_name(core))
    return results


def _remove_function(original: Callable[..., Any], context: Any, name: str | bytes) -> None:
    # The garbage collector calls this, on any thread, so it takes no lock.
    original(context, name)
    text = name if isinstance(name, str) else name.decode()
    _handle_positions.pop((context.function_scope_id, text), None)
    for copy in _copies.get(context.function_scope_id, {}).pop(text, {}).values():
        if copy:
            original(context, copy.name)
