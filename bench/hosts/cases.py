"""What the benchmark of hosts runs. The models are those of bench/compare."""

from dataclasses import replace

from workloads import WORKLOADS, Workload

# (workload, batch) -> steps, which are a little under a second's work for one CPU.
MODELS = {
    ("train-cnn", 16): 80,
    ("train-cnn", 64): 24,
    ("train-cnn", 256): 8,
    ("train-mlp", 128): 40,
    ("train-mlp", 2048): 8,
    ("train-transformer", 8): 8,
}
RIVAL = ("train-cnn", 64)

# Chains of all-reduces, each of which needs the last: name -> (sums, float32 elements, steps).
CHAINS = {"launch": (0, 1, 1000), "small": (64, 1, 100), "large": (8, 1 << 20, 12)}


def workload(name: str, batch: int) -> Workload:
    return replace(WORKLOADS[name], x=(batch, *WORKLOADS[name].x[1:]))
