"""Runs every tf.compat.v1.Session in this process, on a rewritten shadow of its graph.

TensorFlow turns a run's tensors into names before it looks them up, so the user's tensors serve
for the shadow, and the user's graph stays a TPU program.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.client import session as session_lib
from tensorflow.python.distribute import device_util
from tensorflow.python.framework import ops
from tensorflow.python.framework.errors_impl import OpError
from tensorflow.python.util import compat, nest

from softpod.dropin import devices, errors, interrupts
from softpod.dropin.options import Options
from softpod.dropin.patching import Patches
from softpod.dropin.rewrite.body import node_name
from softpod.dropin.shadow import Shadow

_MODULE = "tensorflow.python.client.session"
_SESSION = f"{_MODULE}:BaseSession"
_C_API = "tensorflow.python.client.pywrap_tf_session"


def add_patches(patches: Patches, options: Options) -> None:
    def list_devices(original: Callable[..., list[Any]], session: Any) -> list[Any]:
        return original(session) + [
            session_lib._DeviceAttributes(device_util.canonicalize(name, devices.HOST), kind, 0, 0)
            for name, kind in devices.logical_cores(options.cores)
        ]

    patches.wrap(f"{_SESSION}.__init__", _open)
    patches.wrap(f"{_SESSION}._call_tf_sessionprun", _blame_source)
    patches.wrap(f"{_SESSION}._call_tf_sessionrun", _blame_source)
    patches.wrap(f"{_SESSION}._do_run", _run)
    patches.wrap(f"{_SESSION}._make_callable_from_options", _make_callable_from_options)
    patches.wrap(f"{_SESSION}.list_devices", list_devices)
    patches.wrap(f"{_SESSION}.make_callable", _make_callable)
    patches.wrap(f"{_SESSION}.partial_run_setup", _set_up_partial_run)
    patches.wrap(f"{_C_API}:TF_Reset", _reset)
    patches.require(
        f"{_C_API}:TF_GraphImportGraphDefWithResults",
        f"{_C_API}:TF_ImportGraphDefResultsReturnOperations",
        f"{_MODULE}:_DeviceAttributes",
        f"{_MODULE}:_FetchHandler",
        "tensorflow.python.framework.ops:Graph._session_run_lock",
        "tensorflow.python.ops.script_ops:EagerFunc",
        "tensorflow.python.ops.script_ops:_py_funcs",
    )


def _open(
    original: Callable[..., None],
    session: Any,
    target: Any = "",
    graph: Any = None,
    config: Any = None,
) -> None:
    graph = ops.get_default_graph() if graph is None else graph
    if not isinstance(graph, ops.Graph) or not isinstance(target, str | bytes | None):
        return original(session, target, graph, config)  # It explains the mistake.
    session._shadow = Shadow(graph, session)
    original(session, "", session._shadow.graph, _local(config))
    session._graph = graph
    session._target = None if target is None else compat.as_bytes(target)


def _local(config: Any) -> Any:
    if not isinstance(config, ConfigProto):
        return config
    local = ConfigProto()
    local.CopyFrom(config)
    local.ClearField("cluster_def")
    local.ClearField("device_filters")
    return local


def _reset(
    original: Callable[..., None], target: object, containers: Any = None, config: Any = None
) -> None:
    original(b"", containers, _local(config))


def _blame_source(original: Callable[..., Any], session: Any, *args: Any) -> Any:
    try:
        return interrupts.call(original, session, *args)
    except OpError as error:
        errors.tag_failing_node(error, session.graph)
        raise


def _provide(session: Any, elements: Iterable[Any]) -> None:
    session._shadow.provide([node_name(element.name) for element in elements])


def _provide_fetches(session: Any, fetches: Any) -> None:
    handler = session_lib._FetchHandler(session.graph, fetches, {})
    _provide(session, [*handler.fetches(), *handler.targets()])


def _run(
    original: Callable[..., Any],
    session: Any,
    handle: Any,
    targets: list[Any],
    fetches: list[Any],
    feeds: dict[Any, Any],
    *rest: Any,
) -> Any:
    _provide(session, [*targets, *fetches, *(feed.deref() for feed in feeds)])
    return original(session, handle, targets, fetches, feeds, *rest)


def _make_callable(
    original: Callable[..., Any], session: Any, fetches: Any, *args: Any, **kwargs: Any
) -> Any:
    _provide_fetches(session, fetches)
    return original(session, fetches, *args, **kwargs)


def _make_callable_from_options(original: Callable[..., Any], session: Any, options: Any) -> Any:
    names = [*options.feed, *options.fetch, *options.target]
    for connection in options.tensor_connection:
        names += connection.from_tensor, connection.to_tensor
    session._shadow.provide(list(map(node_name, names)))
    return original(session, options)


def _set_up_partial_run(
    original: Callable[..., Any], session: Any, fetches: Any, feeds: Any = None
) -> Any:
    _provide_fetches(session, fetches)
    fed = [] if feeds is None else nest.flatten(feeds, expand_composites=True)
    _provide(session, map(session.graph.as_graph_element, fed))
    return original(session, fetches, feeds)
