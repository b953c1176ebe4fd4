"""Has the C compiler compare every declaration in abi.h with a real pjrt_c_api.h."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ABI = (ROOT / "src/pjrt/client/abi.h").read_text()


def header_of_tensorflow():
    if not (spec := importlib.util.find_spec("tensorflow")):
        pytest.skip("TensorFlow is not installed")
    return Path(spec.origin).parent / "include/xla/pjrt/c/pjrt_c_api.h"


def header_of_the_plugin():
    if not (plugin := os.environ.get("SOFTPOD_TEST_PLUGIN")):
        pytest.skip("SOFTPOD_TEST_PLUGIN is not set")
    return Path(plugin).parent / "include/pjrt_c_api.h"


@pytest.fixture(params=[header_of_tensorflow, header_of_the_plugin])
def header(request):
    return request.param()


def letters(name):
    """What PJRT_NamedValue_kInt64 and SP_PJRT_NAMED_VALUE_INT64 have in common."""
    return re.sub(r"^sp_|_(k(?=[A-Z]))?", "", re.sub("^SP_", "", name)).lower()


def fields_of(body):
    body = body.replace("SP_PJRT_HEAD", "struct_size; extension_start").replace("SP_PJRT_ROOM;", "")
    body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)  # A pointer to a function.
    return re.findall(r"(\w+)\s*[,;]", body)  # This leaves out the table's array of calls.


def claims(abi, header):
    theirs = {letters(name): name for name in re.findall(r"\bPJRT_\w+", header.read_text())}
    structs = re.findall(r"typedef struct \{(.*?)\n\} (\w+);", abi, re.DOTALL)
    assert len(structs) == abi.count("  SP_PJRT_HEAD;")
    for body, ours in structs:
        real = theirs[letters(ours)]
        if "SP_PJRT_ROOM" in body:
            yield f"sizeof({ours}) >= sizeof({real})"
        elif ours != "sp_pjrt_api":
            yield f"sizeof({ours}) == sizeof({real})"
        for field in fields_of(body):
            yield f"offsetof({ours}, {field}) == offsetof({real}, {field})"
            yield f"sizeof((({ours} *)0)->{field}) == sizeof((({real} *)0)->{field})"
    for call, slot in re.findall(r"X\((\w+), (\d+)\)", abi):
        real = theirs[letters(f"pjrt_{call}")]
        yield f"offsetof(sp_pjrt_api, calls[{slot}]) == offsetof(PJRT_Api, {real})"
    for constant in re.findall(r"(SP_PJRT_\w+)(?<!_VERSION) = ", abi):
        yield f"(int){constant} == (int){theirs[letters(constant)]}"
    for code in re.findall(r"PJRT_Error_Code_(\w+) =", header.read_text()):
        if code != "UNAUTHENTICATED":
            yield f"(int)SP_{code} == (int)PJRT_Error_Code_{code}"
    yield "SP_PJRT_MAJOR_VERSION == PJRT_API_MAJOR"
    yield "SP_PJRT_OLDEST_MINOR_VERSION <= PJRT_API_MINOR"


def false_claims(abi, header):
    lines = [
        f'#include "{header}"',
        '#include "softpod/softpod.h"',
        abi.replace("#pragma once", ""),
    ]
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims(abi, header)]
    command = ["cc", "-fsyntax-only", "-I", ROOT / "include", "-x", "c", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def test_every_declaration_matches(header):
    assert false_claims(ABI, header) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ("int launch_id", "int64_t launch_id", "launch_id"),
        ("num_devices, num_args", "num_args, num_devices", "num_args"),
        ("X(buffer_destroy, 58)", "X(buffer_destroy, 57)", "PJRT_Buffer_Destroy"),
        ("_BF16 = 13", "_BF16 = 15", "BF16"),
    ],
)
def test_a_mistake_would_be_caught(header, right, wrong, culprit):
    assert culprit in false_claims(ABI.replace(right, wrong), header)
