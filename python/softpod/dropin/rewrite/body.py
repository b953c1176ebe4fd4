"""The nodes of a graph or of a function, in one form.

A graph names a tensor "node:3", and a function "node:argument:1". Here both are a Port.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from softpod.dropin.rewrite.library import Library

Port = tuple[str, int]

PARAMETER = "_Arg"
_REFERENCE_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT plus this.


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    name: str
    op: str
    definition: NodeDef  # Its own inputs are out of date.
    inputs: list[Port]
    controls: list[str]

    def text_attr(self, name: str) -> str:
        attrs = self.definition.attr
        return attrs[name].s.decode() if name in attrs else ""


def make_node(
    name: str, op: str, inputs: Iterable[Port] = (), controls: Iterable[str] = ()
) -> Node:
    return Node(name, op, NodeDef(name=name, op=op), list(inputs), list(dict.fromkeys(controls)))


def graph_name(port: Port) -> str:
    return f"{port[0]}:{port[1]}" if port[1] else port[0]


def node_name(text: str) -> str:
    """The node of "name", "name:1" or "^name"."""
    return text.removeprefix("^").partition(":")[0]


def graph_inputs(inputs: Iterable[Port], controls: Iterable[str]) -> list[str]:
    return [*map(graph_name, inputs), *("^" + name for name in controls)]


class Body:
    """It shares the definitions that it is made from, and never changes them."""

    def __init__(self, definitions: Iterable[NodeDef], library: Library) -> None:
        self.library = library
        self.nodes = {d.name: Node(d.name, d.op, d, [], []) for d in definitions}
        self.function: FunctionDef | None = None
        self.parameters: list[str] = []
        self.results: list[Port] = []
        self.targets: list[str] = []  # A function's control outputs.
        self._layouts: dict[Node, tuple[dict[str, int], list[int]]] = {}

    @classmethod
    def of_graph(cls, definitions: Iterable[NodeDef], library: Library) -> "Body":
        body = cls(definitions, library)
        body._read_edges()
        return body

    @classmethod
    def of_function(cls, function: FunctionDef, library: Library) -> "Body":
        body = cls(function.node_def, library)
        body.function = function
        for argument in function.signature.input_arg:
            parameter = body.nodes[argument.name] = make_node(argument.name, PARAMETER)
            body._layouts[parameter] = ({}, [argument.type])
            body.parameters.append(argument.name)
        body._read_edges()
        body.results = [body._parse(function.ret[a.name]) for a in function.signature.output_arg]
        body.targets = sorted(function.control_ret.values())
        return body

    def producer(self, port: Port) -> Node:
        return self.nodes[port[0]]

    def dtype(self, port: Port) -> int:
        return self.output_types(self.producer(port))[port[1]] % _REFERENCE_OFFSET

    def output_types(self, node: Node) -> list[int]:
        return self._layout(node)[1]

    def attr(self, node: Node, name: str) -> Any:
        """The node's value or the op's default; None if there is neither."""
        if name in node.definition.attr:
            return node.definition.attr[name]
        declared = self.library.signature(node.op).attr
        return next((attr.default_value for attr in declared if attr.name == name), None)

    @functools.cached_property
    def readers(self) -> dict[Port, list[tuple[Node, int]]]:
        """Each tensor's readers with the input's position, as they were at the first use."""
        readers = defaultdict(list)
        for node in self.nodes.values():
            for position, port in enumerate(node.inputs):
                readers[port].append((node, position))
        return dict(readers)

    def unused_name(self, wanted: str) -> str:
        while wanted in self.nodes:
            wanted += "_"
        return wanted

    def write_nodes(self, out: Any) -> None:
        """Appends copies to a GraphDef's or FunctionDef's list, whichever this came from."""
        spell = graph_name if self.function is None else self._function_name
        for node in self.nodes.values():
            if node.op != PARAMETER:
                copy = out.add()
                copy.CopyFrom(node.definition)
                copy.input[:] = [*map(spell, node.inputs), *("^" + c for c in node.controls)]

    def to_function(self) -> FunctionDef:
        out = FunctionDef()
        out.CopyFrom(self.function)
        del out.node_def[:]
        self.write_nodes(out.node_def)
        for argument, port in zip(out.signature.output_arg, self.results, strict=True):
            out.ret[argument.name] = self._function_name(port)
        return out

    def _function_name(self, port: Port) -> str:
        for argument, first in reversed(self._layout(self.producer(port))[0].items()):
            if first <= port[1]:
                return f"{port[0]}:{argument}:{port[1] - first}"
        return port[0]

    def _read_edges(self) -> None:
        for node in self.nodes.values():
            for text in node.definition.input:
                if text.startswith("^"):
                    node.controls.append(text[1:])
                else:
                    node.inputs.append(self._parse(text))

    def _parse(self, text: str) -> Port:
        name, *rest = text.split(":")
        if self.function is None or not rest:
            return name, int(rest[0]) if rest else 0
        if self.nodes[name].op == PARAMETER:
            return name, 0
        first = self._layout(self.nodes[name])[0][rest[0]]
        return name, first + (int(rest[1]) if len(rest) > 1 else 0)

    def _layout(self, node: Node) -> tuple[dict[str, int], list[int]]:
        """Where each of the op's output arguments begins, and the type of every output."""
        if node not in self._layouts:
            firsts: dict[str, int] = {}
            types: list[int] = []
            for argument in self.library.signature(node.op).output_arg:
                firsts[argument.name] = len(types)
                types += self._argument_types(node, argument)
            self._layouts[node] = firsts, types
        return self._layouts[node]

    def _argument_types(self, node: Node, argument: Any) -> list[int]:
        if argument.type_list_attr:
            return list(self.attr(node, argument.type_list_attr).list.type)
        dtype = self.attr(node, argument.type_attr).type if argument.type_attr else argument.type
        count: int = self.attr(node, argument.number_attr).i if argument.number_attr else 1
        return [dtype] * count
