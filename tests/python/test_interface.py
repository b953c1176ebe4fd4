"""What the package's calls have in common."""

import inspect
import re
import subprocess
import threading

import pytest

import softpod
from cli_support import COUNTER, files_in
from python_support import ENDLESS, TESTS


@pytest.fixture
def cancelled():
    cancellation = softpod.Cancellation()
    cancellation.cancel()
    return cancellation


def test_every_public_name_has_a_docstring():
    public = {name: getattr(softpod, name) for name in softpod.__all__}
    for name, value in list(public.items()):
        for member, inner in vars(value).items() if inspect.isclass(value) else ():
            if member[0] != "_" and (inspect.isfunction(inner) or isinstance(inner, property)):
                public[f"{name}.{member}"] = inner
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_every_status_code_has_an_exception():
    header = (TESTS.parent / "include/softpod/softpod.h").read_text()
    codes = re.findall(r"SP_(\w+) = (\d+)", header.split("enum sp_code")[1].split("}")[0])
    wanted = {f"{name.title().replace('_', '')}Error": int(code) for name, code in codes[1:]}
    assert {kind.__name__: kind.code for kind in softpod.Error.__subclasses__()} == wanted


def test_the_supported_ops_are_the_commands(build):
    listed = subprocess.run([build / "softpod", "ops"], capture_output=True, text=True).stdout
    assert "TPUOrdinalSelector" in softpod.supported_ops()
    assert softpod.supported_ops() == listed.split()


@pytest.mark.parametrize("options", [{"cores": 0}, {"threads": 1025}, {"precision": "half"}])
def test_install_and_session_refuse_the_same_options(write_graph, options):
    with pytest.raises(softpod.InvalidArgumentError):
        softpod.Session(write_graph(COUNTER), **options)
    with pytest.raises(softpod.InvalidArgumentError):
        softpod.install(**options)


def test_a_cancelled_save_or_restore_changes_nothing(start, tmp_path, cancelled):
    session, prefix = start(COUNTER, writable_folders=tmp_path), tmp_path / "saved/model"
    session.run(targets="reset")
    session.save(prefix)
    files = files_in(prefix.parent)
    session.run(targets="add")
    with pytest.raises(softpod.CancelledError):
        session.save(prefix, cancellation=cancelled)
    with pytest.raises(softpod.CancelledError):
        session.restore(prefix, cancellation=cancelled)
    assert (session.run("value"), files_in(prefix.parent)) == (1, files)
    session.restore(prefix)
    assert session.run("value") == 0


def test_an_endless_init_op_can_be_cancelled(tmp_path):
    init = 'key: "saved_model_main_op" value { node_list { value: "loop" } }'
    (tmp_path / "saved_model.pbtxt").write_text(
        f'meta_graphs {{ meta_info_def {{ tags: "serve" }} graph_def {{ {ENDLESS} }} '
        f"collection_def {{ {init} }} }}"
    )
    cancellation = softpod.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with pytest.raises(softpod.CancelledError):
        softpod.Session(tmp_path, cancellation=cancellation)


def test_a_cancelled_conversion_leaves_nothing(write_graph, tmp_path):
    model, cancellation = softpod.Model(write_graph(ENDLESS)), softpod.Cancellation()
    threading.Timer(0.05, cancellation.cancel).start()
    with pytest.raises(softpod.CancelledError):
        model.convert(tmp_path / "frozen.pb", inits="loop", outputs="y", cancellation=cancellation)
    assert files_in(tmp_path) == ["graph0.pbtxt"]
