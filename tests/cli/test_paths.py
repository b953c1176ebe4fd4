"""The files that a graph reads and writes, and the ops that name them."""

import json
import random
import re

import numpy as np
import pytest

from cli_support import files_in, graph, load, node, placeholder

FILES = (
    placeholder("path", "S"),
    node("write", "WriteFile", "path", "path"),
    node("read", "ReadFile", "path"),
    node("match", "MatchingFiles", "path"),
)
REGEX = (
    placeholder("texts", "S"),
    placeholder("pattern", "S"),
    node("matches", "RegexFullMatch", "texts", "pattern"),
)


@pytest.fixture
def files(softpod, tmp_path):
    run = graph(tmp_path, *FILES)
    return lambda path, *flags, status=0: softpod(
        *run, f"--feed=path={path}", *flags, status=status
    )


def test_the_longest_url_that_ends_at_a_slash_is_mapped(files, tmp_path):
    for folder in ("all", "bucket", "deep"):
        (tmp_path / folder / "bb").mkdir(parents=True)
        (tmp_path / folder / "bb/f").write_text(folder)
    maps = ["--map-path=gs://b/d=deep", "--map-path=gs://b=bucket/", "--map-path=gs://=all"]
    for url, folder in {
        "gs://b/d/bb/f": "deep",
        "gs://b/bb/f": "bucket",
        "gs://bb/f": "all",
    }.items():
        assert files(url, "--fetch=read", *maps).stdout == f'read "{folder}"\n'


@pytest.mark.parametrize("op", ["read", "write", "match"])
def test_an_unmapped_url_names_the_flag(files, op):
    done = files("gs://bucket.invalid/a/b", f"--target={op}", status=1)
    assert "--map-path gs://bucket.invalid=DIR" in done.stderr


def test_matches_are_sorted_urls(files, tmp_path):
    (tmp_path / "[x]").mkdir()
    for name in ("b.rec", "B.rec", ".a.rec", "c.txt"):
        (tmp_path / "[x]" / name).touch()
    files("gs://b/*.rec", "--fetch=match", "--map-path=gs://b=[x]", "--out=o.npz")
    assert load(tmp_path / "o.npz")["match"].tolist() == [
        *(b"gs://b/.a.rec", b"gs://b/B.rec", b"gs://b/b.rec")
    ]


def test_a_graph_writes_inside_an_allowed_folder(files, tmp_path):
    files("ok/new/../deep/f", "--target=write", "--allow-write=ok")
    assert (tmp_path / "ok/deep/f").read_text() == "ok/new/../deep/f"
    assert files_in(tmp_path / "ok/deep") == ["f"]


@pytest.mark.parametrize(
    "path",
    ["f", "ok", "okay/f", "ok/../f", "ok/new/../../f", "ok/link/f", "ok/link/../f", "ok/file"],
)
def test_a_graph_writes_nowhere_else(files, tmp_path, path):
    for folder in ("ok", "other"):
        (tmp_path / folder).mkdir()
    (tmp_path / "other/kept").write_text("kept")
    (tmp_path / "ok/link").symlink_to("../other")
    (tmp_path / "ok/file").symlink_to("../other/kept")
    done = files(path, "--target=write", "--allow-write=ok", status=1)
    assert "PERMISSION_DENIED" in done.stderr
    assert "--allow-write" in done.stderr
    assert files_in(tmp_path) == ["graph.pbtxt", "ok", "other"]
    assert [file.read_text() for file in (tmp_path / "other").iterdir()] == ["kept"]


def test_shards_are_named_as_in_tensorflow(softpod, tmp_path):
    nodes = [placeholder("base", "S"), placeholder("i", "int32"), placeholder("n", "int32")]
    nodes += [node("one", "ShardedFilename", "base", "i", "n")]
    nodes += [node("all", "ShardedFilespec", "base", "n")]
    feeds = ["--feed=base=part", "--feed=i=3", "--feed=n=12"]
    done = softpod(*graph(tmp_path, *nodes), *feeds, "--fetch=one", "--fetch=all")
    assert done.stdout == 'one "part-00003-of-00012"\nall "part-?????-of-00012"\n'


@pytest.mark.parametrize(
    "pattern",
    [r"^s3://.*", r"(a|b*)*1?", r"(?:a.|é)+$", r"[^a-b\s]\w*|", r"[]a-]+?\d\.", r"a^|^$", "..."],
)
def test_a_regex_matches_what_python_matches(softpod, tmp_path, pattern):
    pieces, rng = ["a", "b", "é", "1", ".", "-", "\n", "s3://"], random.Random(2)
    texts = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(3000)]
    np.save(tmp_path / "texts.npy", texts)
    feeds = ["--feed=texts=texts.npy", f"--feed=pattern={json.dumps(pattern, ensure_ascii=False)}"]
    softpod(*graph(tmp_path, *REGEX), *feeds, "--fetch=matches", "--out=o.npz")
    want = [bool(re.fullmatch(pattern, text, re.ASCII)) for text in texts]
    assert any(want)
    assert load(tmp_path / "o.npz")["matches"].tolist() == want


@pytest.mark.parametrize("pattern", ["a{2}", r"\b", "(?i)a", "(a", "a)", "[a", "*", "(" * 500])
def test_a_regex_that_is_wrong_or_unknown_is_refused(softpod, tmp_path, pattern):
    feeds = ["--feed=texts=a", f"--feed=pattern={json.dumps(pattern)}"]
    done = softpod(*graph(tmp_path, *REGEX), *feeds, "--fetch=matches", status=1)
    assert f"pattern '{pattern}'" in done.stderr
