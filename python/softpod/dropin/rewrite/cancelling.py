"""Lets a session's timeout, or its closing, end a launch that is waiting.

A launch cannot see that its step was cancelled, only that another node has failed. A Recv does
fail when it is cancelled, so one waits beside each such launch until the launch is over.
"""

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_FLOAT

from softpod.dropin.devices import HOST
from softpod.dropin.rewrite.body import node_name


def make_launches_cancellable(graph: GraphDef) -> None:
    launches = [node for node in graph.node if node.op == "SoftpodBlockingLaunch"]
    awaited = {launch.name: _sentry(launch) for launch in launches}
    for node in graph.node:
        for name in sorted(awaited.keys() & map(node_name, node.input)):
            node.input.extend(f"^{sentry.name}" for sentry in awaited[name][-2:])
    graph.node.extend(node for nodes in awaited.values() for node in nodes)


def _sentry(launch: NodeDef) -> list[NodeDef]:
    """The Send and the Recv come last. Both run exactly when the launch does."""
    types = launch.attr["Targuments"].list.type
    start = NodeDef(name=f"{launch.name}/start", op="IdentityN" if types else "NoOp")
    start.input.extend(launch.input[: len(types)])
    start.input.extend(dict.fromkeys(f"^{node_name(i)}" for i in launch.input[len(types) :]))
    if types:
        start.attr["T"].list.type.extend(types)

    end = NodeDef(name=f"{launch.name}/end", op="Const", input=[f"^{launch.name}"])
    end.attr["dtype"].type = end.attr["value"].tensor.dtype = DT_FLOAT
    send = NodeDef(name=f"{launch.name}/send", op="Send", input=[end.name])
    receive = NodeDef(name=f"{launch.name}/receive", op="Recv", input=[f"^{start.name}"])
    send.attr["T"].type = receive.attr["tensor_type"].type = DT_FLOAT
    for node in (send, receive):
        node.device = HOST
        node.attr["send_device"].s = node.attr["recv_device"].s = HOST.encode()
        node.attr["send_device_incarnation"].i = 1
        node.attr["tensor_name"].s = launch.name.encode()
    return [start, end, send, receive]
