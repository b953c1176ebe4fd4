"""The manual's Markdown, as code blocks and prose. docs/testing.md explains the markers."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
BLOCK = re.compile(
    r"(?ms)(?:^<!-- (?P<marker>[a-z ]+)(?:: (?P<value>[^\n]+))? -->\n)?"
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
)
FIGURE = r"[\d.]+(?: [num]?s\b| [MGT]?(?:FLOP|B)/s)?"


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    code: str
    marker: str | None
    value: str | None
    output: str | None  # The text block that follows it directly.


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(f"{name_of(page)}:{len(text[: found.start()].splitlines()) + 1}", **found.groupdict())
        for found in BLOCK.finditer(text)
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def _lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def shows(expected, output, figures_vary=False):
    """Whether `expected` is `output`, but for spacing and what "..." stands for.

    Where figures vary, so does the order of rows that are sorted by them.
    """
    got = _lines(output)
    if figures_vary:
        forms = {re.sub(FIGURE, "0", line) for line in got}
        return all(re.sub(FIGURE, "0", line) in forms for line in _lines(expected) if line != "...")
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _lines(expected)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in got)) is not None
