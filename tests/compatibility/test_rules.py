"""The record's checks can fail: each test here changes an interface, and sees what they say."""

import shutil
from types import SimpleNamespace

import pytest

import help_text
import record
import rules
import server_facts
from c_facts import header_facts
from command_facts import flag_facts, json_facts
from python_facts import package_facts


def assert_verdict(before, after, complaint):
    """No complaint means an addition, which is allowed."""
    problems = "\n".join(rules.breaks(list(before), after := list(after)))
    assert complaint in problems if complaint else not problems
    assert complaint or rules.additions(list(before), after)


@pytest.fixture(scope="module")
def todays_headers():
    return header_facts(help_text.ROOT / "include")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("sp_version(void)", "sp_release(void)", "removed: function sp_version"),
        ("sp_supported_op(size_t", "sp_supported_op(int", "changed: function sp_supported_op"),
        ("(*on_batch)(void *context, int64_t", "(*on_batch)(void *c, int", "changed: field"),
        ("sp_trace_writer(void *context, ", "sp_trace_writer(", "changed: function type"),
        ("SP_WORK_HOST = 2", "SP_WORK_HOST = 20", "changed: constant SP_WORK_HOST"),
        ("SP_DEFAULT_RTOL 1e-3", "SP_DEFAULT_RTOL 1e-2", "changed: macro SP_DEFAULT_RTOL"),
        ("*url, *folder;", "*folder, *url;", "changed: field sp_path_mapping.url"),
        ("} sp_bytes;", "size_t more; } sp_bytes;", "changed: struct sp_bytes"),
        ("int parted;", "int parted, more;", "sp_diff.more must lie beyond the old size"),
        ("} sp_model_options;", "int more; } sp_model_options;", "leave padding"),
        ("} sp_model_options;", "int more, most; } sp_model_options;", ""),
        ("} sp_profile;", "int more; } sp_profile;", ""),
        ("} sp_work;", "SP_WORK_MORE = 100, } sp_work;", ""),
        ("sp_supported_op(size_t index);", "sp_supported_op(size_t i); SP_API int sp_f(void);", ""),
    ],
)
def test_changes_to_the_headers(tmp_path, todays_headers, old, new, complaint):
    shutil.copytree(help_text.ROOT / "include/softpod", tmp_path / "softpod")
    for header in tmp_path.glob("softpod/*.h"):
        header.write_text(header.read_text().replace(old, new))
    assert_verdict(todays_headers, header_facts(tmp_path), complaint)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda model, *, cores=8: None, "removed: parameter load(path)"),
        (lambda path, *, cores=1: None, "changed: parameter load(cores)"),
        (lambda tags=(), path=None, *, cores=8: None, "changed: parameter load(path)"),
        (lambda path, *, cores=8, tags: None, "'tags' of load needs a default"),
        (lambda path, *, tags=(), cores=8: None, ""),
    ],
)
def test_changes_to_a_python_function(function, complaint):
    def facts(load):
        return package_facts(SimpleNamespace(__all__=["load"], load=load))

    assert_verdict(facts(lambda path, *, cores=8: None), facts(function), complaint)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("  --restore PREFIX", "  --resume PREFIX", "removed: flag run --restore"),
        ("  --strict  ", "  --strict LEVEL  ", "changed: flag run --strict"),
        ("float32|tpu", "float32|bfloat16", "removed: choice run --precision tpu"),
        ("(default: cpu)", "(default: cuda)", "changed: default run --engine"),
        ("float32|tpu", "float32|tpu|float64", ""),
    ],
)
def test_changes_to_flags(softpod, old, new, complaint):
    text = softpod("run", "--help").stdout
    facts = [list(flag_facts("run", help_text.parse(t))) for t in (text, text.replace(old, new))]
    assert_verdict(*facts, complaint)


@pytest.mark.parametrize(
    ("report", "complaint"),
    [
        ({"found": [{"name": "a", "line": None}]}, "removed: check.found[].node"),
        ({"found": [{"node": 1, "line": None}]}, "changed: check.found[].node"),
        ({"found": [{"node": "a"}]}, "removed: check.found[].line"),
        ({"found": [{"node": "a", "line": 3}]}, ""),
    ],
)
def test_changes_to_a_report(report, complaint):
    before = list(json_facts("check", {"found": [{"node": "a", "line": None}]}))
    assert_verdict(before, json_facts("check", report), complaint)


def test_a_route_or_a_method_that_is_gone(build, tmp_path):
    with server_facts.start(build, tmp_path) as server:
        now = [
            *server_facts.rest_facts(server, [("GET", "/gone", None)]),
            *server_facts.grpc_facts(server, ["tensorflow.serving.ModelService/Gone"]),
        ]
    assert_verdict(["route GET /gone: 200"], now, "changed: route GET /gone")
    assert_verdict(["method tensorflow.serving.ModelService/Gone"], now, "removed: method")


def test_recording_only_ever_appends(tmp_path):
    path = tmp_path / "topic.txt"
    assert record.append(path, ["b: 1"]) == record.append(path, ["a: 1", "b: 1"]) == []
    assert record.append(path, ["a: 2", "b: 1", "c: 1"])
    assert path.read_text() == "b: 1\na: 1\n"
