"""The peers, and the settings that each one tries. A column shows its fastest setting."""

from collections.abc import Iterator

from workloads import Workload

MODULES = {"tf": ["tensorflow"], "jax": ["jax"], "ort": ["onnxruntime", "onnx"]}

ONEDNN, EIGEN = {"TF_ENABLE_ONEDNN_OPTS": "1"}, {"TF_ENABLE_ONEDNN_OPTS": "0"}
# Stop glibc from giving large tensors back to the kernel after every step.
MALLOC = ("mmap_max=0", "trim_threshold=4294967296", "arena_max=1")
KEEP = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in MALLOC)}
AVX2_CAP = {
    "SOFTPOD_MAX_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

# A column, the setting's name, the peer's mode and its environment.
Setting = tuple[str, str, str, dict[str, str]]


def settings(work: Workload, cold: bool, capped: bool) -> list[Setting]:
    """ONNX Runtime has no switch for the instruction set, so a capped run leaves it out."""
    return [each for each in all_settings(work, cold) if not (capped and each[0] == "ort")]


def all_settings(work: Workload, cold: bool) -> Iterator[Setting]:
    if cold:
        yield from [
            (c, "default", "xla" if c == "tf-xla" else "plain", {})
            for c in ("tf", "tf-xla", "jax", "ort")
        ]
        return
    if work.kind == "input":
        yield "tf", "default", "plain", {}
        return
    tiny = work.most_steps > 1000
    mode, memory = "frozen" if work.kind == "serve" else "plain", {} if tiny else KEEP
    yield "tf", "oneDNN", mode, ONEDNN | memory
    yield "tf", "Eigen", mode, EIGEN | memory
    yield "tf-xla", "default", "xla", {}
    yield "jax", "asynchronous", "plain", memory
    if tiny:
        yield "jax", "synchronous", "plain", {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}
    if work.kind == "serve":
        yield "ort", "default", "plain", {}
    else:
        yield (
            "tf-mirrored",
            "Eigen" if tiny else "oneDNN",
            "mirrored",
            EIGEN if tiny else ONEDNN | memory,
        )
        yield "jax-devices", "default", "devices", memory
