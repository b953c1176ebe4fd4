"""The program of a seed: recipes, joined by control flow, gradients, sums and assignments."""

import contextlib
from collections.abc import Sequence

from draft import Draft, Unfit, require
from programs import UNIFORM, Block, Program, Step
from recipes import RECIPES

DEEPEST_NESTING = 2


def cross_sum(d: Draft, x: str) -> None:
    replicas = d.program.replicas
    require(replicas and d.dtype(x) in ("float32", "bfloat16", "float16", "int32"))
    order, size = d.sample(range(replicas), replicas), d.choice([replicas, replicas, 2, 1])
    require(replicas % size == 0)
    groups = [order[start : start + size] for start in range(0, replicas, size)]
    d.block.steps.append(Step("cross_sum", [d.define(d.samples[x])], [x], groups=groups))


def gradient(d: Draft, y: str) -> None:
    sources = [x for x in d.visible[: d.visible.index(y)] if "float" in d.dtype(x)]
    require(sources and "float" in d.dtype(y))
    require(all(step.op != "gradient" for step in d.block.steps))
    sources = d.sample(sources, min(len(sources), 3))
    outputs = [d.define(d.samples[x]) for x in sources]
    d.block.steps.append(Step("gradient", outputs, [y, *sources]))
    for output in outputs:
        if d.chance(0.6):
            with contextlib.suppress(Unfit):
                cross_sum(d, output)


def assign(d: Draft, x: str) -> None:
    require(d.dtype(x) != "bool")
    variable = d.input(d.shape(x), d.dtype(x), "variable")
    if d.chance(0.5):
        x = d.emit(f"{variable} - {x}")
    outputs = [d.define(d.samples[x])]
    d.block.steps.append(Step("assign" if d.chance(0.5) else "assign_add", outputs, [variable, x]))


def inner_block(d: Draft, like: Sequence[str], carries: bool, depth: int, in_step: bool) -> Block:
    outer, visible = d.block, d.visible
    block = d.block = Block()
    d.visible = list(visible)
    try:
        if carries:
            block.parameters = [d.define(d.samples[x]) for x in like]
        grow(d, d.randint(0, 4), depth + 1, in_step)
        for x in like:
            alike = [y for y in d.visible[-6:] if d.shape(y) == d.shape(x)]
            source = d.choice(alike) if alike and d.chance(0.6) else d.recent()
            block.results.append(d.fit(source, d.shape(x), d.dtype(x)))
        return block
    finally:
        d.block, d.visible = outer, visible


def control(d: Draft, depth: int, in_step: bool) -> None:
    require(depth < DEEPEST_NESTING)
    values, loops, diverges = [d.recent() for _ in range(d.randint(1, 3))], d.chance(0.6), False
    if d.chance(0.2):
        diverges, in_step = True, False
    selector = d.input([], "int32", "each" if diverges else d.choice(UNIFORM), 4)
    d.visible.remove(selector)
    blocks = [inner_block(d, values, loops, depth, in_step) for _ in range(1 if loops else 2)]
    outputs = [d.define(d.samples[x]) for x in values]
    operands = [selector, *values] if loops else [selector]
    d.block.steps.append(Step("while" if loops else "cond", outputs, operands, blocks, [], in_step))


def grow(d: Draft, count: int, depth: int, in_step: bool) -> None:
    while count:
        x, draw = d.recent(), d.random()
        with contextlib.suppress(Unfit):
            if draw < 0.07:
                control(d, depth, in_step)
            elif draw < 0.14 and in_step:
                cross_sum(d, x)
            elif draw < 0.22 and not depth and len(d.block.steps) > 2:
                gradient(d, x)
            elif draw < 0.25 and not depth:
                assign(d, x)
            else:
                d.emit(d.choice(RECIPES)(d, x))
            count -= 1


def generate(seed: int) -> Program:
    d = Draft(seed)
    while len(d.visible) < 2:
        with contextlib.suppress(Unfit):
            d.input([d.size() for _ in range(d.choice([1, 2, 2, 2, 3, 3, 4]))], d.choice(d.dtypes))
    grow(d, d.randint(4, 15), 0, True)
    # Every value that nothing reads is a result. Few others are, since that hinders fusion.
    words = str(d.program).translate(str.maketrans(",:()[]-~", " " * 8)).split()
    d.block.results = [
        x for x in d.visible if (x[0] == "v" and words.count(x) == 1) or d.chance(0.08)
    ]
    return d.program
