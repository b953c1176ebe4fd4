"""Turn the JSON of measure.py into a Markdown table, and optionally an SVG chart."""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

from table import Cell, Result, cell_text

PEERS = {"tf": "TensorFlow", "jax": "JAX", "ort": "ONNX Runtime"}

WIDTH, MARGIN, TOP, ROW, BOTTOM = 820, 24, 92, 28, 44
PLOT_LEFT, PLOT_RIGHT, SOFTPOD_RIGHT, PEER_RIGHT = 150, 470, 615, 698
INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#59636e", "#d8dee4", "#0969da", "#bc4c00"


@dataclass(frozen=True)
class Row:
    """One figure for softpod and for each peer in its best setting. Less is better."""

    name: str
    key: str
    unit: str
    softpod: Cell
    peers: dict[str, Cell]

    @property
    def best_peer(self) -> str | None:
        timed = [name for name, cell in self.peers.items() if self.key in cell]
        return min(timed, key=lambda name: self.peers[name][self.key], default=None)

    @property
    def speedup(self) -> float | None:
        if not self.best_peer or self.key not in self.softpod:
            return None
        return float(self.peers[self.best_peer][self.key] / self.softpod[self.key])

    def text(self, cell: Cell) -> str:
        return cell_text(cell, self.key) + (f" {self.unit}" if self.key in cell else "")


def row_of(name: str, result: Result, key: str, unit: str) -> Row:
    peers = {}
    for family, title in PEERS.items():
        cells = [c for column, c in result["best"].items() if column.split("-")[0] == family]
        peers[title] = min(cells, key=lambda cell: cell.get(key, math.inf), default={})
    return Row(name, key, unit, result["best"].get("softpod", {}), peers)


def rows_of(results: dict[str, Result]) -> list[Row]:
    rows = []
    for name, result in results.items():
        rows.append(row_of(name, result, "ms", "ms"))
        if any("rss_mb" in cell for cell in result["best"].values()):
            rows.append(row_of(f"{name}, peak memory", result, "rss_mb", "MiB"))
    return rows


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1}f}\N{MULTIPLICATION SIGN}"


def markdown(rows: list[Row]) -> str:
    lines = [["workload", *PEERS.values(), "softpod", "speed-up"], ["---", *["---:"] * 5]]
    for row in rows:
        figures = map(row.text, [*row.peers.values(), row.softpod])
        lines.append([row.name, *figures, f"**{times(row.speedup)}**" if row.speedup else "-"])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def label(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


@dataclass(frozen=True)
class Axis:
    """Logarithmic, so that twice as fast and half as fast are equally far from the line at 1."""

    least: float
    most: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.least) / math.log(self.most / self.least)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)

    def draw(self, bottom: int) -> list[str]:
        parts = []
        for power in range(math.ceil(math.log2(self.least)), int(math.log2(self.most)) + 1):
            x, colour = self.x(2.0**power), GRID if power else FAINT
            tick = f"{2.0**power:g}\N{MULTIPLICATION SIGN}"
            parts.append(f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{colour}"/>')
            parts.append(label(x, bottom + 18, tick, "middle", f'fill="{FAINT}"'))
        return parts


def draw_row(row: Row, axis: Axis, top: int) -> list[str]:
    y = top + 19
    parts = [label(MARGIN, y, row.name), label(SOFTPOD_RIGHT, y, row.text(row.softpod), "end")]
    if row.best_peer:
        parts.append(label(PEER_RIGHT, y, row.text(row.peers[row.best_peer]), "end"))
        parts.append(label(PEER_RIGHT + 8, y, row.best_peer, style=f'fill="{FAINT}"'))
    if row.speedup:
        left, right = sorted([axis.x(1), axis.x(row.speedup)])
        box = f'x="{left:.1f}" y="{top + 6}" width="{right - left:.1f}" height="17"'
        parts.append(f'<rect {box} fill="{FASTER if row.speedup >= 1 else SLOWER}"/>')
        parts.append(
            f'<rect x="{right + 2:.1f}" y="{top + 6}" width="50" height="17" fill="#fff"/>'
        )
        parts.append(label(right + 6, y, times(row.speedup), style='font-weight="bold"'))
    return parts


def chart(rows: list[Row], machine: str) -> str:
    """It brings its own background, so a page's theme cannot hide the text."""
    ratios = [row.speedup for row in rows if row.speedup]
    axis, bottom = Axis(min(1, *ratios), max(2, *ratios)), TOP + ROW * len(rows)
    width, height = WIDTH, bottom + BOTTOM
    title, faint = "softpod's speed-up over the fastest peer", f'fill="{FAINT}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" fill="{INK}" font-size="13" '
        'font-family="Helvetica, Arial, sans-serif">',
        f"<title>{escape(title)}</title>",
        f'<rect x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="8" fill="#fff" '
        f'stroke="{GRID}"/>',
        label(MARGIN, 34, title, style='font-size="17" font-weight="bold"'),
        label(MARGIN, 55, f"{machine}; logarithmic scale", style=faint),
        label(SOFTPOD_RIGHT, TOP - 6, "softpod", "end", faint),
        label(PEER_RIGHT, TOP - 6, "peer", "end", faint),
        *axis.draw(bottom),
    ]
    for i, row in enumerate(rows):
        parts += draw_row(row, axis, TOP + ROW * i)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what measure.py --json wrote")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the speed-ups")
    options = parser.parse_args()
    try:
        report = json.loads(options.results.read_text())
        rows, machine = rows_of(report["workloads"]), f"{report['cpus']} CPUs"
    except (OSError, ValueError, KeyError, TypeError) as why:
        sys.exit(f"cannot read {options.results} as the JSON of measure.py: {why!r}")
    if report.get("cpu"):
        machine += f" ({report['cpu']})"
    if report.get("avx2_cap"):
        machine += ", capped to AVX2"
    print(markdown(rows), end="")
    if options.chart:
        timed = [row for row in rows if row.key == "ms"]
        if not any(row.speedup for row in timed):
            sys.exit("there is nothing to draw: no workload has times for both softpod and a peer")
        draft = options.chart.with_name(f".{options.chart.name}.tmp")
        draft.write_text(chart(timed, machine), "utf-8")
        draft.replace(options.chart)


if __name__ == "__main__":
    main()
