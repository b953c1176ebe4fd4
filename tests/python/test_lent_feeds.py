"""A feed is read in place, yet whatever keeps it is safe from later writes to the array."""

import numpy as np
import pytest

from cli_support import FLOAT, node, placeholder
from python_support import variable

INT = "type: DT_INT32"
TPU = {"_tpu_replicate": 's: "cluster"'}
METADATA = node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **TPU)
ELEMENT = {"output_types": f"list {{ {FLOAT} }}", "output_shapes": "list { shape {} }"}
FLATTEN = "tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: -1 }"

# `x` is the feed, and `part` a view of it.
FEED = (
    placeholder("x")
    + node("shape", "Const", dtype=INT, value=FLATTEN)
    + node("part", "Reshape", "x", "shape", T=FLOAT)
)


def enter(name, source, dtype=FLOAT):
    return node(name, "TPUReplicatedInput", source, T=dtype, N="i: 1")


# In each, `keep` stores the feed and `value` gives it back.
KEEPERS = {
    "variable": variable() + node("keep", "AssignVariableOp", "v", "part", dtype=FLOAT),
    "reference": node("value", "VariableV2", dtype=FLOAT, shape="shape { dim { size: 512 } }")
    + node("keep", "Assign", "value", "part", T=FLOAT),
    "cluster": variable()
    + METADATA
    + enter("input", "part")
    + enter("handle", "v", "type: DT_RESOURCE")
    + node("write", "AssignVariableOp", "handle", "input", "^metadata", dtype=FLOAT, **TPU)
    + node("keep", "NoOp", "^write"),
    "iterator": node(
        "data", "TensorDataset", "part",
        Toutput_types=ELEMENT["output_types"], output_shapes=ELEMENT["output_shapes"],
    ).replace("shape {}", "shape { dim { size: 512 } }")
    + "".join(
        node(*row, **ELEMENT, **attrs).replace("shape {}", "shape { dim { size: 512 } }")
        for *row, attrs in [
            ("iterator", "IteratorV2", {"shared_name": 's: "i"', "container": 's: ""'}),
            ("value", "IteratorGetNext", "iterator", {}),
        ]
    )
    + node("keep", "MakeIterator", "data", "iterator"),
    "infeed": node(
        "keep", "InfeedEnqueue", "part",
        dtype=FLOAT, device_ordinal="i: 0", shape="shape { dim { size: 512 } }",
    )
    + METADATA
    + node("take", "InfeedDequeue", "^metadata", dtype=FLOAT, shape="shape { dim { size: 512 } }",
           **TPU)
    + node("value", "TPUReplicatedOutput", "take", T=FLOAT, num_replicas="i: 1"),
}  # fmt: skip


def feed():
    return np.arange(512, dtype=np.float32).reshape(2, 256)


@pytest.mark.parametrize("keeper", KEEPERS)
def test_what_a_session_keeps_does_not_follow_the_array(start, keeper):
    session = start(FEED, KEEPERS[keeper])
    for _ in range(3):  # A node that only moves data is replayed from its third run on.
        x = feed()
        session.run(feeds={"x": x}, targets="keep")
        x[...] = -1
        np.testing.assert_array_equal(session.run("value"), feed().ravel())


@pytest.mark.parametrize("fetch", ["x", "part"])
def test_a_result_does_not_follow_the_array(start, fetch):
    x = feed()
    result = start(FEED).run(fetch, {"x": x})
    x[...] = -1
    np.testing.assert_array_equal(result.ravel(), feed().ravel())


def test_a_program_that_was_compiled_for_a_value_does_not_follow_the_array(start):
    session = start(
        placeholder("dims", "int32"),
        placeholder("x"),
        METADATA,
        enter("d", "dims", INT),
        enter("e", "x"),
        node("fill", "Fill", "d", "e", "^metadata", T=FLOAT, **TPU),
        node("y", "TPUReplicatedOutput", "fill", T=FLOAT, num_replicas="i: 1"),
    )
    dims = np.int32([0, 0])
    for shape in [(2, 3), (4, 1), (2, 3)]:
        dims[:] = shape
        assert session.run("y", {"dims": dims, "x": 1}).shape == shape
    assert session.compile_count == 2
