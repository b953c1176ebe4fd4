"""Loads softpod's ops into TensorFlow: SoftpodLaunch and SoftpodBlockingLaunch."""

import ctypes
import functools
import itertools
import os
from pathlib import Path

from softpod import _native
from softpod._errors import InvalidArgumentError
from softpod.dropin.options import PRECISIONS, Options

_INVALID_ARGUMENT = 3
_MESSAGE_BYTES = 4096

_loaded_with: Options | None = None
_eager_contexts: set[object] = set()  # A call may be running in any of them, so none is freed.


class _PathMapping(ctypes.Structure):
    _fields_ = (("url", ctypes.c_char_p), ("folder", ctypes.c_char_p))


def library_path() -> Path:
    return _native.library_path("libsoftpod_tensorflow.so")


@functools.cache
def library() -> ctypes.CDLL:
    """The plugin. libsoftpod's functions can be reached through it too."""
    plugin = ctypes.CDLL(os.fspath(library_path()))
    int_, size, pointer = ctypes.c_int, ctypes.c_size_t, ctypes.c_void_p
    text = ctypes.c_char_p
    plugin.softpod_tensorflow_load.argtypes = (*[int_] * 5, text, pointer, size, pointer, size)
    plugin.softpod_tensorflow_use_eager_context.argtypes = (pointer,)
    plugin.softpod_tensorflow_session.restype = pointer
    plugin.softpod_tensorflow_run_count.restype = ctypes.c_int64
    plugin.softpod_tensorflow_compile_count.restype = ctypes.c_int64
    plugin.sp_session_launch_count.argtypes = (pointer, int_)
    plugin.sp_session_launch_count.restype = ctypes.c_int64
    plugin.sp_supported_op.argtypes = (size,)
    plugin.sp_supported_op.restype = text
    plugin.sp_validate_engine_name.argtypes = (text,)
    plugin.sp_validate_engine_name.restype = pointer
    plugin.sp_status_message.argtypes = plugin.sp_status_free.argtypes = (pointer,)
    plugin.sp_status_message.restype = text
    return plugin


def check_engine_name(engine: str) -> None:
    """Checks only its form. The engine is opened when TensorFlow is imported."""
    if engine != "cpu" and (status := library().sp_validate_engine_name(os.fsencode(engine))):
        message = os.fsdecode(library().sp_status_message(status))
        library().sp_status_free(status)
        raise InvalidArgumentError(message)


def load(options: Options) -> None:
    """Starts the process's TPU system and registers the ops. TensorFlow must have been imported.

    TensorFlow cannot forget an op, so a later call must have the same options, and does nothing.
    """
    global _loaded_with
    if _loaded_with == options:
        return
    paths = [
        _PathMapping(url.encode(), os.fsencode(folder)) for url, folder in options.map_paths.items()
    ]
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    code = library().softpod_tensorflow_load(
        options.cores,
        options.threads or 0,
        PRECISIONS.index(options.precision),
        options.strict,
        options.check_numerics,
        os.fsencode(options.engine),
        (_PathMapping * len(paths))(*paths),
        len(paths),
        message,
        len(message),
    )
    if code:
        error = ValueError if code == _INVALID_ARGUMENT else RuntimeError
        raise error(message.value.decode(errors="replace"))
    _loaded_with = options


def is_strict() -> bool:
    return _loaded_with is not None and _loaded_with.strict


def use_eager_context(capsule: object) -> None:
    """Makes programs call back into the TFE_Context that a PyCapsule holds."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    _eager_contexts.add(capsule)
    library().softpod_tensorflow_use_eager_context(pointer)


def is_in_foreign_call() -> bool:
    """Whether a program has called this thread's Python, and is waiting for it."""
    return bool(library().softpod_tensorflow_is_in_foreign_call())


def launch_count(core: int | None = None) -> int:
    """How many programs softpod has run for TensorFlow; or how many clusters have run on `core`."""
    if core is None:
        return int(library().softpod_tensorflow_run_count())
    session = library().softpod_tensorflow_session()
    return int(library().sp_session_launch_count(session, core)) if session else 0


def compile_count() -> int:
    """How many times softpod has compiled a cluster for TensorFlow."""
    return int(library().softpod_tensorflow_compile_count())


@functools.cache
def supported_ops() -> frozenset[str]:
    """The TensorFlow ops that softpod runs."""
    names = map(library().sp_supported_op, itertools.count())
    return frozenset(name.decode() for name in itertools.takewhile(bool, names))
