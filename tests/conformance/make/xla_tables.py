"""Uses of XLA's own ops, as jax2tf writes them.

`python op_cases.py xla` writes their cases, and running this file writes one that softpod refuses.
"""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from op_cases import build
from op_uses import INF, NAN, Use, Uses, draw, each, of
from tensorflow.compiler.xla import xla_data_pb2 as xla
from writer import fresh_folder, write_case


def function(body: Callable[..., Any], dtypes: str = "float32 float32") -> Any:
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes.split()]
    return tf.function(lambda *scalars: body(*scalars), autograph=False).get_concrete_function(
        *specs
    )


def numbers(message: Any, *values: Any) -> dict[str, Any]:
    """The message's fields are given in the order of their numbers."""
    names = [field.name for field in sorted(message.DESCRIPTOR.fields, key=lambda f: f.number)]
    return {
        "dimension_numbers": message(**dict(zip(names, values, strict=False))).SerializeToString()
    }


def dot(*axes: list[int]) -> dict[str, Any]:
    return {**numbers(xla.DotDimensionNumbers, *axes), "precision_config": b""}


def layout(x: str, kernel: str, y: str) -> dict[str, Any]:
    """Digits name the spatial axes."""
    xs, ks, ys = ([s.index(c) for c in sorted(s) if c.isdigit()] for s in (x, kernel, y))
    fields = kernel.index("i"), kernel.index("o"), ks, *(s.index(c) for s in (x, y) for c in "bf")
    return {**numbers(xla.ConvolutionDimensionNumbers, *fields, xs, ys), "precision_config": b""}


def products() -> Uses:
    yield from each("XlaDot", draw(3, 4), draw(4, 5), **dot([1], [0]))
    yield from each("XlaDot", draw(3), draw(2, 2), **dot())
    yield from each("XlaDot", draw(3, 0), draw(2, 0), **dot([1], [1]))
    yield from each(
        "XlaDot", draw(4, 2, 3, 5, 6), draw(5, 7, 4, 2), **dot([3, 0], [0, 2], [1], [3])
    )
    for narrow, wide in ("bfloat16", "float32"), ("int8", "int32"), ("complex64", "complex64"):
        x, y = draw(2, 9, dtype=narrow, high=99), draw(3, 9, dtype=narrow, high=99)
        yield from each("XlaDotV2", x, y, preferred_element_type=wide, **dot([1], [1]))

    usual, odd = layout("b01f", "01io", "b01f"), layout("f1b0", "o0i1", "1bf0")
    x, one, same = draw(4, 6, 7, 4), [1, 1], [[1, 1], [1, 1]]
    yield from each("XlaConv", x, draw(3, 3, 4, 2), [2, 1], same, one, one, 1, **usual)
    yield from each(
        "XlaConv", x, draw(2, 3, 2, 6), one, [[-1, 2], [3, -2]], [2, 3], [3, 1], 2, **usual
    )
    yield from each(
        "XlaConv", x, draw(5, 2, 4, 3), [1, 2], [[0, 1], [2, 0]], [2, 1], [1, 2], 1, **odd
    )
    yield from each("XlaConv", x, draw(9, 1, 4, 2), one, same, one, one, 1, **usual)
    single: dict[str, Any] = {"preferred_element_type": "float32"}
    yield from each(
        "XlaConvV2",
        x,
        draw(2, 2, 4, 6),
        one,
        same,
        one,
        one,
        1,
        batch_group_count=2,
        **single,
        **usual,
    )
    x, kernel = draw(2, 3, 8, dtype="bfloat16"), draw(4, 3, 3, dtype="bfloat16")
    yield from each(
        "XlaConvV2", x, kernel, [2], [[4, 4]], [1], [1], 1, **single, **layout("bf0", "oi0", "bf0")
    )


def gather(*fields: Any) -> dict[str, Any]:
    return {**numbers(xla.GatherDimensionNumbers, *fields), "indices_are_sorted": False}


def indices(*shape: int) -> Any:
    """Some repeat, and some are out of range."""
    return draw(*shape, dtype="int32", low=-1, high=4)


def gathers() -> Uses:
    x = draw(4, 5, 6)
    yield from each("XlaGather", x, indices(7), [1, 5, 6], **gather([1, 2], [0], [0], 1))
    yield from each("XlaGather", x, indices(3, 2, 4), [2, 1, 3], **gather([0, 2], [1], [2, 0], 1))
    yield from each("XlaGather", x, indices(2), [4, 2, 6], **gather([0, 1, 2], [], [1, 2], 0))
    yield from each("XlaGather", x, indices(3, 0), [4, 5, 6], **gather([0, 1, 3], [], [], 1))
    yield from each("XlaGather", x, indices(3, 1), [1, 0, 2], **gather([1, 2], [0], [0], 1))
    yield from each(
        "XlaGather", x, indices(1, 3, 5), [2, 1, 6], **gather([1, 3], [], [0], 0, [1], [2])
    )


def scatters() -> Uses:
    def scatter(at: Any, updates: Any, body: Callable[..., Any], *fields: Any) -> Uses:
        attrs = {"update_computation": function(body), **gather(*fields)}
        return each("XlaScatter", draw(4, 5, 6), at, updates, only="cluster", **attrs)

    for body in tf.add, tf.multiply, tf.minimum, lambda _, y: y, lambda x, y: x / 2 - y:
        yield from scatter(indices(9), draw(9, 5, 6), body, [1, 2], [0], [0], 1)
        yield from scatter(indices(3, 2, 4), draw(2, 3, 3, 4), body, [0, 2], [1], [2, 0], 1)
    yield from scatter(indices(30, 2), draw(30, 5, 6), tf.add, [1, 2], [0], [0, 1], 1)
    yield from scatter(indices(1, 3, 5), draw(3, 2, 5, 6), tf.add, [1, 3], [], [0], 0, [1], [2])


def argmax(x: Any, i: Any, y: Any, j: Any) -> Any:
    wins = (x > y) | tf.math.is_nan(x)
    return tf.where(wins, x, y), tf.where(wins | (tf.equal(x, y) & (i < j)), i, j)


def reductions() -> Uses:
    def reduce(op: str, x: Any, initial: Any, axes: list[int], reducer: Any) -> Uses:
        return each(op, x, initial, dimensions_to_reduce=axes, reducer=reducer, only="cluster")

    x, norm = draw(3, 7, 5), function(lambda x, y: tf.sqrt(x * x + y * y))
    yield from reduce("XlaReduce", x, of(0), [2, 0], function(tf.add))
    yield from reduce("XlaReduce", x, of(1.5), [1], function(tf.maximum))
    yield from reduce("XlaReduce", x, of(0), [0, 1], norm)
    yield from reduce("XlaReduce", draw(2, 0), of(0), [1], norm)
    yield from reduce(
        "XlaReduce", x > 1.5, of(False, "bool"), [1], function(tf.logical_or, "bool bool")
    )
    both = function(lambda a, b, c, d: (a + c, tf.minimum(b, d)), "float32 " * 4)
    yield from reduce("XlaVariadicReduce", [x, -x], [of(0), of(INF)], [1], both)
    ties = [of([[1, 3, 0, 3, 2], [1, NAN, 5, 0, 0], [0, 0, 0, 0, 1]]), of([range(5)] * 3, "int32")]
    yield from reduce(
        "XlaVariadicReduceV2",
        ties,
        [of(-INF), of(0, "int32")],
        [1],
        function(argmax, "float32 int32 " * 2),
    )

    one, none = [1, 1, 1], [[0, 0]] * 3
    for initial, f in (0, function(tf.add)), (-INF, function(tf.maximum)), (0, norm):
        for window in (
            ([1, 3, 2], [1, 2, 2], one, one, [[0, 0], [1, 1], [0, 1]]),
            ([2, 7, 3], [2, 1, 3], [1, 2, 3], [2, 1, 2], [[1, 0], [6, -2], [-1, 4]]),
            ([4, 1, 1], one, one, one, none),
        ):
            yield from each(
                "XlaReduceWindow", x, of(initial), *window, computation=f, only="cluster"
            )
    ties_window = [1, 3, 2], [1, 2, 1], [[0, 0], [1, 1], [1, 0]]
    for select, scatter in (
        (function(tf.greater_equal), function(tf.add)),
        (function(tf.less), function(lambda x, y: 2 * x - y)),
    ):
        functions: dict[str, Any] = {"select": select, "scatter": scatter}
        yield from each(
            "XlaSelectAndScatter",
            x.round(),
            *ties_window,
            draw(3, 4, 5),
            of(0),
            only="cluster",
            **functions,
        )


def sorts() -> Uses:
    def bits(x: Any) -> Any:
        word = tf.bitcast(x, tf.int32)
        return tf.where(word < 0, 0x7FFFFFFF - word, word)

    def by_both_keys(a: Any, b: Any, i: Any, j: Any) -> Any:
        return (a < b) | (tf.equal(a, b) & (i > j))

    comparators: list[Callable[..., Any]] = [
        lambda a, b, *_: a < b,
        lambda a, b, *_: a > b,
        lambda a, b, *_: bits(a) < bits(b),
        by_both_keys,
    ]
    for body in comparators:
        for shape, axis in ((37, 3), 0), ((2, 16), 1), ((2, 1), 1):
            operands = [draw(*shape).round(), draw(*shape, dtype="int32", high=99)]
            comparator = function(body, "float32 float32 int32 int32")
            yield from each(
                "XlaVariadicSort",
                operands,
                axis,
                comparator=comparator,
                is_stable=True,
                only="cluster",
            )


def elements() -> Uses:
    values = [0, 1.125, 1.375, -3.14159, 1e-3, -3e-5, 247, 65000, -65500, INF, NAN]
    for dtype in "float16", "bfloat16", "float32", "float64":
        for exponent, mantissa in (5, 10), (4, 2), (8, 0), (11, 52):
            yield from each(
                "XlaReducePrecision",
                of(values, dtype),
                exponent_bits=exponent,
                mantissa_bits=mantissa,
            )
    yield from each("XlaBroadcastHelper", draw(2, 4), draw(2, 3, 4), [0, 2])
    yield from each("XlaBroadcastHelper", draw(2, 3), draw(2), [0])
    yield from each("XlaBroadcastHelper", of(1), draw(2, 3), of([], "int32"))


FAMILIES = {f.__name__: f for f in (products, gathers, scatters, reductions, sorts, elements)}


def refusals() -> Iterator[tuple[str, Use, str]]:
    """Each has a name, a use that the host must refuse, and words from the message."""
    x = draw(2, 3)
    table = {
        "unequal_contraction": (each("XlaDot", x, x, **dot([1], [0])), "equal sizes"),
        "missing_axis": (each("XlaDot", x, x, **dot([2], [0])), "out of range"),
        "wide_slice": (
            each("XlaGather", x, indices(2), [1, 4], **gather([1], [0], [0], 1)),
            "from 0 to 3",
        ),
    }
    for name, (uses, words) in table.items():
        yield name, next(uses), words


def write_unsupported_reducer() -> None:
    x, stacks = draw(4), function(lambda a, b: tf.reduce_sum(tf.stack([a, b])))
    use = next(each("XlaReduce", x, 0.0, dimensions_to_reduce=[0], reducer=stacks))
    graph, names = build({"sum": use}, [x], in_cluster=True)
    about = "A reducer that is not elementwise is refused, with the node at fault."
    error = {"code": "UNIMPLEMENTED", "mentions": ["XlaReduce", "elementwise", "stack"]}
    folder = fresh_folder("xla/refuses_stacking_reducer")
    write_case(folder, about, graph, ["--fetch", names[0]], {"x0": x}, {}, error=error)


if __name__ == "__main__":
    write_unsupported_reducer()
