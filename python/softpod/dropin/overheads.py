"""Trims what TensorFlow itself spends around a TPU's steps, without changing what it traces."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.eager import context
from tensorflow.python.framework import dtypes, op_callbacks, ops
from tensorflow.python.ops import handle_data_util
from tensorflow.python.types.core import ConcreteFunction

from softpod.dropin import devices
from softpod.dropin.patching import Patches
from softpod.dropin.rewrite.library import callees

_OPS = "tensorflow.python.framework.ops"
_CAPTURES = "tensorflow.core.function.capture.capture_container:FunctionCaptures"
_REPLICA_SUFFIX = re.compile(r"/replica_\d+/?$")
_SMALL_MAP_OPS = 32


def add_patches(patches: Patches) -> None:
    patches.require(
        f"{_OPS}:_create_c_op",
        f"{_OPS}:Graph._create_op_helper",
        f"{_OPS}:Operation._from_c_op",
        f"{_CAPTURES}.add_or_replace",
        f"{_CAPTURES}.by_val_internal",
    )
    patches.wrap(f"{_CAPTURES}._create_placeholder_helper", _capture)
    patches.wrap("tensorflow.python.ops.gen_resource_variable_ops:var_handle_op", _create_handle)
    patches.wrap("tensorflow.python.ops.gen_dataset_ops:map_dataset", _map_dataset)


def _capture(
    original: Callable[..., Any], captures: Any, graph: Any, tensor: Any, name: str
) -> Any:
    """Every copy of every variable is captured by every graph around a step: a third of all ops.

    This makes the same placeholder as TensorFlow, without a type spec or a Python stack.
    """
    if (
        tensor.dtype != dtypes.resource
        or id(tensor) in captures.by_val_internal
        or getattr(tensor, "is_packed", False)
        or tensor.shape.rank != 0
        or not ops._VALID_OP_NAME_REGEX.match(name)
        or op_callbacks.should_invoke_op_callbacks()
    ):
        return original(captures, graph, tensor, name)
    node = NodeDef(name=graph.unique_name(name), op="Placeholder")
    node.attr["dtype"].type = dtypes.resource.as_datatype_enum
    node.attr["shape"].shape.SetInParent()
    node.attr["_user_specified_name"].s = name.encode()
    with graph.control_dependencies(None):
        made = ops._create_c_op(graph, node, [], [], extract_traceback=False)
        op = ops.Operation._from_c_op(made, graph)
        graph._create_op_helper(op)
    (placeholder,) = op.outputs
    handle_data_util.copy_handle_data(tensor, placeholder)
    captures.add_or_replace(key=id(tensor), external=tensor, internal=placeholder, is_by_ref=False)
    graph.inputs.append(placeholder)
    placeholder._record_tape(tensor)
    return placeholder


def _create_handle(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Copies share the first one's name in the runtime's messages, and so its compiled kernel."""
    if context.executing_eagerly() and kwargs.get("debug_name") and devices.current_core():
        kwargs["debug_name"] = _REPLICA_SUFFIX.sub("/", kwargs["debug_name"])
    return original(*args, **kwargs)


def _map_dataset(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Runs a small function on the thread that wants its result.

    Handing each element to a pool takes longer than the function does, and keeps the pool's threads
    spinning on CPUs that the cores need.
    """
    if context.executing_eagerly() and _is_small(kwargs.get("f")):
        kwargs["use_inter_op_parallelism"] = False
    return original(*args, **kwargs)


def _is_small(function: Any) -> bool:
    """Whether it is a few pure ops, with no branch, loop or call."""
    if not isinstance(function, ConcreteFunction):
        return False
    nodes = function.graph.get_operations()
    return len(nodes) <= _SMALL_MAP_OPS and not any(
        op._is_stateful or callees(op.node_def) or "CPU" not in (op.device or "CPU") for op in nodes
    )


@contextlib.contextmanager
def light_optimisation(ctx: Any) -> Iterator[None]:
    """Has grappler only simplify the edges of the functions called meanwhile.

    The graph around a launch is large and does little, so other passes cost more than they save.
    """
    usual = ctx.function_call_options
    ctx.function_call_options = _light_options(usual.config_proto_serialized, usual.executor_type)
    try:
        yield
    finally:
        ctx.function_call_options = usual


@functools.cache
def _light_options(serialized: bytes, executor: str | None) -> Any:
    config = ConfigProto.FromString(serialized)
    passes = config.graph_options.rewrite_options
    if not passes.ListFields():  # A script's own choice stands.
        passes.optimizers.append("dependency")
        passes.meta_optimizer_iterations = passes.ONE
    return context.FunctionCallOptions(executor, config)
