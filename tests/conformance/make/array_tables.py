"""Uses of the ops that make, move and index tensors. op_cases.py turns them into cases."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from op_uses import INF, NAN, Array, Use, Uses, draw, each, of, scalars

X, M, V, EMPTY = draw(3, 4, 5), draw(4, 5), draw(6), draw(0, 4)
WORDS = np.array([["to", "be", "or"], ["not", "", "be"]], "S")
Z = draw(2, 3, dtype="complex64")


def ints(*values: Any) -> Array:
    return of(values, "int32")


def integer(value: int) -> Array:
    return of(value, "int32")


def shapes() -> Uses:
    yield from each("Shape Size Rank ZerosLike OnesLike DeepCopy", EMPTY)
    yield from each("Reshape", EMPTY, [2, -1, 0])
    yield from each("Reshape", EMPTY, [-1, 2])
    yield from each("Reshape", X, ints(-1, 6))
    yield from each("BroadcastGradientArgs", [1, 0], [3, 1, 1])
    yield from each("DataFormatDimMap", ints(-4, -1, 0, 1, 2, 3))
    yield from each("DataFormatDimMap", ints(4, -2), src_format="NDHWC", dst_format="NCDHW")
    yield from each("DataFormatVecPermute", ints(1, 2, 3, 4))
    yield from each("DataFormatVecPermute", ints([1, 2], [3, 4]), dst_format="WCNH")
    yield from each("Range", integer(7), integer(-3), integer(-4))
    yield from each("Range", *scalars(0, 0.3, 0.1))
    yield from each("Range", *scalars(1, -1, -0.7))
    yield from each("Range", *(of(k << 61, "int64") for k in (-1, 1, 1)))
    yield from each("LinSpace", of(0.1), of(-7), 4)
    yield from each("OneHot", of([0, 255], "uint8"), 300, True, False, only="host")
    yield from each("OneHot", ints(1, 2), 0, 1.0, 0.0)
    yield from each("ConjugateTranspose Transpose", Z, [1, 0])
    yield from each("Reverse", X, [True, False, True])
    yield from each("Roll", X, ints(7, -1, 2), [2, 0, 2])
    yield from each("Roll", EMPTY, [1, 1], [0, 1])
    yield from each("Tile", draw(2, 1, 2, 1, 2, 1, 2), [2, 1, 1, 3, 2, 1, 2])
    yield from each("Tile", EMPTY, [2, 3])
    yield from each("Concat", 1, [M, draw(4, 0), M])
    yield from each("SplitV", M, [4, -1], 0, num_split=2)
    yield from each("SpaceToBatch", draw(2, 3, 2, 2), [[1, 0], [2, 2]], block_size=2)
    yield from each("BatchToSpace", draw(8, 2, 3, 2), [[1, 0], [2, 1]], block_size=2)
    yield from each("SpaceToBatchND", draw(1, 2, 3, 2), [2, 3, 1], [[0, 2], [0, 0], [1, 0]])
    yield from each("BatchToSpaceND", draw(6, 2, 1, 2), [2, 3, 1], [[0, 2], [0, 0], [1, 1]])


def subscripts() -> Iterator[tuple[list[Any], dict[str, int]]]:
    """Begin, end, strides and masks for slices of X."""
    yield [[-1, 1, 4], [-9, 4, 0], [-2, 2, -3]], {}
    yield [[0, 0, 0], [0, 0, 0], [1, 1, -2]], {"ellipsis_mask": 2, "begin_mask": 5, "end_mask": 5}
    yield [[0, -3, 0, 1], [0, 0, 0, 9], [1, 1, 1, 2]], {"new_axis_mask": 5, "shrink_axis_mask": 2}
    yield [[1, 3], [2, -9], [2**31 - 1, -(2**30)]], {}
    yield [[0, 0, 0, 0], [1] * 4, [1] * 4], {"shrink_axis_mask": 7, "ellipsis_mask": 8}
    yield [[0, 2], [3, 2], [1, -1]], {}


def slices() -> Uses:
    shapes = [(2, 2, 2), (3, 4, 3), (1, 1, 2, 5), (1, 1, 5), (), (3, 0, 5)]
    for (bounds, masks), shape in zip(subscripts(), shapes, strict=True):
        part, options = draw(*shape, k=1), dict[str, Any](masks)
        yield from each("StridedSlice", X, *bounds, **options)
        yield from each("StridedSliceGrad", X.shape, *bounds, part, **options)
        yield from each("TensorStridedSliceUpdate", X, *bounds, part, **options)
    yield from each("TensorStridedSliceUpdate", M, [0], [4], [2], draw(1, 5), only="host")
    yield from each("ResourceStridedSliceAssign", M, [3], [0], [-2], of(9), variables=1)
    index = [ints(-2), ints(-1), [1]]
    yield from each("StridedSlice", X, *index, shrink_axis_mask=1)
    yield from each("StridedSliceGrad", X.shape, *index, M, shrink_axis_mask=1)
    yield from each("StridedSlice", X, ints(1, -3), ints(9, -1), [1, 1])
    yield from each("Slice", M, ints(1, 2), [-1, 2])


def strings() -> Uses:
    for op, *inputs in [
        ("ZerosLike",),
        ("Shape",),
        ("Reshape", [-1]),
        ("Transpose", [1, 0]),
        ("ReverseV2", [1]),
        ("Roll", 1, 1),
        ("Tile", [2, 2]),
        ("BroadcastTo", [2, 2, 3]),
        ("Pad", [[1, 0], [0, 2]]),
        ("PadV2", [[1, 0], [0, 2]], "-"),
        ("Slice", [0, 1], [2, 2]),
        ("StridedSlice", [1, 0], [-9, 3], [-1, 2]),
        ("TensorStridedSliceUpdate", [0, 0], [2, 3], [1, 2], "new"),
        ("GatherV2", [2, 2, 0], 1),
        ("GatherNd", [[1, 0], [0, 2]]),
        ("TensorScatterUpdate", [[1, 1]], ["new"]),
        ("UniqueV2", [1]),
    ]:
        yield from each(str(op), WORDS, *inputs, only="host")
    flat = WORDS.ravel()
    yield from each("Fill", [2, 2], "same", only="host")
    yield from each("OneHot", [1, -1], 2, "on", "off", only="host")
    yield from each("ConcatV2", [WORDS, WORDS], 1, only="host")
    yield from each("Pack", [WORDS, WORDS], axis=1, only="host")
    yield from each("Unpack", WORDS, num=3, axis=1, only="host")
    yield from each("MirrorPad", WORDS, [[1, 0], [0, 2]], mode="REFLECT", only="host")
    yield from each("UniqueWithCounts", flat, only="host")
    yield from each("ListDiff", flat, ["be", "x"], only="host")
    yield from each("DynamicPartition", flat, [1, 0, 1, 1, 0, 0], num_partitions=2, only="host")
    yield from each("DynamicStitch", [[3, 0]], [WORDS], only="host")
    yield from each("SparseToDense", [1, 3], [5], ["a", "b"], "?", only="host")


def indexing() -> Uses:
    rows, points, updates = ints(3, 0, 3), ints([1, 2], [3, 0], [1, 2]), draw(3, 5, low=1)
    by_row = "ResourceScatterAdd ResourceScatterDiv ResourceScatterMul ResourceScatterMin"
    by_point = "ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin ResourceScatterNdMax"
    yield from each("Gather", M, rows)
    yield from each("ResourceGatherNd", M, points, dtype="float32", variables=1)
    yield from each(by_row, M, rows, updates, variables=1)
    yield from each("ResourceScatterUpdate", M, rows, of(4), variables=1)
    yield from each(by_point, M, points, draw(3), variables=1)
    yield from each("ScatterNdNonAliasingAdd", M, points, draw(3))
    yield from each("ScatterNd", points, of([1, 1, 0], "bool"), [4, 3], only="host")
    yield from each("InplaceUpdate InplaceAdd InplaceSub", M, ints(-1, 5, 0), updates)
    yield from each("ParallelDynamicStitch", [[2, 0], [1]], [draw(2, 3), draw(1, 3)])

    outside = ints([1, 2], [4, 0], [0, -1])
    yield from each("GatherNd", M, outside, bad_indices_policy="IGNORE", only="host")
    yield from each("ScatterNd", outside, draw(3), [4, 5], bad_indices_policy="IGNORE")
    yield from each("Gather", M, ints(-1, 4, 99), only="cluster")
    yield from each("GatherNd", M, outside, only="cluster")
    yield from each("TensorScatterUpdate TensorScatterAdd", M, outside, draw(3), only="cluster")
    yield from each("ResourceScatterAdd", M, ints(-1, 4, 2), updates, variables=1, only="cluster")
    yield from each("UnsortedSegmentSum", M, ints(0, 7, -1, 0), 2, only="cluster")


def segments() -> Uses:
    ids, rows, whole = ints(0, 0, 2, 2), ints(3, 1, 1, 0), draw(4, 2, dtype="int32", low=-9, high=9)
    for data in (M, whole):
        yield from each("SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax", data, ids)
        yield from each("SegmentSumV2 SegmentProdV2 SegmentMinV2 SegmentMaxV2", data, ids, 4)
    yield from each("SegmentSum", EMPTY, ints())
    for kind in ("Sum", "Mean", "SqrtN"):
        op = f"SparseSegment{kind}"
        yield from each(op, M, rows, ids)
        yield from each(f"{op}WithNumSegments", M, rows, ids, 5)
        yield from each(f"{op}Grad {op}GradV2", draw(3, 5), rows, ids, 6)
    yield from each("Bincount DenseBincount", rows, 3, of([]))
    yield from each("Bincount", rows, 5, draw(4))
    yield from each("DenseBincount", ints([1, 1, 9], [2, 0, 2]), 3, draw(2, 3))
    yield from each("DenseBincount", ints([1, 1, 9], [2, 0, 2]), 3, of([]), binary_output=True)


def filters() -> Uses:
    repeats = ints([1, 2, 1], [3, 4, 3], [1, 2, 1])
    yield from each("Where", of([[0, NAN, 2], [-0.0, 0, 1]]))
    yield from each("Unique UniqueWithCounts", ints(4, 1, 4, 4, 2, 1))
    yield from each("UniqueWithCounts", of([0, NAN, -0.0, NAN, 1.5, 1.5]), out_idx="int64")
    for axis in (0, -1):
        yield from each("UniqueV2 UniqueWithCountsV2", repeats, [axis], only="host")
    yield from each("ListDiff", ints(5, 1, 5, 3, 2), ints(3, 9))
    yield from each("DynamicPartition", X, ints(2, 0, 2), num_partitions=4)


def ranking() -> Uses:
    ties = of([[1, 3, 3, -INF, 2, 3], [0, 0, 0, 0, 0, 0]])
    yield from each("TopKV2", ties, 1)
    yield from each("TopKV2", ties, 4, index_type="int64")
    for largest in (False, True):
        yield from each("NthElement", X, 1, reverse=largest)
        yield from each("ApproxTopK", X, k=2, reduction_dimension=1, is_max_k=largest, outputs=1)
    yield from each("XlaKeyValueSort", of([[3, -1, 2], [0, 9, 4]]), ints([1, 2, 3], [4, 5, 6]))
    yield from each("LowerBound UpperBound", np.sort(ties), of([[3, -INF, 9], [0, 1, -1]]))
    yield from each("LowerBound", draw(2, 0), draw(2, 3), only="host")
    for values in (M, ints(-1, 0, 1, 2), of([0.1, 0.5], "float64")):
        yield from each("Bucketize", values, boundaries=[-1, 0.1, 0.5, 0.5, 1])
    yield from each("Bucketize", V, boundaries=[], only="host")


def diagonals() -> Uses:
    yield from each("Diag MatrixDiag", draw(2, 3))
    yield from each("DiagPart MatrixDiagPart", draw(2, 3, 2, 3))
    yield from each("MatrixDiag MatrixDiagPart", draw(2, 0))
    yield from each("MatrixSetDiag", X, draw(3, 4))
    yield from each("MatrixBandPart", X, integer(1), integer(-1))
    for align in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
        yield from each("MatrixDiagV3", draw(2, 5, 3), [-2, 2], 4, 3, 9.0, align=align)
        yield from each("MatrixDiagPartV3", X, [-3, 4], 9.0, align=align)
        yield from each("MatrixSetDiagV3", M, draw(3, 4), [1, 3], align=align)
    yield from each("MatrixDiagV2", draw(2, 3), [-2, -1], -1, 5, 9.0)
    yield from each("MatrixDiagPartV2", M, [-3, -1], 9.0)
    yield from each("MatrixSetDiagV2", M, draw(3, 3), [-3, -1])


def images() -> Uses:
    image = draw(1, 5, 4, 2)
    modes: list[dict[str, Any]] = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for mode, size in itertools.product(modes, [(9, 3), (1, 7)]):
        dy, options = draw(1, *size, 2), mode | {"only": "host"}
        yield from each("ResizeBilinear ResizeNearestNeighbor", image, size, **options)
        yield from each("ResizeBilinearGrad", dy, image, **options)
        yield from each("ResizeNearestNeighborGrad", dy, [5, 4], **options)
    pixels = draw(1, 3, 3, 1, dtype="uint8", low=0, high=255)
    yield from each("ResizeBilinear ResizeNearestNeighbor", pixels, [3, 6], only="host")


FAMILIES = {
    family.__name__: family
    for family in (shapes, slices, strings, indexing, segments, filters, ranking, diagonals, images)
}


def refusals() -> Iterator[tuple[str, Use, str]]:
    """Each has a name, a use that the host must refuse, and words from the message."""
    outside, three = ints([1, 2], [4, 0]), draw(3)
    table = {
        "gather_past_the_end": (each("GatherV2", M, [0, 5], 1), "indices[1] = 5 is not in [0, 5)"),
        "negative_gather": (each("Gather", M, [-1]), "-1 is not in [0, 4)"),
        "gather_outside": (each("GatherNd", M, outside), "indices[1, 0] = 4"),
        "scatter_outside": (each("TensorScatterAdd", M, outside, draw(2)), "indices[1, 0] = 4"),
        "scatter_to_no_row": (each("ResourceScatterAdd", V, [6], draw(1), variables=1), "[0, 6)"),
        "too_few_updates": (each("ScatterNd", outside, three, [9, 9]), "must have shape [2]"),
        "segment_too_large": (each("UnsortedSegmentSum", three, [0, 2, 1], 2), "segment_ids[1]"),
        "unsorted_segments": (each("SegmentSum", three, [0, 2, 1]), "must be sorted"),
        "missing_partition": (each("DynamicPartition", V, 2, num_partitions=2), "[0, 2)"),
        "unordered_points": (each("SparseToDense", [2, 1], [3], 1, 0), "out of order"),
        "overlong_sequence": (each("ReverseSequence", M, [1, 6, 0, 0], seq_dim=1), "seq_lengths"),
        "uneven_reshape": (each("Reshape", M, [-1, 3]), "cannot reshape float32[4,5]"),
        "unexpected_shape": (each("EnsureShape", M, shape=[None, 4]), "[?,4]"),
        "repeated_transpose": (each("Transpose", M, [1, 1]), "axis 1 twice"),
        "no_permutation": (each("InvertPermutation", [0, 0]), "no permutation"),
        "uneven_split": (each("Split", 1, M, num_split=2), "does not split evenly"),
        "oversized_parts": (each("SplitV", M, [3, 2], 0, num_split=2), "size_splits[1]"),
        "unequal_stack": (each("Pack", [V, three]), "must have shape [6]"),
        "slice_past_the_end": (each("Slice", V, [4], [3]), "cannot take 3 elements"),
        "index_past_the_end": (
            each("StridedSlice", V, [6], [7], [1], shrink_axis_mask=1),
            "index 6 is",
        ),
        "zero_stride": (each("StridedSlice", V, [0], [1], [0]), "must not be 0"),
        "negative_padding": (each("Pad", V, [[-1, 0]]), "holds -1"),
        "oversized_mirror": (each("MirrorPad", V, [[6, 0]], mode="REFLECT"), "cannot mirror 6"),
        "endless_range": (each("Range", 0, 5, 0), "must not be 0"),
        "too_many_largest": (each("TopKV2", V, 7), "cannot rank 7"),
        "missing_diagonal": (each("MatrixDiagPartV3", M, 5, 0.0), "no diagonals 5"),
        "uneven_blocks": (each("SpaceToDepth", draw(1, 3, 2, 1), block_size=2), "multiple of 2"),
    }
    return ((name, next(uses), words) for name, (uses, words) in table.items())
