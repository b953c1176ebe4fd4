"""`python -m softpod`, `install` and the pytest plugin, with no real TensorFlow."""

import os
import signal
import subprocess
import sys
import textwrap
import zipfile

import pytest

import softpod
from softpod.dropin.options import checked_options

REPORT = """
    import sys
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sys.modules["__main__"].__dict__ is globals(), type(__builtins__))
"""
OPTIONS = "import softpod.dropin; print(softpod.dropin._installed)"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))

    return write


@pytest.fixture
def python(tmp_path):
    def python(*args):
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, *args]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        return done.returncode, done.stdout, done.stderr

    return python


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (REPORT, 0),
        ("import sys; sys.exit(7)", 7),
        ("import sys; sys.exit('a message')", 1),
        ("def f(): raise KeyError(3)\ntry: f()\nexcept KeyError as e: raise OSError from e", 1),
        ("def broken(:", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("import sys; sys.excepthook = lambda k, e, t: print(t.tb_lineno); 1 / 0", 1),
        ("import atexit, pickle\nclass A: pass\natexit.register(lambda: pickle.dumps(A()))", 0),
    ],
    ids=["globals", "status", "message", "traceback", "syntax", "interrupt", "hook", "pickle"],
)
def test_a_script_behaves_as_under_python(python, write, source, status):
    write("folder/script.py", source)
    command = ["folder/script.py", "--cores", "x", "-m", "--", "-h"]
    expected = python(*command)
    assert expected[0] == status
    assert python("-m", "softpod", *command) == expected


@pytest.mark.parametrize(
    "command", [["-m", "package.module", "-h"], ["-m", "package"], ["package"], ["app.zip", "a"]]
)
def test_modules_folders_and_archives_behave_as_under_python(python, write, tmp_path, command):
    write("package/__init__.py", "")
    write("package/__main__.py", REPORT)
    write("package/module.py", REPORT)
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.write(tmp_path / "package/__main__.py", "__main__.py")
    expected = python(*command)
    assert expected[0] == 0
    assert python("-m", "softpod", *command) == expected


def test_a_spawned_process_finds_the_scripts_functions_and_has_the_tpu(python, write):
    write(
        "script.py",
        """
        import multiprocessing
        import softpod.dropin

        def cores():
            return softpod.dropin._installed.cores

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(cores))
        """,
    )
    assert python("-m", "softpod", "--cores", "3", "script.py") == (0, "3\n", "")


def test_the_options_reach_the_installation(python, write, tmp_path):
    write("script.py", OPTIONS)
    options = ["--cores", "4", "--threads=3", "--precision", "tpu", "--map-path", "gs://b=data"]
    _, out, _ = python("-m", "softpod", *options, "script.py")
    assert f"cores=4, threads=3, precision='tpu', map_paths={{'gs://b': '{tmp_path}/data'}}" in out


def test_without_a_script_it_prints_help_and_fails_as_the_command_does(python):
    status, _, error = python("-m", "softpod")
    assert status == 2
    assert "--map-path URL=DIR" in error


def test_it_prints_the_version(python):
    assert python("-m", "softpod", "--version") == (0, f"softpod {softpod.__version__}\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "can't open file 'missing.py'"),
        (["--cores", "0", "x.py"], "cores must be"),
        (["--threads", "-1", "x.py"], "threads must be"),
        (["--map-path", "gs://b", "x.py"], "expected URL=DIR"),
        (["--engine", "gpu", "x.py"], "reference"),
        (["-m"], "needs the name of a module"),
    ],
)
def test_a_bad_command_is_explained(python, arguments, message):
    status, _, error = python("-m", "softpod", *arguments)
    assert status == 2
    assert message in error
    assert "Traceback" not in error


def test_installing_waits_for_the_script_to_import_tensorflow(python, write):
    write("tensorflow/__init__.py", "import os; print(os.environ['SETTING'])")
    write("script.py", "import os; os.environ['SETTING'] = 'set in time'; import tensorflow")
    assert python("-m", "softpod", "script.py")[1] == "set in time\n"


@pytest.mark.parametrize("order", ["install(); import tensorflow", "import tensorflow; install()"])
@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("2.18.1", "does not support TensorFlow 2.18.1"),
        ("2.22.0-rc0", "does not support TensorFlow 2.22.0-rc0"),
        ("2.20.0", "does not know the layout of TensorFlow 2.20.0"),
    ],
)
def test_an_unknown_tensorflow_is_refused(python, write, order, version, message):
    write("tensorflow/__init__.py", f"__version__ = '{version}'")
    status, _, error = python("-c", f"from softpod import install; {order}")
    assert status == 1
    assert f"UnknownLayoutError: softpod {message}" in error
    assert "install TensorFlow 2.19, 2.20 or 2.21" in error


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ([], "None"),
        (["--softpod"], "cores=8"),
        (["--softpod-cores", "2"], "cores=2"),
        (["--softpod-engine", "reference"], "engine='reference'"),
        (["--softpod-threads=3", "--softpod-precision=tpu"], "threads=3, precision='tpu'"),
        (["--softpod-map-path=gs://b=/data"], "map_paths={'gs://b': '/data'}"),
        (["--softpod-check-numerics"], "check_numerics=True"),
    ],
)
def test_the_pytest_plugin_installs_before_conftest_and_only_if_asked(python, write, options, seen):
    write("conftest.py", OPTIONS)
    write("test_nothing.py", "def test_nothing(): pass")
    status, out, _ = python("-m", "pytest", "-qs", "-p", "softpod.pytest_plugin", *options)
    assert status == 0
    assert seen in out.splitlines()[0]


def test_an_engines_paths_survive_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def settled(engine):
        return checked_options(8, None, "float32", None, engine=engine).engine

    assert settled("pjrt:plugin.so,cache=c") == f"pjrt:{tmp_path}/plugin.so,cache={tmp_path}/c"
    assert settled("cuda,cache=off,devices=2") == "cuda,cache=off,devices=2"
