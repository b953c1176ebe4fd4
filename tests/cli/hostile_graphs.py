"""Small text graphs that claim huge things, and long or deep ones. Each has a node `y`."""

F32, I32, I64 = "type: DT_FLOAT", "type: DT_INT32", "type: DT_INT64"
FLOATS = f"list {{ {F32} }}"
MARK = {"_tpu_replicate": "s: 'c'"}
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # As a shared_name, it makes a new resource.


def node(name, op, *inputs, field="node", **attrs):
    edges = "".join(f" input: '{source}'" for source in inputs)
    values = "".join(f" attr {{ key: '{key}' value {{ {v} }} }}" for key, v in attrs.items())
    return f"{field} {{ name: '{name}' op: '{op}'{edges}{values} }}\n"


def inner(name, op, *inputs, **attrs):
    return node(name, op, *inputs, field="node_def", **attrs)


def dims(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def const(name, dtype, values, *sizes, **attrs):
    value = f"tensor {{ d{dtype} tensor_shape {{ {dims(*sizes)} }} {values} }}"
    return node(name, "Const", dtype=dtype, value=value, **attrs)


def longs(name, *values, **attrs):
    return const(name, I64, f"int64_val: {list(values)}", len(values), **attrs)


def function(name, body, result, dtype=F32, result_dtype=None, declarations=""):
    signature = (
        f"name: '{name}' input_arg {{ name: 'a' {dtype} }} "
        f"output_arg {{ name: 'r' {result_dtype or dtype} }} {declarations}"
    )
    return f"function {{ signature {{ {signature} }} {body} ret {{ key: 'r' value: '{result}' }} }}"


def library(*functions):
    return f"library {{ {' '.join(functions)} }}"


def named(name):
    return f"func {{ name: '{name}' }}"


def calling(name):
    return {"Tin": FLOATS, "Tout": FLOATS, "f": named(name)}


def looping(name):
    return {"T": FLOATS, "cond": named("test"), "body": named(name)}


def branching(name):
    branches = {"then_branch": named(name), "else_branch": named(name)}
    return {"Tcond": F32, "Tin": FLOATS, "Tout": FLOATS, **branches}


X = const("x", F32, "float_val: 1")
TEST = function("test", "", "a")
HUGE = 1 << 20, 1 << 20


# Each takes the attributes that put its work in a cluster, or none.


def splat(mark):
    return const("x", F32, "float_val: 1", *HUGE, **mark) + node("y", "Neg", "x", T=F32, **mark)


def filled(*sizes, **mark):
    return (
        X + longs("sizes", *sizes) + node("f", "Fill", "sizes", "x", T=F32, index_type=I64, **mark)
    )


def fill(mark):
    return filled(*HUGE, **mark) + node("y", "Identity", "f", T=F32, **mark)


def sum_of_fill(mark):
    total = node("y", "Sum", "f", "axes", T=F32, Tidx=I64, **mark)
    return filled(*HUGE, **mark) + longs("axes", 0, 1, **mark) + total


def sum_of_outer_product(mark):
    nodes = filled(1 << 20, 1, **mark) + longs("order", 1, 0, **mark)
    nodes += node("t", "Transpose", "f", "order", T=F32, Tperm=I64, **mark)
    nodes += node("outer", "Mul", "f", "t", T=F32, **mark)
    return nodes + node("y", "Sum", "outer", "order", T=F32, Tidx=I64, **mark)


def variable(mark):
    handle = node("v", "VarHandleOp", dtype=F32, shape=f"shape {{ {dims(*HUGE)} }}")
    return handle + node("y", "ReadVariableOp", "v", dtype=F32, **mark)


def endless_list(mark):
    return X + node("y", "AddN", "x", T=F32, N=f"i: {1 << 40}", **mark)


def many_outputs(mark):
    splits = {"T": F32, "num_split": f"i: {1 << 20}", **mark}
    nodes = filled(0) + const("axis", I32, "int_val: 0")
    nodes += node("s0", "Identity", "f", T=F32)
    nodes += "".join(node(f"s{i + 1}", "Split", "axis", f"s{i}", **splits) for i in range(500))
    return nodes + node("y", "Identity", "s500", T=F32, **mark)


def empty_batch_of_huge_matrices(mark):
    return filled(0, 1 << 19, 1 << 19, **mark) + node("y", "Cholesky", "f", T=F32, **mark)


def recursion(mark):
    body = inner("p", "PartitionedCall", "a", **calling("g"))
    body += inner("q", "PartitionedCall", "p:output:0", **calling("g"))
    functions = [function("f", body, "q:output:0")]
    functions += [function("g", body.replace("'g'", "'f'"), "q:output:0")]
    return X + node("y", "PartitionedCall", "x", **calling("f"), **mark) + library(*functions)


def recursive_loop(mark):
    body = function("f", inner("p", "While", "a", **looping("f")), "p:output:0")
    return X + node("y", "While", "x", **looping("f"), **mark) + library(TEST, body)


def tower(op, attrs_for, depth, calls, mark):
    """Each function uses the next one `calls` times."""
    copies = 2 if op == "If" else 1
    functions = [TEST, function(f"f{depth}", inner("p", "Neg", "a", T=F32), "p:y:0")]
    for level in range(depth):
        sources = ["a", *(f"p{i}:output:0" for i in range(calls))]
        attrs = attrs_for(f"f{level + 1}")
        body = "".join(inner(f"p{i}", op, *[sources[i]] * copies, **attrs) for i in range(calls))
        functions.append(function(f"f{level}", body, sources[-1]))
    return X + node("y", op, *["x"] * copies, **attrs_for("f0"), **mark) + library(*functions)


def doubling_calls(mark):
    return tower("PartitionedCall", calling, 50, 2, mark)


def doubling_loops(mark):
    return tower("While", looping, 50, 2, mark)


def doubling_branches(mark):
    return tower("If", branching, 50, 1, mark)


def deep_calls(mark):
    return tower("PartitionedCall", calling, 3000, 1, mark)


def deep_loops(mark):
    return tower("While", looping, 3000, 1, mark)


def doubling_instances(mark):
    """Each function hands its attributes on twice, with one more that is 0 and then 1."""
    functions = []
    for level in range(41):
        declared = " ".join(f"attr {{ name: 'k{i}' type: 'int' }}" for i in range(level))
        given = {f"k{i}": f"placeholder: 'k{i}'" for i in range(level)}
        body = "".join(
            inner(f"p{bit}", f"f{level + 1}", source, **given, **{f"k{level}": f"i: {bit}"})
            for bit, source in enumerate(["a", "p0:r:0"])
        )
        parts = (body, "p1:r:0") if level < 40 else ("", "a")
        functions.append(function(f"f{level}", *parts, declarations=declared))
    return X + node("y", "f0", "x", **mark) + library(*functions)


def chain(link, mark, length=5000):
    nodes = node("n0", "Identity", "x", T=F32, **mark)
    nodes += "".join(link(f"n{i + 1}", f"n{i}") for i in range(length))
    return X + nodes + node("y", "Identity", f"n{length}", T=F32, **mark)


def long_chain(mark):
    return chain(lambda name, last: node(name, "Maximum", last, last, T=F32, **mark), mark)


def long_chain_of_identities(mark):
    return chain(lambda name, last: node(name, "Identity", last, T=F32, **mark), mark)


def chain_of_branches(mark):
    attrs = {**branching("test"), **mark}
    nodes = chain(lambda name, last: node(name, "If", last, last, **attrs), mark, 2000)
    return nodes + library(TEST)


def deep_conditionals(mark):
    def link(name, last):
        test = node(f"{name}t", "Cast", last, SrcT=F32, DstT="type: DT_BOOL", **mark)
        return test + node(name, "Switch", last, f"{name}t", T=F32, **mark)

    return chain(link, mark, 2000)


def deep_frames(mark):
    return chain(
        lambda n, last: node(n, "Enter", last, T=F32, frame_name=f"s: '{n}'", **mark), mark
    )


def on_host(make):
    return make({})


def in_cluster(make, replicas=1):
    return make(MARK) + node("m", "TPUReplicateMetadata", num_replicas=f"i: {replicas}", **MARK)


def saved_model(graph):
    """The text of a saved_model.pbtxt whose one signature takes `unused` and gives `y`."""
    graph += node("unused", "Placeholder", dtype=F32)
    ends = " ".join(
        f"{side} {{ key: '{name}' value {{ name: '{name}:0' d{F32} }} }}"
        for side, name in [("inputs", "unused"), ("outputs", "y")]
    )
    parts = f"graph_def {{ {graph} }} signature_def {{ key: 'serving_default' value {{ {ends} }} }}"
    return f"meta_graphs {{ meta_info_def {{ tags: 'serve' }} {parts} }}"
