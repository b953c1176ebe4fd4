"""Turns each map_outside_compilation of a program into one outside compilation for each tile."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from tensorflow.compiler.xla.xla_data_pb2 import OpSharding
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_INT32

from softpod.dropin.rewrite.body import Body, Node, Port, make_node
from softpod.dropin.rewrite.library import Library, callees

_MAP = "_xla_map_outside_compilation"


def unroll_maps(program: GraphDef) -> None:
    functions = {function.signature.name: function for function in program.library.function}
    library = Library(functions.get)
    if _has_maps(program.node):
        unrolled = GraphDef()
        _unroll(Body.of_graph(program.node, library)).write_nodes(unrolled.node)
        del program.node[:]
        program.node.extend(unrolled.node)
    for function in functions.values():
        if _has_maps(function.node_def):
            function.CopyFrom(_unroll(Body.of_function(function, library)).to_function())


def _has_maps(nodes: Iterable[NodeDef]) -> bool:
    return any(_MAP in node.attr for node in nodes)


def _unroll(body: Body) -> Body:
    maps = defaultdict(list)
    for node in body.nodes.values():
        if (mark := node.definition.attr.get(_MAP)) and mark.b:
            maps[node.text_attr("_xla_outside_compilation")].append(node)
            if callees(node.definition):  # It was traced with the shapes of whole tensors.
                node.definition.attr.pop("output_shapes", None)
        node.definition.attr.pop(_MAP, None)
    for members in maps.values():
        _Map(body, members).unroll()
    return body


def _tile_counts(node: Node) -> tuple[int, ...]:
    """Along each axis of its result. Empty unless it splits that."""
    attrs = node.definition.attr
    stated = attrs.get("_XlaSharding") if node.op == "XlaSharding" else None
    sharding = OpSharding.FromString(stated.s if stated else b"")
    counts = tuple(sharding.tile_assignment_dimensions)
    return counts[
        : len(counts) - sharding.replicate_on_last_tile_dim - len(sharding.last_tile_dims)
    ]


class _Map:
    def __init__(self, body: Body, members: list[Node]) -> None:
        self._body, self._members = body, members
        self._names = {node.name for node in members}
        self._numbers = itertools.count()
        entering = dict.fromkeys(p for n in members for p in n.inputs if p[0] not in self._names)
        self._split = [port for port in entering if _tile_counts(body.producer(port))]
        tilings = {_tile_counts(body.producer(port)) for port in self._split}
        if len(tilings) != 1:
            raise ValueError(
                f"the arguments of the map_outside_compilation that holds '{members[0].name}' must "
                "come straight from experimental_split_to_logical_devices, and be split alike"
            )
        self._axes = [(axis, count) for axis, count in enumerate(tilings.pop()) if count > 1]

    def unroll(self) -> None:
        others = [node for node in self._body.nodes.values() if node.name not in self._names]
        inputs = {port: self._cut(port) for port in self._split}
        copies = self._copy_members(inputs)
        joined: dict[Port, Port] = {}
        for ports in (*(node.inputs for node in others), self._body.results):
            for position, port in enumerate(ports):
                if port[0] in self._names:
                    if port not in joined:
                        joined[port] = self._join([(copy[port[0]], port[1]) for copy in copies])
                    ports[position] = joined[port]

    def _copy_members(self, inputs: dict[Port, list[Port]]) -> list[dict[str, str]]:
        """Gives each tile's names for the members. They themselves take the last tile."""
        tiles = len(inputs[self._split[0]])
        copies = [
            {name: self._body.unused_name(f"{name}/tile_{tile}") for name in self._names}
            for tile in range(tiles - 1)
        ] + [{name: name for name in self._names}]
        for tile, names in enumerate(copies):
            for member in self._members:
                copy = make_node(names[member.name], member.op)
                copy.definition.CopyFrom(member.definition)
                copy.definition.name = copy.name
                copy.inputs = [
                    inputs[name, i][tile] if (name, i) in inputs else (names.get(name, name), i)
                    for name, i in member.inputs
                ]
                copy.controls = [names.get(name, name) for name in member.controls]
                if tile:  # So whatever waits for the member waits for every tile.
                    copy.controls.append(copies[tile - 1][member.name])
                self._body.nodes[copy.name] = copy
        return copies

    def _cut(self, whole: Port) -> list[Port]:
        pieces = [whole]
        for axis, count in self._axes:
            splits = [self._add("Split", [self._axis(axis), piece], whole) for piece in pieces]
            for split in splits:
                split.definition.attr["num_split"].i = count
            pieces = [(split.name, i) for split in splits for i in range(count)]
        return pieces

    def _join(self, pieces: list[Port]) -> Port:
        for axis, count in reversed(self._axes):
            rows = [pieces[first : first + count] for first in range(0, len(pieces), count)]
            joins = [self._add("ConcatV2", [*row, self._axis(axis)], row[0]) for row in rows]
            for join in joins:
                join.definition.attr["N"].i = count
            pieces = [(join.name, 0) for join in joins]
        return pieces[0]

    def _axis(self, axis: int) -> Port:
        constant = self._add("Const", [])
        attrs = constant.definition.attr
        attrs["dtype"].type = attrs["value"].tensor.dtype = DT_INT32
        attrs["value"].tensor.int_val.append(axis)
        return constant.name, 0

    def _add(self, op: str, inputs: list[Port], typed_like: Port | None = None) -> Node:
        first = self._members[0]
        name = self._body.unused_name(f"{first.name}/{op}_{next(self._numbers)}")
        node = self._body.nodes[name] = make_node(name, op, inputs)
        if cluster := first.definition.attr.get("_tpu_replicate"):
            node.definition.attr["_tpu_replicate"].CopyFrom(cluster)
        if typed_like:
            node.definition.attr["T"].type = self._body.dtype(typed_like)
        return node
