"""Clusters of two replicas, for the tests of diff and --check-numerics."""

from cli_support import FLOAT, node, placeholder

MEMBER = {"_tpu_replicate": 's: "c"'}
TWO = "i: 2"


def on_core(name, op, *inputs, **attrs):
    return node(name, op, *inputs, "^metadata", **(attrs or {"T": FLOAT}), **MEMBER)


def number(name, value, kind="float", make=on_core):
    dtype = {"float": "DT_FLOAT", "int": "DT_INT32"}[kind]
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{}} {kind}_val: {value} }}"
    return make(name, "Const", dtype=f"type: {dtype}", value=tensor)


def cluster(*nodes, result=FLOAT):
    """The nodes take `x`, fed as x0 and x1, and make `out`, fetched as y:0 and y:1."""
    return "".join(
        [
            node("metadata", "TPUReplicateMetadata", num_replicas=TWO, **MEMBER),
            placeholder("x0"),
            placeholder("x1"),
            node("x", "TPUReplicatedInput", "x0", "x1", T=FLOAT, N=TWO),
            *nodes,
            node("y", "TPUReplicatedOutput", "out", T=result, num_replicas=TWO),
        ]
    )


def feeds(x0, x1):
    return ["--feed", f"x0={x0}", "--feed", f"x1={x1}"]


def sum_of_replicas(name, source):
    shape = "tensor_shape { dim { size: 1 } dim { size: 2 } }"
    value = f"tensor {{ dtype: DT_INT32 {shape} int_val: [0, 1] }}"
    groups = on_core("groups", "Const", dtype="type: DT_INT32", value=value)
    return groups + on_core(name, "CrossReplicaSum", source, "groups")


def variable(initial):
    """The scalar `v`, which `init` sets and `value` reads."""
    return (
        node("v", "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name='s: "v"')
        + number("initial", initial, make=node)
        + node("init", "AssignVariableOp", "v", "initial", dtype=FLOAT)
        + node("value", "ReadVariableOp", "v", dtype=FLOAT)
    )


def function(name, result_type, result, *nodes):
    """Of an int32 `i` and a float32 `z`."""
    arguments = 'input_arg { name: "i" type: DT_INT32 } input_arg { name: "z" type: DT_FLOAT }'
    outputs = " ".join(
        f'output_arg {{ name: "r{i}" type: {t} }}' for i, t in enumerate(result_type)
    )
    returns = " ".join(f'ret {{ key: "r{i}" value: "{r}" }}' for i, r in enumerate(result))
    body = "".join(text.replace("node {", "node_def {", 1) for text in nodes)
    return f'function {{ signature {{ name: "{name}" {arguments} {outputs} }} {body} {returns} }}'


def loop_of(op, trips):
    """`out` is `op` applied to `x` that many times, by the node 'each' of the function 'body'."""
    integer = {"T": "type: DT_INT32"}
    condition = function(
        "condition", ["DT_BOOL"], ["less:z:0"],
        number("trips", trips, "int", node), node("less", "Less", "i", "trips:output:0", **integer),
    )  # fmt: skip
    body = function(
        "body", ["DT_INT32", "DT_FLOAT"], ["next:z:0", "each:y:0"],
        number("one", 1, "int", node), node("next", "AddV2", "i", "one:output:0", **integer),
        node("each", op, "z", T=FLOAT),
    )  # fmt: skip
    attrs = {"cond": 'func { name: "condition" }', "body": 'func { name: "body" }'}
    return (
        number("start", 0, "int")
        + on_core("loop", "While", "start", "x", T="list { type: [DT_INT32, DT_FLOAT] }", **attrs)
        + on_core("out", "Identity", "loop:1")
        + f"library {{ {condition} {body} }}\n"
    )


# bfloat16 rounds NEAR_ONE to 1, so under --precision tpu `product` is where the ways part.
NEAR_ONE = 1 + 2**-9
PRODUCT = (
    on_core("negated", "Neg", "x"),
    on_core("product", "MatMul", "negated", "x"),
    sum_of_replicas("total", "product"),
    on_core("out", "Neg", "total"),
)
