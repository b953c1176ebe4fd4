"""usage: op_coverage.py SOFTPOD

Writes docs/ops.md from what `SOFTPOD ops` lists. `make ops-page` builds softpod and runs this.
"""

import subprocess
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
PAGE = SCRIPTS.parent / "docs/ops.md"

GROUPS = {
    "replicate": "the boundaries of a cluster",
    "partition": "model parallelism",
    "system": "starting and stopping the system",
    "serving": "choosing a core, and batching",
    "iterator": "input for several devices",
    "collective": "exchanges between replicas",
    "feed": "infeed and outfeed",
    "outside": "outside compilation",
    "dynamic": "dynamic shapes",
    "topk": "top-k",
}
LEFT_OUT = {
    "launch": "TensorFlow's own TPU rewrite makes these. Export the graph from before it.",
    "dtensor": "Use TPUStrategy, with `experimental_spmd_xla_partitioning` for model parallelism.",
    "embedding": "There is no TPUEmbedding engine. Use `TPUEmbeddingV0` or ordinary variables.",
    "sparsecore": "There is no SparseCore. Use ordinary embedding variables.",
}


def read_list(name: str) -> list[list[str]]:
    lines = (SCRIPTS / "op_lists" / name).read_text().splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


def xla_ops() -> set[str]:
    return {name for (name,) in read_list("xla.txt")}


def tpu_ops(*groups: str) -> set[str]:
    return {name for name, group in read_list("tpu.txt") if group in groups}


def supported_ops(softpod: Path) -> set[str]:
    return set(subprocess.check_output([softpod, "ops"], text=True).split())


def counted_ops(supported: set[str]) -> set[str]:
    """The ops that the page's coverage figures count."""
    return supported & (xla_ops() | tpu_ops(*GROUPS))


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def paragraph(names: set[str]) -> str:
    return textwrap.fill(listed(names) or "None.", 100)


def group_row(group: str, supported: set[str]) -> str:
    ops = tpu_ops(group)
    count = f"{len(ops & supported)} of {len(ops)}"
    return f"| {group} | {GROUPS[group]} | {count} | {listed(ops - supported)} |"


def page(supported: set[str]) -> str:
    xla, tpu = xla_ops(), tpu_ops(*GROUPS)
    lines = [
        "# Supported ops",
        "",
        "`make ops-page` generates this page from the table that `softpod ops` prints.",
        "",
        f"softpod runs {len(supported)} TensorFlow ops. They include **{len(supported & xla)} of "
        f"the {len(xla)}** that XLA compiles in",
        f"TensorFlow 2.19, and {len(supported & tpu)} of the {len(tpu)} TPU ops outside the "
        "groups that are left out on purpose.",
        "Before a run starts, one error lists every missing op that it could reach.",
        "",
        "## XLA ops that are missing",
        "",
        paragraph(xla - supported),
        "",
        "## TPU ops",
        "",
        "Only TensorFlow's own rewrites make an op whose name begins with an underscore.",
        "",
        "| group | for | supported | missing |",
        "| --- | --- | --- | --- |",
        *(group_row(group, supported) for group in GROUPS),
        "",
        "## TPU ops that are left out on purpose",
        "",
        "| group | ops | what to do |",
        "| --- | --- | --- |",
        *(f"| {group} | {len(tpu_ops(group))} | {advice} |" for group, advice in LEFT_OUT.items()),
        "",
        "## Every supported op",
        "",
        paragraph(supported),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    PAGE.write_text(page(supported_ops(Path(sys.argv[1]).resolve())))
