"""The graph that a session really runs, which stands in for the user's under the same names."""

import threading
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util, errors_impl, ops

from softpod.dropin.rewrite import Copies, Rewriter
from softpod.dropin.rewrite.body import node_name
from softpod.dropin.rewrite.cancelling import make_launches_cancellable
from softpod.dropin.rewrite.library import Library
from softpod.dropin.rewrite.regions import is_tpu_work
from softpod.dropin.session_calls import SessionCalls


class Shadow:
    """It gains nodes only as runs need them.

    A session's nodes can never change, and a cluster that no run has needed may be half built.
    """

    def __init__(self, source: Any, session: Any) -> None:
        self.graph = ops.Graph()
        self._source = source
        self._session = weakref.proxy(session)  # A session closes when it is dropped.
        self._calls = SessionCalls(self._run)
        self._lock = threading.Lock()
        self._operations: dict[str, Any] = {}
        self._fetches: dict[str, list[bytes]] = {}  # Of each launch.
        self._functions: set[str] = set()
        self._copies: Copies = {}
        self._copied: list[FunctionDef] = []

    def provide(self, names: Collection[str]) -> None:
        """Adds the nodes, and all that they depend on."""
        if any(name not in self._operations for name in names):
            with self._lock:
                self._add(self._addition(names))

    def _addition(self, names: Collection[str]) -> GraphDef:
        with self._source._session_run_lock():
            source = self._source.as_graph_def()
        functions = {function.signature.name: function for function in source.library.function}
        rewriter = Rewriter(Library(functions.get), self._copied.append, self._copies)
        nodes = self._missing(names, source)
        if any(map(is_tpu_work, nodes)):
            rewritten = GraphDef()
            rewriter.rewrite_nodes(source.node, rewritten)
            make_launches_cancellable(rewritten)
            nodes = self._missing(names, rewritten)
        else:
            rewriter.adapt_nodes(nodes, source)
        addition = GraphDef(node=nodes, versions=source.versions)
        addition.library.gradient.extend(source.library.gradient)
        addition.library.function.extend(
            function
            for function in (*functions.values(), *self._copied)
            if function.signature.name not in self._functions
        )
        self._calls.redirect(addition)
        return addition

    def _run(self, feeds: dict[str, bytes], fetches: list[str], targets: list[str]) -> list[bytes]:
        def output(name: str) -> Any:
            return c_api_util.tf_output(self._operations[name], 0)

        values = {output(name): np.array(value, object) for name, value in feeds.items()}
        operations = [self._operations[name] for name in targets]
        return list(
            self._session._call_tf_sessionrun(
                None, values, list(map(output, fetches)), operations, None
            )
        )

    def _missing(self, names: Iterable[str], graph: GraphDef) -> list[NodeDef]:
        nodes = {node.name: node for node in graph.node}
        missing: dict[str, NodeDef] = {}
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name in self._operations:
                self._check_unchanged(name, nodes)
            elif name not in nodes:
                raise errors_impl.InvalidArgumentError(
                    None,
                    None,
                    f"'{name}' is inside a TPU cluster, or not in the graph; a session can feed "
                    "only what enters a cluster, and fetch only what it returns",
                )
            elif name not in missing:
                missing[name] = nodes[name]
                waiting += map(node_name, nodes[name].input)
        return list(missing.values())

    def _check_unchanged(self, name: str, nodes: Mapping[str, NodeDef]) -> None:
        if name in self._fetches and self._fetches[name] != nodes[name].attr["fetches"].list.s:
            raise errors_impl.FailedPreconditionError(
                None,
                None,
                f"the TPU cluster of '{name}' gained an output after this session ran it; "
                "create a new session",
            )

    def _add(self, addition: GraphDef) -> None:
        options = c_api_util.ScopedTFImportGraphDefOptions()
        for text in {text for node in addition.node for text in node.input}:
            if node_name(text) in self._operations:
                self._connect(options.options, text)
        names = [node.name for node in addition.node]
        for name in names:
            c_api.TF_ImportGraphDefOptionsAddReturnOperation(options.options, name)
        with (
            c_api_util.tf_buffer(addition.SerializeToString()) as data,
            self.graph._c_graph.get() as graph,
        ):
            imported = c_api_util.ScopedTFImportGraphDefResults(
                c_api.TF_GraphImportGraphDefWithResults(graph, data, options.options)
            )
        self._functions.update(function.signature.name for function in addition.library.function)
        self._copied.clear()
        for node in addition.node:
            if "program" in node.attr and "fetches" in node.attr:
                self._fetches[node.name] = list(node.attr["fetches"].list.s)
        operations = c_api.TF_ImportGraphDefResultsReturnOperations(imported.results)
        self._operations.update(zip(names, operations, strict=True))

    def _connect(self, options: Any, text: str) -> None:
        """Tells the importer that an input is a node that is here already."""
        name = node_name(text)
        node = self._operations[name]
        if text.startswith("^"):
            c_api.TF_ImportGraphDefOptionsRemapControlDependency(options, name, node)
        else:
            index = int(text.partition(":")[2] or 0)
            output = c_api_util.tf_output(node, index)
            c_api.TF_ImportGraphDefOptionsAddInputMapping(options, name, index, output)
