"""softpod ops, and the page and coverage figures that come from it."""

import json
import re

import op_coverage
from cli_support import CASES


def ops_in(model):
    """The ops that a model's nodes name, in any of its formats."""
    files = model.rglob("*.pb*") if model.is_dir() else [model]
    content = b"".join(file.read_bytes() for file in files)
    # In the wire format, a NodeDef's op is field 2, after its length.
    fields = re.finditer(rb"\x12(?=([\x01-\x7f])(\w+))", content)
    names = {match[2][: ord(match[1])] for match in fields}
    names.update(re.findall(rb"""(?:\bop: *["']|\btf\.)(\w+)""", content))
    return {name.decode() for name in names}


def test_ops_lists_each_name_once_in_order(softpod):
    names = softpod("ops").stdout.splitlines()
    assert names == sorted(set(names))
    assert {"Const", "MatMul", "SaveV2", "TPUReplicatedInput"} <= set(names)
    assert "PyFunc" not in names
    assert "no arguments" in softpod("ops", "MatMul", status=2).stderr


def test_the_page_is_up_to_date(softpod):
    page = op_coverage.page(op_coverage.supported_ops(softpod.path))
    assert op_coverage.PAGE.read_text() == page, "run 'make ops-page'"


def test_every_counted_op_occurs_in_a_case_with_answers(softpod):
    untested = op_coverage.counted_ops(op_coverage.supported_ops(softpod.path))
    for answers in CASES.glob("*/*/expect.npz"):
        case = json.loads(answers.with_name("case.json").read_text("utf-8"))
        untested -= ops_in(answers.parent / case["args"][0])
    assert not untested, " ".join(sorted(untested))
