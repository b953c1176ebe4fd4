"""Runs TensorFlow's TPU ops eagerly, each as a function of one node.

The generated wrappers, which tf.raw_ops shares, call `pywrap_tfe.TFE_Py_FastPathExecute`. That
name changes only in the modules that hold TPU ops, so no other op pays for the check.
"""

import functools
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

from tensorflow.python.eager import def_function
from tensorflow.python.framework import op_def_library, op_def_registry, ops, tensor_shape

from softpod.dropin import devices
from softpod.dropin.patching import Patches
from softpod.dropin.rewrite.regions import INPUT_BOUNDARIES, SYSTEM_OPS

_MODULES = (
    "tensorflow.dtensor.python.gen_dtensor_ops",
    "tensorflow.python.ops.gen_batch_ops",
    "tensorflow.python.ops.gen_tpu_ops",
    "tensorflow.python.ops.gen_tpu_partition_ops",
    "tensorflow.python.tpu.ops.gen_xla_ops",
)
# An input boundary means nothing alone, which the rewrite explains. BatchFunction instantiates its
# function by name, so it too must pass through the rewrite.
_OPS = SYSTEM_OPS | INPUT_BOUNDARIES | {"BatchFunction"}


def add_patches(patches: Patches) -> None:
    for module in _MODULES:
        patches.replace(f"{module}:pywrap_tfe", _Bindings)


class _Bindings:
    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return self._execute if name == "TFE_Py_FastPathExecute" else getattr(self._original, name)

    def _execute(self, context: Any, op: str, name: str | None, *operands: Any) -> Any:
        """The operands are the inputs, and then each attribute's name and value."""
        if op not in _OPS:
            return self._original.TFE_Py_FastPathExecute(context, op, name, *operands)
        arguments = op_def_registry.get(op).input_arg
        inputs = {a.name: _tensors(a, value) for a, value in zip(arguments, operands, strict=False)}
        attrs = _frozen(operands[len(arguments) :])
        # A concrete function runs as a graph even under tf.config.run_functions_eagerly.
        return _function(op, attrs, devices.current_core()).get_concrete_function(inputs)(inputs)


def _tensors(argument: Any, value: Any) -> Any:
    if argument.number_attr or argument.type_list_attr:
        return [ops.convert_to_tensor(item, argument.type or None) for item in value]
    return ops.convert_to_tensor(value, argument.type or None)


def _frozen(value: Any) -> Hashable:
    if isinstance(value, tensor_shape.TensorShape) and value.rank is not None:
        return tuple(value.as_list())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@functools.lru_cache(maxsize=1024)
def _function(op: str, attrs: tuple[Any, ...], core: str | None) -> Any:
    def run(inputs: dict[str, Any]) -> Any:
        with ops.device(core) if core else nullcontext():
            result = op_def_library.apply_op(
                op, **inputs, **dict(zip(attrs[::2], attrs[1::2], strict=True))
            )
        return None if isinstance(result, ops.Operation) else result

    run.__name__ = op
    return def_function.function(run, autograph=False)
