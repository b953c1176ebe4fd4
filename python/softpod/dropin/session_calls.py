"""Lets a session's clusters use that session's tables, iterators and summary writers.

A program's calls back to TensorFlow run eagerly, where those resources do not exist. So each call
that has a resource becomes a call to Python, which runs the op in the session. Its tensors cross
in serialised form, since Python cannot feed or fetch a handle.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_RESOURCE, DT_STRING
from tensorflow.python.framework import dtypes, errors_impl
from tensorflow.python.ops import gen_parsing_ops, script_ops

# Runs a session. It takes feeds, fetches and targets, all by their nodes' names.
Run = Callable[[dict[str, bytes], list[str], list[str]], list[bytes]]

_FOREIGN = ("SoftpodForeignCall", "SoftpodForeignQuery")


class SessionCalls:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._callbacks: list[Any] = []  # TensorFlow's registry holds them weakly.

    def redirect(self, graph: GraphDef) -> None:
        """Changes the graph's launches, and adds the nodes that their calls will run."""
        for launch in [node for node in _all_nodes(graph) if node.op == "SoftpodBlockingLaunch"]:
            program = GraphDef.FromString(launch.attr["program"].s)
            for call in filter(_is_call_with_resource, _all_nodes(program)):
                self._redirect_call(call, graph)
            launch.attr["program"].s = program.SerializeToString(deterministic=True)

    def _redirect_call(self, call: NodeDef, graph: GraphDef) -> None:
        name = f"softpod_call_{len(self._callbacks)}"
        feeds, fetches = _add_nodes(name, call, graph)
        types = list(map(dtypes.as_dtype, call.attr["Tout"].list.type))
        run = self._run

        def callback(*inputs: Any) -> list[Any] | None:
            values = (gen_parsing_ops.serialize_tensor(tensor).numpy() for tensor in inputs)
            try:
                outputs = run(dict(zip(feeds, values, strict=True)), fetches, [name])
            except errors_impl.OutOfRangeError as error:
                raise StopIteration(error.message) from None  # It becomes OUT_OF_RANGE again.
            return list(map(gen_parsing_ops.parse_tensor, outputs, types)) or None

        self._callbacks.append(script_ops.EagerFunc(callback, types, is_grad_func=False))
        token = AttrValue(s=script_ops._py_funcs.insert(self._callbacks[-1]).encode())
        request = [b"EagerPyFunc", b"token", token.SerializeToString()]
        for attr in ("Tin", "Tout"):
            request += attr.encode(), call.attr[attr].SerializeToString()
        call.attr["request"].list.s[:] = request


def _all_nodes(graph: GraphDef) -> Iterator[NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _is_call_with_resource(node: NodeDef) -> bool:
    return node.op in _FOREIGN and any(
        DT_RESOURCE in node.attr[side].list.type for side in ("Tin", "Tout")
    )


def _add_nodes(name: str, call: NodeDef, graph: GraphDef) -> tuple[list[str], list[str]]:
    """Adds the call's op under `name`. Returns the nodes to feed and to fetch."""
    op, *attrs = call.attr["request"].list.s
    node = graph.node.add(name=name, op=op.decode())
    for key, value in zip(attrs[::2], attrs[1::2], strict=True):
        node.attr[key.decode()].ParseFromString(value)
    feeds, fetches = [], []
    for i, dtype in enumerate(call.attr["Tin"].list.type):
        feeds.append(f"{name}/feed_{i}")
        node.input.append(f"{name}/input_{i}")
        graph.node.add(name=feeds[i], op="Placeholder").attr["dtype"].type = DT_STRING
        parse = graph.node.add(name=node.input[i], op="ParseTensor", input=[feeds[i]])
        parse.attr["out_type"].type = dtype
    for i, dtype in enumerate(call.attr["Tout"].list.type):
        fetches.append(f"{name}/fetch_{i}")
        serialize = graph.node.add(name=fetches[i], op="SerializeTensor", input=[f"{name}:{i}"])
        serialize.attr["T"].type = dtype
    return feeds, fetches
