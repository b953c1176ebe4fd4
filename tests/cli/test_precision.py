"""--precision tpu. A TPU's own answer is the one reported in jax-ml/jax issue 9973."""

import numpy as np
import pytest

from cli_support import FLOAT, graph, load, node, placeholder

A = np.float32([[0.3744, 0.1656], [0.4707, 0.1663]])
B = np.float32([[0.3946, 0.1186], [0.1569, 0.3145]])
ON_A_TPU = np.float32([[0.17405128, 0.09669876], [0.21180916, 0.10805416]])
CLUSTER = {"_tpu_replicate": 's: "product"'}
XLA_DOT = {"T": FLOAT, "dimension_numbers": r's: "\n\001\001\022\001\000"'}


def operand(name, value, is_constant):
    if not is_constant:
        return placeholder(name) + node(f"{name}_in", "TPUReplicatedInput", name, T=FLOAT, N="i: 1")
    numbers = " ".join(f"float_val: {x}" for x in value.flat)
    shape = "tensor_shape { dim { size: 2 } dim { size: 2 } }"
    tensor = f"tensor {{ dtype: DT_FLOAT {shape} {numbers} }}"
    return node(f"{name}_in", "Const", "^metadata", dtype=FLOAT, value=tensor, **CLUSTER)


def multiply(softpod, folder, *flags, op="MatMul", attrs=None, constants=False):
    np.savez(folder / "feeds.npz", **({} if constants else {"a": A, "b": B}))
    command = graph(
        folder,
        node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", **CLUSTER),
        operand("a", A, constants),
        operand("b", B, constants),
        node("dot", op, "a_in", "b_in", "^metadata", **(attrs or {"T": FLOAT}), **CLUSTER),
        node("c", "TPUReplicatedOutput", "dot", T=FLOAT, num_replicas="i: 1"),
    )
    softpod(*command, "--feeds", "feeds.npz", "--fetch", "c", "--out", "out.npz", *flags)
    return load(folder / "out.npz")["c"]


@pytest.mark.parametrize("constants", [False, True])
def test_tpu_precision_gives_a_tpus_answer(softpod, tmp_path, constants):
    got = multiply(softpod, tmp_path, "--precision", "tpu", constants=constants)
    np.testing.assert_array_equal(got, ON_A_TPU)


def test_the_default_is_float32(softpod, tmp_path):
    np.testing.assert_allclose(multiply(softpod, tmp_path), A @ B, rtol=1e-6)


@pytest.mark.parametrize(("config", "want"), [("", ON_A_TPU), (r"\n\002\002\002", A @ B)])
def test_an_op_may_ask_for_the_highest_precision(softpod, tmp_path, config, want):
    attrs = XLA_DOT | {"precision_config": f's: "{config}"'}
    got = multiply(softpod, tmp_path, "--precision", "tpu", op="XlaDot", attrs=attrs)
    np.testing.assert_allclose(got, want, rtol=1e-6)
