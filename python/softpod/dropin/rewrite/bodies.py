"""A program's graph and functions seen alike, and how values pass between them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_VARIANT
from tensorflow.python.framework import op_def_registry

# For each op that calls functions, how many of its first inputs are not their arguments.
CALLS = {
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], 1),
    **dict.fromkeys(["While", "StatelessWhile", "PartitionedCall", "StatefulPartitionedCall"], 0),
    **dict.fromkeys(["TPUPartitionedCall", "BatchFunction"], 0),
}

# A body's name, a node's or an argument's, and the index among all of its outputs.
Value = tuple[str, str, int]


def attribute(node: NodeDef, name: str) -> Any:
    """Its default, if the node leaves it out."""
    if name in node.attr:
        return node.attr[name]
    return next(a.default_value for a in op_def_registry.get(node.op).attr if a.name == name)


def _types(node: NodeDef, argument: Any) -> list[int]:
    if argument.type_list_attr:
        return list(attribute(node, argument.type_list_attr).list.type)
    dtype = attribute(node, argument.type_attr).type if argument.type_attr else argument.type
    return [dtype] * (attribute(node, argument.number_attr).i if argument.number_attr else 1)


@dataclass
class Body:
    """The program's own graph, whose name is empty, or one of its functions."""

    name: str
    nodes: dict[str, NodeDef]
    function: Any = None
    library: dict[str, "Body"] = field(default_factory=dict, repr=False)

    def signature(self, node: NodeDef) -> Any:
        """None for an op that TensorFlow does not know."""
        if node.op in self.library:
            return self.library[node.op].function.signature
        return op_def_registry.get(node.op)

    def input_types(self, node: NodeDef) -> list[int]:
        return [t for argument in self.signature(node).input_arg for t in _types(node, argument)]

    def output_types(self, node: NodeDef) -> list[int]:
        return [t for argument in self.signature(node).output_arg for t in _types(node, argument)]

    def callees(self, node: NodeDef) -> Iterator["Body"]:
        names = [node.op]
        for value in node.attr.values():
            names += [value.func.name, *(function.name for function in value.list.func)]
        return (self.library[name] for name in names if name in self.library)

    def value(self, tensor: str) -> Value:
        """Reads "node:1" in a graph, or "node:argument:1" in a function."""
        name, *parts = tensor.split(":")
        index = int(parts[-1]) if parts and parts[-1].isdigit() else 0
        if self.function is not None and parts and (known := self.signature(self.nodes[name])):
            for argument in known.output_arg:
                if argument.name == parts[0]:
                    break
                index += len(_types(self.nodes[name], argument))
        return self.name, name, index

    def inputs(self, node: NodeDef) -> list[Value]:
        return [self.value(tensor) for tensor in node.input if not tensor.startswith("^")]

    def arguments(self) -> list[Value]:
        return [(self.name, argument.name, 0) for argument in self.function.signature.input_arg]

    def results(self) -> list[Value]:
        outputs = self.function.signature.output_arg
        return [self.value(self.function.ret[output.name]) for output in outputs]


def bodies_of(program: GraphDef) -> list[Body]:
    """The graph comes first."""
    library: dict[str, Body] = {}
    for function in program.library.function:
        name = function.signature.name
        library[name] = Body(name, {node.name: node for node in function.node_def}, function, library)
    return [Body("", {node.name: node for node in program.node}, None, library), *library.values()]


def is_call(body: Body, node: NodeDef) -> bool:
    return node.op in CALLS or node.op in body.library


def _edges(body: Body, node: NodeDef) -> Iterator[tuple[Value, Value]]:
    """Pairs of values, where the second is a variant that is the first, or is made from it."""
    inputs, types = body.inputs(node), body.output_types(node)
    outputs = [(body.name, node.name, i) for i in range(len(types))]
    if is_call(body, node):
        for callee in body.callees(node):
            yield from zip(inputs[CALLS.get(node.op, 0) :], callee.arguments(), strict=False)
            if "cond" not in node.attr or node.attr["cond"].func.name != callee.name:
                yield from zip(callee.results(), outputs, strict=False)
            if "body" in node.attr:
                yield from zip(outputs, callee.arguments(), strict=False)
    elif node.op == "IdentityN":
        yield from zip(inputs, outputs, strict=True)
    else:
        whole = (body.name, node.name, -1)
        yield from ((value, whole) for value in inputs)
        yield from ((whole, out) for out, t in zip(outputs, types, strict=True) if t == DT_VARIANT)


def follow_variants(bodies: list[Body], is_source: Callable[[Body, NodeDef], bool]) -> set[Value]:
    """The variants that the sources make, wherever they go, and those that are made from them."""
    pending = [
        (body.name, node.name, index)
        for body in bodies
        for node in body.nodes.values()
        if is_source(body, node)
        for index, dtype in enumerate(body.output_types(node))
        if dtype == DT_VARIANT
    ]
    followers = defaultdict(list)
    for body in bodies if pending else ():
        for node in filter(body.signature, body.nodes.values()):
            for value, follower in _edges(body, node):
                followers[value].append(follower)
    reached = set()
    while pending:
        reached.add(value := pending.pop())
        pending += followers.pop(value, ())
    return reached
