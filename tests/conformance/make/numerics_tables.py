"""What op_cases.py turns into cases: uses of the arithmetic and neural network ops."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from op_uses import INF, NAN, Array, Use, Uses, draw, each, of, scalars


def positive(*shape: int, k: int = 0) -> Array:
    return draw(*shape, low=0.25, high=3, k=k)


EDGES = of([NAN, INF, -INF, 0.0, -0.0, 1.0, -1.5])
EDGE_ROWS = EDGES.reshape(-1, 1)
EDGE_PAIRS = [np.array(x) for x in np.broadcast_arrays(EDGE_ROWS, EDGES)]
Z, W = draw(2, 3, dtype="complex64"), draw(2, 3, dtype="complex64", k=1)


def unary() -> Uses:
    x = of([*EDGES, 0.3, -0.7, 2.5, -2.5, 30, -30, 200, -200])
    yield from each("Abs Ceil Floor Rint Round Sign Neg Square Inv Reciprocal Sqrt Rsqrt", x)
    yield from each("Exp Expm1 Log Log1p Sigmoid Tanh Erf IsFinite IsInf IsNan", x)
    yield from each("Relu Relu6 LeakyRelu Elu Selu Softplus Softsign", x)
    yield from each("Digamma", of([NAN, INF, 0, -3, 1e-3, 0.5, 1, 1.5, 7, 1e6, -0.5, -7.25]))
    yield from each("Ndtri", of([0, 1, -0.5, NAN, 0.01, 0.3, 0.5, 0.9]))
    yield from each("Ndtri", of([1e-9, 1e-6]), only="host")
    yield from each("Relu6 PopulationCount Invert Sign", of([-128, -1, 0, 3, 7, 127], "int32"))
    yield from each("Real Imag ComplexAbs Angle Conj Neg Square Reciprocal Exp Log Sqrt Sign", Z)
    yield from each("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad", *EDGE_PAIRS)
    yield from each("SoftplusGrad SoftsignGrad SigmoidGrad TanhGrad", *EDGE_PAIRS)
    yield from each("InvGrad ReciprocalGrad SqrtGrad RsqrtGrad", *EDGE_PAIRS)
    yield from each("ReciprocalGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad", Z, W)


def binary() -> Uses:
    yield from each("AddV2 Maximum Minimum RealDiv Pow Atan2 Greater LessEqual", EDGE_ROWS, EDGES)
    yield from each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", EDGE_ROWS, EDGES)
    yield from each("FloorDiv FloorMod Mod TruncateDiv TruncateMod", EDGE_ROWS, EDGES)
    divisions = "Div FloorDiv FloorMod Mod TruncateDiv TruncateMod"
    dividends = of([[-(2**31)], [-7], [0], [7], [2**31 - 1]], "int32")
    yield from each(divisions, dividends, of([-3, 1, 2], "int32"))
    yield from each(divisions, of([-7, 0, 7], "int32"), of(0, "int32"), only="cluster")
    yield from each("FloorDiv FloorMod", of([0, 7, 255], "uint8"), of([[2], [200]], "uint8"))
    yield from each("Div", draw(0, 1, dtype="int32"), of([0], "int32"))
    for exponent in (1.0, 2.0, 3.0, 0.5):
        yield from each("Pow", EDGES, exponent)
    shifts = of([-1, 0, 5, 31, 32, 99], "int32")
    yield from each("LeftShift RightShift", of([[-9], [9]], "int32"), shifts)
    yield from each("AddV2 Mul RealDiv SquaredDifference DivNoNan Equal", Z, W)
    yield from each("Complex", draw(3), draw(3, k=1))
    yield from each("ApproximateEqual", of([1, 1, 1, NAN]), of([1.25, 1.5, 2, 1]), tolerance=0.5)
    yield from each("Equal NotEqual", draw(2), draw(3), incompatible_shape_error=False, only="host")
    yield from each("Equal NotEqual", np.array([b"a", b"b", b""]), "b", only="host")
    yield from each(
        "NextAfter", of([[NAN], [INF], [-0.0], [1], [-1]], "float64"), of(EDGES, "float64")
    )
    yield from each("AddN", [draw(3), draw(3, k=1), draw(3, k=2)])
    yield from each("AccumulateNV2", [draw(3), draw(3, k=1), draw(3, k=2)], shape=[3], only="host")
    yield from each("ClipByValue", EDGES, of(-1), of(0.5))
    yield from each("ClipByValue", draw(3), of(1), of(-1))
    yield from each("Select", of([1, 0], "bool"), draw(2, 2), draw(2, 2, k=1))
    yield from each("SelectV2", of([1, 0], "bool"), draw(2, 2), of(NAN))
    yield from each("SelectV2", of([1, 0], "bool"), np.array([b"a", b"b"]), "c", only="host")
    close = of([1.00390625, 1.0078124, -3.14159, 1e-3, INF, NAN])
    for dtype in ("bfloat16", "float16"):
        yield from each("Cast", close, DstT=dtype, Truncate=True)
    yield from each("Cast", Z, DstT="float32")
    yield from each("Cast", draw(3), DstT="complex64")
    yield from each("Bitcast", draw(2, 3), type="int16")
    yield from each("Bitcast", draw(3, 2), type="complex64")


def reductions() -> Uses:
    x = draw(2, 3, 4)
    yield from each("Sum Mean Prod Max Min EuclideanNorm", x, [0, -1], keep_dims=True)
    yield from each("Sum Mean Prod Max Min", draw(2, 0), 1)
    yield from each("Sum Mean Max Min", EDGE_PAIRS[0], 1)
    yield from each("Mean", of([[100, 101, 127], [-128, -5, -3]], "int8"), 1)
    yield from each("Mean", of([2**31 - 1] * 3, "int32"), 0)
    yield from each("Mean Max", draw(2, 0, dtype="int32"), 1)
    yield from each("Mean", of(np.ones(700), "bfloat16"), 0)
    yield from each("Sum Mean Prod EuclideanNorm Cumsum", Z, 1)
    yield from each("EuclideanNorm", of([3, 4, 1], "int32"), 0)
    yield from each("All Any", of([[1, 0], [1, 1]], "bool"), -1)
    yield from each(
        "ArgMax ArgMin", of([[1, NAN, 2, 0], [NAN, 1, 1, -1], [NAN] * 4]), 1, only="host"
    )
    yield from each("ArgMax ArgMin", of([[0, 1, 1], [1, 0, 0]], "bool"), 1, output_type="int32")
    yield from each("ArgMax", x, 1, output_type="int16")
    yield from each("Cumsum Cumprod CumulativeLogsumexp", x, 1, exclusive=True, reverse=True)
    yield from each("Cumsum Cumprod CumulativeLogsumexp", draw(2, 1), 1, exclusive=True)
    yield from each("L2Loss", x)


def products() -> Uses:
    yield from each("MatMul", Z, W, transpose_a=True)
    yield from each("MatMul", draw(2, 0), draw(3, 0), transpose_b=True)
    yield from each("SparseMatMul", draw(2, 3), draw(3, 2, dtype="bfloat16"), a_is_sparse=True)
    yield from each("BatchMatMul", Z[None], W[None], adj_x=True)
    yield from each("BatchMatMulV2", np.stack([Z, W]), W, adj_y=True)
    yield from each("BatchMatMulV2", draw(2, 3, 4), draw(1, 1, 3, 2), adj_x=True)
    yield from each("BatchMatMulV2", draw(2, 1, 2, 3), draw(3, 3, 2))
    yield from each("Cross", draw(2, 3), draw(2, 3, k=1))
    equations: dict[str, list[tuple[int, ...]]] = {
        "i->ii": [(3,)],
        "iji->jii": [(2, 3, 2)],
        "iii->": [(3, 3, 3)],
        "->": [()],
        ",a->a": [(), (3,)],
        "a...b->b...": [(2, 3, 1, 4)],
        "...a,a...->...": [(2, 1, 3), (3, 4)],
        "...,...->...": [(1, 0), (2, 1)],
        "ab,cb->ca": [(2, 3), (4, 3)],
        "ba,bc->ac": [(0, 3), (0, 2)],
        "aab,bcc->ca": [(2, 2, 3), (3, 4, 4)],
        "bhqk,bkhd->bqhd": [(2, 3, 2, 4), (2, 4, 3, 2)],
        "abe,abcd->cde": [(2, 3, 2), (2, 3, 2, 4)],
        "ab,ab->ba": [(2, 3), (2, 3)],
    }
    for equation, shapes in equations.items():
        operands = [draw(*shape, k=k) for k, shape in enumerate(shapes)]
        yield from each("Einsum", operands, equation=equation)


def optimizers() -> Uses:
    def update(op: str, variables: int, *inputs: Array, **attrs: Any) -> Uses:
        state = [draw(5, k=1), *(positive(5, k=k) for k in range(1, variables))]
        if op == "CenteredRMSProp":
            state[1] = state[1] / 8  # Keeps the variance positive.
        return each(f"ResourceApply{op}", *state, *inputs, variables=variables, **attrs)

    grad = draw(5, k=7)
    rate, tiny, fast, slow, l1, l2, power = scalars(0.25, 1e-3, 0.75, 0.9, 0.625, 0.5, -0.5)
    yield from each("AssignAddVariableOp AssignSubVariableOp", draw(5), grad, variables=1)
    yield from update("GradientDescent", 1, rate, grad)
    for penalty in (l1, of(0)):
        yield from update("ProximalGradientDescent", 1, rate, penalty, l2, grad)
        yield from update("ProximalAdagrad", 2, rate, penalty, l2, grad)
        yield from update("AdagradDA", 3, grad, rate, penalty, l2, of(3, "int64"))
    for flag in (False, True):
        yield from update("Momentum", 2, rate, grad, slow, use_nesterov=flag)
        yield from update("KerasMomentum", 2, rate, grad, slow, use_nesterov=flag)
        yield from update("Adagrad", 2, rate, grad, update_slots=flag)
        yield from update("Adam", 3, l2, l1, rate, fast, slow, tiny, grad, use_nesterov=flag)
        yield from update("FtrlV2", 3, grad, rate, l1, l2, rate, power, multiply_linear_by_lr=flag)
    yield from update("Ftrl", 3, grad, rate, l1, l2, of(-0.75))
    yield from update("AdagradV2", 2, rate, l2, grad)
    yield from update("AdamWithAmsgrad", 4, l2, l1, rate, fast, slow, tiny, grad)
    yield from update("AdaMax", 3, l2, rate, fast, slow, tiny, grad)
    yield from update("Adadelta", 3, rate, slow, tiny, grad)
    yield from update("RMSProp", 3, rate, slow, fast, tiny, grad)
    yield from update("CenteredRMSProp", 4, rate, slow, fast, tiny, grad)
    yield from update("AddSign", 2, rate, l1, fast, slow, grad)
    yield from update("PowerSign", 2, rate, l1, fast, slow, grad)


def layers() -> Uses:
    yield from each("BiasAdd BiasAddV1", draw(2, 3, 4), draw(4))
    yield from each("BiasAdd", draw(2, 3, 4), draw(3), data_format="NCHW")
    yield from each("BiasAddGrad", draw(2, 3, 4), data_format="NCHW")
    masked = of([[0, -INF, 1], [-INF] * 3, [NAN, 0, 1], [500, -500, 499]])
    yield from each("Softmax LogSoftmax", masked)
    yield from each("Softmax LogSoftmax", draw(4))
    yield from each("Softmax", draw(2, 0))
    yield from each("SoftmaxCrossEntropyWithLogits", masked, of([[0.25, 0, 0.75]] * 4))
    yield from each("SoftmaxCrossEntropyWithLogits", draw(2, 3), positive(1, 3), only="host")
    yield from each("SparseSoftmaxCrossEntropyWithLogits", masked, of([0, 1, 2, 1], "int64"))
    scores = of([[1, 2, 2, 0]] * 6 + [[1, INF, 0, 0], [NAN, 0, 1, 2], [-INF, -INF, 1, 2]] * 2)
    targets = of([0, 1, 2, 3, 4, -1, 0, 0, 3, 1, 3, 0], "int32")
    for k in (1, 3):
        yield from each("InTopK", scores, targets, k=k)
        yield from each("InTopKV2", scores, targets, k)

    x, dy, vectors = draw(2, 3, 2, 3), draw(2, 3, 2, 3, k=1), [positive(3, k=k) for k in range(4)]
    forward = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
    for training in (True, False):
        for layout in ("NHWC", "NCHW"):
            attrs: dict[str, Any] = {"is_training": training, "data_format": layout, "outputs": 3}
            yield from each(forward, x, *vectors, exponential_avg_factor=0.25, **attrs)
            yield from each("FusedBatchNormGradV2", dy, x, *vectors[:3], **attrs)
    yield from each(
        "FusedBatchNormV3", x + 100, *vectors[:2], draw(0), draw(0), outputs=3, only="host"
    )
    yield from each("FusedBatchNormV3", draw(0, 1, 1, 3), *vectors, outputs=3, only="host")
    yield from each("FusedBatchNormV3", draw(1, 1, 1, 3), *vectors, outputs=3)
    yield from each("FusedBatchNormV2", draw(2, 3, 2, 3, dtype="float16"), *vectors, outputs=3)
    nothing = draw(0, 1, 1, 3)
    yield from each("FusedBatchNormGrad", nothing, nothing, *vectors[:3], outputs=3, only="host")
    for radius in (1, 9):
        attrs = {"depth_radius": radius, "bias": 2.0, "alpha": 0.5, "beta": 0.75}
        image = draw(1, 2, 2, 5)
        yield from each("LRN", image, **attrs)
        y = tf.raw_ops.LRN(input=image, **attrs).numpy()
        yield from each("LRNGrad", draw(1, 2, 2, 5, k=1), image, y, **attrs)


def large_layers() -> Uses:
    """Sizes at which a cluster takes moments in one pass, and looks labels up."""
    x, vectors = draw(17, 4, 4, 32) + 8, [positive(32, k=k) for k in range(4)]
    x[:2] -= 16  # The images that are sampled for a first guess at the mean.
    yield from each("FusedBatchNormV3", x, *vectors, outputs=3, only="cluster")
    for dtype in ("int32", "int64"):
        labels = of([0, 39, 7, 40, -1], dtype)
        yield from each("SparseSoftmaxCrossEntropyWithLogits", draw(5, 40), labels, only="cluster")


def convolution(
    op: str, gradients: str, x: Array, w: Array, *, only: str | None = None, **attrs: Any
) -> Uses:
    """A convolution with its input and filter gradients, which take sizes."""
    with tf.Graph().as_default():
        dy = draw(*getattr(tf.raw_ops, op)(input=x, filter=w, **attrs).shape, dtype=x.dtype.name)
    yield from each(op, x, w, only=only, **attrs)
    yield from each(f"{op}BackpropInput{gradients}", list(x.shape), w, dy, only=only, **attrs)
    yield from each(f"{op}BackpropFilter{gradients}", x, list(w.shape), dy, only=only, **attrs)


def convolutions() -> Uses:
    x, w, volume, kernel = (
        draw(2, 5, 4, 2),
        draw(3, 2, 2, 3),
        draw(1, 3, 4, 3, 2),
        draw(2, 2, 2, 2, 1),
    )
    same: dict[str, Any] = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    plain: dict[str, Any] = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    pads: dict[str, Any] = same | {
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, 4, 0, 1, 3, 0, 0],
    }
    for op in ("Conv2D", "DepthwiseConv2dNative"):
        yield from convolution(op, "", x, w, **same)
        yield from convolution(op, "", x, w, **pads)
        yield from convolution(op, "", draw(0, 5, 4, 2), w, only="cluster", **same)
    yield from convolution(
        "Conv2D", "", *(draw(*a.shape, dtype="float64") for a in (x, w)), **plain
    )
    yield from each(
        "Conv2D", draw(1, 5, 4, 2, dtype="int32"), draw(3, 2, 2, 1, dtype="int32"), **same
    )
    yield from each("Conv2DBackpropInput", [5, 4], w, draw(2, 3, 2, 3), **same, only="host")
    cube: dict[str, Any] = {"strides": [1, 1, 2, 1, 1], "padding": "SAME"}
    yield from convolution("Conv3D", "V2", volume, kernel, **cube)
    yield from each("Conv", volume, kernel, **cube)
    yield from each("Conv", volume, w, **same, batch_dims=2)
    yield from each("Conv", x, draw(2, 2, 1, 4), **plain, groups=2, dilations=[1, 2, 1, 1])
    yield from each("Conv", draw(1, 2, 5, 4), w, **plain, data_format="CHANNELS_FIRST")
    patch: dict[str, Any] = {"ksizes": [1, 2, 3, 1], "rates": [1, 2, 1, 1]}
    yield from each("ExtractImagePatches", draw(1, 5, 4, 2, dtype="int32"), **patch, **same)
    yield from each("ExtractVolumePatches", volume, ksizes=[1, 2, 2, 1, 1], **cube)


def pools() -> Uses:
    x, volume = draw(2, 5, 4, 2), draw(1, 3, 4, 3, 2)
    size, strides = [1, 3, 2, 1], [1, 2, 1, 1]
    for padding in ("SAME", "VALID"):
        attrs: dict[str, Any] = {"ksize": size, "strides": strides, "padding": padding}
        y = tf.raw_ops.MaxPool(input=x, **attrs).numpy()
        dy, ddx = draw(*y.shape), draw(*x.shape, k=1)
        yield from each("MaxPool AvgPool", x, **attrs)
        yield from each("MaxPoolV2", x, size, strides, padding=padding)
        yield from each("AvgPoolGrad", list(x.shape), dy, **attrs)
        yield from each("MaxPoolGrad", x, y, dy, **attrs)
        yield from each("MaxPoolGradV2", x, y, dy, size, strides, padding=padding)
        yield from each("MaxPoolGradGrad", x, y, ddx, **attrs)
        yield from each("MaxPoolGradGradV2", x, y, ddx, size, strides, padding=padding)
    yield from each("MaxPool AvgPool", draw(0, 5, 4, 2), **attrs)
    yield from each("MaxPool", draw(1, 5, 4, 2, dtype="int32"), **attrs)
    attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
    y = tf.raw_ops.MaxPool(input=x, **attrs).numpy()
    yield from each("MaxPool", x, **attrs)
    yield from each("MaxPoolGrad", x, y, draw(*y.shape), **attrs)
    depth = [1, 1, 1, 2]
    yield from each("MaxPool", draw(1, 2, 2, 6), ksize=depth, strides=depth, padding="VALID")
    attrs = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
    y = tf.raw_ops.MaxPool3D(input=volume, **attrs).numpy()
    yield from each("MaxPool3D AvgPool3D", volume, **attrs)
    yield from each("AvgPool3DGrad", list(volume.shape), draw(*y.shape), **attrs)
    yield from each("MaxPool3DGrad", volume, y, draw(*y.shape), **attrs)
    yield from each("MaxPool3DGradGrad", volume, y, draw(*volume.shape, k=1), **attrs)


FAMILIES: dict[str, Callable[[], Uses]] = {
    family.__name__: family
    for family in (
        unary,
        binary,
        reductions,
        products,
        optimizers,
        layers,
        large_layers,
        convolutions,
        pools,
    )
}


def refusals() -> Iterator[tuple[str, Use, str]]:
    """A name, a use that the host refuses, and words that the message must hold."""
    x, image, w, ints = draw(2, 3), draw(1, 4, 4, 2), draw(3, 3, 2, 2), of([4, 0, -1], "int32")
    ones, three, flags = [1, 1, 1, 1], draw(3), of([1, 0, 1], "bool")
    valid: dict[str, Any] = {"strides": ones, "padding": "VALID"}
    sparse = "SparseSoftmaxCrossEntropyWithLogits"
    table = {
        "division_by_zero": (each("Div", ints, ints), "division by zero"),
        "floor_division_by_zero": (each("FloorDiv", ints, ints), "division by zero"),
        "remainder_by_zero": (each("FloorMod", ints, ints), "division by zero"),
        "negative_integer_power": (each("Pow", ints, ints), "negative power"),
        "label_too_large": (each(sparse, x, of([0, 3], "int32")), "label 3 in row 1"),
        "negative_label": (each(sparse, x, of([-1, 0], "int64")), "label -1 in row 0"),
        "too_few_labels": (each(sparse, x, of([0], "int32")), "labels must have shape [2]"),
        "unequal_addends": (each("AddN", [x, three]), "input 1 must have shape [2,3]"),
        "condition_on_columns": (each("Select", flags, x, x), "must have shape [2]"),
        "ragged_bitcast": (each("Bitcast", x, type="int64"), "last axis of size 2"),
        "repeated_axis": (each("Sum", x, [1, -1]), "listed twice"),
        "missing_axis": (each("Cumsum", x, 2), "axis 2"),
        "maximum_of_nothing": (each("ArgMax", draw(2, 0), 1), "empty"),
        "unequal_inner_sizes": (each("MatMul", x, x), "inner sizes differ"),
        "unequal_batches": (each("BatchMatMul", image, draw(1, 1, 2, 2)), "batch sizes differ"),
        "label_with_two_sizes": (each("Einsum", [x, x], equation="ab,bc->ac"), "sizes 3 and 2"),
        "dropped_ellipsis": (each("Einsum", [x], equation="a...->a"), "in its result too"),
        "too_few_subscripts": (each("Einsum", [x], equation="a->a"), "names 1 axes"),
        "short_bias": (each("BiasAdd", x, draw(1)), "bias must have shape [3]"),
        "short_scale": (each("FusedBatchNorm", image, *[three] * 4), "scale must have shape [2]"),
        "zero_stride": (each("Conv2D", image, w, strides=[1, 0, 1, 1], padding="SAME"), "strides"),
        "few_strides": (each("Conv2D", image, w, strides=[1, 1], padding="SAME"), "4 entries"),
        "odd_channels": (each("Conv2D", draw(1, 4, 4, 3), w, **valid), "3 channels"),
        "oversized_filter": (each("Conv2D", draw(1, 1, 4, 2), w, **valid), "does not fit"),
        "wrong_gradient": (
            each("Conv2DBackpropInput", [1, 4, 4, 2], w, image, **valid),
            "must have shape [1,2,2,2]",
        ),
        "pooling_the_batch": (each("MaxPool", image, ksize=[2, 1, 1, 1], **valid), "batch"),
        "vector_rate": (
            each("ResourceApplyGradientDescent", three, three, three, variables=1),
            "alpha",
        ),
        "broadcast_update": (
            each("AssignAddVariableOp", x, three, variables=1),
            "must have shape [2,3]",
        ),
    }
    return ((name, next(uses), words) for name, (uses, words) in table.items())
