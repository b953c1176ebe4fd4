"""A software TPU pod: runs TensorFlow TPU programs on CPUs."""

from typing import Any

__all__ = ["install"]


def install(**options: Any) -> None:
    """Gives TensorFlow a TPU in this process. Call it before TensorFlow runs its first op."""
    from softpod import dropin  # It imports TensorFlow, which nothing else here needs.

    dropin.install(**options)
