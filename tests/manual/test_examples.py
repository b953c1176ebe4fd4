"""Every code block of the manual runs and prints what the page shows, or says why it is not run."""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest

from manual_pages import PAGES, ROOT, blocks_of, name_of, prose_of, shows
from manual_reader import Reader

MARKERS = {"not run", "file", "excerpt", "exit status", "figures vary"}
PROGRESS = re.compile(r"(?m)^step \d+/\d+ .*\n")  # It appears on a slow machine.


def is_run(block):
    return block.language in ("sh", "python") and block.marker not in ("not run", "file", "excerpt")


def lacking(code, build):
    """What an example needs and this machine does not have, or None."""
    needs = {
        "mpirun": shutil.which("mpirun") and (build / "softpod-mpi.so").exists(),
        "fashion_mnist|drop_in": Path("/usr/share/datasets/fashion-mnist").exists(),
        "tensorflow|-m softpod": importlib.util.find_spec("tensorflow"),
        "tensorflow_serving": importlib.util.find_spec("tensorflow_serving"),
    }
    return next((use for use, is_met in needs.items() if not is_met and re.search(use, code)), None)


def check_example(reader, block):
    run = reader.run_python if block.language == "python" else reader.run_shell
    status, output = run(block.code)
    report = f"{block.place}\n{block.code}\nexited with {status}, and printed:\n{output}"
    assert status == (int(block.value) if block.marker == "exit status" else 0), report
    if block.output is not None:
        assert shows(block.output, PROGRESS.sub("", output), block.marker == "figures vary"), report


@pytest.mark.parametrize("page", [p for p in PAGES if any(map(is_run, blocks_of(p)))], ids=name_of)
def test_the_examples_work_as_shown(page, build, tmp_path):
    if re.search(r"SOFTPOD_SANITIZE:STRING=\w", (build / "CMakeCache.txt").read_text()):
        pytest.skip("the examples load the library into programs that have no sanitizer")
    skipped = []
    with Reader(build, tmp_path) as reader:
        for block in blocks_of(page):
            if block.marker == "file":
                (reader.checkout / block.value).write_text(block.code)
            elif is_run(block) and (need := lacking(block.code, build)):
                skipped.append(f"{block.place} ({need})")
            elif is_run(block):
                check_example(reader, block)
    if skipped:
        pytest.skip(f"the rest passed, but this machine cannot run {', '.join(skipped)}")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_is_run_or_says_why_not(page):
    indented = re.findall(r"\n\n( {4}.*)", prose_of(page))
    assert not indented, "put code between fences; see docs/testing.md"
    blocks = blocks_of(page)
    for block in blocks:
        assert block.marker in {None, *MARKERS}, block.place
        assert is_run(block) or block.value, f"{block.place} needs <!-- not run: REASON -->"
        if block.marker == "file":
            assert any(block.value in other.code for other in blocks if is_run(other)), block.place
        if block.marker == "excerpt":
            source = (ROOT / block.value).read_text()
            assert shows(f"...\n{block.code}...", source), f"{block.place} is not in {block.value}"


@pytest.mark.parametrize(
    ("expected", "output", "figures_vary", "agree"),
    [
        ("a 1\nb", "a   1\n\nb\n", False, True),
        ("a 1", "a 2", False, False),
        ("a", "a\nb", False, False),
        ("a\n...\nd", "a\nb\nc\nd", False, True),
        ("...\nb\na", "a\nb", False, False),
        ("loss 0.7...", "loss 0.78", False, True),
        ("loss 0.7...", "loss 0.87", False, False),
        ("1.5 ms host\n2 s cores", "3 us cores\n4 s host", True, True),
        ("1.5 ms host", "1.5 ms cores", True, False),
    ],
)
def test_output_is_compared(expected, output, figures_vary, agree):
    assert shows(expected, output, figures_vary) == agree
