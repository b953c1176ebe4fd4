"""Print the results, one row for each workload."""

from typing import Any, TypedDict

COLUMNS = ["tf", "tf-xla", "tf-mirrored", "jax", "jax-devices", "ort"]

# One contestant in one setting: its `ms` and perhaps `rss_mb`, its `failure`, or `missing`.
Cell = dict[str, Any]


class Result(TypedDict):
    flops: int
    best: dict[str, Cell]  # By column.
    tried: list[Cell]


def cell_text(cell: Cell, key: str) -> str:
    if key not in cell:
        return "FAILED" if "failure" in cell else "missing" if cell else "-"
    return f"{cell[key]:.0f}" if cell[key] >= 99.95 else f"{cell[key]:#.3g}"


def row(result: Result, key: str, peak: float, with_softpod: bool) -> list[str]:
    cells, gflop = result["best"], result["flops"] / 1e9

    def share(ms: float | None) -> str:
        return f"{1e3 * gflop / ms / peak:.0%}" if ms and peak and gflop else "-"

    best = min((cells[c][key] for c in COLUMNS if key in cells.get(c, {})), default=None)
    line = [
        *(cell_text(cells.get(c, {}), key) for c in COLUMNS),
        f"{gflop:.3g}" if gflop else "-",
        share(best),
    ]
    if with_softpod:
        ours = cells["softpod"].get(key)
        line += [
            cell_text(cells["softpod"], key),
            share(ours),
            f"{best / ours:.2f}x" if best and ours else "-",
        ]
    return line


def show(results: dict[str, Result], peak: float, with_softpod: bool) -> None:
    rows = [
        [
            "ms/step",
            *COLUMNS,
            "GFLOP",
            "best/peak",
            *["softpod", "its/peak", "speed-up"] * with_softpod,
        ]
    ]
    for name, result in results.items():
        rows.append([name, *row(result, "ms", peak, with_softpod)])
        if name == "cold-start":
            rows.append(["  peak RSS, MiB", *row(result, "rss_mb", peak, with_softpod)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        print(
            label.ljust(widths[0]),
            *(cell.rjust(w + 1) for cell, w in zip(cells, widths[1:], strict=True)),
        )
