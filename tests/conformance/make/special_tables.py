"""What op_cases.py turns into the group `special`: images, quantisation and special functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from op_uses import INF, NAN, Array, Use, Uses, draw, each, of, scalars


def colors() -> Uses:
    ties = of([[[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [-1, -2, -0.5]]])
    for images in (draw(2, 3, 4, 3, low=0, high=1), draw(3, 4, 3), ties, draw(0, 2, 2, 3)):
        yield from each("RGBToHSV HSVToRGB", images)
        for amount in scalars(-0.7, 0.3, 1.75):
            yield from each("AdjustHue AdjustSaturation AdjustContrastv2", images, amount)
    yield from each("RGBToHSV HSVToRGB", draw(3, dtype="float64", low=0, high=1))


def boxes() -> Uses:
    corners, scores = draw(24, 4, low=0, high=1), draw(24)
    overlap, least = scalars(0.2, -0.5)
    padded = "NonMaxSuppressionV4"
    yield from each(padded, corners, scores, 5, overlap, least, pad_to_max_output_size=True)
    # The host pads with zeros. What XLA pads with is unspecified.
    yield from each(
        padded, corners, scores, 30, overlap, least, pad_to_max_output_size=True, only="host"
    )
    for inputs in ((corners, scores), (corners, of([1] * 24)), (draw(0, 4), draw(0))):
        yield from each("NonMaxSuppressionV2", *inputs, 30, overlap, only="host")
        yield from each(f"NonMaxSuppressionV3 {padded}", *inputs, 30, overlap, least, only="host")


def fused() -> Uses:
    """TensorFlow has no CPU kernel for this op."""
    x, statistics = draw(2, 3, 2, 4), [draw(4, low=0.5, k=k) for k in range(4)]
    for mode, sides, training in (("Identity", 0, True), ("Relu", 0, False), ("Relu", 1, True)):
        inputs = (x, *statistics, [draw(2, 3, 2, 4, k=1)] * sides)
        attrs: dict[str, Any] = {"activation_mode": mode, "is_training": training}
        attrs |= {"epsilon": 1e-3, "exponential_avg_factor": 0.25, "data_format": "NHWC"}
        yield from each("_FusedBatchNormEx", *inputs, outputs=5, only="cluster", **attrs)


def quantization() -> Uses:
    x, dy, fake = draw(2, 4, 3), draw(2, 4, 3, k=1), "FakeQuantWithMinMax"
    lows, highs = of([-1.1, 0.3, -1.9]), of([0.8, 1.7, -0.2])
    for bits, narrow, low, high in ((8, False, -1.1, 0.8), (3, True, 0.3, 1.7), (2, False, -1, 2)):
        levels: dict[str, Any] = {"num_bits": bits, "narrow_range": narrow}
        yield from each(f"{fake}Args", x, min=low, max=high, **levels)
        yield from each(f"{fake}ArgsGradient", dy, x, min=low, max=high, **levels)
        for form, limits in (("Vars", scalars(low, high)), ("VarsPerChannel", [lows, highs])):
            yield from each(f"{fake}{form}", x, *limits, **levels)
            yield from each(f"{fake}{form}Gradient", dy, x, *limits, **levels)
    yield from each(f"{fake}Vars", x, *scalars(0, 0), only="host")
    yield from each(f"{fake}VarsGradient", dy, x, *scalars(0, 0), only="host")

    trip, y = "QuantizeAndDequantize", draw(2, 3, 4)
    for axis, limits in ((-1, scalars(-1.1, 0.8)), (1, [lows, of([0.8, 1.7, 0.1])])):
        for given, signed, narrow in (
            (True, True, False),
            (True, False, False),
            (False, True, True),
        ):
            kind: dict[str, Any] = {"range_given": given, "signed_input": signed}
            kind |= {"narrow_range": narrow, "axis": axis}
            # TensorFlow's CPU kernel for these two refuses a given range for each channel.
            only = "cluster" if given and axis >= 0 else None
            yield from each(f"{trip}V2 {trip}V4", y, *limits, num_bits=4, only=only, **kind)
            yield from each(f"{trip}V3", y, *limits, of(5, "int32"), **kind)
        yield from each(f"{trip}V4Grad", draw(2, 3, 4, k=1), y, *limits, axis=axis, only="host")
    for mode in ("HALF_UP", "HALF_TO_EVEN"):
        halves = of([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, -128])
        yield from each(f"{trip}V2", halves, *scalars(0, 0), round_mode=mode)
    yield from each(f"{trip}V2", of([0, 0]), *scalars(0, 0))


def functions() -> Uses:
    def column(values: list[float], dtype: str) -> Array:
        return of(values, dtype)[:, None]

    for dtype in ("float32", "float64"):
        x = of([0, 1e-8, -0.5, 3, -8, 19.9, 20, -20.1, 300, 1e20, INF, NAN], dtype)
        yield from each("BesselI0e BesselI1e", x)
        x = of([0, 1e-8, -0.5, 3, -8, 19.9, 20, -20.1, 80, 1e20, INF, NAN], dtype)
        yield from each("BesselI0 BesselI1", x, only="host")
        x = of([-1, 0, 1e-3, 0.9, 1.1, 3, 8, 30, NAN], dtype)
        yield from each("Igamma Igammac", column([-1, 0, 0.01, 0.5, 1, 2.5, 7, 20], dtype), x)
        q = of([-4.25, -2, -0.3, 0, 0.1, 1, 7.5, 1000], dtype)
        yield from each("Zeta", column([0.5, 1, 1.5, 2, 3, 12], dtype), q)
        yield from each("Polygamma", column([-1, 0, 1, 1.5, 2, 5], dtype), q)
        shapes, points = [0.1, 1, 2.5, 12], [-0.1, 0, 0.02, 0.4, 0.9, 1, 1.1]
        yield from each("Betainc", *(of(v, dtype) for v in np.meshgrid(shapes, shapes, points)))
        yield from each("Betainc", of([-1, 0, 2], dtype), of(3, dtype), of(0.5, dtype))

    a = column([150, 399, 400, 3000], "float64")
    yield from each("Igamma Igammac", a, a + np.sqrt(a) * [-4, -1, -0.01, 0, 0.06, 1, 4])
    yield from each("Igamma Igammac", of([2, 500]), of(INF))
    yield from each("Zeta", of([2, 3], "float64"), of(-40.25, "float64"), only="host")
    x = of([0.24, 0.25, 0.255], "float64")
    yield from each("Betainc", of(2000, "float64"), of(6000, "float64"), x)


FAMILIES = {family.__name__: family for family in (colors, boxes, fused, quantization, functions)}


def refusals() -> Iterator[tuple[str, Use, str]]:
    """A name, a use that the host refuses, and words that the message must hold."""
    x, two, (low, high) = draw(2, 3), draw(2), scalars(-1, 2)
    trip, suppress = "QuantizeAndDequantizeV2", "NonMaxSuppressionV2"
    table = {
        "four_channels": (each("AdjustHue", draw(1, 2, 4), high), "3 channels"),
        "flat_image": (each("AdjustContrastv2", x, high), "at least 3 axes"),
        "short_boxes": (each(suppress, x, two, 1, 0.5), "boxes must have shape [2,4]"),
        "overlap_above_one": (each(suppress, draw(2, 4), two, 1, high), "iou_threshold"),
        "too_many_bits": (each("FakeQuantWithMinMaxArgs", x, num_bits=17), "num_bits"),
        "too_few_limits": (each("FakeQuantWithMinMaxVarsPerChannel", x, two, two), "shape [3]"),
        "reversed_range": (each(trip, x, high, low, range_given=True), "input_min"),
        "missing_channel_axis": (each(trip, x, low, high, axis=2), "axis"),
    }
    return ((name, next(uses), words) for name, (uses, words) in table.items())
