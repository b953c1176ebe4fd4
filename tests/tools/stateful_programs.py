"""Programs with variables, and faults that lie deep in control flow."""

import tensorflow as tf
from xla_verdicts import f32, faulty, i32, sound

WEIGHTS = tf.Variable(tf.ones([4, 3]))
MOMENTS = tf.Variable(tf.zeros([4, 3]))
STEP = tf.Variable(0, dtype=tf.int64)


@sound(f32(8, 4), i32(8))
def trains_with_momentum(x, labels):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x @ WEIGHTS))
    (gradient,), _ = tf.clip_by_global_norm([tape.gradient(loss, WEIGHTS)], 1.0)
    WEIGHTS.assign_sub(0.1 * MOMENTS.assign(0.9 * MOMENTS + gradient))
    return loss


@sound(f32(4, 3))
def accumulates_and_applies_every_fourth_step(gradient):
    MOMENTS.assign_add(gradient)
    if STEP.assign_add(1) % 4 == 0:
        WEIGHTS.assign_sub(MOMENTS)
        MOMENTS.assign(tf.zeros_like(MOMENTS))
    return STEP.read_value()


@sound(i32(2), f32(2, 3))
def updates_some_rows(ids, rows):
    WEIGHTS.scatter_sub(tf.IndexedSlices(rows, ids))
    return tf.gather(WEIGHTS, ids)


@sound(f32(12))
def sizes_by_a_variable_in_a_loop(total):
    for _ in tf.range(20):
        total += tf.reshape(WEIGHTS, [tf.size(WEIGHTS)])
    return total


@sound(f32(4), i32())
def switches_among_equal_shapes(x, which):
    return tf.switch_case(which, [lambda: x, lambda: x[::-1], lambda: tf.cumsum(x)])


@faulty(i32(4))
def updates_a_variable_from_python(ids):
    return STEP.assign_add(tf.numpy_function(len, [ids], tf.int64))


@faulty(i32(4))
def sizes_by_a_variable_that_it_has_updated(ids):
    return tf.one_hot(ids, tf.cast(STEP.assign_add(tf.cast(ids[0], tf.int64)), tf.int32))


@faulty(f32(4), i32())
def inner_branches_differ_in_rank(x, which):
    def inner():
        return tf.reduce_sum(tf.cond(which > 1, lambda: x, lambda: x[0]))

    return tf.cond(which > 0, inner, lambda: x[0])


@faulty(f32(4))
def sizes_by_the_loop_counter(x):
    for i in tf.range(20):
        x += tf.reduce_sum(tf.eye(i + 1))
    return x


@faulty(f32(4))
def prints_in_a_branch_in_a_loop(x):
    for i in tf.range(20):
        if i % 10 == 0:
            tf.print(i)
        x = x * 0.5
    return x


@faulty(f32(4))
def calls_python_in_a_gradient(x):
    @tf.custom_gradient
    def clip(y):
        return tf.identity(y), lambda dy: tf.numpy_function(abs, [dy], tf.float32)

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sin(clip(x))
    return tape.gradient(y, x)


@faulty(f32(4))
def calls_python_in_a_condition(x):
    def goes_on(y):
        return tf.ensure_shape(tf.numpy_function(any, [y], tf.bool), [])

    return tf.while_loop(goes_on, lambda y: (y / 2,), (x,))[0]


@faulty(f32(4))
def stamps_the_time(x):
    return x + tf.cast(tf.timestamp(), tf.float32)


@faulty(f32(4, 6), i32())
def takes_the_argmax_along_a_fed_axis(x, axis):
    return tf.argmax(x, axis)


@faulty(f32(8), i32())
def slices_by_a_fed_stride(x, stride):
    return x[::stride]


@faulty(i32(4), i32(4))
def intersects_sets(a, b):
    return tf.sets.intersection(a[None], b[None]).values


@faulty(f32(8))
def makes_a_histogram(x):
    return tf.histogram_fixed_width(x, [0.0, 1.0], 4)
