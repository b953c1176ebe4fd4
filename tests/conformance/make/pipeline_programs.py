"""Programs that use tf.data and the host's kernels. pipelines.py turns them into cases."""

import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.experimental.ops import distribute
from tensorflow.python.data.ops import from_generator_op

Dataset = tf.data.Dataset
numbers = Dataset.range
ops = tf.raw_ops
variant = tf.data.experimental.to_variant
from_variant = tf.data.experimental.from_variant
Results = dict[str, Any]
INT64 = {"output_types": [tf.int64], "output_shapes": [[]]}
DEVICES = ["/device:TPU:0", "/device:TPU:1"]


def structure(dataset: Any) -> dict[str, Any]:
    specs = tf.nest.flatten(dataset.element_spec)
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}


def after(earlier: Any, op: Any, **arguments: Any) -> Any:
    with tf.control_dependencies(tf.nest.flatten(earlier)):
        return op(**arguments)


def read(dataset: Any, count: int = 1, iterator: Any = None, op: Any = ops.IteratorGetNext) -> Any:
    if iterator is None:
        iterator = ops.AnonymousIteratorV3(**structure(dataset))
    steps = [ops.MakeIterator(dataset=variant(dataset), iterator=iterator)]
    for _ in range(count):
        steps.append(after(steps[-1], op, iterator=iterator, **structure(dataset)))
    return steps[1:]


def read_all(dataset: Any) -> Any:
    return read(dataset.batch(1000))


def raw(op: Any, source: Any, **arguments: Any) -> Any:
    """A dataset of int64 scalars from an op that Python's classes do not use."""
    handle = op(input_dataset=variant(source), **arguments, **INT64)
    return from_variant(handle, tf.TensorSpec([], tf.int64))


def unoptimized(dataset: Any) -> Any:
    """For ops that TensorFlow's optimiser fails to serialise."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)


def function(body: Any) -> Any:
    return tf.function(body, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int64))


def file(name: str, content: bytes) -> str:
    Path(name).write_bytes(content)
    return name


def uneven(i: Any) -> Any:
    return numbers(100 * i, 100 * i + i * 5 % 7)


def runs_dry(length: int) -> Any:
    """A function that adds 1, 2, ... to its argument, and gives OUT_OF_RANGE after `length`."""
    iterator = ops.AnonymousIteratorV3(**INT64)
    ready = ops.MakeIterator(dataset=variant(numbers(1, length + 1)), iterator=iterator)
    handle = after(ready, tf.identity, input=iterator)
    return lambda i: i + ops.IteratorGetNext(iterator=handle, **INT64)[0]


def sources() -> Results:
    """Ranges of any direction and type, whole tensors and slices; and their cardinalities."""
    counted = [numbers(10).batch(3), numbers(10).batch(3, True), numbers(10).shard(3, 1).repeat(2)]
    counted += [numbers(5).repeat().skip(2), numbers(5).repeat().take(7), numbers(0).repeat()]
    counted += [Dataset.zip(numbers(4), numbers(9).repeat()), numbers(4).concatenate(numbers(2))]
    counted += [numbers(4).filter(lambda i: i > 1), numbers(4).map(tf.square).cache().skip(9)]
    return {
        "down": numbers(9, -4, -3),
        "wide": numbers(1 - 2**63, 2**62, 2**62 - 1),
        "floats": numbers(3, output_type=tf.float32),
        "whole": Dataset.from_tensors(([1.5, 2.5], "word")).repeat(2),
        "slices": Dataset.from_tensor_slices(([[b"a", b"bc"], [b"", b"d"]], np.zeros((2, 0)))),
        "cardinality": tf.stack([dataset.cardinality() for dataset in counted]),
    }


def empty_inputs() -> Results:
    """An empty dataset ends even when it is repeated for ever, and adds nothing to another."""
    nothing = numbers(5).filter(lambda i: i < 0)
    dataset = numbers(2)
    for empty in [
        nothing.repeat(),
        nothing.shuffle(3, seed=1).repeat(),
        numbers(5).repeat(0),
        numbers(5).take(0),
        numbers(5).skip(-1),
        numbers(2).shard(5, 3),
        numbers(0).cache().repeat(2).prefetch(1),
    ]:
        dataset = dataset.concatenate(empty)
    return {"joined": dataset.concatenate(numbers(7, 9).take(-1))}


def shuffles() -> Results:
    """Every version of the shuffle gives TensorFlow's order, pass after pass."""
    source, seeds = numbers(11), {"seed": 2**40 + 7, "seed2": -3}
    fresh = ops.AnonymousSeedGenerator(reshuffle=True, **seeds).handle
    fixed = ops.AnonymousSeedGenerator(reshuffle=False, **seeds).handle
    fused = {"buffer_size": 4, "count": 3, **seeds}
    dummy = ops.DummySeedGenerator()
    return {
        "first": raw(ops.ShuffleDataset, source, buffer_size=4, **seeds).repeat(5),
        "second": raw(ops.ShuffleDatasetV2, source, buffer_size=5, seed_generator=fresh).repeat(2),
        "fixed": raw(ops.ShuffleDatasetV2, source, buffer_size=5, seed_generator=fixed).repeat(2),
        "fused": raw(ops.ShuffleAndRepeatDataset, source, **fused),
        "fused_v2": raw(ops.ShuffleAndRepeatDatasetV2, source, seed_generator=dummy, **fused),
        "everything": source.shuffle(tf.data.UNKNOWN_CARDINALITY, seed=3),
        "long": numbers(300).shuffle(100, seed=4),
        "twice": source.shuffle(3, seed=5).shuffle(20, seed=6).repeat(3),
        "nested": source.shuffle(4, seed=7).repeat(2).repeat(2),
        "nested_apart": source.shuffle(4, seed=8).skip(1).repeat(2).repeat(2),
        "nested_once": source.shuffle(4, seed=9).skip(1).repeat(1).repeat(2),
    }


def caches() -> Results:
    """A cache replays its first complete pass, and forgets an incomplete one."""

    def shuffled() -> Any:
        return numbers(6).shuffle(6, seed=1)

    own = ops.AnonymousMemoryCache().handle
    return {
        "complete": shuffled().cache().repeat(3),
        "exact": shuffled().cache().take(6).repeat(2),
        "partial": shuffled().cache().take(4).repeat(2),
        "zipped": Dataset.zip(numbers(6), shuffled().filter(lambda i: i >= 0).cache()).repeat(2),
        "first": raw(ops.CacheDataset, shuffled(), filename="").repeat(2),
        "resource": raw(ops.CacheDatasetV2, shuffled(), filename="", cache=own).repeat(2),
    }


def batches() -> Results:
    """Batches drop or keep a remainder; padding serves strings, scalars and higher ranks."""
    vectors = {"output_types": [tf.int64], "output_shapes": [[None]]}
    old = ops.BatchDataset(input_dataset=variant(numbers(5)), batch_size=3, **vectors)
    ragged = numbers(1, 5).map(lambda n: (tf.fill([n], "ab"), n, tf.ones([n % 3, 2, n])))
    return {
        "old": read(unoptimized(from_variant(old, tf.TensorSpec([None], tf.int64))), 2),
        "dropped": numbers(8).batch(3, drop_remainder=True),
        "parallel": numbers(8).batch(2, num_parallel_calls=2),
        "padded": read(ragged.padded_batch(3, padding_values=("-", np.int64(0), 7.0)), 2),
    }


def functions() -> Results:
    """Maps, filters and interleaves of each version keep the order; OUT_OF_RANGE ends a map."""
    square = {"f": function(tf.square), "other_arguments": []}
    cycle = {"f": function(lambda i: variant(uneven(i))), "other_arguments": []}
    cycle |= {"cycle_length": 3, "block_length": 2}
    legacy = {"buffer_output_elements": 2, "prefetch_input_elements": 2, **cycle}
    ending = function(runs_dry(3))
    ends = {"f": ending, "other_arguments": ending.captured_inputs}
    odd = {"predicate": function(lambda i: i % 2 > 0), "other_arguments": []}
    return {
        "old_map": raw(ops.ParallelMapDataset, numbers(5), num_parallel_calls=2, **square),
        "filter": unoptimized(
            raw(ops.ParallelFilterDataset, numbers(9), num_parallel_calls=2, **odd)
        ),
        "ended": raw(ops.MapDataset, numbers(9), preserve_cardinality=False, **ends),
        "flat": numbers(9).flat_map(uneven),
        "wide": numbers(4).interleave(uneven, 9, 3),
        "nested": numbers(3).interleave(lambda i: uneven(i).flat_map(uneven).prefetch(2), 2),
        "v2": raw(ops.ParallelInterleaveDatasetV2, numbers(9), num_parallel_calls=2, **cycle),
        "v3": raw(ops.ParallelInterleaveDatasetV3, numbers(9), num_parallel_calls=2, **cycle),
        "v1": raw(ops.ParallelInterleaveDataset, numbers(9), sloppy=False, **legacy),
        "legacy": raw(ops.LegacyParallelInterleaveDatasetV2, numbers(9), **legacy),
    }


def generator() -> Results:
    """A generator hands its state to each call, and ends at OUT_OF_RANGE."""
    spec = tf.TensorSpec([], tf.int64)
    arguments = (np.int64(5), lambda x: 10 * x, runs_dry(4), lambda state: state, spec)
    return {"generated": from_generator_op._GeneratorDataset(*arguments)}


def wrappers() -> Results:
    """Options and hints leave the elements alone."""
    options = tf.data.Options()
    options.threading.private_threadpool_size = 2
    dataset = numbers(6).with_options(options).prefetch(0)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(6))
    dataset = raw(ops.MaxIntraOpParallelismDataset, dataset, max_intra_op_parallelism=1)
    dataset = raw(ops.PrivateThreadPoolDataset, dataset, num_threads=1)
    dataset = raw(ops.OptimizeDataset, dataset, optimizations=["noop_elimination"])
    for op in ops.ModelDataset, ops.FinalizeDataset, ops.NonSerializableDataset:
        dataset = raw(op, dataset)
    wrapped = ops.WrapDatasetVariant(input_handle=variant(dataset))
    unwrapped = ops.UnwrapDatasetVariant(input_handle=wrapped)
    return {"same": from_variant(unwrapped, dataset.element_spec)}


def iterators() -> Results:
    """Each kind of plain iterator reads, restarts, and passes through a string; optionals."""
    named = ops.IteratorV2(shared_name="one", container="", **INT64)
    first = read(numbers(5), 2, named)
    text = after(first, ops.IteratorToStringHandle, resource_handle=named)
    found = ops.IteratorFromStringHandleV2(string_handle=text, **INT64)
    third = ops.IteratorGetNextSync(iterator=found, **INT64)
    with tf.control_dependencies(third):
        again = read(numbers(7, 9), 1, ops.IteratorV2(shared_name="one", container="", **INT64))
    handle, deleter = ops.AnonymousIteratorV2(**INT64)
    last = read(numbers(3, 5), 1, handle)
    deleted = after(last, ops.DeleteIterator, handle=handle, deleter=deleter)
    optionals = read(numbers(4, 5), 3, op=ops.IteratorGetNextAsOptional)
    optionals += [ops.OptionalNone(), ops.OptionalFromValue(components=[np.int64(8)])]
    return {
        "named": [first, third, again],
        "anonymous": read(numbers(2), 2, ops.AnonymousIterator(**INT64)),
        "deleted": after(deleted, tf.identity, input=last[0][0]),
        "one_shot": tf.compat.v1.data.make_one_shot_iterator(numbers(6, 9)).get_next(),
        "present": tf.stack([ops.OptionalHasValue(optional=x) for x in optionals]),
        "values": [ops.OptionalGetValue(optional=optionals[i], **INT64) for i in (0, -1)],
    }


def older_names() -> Results:
    """Ops that Python no longer makes behave like their successors."""
    dataset = numbers(7)
    dataset = raw(ops.ExperimentalMaxIntraOpParallelismDataset, dataset, max_intra_op_parallelism=1)
    dataset = raw(ops.ExperimentalPrivateThreadPoolDataset, dataset, num_threads=1)
    lists = {f"optimizations_{key}": ["none"] for key in ("enabled", "disabled", "default")}
    dataset = raw(ops.OptimizeDatasetV2, dataset, **lists)
    dataset = raw(ops.ExperimentalNonSerializableDataset, dataset)
    dataset = raw(ops.CacheDatasetV2, dataset, filename="", cache=ops.DummyMemoryCache())
    cycle = {"f": function(lambda i: variant(uneven(i))), "other_arguments": [], "sloppy": False}
    cycle |= {"cycle_length": 2, "block_length": 3}
    cycle |= {"buffer_output_elements": 1, "prefetch_input_elements": 1}
    dataset = raw(ops.ExperimentalParallelInterleaveDataset, dataset, **cycle)

    padding = {"padded_shapes": [np.array([-1], np.int64)], "padding_values": [np.int64(9)]}
    padded = ops.PaddedBatchDataset(
        input_dataset=variant(growing()), batch_size=3, output_shapes=[[None, None]], **padding
    )
    iterator = ops.Iterator(shared_name="old", container="", **INT64)
    first = read(numbers(4), 1, iterator)
    text = after(first, ops.IteratorToStringHandle, resource_handle=iterator)
    found = ops.IteratorFromStringHandle(string_handle=text)
    return {
        "chain": unoptimized(dataset),
        "padded": read(unoptimized(from_variant(padded, tf.TensorSpec([None, None], tf.int64)))),
        "second": ops.IteratorGetNext(iterator=found, **INT64),
    }


def shards(dataset: Any, order: list[int], buffer_size: int) -> Any:
    handle = ops.AnonymousMultiDeviceIteratorV3(devices=DEVICES, **structure(dataset))
    common = {"multi_device_iterator": handle}
    steps = [
        ops.MultiDeviceIteratorInit(dataset=variant(dataset), max_buffer_size=buffer_size, **common)
    ]
    common |= {"incarnation_id": steps[0], **structure(dataset)}
    for shard in order:
        get_next = ops.MultiDeviceIteratorGetNextFromShard
        steps.append(after(steps[-1], get_next, shard_num=shard, **common))
    return steps[1:]


def multi_device() -> Results:
    """A multi-device iterator works with no buffer, and keeps a failure in its element's place."""
    failing = numbers(9).map(lambda i: 12 // (i - 1))
    return {"unbuffered": shards(numbers(9), [0, 1, 0, 1], 0), "past": shards(failing, [0, 0], 2)}


def tfrecords(name: str, compression: str = "") -> str:
    with tf.io.TFRecordWriter(name, compression) as writer:
        for record in b"first", b"", b"third":
            writer.write(record)
    return name


def files() -> Results:
    """Records of each format come from several files, compressed or not."""
    body = bytes(range(65, 65 + 2 + 3 * 4 + 7))
    plain, packed = file("plain", body), file("packed.gz", gzip.compress(body, mtime=0))
    lines = file("lines.z", zlib.compress(b"a\rb\r\n\r\n\nlast\n\r"))
    sizes = {"header_bytes": 2, "record_bytes": 3, "footer_bytes": 7, "buffer_size": 4}
    old = ops.FixedLengthRecordDataset(filenames=[plain, plain], **sizes)
    later = ops.TFRecordDatasetV2(
        filenames=[tfrecords("records")], compression_type="", buffer_size=0, byte_offsets=[21]
    )
    record = tf.TensorSpec([], tf.string)
    return {
        "old": unoptimized(from_variant(old, record)),
        "gzip": tf.data.FixedLengthRecordDataset(
            [packed, packed], compression_type="GZIP", **sizes
        ),
        "lines": tf.data.TextLineDataset(lines, "ZLIB"),
        "with_empty": tf.data.TextLineDataset([file("empty", b""), plain]),
        "zlib": tf.data.TFRecordDataset(tfrecords("records.z", "ZLIB"), "ZLIB"),
        "offset": unoptimized(from_variant(later, record)),
    }


def strings() -> Results:
    """Numbers become strings and back, strings join, and bytes decode, as in TensorFlow."""
    reals = tf.constant([0.0, -1.5, 1e-7, 12345678.9, np.inf, np.nan])
    integers = tf.constant([0, -7, 2**40], tf.int64)
    number = tf.strings.to_number
    bytes_ = [b"\x01\x02\x03\x04\x05\x06\x07\x3f", b"\x3f\x80\x00\x00\x40\x00\x00\x01"]
    return {
        "reals": [
            tf.as_string(reals),
            tf.as_string(reals, precision=2, scientific=True),
            tf.as_string(reals, shortest=True, width=9, fill="0"),
            tf.as_string(tf.constant([0.1, 3], tf.float16), precision=0, fill="#"),
            tf.as_string(tf.constant([1 - 2j], tf.complex64), precision=1),
        ],
        "integers": [tf.as_string(integers, width=5, fill=fill) for fill in ["", *" +-0"]],
        "others": [
            tf.as_string(tf.constant([2**64 - 1], tf.uint64)),
            tf.as_string(tf.constant([-128], tf.int8)),
            tf.as_string([True, False], width=7),
            *(tf.as_string(["a", "longer"], width=4, fill=fill) for fill in " -"),
        ],
        "numbers": [
            number([" 1.5 ", "-2e3", "+.5", "INF", "nan", "1e50", "0x1A", "7."]),
            number("0.1", tf.float64),
            number(["-2147483648", " 2147483647\n", "007"], tf.int32),
            number(["-9223372036854775808", "9223372036854775807"], tf.int64),
            number("18446744073709551615", tf.uint64),
        ],
        "joined": [tf.strings.join([["a", ""], "b", ["c", "de"]], ", "), tf.strings.join(["", ""])],
        "decoded": [
            tf.io.decode_raw(bytes_, dtype, little_endian)
            for dtype in (tf.int16, tf.float64, tf.complex64)
            for little_endian in (True, False)
        ],
        "empty": [tf.io.decode_raw(["", ""], tf.int32)],
        "padded": tf.io.decode_raw([b"\x01", bytes_[0]], tf.int16, fixed_length=4),
    }


def example(**features: Any) -> bytes:
    message = tf.train.Example()
    for key, values in features.items():
        feature = message.features.feature[key]
        if values is not None:
            kind = {"f": feature.float_list, "i": feature.int64_list, "s": feature.bytes_list}
            kind[key[0]].SetInParent()
            kind[key[0]].value.extend(values)
    return bytes(message.SerializeToString(deterministic=True))


def examples() -> Results:
    """Dense, padded, sparse and ragged features come from one example or many, by each op."""
    # The feature "i" as two numbers that are not packed.
    unpacked = b"\x0a\x0d\x0a\x0b\x0a\x01i\x12\x06\x1a\x04\x08\x05\x08\x06"
    batch = [
        example(f=[1, 2], i=[-1, 2**50, 3], s=[b"a", b""], f_steps=[1, 2, 3, 4], s_rows=[b"x"]),
        example(f=None, i=[], s_unused=[b"?"], i_rows=[4, 5]),
        b"",
        example(f=[0, 0], f_steps=[5, 6]) + example(f=[7, 8], s=[b"bc"]) + unpacked,
    ]
    layout = {
        "f": tf.io.FixedLenFeature([2], tf.float32, [-1, -2]),
        "f_steps": tf.io.FixedLenSequenceFeature([2], tf.float32, True, 9.0),
        "i": tf.io.VarLenFeature(tf.int64),
        "s": tf.io.VarLenFeature(tf.string),
        "i_rows": tf.io.RaggedFeature(tf.int64),
        "s_rows": tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64),
    }
    old = {"sparse_keys": ["i", "s"], "sparse_types": [tf.int64, tf.string]}
    old |= {"dense_keys": ["f", "s_rows"], "dense_shapes": [[2], [None]]}
    old |= {"dense_defaults": [tf.zeros([2]), tf.constant("pad")]}
    return {
        "batch": tf.io.parse_example(batch, layout),
        "none": tf.io.parse_example(tf.zeros([0], tf.string), layout),
        "scalar": tf.io.parse_single_example(batch[0], layout),
        "v1": list(ops.ParseExample(serialized=batch, names=list("abcd"), **old)),
        "single": list(ops.ParseSingleExample(serialized=batch[0], num_sparse=2, **old)),
    }


def restore(key: str, part: str, dtype: Any) -> Any:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = [np.arange(12, dtype=np.float32).reshape(3, 4), [b"a", b"bc"]]
        names = {"tensor_names": ["matrix", "words"], "shape_and_slices": ["", ""]}
        session.run(ops.SaveV2(prefix="./saved", tensors=tensors, **names))
    return ops.RestoreV2(
        prefix="saved", tensor_names=[key], shape_and_slices=[part], dtypes=[dtype]
    )


def checks() -> Results:
    """RestoreV2 reads tensors and slices; checks that hold let values through."""
    holds = ops.Assert(condition=True, data=["unused"])
    finite = ops.CheckNumerics(tensor=[1.0, -3e38], message="")
    return {
        "restored": [restore("words", "", tf.string), restore("matrix", "3 4 1,2:-", tf.float32)],
        "checked": after(holds, ops.CheckNumericsV2, tensor=finite, message=""),
    }


def regrouping() -> Results:
    """Unbatch, both rebatches, windows and map_and_batch, with uneven ends and empty batches."""
    batches = numbers(23).batch(5)

    def sizes(dataset: Any) -> Any:
        return dataset.map(lambda x: tf.stack([tf.size(x, tf.int64), tf.reduce_sum(x)]))

    def windows(*arguments: Any) -> Any:
        return sizes(numbers(11).window(*arguments).flat_map(lambda w: w.batch(99)))

    return {
        "unbatched": numbers(5).map(lambda n: tf.range(n % 3)).unbatch(),
        "shares": sizes(distribute._LegacyRebatchDataset(batches, 4)),
        "turns": sizes(batches.rebatch([3, 0, 4])),
        "whole_turns": sizes(batches.rebatch([6, 4], drop_remainder=True)),
        "overlapping": windows(3, 2, 2),
        "spaced": windows(2, 4, 1, True),
        "fused": sizes(numbers(7).apply(tf.data.experimental.map_and_batch(lambda i: i * i, 3))),
    }


def distribution() -> Results:
    """A dataset goes to a worker and back, is sharded by data, and tells its batch size."""
    batches = numbers(20).batch(3, drop_remainder=True).map(lambda x: x + 1)
    copy = ops.DatasetFromGraph(graph_def=ops.DatasetToGraphV2(input_dataset=variant(batches)))
    size = distribute.compute_batch_size
    return {
        "copied": from_variant(copy, batches.element_spec),
        "spread": distribute._AutoShardDataset(numbers(13).batch(8).rebatch([2] * 4), 1, 0, 4).map(
            tf.size
        ),
        "sharded": distribute._AutoShardDataset(batches, 2, 1),
        "sizes": [size(numbers(9).batch(4).repeat()), size(numbers(9).map(tf.range))],
    }


def reading_ahead() -> Results:
    """Parallel maps and interleaves keep their order and their errors' places over a long run."""
    checked = numbers(70).map(lambda i: 1000 // (i % 9), num_parallel_calls=4)
    wide = numbers(7).interleave(lambda i: numbers(100 * i, 109 * i), 3, 2, num_parallel_calls=3)
    return {
        "mapped": checked.ignore_errors(),
        "interleaved": wide,
        "taken": wide.take_while(lambda i: i < 400),
        "reduced": wide.reduce((np.int64(0), 0), lambda s, i: (3 * s[0] % 1009 + i, s[1] + 1)),
        "single": numbers(4).batch(9).get_single_element(),
    }


def lookup_tables() -> Results:
    """Static tables from tensors and files, a mutable table of rows, and hashes of every length."""
    lookup = tf.lookup
    path = file("words.txt", b"pear,1.5\r\nfig,-2\r\nplum,8")
    index = lookup.TextFileIndex
    numbered = lookup.TextFileInitializer(
        path, tf.string, 0, tf.int64, index.LINE_NUMBER, delimiter=",", value_index_offset=5
    )
    priced = lookup.TextFileInitializer(path, tf.string, 0, tf.float32, 1, 2, ",")
    listed = lookup.KeyValueTensorInitializer(["plum", "kiwi"], ["p", "k"])
    results = {}
    for name, source, missing in [("a", numbered, -1), ("b", priced, 0.5), ("c", listed, "?")]:
        table = lookup.StaticHashTable(source, missing)
        with tf.control_dependencies([table._init_op]):
            results[name] = [
                table.lookup(tf.constant([["plum", "pear"], ["", "fig"]])),
                table.size(),
            ]

    rows = lookup.experimental.MutableHashTable(
        tf.int64, tf.float32, [0.0, -1.0], experimental_is_anonymous=True
    )
    done = rows.insert(np.int64([3, 4, 3]), [[1.0, 2], [3, 4], [5, 6]])
    done = after(done, rows.remove, keys=tf.constant([4, 9], tf.int64))
    results["rows"] = [after(done, rows.lookup, keys=np.int64([4, 3])), after(done, rows.export)]
    texts = [
        bytes(1 + (7 * i + size) % 255 for i in range(size))
        for size in [*range(70), 127, 128, 129, 300]
    ]
    return {**results, "buckets": tf.strings.to_hash_bucket_fast(texts, 2**62 + 135)}


def grouped_calls() -> Results:
    """Functions that are called on many elements at once give what each call would."""
    count = 150
    grid = tf.reshape(tf.range(6, dtype=tf.int64), [2, 3])

    def moves(i: Any) -> Any:
        x = grid * i + tf.stack([i, -i, 1])
        joined = tf.concat([x, grid, tf.reverse(x, [1])], 1)
        padded = tf.pad(tf.transpose(joined)[1::3], [[1, 0], [0, 2]], constant_values=7)
        return padded, tf.pad(x, [[0, 1], [1, 0]], constant_values=i), tf.shape(x), i

    def combines(i: Any) -> Any:
        x = (grid * grid + i) % 5
        real = tf.cast(x, tf.float32) / 4
        integers = tf.reduce_max(x, 0), tf.argmax(x, 1), tf.cumsum(x, 1), tf.one_hot(i % 3, 3)
        return *integers, tf.reduce_sum(real, 1), tf.bitcast(real, tf.uint8), tf.gather(x[1], i % 3)

    def varies(i: Any) -> Any:
        digits = tf.io.decode_raw(tf.strings.as_string(i), tf.uint8)
        branch = tf.cond(i % 2 < 1, lambda: i, lambda: 1000 // i)
        return tf.cast(digits, tf.int64) + branch, tf.range(i % 4) * 2

    def record(i: int) -> Any:
        example = tf.train.Example()
        example.features.feature["bytes"].bytes_list.value.append(bytes([i, 1, 2, 255 - i]))
        example.features.feature["text"].bytes_list.value.append(f" {i},{i / 4},X{i} ".encode())
        example.features.feature["list"].int64_list.value.extend(range(1 + i % 3))
        if i % 2:
            example.features.feature["odd"].float_list.value.extend([i, -i])
        return example.SerializeToString()

    def parses(text: Any) -> Any:
        fixed = tf.io.FixedLenFeature
        kinds = {"bytes": fixed([], tf.string), "text": fixed([], tf.string)}
        got = tf.io.parse_single_example(text, {**kinds, "odd": fixed([2], tf.float32, [1, 2])})
        cells = tf.io.decode_csv(tf.strings.strip(got["text"]), [0, 0.0, ""])
        sparse = tf.io.parse_single_example(text, {"list": tf.io.VarLenFeature(tf.int64)})["list"]
        padded = {"list": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)}
        size = tf.size(tf.io.parse_single_example(text, padded)["list"])
        pixels = tf.cast(tf.reshape(tf.io.decode_raw(got["bytes"], tf.uint8), [2, 2]), tf.float32)
        lower = tf.reshape(tf.strings.lower(cells[2]), [1])
        return pixels / 8, got["odd"], *cells[:2], lower, tf.reduce_sum(sparse.values), size

    def checks(i: Any) -> Any:
        return after(ops.Assert(condition=i % 41 < 40, data=[i]), tf.identity, input=i + 1)

    records = Dataset.from_tensor_slices([record(i) for i in range(count)])
    divided = numbers(count).map(lambda i: 1000 // (i % 37))
    return {
        "moves": numbers(count).map(moves),
        "combines": numbers(count).map(combines, num_parallel_calls=2),
        "varies": read(numbers(count).map(varies).padded_batch(count)),
        "parses": records.map(parses),
        "failures": divided.map(checks).ignore_errors(),
        "filtered": numbers(count).filter(lambda i: i % 7 < 2).take_while(lambda i: i < 120),
    }


def unseen_reading() -> Results:
    """A map reads ahead only where that uses up no seed, fills no cache and runs no effect."""
    counter = tf.Variable(0, dtype=tf.int64)

    def thrice(dataset: Any, count: int) -> Any:
        return unoptimized(dataset.map(lambda i: i * 2).map(lambda i: i + 1).take(count).repeat(3))

    def shuffled() -> Any:
        return numbers(10).shuffle(10, seed=3)

    second = shuffled()
    with tf.control_dependencies([counter.initializer]):
        counted = thrice(numbers(99).map(lambda i: i * 0 + counter.assign_add(1)), 7)
        return {
            "repeated": thrice(shuffled().repeat(), 27),
            "filtered": thrice(shuffled().repeat().filter(lambda i: i > 2), 20),
            "joined": thrice(numbers(8).concatenate(second), 7).concatenate(second),
            "cached": thrice(shuffled().cache(), 7),
            "counted": read_all(counted),
        }


PROGRAMS = [grouped_calls, unseen_reading, regrouping, distribution, reading_ahead, lookup_tables]
PROGRAMS += [sources, empty_inputs, shuffles, caches, batches, functions, generator, wrappers]
PROGRAMS += [iterators, older_names, multi_device, files, strings, examples, checks]


def fixed_length(content: bytes, compression: str) -> Any:
    return tf.data.FixedLengthRecordDataset(file("f", content), 4, compression_type=compression)


def parse(serialized: bytes) -> Any:
    return tf.io.parse_example([serialized], {"f": tf.io.FixedLenFeature([2], tf.float32)})


def hidden(value: Any) -> Any:
    """Keeps Python and shape inference from refusing the value before the kernel does."""
    return tf.compat.v1.placeholder_with_default(value, None)


def false_assertion() -> Any:
    failed = ops.Assert(condition=False, data=["too big:", [1, 2, 3, 4]])
    return after(failed, tf.identity, input=0)


def growing() -> Any:
    return numbers(4).map(tf.range)


# For each name: what softpod's message must mention, and the program.
REFUSALS: dict[str, tuple[str, Callable[[], Any]]] = {
    "zero_step": ("step", lambda: numbers(0, 5, 0)),
    "zero_batch": ("batch_size", lambda: numbers(5).batch(0)),
    "zero_shuffle": ("buffer_size", lambda: numbers(5).shuffle(0)),
    "shard_beyond_count": ("num_shards", lambda: numbers(5).shard(2, 2)),
    "too_few_for_shards": (
        "too few",
        lambda: raw(ops.ShardDataset, numbers(2), num_shards=3, index=0, require_non_empty=True),
    ),
    "uneven_slices": ("first dim", lambda: Dataset.from_tensor_slices(([1], hidden([1, 2])))),
    "uneven_batch": ("different shapes", growing),
    "padding_too_small": ("too large", lambda: growing().padded_batch(4, [2])),
    "wrong_cardinality": (
        "asserted",
        lambda: tf.data.experimental.assert_cardinality(2)(uneven(1)),
    ),
    "map_out_of_range": ("OutOfRangeError", lambda: numbers(5).map(runs_dry(2))),
    "filter_out_of_range": (
        "OUT_OF_RANGE",
        lambda: (lambda f: numbers(5).filter(lambda i: f(i) > 0))(runs_dry(2)),
    ),
    "read_past_end": ("End of sequence", lambda: read(numbers(1), 2)),
    "read_before_init": (
        "initialized",
        lambda: ops.IteratorGetNext(iterator=ops.AnonymousIteratorV3(**INT64), **INT64),
    ),
    "failure_in_shard": ("zero", lambda: shards(numbers(9).map(lambda i: 1 // (i - 1)), [0, 1], 1)),
    "garbled_handle": (
        "string_handle",
        lambda: ops.MultiDeviceIteratorToStringHandle(
            multi_device_iterator=ops.MultiDeviceIteratorFromStringHandle(string_handle="junk")
        ),
    ),
    "empty_optional": ("value", lambda: ops.OptionalGetValue(optional=ops.OptionalNone(), **INT64)),
    "missing_file": ("absent.txt", lambda: tf.data.TextLineDataset("absent.txt")),
    "partial_record": ("multiple", lambda: fixed_length(b"123456", "")),
    "partial_zlib_record": ("multiple", lambda: fixed_length(zlib.compress(b"123456"), "ZLIB")),
    "missing_feature": ("required", lambda: parse(example(i=[1]))),
    "short_feature": ("1 values", lambda: parse(example(f=[1]))),
    "truncated_example": ("parse", lambda: parse(example(f=[1, 2])[:-1])),
    "uneven_bytes": ("same size", lambda: tf.io.decode_raw(["ab", "c"], tf.uint8)),
    "number_too_large": ("2147483648", lambda: tf.strings.to_number("2147483648", tf.int32)),
    "number_with_junk": ("1.5x", lambda: tf.strings.to_number("1.5x")),
    "restore_wrong_type": ("matrix", lambda: restore("matrix", "", tf.int32)),
    "false_assertion": ("assertion failed: [too big:] [1 2 3...]", false_assertion),
    "not_finite": (
        "loss : Tensor had -Inf and NaN values",
        lambda: ops.CheckNumericsV2(tensor=[-np.inf, np.nan], message="loss"),
    ),
}


def session_graph() -> None:
    """Nodes for tests that need several steps, threads or cancellation, or softpod's own errors."""

    def fed(name: str, dtype: Any) -> Any:
        return tf.compat.v1.placeholder(dtype, [], name)

    def init(dataset: Any, handle: Any, name: str | None = None) -> Any:
        return ops.MultiDeviceIteratorInit(
            dataset=variant(dataset), multi_device_iterator=handle, max_buffer_size=2, name=name
        )

    def get_next(handle: Any, shard: Any, incarnation: Any, name: str) -> Any:
        return ops.MultiDeviceIteratorGetNextFromShard(
            multi_device_iterator=handle,
            shard_num=shard,
            incarnation_id=incarnation,
            name=name,
            **INT64,
        )

    def to_text(handle: Any, name: str | None = None) -> Any:
        return ops.MultiDeviceIteratorToStringHandle(multi_device_iterator=handle, name=name)

    def from_text(text: Any) -> Any:
        return ops.MultiDeviceIteratorFromStringHandle(string_handle=text)

    def anonymous() -> Any:
        return ops.AnonymousMultiDeviceIteratorV3(devices=DEVICES, **INT64)

    def using(handle: Callable[[], Any]) -> Any:
        """An endless dataset whose function takes hold of an iterator."""
        return numbers(9).repeat().map(lambda i: after(to_text(handle()), tf.identity, input=i))

    named = ops.MultiDeviceIterator(devices=DEVICES, shared_name="shared", container="", **INT64)
    init(numbers(1000).prefetch(1), named, "init")
    get_next(named, fed("shard", tf.int32), fed("incarnation", tf.int64), "next")
    deleter = ops.OptionalNone()
    ops.DeleteMultiDeviceIterator(
        multi_device_iterator=named, iterators=[], deleter=deleter, name="delete"
    )
    to_text(named, "handle")
    to_text(anonymous(), "anonymous_handle")
    get_next(from_text(fed("text", tf.string)), 0, 1, "next_by_text")

    weak, strong = anonymous(), anonymous()
    weak_text = to_text(weak)
    get_next(weak, 0, init(using(lambda: from_text(weak_text)).prefetch(2), weak), "finds_itself")
    get_next(strong, 0, init(using(lambda: strong), strong), "holds_itself")

    endless = ops.IteratorV2(shared_name="endless", container="", **INT64)
    never = numbers(9).repeat().filter(lambda i: i < 0)
    tf.identity(read(never, 1, endless)[0][0], "never")
    tf.identity(read_all(tf.data.TextLineDataset(fed("path", tf.string)))[0][0], "lines")

    def unchecked(x: Any) -> Any:
        failed = ops.Assert(condition=x > 0, data=[x])
        return after(failed, ops.CheckNumerics, tensor=1 / x, message="")

    tf.identity(tf.compat.v1.tpu.rewrite(unchecked, [0.0])[0], "in_cluster")

    generator = ops.AnonymousRandomSeedGenerator(seed=1, seed2=2)
    cache = ops.AnonymousMemoryCache()
    helped = raw(ops.ShuffleDatasetV2, numbers(5), buffer_size=5, seed_generator=generator.handle)
    helped = raw(ops.CacheDatasetV2, helped, filename="", cache=cache.handle)
    deletions = [
        after(variant(helped), op, **resource._asdict())
        for op, resource in [
            (ops.DeleteSeedGenerator, generator),
            (ops.DeleteRandomSeedGenerator, generator),
            (ops.DeleteMemoryCache, cache),
        ]
    ]
    with tf.control_dependencies(deletions):
        tf.reduce_sum(read_all(helped.repeat(2))[0][0], name="after_deletions")

    depth = fed("depth", tf.int32)
    _, deep = tf.while_loop(
        lambda i, _: i < depth, lambda i, dataset: (i + 1, dataset.skip(1)), (0, numbers(1000))
    )
    tf.identity(read(deep)[0][0], "deep")
