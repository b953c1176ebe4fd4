"""Models, signatures, steps, checkpoints and profiles."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import softpod
from cli_support import COUNTER, FASHION_CNN, FLOAT, ON_TPU, load, node, placeholder
from python_support import CASES, TESTS, echo, run_script
from softpod._native import library_path

TF1 = TESTS / "data/models/tf1"
TF2 = TESTS / "data/models/tf2"  # y = 3 x + bias
SAVED_COUNTER = TESTS / "data/saving/counter"  # Adds x to a total that starts as [1, 2].
ARITHMETIC = (
    placeholder("a"),
    placeholder("b"),
    node("difference", "Sub", "a", "b", T=FLOAT),
    node("product", "Mul", "a", "b", T=FLOAT),
)


def test_signatures_have_dtypes_and_shapes():
    with softpod.Model(TF2) as model:
        (name,) = model.signatures
    signature = model.signatures[name]
    assert name == "serving_default"
    assert signature.inputs["x"] == softpod.TensorSpec("serving_default_x:0", np.float32, ())
    assert {key: spec.dtype for key, spec in signature.outputs.items()} == {
        "words": object,
        "y": np.float32,
    }
    assert softpod.Model(TF1).signatures["predict"].inputs["x"].shape is None
    (images,) = softpod.Model(FASHION_CNN / "model").signatures[name].inputs.values()
    assert images.shape == (None, 28, 28, 1)


def test_each_argument_of_an_mlir_function_has_its_own_type(tmp_path):
    arguments = ", ".join(f"%a{i}: tensor<?x{i}xi32>" for i in range(12))
    path = tmp_path / "main.mlir"
    path.write_text(
        f"func.func @main({arguments}) -> tensor<?x5xi32> {{ return %a5 : tensor<?x5xi32> }}"
    )
    signature = softpod.Model(path).signatures["serving_default"]
    assert {key: spec.shape for key, spec in signature.inputs.items()} == {
        f"arg{i}": (None, i) for i in range(12)
    }
    assert signature.outputs["result0"] == softpod.TensorSpec("result0", np.int32, (None, 5))


def test_a_signature_is_called_by_key():
    with softpod.Session(TF2) as session:
        assert session.call("serving_default", {"x": 2, "bias": 1}) == {"y": 7, "words": b"pod\n"}
        with pytest.raises(softpod.InvalidArgumentError, match=r"takes \['bias', 'x'\].*\['x'\]"):
            session.call("serving_default", {"x": 2})
        with pytest.raises(softpod.NotFoundError, match="it has 'serving_default'"):
            session.call("predict")


def test_a_tpu_model_agrees_with_tensorflow():
    case = CASES / "call/variables"
    with softpod.Session(case / "graph.pb") as session:
        session.run(targets=["w/Assign", "b/Assign"])
        got = session.run("y0", load(case / "feeds.npz"))
        assert sum(session.launch_counts) == 1
    np.testing.assert_allclose(got, load(case / "expect.npz")["y0"], rtol=1e-5)


def test_tags_pick_a_meta_graph():
    assert not softpod.Model(TF1, tags="train").signatures
    assert list(softpod.Model(TF1, tags=["tpu", "serve"]).signatures) == ["predict"]
    with pytest.raises(softpod.NotFoundError, match="gpu"):
        softpod.Model(TF1, tags="gpu")


def test_urls_are_served_from_folders(tmp_path):
    with pytest.raises(softpod.Error, match=r'map_paths=\{"gs://models": DIR\}'):
        softpod.Model("gs://models/counter")
    folders = {"gs://models": SAVED_COUNTER.parent, "gs://out": tmp_path}
    model = softpod.Model("gs://models/counter", map_paths=folders)
    softpod.Session(model, writable_folders="gs://out").save("gs://out/model")
    assert (tmp_path / "model.index").exists()


def test_results_have_the_structure_of_the_fetches(start):
    session, feeds = start(*ARITHMETIC), {"b": 2, "a:0": 5}
    assert session.run("product", feeds) == 10
    assert session.run(("product", "difference:0", "product"), feeds) == [10, 3, 10]
    assert session.run({"p": "product", "d": "difference"}, feeds) == {"p": 10, "d": 3}
    assert session.run([], feeds) == []
    assert session.run(feeds=feeds, targets="product") is None
    with pytest.raises(TypeError, match="a fetch is named by a str"):
        session.run([1], feeds)
    with pytest.raises(softpod.InvalidArgumentError, match="null character"):
        session.run("product\0s", feeds)


def test_a_prepared_step_takes_its_feeds_in_order(start):
    session = start(*ARITHMETIC)
    subtract = session.prepare("difference", ["b", "a"])
    assert subtract(1, 10) == 9
    with pytest.raises(TypeError, match=r"\['b', 'a'\], but got 1"):
        subtract(1)
    with pytest.raises(softpod.InvalidArgumentError, match="quotient"):
        session.prepare("quotient")


def test_a_step_is_compiled_once_and_outlives_the_cache(start):
    compiled = []
    session = start(ON_TPU, cores=3, on_compile=lambda *texts: compiled.append(texts))
    step = session.prepare("y")
    assert [step(), session.run("y"), session.run(["y"])[0]] == [-3, -3, -3]
    assert (session.cores, session.compile_count, session.launch_counts) == (3, 1, [3, 0, 0])
    ((cluster, text),) = compiled
    assert "negation" in cluster and "return" in text
    for count in range(1, 300):
        session.prepare(["x"] * count)
    assert step() == -3


def test_a_callback_may_raise_or_close_its_session(start):
    def close_and_fail(*_):
        session.close()
        raise KeyError

    session = start(ON_TPU, on_compile=close_and_fail)
    with pytest.raises(KeyError):
        session.run("y")


def test_tpu_precision_rounds_operands(start):
    cluster = {"_tpu_replicate": 's: "c"'}
    nodes = (
        placeholder("x"),
        node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **cluster),
        node("a", "TPUReplicatedInput", "x", T=FLOAT, N="i: 1"),
        node("square", "MatMul", "a", "a", "^metadata", T=FLOAT, **cluster),
        node("y", "TPUReplicatedOutput", "square", T=FLOAT, num_replicas="i: 1"),
    )
    assert start(*nodes).run("y", {"x": [[257]]}) == 257**2
    assert start(*nodes, precision="tpu").run("y", {"x": [[257]]}) == 256**2


def test_a_lone_step_does_not_wait_for_ever(start):
    dequeue = node("y", "OutfeedDequeue", dtype=FLOAT, shape="shape {}", device_ordinal="i: 0")
    with pytest.raises(softpod.OutOfRangeError):
        start(dequeue, one_step_at_a_time=True).run("y")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cores": 0}, "cores cannot be 0"),
        ({"cores": 2**32 + 1}, "cores cannot be"),
        ({"threads": 5000}, "1 to 1024 threads"),
        ({"precision": "half"}, "'float32' or 'tpu'"),
        ({"disabled_optimisations": ["fuse", "everything"]}, "everything"),
    ],
)
def test_a_bad_option_is_named(start, options, complaint):
    with pytest.raises(softpod.InvalidArgumentError, match=complaint):
        start(COUNTER, **options)


def test_statuses_become_exceptions(start, tmp_path):
    with pytest.raises(softpod.NotFoundError, match="absent"):
        softpod.Session(tmp_path / "absent")
    with pytest.raises(softpod.FailedPreconditionError, match="not initialised") as caught:
        start(COUNTER).run("value")
    assert "--" not in str(caught.value)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code, error.args) == (caught.type, 9, caught.value.args)


@pytest.mark.parametrize("map_checkpoints", [False, True])
def test_a_checkpoint_carries_variables_to_another_session(tmp_path, map_checkpoints):
    model = softpod.Model(SAVED_COUNTER)
    with softpod.Session(model, writable_folders=tmp_path) as session:
        session.call("serving_default", {"x": [10, 20]})
        session.save(tmp_path / "model")
    with softpod.Session(model, map_checkpoints=map_checkpoints) as session:
        session.restore(tmp_path)
        assert session.call("serving_default", {"x": [0, 0]})["total"].tolist() == [11, 22]
        with pytest.raises(softpod.PermissionDeniedError, match=r"writable_folders=\[DIR\]"):
            session.save(tmp_path / "model")


def test_threads_share_a_step(start):
    step = start(echo("INT32")).prepare("y", "x")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(step, range(500))) == list(range(500))


def test_a_profile_counts_what_ran_in_its_block(start, tmp_path):
    session = start(*ARITHMETIC)
    session.run("difference", {"a": 1, "b": 2})
    with session.profile() as profile:
        for _ in range(3):
            session.run("product", {"a": 1, "b": 2})
        with pytest.raises(softpod.FailedPreconditionError, match="has ended"):
            profile.table()
    session.close()

    assert profile.steps == 3
    (entry,) = profile.entries
    assert (entry.work, entry.nodes, entry.ops, entry.calls) == ("host", ("product",), ("Mul",), 3)
    assert str(profile).endswith(" Mul")
    assert profile.table(by="node").endswith(" product")
    assert profile.table(rows=0).endswith("and 1 more")
    (tmp_path / "traces").mkdir()
    profile.write_trace(tmp_path / "traces/steps.json")
    (trace,) = (tmp_path / "traces").iterdir()
    assert [event["name"] for event in json.loads(trace.read_text())["traceEvents"]].count(
        "Mul"
    ) == 3


def test_native_objects_refuse_to_be_copied(start):
    for owner in (softpod.Model(TF2), start(COUNTER)):
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.copy(owner)


def test_importing_the_package_loads_nothing_else():
    script = """
import sys, softpod
print({"numpy", "tensorflow"} & sys.modules.keys(), softpod.__version__)
for name in softpod.__all__:
    getattr(softpod, name)
print("tensorflow" in sys.modules)
"""
    header = (TESTS.parent / "include/softpod/softpod.h").read_text()
    version = header.split('#define SP_VERSION "')[1].split('"')[0]
    assert run_script(script) == f"set() {version}\nFalse\n"


def test_a_missing_library_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("SOFTPOD_LIBRARY_DIR", str(tmp_path))
    with pytest.raises(ImportError, match=f"libsoftpod.so is not in {tmp_path}"):
        library_path("libsoftpod.so")
