"""Writes SIZE/WORKLOAD.pb under the current folder, with TensorFlow. They hold no weights."""

from pathlib import Path

import tpu_programs
from gpu_workloads import SIZES

if __name__ == "__main__":
    for size, workloads in SIZES.items():
        Path(size).mkdir(exist_ok=True)
        for name, work in workloads.items():
            weights, batch = work.arrays()
            tpu_programs.training_graph(work, work.variables(weights) | batch)
            Path("model.pb").replace(f"{size}/{name}.pb")
