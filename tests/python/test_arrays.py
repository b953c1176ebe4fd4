"""What can be fed, and what comes back."""

import array
import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import softpod
from cli_support import FLOAT, node, placeholder
from python_support import STORE, echo, run_script

DTYPES = {
    "FLOAT": np.float32, "DOUBLE": np.float64, "HALF": np.float16, "BFLOAT16": ml_dtypes.bfloat16,
    "INT8": np.int8, "INT16": np.int16, "INT32": np.int32, "INT64": np.int64, "UINT8": np.uint8,
    "UINT16": np.uint16, "UINT32": np.uint32, "UINT64": np.uint64, "COMPLEX64": np.complex64,
    "BOOL": np.bool_,
}  # fmt: skip
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


def misaligned(values, offset):
    memory = np.zeros(values.nbytes + offset, np.uint8)
    shifted = memory[offset:].view(values.dtype).reshape(values.shape)
    shifted[...] = values
    return shifted


class OnlyDLPack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_dtype_and_shape_comes_back(start, name, shape):
    given = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(DTYPES[name])
    got = start(echo(name)).run("y", {"x": given})
    assert (got.dtype, got.shape, got.tobytes()) == (given.dtype, shape, given.tobytes())


@pytest.mark.parametrize(
    ("given", "want"),
    [
        (GRID.T, GRID.T),
        (GRID[::-1, ::2], GRID[::-1, ::2]),
        (np.broadcast_to(np.float32(2), (2, 2)), [[2, 2], [2, 2]]),
        (GRID.astype(">f4"), GRID),
        (GRID.T.astype(">i2"), GRID.T),
        (GRID.astype(np.longdouble), GRID),
        (GRID.astype(ml_dtypes.bfloat16).T, GRID.T),
        (misaligned(GRID, 1), GRID),
        (np.zeros(9, np.uint8)[1:1].view(np.float32), []),
        (OnlyDLPack(GRID), GRID),
        (OnlyDLPack(GRID.T), GRID.T),
        (memoryview(GRID), GRID),
        (array.array("d", [1, 2]), [1, 2]),
        (b"\1\2", [1, 2]),
        ([[1, 2.5]], [[1, 2.5]]),
        (np.float16(3), 3),
        (True, 1),
        (7, 7),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_layout_or_container_is_read_in_order(start, given, want):
    got = start(echo("FLOAT")).run("y", {"x": given})
    np.testing.assert_array_equal(got, np.array(want, np.float32), strict=True)


def test_complex_numbers_are_narrowed_and_aligned(start):
    session = start(echo("COMPLEX64"))
    assert session.run("y", {"x": [1 + 2j]}).tolist() == [1 + 2j]
    assert session.run("y", {"x": misaligned(np.complex64([3j, 4]), 4)}).tolist() == [3j, 4]


def test_any_nonzero_byte_is_true(start):
    session = start(echo("BOOL"), node("n", "Cast", "x", SrcT="type: DT_BOOL", DstT=FLOAT))
    assert session.run("n", {"x": np.uint8([0, 1, 254]).view(bool)}).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("dtype", "given", "complaint"),
    [
        ("INT32", 1.5, "int32 cannot hold"),
        ("UINT8", [1, 256], "element 1"),
        ("FLOAT", 1e300, "float32 cannot hold"),
        ("COMPLEX64", 1e300j, "complex64 cannot hold"),
        ("FLOAT", 1j, "complex"),
        ("FLOAT", "1", "takes numbers"),
        ("FLOAT", None, "takes numbers"),
        ("INT64", 2**70, "takes numbers"),
        ("FLOAT", [[1], [2, 3]], "inhomogeneous"),
        ("FLOAT", np.zeros((1,) * 13), "rank"),
        ("STRING", [1], "str or bytes, not int"),
        ("STRING", "\ud800", "surrogates"),
    ],
)
def test_a_value_that_would_change_is_refused(start, dtype, given, complaint):
    with pytest.raises(softpod.InvalidArgumentError, match=f"feed 'x'.*{complaint}"):
        start(echo(dtype)).run("y", {"x": given})


@pytest.mark.parametrize(
    ("given", "want"),
    [
        ("é", "é".encode()),
        (b"a\0", b"a\0"),
        (bytearray(b"ab"), b"ab"),
        ([], []),
        ([["", b"\xff\0"], ["c", "d"]], [[b"", b"\xff\0"], [b"c", b"d"]]),
        (np.array([["a", "bc"]]).T, [[b"a"], [b"bc"]]),
        (np.array([b"a", b"bc"]), [b"a", b"bc"]),
    ],
)
def test_strings_come_back_as_bytes(start, given, want):
    assert start(echo("STRING")).run("y", {"x": given}).tolist() == want


def test_bfloat16_is_widened_without_ml_dtypes(write_graph):
    script = """
import sys
sys.modules["ml_dtypes"] = None
import softpod
session = softpod.Session(sys.argv[1])
for x in [1.5, 257], -2:
    y = session.run("y", {"x": x})
    print(y.dtype, y.tolist())
"""
    printed = run_script(script, write_graph(echo("BFLOAT16")))
    assert printed == "float32 [1.5, 256.0]\nfloat32 -2.0\n"


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack])
def test_numpy_copies_no_feed(start, wrap):
    session = start(placeholder("x"), node("n", "Size", "x", T=FLOAT))
    big = np.zeros(1 << 22, np.float32)
    tracemalloc.start()
    size = session.run("n", {"x": wrap(big)})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size == big.size
    assert peak < big.nbytes / 4


def test_results_share_the_tensor_and_cannot_change_it(start):
    session = start(STORE)
    session.run(feeds={"x": GRID}, targets="store")
    first, second = session.run("value"), session.run("value")
    assert np.shares_memory(first, second)
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        assert np.shares_memory(first, np.from_dlpack(second))
    assert memoryview(first).readonly
    with pytest.raises(ValueError, match="WRITEABLE"):
        first.flags.writeable = True


def test_a_result_outlives_its_variable_and_its_session(start):
    session = start(STORE, node("add", "AssignAddVariableOp", "v", "x", dtype=FLOAT))
    ones = np.ones(1 << 16, np.float32)
    session.run(feeds={"x": ones}, targets="store")
    part = session.run("value")[5:]
    session.run(feeds={"x": ones}, targets="add")
    session.close()
    gc.collect()
    start(STORE).run(feeds={"x": ones * 9}, targets="store")
    assert (part == 1).all()
