"""Installs each kind of package outside the checkout, and trains with it: `make test-packages`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from serve_support import MODELS, Server

ROOT = Path(__file__).parents[2]
HEADER = (ROOT / "include/softpod/softpod.h").read_text()
VERSION = re.search(r'#define SP_VERSION "(.*)"', HEADER)[1]
SOURCES = (
    "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", ".gitignore",
    "cli", "cmake", "examples", "include", "plugin", "python", "server", "share", "src",
)  # fmt: skip
HANG_SECONDS = 1800

# What manylinux promises on every system. NumPy's own wheels need them too.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z))\.so.*")

TRAINING = ("run", "graph.pb", "--cores=8", "--init=init", "--fetch=loss", "--steps=60")
TRAIN_IN_PYTHON = """
import softpod
with softpod.Session("graph.pb", cores=8) as session:
    session.run(targets="init")
    for _ in range(60):
        session.run("loss")
    print(softpod.__version__, softpod.__file__, "accuracy", session.run("accuracy"))
"""
TRAIN_IN_C = r"""
#include <softpod/softpod.h>
#include <stdio.h>

static int run(sp_session *session, sp_step_spec spec, int times, sp_tensor **result) {
  sp_step *step;
  spec.struct_size = sizeof spec;
  int failed = sp_step_create(session, &spec, &step) != NULL;
  while (!failed && times--) failed = sp_step_run(step, NULL, result, NULL) != NULL;
  return failed;
}

int main(void) {
  const char *init = "init", *loss = "loss", *accuracy = "accuracy";
  sp_model *model;
  sp_session *session;
  sp_tensor *result;
  return sp_model_load("graph.pb", NULL, &model) || sp_session_create(model, NULL, &session) ||
         run(session, (sp_step_spec){.targets = &init, .target_count = 1}, 1, NULL) ||
         run(session, (sp_step_spec){.fetches = &loss, .fetch_count = 1}, 60, &result) ||
         run(session, (sp_step_spec){.fetches = &accuracy, .fetch_count = 1}, 1, &result) ||
         sp_tensor_cast(result, SP_F32, &result) ||
         printf("accuracy %f\n", *(const float *)sp_tensor_data(result)) < 0;
}
"""
CMAKE_PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(softpod {VERSION} REQUIRED)
add_executable(train train.c)
target_link_libraries(train softpod::softpod)
"""


def attempt(*command, cwd=None, **variables):
    """Runs it with nothing in the environment that could lead back to the checkout."""
    leads_back = ("PYTHONPATH", "LD_LIBRARY_PATH", "SOFTPOD_LIBRARY_DIR", "SOFTPOD_MPI_MODULE")
    env = {name: value for name, value in os.environ.items() if name not in leads_back}
    env |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True,
        timeout=HANG_SECONDS,
    )  # fmt: skip


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_learned(printed):
    assert float(printed.rpartition("accuracy ")[2]) > 0.6  # Chance is 0.1.


def assert_program_trains(*program):
    assert_learned(run(*program, *TRAINING, "--final=accuracy"))


def assert_program_serves(folder):
    with Server(folder, MODELS / "half_plus_n/2") as server:
        assert server.predict("half_plus_n", instances=[1, 4]) == {"predictions": [2.5, 4]}


def assert_package_trains(python, home, **variables):
    printed = run(python, "-c", TRAIN_IN_PYTHON, **variables)
    assert printed.startswith(f"{VERSION} {home}/")
    assert_learned(printed)


def assert_drop_in_trains(python, **variables):
    shutil.copy(ROOT / "examples/drop_in/fit.py", ".")
    assert_learned(run(python, "-m", "softpod", "fit.py", "--epochs=1", "--steps=50", **variables))


def assert_pytest_finds_the_plugin(python, **variables):
    assert "--softpod-cores" in run(python, "-m", "pytest", "--help", **variables)


def assert_pod_trains(program):
    if not shutil.which("mpirun"):
        pytest.skip("MPI is not installed")
    flags = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "2")
    assert_program_trains("mpirun", *flags, program)


def assert_has_man_page_and_completion(prefix):
    shared = [path.relative_to(ROOT) for path in ROOT.glob("share/**/*") if path.is_file()]
    assert len(shared) >= 4
    for path in shared:
        assert (prefix / path).read_bytes() == (ROOT / path).read_bytes()


def environment_with(wheel, folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", wheel)
    return folder


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/fashion_mnist/graph.pb", tmp_path)
    monkeypatch.chdir(tmp_path)


# ---- pip ----


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a repository that holds the working tree, whether or not that is committed."""
    folder = tmp_path_factory.mktemp("repository")
    git = ("git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}")
    run("git", "init", folder)
    run(*git, "add", "--", *SOURCES, cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Test")
    return f"git+file://{folder}"


@pytest.fixture(scope="module")
def built_by_pip(repository, tmp_path_factory):
    """What `pip install git+file://...` builds and installs. It is kept, to compile only once."""
    folder = tmp_path_factory.mktemp("pip")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    (wheel,) = folder.iterdir()
    return wheel


def test_pip_installs_from_git(built_by_pip, tmp_path):
    home = environment_with(built_by_pip, tmp_path / "venv")
    assert_program_trains(home / "bin/softpod")
    assert_program_serves(home / "bin")
    assert_package_trains(home / "bin/python", home)


def test_pip_says_which_packages_the_build_lacks(repository, tmp_path):
    pip = (sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir")
    done = attempt(*pip, repository, PKG_CONFIG_LIBDIR=tmp_path)
    assert done.returncode
    assert "libprotobuf-c" in done.stderr.partition("apt-get install")[0]
    script = (ROOT / "scripts/install-packages").read_text()
    needed = re.search(r"build\) echo (.*?);;", script, re.DOTALL)[1].replace("\\", "").split()
    assert set(needed) <= set(done.stderr.partition("apt-get install")[2].split())


# ---- The wheel ----


@pytest.fixture(scope="module")
def wheel(built_by_pip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, ROOT / "scripts/bundle_wheel.py", built_by_pip, folder)
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def wheel_home(wheel, tmp_path_factory):
    return environment_with(wheel, tmp_path_factory.mktemp("venv"))


def test_the_wheel_trains_with_numpy_alone(wheel, wheel_home):
    assert wheel.name.startswith(f"softpod-{VERSION}-py3-none-manylinux")
    installed = {path.name.partition("-")[0] for path in wheel_home.rglob("*.dist-info")}
    assert installed == {"numpy", "softpod"}
    assert_program_trains(wheel_home / "bin/softpod")
    assert_program_serves(wheel_home / "bin")
    assert_has_man_page_and_completion(wheel_home)
    assert_package_trains(wheel_home / "bin/python", wheel_home)


def test_the_wheels_program_runs_from_any_folder_of_packages(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "elsewhere", wheel)
    assert VERSION in run("elsewhere/bin/softpod", "--version", PYTHONPATH=tmp_path / "elsewhere")


def test_the_wheel_needs_only_the_c_runtime_of_the_system(wheel_home):
    files = [
        path for path in wheel_home.glob("lib/*/site-packages/softpod*/**/*") if path.is_file()
    ]
    binaries = {path.name: path for path in files if path.read_bytes().startswith(b"\x7fELF")}
    for name in ("softpod", "softpod-serve", "libsoftpod.so", "libsoftpod_tensorflow.so"):
        found = re.findall(r"(\S+) => (\S+)", run("ldd", binaries[name]))
        assert len(found) > 5
        for library, path in found:
            assert Path(path).is_relative_to(wheel_home) or SYSTEM_LIBRARIES.fullmatch(library)
    assert not [name for name in binaries if "mpi" in name]


def test_the_wheel_has_a_licence_for_all_that_it_bundles(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    licences = " ".join(name for name in names if "/licenses/" in name)
    libraries = re.findall(r"softpod\.libs/(lib[a-z]+)", " ".join(names))
    assert len(libraries) > 5
    for name in [*libraries, "LICENSE", "uthash"]:
        assert name.replace("libcrypto", "libssl") in licences


def test_the_wheel_gives_tensorflow_a_tpu(wheel_home):
    python, tensorflow = wheel_home / "bin/python", sysconfig.get_path("purelib")
    assert_drop_in_trains(python, PYTHONPATH=tensorflow)
    assert_pytest_finds_the_plugin(python, PYTHONPATH=tensorflow)


# ---- The .deb ----


@pytest.fixture(scope="module")
def deb(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", request.config.getoption("--build").resolve() / "CPackConfig.cmake",
        "-B", folder)  # fmt: skip
    (deb,) = folder.glob(f"softpod_{VERSION}_*.deb")
    return deb


@pytest.fixture(scope="module")
def deb_home(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", deb, folder)
    return folder / "usr"


def test_the_deb_depends_on_the_libraries_that_it_loads_but_not_on_mpi(deb, deb_home):
    depends = re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", deb, "Depends"))
    needed = re.findall(r"NEEDED +(lib\S+)", run("objdump", "-p", *(deb_home / "bin").iterdir()))
    assert "libmicrohttpd" in " ".join(needed)
    for library in needed:
        owners = re.findall(r"^[^:]+", run("dpkg-query", "--search", f"*/{library}"), re.MULTILINE)
        assert set(owners) & set(depends), library
    assert "python3-numpy" in depends
    assert not [name for name in depends if "mpi" in name or name.endswith("-dev")]


def test_the_deb_trains(deb_home):
    packages = deb_home / "lib/python3/dist-packages"
    assert_program_trains(deb_home / "bin/softpod")
    assert_program_serves(deb_home / "bin")
    assert_has_man_page_and_completion(deb_home)
    assert (deb_home / "share/zsh/vendor-completions/_softpod").is_file()
    assert_package_trains(sys.executable, deb_home, PYTHONPATH=packages)
    assert_drop_in_trains(sys.executable, PYTHONPATH=packages)
    assert_pytest_finds_the_plugin(sys.executable, PYTHONPATH=packages)


def test_the_deb_runs_a_pod(deb_home):
    assert_pod_trains(deb_home / "bin/softpod")


# ---- cmake --install ----


@pytest.fixture(scope="module")
def prefix(request, tmp_path_factory):
    """An installed tree, which has been moved since."""
    folder = tmp_path_factory.mktemp("prefix")
    build = request.config.getoption("--build").resolve()
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_an_installed_tree_trains(prefix):
    assert_program_trains(prefix / "bin/softpod")
    assert_program_serves(prefix / "bin")
    assert_has_man_page_and_completion(prefix)
    assert_package_trains(sys.executable, prefix, PYTHONPATH=prefix / "lib/python3/dist-packages")


def test_an_installed_program_finds_the_mpi_module(prefix):
    assert_pod_trains(prefix / "bin/softpod")


def test_pkg_config_finds_the_library(prefix):
    (description,) = prefix.rglob("softpod.pc")
    Path("train.c").write_text(TRAIN_IN_C)
    query = ("pkg-config", "--cflags", "--libs", f"softpod = {VERSION}")
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=description.parent))
    run("cc", "train.c", *flags, "-o", "train")
    assert_learned(run("./train", LD_LIBRARY_PATH=description.parents[1]))


def test_find_package_finds_the_library(prefix):
    Path("train.c").write_text(TRAIN_IN_C)
    Path("CMakeLists.txt").write_text(CMAKE_PROJECT)
    run("cmake", "-S", ".", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert_learned(run("out/train"))
