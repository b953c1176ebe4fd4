"""Graphs of any size, for bench/scaling.py. A GraphDef has the node `init` and the tensor `out`."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

REPLICAS = 2
WIDTH = 4


class Proto(NamedTuple):
    """Some fields of a protocol buffer, in both encodings."""

    binary: bytes
    text: str


def varint(number: int) -> bytes:
    low = bytes([number & 0x7F | (0x80 if number > 0x7F else 0)])
    return low + varint(number >> 7) if number > 0x7F else low


def joined(*fields: Proto) -> Proto:
    return Proto(b"".join(f.binary for f in fields), " ".join(f.text for f in fields))


def field(number: int, name: str, value: float | str | Proto) -> Proto:
    if isinstance(value, int):
        return Proto(varint(number << 3) + varint(value), f"{name}: {value}")
    if isinstance(value, float):
        return Proto(varint(number << 3 | 5) + struct.pack("<f", value), f"{name}: {value}")
    if isinstance(value, str):
        data, text = value.encode(), f'{name}: "{value}"'
    else:
        data, text = value.binary, f"{name} {{ {value.text} }}\n"
    return Proto(varint(number << 3 | 2) + varint(len(data)) + data, text)


def entry(number: int, name: str, key: str, value: str | Proto) -> Proto:
    return field(number, name, joined(field(1, "key", key), field(2, "value", value)))


def shape(dims: Sequence[int]) -> Proto:
    return joined(*(field(2, "dim", field(1, "size", size)) for size in dims))


def integer(value: int) -> Proto:
    return field(3, "i", value)


FLOAT, INT32, YES = field(6, "type", 1), field(6, "type", 3), field(5, "b", 1)


def node(name: str, op: str, *inputs: str, **attrs: Proto) -> Proto:
    return joined(
        field(1, "name", name),
        field(2, "op", op),
        *(field(3, "input", edge) for edge in inputs),
        *(entry(5, "attr", key, value) for key, value in attrs.items()),
    )


class Graph:
    """A GraphDef whose work is in one cluster, or else on the host."""

    def __init__(self, on_tpu: bool) -> None:
        self.on_tpu = on_tpu
        self.nodes: list[Proto] = []
        self.functions: list[Proto] = []
        self.initialisers: list[str] = []
        self.updates: list[str] = []
        if on_tpu:
            self.inside("TPUReplicateMetadata", num_replicas=integer(REPLICAS))

    def host(self, op: str, *inputs: str, name: str = "", **attrs: Proto) -> str:
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(field(1, "node", node(name, op, *inputs, **attrs)))
        return name

    def inside(self, op: str, *inputs: str, **attrs: Proto) -> str:
        if self.on_tpu:
            attrs["_tpu_replicate"] = field(2, "s", "cluster")
        return self.host(op, *inputs, name="", **attrs)

    def apply(self, op: str, *inputs: str, **attrs: Proto) -> str:
        return self.inside(op, *inputs, T=FLOAT, **attrs)

    def constant(self, value: float, dims: Sequence[int], on_host: bool = False) -> str:
        tensor = joined(
            field(1, "dtype", 1),
            field(2, "tensor_shape", shape(dims)),
            field(5, "float_val", float(value)),
        )
        if on_host:
            return self.host("Const", dtype=FLOAT, value=field(8, "tensor", tensor))
        return self.inside("Const", dtype=FLOAT, value=field(8, "tensor", tensor))

    def batch(self) -> str:
        parts = [self.constant(1 + i, (WIDTH, WIDTH), on_host=True) for i in range(REPLICAS)]
        if not self.on_tpu:
            return parts[0]
        return self.apply(
            "Identity", self.host("TPUReplicatedInput", *parts, T=FLOAT, N=integer(REPLICAS))
        )

    def variable(self, value: str) -> str:
        handle = self.host("VarHandleOp", dtype=FLOAT, shape=field(7, "shape", shape([WIDTH] * 2)))
        self.initialisers.append(self.host("AssignVariableOp", handle, value, dtype=FLOAT))
        return handle

    def function(self, *ops: str) -> Proto:
        """Defines one that applies each op in turn, and gives an attribute that names it."""
        name, body, x = f"f{len(self.functions)}", [], "x"
        for i, op in enumerate(ops):
            body.append(field(3, "node_def", node(f"n{i}", op, x, T=FLOAT)))
            x = f"n{i}:y:0"
        signature = joined(
            field(1, "name", name),
            field(2, "input_arg", joined(field(1, "name", "x"), field(3, "type", 1))),
            field(3, "output_arg", joined(field(1, "name", "y"), field(3, "type", 1))),
        )
        definition = joined(field(1, "signature", signature), *body, entry(4, "ret", "y", x))
        self.functions.append(field(1, "function", definition))
        return field(10, "func", field(1, "name", name))

    def finish(self, result: str) -> Proto:
        last = self.apply("Identity", result, *(f"^{update}" for update in self.updates))
        if self.on_tpu:
            self.host(
                "TPUReplicatedOutput", last, name="out", T=FLOAT, num_replicas=integer(REPLICAS)
            )
        else:
            self.host("Identity", last, name="out", T=FLOAT)
        self.host("NoOp", *(f"^{name}" for name in self.initialisers), name="init")
        return joined(*self.nodes, field(2, "library", joined(*self.functions)))


def chain(g: Graph, nodes: int) -> str:
    """Each node uses the one before."""
    x = first = g.batch()
    for _ in range(nodes // 4):
        x = g.apply("Tanh", g.apply("AddV2", g.apply("MatMul", g.apply("Neg", x), first), x))
    return x


def elementwise(g: Graph, nodes: int) -> str:
    """A chain that could all be fused."""
    x = first = g.batch()
    for _ in range(nodes // 2):
        x = g.apply("Tanh", g.apply("AddV2", x, first))
    return x


def fan(g: Graph, nodes: int) -> str:
    """One value has many users, and one node sums them all."""
    x = g.batch()
    terms = [g.apply("Tanh", g.apply("Mul", x, g.constant(i, ()))) for i in range(nodes // 3)]
    return g.apply("AddN", *terms, N=integer(len(terms)))


def variables(g: Graph, nodes: int) -> str:
    """Dense layers, with their gradients, all-reduces and updates."""
    x, rate = g.batch(), g.constant(0.01, ())
    start = g.constant(0.1, (WIDTH, WIDTH), on_host=True)
    table = joined(
        field(1, "dtype", 3),
        field(2, "tensor_shape", shape((1, REPLICAS))),
        *(field(7, "int_val", replica) for replica in range(REPLICAS)),
    )
    group = g.inside("Const", dtype=INT32, value=field(8, "tensor", table))
    layers = []
    for _ in range(nodes // 10):
        handle = g.variable(start)
        w = g.inside("ReadVariableOp", handle, dtype=FLOAT)
        y = g.apply("Tanh", g.apply("MatMul", x, w))
        layers.append((handle, w, x, y))
        x = y
    dy = x
    for handle, w, x, y in reversed(layers):
        dz = g.apply("TanhGrad", y, dy)
        dw = g.apply("MatMul", x, dz, transpose_a=YES)
        dw = g.apply("CrossReplicaSum", dw, group) if g.on_tpu else g.apply("Identity", dw)
        dy = g.apply("MatMul", dz, w, transpose_b=YES)
        g.updates.append(g.apply("ResourceApplyGradientDescent", handle, rate, dw))
    return dy


def live(g: Graph, nodes: int) -> str:
    """Many values are alive at once, and every other one ends early, which leaves gaps."""
    values = [g.batch()]
    for _ in range(nodes // 2):
        values.append(g.apply("MatMul", values[-1], values[0]))
    x = values[-1]
    for value in values[::2] + values[1::2]:
        x = g.apply("MatMul", x, value)
    return x


def functions(g: Graph, nodes: int) -> str:
    """Many small functions, each called once."""
    x, floats = g.batch(), field(1, "list", FLOAT)
    for _ in range(nodes // 4):
        f = g.function("Neg", "Tanh", "Abs")
        x = g.inside("PartitionedCall", x, f=f, Tin=floats, Tout=floats)
    return x


def clusters(g: Graph, nodes: int) -> str:
    """Many small clusters, with a node of the host's between each two."""
    x = g.constant(1, (WIDTH, WIDTH), on_host=True)
    for i in range(nodes // 6):
        own = {"_tpu_replicate": field(2, "s", f"c{i}")}
        metadata = g.host("TPUReplicateMetadata", name="", num_replicas=integer(1), **own)
        x = g.host("TPUReplicatedInput", x, T=FLOAT, N=integer(1))
        for op in ("Neg", "Tanh"):
            x = g.host(op, x, f"^{metadata}", name="", T=FLOAT, **own)
        x = g.host(
            "Abs", g.host("TPUReplicatedOutput", x, T=FLOAT, num_replicas=integer(1)), T=FLOAT
        )
    return x


def mlir(nodes: int) -> str:
    """A cluster with a chain of ops, half of which are in functions."""
    tpu, unary = '_tpu_replicate = "cluster"', "(!v) -> !v"
    library = ["!v = tensor<4x4xf32>"]
    lines = [
        "func.func @main() -> !v {",
        f'"tf.TPUReplicateMetadata"() {{{tpu}, num_replicas = 1}} : () -> ()',
        f'%b0 = "tf.Const"() {{{tpu}, value = dense<3.0> : !v}} : () -> !v',
    ]
    for i in range(count := nodes // 4):
        library += [
            f"func.func private @f{i}(%x: !v) -> !v {{",
            f'%y = "tf.Neg"(%x) : {unary}\n%z = "tf.Tanh"(%y) : {unary}\nreturn %z : !v\n}}',
        ]
        lines += [
            f'%a{i} = "tf.AddV2"(%b{i}, %b0) {{{tpu}}} : (!v, !v) -> !v',
            f'%b{i + 1} = "tf.PartitionedCall"(%a{i}) {{{tpu}, f = @f{i}}} : {unary}',
        ]
    lines += [f'%out = "tf.TPUReplicatedOutput"(%b{count}) : {unary}', "return %out : !v", "}"]
    return "\n".join(library + lines)


def _graph_def(build: Callable[[Graph, int], str], on_tpu: bool) -> Callable[[int], Proto]:
    def make(nodes: int) -> Proto:
        graph = Graph(on_tpu)
        return graph.finish(build(graph, nodes))

    return make


def _binary(build: Callable[[Graph, int], str], on_tpu: bool) -> Callable[[int], bytes]:
    return lambda nodes: _graph_def(build, on_tpu)(nodes).binary


# Each gives the content of a file with about that many nodes.
SHAPES: dict[str, Callable[[int], bytes]] = {
    **{b.__name__: _binary(b, True) for b in (chain, elementwise, fan, variables, live, functions)},
    **{f"host-{b.__name__}": _binary(b, False) for b in (chain, fan, variables, functions)},
    "clusters": _binary(clusters, False),
    "text": lambda nodes: _graph_def(variables, True)(nodes).text.encode(),
    "mlir": lambda nodes: mlir(nodes).encode(),
}
