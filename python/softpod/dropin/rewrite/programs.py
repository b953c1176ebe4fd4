"""Turns a region into a graph of its own, for softpod to run."""

import dataclasses
from collections.abc import Container

from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.python.framework import versions

from softpod.dropin import plugin
from softpod.dropin.rewrite import foreign, maps
from softpod.dropin.rewrite.body import Body, Node, Port, graph_inputs
from softpod.dropin.rewrite.regions import QUEUE_OPS, Region, cluster_of, host_identities
from softpod.dropin.rewrite.resources import Use, UseAnalysis

_FOLDED = frozenset({"Const", "GuaranteeConst", "Shape", "ShapeN", "Size", "Rank"})


@dataclasses.dataclass
class Variable:
    handle: Port
    placeholder: str
    dtype: int  # DT_INVALID if only its shape matters, so that no node states its type.
    is_written: bool


@dataclasses.dataclass
class Program:
    """The ports and controls name nodes of the host, outside the region."""

    graph: GraphDef
    feeds: dict[Port, str] = dataclasses.field(default_factory=dict)
    variables: list[Variable] = dataclasses.field(default_factory=list)
    controls: list[str] = dataclasses.field(default_factory=list)
    fetches: list[Port] = dataclasses.field(default_factory=list)
    targets: list[str] = dataclasses.field(default_factory=list)
    may_wait: bool = False


def make_program(
    body: Body, region: Region, exported: list[Node], awaited: Container[str], uses: UseAnalysis
) -> Program:
    """It fetches every output of `exported`, and runs the effects and the nodes in `awaited`."""
    nodes = [*region.borrowed, *region.owned]
    inside = set(nodes)
    program = Program(GraphDef())
    program.graph.versions.producer = versions.GRAPH_DEF_VERSION
    placeholders = _add_placeholders(body, nodes, inside, uses, program)
    for node in nodes:
        copy = program.graph.node.add()
        copy.CopyFrom(node.definition)
        copy.attr.pop("_class", None)
        controls = [name for name in node.controls if body.nodes[name] in inside]
        program.controls += (name for name in node.controls if body.nodes[name] not in inside)
        copy.input[:] = graph_inputs((placeholders.get(p, p) for p in node.inputs), controls)
    program.graph.library.function.extend(body.library.closure(n.definition for n in nodes))

    program.fetches = [(n.name, i) for n in exported for i in range(len(body.output_types(n)))]
    program.targets = [n.name for n in region.owned if n.name in awaited or _is_effect(body, n)]
    if region.only_compiles:
        for variable in program.variables:
            variable.is_written = False
    maps.unroll_maps(program.graph)
    program.may_wait = foreign.send_to_tensorflow(program.graph) or _uses_queues(program.graph)
    return program


def _add_placeholders(
    body: Body, nodes: list[Node], inside: set[Node], uses: UseAnalysis, program: Program
) -> dict[Port, Port]:
    """Gives each tensor that enters the region a placeholder, and each variable just one."""
    entering = dict.fromkeys(p for n in nodes for p in n.inputs if body.producer(p) not in inside)
    sources: dict[Port, list[Port]] = {}
    for port in entering:
        is_handle = body.dtype(port) == types_pb2.DT_RESOURCE
        chain = list(host_identities(body, port)) if is_handle else []
        program.controls += (node.name for node in chain[:1])
        sources.setdefault(chain[-1].inputs[0] if chain else port, []).append(port)

    placeholders = {}
    for source, ports in sources.items():
        name = body.unused_name(f"{source[0]}/input_{source[1]}")
        program.graph.node.add(name=name, op="Placeholder").attr["dtype"].type = body.dtype(source)
        is_constant = plugin.is_strict() and _is_foldable(body, source)
        entry = _guarantee_constant(body, program, name, source) if is_constant else name
        placeholders.update(dict.fromkeys(ports, (entry, 0)))
        use = Use()
        for port in ports if body.dtype(source) == types_pb2.DT_RESOURCE else ():
            use.include(uses.of_tensor(body, port, inside))
        if use.is_variable:
            program.variables.append(Variable(source, name, use.dtype, use.is_written))
        else:
            program.feeds[source] = name
    return placeholders


def _is_foldable(body: Body, port: Port) -> bool:
    """Whether the tensor follows from constants and shapes, which a placeholder would hide."""
    seen, waiting = set(), [body.producer(port)]
    while waiting:
        node = waiting.pop()
        if node in seen or node.op in _FOLDED:
            continue
        if not node.inputs or cluster_of(node) or body.library.signature(node.op).is_stateful:
            return False
        seen.add(node)
        waiting += map(body.producer, node.inputs)
    return True


def _guarantee_constant(body: Body, program: Program, placeholder: str, source: Port) -> str:
    name = body.unused_name(f"{placeholder}/constant")
    node = program.graph.node.add(name=name, op="GuaranteeConst", input=[placeholder])
    node.attr["T"].type = body.dtype(source)
    return name


def _is_effect(body: Body, node: Node) -> bool:
    """Whether the node runs even if nothing waits for it."""
    if node.op == "TPUReplicateMetadata" or body.library.signature(node.op).is_stateful:
        return True
    return not cluster_of(node) and not body.output_types(node)


def _uses_queues(graph: GraphDef) -> bool:
    lists = [graph.node, *(function.node_def for function in graph.library.function)]
    return any(node.op in QUEUE_OPS for nodes in lists for node in nodes)
