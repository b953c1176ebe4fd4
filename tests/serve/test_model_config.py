"""A configuration file gives models their policies and labels, and may change while they serve."""

import shutil

import pytest

from serve_support import MODELS, add_version
from serve_versions import answer, asking, changes


@pytest.fixture
def base(tmp_path):
    (tmp_path / "m").mkdir()
    return tmp_path / "m"


def configure(path, *models):
    """Each model is the inside of a `config`."""
    staged = path.with_suffix(".new")
    staged.write_text(f"model_config_list {{ {' '.join(f'config {{ {m} }}' for m in models)} }}")
    staged.rename(path)
    return f"--model_config_file={path}"


def model(name, base, policy="", **labels):
    pairs = " ".join(f'version_labels {{ key: "{k}" value: {v} }}' for k, v in labels.items())
    return f'name: "{name}" base_path: "{base}" model_version_policy {{ {policy} }} {pairs}'


def test_each_policy_chooses_its_versions_by_number(serve, base, tmp_path):
    for name, source in {"9": 1, "10": 2, "0011": 3, "12.tmp": 4, "-13": 4, "9" * 20: 4}.items():
        shutil.copytree(MODELS / "half_plus_n" / str(source), base / name)
    (base / "14").write_text("a file")
    server = serve(
        configure(
            tmp_path / "config",
            model("plain", base),
            model("two", base, "latest { num_versions: 2 }"),
            model("all", base, "all {}", old=9),
            model("some", base, "specific { versions: [9, 10, 9] }"),
        )
    )
    served = {name: list(server.states(name)) for name in ("plain", "two", "all", "some")}
    assert served == {"plain": [11], "two": [11, 10], "all": [11, 10, 9], "some": [10, 9]}
    assert [answer(server, m) for m in ("plain", "some", "all/labels/old")] == [3, 2, 1]
    unknown = server.post("/v1/models/two/labels/old:predict", {"instances": [0]})
    assert unknown.status == 400
    assert unknown.json == {"error": "Unrecognized servable version label: old"}


def test_a_label_moves_only_to_a_version_that_serves(serve, base, tmp_path):
    add_version(base, 1)
    add_version(base, 3)
    path = tmp_path / "config"
    flag = configure(path, model("m", base, "specific { versions: 1 }", stable=1))
    server = serve(flag, "--model_config_file_poll_wait_seconds=1")
    with asking(server, "m/labels/stable") as answers:
        configure(path, model("m", base, "specific { versions: [2, 3] }", stable=2))
        server.wait_for_log("the label 'stable' names version 2 of m, which does not serve")
        add_version(base, 2)
        server.wait_for_version("m", 1, "END")
    assert changes(answers) == [1, 2]


def test_a_new_config_adds_moves_and_removes_models_but_a_bad_one_changes_nothing(serve, tmp_path):
    path, first, second = tmp_path / "config", tmp_path / "first", tmp_path / "second"
    add_version(first, 1)
    add_version(second, 1, MODELS / "half_plus_n/2")
    flag = configure(path, model("m", first), model("old", first))
    server = serve(flag, "--model_config_file_poll_wait_seconds=1")
    with asking(server) as answers:
        path.write_text("")
        server.wait_for_log("keeping the models as they are.*no model_config_list")
        assert answer(server, "old") == 1
        configure(path, model("m", second), model("new", first))
        server.wait_for_version("old", 1, "END")
    assert changes(answers) == [1, 2]
    assert answer(server, "new") == 1
    assert server.post("/v1/models/old:predict", {"instances": [0]}).status == 404
