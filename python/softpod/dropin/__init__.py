"""Gives TensorFlow a TPU, whose programs softpod runs. See docs/drop-in.md.

Nothing here is public: applications call softpod.install.
"""

import os
import sys
from collections.abc import Mapping

from softpod._errors import UnknownLayoutError
from softpod.dropin import cloud, paths, plugin
from softpod.dropin.importing import after_import
from softpod.dropin.options import Options, checked_options
from softpod.dropin.patching import Patches

_VERSIONS = ("2.19", "2.20", "2.21")

_installed: Options | None = None


def install(
    cores: int = 8,
    threads: int | None = None,
    precision: str = "float32",
    map_paths: Mapping[str, str | os.PathLike[str]] | None = None,
    strict: bool = False,
    check_numerics: bool = False,
    engine: str = "cpu",
) -> None:
    """See softpod.install."""
    global _installed
    options = checked_options(cores, threads, precision, map_paths, strict, check_numerics, engine)
    plugin.check_engine_name(options.engine)
    if _installed is None:
        after_import("tensorflow", lambda: _patch_tensorflow(options))
        cloud.guard_other_packages()
        _installed = options
    elif options != _installed:
        changes = ", ".join(
            f"{name}={old!r}, not {getattr(options, name)!r}"
            for name, old in vars(_installed).items()
            if old != getattr(options, name)
        )
        raise RuntimeError(
            f"softpod is already installed with {changes}; a process has one TPU system, "
            "so restart it to change the options"
        )


def _patch_tensorflow(options: Options) -> None:
    version = getattr(sys.modules["tensorflow"], "__version__", "of an unknown version")
    if ".".join(version.split(".")[:2]) not in _VERSIONS:
        raise UnknownLayoutError(
            f"softpod does not support TensorFlow {version}; install TensorFlow 2.19, 2.20 or 2.21"
        )
    try:
        patches = _collect_patches(options)
    except ImportError as error:
        if not (error.name or "").startswith("tensorflow"):
            raise
        raise UnknownLayoutError(
            f"softpod does not know the layout of TensorFlow {version} ({error}); "
            "install TensorFlow 2.19, 2.20 or 2.21"
        ) from None
    patches.check(version)
    plugin.load(options)  # It can fail too, and must then leave TensorFlow as it was.
    paths.serve(options.map_paths)
    patches.apply(version)


def _collect_patches(options: Options) -> Patches:
    # These import TensorFlow, which must wait until the script has set up its environment.
    from softpod.dropin import (
        devices,
        functions,
        input,
        overheads,
        python_calls,
        raw_ops,
        sessions,
        strategy,
        system,
    )

    patches = Patches()
    cloud.add_patches(patches)
    system.add_patches(patches, options)
    devices.add_patches(patches, options)
    strategy.add_patches(patches)
    functions.add_patches(patches)
    python_calls.add_patches(patches)
    input.add_patches(patches)
    overheads.add_patches(patches)
    sessions.add_patches(patches, options)
    raw_ops.add_patches(patches)
    paths.add_patches(patches, options)
    return patches
