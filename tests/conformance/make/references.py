"""Write the group `references`: updates of TensorFlow 1 reference variables, on the host.

python references.py [NAME...]
"""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from op_uses import draw
from program import Program, case, raw, v1, write_group

SLOTS = "var m v accum accum_update linear ms mom gradient_accumulator gradient_squared_accumulator"
RATES = "lr alpha rho epsilon momentum beta beta1 beta2 beta1_power beta2_power l1 l2"
RATES += " l2_shrinkage logbase sign_decay"


def check(p: Program, build: Callable[[], Any]) -> None:
    """`build` gives the results of some updates, which TensorFlow then runs once."""
    results = [tf.identity(result) for result in tf.nest.flatten(build())]
    init = v1.global_variables_initializer()
    p.init(init)
    with v1.Session() as session:
        session.run(init)
        for result, answer in zip(results, session.run(results), strict=True):
            p.expect(result, answer)


def optimize(op: str, rows: tuple[int, ...] = (2, 0, 3)) -> Any:
    """The op's output, if it has one, and its slots afterwards."""
    names = inspect.signature(getattr(raw, op)).parameters
    resource = op.startswith("Resource")
    values = {name: draw(4, 2, low=1, k=k) for k, name in enumerate(SLOTS.split())}
    values["mg"] = draw(4, 2, low=0, high=0.5)
    slots = {n: v1.Variable(x, use_resource=resource) for n, x in values.items() if n in names}
    grad = draw(len(rows) if "indices" in names else 4, 2)
    given: dict[str, Any] = {name: (k + 2) / 20 for k, name in enumerate(RATES.split())}
    given |= {"grad": grad, "delta": grad, "indices": rows, "lr_power": -0.5, "global_step": 2}
    given |= {name: slot.handle if resource else slot for name, slot in slots.items()}
    out = getattr(raw, op)(**{name: given[name] for name in names if name in given})
    with tf.control_dependencies([out]):
        after = [slot.read_value() for slot in slots.values()]
        return tf.concat(after if resource else [out, *after], 0)


@case
def optimizers(p: Program) -> None:
    """Every Apply op updates its variable and its slots, and hands the variable on."""
    check(p, lambda: [optimize(op) for op in dir(raw) if op.startswith("Apply")])


@case
def sparse_optimizers(p: Program) -> None:
    """Every SparseApply op, on references or resources, updates the rows listed and no others."""
    check(p, lambda: [optimize(op) for op in dir(raw) if "SparseApply" in op])


@case
def repeated_row(p: Program) -> None:
    """A sparse update that lists a row twice is refused, rather than applied once."""
    result = optimize("SparseApplyAdagrad", rows=(1, 3, 1))
    p.init(v1.global_variables_initializer())
    p.fails(result, "UNIMPLEMENTED", "row 1 is listed twice")


@case
def scatters(p: Program) -> None:
    """Every Scatter op updates rows or points, and another can update the reference it gives."""

    def scatter(op: str) -> Any:
        indices = [[2], [0]] if op.startswith("Nd") else [2, 0]
        updated = getattr(raw, f"Scatter{op}")(
            ref=v1.Variable(draw(4, 2), use_resource=False),
            indices=indices,
            updates=draw(2, 2, low=0.5),
        )
        return raw.ScatterAdd(ref=updated, indices=[1, 1], updates=1.0)

    ops = "Update Add Sub Mul Div Min Max NdUpdate NdAdd NdSub NdMin NdMax"
    check(p, lambda: [scatter(op) for op in ops.split()])


if __name__ == "__main__":
    write_group("references")
