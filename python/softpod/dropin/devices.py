"""TPU devices that exist only in Python.

TensorFlow's Python layer sees the names that it would on a TPU, so it matches variables to replicas
and builds graphs as it would there. Its C++ runtime is only ever given the CPU.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.util import nest

from softpod.dropin.options import Options
from softpod.dropin.patching import Patches

HOST = "/job:localhost/replica:0/task:0/device:CPU:0"
LOGICAL_HOST = context.LogicalDevice("/device:CPU:0", "CPU")

_CONTEXT = "tensorflow.python.eager.context"
_TRACING = "tensorflow.python.eager.polymorphic_function.function_context"
_TPU_TYPES = ("TPU", "TPU_SYSTEM")
# The attribute of an eager tensor that names the core on which it is said to be.
_CORE = "_tpu_core"


def add_patches(patches: Patches, options: Options) -> None:
    logical = logical_cores(options.cores)
    physical = [
        context.PhysicalDevice(name.replace("/device:", "/physical_device:"), kind)
        for name, kind in logical
    ]
    patches.wrap(f"{_CONTEXT}:Context.list_logical_devices", _also_listing(logical))
    patches.wrap(f"{_CONTEXT}:Context._initialize_physical_devices", _also_finding(physical))
    patches.wrap(f"{_CONTEXT}:Context.get_device_details", _details)
    patches.wrap(f"{_CONTEXT}:Context._set_device", _set_device)
    patches.wrap(f"{_CONTEXT}:_EagerDeviceContext.__enter__", _seeing_the_core)
    patches.wrap(f"{_TRACING}:make_function_context", _tracing_for_each_core)
    patches.wrap_in_place("tensorflow.python.distribute.device_util:current", _seeing_the_core)
    patches.wrap(
        "tensorflow.python.ops.resource_variable_ops:_variable_handle_from_shape_and_dtype",
        _create_handle,
    )
    for name in ("device", "backing_device"):
        patches.replace(f"tensorflow.python.framework.ops:EagerTensor.{name}", _preferring_core)


def logical_cores(count: int) -> list[Any]:
    cores = [context.LogicalDevice(f"/device:TPU:{core}", "TPU") for core in range(count)]
    return [context.LogicalDevice("/device:TPU_SYSTEM:0", "TPU_SYSTEM"), *cores]


def current_core() -> str | None:
    """The TPU device of the enclosing eager `tf.device`, if it names one."""
    spec = context.context().device_spec
    return core_name(spec.device_index or 0) if spec.device_type == "TPU" else None


def core_name(core: int) -> str:
    return f"/job:localhost/replica:0/task:0/device:TPU:{core}"


def say_on_core(tensor: Any, name: str) -> None:
    """Makes an eager tensor report the device on which a TPU would have left it."""
    setattr(tensor, _CORE, name)


def say_on_cores(structures: Iterable[Any], names: Iterable[str]) -> None:
    for structure, name in zip(structures, names, strict=True):
        for tensor in nest.flatten(structure, expand_composites=True):
            say_on_core(tensor, name)


def _also_listing(cores: list[Any]) -> Callable[..., list[Any]]:
    def list_devices(
        original: Callable[..., list[Any]], ctx: Any, device_type: str | None = None
    ) -> list[Any]:
        wanted = [core for core in cores if device_type in (None, core.device_type)]
        return original(ctx, device_type) + wanted

    return list_devices


def _also_finding(cores: list[Any]) -> Callable[..., None]:
    def find_devices(original: Callable[..., None], ctx: Any, reinitialize: bool = False) -> None:
        original(ctx, reinitialize)
        if ctx._physical_devices[-1] != cores[-1]:
            ctx._physical_devices = ctx._physical_devices + cores
            ctx._visible_device_list = ctx._visible_device_list + cores

    return find_devices


def _details(original: Callable[..., Any], ctx: Any, device: Any) -> Any:
    return {} if getattr(device, "device_type", None) in _TPU_TYPES else original(ctx, device)


def _set_device(original: Callable[..., None], ctx: Any, name: str, spec: Any) -> None:
    # The runtime reads only the name, so the spec can remember the core.
    is_elsewhere = spec.device_type in _TPU_TYPES or spec.job not in (None, "localhost")
    original(ctx, HOST if is_elsewhere else name, spec)


def _seeing_the_core(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function that runs no op, and that must tell the cores from the CPU by name."""
    ctx = context.context()
    if ctx.device_name != HOST:
        return original(*args, **kwargs)
    ctx._thread_local_data.device_name = ctx.device_spec.to_string()
    try:
        return original(*args, **kwargs)
    finally:
        ctx._set_device(ctx.device_name, ctx.device_spec)


def _tracing_for_each_core(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Under a strategy the device is part of a trace's key, since it picks a variable's copy."""
    key = original(*args, **kwargs)
    if (
        key.context.device_functions
        and key.context.parent_graph is None
        and (core := current_core())
    ):
        return key._replace(context=key.context._replace(device_functions=(core,)))
    return key


def _create_handle(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    handle = original(*args, **kwargs)
    if context.executing_eagerly() and (core := current_core()):
        say_on_core(handle, core)
    return handle


def _preferring_core(device: Any) -> property:
    return property(lambda tensor: getattr(tensor, _CORE, None) or device.__get__(tensor))
