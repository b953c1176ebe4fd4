"""A random program as data, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

# "each" and "variable" differ between replicas. "shared" is one tensor passed to all of them.
Kind = Literal["each", "variable", "shared", "captured", "weight", "constant"]
VARYING: tuple[Kind, ...] = ("each", "variable")
UNIFORM: tuple[Kind, ...] = ("shared", "captured", "weight", "constant")


@dataclass
class Input:
    name: str
    kind: Kind
    arrays: list[Any]  # One for each replica if the kind varies, else one.

    def __str__(self) -> str:
        x = self.arrays[0]
        scalars = "" if x.shape else " " + " ".join(map(str, self.arrays))
        return f"{self.name}: {self.kind} {x.dtype}{list(x.shape)}{scalars}"


@dataclass
class Block:
    parameters: list[str] = field(default_factory=list)
    steps: list["Step"] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


@dataclass
class Step:
    op: Literal["eval", "cross_sum", "gradient", "assign", "assign_add", "cond", "while"]
    outputs: list[str]
    operands: list[str]  # For "eval", one Python expression.
    blocks: list[Block] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)
    in_step: bool = True  # Whether all replicas take the same path through the blocks.


@dataclass
class Program:
    replicas: int  # 0 is the host.
    inputs: list[Input] = field(default_factory=list)
    body: Block = field(default_factory=Block)

    @property
    def lanes(self) -> int:
        return max(self.replicas, 1)

    @property
    def assigned(self) -> list[str]:
        return [step.operands[0] for step in self.body.steps if step.op.startswith("assign")]

    def __str__(self) -> str:
        place = f"cluster of {self.replicas}" if self.replicas else "host"
        return "\n".join([f"# {place}", *map(str, self.inputs), *lines(self.body, "")])


def lines(block: Block, indent: str) -> Iterator[str]:
    for step in block.steps:
        op = "" if step.op == "eval" else f"{step.op}{step.groups or ''} "
        yield f"{indent}{', '.join(step.outputs)} = {op}{', '.join(step.operands)}"
        for inner in step.blocks:
            yield f"{indent}  block({', '.join(inner.parameters)}):"
            yield from lines(inner, indent + "    ")
    yield f"{indent}return {', '.join(block.results)}"
