"""Write the cases of a group from the tables in GROUP_tables.py. It needs TensorFlow.

    python op_cases.py GROUP...

Each family becomes two cases. FAMILY_host has the answers of TensorFlow's CPU kernels, and
FAMILY_cluster those of XLA. A use that one of them has no kernel for is left out of that case.
Each refusal becomes a case that must fail, once TensorFlow has refused it too.
"""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

# The XLA flag makes min and max pass NaN on, as XLA's op semantics require.
os.environ.update(
    TF_CPP_MIN_LOG_LEVEL="3",
    TF_ENABLE_ONEDNN_OPTS="0",
    XLA_FLAGS="--xla_cpu_enable_fast_min_max=false",
)

import numpy as np
import tensorflow as tf
from op_uses import Array, Use
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_library, op_def_registry
from writer import fresh_folder, write_case

BFLOAT16 = tf.bfloat16.as_numpy_dtype


def portable(x: Array) -> Array:
    """An .npz file cannot hold objects or bfloat16, so they travel as bytes and float32."""
    if x.dtype == object:
        return x.astype("S")
    return x.astype(np.float32) if x.dtype == BFLOAT16 else x


def fed_arrays(use: Use) -> Iterator[Array]:
    return (x for x in tf.nest.flatten(use.inputs[use.variables :]) if isinstance(x, np.ndarray))


def call(use: Use, inputs: list[Any]) -> Any:
    if use.op.startswith("_"):  # An internal op has no Python function.
        names = [argument.name for argument in op_def_registry.get(use.op).input_arg]
        return op_def_library.apply_op(
            use.op, use.op[1:], **dict(zip(names, inputs, strict=True)), **use.attrs
        )
    op = getattr(tf.raw_ops, use.op, None) or getattr(gen_xla_ops, use.op)
    return op(**dict(zip(inspect.signature(op).parameters, inputs, strict=False)), **use.attrs)


def apply(use: Use, handles: list[Any], tensor_of: Callable[[Array], Any]) -> list[Any]:
    """The op's results: its outputs, then its variables afterwards."""

    def given(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return tf.cast(tensor_of(x), tf.bfloat16) if x.dtype == BFLOAT16 else tensor_of(x)

    inputs = [*handles, *tf.nest.map_structure(given, use.inputs[use.variables :])]
    results = call(use, inputs)
    effects = [y for y in tf.nest.flatten(results) if y is not None]
    kept = [y for y in effects if tf.is_tensor(y)][: use.outputs]
    with tf.control_dependencies(effects):
        kept += [tf.raw_ops.ReadVariableOp(resource=h, dtype=use.inputs[0].dtype) for h in handles]
    return [tf.cast(y, tf.float32) if y.dtype == tf.bfloat16 else y for y in kept]


def answer(use: Use, compiled: bool) -> list[Array]:
    variables = [tf.Variable(x) for x in use.inputs[: use.variables]]

    def step(tensors: dict[int, Any]) -> list[Any]:
        return apply(use, [v.handle for v in variables], lambda x: tensors[id(x)])

    run = tf.function(step, jit_compile=True, autograph=False) if compiled else step
    return [np.array(y) for y in run({id(x): tf.constant(portable(x)) for x in fed_arrays(use)})]


def build(uses: dict[str, Use], feeds: list[Array], in_cluster: bool) -> tuple[Any, list[str]]:
    """The graph, and the names of its results. Feed k is the placeholder `xk`."""
    names: list[str] = []
    with tf.Graph().as_default() as graph:
        placeholders = [
            tf.compat.v1.placeholder(portable(x).dtype, x.shape, f"x{k}")
            for k, x in enumerate(feeds)
        ]
        handles: dict[str, list[Any]] = {label: [] for label in uses}
        assignments = []
        for label, use in uses.items():
            for k, x in enumerate(use.inputs[: use.variables]):
                name = f"{label}_{k}"
                handle = tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=name)
                assignments.append(tf.raw_ops.AssignVariableOp(resource=handle, value=x))
                handles[label].append(handle)
        tf.group(assignments, name="init")

        def computation(*tensors: Any) -> list[Any]:
            by_id = {id(x): tensor for x, tensor in zip(feeds, tensors, strict=True)}
            results = []
            for label, use in uses.items():
                outputs = apply(use, handles[label], lambda x: by_id[id(x)])
                names.extend(f"{label}.{k}" for k in range(len(outputs)))
                results += outputs
            return results

        if in_cluster:
            results = tf.compat.v1.tpu.rewrite(computation, placeholders)
        else:
            results = computation(*placeholders)
        for name, result in zip(names, results, strict=True):
            tf.identity(result, name)
    return graph.as_graph_def(), names


def write_family(group: str, family: str, uses: list[Use], in_cluster: bool) -> None:
    place, oracle = ("cluster", "XLA") if in_cluster else ("host", "TensorFlow's CPU kernels")
    kept: dict[str, Use] = {}
    answers: list[Array] = []
    # A seeded node's stream moves on with each step, so the second step shows more.
    steps = 2 if any("seed" in use.attrs for use in uses) else 1
    for k, use in enumerate(uses):
        if use.only not in (None, place):
            continue
        try:
            answers += [answer(use, in_cluster) for _ in range(steps)][-1]
            kept[f"{use.op}.{k}".lstrip("_")] = use
        except tf.errors.OpError as error:
            print(f"{family}_{place}: left out {use.op}.{k}: {error.message[:120]!r}")
    if not kept:
        return

    feeds = list({id(x): x for use in kept.values() for x in fed_arrays(use)}.values())
    graph, names = build(kept, feeds, in_cluster)
    flags = ["--init", "init", "--steps", str(steps)]
    flags += [word for name in names for word in ("--fetch", name)]
    write_case(
        fresh_folder(f"{group}/{family}_{place}"),
        f"On the {place}, the ops of the family '{family}' give the answers of {oracle}.",
        graph,
        flags,
        {f"x{k}": portable(x) for k, x in enumerate(feeds)},
        dict(zip(names, map(portable, answers), strict=True)),
    )


def unchecked_graph(use: Use) -> Any:
    """The op as a node named `bad`, on constants and without TensorFlow's shape inference."""
    signature = op_def_registry.get(use.op)
    attr_defs = {attr.name: attr for attr in signature.attr}
    attrs = dict(use.attrs)
    inputs = []
    with tf.Graph().as_default() as graph:
        for k, (argument, x) in enumerate(zip(signature.input_arg, use.inputs, strict=True)):
            tensors = [tf.constant(part) for part in (x if argument.number_attr else [x])]
            if k < use.variables:
                handle = tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=f"v{k}")
                with tf.control_dependencies(
                    [tf.raw_ops.AssignVariableOp(resource=handle, value=x)]
                ):
                    tensors = [tf.identity(handle)]
            inputs += [tensor.op.name for tensor in tensors]
            attrs |= {argument.type_attr: tensors[0].dtype, argument.number_attr: len(tensors)}
    proto = graph.as_graph_def()
    node = proto.node.add(name="bad", op=use.op, input=inputs)
    for name, value in attrs.items():
        if name:
            kind = attr_defs[name].type
            node.attr[name].CopyFrom(op_def_library.value_to_attr_value(value, kind, name))
    return proto


def write_refusal(group: str, name: str, use: Use, words: str) -> None:
    try:
        answer(use, compiled=False)
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as refusal:
        folder = fresh_folder(f"{group}/refuses_{name}")
        about = f"On the host, {use.op} refuses this: {name.replace('_', ' ')}."
        missing = refusal.error_code == tf.errors.UNIMPLEMENTED
        error = {
            "code": "UNIMPLEMENTED" if missing else "INVALID_ARGUMENT",
            "mentions": ["bad", words],
        }
        write_case(folder, about, unchecked_graph(use), ["--target", "bad"], {}, {}, error=error)
    else:
        raise AssertionError(f"TensorFlow accepts {name}")


def main() -> None:
    for group in sys.argv[1:]:
        tables = importlib.import_module(f"{group}_tables")
        for family, uses in tables.FAMILIES.items():
            for in_cluster in (False, True):
                write_family(group, family, list(uses()), in_cluster)
        for refusal in tables.refusals():
            write_refusal(group, *refusal)


if __name__ == "__main__":
    main()
