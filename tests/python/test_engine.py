"""Session(engine=...) with a PJRT plugin."""

import numpy as np
import pytest

import softpod
from cli_support import CLUSTER, FLOAT, node
from python_support import CASES, STORE
from verdict import load

CNN = CASES / "models/fashion_cnn"


def test_a_model_gives_tensorflows_answers_that_outlive_the_session(pjrt_engine, pjrt_cache):
    with softpod.Session(CNN / "model", engine=pjrt_engine) as session:
        got = session.call("serving_default", load(CNN / "feeds.npz"))
        session.finish()
    for key, want in load(CNN / "expect.npz").items():
        np.testing.assert_allclose(got[key], want, rtol=1e-4, atol=1e-5)
    assert any(pjrt_cache.iterdir())


def test_a_missing_plugin_is_an_error(tmp_path):
    with pytest.raises(softpod.Error, match=r"absent\.so"):
        softpod.Session(CNN / "model", engine=f"pjrt:{tmp_path}/absent.so")


def test_a_product_sees_a_weight_that_was_updated_in_place(start, pjrt_engine):
    """XNNPACK, in XLA's CPU plugin, would keep the weight that it first met at that address."""
    session = start(
        STORE,
        node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **CLUSTER),
        node("input", "TPUReplicatedInput", "x", T=FLOAT, N="i: 1"),
        node("weight", "ReadVariableOp", "v", "^metadata", dtype=FLOAT, **CLUSTER),
        node("product", "MatMul", "input", "weight", T=FLOAT, **CLUSTER),
        node("grow", "AssignAddVariableOp", "v", "product", dtype=FLOAT, **CLUSTER),
        engine=pjrt_engine,
    )
    identity = np.eye(512, dtype=np.float32)
    session.run(feeds={"x": identity}, targets="store")
    for _ in range(4):
        session.run(feeds={"x": identity}, targets="grow")
    np.testing.assert_array_equal(session.run("value"), 2**4 * identity)
