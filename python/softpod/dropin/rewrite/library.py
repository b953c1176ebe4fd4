"""Ops' signatures, and the functions that nodes refer to."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.op_def_pb2 import OpDef
from tensorflow.python.framework import op_def_registry


class Library:
    """Functions by name, fetched once each. `fetch` gives None for an unknown name."""

    def __init__(self, fetch: Callable[[str], FunctionDef | None]) -> None:
        self.find = functools.cache(fetch)

    def signature(self, op: str) -> OpDef:
        if (registered := op_def_registry.get(op)) is not None:
            return registered
        if (function := self.find(op)) is None:
            raise ValueError(f"'{op}' is neither an op of this TensorFlow nor a known function")
        return function.signature

    def closure(self, nodes: Iterable[NodeDef]) -> Iterator[FunctionDef]:
        """Every function that the nodes can reach, once."""
        waiting = [name for node in nodes for name in callees(node)]
        seen = set()
        while waiting:
            name = waiting.pop()
            if name not in seen and (function := self.find(name)) is not None:
                seen.add(name)
                waiting += (inner for node in function.node_def for inner in callees(node))
                yield function


def is_direct_call(node: NodeDef) -> bool:
    return _function_attrs(node.op) is None


def function_references(node: NodeDef) -> list[Any]:
    """The NameAttrLists among the node's attributes."""
    references: list[Any] = []
    for name in _function_attrs(node.op) or ():
        if name in node.attr:
            value = node.attr[name]
            references += [value.func] if value.func.name else value.list.func
    return references


def callees(node: NodeDef) -> list[str]:
    if is_direct_call(node):
        return [node.op]
    return [reference.name for reference in function_references(node)]


_FUNCTION_ATTRS: dict[str, tuple[str, ...]] = {}


def _function_attrs(op: str) -> tuple[str, ...] | None:
    # Only hits are kept, since an op may be registered later.
    if op not in _FUNCTION_ATTRS and (signature := op_def_registry.get(op)) is not None:
        _FUNCTION_ATTRS[op] = tuple(attr.name for attr in signature.attr if "func" in attr.type)
    return _FUNCTION_ATTRS.get(op)
