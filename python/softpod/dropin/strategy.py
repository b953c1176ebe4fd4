"""The little that TPUStrategy itself must do differently."""

from collections.abc import Callable
from typing import Any

from softpod.dropin.patching import Patches

_PACKING = "_enable_packed_variable_in_eager_mode"


def add_patches(patches: Patches) -> None:
    patches.wrap("tensorflow.python.distribute.values:DistributedVariable.__init__", _unpacked)


def _unpacked(
    original: Callable[..., None], variable: Any, strategy: Any, *args: Any, **kwargs: Any
) -> None:
    """A packed handle picks a copy by its device, and here every copy is on the CPU."""
    if not getattr(strategy, _PACKING, False):
        return original(variable, strategy, *args, **kwargs)
    setattr(strategy, _PACKING, False)
    try:
        original(variable, strategy, *args, **kwargs)
    finally:
        setattr(strategy, _PACKING, True)
