"""One-cluster graphs in text form, for the tests of `softpod check`."""

import json

import numpy as np

from cli_support import FLOAT, node, type_attr

INT, BOOL, STRING = type_attr("int32"), type_attr("bool"), type_attr("S")
MARK = {"_tpu_replicate": 's: "c"'}


def shape_of(dims):
    return f"{{ {' '.join(f'dim {{ size: {size} }}' for size in dims)} }}"


def fed(name, dims, dtype=FLOAT):
    return node(name, "Placeholder", dtype=dtype, shape=f"shape {shape_of(dims)}")


def argument(name, dims, dtype=FLOAT):
    """The cluster reads it as `name`, and it is fed as `name`_fed."""
    entry = node(name, "TPUReplicatedInput", f"{name}_fed", T=dtype, N="i: 1")
    return fed(f"{name}_fed", dims, dtype) + entry


def inside(name, op, *inputs, **attrs):
    return node(name, op, *inputs, "^metadata", **MARK, **attrs)


def integers(name, value, make=inside):
    elements = f"int_val: {np.ravel(value).tolist()}"
    tensor = f"tensor {{ dtype: DT_INT32 tensor_shape {shape_of(np.shape(value))} {elements} }}"
    return make(name, "Const", dtype=INT, value=tensor)


def cluster(*nodes, soft_placement=False, **results):
    """Each result is given as node=dtype, and leaves as `node`_out."""
    soft = f"b: {json.dumps(soft_placement)}"
    text = node(
        "metadata", "TPUReplicateMetadata", num_replicas="i: 1", allow_soft_placement=soft, **MARK
    )
    for name, dtype in results.items():
        text += node(f"{name}_out", "TPUReplicatedOutput", name, T=dtype, num_replicas="i: 1")
    return text + "".join(nodes)


def function(name, inputs, outputs, *nodes):
    """`inputs` maps names to dtypes, and `outputs` maps tensors to dtypes."""
    signature = [f'input_arg {{ name: "{key}" {dtype} }}' for key, dtype in inputs.items()]
    signature += [f'output_arg {{ name: "r{i}" {d} }}' for i, d in enumerate(outputs.values())]
    body = [text.replace("node {", "node_def {", 1) for text in nodes]
    body += [f'ret {{ key: "r{i}" value: "{tensor}" }}' for i, tensor in enumerate(outputs)]
    return f'function {{ signature {{ name: "{name}" {" ".join(signature)} }} {" ".join(body)} }}\n'


def library(*functions):
    return f"library {{ {''.join(functions)} }}\n"


def calls(name):
    return f'func {{ name: "{name}" }}'


def types(*dtypes):
    return f"list {{ {' '.join(dtypes)} }}"


X = argument("x", [2, 3])
# softpod runs each of these, and a TPU would not.
SUM_ALONG_A_FED_AXIS = argument("axis", [], INT) + inside("sum", "Sum", "x", "axis", T=FLOAT)
DETERMINANT = argument("m", [2, 2]) + inside("det", "MatrixDeterminant", "m", T=FLOAT)
TWO_FAULTS = cluster(X, SUM_ALONG_A_FED_AXIS, DETERMINANT, sum=FLOAT, det=FLOAT)
