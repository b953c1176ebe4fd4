"""What a model may read: --allow-read, and the names and links among its own files."""

import shutil
from pathlib import Path

import pytest

from cli_support import FLOAT, files_in, graph, node, placeholder

DATA = Path(__file__).parents[1] / "data"
COUNTER = DATA / "saving/single.meta"
VARIABLE = node("step", "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name='s: "step"')


@pytest.fixture
def model(tmp_path):
    """A SavedModel with variables, and an asset that its init op reads."""
    (tmp_path / "private").mkdir()
    (tmp_path / "private/words.txt").write_text("secret\n")
    return Path(shutil.copytree(DATA / "models/tf2", tmp_path / "model"))


def start(softpod, *flags, status=0):
    return softpod("run", "model", "--make-up=bias,x", *flags, status=status).stderr


def test_allow_read_confines_a_graph(softpod, tmp_path):
    for folder in ("data", "private"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").write_text(folder)
    (tmp_path / "data/link").symlink_to("../private/file")
    run = [*graph(tmp_path, placeholder("path", "S"), node("y", "ReadFile", "path")), "--fetch=y"]
    assert softpod(*run, "--feed=path=private/file").stdout == 'y "private"\n'
    assert softpod(*run, "--feed=path=data/file", "--allow-read=data").stdout == 'y "data"\n'
    for path in ("private/file", "data/../private/file", "data/link", "graph.pbtxt"):
        errors = softpod(*run, f"--feed=path={path}", "--allow-read=data", status=1).stderr
        assert "PERMISSION_DENIED" in errors and "--allow-read" in errors


def test_a_confined_run_still_restores_and_saves(softpod, tmp_path):
    run = ["run", DATA / "saving/sharded.meta", "--allow-read=none", "--target=train"]
    softpod(*run, "--init=init", "--save=out/m")
    assert softpod(*run, "--restore=out/m", "--save=out/n", "--final=step").stdout == "step 2.0\n"
    assert softpod(*run, "--restore=out", "--final=step").stdout == "step 3.0\n"


@pytest.mark.parametrize("url", ["gs://b/run", "gs://c", "s3://run", "file://{}/store/run"])
def test_restoring_a_folder_by_its_url_allows_that_folder_alone(softpod, tmp_path, url):
    softpod("run", COUNTER, "--init=init", "--target=train", "--save=store/run/m")
    (tmp_path / "store/private").write_text("secret")
    reader = graph(tmp_path, placeholder("path", "S"), node("y", "ReadFile", "path"), VARIABLE)
    flags = ["--map-path=gs://b=store", "--map-path=gs://c/=store/run", "--map-path=s3://=store"]
    run = [*reader, *flags, "--fetch=y", "--allow-read=none", f"--restore={url.format(tmp_path)}"]
    softpod(*run, "--feed=path=store/run/checkpoint")
    assert "PERMISSION_DENIED" in softpod(*run, "--feed=path=store/private", status=1).stderr


@pytest.mark.parametrize("prefix", ["out/m", "gs://b/m"])
def test_a_confined_run_restores_a_prefix_that_a_folder_shares(softpod, tmp_path, prefix):
    run = ["run", COUNTER, "--allow-read=none", "--map-path=gs://b=out"]
    softpod(*run, "--init=init", "--target=train", "--save=out/m")
    (tmp_path / "out/m").mkdir()
    assert softpod(*run, f"--restore={prefix}", "--fetch=step").stdout == "step 1.0\n"


def test_a_link_out_of_a_model_is_not_copied_nor_read_when_confined(softpod, tmp_path, model):
    (model / "assets/words.txt").unlink()
    (model / "assets/words.txt").symlink_to("../../private/words.txt")
    start(softpod)
    assert "PERMISSION_DENIED" in start(softpod, "--allow-read=model", status=1)
    assert "PERMISSION_DENIED" in softpod("convert", "model", "--out=cpu", status=1).stderr
    assert files_in(tmp_path) == ["model", "private"]
    softpod("convert", "model", "--out=cpu", "--allow-read=private")
    assert (tmp_path / "cpu/assets/words.txt").read_text() == "secret\n"


@pytest.mark.parametrize("name", ["variables/extra", "assets.extra", "keras_metadata.pb"])
def test_nothing_else_is_copied_from_outside(softpod, tmp_path, model, name):
    (model / name).symlink_to(tmp_path / ("private/words.txt" if "." in name[-3:] else "private"))
    assert "PERMISSION_DENIED" in softpod("convert", "model", "--out=cpu", status=1).stderr


@pytest.mark.parametrize("layout", ["cache of blobs", "tree of links"])
def test_a_model_made_of_links_has_its_files_where_its_graph_is(softpod, tmp_path, model, layout):
    for number, file in enumerate([path for path in model.rglob("*") if path.is_file()]):
        name = str(number) if layout == "cache of blobs" else file.relative_to(model)
        (real := tmp_path / "store" / name).parent.mkdir(parents=True, exist_ok=True)
        file.rename(real)
        file.symlink_to(real)
    start(softpod, "--allow-read=none")
    softpod("convert", "model", "--out=cpu")
    assert not (tmp_path / "cpu/assets/words.txt").is_symlink()


@pytest.mark.parametrize("command", ["run", "check", "convert --out=cpu", "inspect"])
@pytest.mark.parametrize("name", [b"../../a.b", b"/etc/word"])
def test_an_asset_cannot_name_a_file_outside(softpod, model, command, name):
    graph_file = model / "saved_model.pb"
    graph_file.write_bytes(graph_file.read_bytes().replace(b"words.txt", name))
    done = softpod(*command.split(), "model", status=1)
    assert "outside the model's assets folder" in done.stdout + done.stderr


@pytest.mark.parametrize("command", ["run --fetch=step", "convert --out=cpu"])
def test_a_checkpoint_file_cannot_name_one_outside(softpod, tmp_path, command):
    for folder in ("other", "mine/below"):
        (tmp_path / folder).mkdir(parents=True)
        for file in DATA.glob("saving/two_steps.*"):
            shutil.copy(file, tmp_path / folder)

    def restore(name, status):
        (tmp_path / "mine/checkpoint").write_text(f'model_checkpoint_path: "{name}"')
        shutil.rmtree(tmp_path / "cpu", ignore_errors=True)
        return softpod(*command.split(), COUNTER, "--restore=mine", status=status).stderr

    for name in ("../other/two_steps", "below/../../other/two_steps", tmp_path / "other/two_steps"):
        assert "outside its folder" in restore(name, status=1)
    (tmp_path / "mine/two_steps.index").write_text("Only its name is the same.")
    for name in ("below/two_steps", tmp_path / "mine/below/two_steps"):
        restore(name, status=0)


def test_a_graph_writes_no_hidden_file_beside_its_checkpoint(softpod, tmp_path):
    write = [
        *graph(tmp_path, placeholder("path", "S"), node("y", "WriteFile", "path", "path")),
        "--target=y",
    ]
    for path in (".bashrc", ".git/config"):
        assert "hidden" in softpod(*write, f"--feed=path={path}", "--save=m", status=1).stderr
    assert files_in(tmp_path) == ["graph.pbtxt"]
    softpod(*write, "--feed=path=.logs/a", "--allow-write=.logs")
    assert files_in(tmp_path / ".logs") == ["a"]
