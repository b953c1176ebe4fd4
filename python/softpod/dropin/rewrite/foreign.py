"""Turns the nodes of a program that only TensorFlow can run into calls back to it."""

import enum
import functools
import itertools
import logging
import re
from collections.abc import Iterator, Mapping

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_RESOURCE, DT_VARIANT
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels, op_def_registry

from softpod.dropin import plugin
from softpod.dropin.rewrite.body import Body, Node, make_node
from softpod.dropin.rewrite.library import Library, callees
from softpod.dropin.rewrite.regions import cluster_of
from softpod.dropin.rewrite.variants import users_of_variants

# The ops on the resources and variants that a program keeps for itself.
_OWN_OBJECTS = re.compile(
    r"Variable|^Var[A-Z]|^Resource(Apply|SparseApply|Gather|Scatter|Strided|CountUpTo)|^Rng"
    r"|^Stateful|^DisableCopyOnRead|^DestroyResourceOp|^Tensor(Array|List)|TensorList$|^Stack"
    r"|^Optional"
)
# These hand a value on without looking at it.
_PLUMBING = re.compile(
    r"Identity|IdentityN|Switch|_SwitchN|Merge|Enter|Exit|NextIteration|Snapshot|StopGradient"
    r"|TPUReplicatedInput|TPUReplicatedOutput|_Arg|_Retval"
)
# softpod has these too, but would miss a notebook's output and TensorFlow's file systems.
_INPUT_AND_OUTPUT = {"Print", "PrintV2", "ReadFile", "WriteFile", "MatchingFiles"}
_INPUT_AND_OUTPUT |= {"SaveV2", "RestoreV2", "MergeV2Checkpoints"}
# TensorFlow calls these stateful, but an extra run to learn their shapes does no harm.
_HARMLESS = re.compile(r"^LookupTable(Find|Size|Export)|^Random|^Timestamp$|^RestoreV2$")

_GRAPH = ""  # Among the names of the functions.

_warned: set[str] = set()


class _Place(enum.IntEnum):
    CORE = 0
    CORE_OR_HOST = 1  # In a cluster that allows soft placement.
    HOST = 2


def send_to_tensorflow(program: GraphDef) -> bool:
    """Changes the nodes that TensorFlow must run, and says whether there were any."""
    functions = {function.signature.name: function for function in program.library.function}
    nodes = itertools.chain(program.node, *(f.node_def for f in functions.values()))
    if not any(map(_is_source, nodes)):
        return False
    library = Library(functions.get)
    bodies = {name: Body.of_function(function, library) for name, function in functions.items()}
    bodies[_GRAPH] = Body.of_graph(program.node, library)
    users = users_of_variants(bodies, lambda node: _is_source(node.definition))
    # softpod will refuse those that may not leave their core, as a TPU does.
    chosen = {
        node: (body, place)
        for node, (body, place) in _find_places(bodies).items()
        if _is_for_tensorflow(node.op) or (node in users and not _PLUMBING.fullmatch(node.op))
    }
    for node, (body, place) in chosen.items():
        if place == _Place.CORE_OR_HOST:
            _warn_if_lacking(node.op)
        if node.op != "Print":
            _make_foreign(body, node)
    for node, (body, _) in chosen.items():
        if node.op == "Print":  # Last, so that it copies the new names of its inputs.
            _make_foreign(body, _split_print(program, body, node))
    if chosen:
        context.ensure_initialized()
        plugin.use_eager_context(context.context()._handle)
    return bool(chosen)


# ---- Which nodes ----


@functools.cache
def _uses_foreign_objects(op: str) -> bool:
    signature = op_def_registry.get(op)
    types = {argument.type for argument in (*signature.input_arg, *signature.output_arg)}
    return bool(types & {DT_RESOURCE, DT_VARIANT}) and not _OWN_OBJECTS.search(op)


@functools.cache
def _is_for_tensorflow(op: str) -> bool:
    signature = op_def_registry.get(op)
    if signature is None or _PLUMBING.fullmatch(op) or _OWN_OBJECTS.search(op):
        return False
    if any(argument.is_ref for argument in (*signature.input_arg, *signature.output_arg)):
        return False
    wanted = (
        op in _INPUT_AND_OUTPUT or op not in plugin.supported_ops() or _uses_foreign_objects(op)
    )
    return wanted and any(
        kernel.device_type in ("CPU", "DEFAULT")
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )


def _is_source(node: NodeDef) -> bool:
    """Whether the node is TensorFlow's, or brings in a variant that is."""
    if node.op == "Placeholder":
        return bool(node.attr["dtype"].type == DT_VARIANT)
    return _is_for_tensorflow(node.op)


def _warn_if_lacking(op: str) -> None:
    """A TPU might have run it, so its cost would come as a surprise."""
    if op in plugin.supported_ops() or op in _warned or _uses_foreign_objects(op):
        return
    _warned.add(op)
    logging.getLogger("softpod").warning(
        "softpod lacks the op %s, so TensorFlow runs it on the host, once for each replica", op
    )


# ---- Where they are ----


def _places_in(body: Body, callers: _Place) -> Iterator[tuple[Node, _Place]]:
    clusters = {
        cluster_of(node): _Place(body.attr(node, "allow_soft_placement").b)
        for node in body.nodes.values()
        if node.op == "TPUReplicateMetadata"
    }
    for node in body.nodes.values():
        is_marked = "_xla_outside_compilation" in node.definition.attr
        yield node, _Place.HOST if is_marked else clusters.get(cluster_of(node), callers)


def _find_places(bodies: Mapping[str, Body]) -> dict[Node, tuple[Body, _Place]]:
    """A function with several callers takes the freest of their places."""
    places = {}
    visited: dict[str, _Place] = {}
    pending = [(_GRAPH, _Place.HOST)]
    while pending:
        name, callers = pending.pop()
        if name in bodies and visited.get(name, -1) < callers:
            visited[name] = callers
            for node, place in _places_in(bodies[name], callers):
                places[node] = bodies[name], place
                if not _is_for_tensorflow(node.op):  # TensorFlow has its own copy of the callees.
                    pending += ((callee, place) for callee in callees(node.definition))
    return places


# ---- Changing them ----


def _split_print(program: GraphDef, body: Body, node: Node) -> Node:
    """Print also hands on its first input, which need not leave the core. Returns the printer."""
    printer = make_node(body.unused_name(f"{node.name}/print"), node.op, node.inputs)
    printer.definition = (program.node if body.function is None else body.function.node_def).add()
    printer.definition.CopyFrom(node.definition)
    printer.definition.name = printer.name
    node.definition.op = "Identity"
    node.definition.input[1:] = [f"^{printer.name}"]
    for name in ("U", "message", "first_n", "summarize"):
        node.definition.attr.pop(name, None)
    return printer


def _make_foreign(body: Body, node: Node) -> None:
    """The request is the op, then each attribute's name and value, for plugin/foreign.c."""
    signature, attrs = body.library.signature(node.op), node.definition.attr
    output_types = body.output_types(node)
    declared = attrs.get("_output_shapes") or attrs.get("output_shapes")
    shapes = list(declared.list.shape) if declared else []
    request = [node.op.encode()]
    for name in (known.name for known in signature.attr):
        request += [name.encode(), body.attr(node, name).SerializeToString()]
        attrs.pop(name, None)

    has_effects = signature.is_stateful and not _HARMLESS.search(node.op)
    node.definition.op = "SoftpodForeignCall" if has_effects else "SoftpodForeignQuery"
    attrs["request"].list.s.extend(request)
    attrs["Tin"].list.type.extend(map(body.dtype, node.inputs))
    attrs["Tout"].list.type.extend(output_types)
    attrs["output_shapes"].list.shape.extend(shapes)
    if body.function is not None:
        _rename_outputs(body, body.function, node)


def _rename_outputs(body: Body, function: FunctionDef, node: Node) -> None:
    for i in range(len(body.output_types(node))):
        for reader, position in body.readers.get((node.name, i), ()):
            reader.definition.input[position] = f"{node.name}:outputs:{i}"
    for argument, (name, i) in zip(function.signature.output_arg, body.results, strict=True):
        if name == node.name:
            function.ret[argument.name] = f"{name}:outputs:{i}"
