"""Pieces of real models: losses, decoders, metrics, augmentation and linear algebra."""

import tensorflow as tf
from xla_verdicts import f32, faulty, i32, sound


@faulty(f32(4))
def prints(x):
    tf.print("loss", x)
    return x + 1


@faulty(i32(4))
def formats_in_one_branch(ids):
    return tf.cond(
        ids[0] > 0, lambda: tf.strings.length(tf.strings.as_string(ids)), lambda: ids * 2
    )


@faulty(f32(6, 4), i32(3))
def looks_up_sparse_embeddings(table, ids):
    sparse = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], tf.cast(ids, tf.int64), [2, 2])
    return tf.nn.embedding_lookup_sparse(table, sparse, None, combiner="mean")


@faulty(f32(1, 8, 8, 3), f32(2, 4))
def crops_and_resizes(images, boxes):
    return tf.image.crop_and_resize(images, boxes, [0, 0], [4, 4])


@faulty(f32(1, 8, 8, 3), f32(1, 8))
def rotates_images(images, transforms):
    return tf.raw_ops.ImageProjectiveTransformV2(
        images=images, transforms=transforms, output_shape=[8, 8], interpolation="BILINEAR"
    )


@faulty(f32(1, 8, 8, 3), i32(2))
def resizes_to_a_fed_size(images, size):
    return tf.image.resize(images, size)


@faulty(f32(1, 6, 1, 4), f32(1, 6, 2))
def suppresses_boxes_by_class(boxes, scores):
    return tf.image.combined_non_max_suppression(boxes, scores, 3, 3).valid_detections


@faulty(f32(3, 3))
def takes_a_determinant(matrix):
    return tf.linalg.det(matrix)


@faulty(f32(4, 6), i32(2))
def transposes_by_a_fed_order(x, order):
    return tf.transpose(x, order)


@faulty(f32(4, 6), i32())
def tiles_a_fed_number_of_times(x, times):
    return tf.tile(x, [times, 1])


@faulty(f32(4, 6), i32())
def pads_by_a_fed_amount(x, amount):
    return tf.pad(x, [[0, amount], [0, 0]])


@sound(f32(8), i32())
def takes_a_fed_number_of_largest(x, k):
    return tf.math.top_k(x, k).values


@faulty(i32(4))
def masks_up_to_the_longest_sequence(lengths):
    return tf.sequence_mask(lengths)


@faulty(i32())
def draws_a_fed_number_of_samples(count):
    return tf.random.stateless_normal([count, 2], [1, 2])


@faulty(f32(8), i32(8))
def averages_sorted_segments(x, ids):
    return tf.math.segment_mean(x, ids)


@faulty(i32(1))
def decodes_by_appending(prompt):
    tokens = prompt
    for _ in tf.range(5):
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[(tokens, tf.TensorShape([None]))]
        )
        tokens = tf.concat([tokens, tokens[-1:] + 1], 0)
    return tokens


@faulty(f32(8), i32(2))
def splits_by_fed_sizes(x, sizes):
    return tf.split(x, sizes, num=2)


# XLA compiles this, with room for no rows.
@sound(f32(4))
def collects_into_a_dynamic_array(x):
    rows = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    while tf.reduce_sum(x) < 100:
        rows = rows.write(rows.size(), x)
        x = x * 2 + 1
    return rows.stack()


@faulty(f32(4), i32())
def gradient_of_a_loop_with_a_fed_count(x, steps):
    with tf.GradientTape() as tape:
        tape.watch(x)
        (y,) = tf.while_loop(lambda _: True, lambda y: (tf.sin(y),), (x,), maximum_iterations=steps)
    return tape.gradient(y, x)


@faulty(f32(4))
def draws_from_a_poisson(rates):
    return tf.random.poisson([2], rates)


@faulty(f32(4, 6), i32())
def concatenates_along_a_fed_axis(x, axis):
    return tf.concat([x, x], axis)


@sound(f32(4, 4))
def branches_differ_in_size(x):
    return tf.reduce_sum(tf.cond(x[0, 0] > 0, lambda: x, lambda: x[:2]))


@sound(f32(8, 4), i32())
def sums_a_prefix_of_fed_length(x, length):
    return tf.reduce_sum(x[:length])


@sound(f32(8, 4), i32())
def slides_a_window(x, start):
    return tf.reduce_sum(x[start : start + 2], 0)


@faulty(i32())
def counts_up_to_a_clamped_limit(limit):
    return tf.reduce_sum(tf.range(tf.minimum(limit, 16)))


@sound(f32(8, 3), i32(8))
def gathers_the_rows_of_one_class(x, labels):
    return tf.reduce_sum(tf.gather(x, tf.where(labels == 1)[:, 0]), 0)


@sound(f32(8), i32(8))
def partitions_and_sums(x, parts):
    return [tf.reduce_sum(part) for part in tf.dynamic_partition(x, parts, 2)]


@sound(f32(8, 4), i32(8))
def gradient_of_a_masked_loss(logits, labels):
    with tf.GradientTape() as tape:
        tape.watch(logits)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        loss = tf.reduce_sum(tf.boolean_mask(losses, labels > 0))
    return tape.gradient(loss, logits)


@sound(f32(10, 4), i32(2, 3))
def gradient_of_an_embedding(table, ids):
    with tf.GradientTape() as tape:
        tape.watch(table)
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2)
    return tf.convert_to_tensor(tape.gradient(loss, table))


@sound(f32(5, 2, 3), f32(3, 3))
def gradient_of_a_recurrent_net(inputs, weights):
    with tf.GradientTape() as tape:
        tape.watch(weights)
        state, outputs = tf.zeros([2, 3]), tf.TensorArray(tf.float32, tf.shape(inputs)[0])
        for t in tf.range(tf.shape(inputs)[0]):
            state = tf.tanh(state @ weights + inputs[t])
            outputs = outputs.write(t, state)
        loss = tf.reduce_sum(outputs.stack())
    return tape.gradient(loss, weights)


@sound(f32(4, 3))
def gradient_of_a_branch(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(tf.reduce_sum(x) > 0, lambda: tf.exp(x) * x, lambda: tf.tanh(x))
    return tape.gradient(y, x)


@sound(i32(8), i32())
def decodes_into_a_fixed_buffer(tokens, length):
    i = tf.constant(1)
    while i < length:
        tokens = tf.tensor_scatter_nd_update(tokens, [[i]], [tokens[i - 1] + 1])
        i += 1
    return tokens


@sound(f32(4, 3))
def maps_over_rows(x):
    return tf.map_fn(lambda row: tf.reshape(row, [tf.size(row), 1]) * 2, x)


@sound(f32(4, 4))
def sizes_a_value_inside_a_loop(x):
    rows = tf.shape(x)[0]
    for _ in tf.range(3):
        x = x + tf.eye(rows) * tf.reduce_sum(x, tf.rank(x) - 1)
    return x


@sound(i32(4))
def masks_up_to_a_fixed_length(lengths):
    return tf.sequence_mask(lengths, 16, tf.float32)


@sound(f32(8, 8, 3), i32(2))
def crops_and_flips_at_random(image, seed):
    image = tf.image.stateless_random_crop(image, [4, 4, 3], seed)
    return tf.image.stateless_random_flip_left_right(image, seed)


@sound(f32(4, 8))
def samples_among_the_largest(logits):
    values, ids = tf.math.top_k(tf.nn.dropout(logits, 0.1), 3)
    return tf.gather(ids, tf.random.categorical(values, 1), batch_dims=1)


@sound(f32(3, 3))
def solves_by_cholesky(matrix):
    return tf.linalg.cholesky_solve(tf.linalg.cholesky(matrix), tf.ones([3, 1]))


@sound(f32(64))
def takes_a_spectrogram(signal):
    return tf.abs(tf.signal.stft(signal, 16, 8))


@sound(i32(8), i32(8))
def counts_confusions(labels, predictions):
    return tf.math.confusion_matrix(labels, predictions, 4)


@sound(f32(3))
def makes_a_sparse_tensor_dense(values):
    return tf.sparse.to_dense(tf.SparseTensor([[0, 0], [1, 2], [2, 1]], values, [3, 3]))


@sound(f32(8), i32())
def rolls_by_a_fed_shift(x, shift):
    return tf.roll(x, shift, 0)
