"""Works out on which core a TPU would leave each of a function's results."""

import re
from collections.abc import Mapping

from google.protobuf.message import DecodeError
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.tpu.topology_pb2 import TopologyProto

_CORE = re.compile(r"\bTPU:(\d+)$")


def result_cores(function: FunctionDef) -> dict[int, int]:
    """From the position of each result that a core makes to that core, or its replica's first."""
    nodes = {node.name: node for node in function.node_def}
    replicas = {
        _cluster(node): _first_cores(node)
        for node in function.node_def
        if node.op == "TPUReplicateMetadata"
    }
    cores = {}
    for position, argument in enumerate(function.signature.output_arg):
        node, replica = _origin(nodes, function.ret[argument.name])
        if node is not None and node.op == "TPUReplicatedOutput":
            source = nodes.get(node.input[0].partition(":")[0])
            known = replicas.get(_cluster(source), []) if source is not None else []
            if replica < len(known):
                cores[position] = known[replica]
        elif node is not None and (placed := _CORE.search(node.device)):
            cores[position] = int(placed[1])
    return cores


def _origin(nodes: Mapping[str, NodeDef], tensor: str) -> tuple[NodeDef | None, int]:
    for _ in nodes:  # A malformed function may have a cycle.
        name, *output = tensor.split(":")
        node = nodes.get(name)
        if node is None or node.op != "Identity" or node.device:
            return node, int(output[1]) if len(output) > 1 else 0
        tensor = node.input[0]
    return None, 0


def _cluster(node: NodeDef) -> bytes:
    return bytes(node.attr["_tpu_replicate"].s) if "_tpu_replicate" in node.attr else b""


def _first_cores(metadata: NodeDef) -> list[int]:
    """Empty if the assignment is invalid, which the launch will report."""
    attr = dict(metadata.attr)
    replicas = attr["num_replicas"].i if "num_replicas" in attr else 0
    assigned = list(attr["device_assignment"].list.i) if "device_assignment" in attr else []
    if not assigned:
        return list(range(replicas))
    try:
        topology = TopologyProto.FromString(attr["topology"].s)
        rank, places = len(topology.mesh_shape), list(topology.device_coordinates)
        cores = {tuple(places[i : i + rank]): i // rank for i in range(0, len(places), rank)}
        starts = range(0, len(assigned), len(assigned) // replicas)
        return [cores[tuple(assigned[i : i + rank])] for i in starts]
    except (DecodeError, KeyError, ValueError, ZeroDivisionError):
        return []
