import io
import os
import resource
import struct
import zipfile

import numpy as np
import pytest

from cli_support import COUNTER, FLOAT, constant, echo, files_in, graph, load, node, placeholder

NUMERIC = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def raw_npy(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def described(descr, shape, data=b""):
    return raw_npy(f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}}}", data)


def archive(content, compression=zipfile.ZIP_STORED, **lies):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        file.writestr("x.npy", content)
        for field, value in lies.items():
            setattr(file.getinfo("x.npy"), field, value)
    return buffer.getvalue()


def listed_often(content):
    """An archive whose directory names the same bytes again and again."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr("x.npy", content)
        file.filelist *= 100
    return buffer.getvalue()


@pytest.fixture
def assert_reads(softpod, tmp_path):
    def check(file, want):
        (tmp_path / "feeds.npz").write_bytes(file)
        softpod(*echo(tmp_path, want.dtype), "--out", "out.npz")
        np.testing.assert_array_equal(load(tmp_path / "out.npz")["y"], want, strict=True)

    return check


# ---- Reading ----


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize(("byte_order", "layout"), ["<C", ">F"])
def test_every_numeric_type_survives_in_either_order(assert_reads, dtype, byte_order, layout):
    parts = np.random.default_rng(1).integers(0, 100, (2, 2, 3, 4))
    array = {"?": parts[0] > 50, "c8": parts[0] + 1j * parts[1]}.get(dtype, parts[0]).astype(dtype)
    assert_reads(archive(npy(array.astype(byte_order + dtype, order=layout))), array)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 12, (300, 1000)])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_shape_survives_stored_or_deflated(assert_reads, shape, compression):
    array = np.asarray(np.random.default_rng(2).random(shape), np.float32)
    assert_reads(archive(npy(array), compression), array)


def test_the_densest_deflated_array_is_not_taken_for_a_lie(assert_reads):
    zeros = np.zeros(1 << 24, np.uint8)
    assert_reads(archive(npy(zeros), zipfile.ZIP_DEFLATED), zeros)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read(assert_reads, version):
    assert_reads(archive(npy(MATRIX, version)), MATRIX)


def test_zip64_records_are_read(assert_reads, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        file = archive(npy(MATRIX))
    assert b"PK\x06\x06" in file
    assert_reads(file, MATRIX)


def test_headers_from_other_writers_are_read(assert_reads):
    header = '{ "shape" : (2L, 3L) ,"fortran_order":False, "descr":"=f4" }'
    assert_reads(archive(raw_npy(header, MATRIX.tobytes())), MATRIX)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_array_of_a_name_counts_as_in_numpy(assert_reads):
    buffer = io.BytesIO(archive(npy(MATRIX)))
    with zipfile.ZipFile(buffer, "a") as file:
        file.writestr("x.npy", npy(-MATRIX))
    assert_reads(buffer.getvalue(), np.load(io.BytesIO(buffer.getvalue()))["x"])


def test_what_a_zip_tool_adds_is_skipped(assert_reads):
    buffer = io.BytesIO(archive(npy(MATRIX)))
    with zipfile.ZipFile(buffer, "a") as file:
        file.writestr("folder/", "")
        file.writestr("__MACOSX/._x.npy", "resource fork")
    assert_reads(buffer.getvalue(), MATRIX)


@pytest.mark.parametrize("dtype", ["S20", "<U5", ">U5"])
def test_strings_are_fed_as_utf8_without_their_padding(assert_reads, dtype):
    text = np.array([["", "a\0b"], ["é入", "😀😀😀😀😀"]])
    utf8 = np.char.encode(text, "utf-8")
    saved = (utf8 if dtype[0] == "S" else text).astype(dtype, order="F")
    assert_reads(archive(npy(saved)), utf8)


def test_any_nonzero_byte_is_true(softpod, tmp_path):
    (tmp_path / "feeds.npz").write_bytes(archive(described("|b1", (3,), b"\x00\x02\xff")))
    softpod(*echo(tmp_path, bool), "--out", "out.npz")
    assert load(tmp_path / "out.npz")["y"].tobytes() == b"\x00\x01\x01"


def test_python_complex_numbers_feed_complex64(assert_reads):
    assert_reads(archive(npy(np.array([1 + 2j, 3 - 4j]))), np.complex64([1 + 2j, 3 - 4j]))


HUGE = described("<f4", (1 << 38,))
BAD_FILES = {
    "empty": (b"", "INVALID_ARGUMENT", "it is empty"),
    "npy": (npy(MATRIX), "INVALID_ARGUMENT", "one nameless .npy array"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "INVALID_ARGUMENT", "Git LFS"),
    "cut": (archive(npy(MATRIX))[:-30], "DATA_LOSS", "truncated"),
    "checksum": (archive(npy(MATRIX), CRC=1), "DATA_LOSS", "CRC"),
    "bzip2": (archive(npy(MATRIX), zipfile.ZIP_BZIP2), "UNIMPLEMENTED", "savez_compressed"),
    "huge_stored": (archive(HUGE, file_size=len(HUGE) + (1 << 40)), "DATA_LOSS", "damaged"),
    "huge_deflated": (
        archive(HUGE, zipfile.ZIP_DEFLATED, file_size=len(HUGE) + (1 << 40)),
        "DATA_LOSS",
        "damaged",
    ),
    "shared_bytes": (listed_often(npy(np.zeros(1000, np.float32))), "DATA_LOSS", "damaged"),
    "short_deflated": (
        archive(npy(MATRIX)[:-4], zipfile.ZIP_DEFLATED, file_size=len(npy(MATRIX))),
        "DATA_LOSS",
        "damaged",
    ),
}
BAD_ARRAYS = {
    "object": (npy(np.array([b"a"], object)), "INVALID_ARGUMENT", "pickle"),
    "structured": (npy(np.zeros(2, "i4,f4")), "INVALID_ARGUMENT", "structured"),
    "datetime": (npy(np.zeros(2, "M8[s]")), "INVALID_ARGUMENT", "<M8[s]"),
    "bfloat16": (npy(np.zeros(2, "V2")), "INVALID_ARGUMENT", "float32"),
    "no_width": (described("|S0", (1 << 39,)), "INVALID_ARGUMENT", "|S0"),
    "surrogate": (npy(np.array("\ud800")), "INVALID_ARGUMENT", "U+D800"),
    "not_npy": (b"hello", "INVALID_ARGUMENT", ".npy format"),
    "version": (b"\x93NUMPY\x04\x00", "UNIMPLEMENTED", "version is 4"),
    "long_header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "INVALID_ARGUMENT", "65535"),
    "cut_header": (npy(MATRIX)[:40], "DATA_LOSS", "damaged"),
    "no_shape": (raw_npy("{'descr': '<f4', 'fortran_order': False}"), "INVALID_ARGUMENT", "shape"),
    "open_quote": (raw_npy("{'descr"), "INVALID_ARGUMENT", "header"),
    "negative": (described("<f4", (-1,)), "INVALID_ARGUMENT", "shape"),
    "long_number": (described("<f4", (1 << 70,)), "INVALID_ARGUMENT", "shape"),
    "overflow": (described("<f4", (1 << 32, 1 << 32)), "DATA_LOSS", "impossibly large"),
    "rank_65": (described("<f4", (1,) * 65, bytes(4)), "INVALID_ARGUMENT", "shape"),
    "rank_13": (described("<f4", (1,) * 13, bytes(4)), "", "12"),
    "too_little": (HUGE, "DATA_LOSS", "promises 1099511627776 bytes of data, but there are 0"),
    "too_much": (npy(MATRIX) + b"?", "DATA_LOSS", "promises 24 bytes of data, but there are 25"),
}


@pytest.mark.parametrize(("file", "code", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(softpod, tmp_path, file, code, cause):
    (tmp_path / "feeds.npz").write_bytes(file)
    message = softpod(*echo(tmp_path), status=1).stderr
    assert all(part in message for part in (code, "feeds.npz", cause)), message


@pytest.mark.parametrize(("array", "code", "cause"), BAD_ARRAYS.values(), ids=BAD_ARRAYS)
def test_a_bad_array_is_refused_with_its_key_and_the_cause(softpod, tmp_path, array, code, cause):
    (tmp_path / "feeds.npz").write_bytes(archive(array))
    message = softpod(*echo(tmp_path), status=1).stderr
    assert f"{code}: array 'x' of feeds.npz" in message
    assert cause in message


def test_missing_feeds_are_not_found(softpod, tmp_path):
    assert "NOT_FOUND: cannot read feeds.npz" in softpod(*echo(tmp_path), status=1).stderr


# ---- Writing ----


def test_results_are_stored_under_their_names_as_typed(softpod, tmp_path):
    run = graph(tmp_path, constant("a/b.c", 1), constant("file", 2))
    keys = ["a/b.c", "a/b.c:0", "file"]
    softpod(*run, *(f"--fetch={key}" for key in keys), "--out", "out.npz")
    assert list(load(tmp_path / "out.npz").items()) == list(zip(keys, [1, 1, 2], strict=True))


def test_a_name_too_long_for_a_zip_archive_is_refused(softpod, tmp_path):
    longest, too_long = "n" * 65531, "n" * 65532
    run = graph(tmp_path, constant(longest, 1), constant(too_long, 2))
    softpod(*run, "--fetch", longest, "--out", "out.npz")
    assert "65531" in softpod(*run, "--fetch", too_long, "--out", "out.npz", status=1).stderr
    assert load(tmp_path / "out.npz") == {longest: 1}


def test_bfloat16_is_saved_as_float32(softpod, tmp_path):
    cast = node("y", "Cast", "x", SrcT=FLOAT, DstT="type: DT_BFLOAT16")
    np.savez(tmp_path / "feeds.npz", x=np.float32([1.001, -2.5]))
    softpod(*graph(tmp_path, placeholder("x"), cast), "--feeds=feeds.npz", "--fetch=y", "--out=o")
    np.testing.assert_array_equal(load(tmp_path / "o")["y"], np.float32([1, -2.5]), strict=True)


def test_no_results_make_an_empty_archive_that_also_serves_as_feeds(softpod, tmp_path):
    softpod(*graph(tmp_path, COUNTER), "--target", "reset", "--out", "out.npz")
    assert load(tmp_path / "out.npz") == {}
    softpod(*graph(tmp_path, COUNTER), "--target", "reset", "--feeds", "out.npz")


def test_replacing_a_file_keeps_its_mode_and_the_links_to_it(softpod, tmp_path):
    (tmp_path / "real.npz").touch(0o600)
    (tmp_path / "link.npz").symlink_to("real.npz")
    softpod(*graph(tmp_path, COUNTER), "--fetch", "one", "--out", "link.npz")
    assert load(tmp_path / "real.npz") == {"one": 1}
    assert (tmp_path / "real.npz").stat().st_mode & 0o777 == 0o600
    assert files_in(tmp_path) == ["graph.pbtxt", "link.npz", "real.npz"]


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("none/out.npz", "No such file"),
        (".", "folder"),
        ("pipe", "not a regular file"),
        ("x" * 300, "too long"),
    ],
)
def test_an_unwritable_output_is_reported_before_anything_runs(softpod, tmp_path, out, cause):
    os.mkfifo(tmp_path / "pipe")
    # `add` would fail if it ran, since nothing has initialised its variable.
    message = softpod(*graph(tmp_path, COUNTER), "--init", "add", "--out", out, status=1).stderr
    assert f"cannot write {out}: " in message
    assert cause in message


@pytest.mark.parametrize("elements", [300, 300_000])
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(softpod, tmp_path, elements):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.savez(tmp_path / "feeds.npz", x=np.ones(elements, np.float32))
    (tmp_path / "out.npz").write_text("old")
    done = softpod(*echo(tmp_path), "--out", "out.npz", preexec_fn=limit_file_size, status=1)
    assert "RESOURCE_EXHAUSTED: cannot write out.npz" in done.stderr
    assert (tmp_path / "out.npz").read_text() == "old"
    assert files_in(tmp_path) == ["feeds.npz", "graph.pbtxt", "out.npz"]
