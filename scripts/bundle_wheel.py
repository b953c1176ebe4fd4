"""Makes a wheel that pip built self-contained: adds the libraries it needs, with their licences.

    python scripts/bundle_wheel.py WHEEL FOLDER

It needs requirements-wheel.txt, and Debian's records of where the libraries came from.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

COMPILED_IN = {"uthash-dev"}
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.+-]*\w")

# auditwheel moves the program beside its libraries, and leaves a launcher on PATH. Its own would
# miss a package from `pip install --user`, and pass on the signals that Python ignores.
LAUNCHER = """#!python
import importlib.util, os, signal, sys

(package,) = importlib.util.find_spec("softpod").submodule_search_locations
for number in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
os.execv(package + ".scripts/softpod", sys.argv)
"""


def run(*command: str | Path) -> str:
    # auditwheel looks for patchelf, which is installed beside it.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def package_of(bundled: Path) -> str:
    """The Debian package of a library, to whose name auditwheel has added a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", bundled.name)
    return run("dpkg-query", "--search", f"*/{name}").partition(":")[0]


def add_licences(tree: Path) -> None:
    (metadata,) = tree.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    folder.mkdir()
    for package in COMPILED_IN | set(map(package_of, tree.glob("softpod.libs/*"))):
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.exists():
            sys.exit(f"{notice} is missing, and the wheel must carry it; reinstall {package}")
        shutil.copyfile(notice, folder / f"{package}.txt")
        for text in map(Path, COMMON_LICENCE.findall(notice.read_text("utf-8"))):
            shutil.copyfile(text, folder / text.name)


def bundle(wheel: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", scratch, wheel)
        (repaired,) = scratch.iterdir()
        run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch / "tree", repaired)
        repaired.unlink()
        (tree,) = (scratch / "tree").iterdir()
        add_licences(tree)
        (launcher,) = tree.glob("*.data/scripts/softpod")
        launcher.write_text(LAUNCHER)
        # `softpod serve` finds the server beside itself, so that needs no launcher.
        launcher.with_name("softpod-serve").unlink(missing_ok=True)
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, tree)
        (packed,) = scratch.glob("*.whl")
        print(packed.replace(folder / packed.name))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    bundle(Path(sys.argv[1]), Path(sys.argv[2]))
