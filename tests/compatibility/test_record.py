"""Nothing that was released may change. See docs/compatibility.md."""

import ctypes
import re
import sys

import pytest

import help_text
import rules
from command_facts import variables_read
from record import RECORD, TOPICS, read
from softpod import _capi

BROKEN = (
    "This change breaks what users rely on. Put the old back, and add the new beside it. "
    "Never edit tests/compatibility/record by hand."
)
UNRECORDED = "These are new. Once released they can never change; if they are right, `make record`."

needs_64_bits = pytest.mark.skipif(sys.maxsize < 2**32, reason="the layouts are of 64-bit Linux")


@pytest.mark.parametrize("topic", [pytest.param("c", marks=needs_64_bits), *list(TOPICS)[1:]])
def test_all_that_was_recorded_still_holds_and_all_that_holds_is_recorded(topic, build):
    recorded, current = read(RECORD / f"{topic}.txt"), TOPICS[topic](build)
    if problems := rules.breaks(recorded, current):
        pytest.fail("\n".join([BROKEN, *problems]), pytrace=False)
    if new := rules.additions(recorded, current):
        pytest.fail("\n".join([UNRECORDED, *new]), pytrace=False)


def test_the_help_lists_every_environment_variable(build):
    listed = help_text.read(build / "softpod").overview.table("Environment")
    assert sorted(name for name in listed if name.startswith("SOFTPOD_")) == variables_read()


@needs_64_bits
def test_the_python_packages_structs_are_the_headers():
    fields = [m for m in map(rules.FIELD.fullmatch, read(RECORD / "c.txt")) if m]
    mirrors = [kind for kind in ctypes.Structure.__subclasses__() if kind in vars(_capi).values()]
    assert _capi.SessionOptions in mirrors
    for mirror in mirrors:
        name = "sp" + re.sub("[A-Z]", r"_\g<0>", mirror.__name__).lower()
        own = {field: getattr(mirror, field) for field, _ in mirror._fields_}
        assert {field: (place.size, place.offset) for field, place in own.items()} == {
            m[2]: (int(m[3]), int(m[4])) for m in fields if m[1] == name
        }, name
