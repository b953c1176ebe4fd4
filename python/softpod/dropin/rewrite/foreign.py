"""Turns the nodes of a program that only TensorFlow can run into calls back to it."""

import ctypes
import enum
import functools
import itertools
import logging
import re
from collections.abc import Iterator

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_RESOURCE, DT_VARIANT
from tensorflow.python.framework import kernels, op_def_registry

from softpod._native import library_path
from softpod.dropin.rewrite.bodies import Body, attribute, bodies_of, follow_variants, is_call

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
_INPUT_AND_OUTPUT = frozenset(
    "Print PrintV2 ReadFile WriteFile MatchingFiles SaveV2 RestoreV2 MergeV2Checkpoints".split()
)
# TensorFlow calls these stateful, but an extra run to learn their shapes does no harm.
_HARMLESS = re.compile(r"^LookupTable(Find|Size|Export)|^Random|^Timestamp$|^RestoreV2$")

_warned: set[str] = set()


class _Place(enum.IntEnum):
    CORE = 0
    CORE_OR_HOST = 1  # In a cluster that allows soft placement.
    HOST = 2


def send_to_tensorflow(program: GraphDef) -> bool:
    """Changes the nodes that TensorFlow must run, and says whether there were any."""
    bodies = bodies_of(program)
    variants = follow_variants(bodies, _makes_foreign_values)
    chosen = {
        body.name: [
            node
            for node in body.nodes.values()
            if _needs_tensorflow(body, node)
            or ((body.name, node.name, -1) in variants and not _PLUMBING.fullmatch(node.op))
        ]
        for body in bodies
    }
    if not any(chosen.values()):
        return False
    places = _find_places(bodies[0])
    changed = False
    for body in bodies:
        # On a core they stay as they are, so that softpod's refusal names them.
        nodes = [node for node in chosen[body.name] if places.get((body.name, node.name))]
        for node in nodes:
            _warn_if_moved(node.op, places[body.name, node.name])
        if nodes:
            _convert(program, body, nodes)
            changed = True
    return changed


# ---- Which nodes ----


@functools.cache
def _softpod_ops() -> frozenset[str]:
    name_of = ctypes.CDLL(str(library_path("libsoftpod.so"))).sp_supported_op
    name_of.argtypes, name_of.restype = [ctypes.c_size_t], ctypes.c_char_p
    return frozenset(map(bytes.decode, itertools.takewhile(bool, map(name_of, itertools.count()))))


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
    wanted = op in _INPUT_AND_OUTPUT or op not in _softpod_ops() or _uses_foreign_objects(op)
    return wanted and any(
        kernel.device_type in ("CPU", "DEFAULT")
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )


def _needs_tensorflow(body: Body, node: NodeDef) -> bool:
    return not is_call(body, node) and _is_for_tensorflow(node.op)


def _makes_foreign_values(body: Body, node: NodeDef) -> bool:
    return node.op == "Placeholder" or _needs_tensorflow(body, node)


def _warn_if_moved(op: str, place: _Place) -> None:
    """A TPU might have run it, so its cost would come as a surprise."""
    if place == _Place.HOST or op in _softpod_ops() or op in _warned or _uses_foreign_objects(op):
        return
    _warned.add(op)
    logging.getLogger("softpod").warning(
        "softpod lacks the op %s, so TensorFlow runs it on the host, once for each replica", op
    )


# ---- Where they are ----


def _cluster_of(node: NodeDef) -> bytes | None:
    names = ("_tpu_replicate", "_replication_info")
    return next((bytes(node.attr[name].s) for name in names if name in node.attr), None)


def _places_in(body: Body, callers: _Place) -> Iterator[tuple[NodeDef, _Place]]:
    clusters = {
        _cluster_of(node): _Place(attribute(node, "allow_soft_placement").b)
        for node in body.nodes.values()
        if node.op == "TPUReplicateMetadata"
    }
    for node in body.nodes.values():
        is_marked = "_xla_outside_compilation" in node.attr
        yield node, _Place.HOST if is_marked else clusters.get(_cluster_of(node), callers)


def _find_places(graph: Body) -> dict[tuple[str, str], _Place]:
    """By body and node. A function with several callers takes the freest of their places."""
    places: dict[tuple[str, str], _Place] = {}
    visited: dict[str, _Place] = {}
    pending = [(graph, _Place.HOST)]
    while pending:
        body, callers = pending.pop()
        if visited.get(body.name, -1) < callers:
            visited[body.name] = callers
            for node, place in _places_in(body, callers):
                places[body.name, node.name] = place
                pending += [(callee, place) for callee in body.callees(node)]
    return places


# ---- Changing them ----


def _convert(program: GraphDef, body: Body, nodes: list[NodeDef]) -> None:
    nodes = [_split_print(program, body, node) if node.op == "Print" else node for node in nodes]
    if body.function is not None:
        _rename_outputs(body, {node.name for node in nodes})
    for node in nodes:
        _make_foreign(body, node)


def _split_print(program: GraphDef, body: Body, node: NodeDef) -> NodeDef:
    """Print also hands on its first input, which need not leave the core. Returns the printer."""
    printer = (program.node if body.function is None else body.function.node_def).add()
    printer.CopyFrom(node)
    while printer.name in body.nodes:
        printer.name += "/print"
    body.nodes[printer.name] = printer
    node.op = "Identity"
    node.input[1:] = [f"^{printer.name}"]
    for name in ("U", "message", "first_n", "summarize"):
        node.attr.pop(name, None)
    return printer


def _rename_outputs(body: Body, names: set[str]) -> None:
    def renamed(tensor: str) -> str:
        if ":" not in tensor or tensor.partition(":")[0] not in names:
            return tensor
        _, name, index = body.value(tensor)
        return f"{name}:outputs:{index}"

    for node in body.nodes.values():
        node.input[:] = [renamed(tensor) for tensor in node.input]
    for name, tensor in list(body.function.ret.items()):
        body.function.ret[name] = renamed(tensor)


def _make_foreign(body: Body, node: NodeDef) -> None:
    """The request is the op, then each attribute's name and value; see plugin/foreign.c."""
    signature = body.signature(node)
    input_types, output_types = body.input_types(node), body.output_types(node)
    shapes = node.attr.get("_output_shapes") or node.attr.get("output_shapes")
    declared = list(shapes.list.shape) if shapes else []
    request = [node.op.encode()]
    for name in (known.name for known in signature.attr):
        request += [name.encode(), attribute(node, name).SerializeToString()]
        node.attr.pop(name, None)

    has_effects = signature.is_stateful and not _HARMLESS.search(node.op)
    node.op = "SoftpodForeignCall" if has_effects else "SoftpodForeignQuery"
    node.attr["request"].list.s.extend(request)
    node.attr["Tin"].list.type.extend(input_types)
    node.attr["Tout"].list.type.extend(output_types)
    node.attr["output_shapes"].list.shape.extend(declared)
