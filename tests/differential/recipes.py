"""The ops of random programs. Each recipe writes an expression of x that stays finite."""

from collections.abc import Callable

from draft import Draft, require

Recipe = Callable[[Draft, str], str]
RECIPES: list[Recipe] = []


def recipe(weight: int) -> Callable[[Recipe], Recipe]:
    def register(write: Recipe) -> Recipe:
        RECIPES.extend([write] * weight)
        return write

    return register


def forms(text: str) -> list[str]:
    return [form.strip() for form in text.split(";")]


ON_BOOLS = forms("~{x}; {x} & {y}; {x} | {y}; tf.equal({x}, {y})")
ON_NUMBERS = forms("""-{x}; abs({x}); tf.square({x}); tf.sign({x}); tf.nn.relu({x}); {x} * 1;
    {x} + {y}; {y} - {x}; {x} * {y}; {x} * {y} + {x}; tf.maximum({x}, {y}); tf.minimum({y}, {x});
    {x} < {y}; {x} >= {y}; tf.math.squared_difference({x}, {y}); {x} + 2; tf.zeros_like({x})""")
ON_INTEGERS = forms("{x} // (abs({y}) + 1); {x} % (abs({y}) + 1); {x} ^ {y}; tf.equal({x}, {y})")
ON_REALS = forms("""tf.tanh({x}); tf.sigmoid({x}); tf.exp(-abs({x})); tf.math.log(abs({x}) + 1);
    tf.math.rsqrt({x} * {x} + 1); {x} / (abs({y}) + 1); tf.floor({x}); {x} ** 2; tf.sin({x})""")


@recipe(14)
def elementwise(d: Draft, x: str) -> str:
    extra = ON_REALS if "float" in d.dtype(x) else ON_INTEGERS
    form = d.choice(ON_BOOLS if d.dtype(x) == "bool" else ON_NUMBERS + extra)
    return form.format(x=x, y=d.partner(x) if "{y}" in form else "")


@recipe(2)
def select(d: Draft, x: str) -> str:
    return f"tf.where({d.partner(x, 'bool')}, {x}, {d.partner(x)})"


@recipe(2)
def cast(d: Draft, x: str) -> str:
    return f"tf.cast({x}, tf.{d.choice(d.dtypes)})"


@recipe(5)
def reduce(d: Draft, x: str) -> str:
    shape = d.shape(x)
    names = ["sum", "sum", "mean", "max", "min"] if all(shape) else ["sum", "prod"]
    name = d.choice(["any", "all"] if d.dtype(x) == "bool" else names)
    axes = [axis for axis in range(len(shape)) if d.chance(0.5)]
    return f"tf.reduce_{name}({x}, {axes}, keepdims={d.chance(0.5)})"


@recipe(3)
def along_axis(d: Draft, x: str) -> str:
    x, axis = d.number(x), d.axis(x)
    k = d.randint(0, d.shape(x)[-1])
    return d.choice(
        [
            f"tf.cumsum({x}, {axis}, exclusive={d.chance(0.5)}, reverse={d.chance(0.5)})",
            f"tf.math.top_k({x}, {k})[{d.randrange(2)}]",
            f"tf.{d.choice(['argmax', 'argmin'])}({x}, {axis})",
        ]
    )


@recipe(1)
def softmax(d: Draft, x: str) -> str:
    return f"tf.nn.{d.choice(['softmax', 'log_softmax'])}({d.real(x)}, {d.axis(x)})"


@recipe(3)
def reshape(d: Draft, x: str) -> str:
    shape = [1] * d.randint(1, 4)
    for size in d.shape(x):
        for factor in (2, size // 2) if size % 2 == 0 else (size,):
            shape[d.randrange(len(shape))] *= factor
    return f"tf.reshape({x}, {shape})"


@recipe(3)
def transpose(d: Draft, x: str) -> str:
    rank = len(d.shape(x))
    require(rank > 1)
    return f"tf.transpose({x}, {d.sample(range(rank), rank)})"


@recipe(4)
def strided_slice(d: Draft, x: str) -> str:
    def part(size: int) -> str:
        low, high = sorted(d.sample(range(size + 1), 2)) if size else (0, 0)
        return d.choice([":", ":", "::-1", f"{low}:{high}", f"{low}::2", f"{high}::-2", f"{low}"])

    require(d.shape(x))
    return f"{x}[{', '.join(map(part, d.shape(x)))}]"


@recipe(2)
def repeat(d: Draft, x: str) -> str:
    shape = d.shape(x)
    if d.chance(0.3):
        return f"tf.tile({x}, {[d.randint(1, 2) for _ in shape]})"
    wider = [d.size() if size == 1 else size for size in [1, *shape][-4:]]
    return f"tf.broadcast_to({x}, {wider})"


@recipe(2)
def concat(d: Draft, x: str) -> str:
    shape, axis = d.shape(x), d.axis(x)
    shape[axis] = d.choice([shape[axis], d.size()])
    parts = [x, d.operand(shape, d.dtype(x)), x][: d.randint(2, 3)]
    return f"tf.concat([{', '.join(parts)}], {axis})"


@recipe(1)
def pad(d: Draft, x: str) -> str:
    require(d.shape(x) and all(d.shape(x)))
    widths = [[d.randint(0, 1), d.randint(0, 2)] for _ in d.shape(x)]
    return f"tf.pad({x}, {widths}, '{d.choice(['CONSTANT', 'CONSTANT', 'REFLECT'])}')"


@recipe(2)
def gather(d: Draft, x: str) -> str:
    axis = d.axis(x)
    indices = d.indices([d.size()] * d.randint(0, 1), d.shape(x)[axis])
    return f"tf.gather({x}, {indices}, axis={axis})"


@recipe(3)
def scatter(d: Draft, x: str) -> str:
    require(d.shape(x) and all(d.shape(x)))
    x, (rows, *rest) = d.number(x), d.shape(x)
    name = d.choice(["add", "add", "max", "update"])
    count = 1 if name == "update" else d.choice([rows, d.size()])  # Repeats have no order.
    updates = d.operand([count, *rest], d.dtype(x))
    return f"tf.tensor_scatter_nd_{name}({x}, {d.indices([count, 1], rows)}, {updates})"


@recipe(1)
def dynamic_slice(d: Draft, x: str) -> str:
    require(d.shape(x) and all(d.shape(x)))
    sizes = [d.randint(1, size) for size in d.shape(x)]
    starts = [d.indices([], n - size + 1) for n, size in zip(d.shape(x), sizes, strict=True)]
    return f"tf.slice({x}, [{', '.join(starts)}], {sizes})"


@recipe(4)
def matmul(d: Draft, x: str) -> str:
    require(len(d.shape(x)) > 1)
    x, (*batch, rows, columns) = d.number(x), d.shape(x)
    flip_x, flip_y = d.chance(0.4), d.chance(0.4)
    matrix = [rows if flip_x else columns, d.choice([rows, columns, d.size()])]
    y = d.operand(d.choice([batch, []]) + matrix[:: -1 if flip_y else 1], d.dtype(x))
    return f"tf.matmul({x}, {y}, {flip_x}, {flip_y})"


@recipe(3)
def window(d: Draft, x: str) -> str:
    x = d.real(x)
    if len(d.shape(x)) != 4:
        x = d.fit(x, [d.randint(1, 3), d.randint(3, 9), d.randint(3, 9), d.size()], d.dtype(x))
    require(all(d.shape(x)))
    _, height, width, channels = d.shape(x)
    size = [d.randint(1, min(height, 3)), d.randint(1, min(width, 3))]
    rest = f"{[1, *[d.randint(1, 2)] * 2, 1]}, '{d.choice(['SAME', 'VALID'])}'"
    name = d.choice(["conv2d", "conv2d", "depthwise_conv2d", "max_pool2d", "avg_pool2d"])
    if "pool" in name:
        return f"tf.nn.{name}({x}, {size}, {rest})"
    kernel = d.operand([*size, channels, d.choice([1, 2, 5, 17])], d.dtype(x))
    return f"tf.nn.{name}({x}, {kernel}, {rest})"
