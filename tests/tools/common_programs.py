"""The usual reasons why a program runs on a CPU and not on a TPU, and sound look-alikes."""

import numpy as np
import tensorflow as tf
from xla_verdicts import f32, faulty, i32, sound


@faulty(i32(4))
def hashes_numbers_as_strings(ids):
    return tf.strings.to_hash_bucket_fast(tf.strings.as_string(ids), 10)


@faulty(f32(4))
def calls_python(x):
    return tf.ensure_shape(tf.py_function(lambda v: v * 2, [x], tf.float32), [4])


@faulty(f32(4))
def calls_numpy_in_a_loop(x):
    for _ in tf.range(3):
        x = tf.ensure_shape(tf.numpy_function(np.sort, [x], tf.float32), [4])
    return x


@faulty(f32(4, 5), i32())
def sums_along_a_fed_axis(x, axis):
    return tf.reduce_sum(x, axis)


@faulty(f32(4, 5))
def counts_up_to_a_computed_limit(x):
    return tf.reduce_sum(tf.range(tf.cast(tf.reduce_sum(x), tf.int32)))


@faulty(i32(8))
def one_hot_as_deep_as_the_largest_label(labels):
    return tf.one_hot(labels, tf.reduce_max(labels) + 1)


@faulty(f32(4, 5))
def branches_differ_in_rank(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: tf.reduce_sum(x, 0))


@faulty(f32(1, 5), i32())
def loop_variable_grows(x, steps):
    return tf.while_loop(
        lambda i, rows: i < steps,
        lambda i, rows: (i + 1, tf.concat([rows, x], 0)),
        (0, x),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 5])),
    )[1]


@faulty(f32(5), i32())
def tensor_array_has_a_fed_size(x, steps):
    rows = tf.TensorArray(tf.float32, size=steps)
    for i in tf.range(steps):
        rows = rows.write(i, x)
    return rows.stack()


@faulty(f32(5))
def gradient_of_an_unbounded_loop(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.while_loop(lambda y: tf.reduce_sum(y) < 100, lambda y: (y * y + 1,), (x,))[0]
    return tape.gradient(y, x)


@faulty(f32(1, 8, 8, 3))
def resizes_bicubically(images):
    return tf.image.resize(images, [16, 16], method="bicubic")


@faulty(f32(3))
def sums_a_sparse_tensor(values):
    matrix = tf.SparseTensor([[0, 0], [1, 2], [2, 1]], values, [3, 3])
    return tf.sparse.reduce_sum(matrix, 1)


@faulty(f32(8), i32(8))
def has_as_many_segments_as_the_data_says(x, ids):
    return tf.math.unsorted_segment_sum(x, ids, ids[-1] + 1)


@sound(f32(16, 4), i32())
def slices_a_fixed_size_at_a_fed_offset(x, start):
    return tf.slice(x, [start, 0], [4, 4])


@sound(f32(16, 4), i32())
def takes_a_fed_row(x, row):
    return x[row]


@sound(f32(2, 6, 8))
def computes_shapes_from_shapes(x):
    shape = tf.shape(x, out_type=tf.int64)
    heads = tf.reshape(x, [shape[0], shape[1], 2, shape[2] // 2])
    return tf.tile(heads, [1, 1, tf.shape(heads)[0], 1]) + tf.zeros(shape[2] // 2)


@sound(f32(8))
def averages_what_a_mask_selects(x):
    return tf.reduce_mean(tf.boolean_mask(x, x > 0))


@sound(i32(8))
def counts_distinct_ids(ids):
    return tf.size(tf.unique(ids).y)


@sound(f32(5))
def gradient_of_a_bounded_loop(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.while_loop(
            lambda y: tf.reduce_sum(y) < 100, lambda y: (y * y + 1,), (x,), maximum_iterations=8
        )[0]
    return tape.gradient(y, x)


@sound(f32(5))
def loops_until_it_converges(x):
    while tf.reduce_max(tf.abs(x)) > 1e-3:
        x = x / 2
    return x


@sound(f32(6, 5))
def scans_over_time(x):
    return tf.scan(lambda state, row: tf.tanh(state + row), x)


@sound(f32(4, 5))
def branches_agree(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: tf.zeros_like(x))


@sound(f32(4))
def asserts(x):
    tf.debugging.assert_positive(x, message="x must be positive")
    return tf.math.log(x)


@sound(f32(1, 8, 8, 3))
def resizes_bilinearly(images):
    return tf.image.resize(images, [16, 16])


@sound(f32(4))
def sums_in_float64(x):
    return tf.cast(tf.reduce_sum(tf.cast(x, tf.float64)), tf.float32)


@sound(f32(4), tpu_only="missing-type")
def computes_in_complex128(x):
    z = tf.cast(x, tf.complex128)
    return tf.cast(tf.math.real(z * z), tf.float32)
