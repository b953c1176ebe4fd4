"""Rewrites TPU graphs and functions so that TensorFlow can run them, with softpod's launch op.

The originals never change, so whatever is saved or differentiated is still a TPU program.
"""

import dataclasses
import re
from collections.abc import Callable, Container, Iterable

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from softpod.dropin.rewrite.aliases import Aliases, find_aliases, handle_parameters, with_aliases
from softpod.dropin.rewrite.body import Body
from softpod.dropin.rewrite.launches import launch_regions
from softpod.dropin.rewrite.library import Library, callees, function_references, is_direct_call
from softpod.dropin.rewrite.regions import is_tpu_work
from softpod.dropin.rewrite.resources import BRANCHES, CONTROL_OPS, UseAnalysis
from softpod.dropin.rewrite.results import result_cores

COPY_MARK = "__softpod"  # It and a number follow the original's name.

_ELSEWHERE = re.compile(r"tpu|/job:(?!localhost(/|$))|/task:(?!0(/|$))", re.IGNORECASE)
_HOST = "/device:CPU:0"


@dataclasses.dataclass(frozen=True)
class Copy:
    """What runs in a function's place."""

    name: str
    launches: bool  # Itself, or through a function that it calls.
    cores: dict[int, int]  # For the position of each result that a replica gives.


# By the original's name. None stands for a function that runs as it is.
Copies = dict[str, dict[Aliases, Copy | None]]


class Rewriter:
    """Makes copies of the functions that need them, and gives each to `register`, callees first.

    `copies` may outlive it.
    """

    def __init__(
        self, library: Library, register: Callable[[FunctionDef], None], copies: Copies
    ) -> None:
        self._library, self._register, self._copies = library, register, copies
        self._uses = UseAnalysis(library)

    def copy_of(self, name: str, aliases: Aliases = ()) -> Copy | None:
        if aliases and not ((usual := self.copy_of(name)) and usual.launches):
            return usual
        known = self._copies.setdefault(name, {})
        if aliases not in known:
            known[aliases] = None  # What a recursive call finds.
            try:
                if (function := self._library.find(name)) is not None:
                    known[aliases] = self._copy(function, aliases, f"{COPY_MARK}{len(known)}")
            except BaseException:
                del known[aliases]
                raise
        return known[aliases]

    def rewrite_nodes(self, nodes: Iterable[NodeDef], out: GraphDef) -> None:
        body = Body.of_graph(nodes, self._library)
        launch_regions(body, self._uses)
        body.write_nodes(out.node)
        self.adapt_nodes(out.node, out)

    def adapt_nodes(self, nodes: Iterable[NodeDef], graph: GraphDef) -> None:
        """Rewrites in place some nodes of `graph`, none of which is TPU work itself."""
        self._adapt(nodes, {node.name for node in graph.node if node.op == "VarHandleOp"})

    def _copy(self, function: FunctionDef, aliases: Aliases, suffix: str) -> Copy | None:
        launches = any(map(is_tpu_work, function.node_def))
        if not launches and not any(map(self._needs_adapting, function.node_def)):
            return None
        copy = with_aliases(function, aliases)
        if launches:
            copy = self._with_launches(copy)
        launches |= self._adapt(copy.node_def, handle_parameters(function))
        if launches:
            copy.signature.is_stateful = True
            copy.attr.pop("_XlaMustCompile", None)
        copy.signature.name += suffix
        self._register(copy)
        return Copy(copy.signature.name, launches, result_cores(function))

    def _with_launches(self, function: FunctionDef) -> FunctionDef:
        body = Body.of_function(function, self._library)
        launch_regions(body, self._uses)
        return body.to_function()

    def _needs_adapting(self, node: NodeDef) -> bool:
        return bool(_ELSEWHERE.search(node.device)) or any(map(self.copy_of, callees(node)))

    def _adapt(self, nodes: Iterable[NodeDef], handles: Container[str]) -> bool:
        """Moves the nodes to the CPU and points them at copies. Tells whether any copy launches."""
        launches = False
        for node in nodes:
            if _ELSEWHERE.search(node.device):
                node.device = _HOST
            node.attr.pop("_class", None)
            if any(copy.launches for copy in self._redirect(node, handles)):
                launches = True
                node.attr.pop("_XlaMustCompile", None)
                node.op = _STATEFUL_FORMS.get(node.op, node.op)
        return launches

    def _redirect(self, node: NodeDef, handles: Container[str]) -> list[Copy]:
        if not callees(node):
            return []
        arguments = enumerate(node.input[node.op in BRANCHES :])
        aliases = find_aliases(pair for pair in arguments if pair[1] in handles)
        if is_direct_call(node):
            copy = self.copy_of(node.op, aliases)
            node.op = copy.name if copy else node.op
            return [copy] if copy else []
        copies = []
        for reference in function_references(node):
            if copy := self.copy_of(reference.name, aliases if node.op in CONTROL_OPS else ()):
                reference.name = copy.name
                copies.append(copy)
        return copies


# Launches are stateful, so their callers must not be folded into constants.
_STATEFUL_FORMS = {
    "PartitionedCall": "StatefulPartitionedCall",
    "StatelessCase": "Case",
    "StatelessIf": "If",
    "StatelessWhile": "While",
}
