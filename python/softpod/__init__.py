"""A software TPU pod: runs TensorFlow TPU programs on CPUs or GPUs.

`install` gives TensorFlow a TPU; see docs/drop-in.md. `Session` runs a saved program with no
TensorFlow; see docs/python-api.md.
"""

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from softpod._errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
    UnknownLayoutError,
)

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "Cancellation",
    "CancelledError",
    "CheckReport",
    "DataLossError",
    "DeadlineExceededError",
    "Diff",
    "Error",
    "ExportedProgram",
    "ExportedValue",
    "FailedPreconditionError",
    "Finding",
    "Inspection",
    "InternalError",
    "InvalidArgumentError",
    "Model",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "Profile",
    "ProfileEntry",
    "ResourceExhaustedError",
    "Session",
    "Signature",
    "Step",
    "TensorSpec",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "UnknownLayoutError",
    "check",
    "inspect",
    "install",
    "memory_in_use",
    "set_memory_limit",
    "supported_ops",
]


def install(
    cores: int = 8,
    *,
    threads: int | None = None,
    precision: Literal["float32", "tpu"] = "float32",
    map_paths: Mapping[str, str | os.PathLike[str]] | None = None,
    strict: bool = False,
    check_numerics: bool = False,
    engine: str = "cpu",
) -> None:
    """Gives TensorFlow a TPU in this process, now or when it is imported.

    `threads` compute for the cores; the default is one for each CPU. With precision "tpu", matrix
    products and convolutions round their operands to bfloat16. `map_paths` serves URLs from
    folders, as in {"gs://bucket": "data"}. With `strict`, a cluster that a TPU would refuse raises
    tf.errors.InvalidArgumentError; see docs/check.md. With `check_numerics`, so does one that makes
    a NaN; see docs/diff.md. With engine "cuda", the clusters run on GPUs; see docs/gpus.md.

    Calling it again with the same options does nothing, and with others raises RuntimeError.
    UnknownLayoutError, here or from `import tensorflow`, means that softpod cannot work with that
    TensorFlow.
    """
    from softpod import dropin

    dropin.install(cores, threads, precision, map_paths, strict, check_numerics, engine)


# NumPy reads its environment as it is imported, and a script under `python -m softpod` may yet set
# that. So the names that need it are imported at their first use.
_MODULES = {
    "Cancellation": "_cancellation",
    "CheckReport": "_check",
    "Diff": "_diff",
    "ExportedProgram": "_export",
    "ExportedValue": "_export",
    "Finding": "_check",
    "Inspection": "_inspect",
    "inspect": "_inspect",
    "Model": "_model",
    "Profile": "_profile",
    "ProfileEntry": "_profile",
    "Session": "_session",
    "Signature": "_model",
    "Step": "_step",
    "TensorSpec": "_model",
    "check": "_check",
    "memory_in_use": "_memory",
    "set_memory_limit": "_memory",
    "supported_ops": "_inspect",
}

if TYPE_CHECKING:
    from softpod._cancellation import Cancellation
    from softpod._check import CheckReport, Finding, check
    from softpod._diff import Diff
    from softpod._export import ExportedProgram, ExportedValue
    from softpod._inspect import Inspection, inspect, supported_ops
    from softpod._memory import memory_in_use, set_memory_limit
    from softpod._model import Model, Signature, TensorSpec
    from softpod._profile import Profile, ProfileEntry
    from softpod._session import Session
    from softpod._step import Step

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("softpod._capi").sp.version().decode()
        if name not in _MODULES:
            raise AttributeError(f"module 'softpod' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"softpod.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
