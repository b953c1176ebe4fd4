"""Keeps the shapes that a script sets on the results of py_function and numpy_function.

A core must know them, and a function's definition would otherwise leave them out.
"""

from collections.abc import Callable
from typing import Any

from softpod.dropin.patching import Patches

_OPS = "tensorflow.python.framework.ops"
_PYTHON_CALLS = frozenset({"EagerPyFunc", "PyFunc", "PyFuncStateless"})


def add_patches(patches: Patches) -> None:
    patches.require(f"{_OPS}:Operation._set_shape_list_attr")
    patches.wrap(f"{_OPS}:SymbolicTensor.set_shape", _set_shape)


def _set_shape(original: Callable[..., Any], tensor: Any, shape: Any) -> None:
    original(tensor, shape)
    op = tensor.op
    if op.type in _PYTHON_CALLS and (
        op.graph.building_function or "_tpu_replicate" in op.node_def.attr
    ):
        op._set_shape_list_attr("_output_shapes", [output.shape for output in op.outputs])
