"""softpod.h, for ctypes."""

import ctypes
import functools
import operator
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from softpod._errors import InvalidArgumentError, error_of
from softpod._native import library_path

Path = str | os.PathLike[str]

Names = POINTER(c_char_p)
OnCompile = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)
OnSharding = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
OnNote = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
TraceWriter = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class TensorSpec(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("rank", c_int), ("dims", POINTER(c_int64)))


class PathMapping(ctypes.Structure):
    _fields_ = (("url", c_char_p), ("folder", c_char_p))


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("tags", c_char_p),
        ("path_mappings", POINTER(PathMapping)),
        ("path_mapping_count", c_size_t),
    )


class Signature(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("input_count", c_size_t),
        ("input_keys", Names),
        ("input_tensors", Names),
        ("output_count", c_size_t),
        ("output_keys", Names),
        ("output_tensors", Names),
        ("input_specs", POINTER(TensorSpec)),
        ("output_specs", POINTER(TensorSpec)),
    )


class Inspection(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("json", c_char_p), ("html", c_char_p))


class CutOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("inputs", Names),
        ("input_count", c_size_t),
        ("outputs", Names),
        ("output_count", c_size_t),
        ("remove_dropout", c_int),
        ("moving_averages", c_int),
        ("on_note", OnNote),
        ("on_note_context", c_void_p),
    )


class ConvertOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("signature", c_char_p),
        ("cut", POINTER(CutOptions)),
        ("restore", c_char_p),
        ("inits", Names),
        ("init_count", c_size_t),
        ("float32", c_int),
        ("force", c_int),
        ("path_mappings", POINTER(PathMapping)),
        ("path_mapping_count", c_size_t),
        ("readable_folders", Names),
        ("readable_folder_count", c_size_t),
        ("on_note", OnNote),
        ("on_note_context", c_void_p),
        ("cancel", c_void_p),
    )


class SessionOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("cores", c_int),
        ("threads", c_int),
        ("engine", c_char_p),
        ("disabled_optimisations", c_char_p),
        ("precision", c_int),
        ("fixed_sum_order", c_int),
        ("hosts", c_void_p),
        ("shares_system_with", c_void_p),
        ("cancel", c_void_p),
        ("one_step_at_a_time", c_int),
        ("strict", c_int),
        ("check_numerics", c_int),
        ("map_checkpoints", c_int),
        ("path_mappings", POINTER(PathMapping)),
        ("path_mapping_count", c_size_t),
        ("writable_folders", Names),
        ("writable_folder_count", c_size_t),
        ("readable_folders", Names),
        ("readable_folder_count", c_size_t),
        ("on_compile", OnCompile),
        ("on_compile_context", c_void_p),
        ("on_sharding", OnSharding),
        ("on_sharding_context", c_void_p),
        ("on_batch", c_void_p),
        ("on_batch_context", c_void_p),
        ("on_foreign_call", c_void_p),
        ("on_foreign_call_context", c_void_p),
    )


class DiffOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("engine", c_char_p),
        ("precision", c_int),
        ("disabled_optimisations", c_char_p),
        ("rtol", c_double),
        ("atol", c_double),
    )


class Diff(ctypes.Structure):
    _fields_ = (("parted", c_int), ("text", c_char_p), ("json", c_char_p))


class ExportedValue(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("role", c_char_p), ("piece", c_int))


class ExportedProgram(ctypes.Structure):
    _fields_ = (
        ("cluster", c_char_p),
        ("stablehlo", c_char_p),
        ("replica_count", c_int),
        ("argument_count", c_size_t),
        ("arguments", POINTER(POINTER(ExportedValue))),
        ("result_count", c_size_t),
        ("results", POINTER(POINTER(ExportedValue))),
    )


class Export(ctypes.Structure):
    _fields_ = (("program_count", c_size_t), ("programs", POINTER(POINTER(ExportedProgram))))


class StepSpec(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("feeds", Names),
        ("feed_count", c_size_t),
        ("fetches", Names),
        ("fetch_count", c_size_t),
        ("targets", Names),
        ("target_count", c_size_t),
        ("any_batch_size", c_int),
    )


class ProfileEntry(ctypes.Structure):
    _fields_ = (
        ("work", c_int),
        ("action", c_char_p),
        ("scope", c_char_p),
        ("shapes", c_char_p),
        ("node_count", c_size_t),
        ("nodes", Names),
        ("ops", Names),
        ("program", c_int64),
        ("position", c_int64),
        ("calls", c_int64),
        ("nanoseconds", c_int64),
        ("fastest_nanoseconds", c_int64),
        ("flops", c_double),
        ("bytes", c_double),
    )


class Profile(ctypes.Structure):
    _fields_ = (
        ("entry_count", c_size_t),
        ("entries", POINTER(POINTER(ProfileEntry))),
        ("input_nanoseconds", c_int64),
        ("slice_count", c_size_t),
        ("dropped_slice_count", c_size_t),
    )


class CheckOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("signature", c_char_p),
        ("fetches", Names),
        ("fetch_count", c_size_t),
        ("targets", Names),
        ("target_count", c_size_t),
        ("inputs", Names),
        ("input_specs", POINTER(TensorSpec)),
        ("input_count", c_size_t),
        ("batch_size", c_int64),
        ("tpu", c_char_p),
    )


class CheckReport(ctypes.Structure):
    _fields_ = (
        ("finding_count", c_size_t),
        ("error_count", c_size_t),
        ("findings", c_void_p),
        ("text", c_char_p),
        ("json", c_char_p),
    )


# Each prototype is a result and then the parameters.
_STATUS = c_void_p
_BRIEF: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "status_code": (c_int, _STATUS),
    "status_message": (c_char_p, _STATUS),
    "status_free": (None, _STATUS),
    "tensor_lend": (_STATUS, c_int, c_int, c_void_p, c_void_p, c_void_p),
    "tensor_release": (None, c_void_p),
    "tensor_dtype": (c_int, c_void_p),
    "tensor_rank": (c_int, c_void_p),
    "tensor_dims": (POINTER(c_int64), c_void_p),
    "tensor_data": (c_void_p, c_void_p),
    "model_signature_count": (c_size_t, c_void_p),
    "model_signature": (POINTER(Signature), c_void_p, c_size_t),
    "model_find_signature": (_STATUS, c_void_p, c_char_p, c_void_p),
    "cancel_create": (_STATUS, c_void_p),
    "cancel_free": (None, c_void_p),
    "cancel_set_timeout": (_STATUS, c_void_p, c_double),
    "set_memory_limit": (None, c_size_t),
    "memory_in_use": (c_size_t,),
    "session_core_count": (c_int, c_void_p),
    "session_compile_count": (c_int64, c_void_p),
    "step_feed_spec": (TensorSpec, c_void_p, c_size_t),
    "supported_op": (c_char_p, c_size_t),
    "work_name": (c_char_p, c_int),
}
# These let go of the GIL.
_LONG: dict[str, tuple[Any, ...]] = {
    "tensor_copy_from": (_STATUS, c_int, c_int, c_void_p, c_void_p, c_void_p),
    "model_load": (_STATUS, c_char_p, POINTER(ModelOptions), c_void_p),
    "model_convert": (_STATUS, c_void_p, POINTER(ConvertOptions), c_char_p),
    "model_cut": (_STATUS, c_void_p, POINTER(CutOptions), c_void_p),
    "model_for_training": (_STATUS, c_void_p, c_void_p),
    "model_free": (None, c_void_p),
    "model_check": (_STATUS, c_void_p, POINTER(CheckOptions), c_void_p),
    "check_report_free": (None, c_void_p),
    "cancel_request": (None, c_void_p),
    "inspect": (_STATUS, c_char_p, POINTER(ModelOptions), c_void_p),
    "inspection_free": (None, c_void_p),
    "session_create": (_STATUS, c_void_p, POINTER(SessionOptions), c_void_p),
    "session_free": (None, c_void_p),
    "session_restore": (_STATUS, c_void_p, c_char_p, c_void_p),
    "session_save": (_STATUS, c_void_p, c_char_p, c_void_p),
    "session_launch_count": (c_int64, c_void_p, c_int),
    "session_start_profile": (_STATUS, c_void_p, c_size_t),
    "session_stop_profile": (_STATUS, c_void_p, c_void_p),
    "session_finish": (_STATUS, c_void_p, c_void_p),
    "session_start_diff": (_STATUS, c_void_p, POINTER(DiffOptions)),
    "session_read_diff": (_STATUS, c_void_p, c_void_p),
    "diff_free": (None, c_void_p),
    "session_start_export": (_STATUS, c_void_p),
    "session_read_export": (_STATUS, c_void_p, c_void_p),
    "export_free": (None, c_void_p),
    "step_create": (_STATUS, c_void_p, POINTER(StepSpec), c_void_p),
    "step_free": (None, c_void_p),
    "step_run": (_STATUS, c_void_p, c_void_p, c_void_p, c_void_p),
    "profile_free": (None, c_void_p),
    "profile_write_trace": (_STATUS, c_void_p, TraceWriter, c_void_p),
}


class _Library:
    """sp.step_run is sp_step_run. The library is loaded at the first use of any function."""

    def __getattr__(self, name: str) -> Any:
        if name not in _BRIEF and name not in _LONG:
            raise AttributeError(name)
        loader, prototypes = (ctypes.PyDLL, _BRIEF) if name in _BRIEF else (ctypes.CDLL, _LONG)
        function = loader(str(library_path("libsoftpod.so")))[f"sp_{name}"]
        function.restype, *function.argtypes = prototypes[name]
        setattr(self, name, function)
        return function


sp = _Library()


def check(status: int | None) -> None:
    """Raises the status, if it is one, and frees it."""
    if status:
        code, message = sp.status_code(status), sp.status_message(status)
        sp.status_free(status)
        raise error_of(code, message.decode(errors="backslashreplace"))


class Leaf:
    """Owns an object that depends on no other, from the moment that C stores it in `pointer`."""

    # Python discards a KeyboardInterrupt that arrives in a finaliser. So this one, which runs many
    # times in every step, runs no Python code: the property yields the C function, already bound.
    __del__ = property(operator.attrgetter("_free"))
    _free: Callable[[], object] = tuple  # In case __init__ is interrupted.

    def __init__(self, free: Callable[[c_void_p], None]) -> None:
        self.pointer = c_void_p()
        self._free = functools.partial(free, self.pointer)


class Handle:
    """Owns an object that must be freed before `parent`, and by the process that made it."""

    def __init__(self, address: int, free: Callable[[int], None], parent: object = None) -> None:
        self.address = address
        self.free = weakref.finalize(self, _free_unless_forked, free, address, os.getpid(), parent)
        self.free.atexit = False  # Other threads may still be using it.


def _free_unless_forked(free: Callable[[int], None], address: int, pid: int, _: object) -> None:
    if os.getpid() == pid:
        free(address)


def create(
    function: Callable[..., int | None],
    *arguments: object,
    free: Callable[[c_void_p], None] | None,
) -> int:
    """Calls a function whose last parameter receives an object, and returns its address.

    Ctrl-C is raised once the function has returned, so `free` then gets what it has made.
    """
    out = c_void_p()
    try:
        check(function(*arguments, ctypes.byref(out)))
    except BaseException:
        if free:
            free(out)
        raise
    return out.value or 0


def encode(text: Path) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{text!r} has a null character")
    return encoded


def listed(items: Path | Iterable[Path]) -> tuple[Any, ...]:
    """Lets one name or path stand for a list of one."""
    return (items,) if isinstance(items, str | os.PathLike) else tuple(items)


def names(items: Iterable[Path]) -> tuple[Any, int]:
    """An array of strings, and its length."""
    encoded = [encode(item) for item in items]
    return (c_char_p * len(encoded))(*encoded), len(encoded)


def path_mappings(folders: Mapping[str, Path] | None) -> tuple[Any, int]:
    pairs = [PathMapping(encode(url), encode(folder)) for url, folder in (folders or {}).items()]
    return (PathMapping * len(pairs))(*pairs), len(pairs)
