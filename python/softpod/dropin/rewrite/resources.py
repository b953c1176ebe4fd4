"""Works out what a program does with each resource handle that it is given."""

import dataclasses
from collections.abc import Container, Iterator

from tensorflow.core.framework import types_pb2

from softpod.dropin.rewrite.body import Body, Node, Port
from softpod.dropin.rewrite.library import Library, callees, is_direct_call
from softpod.dropin.rewrite.regions import INPUT_BOUNDARIES

_FORWARDS = INPUT_BOUNDARIES | {"Enter", "Exit", "Identity", "Merge", "NextIteration"}
_FORWARDS |= {"GuaranteeConst", "Snapshot", "StopGradient", "XlaSharding"}
_CALLS = {"BatchFunction", "PartitionedCall", "StatefulPartitionedCall", "TPUPartitionedCall"}
BRANCHES = {"Case", "If", "StatelessCase", "StatelessIf", "XlaIf"}
_LOOPS = {"StatelessWhile", "While", "XlaWhile"}
# They hand their inputs to their functions in order, apart from the one that picks a branch.
CONTROL_OPS = _CALLS | BRANCHES | _LOOPS

_INSPECTS = {"DisableCopyOnRead", "VarIsInitializedOp", "VariableShape"}
_READS = {"ReadVariableOp", "ReadVariableXlaSplitND", "ResourceGather", "ResourceGatherNd"}
_WRITES = ("Assign", "ResourceApply", "ResourceCountUpTo", "ResourceScatter", "ResourceSparseApply")
_WRITES_SLICE = "ResourceStridedSliceAssign"
_ADVANCES_GENERATOR = ("Rng", "StatefulRandom", "StatefulStandard", "StatefulTrunc", "StatefulUni")


@dataclasses.dataclass
class Use:
    is_variable: bool = False  # Otherwise it is one of TensorFlow's own resources, or unused.
    dtype: int = types_pb2.DT_INVALID  # Unknown if only the shape is read.
    is_written: bool = False
    results: set[int] = dataclasses.field(default_factory=set)  # Those that return the handle.

    def include(self, other: "Use") -> None:
        self.is_variable |= other.is_variable
        self.dtype = self.dtype or other.dtype
        self.is_written |= other.is_written


class UseAnalysis:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._bodies: dict[str, Body] = {}
        self._parameters: dict[tuple[str, int], Use] = {}

    def of_tensor(self, body: Body, handle: Port, within: Container[Node] | None = None) -> Use:
        use = Use()
        waiting, seen = [handle], set()
        while waiting:
            port = waiting.pop()
            if port in seen:
                continue
            seen.add(port)
            for node, position in body.readers.get(port, ()):
                if within is None or node in within:
                    waiting += ((node.name, i) for i in self._follow(body, node, position, use))
        if within is None:
            use.results = {i for i, result in enumerate(body.results) if result in seen}
        return use

    def _follow(self, body: Body, node: Node, position: int, use: Use) -> Iterator[int]:
        """Adds what the node does to `use`, and yields the outputs that carry the handle on."""
        if node.op in _FORWARDS:
            yield 0
        elif node.op == "Switch":
            yield from (0, 1)
        elif node.op == "IdentityN":
            yield position
        elif node.op in _LOOPS:
            for name in callees(node.definition):
                use.include(self._of_parameter(name, position))
            yield position
        elif node.op in _CALLS or node.op in BRANCHES or is_direct_call(node.definition):
            for name in callees(node.definition):
                inner = self._of_parameter(name, position - (node.op in BRANCHES))
                use.include(inner)
                yield from inner.results
        else:
            use.include(_use_by_op(body, node))

    def _of_parameter(self, name: str, index: int) -> Use:
        if (name, index) not in self._parameters:
            self._parameters[name, index] = Use()  # What a recursive call finds.
            if name not in self._bodies and (function := self._library.find(name)) is not None:
                self._bodies[name] = Body.of_function(function, self._library)
            if (body := self._bodies.get(name)) and index < len(body.parameters):
                self._parameters[name, index] = self.of_tensor(body, (body.parameters[index], 0))
        return self._parameters[name, index]


def _use_by_op(body: Body, node: Node) -> Use:
    if node.op in _INSPECTS:
        return Use(is_variable=True)
    if node.op.startswith(_ADVANCES_GENERATOR):
        return Use(True, types_pb2.DT_INT64, is_written=True)
    if node.op in _READS or node.op == _WRITES_SLICE or node.op.startswith(_WRITES):
        dtype = body.attr(node, "dtype") or body.attr(node, "T")
        return Use(True, dtype.type, is_written=node.op not in _READS)
    return Use()
