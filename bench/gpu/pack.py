"""Packs all that scripts/gpu-check needs into a folder, for a machine with only NumPy and JAX."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from verdict import case_names, read_case

HERE = Path(__file__).resolve().parent
ROOT, COMPARE = HERE.parents[1], HERE.parent / "compare"
CODE = [
    *(HERE / f"{name}.py" for name in ("gpu_check", "case_check", "step_check", "children")),
    *(HERE / f"{name}.py" for name in ("trainer", "gpu_workloads")),
    *(COMPARE / f"{name}.py" for name in ("workloads", "contestants", "peer", "peer_jax")),
    ROOT / "tests/conformance/verdict.py",
]
GRAPH_SOURCES = [
    *(HERE / f"{name}.py" for name in ("gpu_workloads", "write_programs")),
    *(COMPARE / f"{name}.py" for name in ("workloads", "ops_tf", "tpu_programs")),
]
# Every machine has these, and an older copy would hide the one that the plugin needs.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|softpod)\.so")


def digest(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def copy_programs(build: Path, to: Path) -> None:
    to.mkdir()
    for name in ("softpod", "run_many", "libsoftpod.so.0"):
        subprocess.run(["strip", "-o", to / name, build / name], check=True)
    shutil.copy(to / "libsoftpod.so.0", to / "libsoftpod.so")  # Links do not always travel.
    needed = subprocess.check_output(["ldd", build / "softpod"], text=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", needed):
        if not SYSTEM_LIBRARIES.match(name):
            shutil.copy(path, to / name)


def write_steps(tf: str, cache: Path) -> Path:
    folder = cache / f"gpu-steps-{digest(GRAPH_SOURCES)}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=cache)
        env = os.environ | {"PYTHONPATH": str(COMPARE), "TF_CPP_MIN_LOG_LEVEL": "3"}
        command = [Path(shutil.which(tf) or tf).absolute(), HERE / "write_programs.py"]
        subprocess.run(command, cwd=draft, env=env, check=True)
        Path(draft).chmod(0o755)
        Path(draft).rename(folder)
    return folder


def distinct_cases(roots: list[Path]) -> dict[str, Path]:
    """By name. One that differs from an earlier root's case of its name gets its root's number."""
    cases: dict[str, Path] = {}
    seen = set()
    for number, root in enumerate(roots):
        for name in case_names(root):
            key = digest(sorted(file for file in (root / name).rglob("*") if file.is_file()))
            if (name, key) not in seen:
                seen.add((name, key))
                cases[f"{name}.{number}" if name in cases else name] = root / name
    return cases


def launches_a_cluster(softpod: Path, folder: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        dump, out = Path(scratch, "ir"), Path(scratch, "out.npz")
        args = [*read_case(folder)["args"], f"--dump-ir={dump}", "--out", out]
        subprocess.run([softpod, "run", *args], cwd=folder, capture_output=True, check=False)
        return dump.exists() and dump.stat().st_size > 0


def pack_cases(roots: list[Path], softpod: Path, to: Path) -> int:
    cases = distinct_cases(roots)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        wanted = list(pool.map(lambda f: launches_a_cluster(softpod, f), cases.values()))
    with tarfile.open(to, "w:xz", preset=1, dereference=True) as archive:
        for (name, folder), is_wanted in zip(cases.items(), wanted, strict=True):
            if is_wanted:
                archive.add(folder, name)
    return sum(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("roots", nargs="*", type=Path, metavar="CASES", help="more folders of GROUP/NAME/case.json")
    add("--build", type=Path, default=ROOT / "build", help="has softpod, run_many and the library")
    add("--tf", default=sys.executable, metavar="PYTHON", help="has TensorFlow")
    options = parser.parse_args()
    for root in options.roots:
        if not case_names(root):
            parser.error(f"{root} has no GROUP/NAME/case.json")
    build = options.build.resolve()
    folder = build / "gpu-check"
    shutil.rmtree(folder, ignore_errors=True)

    unwanted = shutil.ignore_patterns("__pycache__", "dropin", "lib")
    shutil.copytree(ROOT / "python/softpod", folder / "code/softpod", ignore=unwanted)
    for file in CODE:
        shutil.copy(file, folder / "code")
    copy_programs(build, folder / "code/softpod/lib")
    shutil.copytree(write_steps(options.tf, build / "bench-cache"), folder / "steps")
    roots = [ROOT / "tests/conformance/cases", *options.roots]
    count = pack_cases(roots, build / "softpod", folder / "cases.tar.xz")
    shutil.copy(ROOT / "scripts/gpu-check", folder)
    size = sum(file.stat().st_size for file in folder.rglob("*"))
    print(f"{folder}: {size / 2**20:.1f} MiB, with {count} cases that launch a cluster")


if __name__ == "__main__":
    main()
