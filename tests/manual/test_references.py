"""What the manual names exists: pages, headings, files, flags, make targets and C names."""

import functools
import re
import subprocess
import sys

import pytest

from manual_pages import PAGES, ROOT, anchors_of, blocks_of, name_of, prose_of

FOLDERS = "bench cli cmake examples include plugin python scripts server src tests".split()  # noqa: SIM905
OTHER_PAGES = [page for folder in FOLDERS for page in sorted((ROOT / folder).rglob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][\w-]*"
# Those of launchers, containers, XLA and saved_model_cli, and the ones that the server refuses.
OTHER_PROGRAMS_FLAGS = re.compile(
    r"--(bind-to|map-by|mca|mpi|kill-on-bad-exit|gpus|xla_\w+|input_exprs|input_examples|"
    r"version|ssl_config_file|use_alts_credentials|grpc_socket_path|softpod.*)"
)


@functools.cache
def sources():
    """The project's text, by path, without the manual."""
    files = [ROOT / name for name in ("Makefile", "CMakeLists.txt", "pyproject.toml")]
    for folder in FOLDERS:
        files += [
            path
            for path in (ROOT / folder).rglob("*")
            if path.suffix in (".c", ".h", ".py", ".cmake", ".mk", ".in", ".txt")
            or path.parent.name == "scripts"
        ]
    return {path: path.read_text("latin-1") for path in files if path.is_file()}


@functools.cache
def words_of_the_source():
    return {word for text in sources().values() for word in re.findall(r"\w+", text)}


@functools.cache
def flags_of(*command):
    text = subprocess.check_output([*command, "--help"], text=True, cwd=ROOT / "python")
    return {"--help", *re.findall(FLAG, text)}


def commands_of(build):
    text = subprocess.check_output([build / "softpod", "--help"], text=True)
    return re.findall(r"(?m)^  ([a-z]+) ", text)


def spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def code_of(page):
    """Each span of code in the prose, and each shell command, whether it is run or not."""
    shell = "".join(block.code for block in blocks_of(page) if block.language == "sh")
    return spans_of(page) + re.sub(r"\\\n| #.*", " ", shell).splitlines()


def is_makefile(path):
    return path.name == "Makefile" or path.suffix == ".mk"


def is_broken(target, anchor):
    return not target.exists() or bool(anchor and anchor not in anchors_of(target))


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    assert [(p, a) for p, a in links if is_broken(page.parent / (p or page.name), a)] == []


def test_every_page_is_linked_from_an_index():
    indexes = [ROOT / "README.md", ROOT / "docs/architecture.md"]
    linked = {
        (index.parent / path).resolve()
        for index in indexes
        for path in re.findall(r"\]\(([^)#]+)", prose_of(index))
    }
    assert set(PAGES[1:]) - linked == set()


def test_the_source_names_only_pages_that_exist():
    assert [
        (name_of(path), page, anchor)
        for path, text in sources().items()
        for page, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", text)
        if is_broken(ROOT / page, anchor)
    ] == []


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=name_of)
def test_commands_have_the_flags_that_are_shown(page, build):
    commands = commands_of(build)
    for code in code_of(page):
        if found := re.search(r"-m softpod((?: --\S+(?: (?!\S+\.py)[^-\s]\S*)?)*)", code):
            known = flags_of(sys.executable, "-m", "softpod")
            assert set(re.findall(FLAG, found[1])) <= known, code
        elif found := re.search(r"(?:^|[ /])softpod ([a-z]+)\b(.*)", code):
            assert found[1] in commands, code
            for flag in re.findall(FLAG, found[2]):
                assert flag in flags_of(build / "softpod", found[1]), code
        elif code.startswith("scripts/gpu-check "):
            parser = sources()[ROOT / "bench/gpu/gpu_check.py"]
            assert all(f'"{f}"' in parser for f in re.findall(FLAG, code) if f != "--help"), code


# The pages for contributors also name the flags of test programs and compilers.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.parent.name != "internals" and p.stem != "testing"], ids=name_of
)
def test_flags_in_the_prose_exist(page, build):
    known = {flag for name in commands_of(build) for flag in flags_of(build / "softpod", name)}
    named = {found[0] for span in spans_of(page) if (found := re.match(FLAG, span))}
    assert {flag for flag in named - known if not OTHER_PROGRAMS_FLAGS.fullmatch(flag)} == set()


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=name_of)
def test_make_has_the_targets_and_variables_that_are_shown(page):
    makefile = "".join(text for path, text in sources().items() if is_makefile(path))
    targets = " ".join(re.findall(r"(?m)^([a-z][\w -]*):", makefile)).split()
    for code in code_of(page):
        if code.startswith("make "):
            for word in re.sub(r"'.*?'", "", code).split()[1:]:
                name, is_variable, _ = word.partition("=")
                assert f"$({name})" in makefile if is_variable else name in targets, code


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_names_and_paths_are_in_the_source(page):
    code = "\n".join(code_of(page))
    names = set(re.findall(r"\b(?:sp|SP|SOFTPOD)_\w+\b(?!\*)", code.replace("-DSOFT", " SOFT")))
    assert names - words_of_the_source() == set()

    folders = "|".join([*FOLDERS, *(path.name for path in (ROOT / "src").iterdir())])
    paths = re.findall(rf"(?m)(?:^| )((?:{folders})/[\w./-]*)(?= |$)", code)
    paths = [p for p in paths if "NAME" not in p and not p.startswith("data/a")]
    assert [p for p in paths if not (ROOT / p).exists() and not (ROOT / "src" / p).exists()] == []
