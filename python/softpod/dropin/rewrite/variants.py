"""Follows variants through a program's graph and functions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tensorflow.core.framework.types_pb2 import DT_VARIANT

from softpod.dropin.rewrite.body import Body, Node
from softpod.dropin.rewrite.library import callees

_BRANCHES = {"Case", "If", "StatelessCase", "StatelessIf"}

# A node's output, or without an index the node itself.
_Vertex = Node | tuple[Node, int]


def users_of_variants(bodies: Mapping[str, Body], is_source: Callable[[Node], bool]) -> set[Node]:
    """The nodes, calls apart, that take a source's variant or one that was made from it."""
    pending: list[_Vertex] = [
        variant
        for body in bodies.values()
        for node in filter(is_source, body.nodes.values())
        for variant in _variants(body, node)
    ]
    followers = defaultdict(list)
    for body in bodies.values() if pending else ():
        for node in body.nodes.values():
            for vertex, follower in _edges(bodies, body, node):
                followers[vertex].append(follower)
    users = set()
    while pending:
        if isinstance(vertex := pending.pop(), Node):
            users.add(vertex)
        pending += followers.pop(vertex, ())
    return users


def _variants(body: Body, node: Node) -> list[_Vertex]:
    return [(node, i) for i, dtype in enumerate(body.output_types(node)) if dtype == DT_VARIANT]


def _edges(bodies: Mapping[str, Body], body: Body, node: Node) -> Iterator[tuple[_Vertex, _Vertex]]:
    inputs = [(body.nodes[name], i) for name, i in node.inputs]
    outputs = [(node, i) for i in range(len(body.output_types(node)))]
    if node.op == "IdentityN":
        yield from zip(inputs, outputs, strict=True)
    elif names := [name for name in callees(node.definition) if name in bodies]:
        loop = node.definition.attr.get("body")
        for name in names:
            callee = bodies[name]
            parameters = [(callee.nodes[parameter], 0) for parameter in callee.parameters]
            results = [(callee.nodes[result], i) for result, i in callee.results]
            yield from zip(inputs[node.op in _BRANCHES :], parameters, strict=False)
            if loop is not None:
                yield from zip(outputs, parameters, strict=False)
            if loop is None or loop.func.name == name:
                yield from zip(results, outputs, strict=False)
    else:
        yield from ((value, node) for value in inputs)
        yield from ((node, variant) for variant in _variants(body, node))
