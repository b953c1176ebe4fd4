"""Finds the parts of a body that softpod must run."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from tensorflow.core.framework.node_def_pb2 import NodeDef

from softpod.dropin.rewrite.body import Body, Node, Port

INPUT_BOUNDARIES = frozenset({"TPUReplicatedInput", "TPUPartitionedInput", "TPUPartitionedInputV2"})
OUTPUT_BOUNDARIES = frozenset(
    {"TPUReplicatedOutput", "TPUPartitionedOutput", "TPUPartitionedOutputV2"}
)
QUEUE_OPS = frozenset(
    {
        "InfeedDequeue",
        "InfeedDequeueTuple",
        "InfeedEnqueue",
        "InfeedEnqueueTuple",
        "OutfeedDequeue",
        "OutfeedDequeueTuple",
        "OutfeedDequeueTupleV2",
        "OutfeedDequeueV2",
        "OutfeedEnqueue",
        "OutfeedEnqueueTuple",
    }
)
# Outside a cluster, each of these is a region by itself.
SYSTEM_OPS = QUEUE_OPS | {
    "AssignVariableXlaConcatND",
    "ConfigureAndInitializeGlobalTPU",
    "ConfigureDistributedTPU",
    "DTensorSetGlobalTPUArray",
    "ReadVariableXlaSplitND",
    "ShutdownDistributedTPU",
    "ShutdownTPUSystem",
    "TPUAnnotateTensorsWithDynamicShape",
    "TPUCopyWithDynamicShape",
    "TPUOrdinalSelector",
    "TPUPartitionedCall",
    "TPURoundRobin",
    "XlaConcatND",
    "XlaSharding",
    "XlaSplitND",
    "_TPUReplicate",
}
COMPILATION_RESULT = "TPUCompilationResult"

_TPU_OPS = INPUT_BOUNDARIES | OUTPUT_BOUNDARIES | SYSTEM_OPS
_TPU_OPS |= {COMPILATION_RESULT, "TPUReplicateMetadata"}
# A variable's handle must come from TensorFlow, even if it was made while tracing a cluster.
_NEVER_MEMBERS = INPUT_BOUNDARIES | OUTPUT_BOUNDARIES | {COMPILATION_RESULT, "VarHandleOp"}


@dataclasses.dataclass
class Region:
    """One program. It takes the place of `owned`, and also needs the nodes in `borrowed`."""

    name: str
    owned: list[Node]
    borrowed: list[Node] = dataclasses.field(default_factory=list)
    only_compiles: bool = False


def is_tpu_work(node: NodeDef) -> bool:
    return node.op in _TPU_OPS or "_tpu_replicate" in node.attr


def cluster_of(node: Node) -> str:
    if node.op in _NEVER_MEMBERS:
        return ""
    return node.text_attr("_tpu_replicate") or node.text_attr("_replication_info")


def find_regions(body: Body) -> list[Region]:
    clusters: dict[str, list[Node]] = defaultdict(list)
    for node in body.nodes.values():
        clusters[cluster_of(node)].append(node)
    host = clusters.pop("", [])
    regions = {name: Region(name, members) for name, members in clusters.items()}
    singles = []
    for node in host:
        if node.op in OUTPUT_BOUNDARIES:
            name = cluster_of(_origin_of_output(body, node)) or node.name
            regions.setdefault(name, Region(name, [])).owned.append(node)
        elif node.op in SYSTEM_OPS:
            singles.append(Region(node.name, [node]))
    for region in regions.values():
        _add_boundaries(body, region)
    reports = [_compilation_report(node, regions) for node in host if node.op == COMPILATION_RESULT]
    return [*regions.values(), *singles, *reports]


def host_identities(body: Body, port: Port) -> Iterator[Node]:
    """The chain of Identity nodes outside clusters that leads to a tensor, the nearest first."""
    node = body.producer(port)
    for _ in body.nodes:  # A malformed graph may have a cycle.
        if node.op != "Identity" or cluster_of(node):
            return
        yield node
        node = body.producer(node.inputs[0])


def _behind_identities(body: Body, port: Port) -> tuple[list[Node], Node]:
    chain = list(host_identities(body, port))
    return chain, body.producer(chain[-1].inputs[0] if chain else port)


def _origin_of_output(body: Body, boundary: Node) -> Node:
    _, origin = _behind_identities(body, boundary.inputs[0])
    if origin.op == "TPUReplicatedOutput":
        _, origin = _behind_identities(body, origin.inputs[0])
    return origin


def _add_boundaries(body: Body, region: Region) -> None:
    """Borrows the input boundaries, which clusters may share, and identities between boundaries."""
    inside = set(region.owned)
    waiting = list(region.owned)
    while waiting:
        for port in waiting.pop().inputs:
            chain, origin = _behind_identities(body, port)
            if origin in inside or origin.op in INPUT_BOUNDARIES:
                fresh = [node for node in (*chain, origin) if node not in inside]
                inside.update(fresh)
                region.borrowed += fresh
                waiting += fresh


def _compilation_report(node: Node, clusters: dict[str, Region]) -> Region:
    cluster = clusters.get(node.text_attr("_tpu_compilation_status"))
    borrowed = [*cluster.owned, *cluster.borrowed] if cluster else []
    return Region(node.name, [node], borrowed, only_compiles=True)
