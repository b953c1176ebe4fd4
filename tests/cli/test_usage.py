import re
from pathlib import Path

import pytest

from cli_support import COUNTER, graph

ROOT = Path(__file__).parents[2]


def test_version_is_the_headers(softpod):
    header = (ROOT / "include/softpod/softpod.h").read_text()
    version = re.search(r'define SP_VERSION "(.*)"', header)[1]
    assert softpod("--version").stdout == f"softpod {version}\n"


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_lists_the_commands(softpod, word):
    assert re.search(r"(?m)^  run ", softpod(word).stdout)


@pytest.mark.parametrize("line", ["run --help", "help run", "run model.pb --bogus -h"])
def test_each_way_to_ask_gives_a_commands_help(softpod, line):
    text = softpod(*line.split()).stdout
    assert text.startswith("Usage: softpod run ")
    assert re.search(r"(?m)^  --steps N ", text)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "Usage: softpod"),
        ("rnu m.pb", "did you mean 'run'?"),
        ("m.pb", "try 'softpod run m.pb'"),
        ("--steps 3", "softpod run MODEL --steps"),
        ("run", "softpod run MODEL"),
        ("run m.pb --fecth y", "did you mean --fetch?"),
        ("run m.pb --outt=o.npz", "did you mean --out?"),
        ("run m.pb -steps 3", "did you mean --steps?"),
        ("run m.pb --zzzzzz", "unknown flag --zzzzzz\n"),
        ("run m.pb --fetch", "--fetch needs a value"),
        ("run m.pb --fetch=", "--fetch needs a value"),
        ("run m.pb --fetch --steps 3", "--fetch needs a value"),
        ("run m.pb --fetch a b", "repeat a flag"),
        ("run m.pb --dump-ir ir.txt", "--dump-ir=FILE"),
        ("run m.pb --steps 1e3", "whole number"),
        ("run m.pb --steps -1", "whole number"),
        ("run m.pb --steps 9223372036854775808", "at most 9223372036854775807"),
        ("run m.pb --host-timeout 0.5", "1 to 1000000 seconds"),
        ("run m.pb --cores 0", "1 or more"),
        ("run m.pb --threads 4294967297", "at most 1024"),
        ("run m.pb --cores 65537", "at most 65536"),
        ("run m.pb --=3", "unknown flag"),
        ("run m.pb --precision half", "float32 or tpu, not 'half'"),
        ("run m.pb --disable fuse,fuze", "no optimisation 'fuze'"),
        ("run m.pb --disable fus --disable merge", "\n  merge     computes equal values once\n"),
        ("run m.pb --profile=ops", "top, all or steps"),
        ("run m.pb --profile steps", "--profile=VIEW"),
        ("run m.pb --callers 2", "unknown flag --callers"),
        ("bench", "softpod bench MODEL"),
        ("bench m.pb --save ckpt", "unknown flag --save"),
        ("bench m.pb --steps 0", "1 or more"),
        ("bench m.pb --callers 1025", "at most 1024"),
        ("bench m.pb --seconds nan", "a number of seconds above 0"),
        ("bench m.pb --seconds 3s", "a number of seconds above 0"),
        ("bench graph.pbtxt --init reset", "--fetch"),
        ("run graph.pbtxt", "--fetch"),
        ("run graph.pbtxt --fetch one --final one", "NODE:0"),
    ],
)
def test_a_usage_error_exits_2_with_advice(softpod, tmp_path, line, advice):
    graph(tmp_path, COUNTER)
    done = softpod(*line.split(), status=2)
    assert advice in done.stderr
    assert done.stdout == ""


def test_values_may_follow_an_equals_sign_and_the_last_one_wins(softpod, tmp_path):
    graph(tmp_path, COUNTER)
    line = "run --init=reset --steps 9 --fetch=count graph.pbtxt --steps=4"
    assert softpod(*line.split()).stdout == "count 4.0\n"


def test_dashes_and_underscores_in_a_flags_name_stand_for_each_other(softpod, tmp_path):
    line = *graph(tmp_path, COUNTER), "--init=reset", "--fetch=count", "--steps=3"
    assert softpod(*line, "--until_end", "--allow_write", ".").stdout == "count 3.0\n"
    assert "--tag_set needs a value" in softpod(*line, "--tag-set", status=2).stderr


def test_words_after_two_dashes_are_not_flags(softpod, tmp_path):
    (tmp_path / "--help").write_text(COUNTER)
    assert softpod("run", "--fetch", "one", "--", "--help").stdout == "one 1.0\n"
