"""One variable that reaches a function twice, as when it is both an argument and a capture.

A launch reads each handle before and writes it after, so it has to know which are the same.
"""

from collections.abc import Hashable, Iterable

from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.function_pb2 import FunctionDef

# Pairs of positions among the arguments: a repetition, and the first of its kind.
Aliases = tuple[tuple[int, int], ...]


def find_aliases(handles: Iterable[tuple[int, Hashable]]) -> Aliases:
    """`handles` has each one's position and identity."""
    firsts: dict[Hashable, int] = {}
    pairs = ((position, firsts.setdefault(handle, position)) for position, handle in handles)
    return tuple(pair for pair in pairs if pair[0] != pair[1])


def handle_parameters(function: FunctionDef) -> dict[str, int]:
    arguments = enumerate(function.signature.input_arg)
    return {a.name: position for position, a in arguments if a.type == types_pb2.DT_RESOURCE}


def with_aliases(function: FunctionDef, aliases: Aliases) -> FunctionDef:
    """A copy whose nodes use the first of each handle. Its signature stays as it is."""
    arguments = function.signature.input_arg
    firsts = {arguments[later].name: arguments[first].name for later, first in aliases}
    copy = FunctionDef()
    copy.CopyFrom(function)
    for node in copy.node_def if firsts else ():
        node.input[:] = [firsts.get(name, name) for name in node.input]
    return copy
