"""Prints src/convert/cpu_lacks.inc: the ops that stock TensorFlow cannot run on a CPU."""

import re
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import kernels

ROOT = Path(__file__).resolve().parents[1]
REWRITTEN_BEFORE_RUNNING = {"AccumulateNV2"}
GROUPS_THAT_NEED_NO_TPU = {"iterator"}


def main() -> None:
    ops = re.findall(r'^\{"(\w+)"', (ROOT / "src/graph/signatures.inc").read_text(), re.MULTILINE)
    registered = kernels.get_all_registered_kernels().kernel
    on_cpu = {kernel.op for kernel in registered if kernel.device_type in ("CPU", "DEFAULT")}
    lines = (ROOT / "scripts/op_lists/tpu.txt").read_text().splitlines()
    groups = dict(line.split() for line in lines if not line.startswith("#"))
    for_tpu = {op for op, group in groups.items() if group not in GROUPS_THAT_NEED_NO_TPU}
    print(f"// Written by scripts/cpu_lacks.py from TensorFlow {tf.__version__}'s kernel registry.")
    for op in sorted((set(ops) - on_cpu - REWRITTEN_BEFORE_RUNNING) | for_tpu):
        print(f'{{"{op}", {"true" if op in for_tpu else "false"}}},')


if __name__ == "__main__":
    main()
