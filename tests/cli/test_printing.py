import numpy as np
import pytest

from cli_support import COUNTER, FLOAT, echo, graph, node, placeholder


@pytest.fixture
def printed(softpod, tmp_path):
    def run(array):
        np.savez(tmp_path / "feeds.npz", x=array)
        return softpod(*echo(tmp_path, np.asarray(array).dtype)).stdout

    return run


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.9032), "0.9032"),
        (np.float32(1 / 3), "0.33333334"),
        (np.float64(0.1) + 0.2, "0.30000000000000004"),
        (np.float16(0.1), "0.1"),
        (np.float16(-np.inf), "-inf"),
        (np.float32(100), "100.0"),
        (np.float32(-0.0), "-0.0"),
        (np.float32(2.5e-7), "2.5e-07"),
        (np.finfo(np.float64).max, "1.7976931348623157e+308"),
        (-np.float32(np.nan), "nan"),
        (np.complex64(1.5 - 2j), "1.5-2.0j"),
        (np.int8(-128), "-128"),
        (np.int64(-(2**63)), "-9223372036854775808"),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.True_, "True"),
        (np.bytes_('é "\\\n\x1b'.encode() + b"\xff"), r'"é \"\\\n\x1b\xff"'),
        (np.bytes_(b"\x01" * 5000), '"' + r"\x01" * 200 + '"... (5000 bytes)'),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else value.dtype.name,
)
def test_a_scalar_is_one_line_with_the_digits_that_identify_it(printed, value, text):
    assert printed(value) == f"y {text}\n"


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 2, 3), (60,), (1001,), (40, 40), (7, 6, 50)])
def test_integer_arrays_are_laid_out_and_elided_as_numpy_does(printed, shape):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape) - 2
    heading = f"y int32[{','.join(map(str, shape))}]"
    assert printed(array) == f"{heading}\n{np.array2string(array, max_line_width=80)}\n"


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32([[1, -2.25], [30.5, np.nan]]), "[[ 1.00 -2.25]\n [30.50   nan]]"),
        (np.float32([1.5e-9, 20]), "[1.5e-09 2.0e+01]"),
        (np.float64([1 / 3, 200 / 3]), "[ 0.333333 66.666667]"),
        (np.array([True, False]), "[ True False]"),
        (np.array([b"a", b"", b"long"]), '["a" "" "long"]'),
        (np.zeros((3, 0), np.float32), "[]"),
    ],
)
def test_the_elements_of_an_array_line_up(printed, array, text):
    assert printed(array).split("\n", 1)[1] == f"{text}\n"


def test_bfloat16_prints_with_its_own_precision(softpod, tmp_path):
    cast = node("y", "Cast", "x", SrcT=FLOAT, DstT="type: DT_BFLOAT16")
    np.savez(tmp_path / "feeds.npz", x=np.float32([0.1, 3.14159]))
    done = softpod(*graph(tmp_path, placeholder("x"), cast), "--feeds=feeds.npz", "--fetch=y")
    assert done.stdout == "y bfloat16[2]\n[0.10 3.14]\n"


def test_results_that_cannot_be_printed_are_a_failure(softpod, tmp_path):
    (tmp_path / "read-only").touch()
    with (tmp_path / "read-only").open() as stdout:
        done = softpod(*graph(tmp_path, COUNTER), "--fetch", "one", stdout=stdout, status=1)
    assert "cannot write to standard output" in done.stderr
