"""Write the group `host_ops`: strings, records, images and sparse tensors, against TensorFlow.

python host_ops.py [NAME...]
"""

import struct
import zlib
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, normal, write_group

raw, io, train = tf.raw_ops, tf.io, tf.train
INVALID = "INVALID_ARGUMENT"


def check(p: Program, build: Callable[[], Any]) -> None:
    def results() -> Any:
        return tf.nest.flatten(build(), expand_composites=True)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        answers = session.run(results())
    for result, answer in zip(results(), answers, strict=True):
        p.expect(result, answer)
    p.keys.update(rtol=0, atol=0)


# ---- Strings ----

WORDS = ["", " a  b\tc ", "a,b,,c,", ",", "héllo wörld €", "a<>b<><>c", "MiXed@[z`{", "  "]


@case
def string_format(p: Program) -> None:
    """Both ends of each axis, shortest floats, and escaped strings."""
    values = [normal(7), normal(2, 3, 8).astype(np.float64), np.arange(49).reshape(7, 7), True]
    values += [np.array([0.1, np.inf, np.nan], np.float16), 0.1, 1e20, 'q"\n\1é', ["a", "b'\\"]]
    values += [np.zeros((0,)), np.zeros((2, 0)), np.array([200], np.uint8), np.array([-3], np.int8)]
    template = "<" + "|".join(["{}"] * len(values)) + ">"
    check(p, lambda: [tf.strings.format(template, values, summarize=n) for n in (3, 1, -1)])


@case
def string_split(p: Program) -> None:
    """Sets of delimiters, whole separators, white space, single bytes and a limit on cuts."""
    old = list(product(("", ",", " ,"), (False, True)))
    check(p, lambda: [raw.StringSplit(input=WORDS, delimiter=d, skip_empty=s) for d, s in old])
    new = list(product(("", ",", "<>"), (-1, 0, 1, 2)))
    check(p, lambda: [raw.StringSplitV2(input=WORDS, sep=s, maxsplit=n) for s, n in new])


@case
def string_parts(p: Program) -> None:
    """Substr broadcasts, and it and StringLength count bytes or characters."""
    s, units = tf.strings, ("BYTE", "UTF8_CHAR")
    check(p, lambda: [s.length(WORDS, unit) for unit in units])
    starts, counts = [[0], [1], [-2], [5], [-5]], [[2], [99], [1], [1], [0]]
    check(p, lambda: [s.substr(["héllo", "€uros"], starts, counts, unit=unit) for unit in units])
    check(p, lambda: [s.substr(WORDS, 0, 3), s.substr("hello", 1, -1)])
    check(p, lambda: [s.lower(WORDS), s.upper(WORDS), s.strip(WORDS), s.lower("AbC", "utf-8")])


@case
def substr_out_of_range(p: Program) -> None:
    """A start beyond the end is an error."""
    p.fails(tf.strings.substr(["abc", "a"], 2, 1), INVALID, "out of range")


@case
def reduce_join(p: Program) -> None:
    """The order of the axes decides the order of the parts."""
    x = np.arange(24).astype("S").reshape(2, 3, 4)
    ways = list(product(([0], [-1], [0, 2], [2, 0], [1, 0, 2], []), (False, True)))
    check(
        p, lambda: [tf.strings.reduce_join(x, np.array(a, np.int32), keep, "-") for a, keep in ways]
    )
    check(p, lambda: [tf.strings.reduce_join(x), tf.strings.reduce_join(x[:, :0], 1)])


@case
def base64(p: Program) -> None:
    """Every length modulo three, padded or not, and back."""
    x = [b"\xfb\xff\xfe\x01abc"[:n] for n in range(8)]
    check(p, lambda: [io.encode_base64(x, pad) for pad in (False, True)])
    check(p, lambda: [io.decode_base64(io.encode_base64(x, pad)) for pad in (False, True)])


@case
def base64_invalid(p: Program) -> None:
    """The standard alphabet is refused."""
    p.fails(io.decode_base64("ab+/"), INVALID, "base64")


@case
def csv(p: Program) -> None:
    """Quotes, defaults, missing values, chosen columns and another delimiter."""
    lines = [['1,2.5,"a,""b""",9000000000', ",NA,,"], [' 7 ,1e3,"x\ny","5"', "-1,-inf,é,0"]]
    check(
        p,
        lambda: io.decode_csv(
            lines, [[4], [0.5], ["none"], np.array([8], np.int64)], na_value="NA"
        ),
    )
    check(p, lambda: io.decode_csv(lines, [[4], ["none"]], select_cols=[0, 2]))
    check(
        p,
        lambda: io.decode_csv(
            '"a;0.1', [[""], np.array([], np.float64)], ";", use_quote_delim=False
        ),
    )


@case
def csv_short_record(p: Program) -> None:
    """The error names the record."""
    p.fails(io.decode_csv(["1,2", "3"], [[0], [0]])[0], INVALID, "record 1", "2 fields")


@case
def csv_open_quote(p: Program) -> None:
    """A quote must be closed."""
    p.fails(io.decode_csv('1,"a""', [[0], [""]])[0], INVALID, "quote")


@case
def merged_summaries(p: Program) -> None:
    """TensorFlow 1's summaries serialise to the same bytes."""

    def build() -> Any:
        one = raw.ScalarSummary(tags="loss", values=0.3)
        return raw.MergeSummary(inputs=[one, raw.ScalarSummary(tags=["a", "b"], values=[1, 7])])

    check(p, build)


@case
def duplicate_summary_tag(p: Program) -> None:
    """A tag may appear once."""
    p.fails(
        raw.MergeSummary(inputs=[raw.ScalarSummary(tags="loss", values=1.0)] * 2), INVALID, "loss"
    )


# ---- SequenceExample ----


def feature(values: list[Any]) -> Any:
    if not values:
        return train.Feature()
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return train.Feature(**{kind: {"value": values}})


def sequence(context: dict[str, Any], **lists: Any) -> Any:
    steps = {k: train.FeatureList(feature=map(feature, v)) for k, v in lists.items()}
    return train.SequenceExample(
        context={"feature": {key: feature(values) for key, values in context.items()}},
        feature_lists={"feature_list": steps},
    ).SerializeToString(deterministic=True)


SEQUENCES = [
    sequence(
        {"id": [1], "tags": [b"a", b"b"]},
        xy=[[1.0, 2.0], [3.0, 4.0]],
        word=[[b"u"], [b"v"]],
        ids=[[1, 2, 3], [], [-4]],
    ),
    sequence({"id": [2], "weight": [0.5]}, xy=[[5.0, 6.0]], ids=[[5]]),
    sequence({"id": [3], "tags": [b"c"]}, xy=[], word=[[b"w"]]),
]
CONTEXT = {
    "id": io.FixedLenFeature([], tf.int64),
    "weight": io.FixedLenFeature([1], tf.float32, [2.0]),
    "tags": io.VarLenFeature(tf.string),
}
LISTS = {
    "xy": io.FixedLenSequenceFeature([2], tf.float32),
    "word": io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    "ids": io.VarLenFeature(tf.int64),
}


@case
def sequence_example(p: Program) -> None:
    """Dense, sparse and ragged features and lists, in a batch and alone."""
    ragged = {"tags": io.RaggedFeature(tf.string)}, {"ids": io.RaggedFeature(tf.int64)}
    both = (CONTEXT, LISTS), ragged
    check(p, lambda: [io.parse_sequence_example(SEQUENCES, *kinds) for kinds in both])
    check(p, lambda: [io.parse_single_sequence_example(x, *k) for x in SEQUENCES[:2] for k in both])


@case
def sequence_example_old_ops(p: Program) -> None:
    """The two ops that TensorFlow 1 wrote."""
    shared = {
        "feature_list_dense_missing_assumed_empty": ["word"],
        "context_sparse_keys": ["tags"],
        "context_sparse_types": [tf.string],
        "context_dense_keys": ["weight"],
        "context_dense_shapes": [[1]],
        "context_dense_defaults": [[2.0]],
        "feature_list_sparse_keys": ["ids"],
        "feature_list_sparse_types": [tf.int64],
        "feature_list_dense_keys": ["xy", "word"],
        "feature_list_dense_types": [tf.float32, tf.string],
        "feature_list_dense_shapes": [[2], []],
    }
    counts = {
        "Ncontext_sparse": 1,
        "Ncontext_dense": 1,
        "Nfeature_list_sparse": 1,
        "Nfeature_list_dense": 2,
    }
    check(
        p, lambda: raw.ParseSequenceExample(serialized=SEQUENCES, debug_name=[], **shared, **counts)
    )
    check(
        p,
        lambda: [
            raw.ParseSingleSequenceExample(serialized=x, debug_name="", **shared) for x in SEQUENCES
        ],
    )


@case
def sequence_list_missing(p: Program) -> None:
    """A dense list is required unless it is allowed to be missing."""
    lists = {"word": io.FixedLenSequenceFeature([], tf.string)}
    p.fails(
        io.parse_sequence_example(SEQUENCES, None, lists)[1]["word"], INVALID, "word", "example 1"
    )


@case
def sequence_step_too_long(p: Program) -> None:
    """Each step must fill its shape exactly."""
    lists = {"xy": io.FixedLenSequenceFeature([], tf.float32)}
    p.fails(io.parse_sequence_example(SEQUENCES, None, lists)[1]["xy"], INVALID, "xy", "2 values")


# ---- Sparse and ragged tensors ----


@case
def sparse_tensors(p: Program) -> None:
    """Reshaping with an unknown size, and filling the empty rows of unsorted indices."""
    indices, shape = (
        np.array([[3, 1], [0, 2], [3, 0], [1, 5]], np.int64),
        np.array([6, 6], np.int64),
    )
    shapes = [4, -1, 3], [36], [6, 6]
    check(
        p,
        lambda: [
            raw.SparseReshape(input_indices=indices, input_shape=shape, new_shape=s) for s in shapes
        ],
    )

    def fill(count: int, values: Any, default: Any) -> Any:
        return raw.SparseFillEmptyRows(
            indices=indices[:count], values=values[:count], dense_shape=shape, default_value=default
        )

    check(p, lambda: [fill(4, list("abcd"), "-"), fill(4, normal(4), 9.0), fill(0, normal(4), 1.0)])


@case
def ragged_to_dense(p: Program) -> None:
    """Row splits and row ids, nested, with shapes that cut and pad."""

    def build() -> Any:
        words = tf.ragged.constant([[["a"], [], ["b", "c"]], [], [["d", "e", "f"]]])
        pairs = tf.RaggedTensor.from_value_rowids(normal(4, 2), [0, 0, 0, 2], nrows=4)
        nested = tf.RaggedTensor.from_value_rowids(pairs, [1, 1, 1, 2])
        return [
            [words.to_tensor("-", shape=shape) for shape in (None, [2, 2, 1], [4, None, 5])],
            [
                pairs.to_tensor(),
                pairs.to_tensor([7.0, 8.0], shape=[3, 2, 2]),
                nested.to_tensor(5.0),
            ],
            tf.strings.split(WORDS).to_tensor(),
        ]

    check(p, build)


# ---- Images ----


def jpeg(channels: int, **options: Any) -> bytes:
    pixels = np.uint8(128 + 100 * np.sin(normal(21, 35, channels).cumsum(1) / 3))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return bytes(session.run(io.encode_jpeg(pixels, **options)))


def png(
    color: int, depth: int, transparent: bool = False, size: int = 5, note: bytes = b""
) -> bytes:
    """Five rows of random samples, in a file that claims to be `size` pixels square."""
    rng = np.random.default_rng([color, depth])
    width = (5 * depth * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color] + 7) // 8
    rows = [bytes(1 + width)] + [b"\0" + rng.bytes(width) for _ in range(4)]
    chunks = [b"IHDR" + struct.pack(">IIBBxxx", size, size, depth, color)]
    if note:
        chunks.append(note)
    if color == 3:
        chunks.append(b"PLTE" + rng.bytes(3 << depth))
    if transparent:
        chunks.append(b"tRNS" + {0: bytes(2), 2: bytes(6), 3: b"\x20\x80"}[color])
    chunks += [b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@case
def decode_jpeg(p: Program) -> None:
    """Grey, subsampled and progressive files, with each option and with crops."""
    files = jpeg(1), jpeg(3), jpeg(3, progressive=True, chroma_downsampling=False)
    options: list[dict[str, Any]] = [{"channels": n} for n in (0, 1, 3)]
    options += [
        {"ratio": 2},
        {"ratio": 8},
        {"fancy_upscaling": False},
        {"dct_method": "INTEGER_ACCURATE"},
    ]

    def build() -> Any:
        return [
            [
                [io.decode_jpeg(file, **option) for option in options],
                [io.decode_and_crop_jpeg(file, w) for w in ([3, 17, 9, 11], [16, 0, 5, 16])],
                [io.extract_jpeg_shape(file, dtype) for dtype in (tf.int32, tf.int64)],
                [io.decode_image(file, dtype=dtype) for dtype in (tf.uint16, tf.float32)],
            ]
            for file in map(tf.constant, files)
        ]

    check(p, build)
    # The block where the file ends differs from TensorFlow's.
    check(p, lambda: io.decode_jpeg(files[1][:-100], try_recover_truncated=True)[:15])


@case
def decode_png(p: Program) -> None:
    """Every colour type, low and high depths and transparency, to each number of channels."""
    kinds = [(0, 2), (0, 8), (0, 16), (2, 8), (2, 16), (3, 4), (3, 8)]
    files = [png(*kind, transparent) for kind in kinds for transparent in (False, True)]
    files += [png(color, depth) for color in (4, 6) for depth in (8, 16)]

    def build(channels: int, dtype: Any) -> Any:
        images = (raw.DecodeImage(contents=f, channels=channels, dtype=dtype) for f in files)
        return tf.concat([tf.reshape(image, [-1]) for image in images], 0)

    ways = [*product((0, 1, 3, 4), (tf.uint8, tf.uint16)), (3, tf.float32)]
    check(p, lambda: [build(*way) for way in ways])
    check(p, lambda: [io.decode_png(files[6]), io.decode_jpeg(files[6]), io.decode_png(jpeg(3))])


@case
def png_gamma(p: Program) -> None:
    """Colours become grey as light does, if the file says how it encodes light."""
    notes = [b"sRGB\0", *(b"gAMA" + struct.pack(">I", gamma) for gamma in (45455, 97000, 220000))]
    files = [png(*kind, note=note) for kind in [(2, 8), (3, 4), (6, 8), (2, 16)] for note in notes]
    check(p, lambda: [[io.decode_png(f, 1, t) for f in files] for t in (tf.uint8, tf.uint16)])


@case
def jpeg_truncated(p: Program) -> None:
    """A file that ends early is an error."""
    p.fails(io.decode_jpeg(jpeg(3)[:-100]), INVALID, "JPEG")


@case
def jpeg_huge(p: Program) -> None:
    """A header that claims 60000 by 60000 pixels is refused at once."""
    file = jpeg(3).replace(struct.pack(">HH", 21, 35), struct.pack(">HH", 60000, 60000), 1)
    p.fails(io.decode_jpeg(file), INVALID, "at most")


@case
def jpeg_crop_outside(p: Program) -> None:
    """The window must lie inside the image."""
    p.fails(io.decode_and_crop_jpeg(jpeg(3), [20, 0, 2, 2]), INVALID, "crop window")


@case
def png_truncated(p: Program) -> None:
    """A file with fewer rows than it claims is an error."""
    p.fails(io.decode_png(png(2, 8, size=50)), INVALID, "PNG")


@case
def png_huge(p: Program) -> None:
    """A header that claims a million by a million pixels is refused at once."""
    p.fails(io.decode_png(png(2, 8, size=10**6)), INVALID, "at most")


if __name__ == "__main__":
    write_group("host_ops")
