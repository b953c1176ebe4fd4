"""Serves gs:// paths from local folders, in place of TensorFlow's Cloud Storage client.

The filesystem itself is in plugin/gcs. TensorFlow registers its client as it loads, and has no
call to replace one, so this module changes the registry's entry for "gs". Everything that opens
a file looks there first, whether it is Python, a kernel or a background thread.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from softpod._errors import UnknownLayoutError
from softpod.dropin import plugin
from softpod.dropin.options import Options
from softpod.dropin.patching import Patches

_DEFAULT_ENV = "_ZN3tsl3Env7DefaultEv"
_WORD = struct.Struct("P")
# A node of libstdc++'s unordered_map<string, unique_ptr<FileSystem>>, as far as its value:
# the next node, then the key's characters, length and inline buffer.
_NODE = struct.Struct("PPN16x")
_REGISTRY_WORDS = 8  # The head of the list of nodes follows a vtable, a mutex and the buckets.


def add_patches(patches: Patches, options: Options) -> None:
    def trace(
        original: Callable[..., Any], service_addr: str, logdir: str, *a: Any, **k: Any
    ) -> Any:
        return original(service_addr, _local_path(logdir, options.map_paths), *a, **k)

    # The profiler's client is a library with a registry, and a Cloud Storage client, of its own.
    patches.wrap("tensorflow.python.profiler.profiler_client:_pywrap_profiler_plugin.trace", trace)


def serve(folders: Mapping[str, str]) -> None:
    """Takes gs:// over. The plugin must have been loaded."""
    import tensorflow as tf

    library = plugin.library()
    library.softpod_map_path.restype = ctypes.c_bool
    for prefix, folder in folders.items():
        if not library.softpod_map_path(os.fsencode(prefix), os.fsencode(folder)):
            raise MemoryError
    with suppress(tf.errors.AlreadyExistsError):
        tf.experimental.register_filesystem_plugin(os.fspath(plugin.library_path()))
    slots = _filesystem_slots(sorted(tf.io.gfile.get_registered_schemes()))
    # TensorFlow never destroys the registry, so two names may own one filesystem.
    ctypes.c_void_p.from_address(slots["gs"]).value = _word(slots["softpod"])


def _filesystem_slots(schemes: list[str]) -> dict[str, int]:
    """For each scheme, the address of the registry's pointer to its filesystem."""
    with suppress(OSError, AttributeError):
        framework = ctypes.CDLL("libtensorflow_framework.so.2", os.RTLD_NOLOAD)
        default_env = framework[_DEFAULT_ENV]
        default_env.restype = ctypes.c_void_p
        registry = _word(default_env() + _WORD.size)
        for index in range(1, _REGISTRY_WORDS):
            with suppress(OSError):
                entries = list(_entries(_word(registry + index * _WORD.size), schemes))
                if sorted(scheme for scheme, _ in entries) == schemes:
                    return dict(entries)
    raise UnknownLayoutError(
        "softpod cannot switch off the Cloud Storage client of this build of TensorFlow; "
        "install TensorFlow 2.19, 2.20 or 2.21 from PyPI"
    )


def _entries(node: int, schemes: list[str]) -> Iterator[tuple[str, int]]:
    """Reads what may be a list of nodes, going no further than the true list would."""
    longest = max(map(len, schemes))
    for _ in schemes:
        following, characters, length = _NODE.unpack(_read(node, _NODE.size))
        if length > longest:
            return
        yield _read(characters, length).decode(errors="replace"), node + _NODE.size
        node = following


def _word(address: int) -> int:
    return int(_WORD.unpack(_read(address, _WORD.size))[0])


def _read(address: int, size: int) -> bytes:
    """Reads memory through a pipe, so that a wrong address is an OSError and not a crash."""
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as reader:
        with os.fdopen(sink, "wb", buffering=0) as writer:
            if writer.write((ctypes.c_char * size).from_address(address or 1)) != size:
                raise OSError(f"cannot read {size} bytes at {address:#x}")
        return reader.read()


def _local_path(path: str, folders: Mapping[str, str]) -> str:
    import tensorflow as tf

    if not path.startswith("gs://"):
        return path
    tf.io.gfile.makedirs(path)  # Refuses a path that no folder serves.
    prefix = max((p for p in folders if f"{path}/".startswith(f"{p}/")), key=len)
    return folders[prefix] + path.removeprefix(prefix)
