"""The lint scripts accept what they should, and can fail."""

import subprocess
from pathlib import Path

import pytest

import check_includes

CHECK_EXPORTS = Path(__file__).parents[2] / "scripts/check-exports"
HEADERS = [
    "include/softpod/softpod.h",
    "src/base/status.h",
    "src/proto/graph.proto",
    "src/ir/ir.h",
    "src/graph/graph.h",
    "src/api/api.h",
    "cli/flags.h",
]


@pytest.mark.parametrize(
    ("source", "included", "allowed"),
    [
        ("src/ir/a.c", '"base/status.h"', True),
        ("src/ir/a.c", '"ir/ir.h"', True),
        ("src/ir/a.c", '"proto/graph.pb-c.h"', True),
        ("src/ir/a.c", "<sys/stat.h>", True),
        ("cli/a.c", '"flags.h"', True),
        ("examples/a.c", "<softpod/softpod.h>", True),
        ("src/ir/a.c", '"api/api.h"', False),
        ("src/ir/deep/a.h", "<api/api.h>", False),
        ("src/ir/a.c", '"graph/graph.h"', False),
        ("src/ir/a.c", '"../graph/graph.h"', False),
        ("src/tensor/a.c", '"proto/graph.pb-c.h"', False),
        ("src/api/a.c", '"../../cli/flags.h"', False),
        ("include/softpod/a.h", '"base/status.h"', False),
        ("cli/a.c", '"base/status.h"', False),
        ("src/unlisted/a.c", "<stdio.h>", False),
    ],
)
def test_includes_may_only_point_to_earlier_rows(tmp_path, capsys, source, included, allowed):
    for name in [*HEADERS, source]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / source).write_text(f"#include {included}\n")
    assert check_includes.main(tmp_path) == (0 if allowed else 1)
    assert (source in capsys.readouterr().err) != allowed


@pytest.mark.parametrize(
    ("functions", "complaint"),
    [
        (["sp_a", "sp_b"], ""),
        (["sp_a"], "declared but not exported: sp_b\n"),
        (["sp_a", "sp_b", "sp_c"], "exported but not declared: sp_c\n"),
    ],
)
def test_a_library_must_export_exactly_its_header(tmp_path, functions, complaint):
    header = (
        "#define SP_API\n// SP_API sp_c();\nSP_API int sp_a(void);\nSP_API int *\nsp_b(void);\n"
    )
    (tmp_path / "api.h").write_text(header)
    (tmp_path / "api.c").write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
    subprocess.run(["cc", "-shared", "api.c", "-o", "api.so"], cwd=tmp_path, check=True)
    done = subprocess.run(
        [CHECK_EXPORTS, "api.so", "api.h"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1 if complaint else 0, complaint)
