"""NumPy arrays to tensors and back, without copies where their layouts agree."""

import contextlib
import ctypes
import functools
from ctypes import byref, c_char_p, c_int64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softpod._capi import Bytes, Leaf, check, sp
from softpod._errors import InvalidArgumentError

Array = NDArray[Any]

STRING, BOOL, BFLOAT16 = 7, 10, 14
_DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name)
    for code, name in {
        1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8",
        8: "complex64", 9: "int64", BOOL: "bool", 17: "uint16", 19: "float16", 22: "uint32",
        23: "uint64",
    }.items()
}  # fmt: skip
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_TYPE_STRINGS = {code: dtype.str for code, dtype in _DTYPES.items()} | {BFLOAT16: "=u2"}


@functools.cache
def _bfloat16() -> np.dtype[Any] | None:
    try:
        import ml_dtypes
    except ImportError:
        return None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def dtype_of(code: int) -> np.dtype[Any] | None:
    """The dtype of the array that such a tensor becomes, if it can become one."""
    if code == BFLOAT16:
        return np.dtype(np.float32) if _bfloat16() is None else _bfloat16()
    return np.dtype(object) if code == STRING else _DTYPES.get(code)


class Tensor(Leaf):
    """Empty until C fills it. As the base of an array, it keeps that array's memory alive."""

    source: object
    __array_interface__: dict[str, object]

    def __init__(self) -> None:
        super().__init__(sp.tensor_release)


def lend(value: object, wanted: int) -> Tensor:
    """A tensor for one run, which converts it to the dtype `wanted` if nothing is lost."""
    if wanted == STRING:
        return _copy_strings(value)
    array = value if type(value) is np.ndarray else _as_array(value)
    code = _CODES.get(array.dtype)
    if code is None:
        array, code = _with_known_dtype(array)
    if code == BOOL and array.view(np.uint8).max(initial=0) > 1:
        array = array.view(np.uint8) != 0
    if not (array.flags.c_contiguous and array.flags.aligned and array.size):
        array = array.copy()  # NumPy calls any empty array aligned.
    address = array.ctypes.data
    if address % array.itemsize:  # NumPy asks less of complex numbers than softpod does.
        array = array.copy()
        address = array.ctypes.data
    tensor = Tensor()
    tensor.source = array
    dims = (c_int64 * array.ndim)(*array.shape)
    check(sp.tensor_lend(code, array.ndim, dims, address, byref(tensor.pointer)))
    return tensor


def _as_array(value: Any) -> Array:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):  # Such as bfloat16, which NumPy refuses.
            if not hasattr(value, "__array__"):
                raise
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def _with_known_dtype(array: Array) -> tuple[Array, int]:
    if array.dtype.name == "bfloat16":
        return array, BFLOAT16
    dtype = array.dtype.newbyteorder("=") if array.dtype.kind in "iufc" else array.dtype
    if dtype not in _CODES and dtype.kind in "fc":
        dtype = np.dtype(np.complex64 if dtype.kind == "c" else np.float64)
    if dtype not in _CODES:
        raise InvalidArgumentError(f"it takes numbers, not an array of {array.dtype}")
    with contextlib.suppress(FloatingPointError), np.errstate(over="raise"):
        return array.astype(dtype, order="C"), _CODES[dtype]
    raise InvalidArgumentError(f"it has a number that {dtype} cannot hold")


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return item
    raise InvalidArgumentError(f"it takes str or bytes, not {type(item).__name__}")


def _copy_strings(value: object) -> Tensor:
    # NumPy's own string types would drop trailing zero bytes.
    array = np.asarray(bytes(value) if isinstance(value, bytearray | memoryview) else value, object)
    strings = [_as_bytes(item) for item in array.flat]
    elements = (_String * len(strings))(*(_String(string, len(string)) for string in strings))
    tensor = Tensor()
    dims = (c_int64 * array.ndim)(*array.shape)
    check(sp.tensor_copy_from(STRING, array.ndim, dims, elements, byref(tensor.pointer)))
    return tensor


class _String(ctypes.Structure):
    """An sp_bytes that points into a Python object."""

    _fields_ = (("data", c_char_p), ("size", ctypes.c_size_t))


def view(tensor: Tensor) -> Array:
    """A read-only array. Strings are copied, and so is bfloat16 if it has to be widened."""
    pointer = tensor.pointer
    code, data = sp.tensor_dtype(pointer), sp.tensor_data(pointer)
    shape = tuple(sp.tensor_dims(pointer)[: sp.tensor_rank(pointer)])
    if code == STRING:
        return _read_only(_read_strings(data, shape))
    tensor.__array_interface__ = {
        "version": 3,
        "shape": shape,
        "typestr": _TYPE_STRINGS[code],
        "data": (data, True),
    }
    array = np.asarray(tensor)
    if code != BFLOAT16:
        return array
    if _bfloat16() is not None:
        return array.view(_bfloat16())
    widened = array.astype(np.uint32)
    widened <<= np.uint32(16)
    return _read_only(widened.view(np.float32))


def _read_strings(data: int, shape: tuple[int, ...]) -> Array:
    array = np.empty(shape, object)
    elements = (Bytes * array.size).from_address(data)
    array.reshape(-1)[:] = [ctypes.string_at(element.data, element.size) for element in elements]
    return array


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
