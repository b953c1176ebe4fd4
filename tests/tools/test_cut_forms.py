"""Cuts of small graphs: each way to bake a batch size in, and each spelling of training mode."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.tpu import tpu, training_loop
from tensorflow.python.tpu.ops import tpu_ops
from training_graphs import floor_dropout

v1 = tf.compat.v1
SIZE = 4  # Of the batch, and of every other axis.
TRACED, CHUNKED, FIXED = "was traced", "padded chunks of 4", "takes only the batch size"
WEIGHTS = np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32)


def examples(count):
    return np.random.default_rng(count).standard_normal((count, SIZE, SIZE), np.float32)


@pytest.fixture(autouse=True)
def loops_with_frames():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def write(folder, model, shape=(SIZE, SIZE, SIZE)):
    """The model in a training loop on two replicas, in a file that records no shapes."""

    def step(_):
        (x,) = tpu_ops.infeed_dequeue_tuple([tf.float32], [shape])
        return tf.reduce_sum(tf.identity(model(x), name="y"))

    with tf.Graph().as_default() as graph, v1.variable_scope("", use_resource=True):
        tpu.shard(lambda: training_loop.repeat(2, step, [0.0]), num_shards=2,
                  outputs_from_all_shards=False)  # fmt: skip
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())


def run(softpod, folder, x, *flags, status=0, y="y"):
    np.savez(folder / "x.npz", input_0=x)
    done = softpod("run", "graph.pb", f"--outputs=y={y}", "--feeds=x.npz", "--out=y.npz", *flags,
                   status=status)  # fmt: skip
    return None if status else np.load(folder / "y.npz")["y"], done.stderr


def count(x):
    return x.shape[0]


def recurrence(x):
    step = lambda i, h: (i + 1, tf.tanh(h @ WEIGHTS + x[:, i]))  # noqa: E731
    return tf.while_loop(lambda i, _: i < SIZE, step, (0, tf.zeros([count(x), SIZE])))[1][:, :3]


def rows(x):
    flat = tf.reshape(x, [-1, SIZE])
    picks = tf.argmax(x[:, 0], -1, tf.int32) + tf.range(count(x)) * SIZE
    return tf.transpose(tf.gather(flat, picks))


MODELS = {
    "merged": (lambda x: tf.reshape(x, [count(x) * SIZE, SIZE]) @ WEIGHTS, TRACED),
    "time_major": (lambda x: tf.reshape(tf.transpose(x, [1, 0, 2]), [SIZE * count(x), 2, 2]),
                   TRACED),
    "flat": (lambda x: tf.reshape(x, [count(x), -1]), TRACED),
    "ones": (lambda x: tf.ones([count(x), SIZE, 1]) * x[:, :1], TRACED),
    "token": (lambda x: tf.concat([tf.tile(WEIGHTS[None], [count(x), 1, 1]), x], 1), TRACED),
    "shape": (lambda x: tf.reshape(x, [tf.raw_ops.Shape(input=x)[0], -1]), TRACED),
    "slice": (lambda x: tf.slice(x, [0, 1, 0], [count(x), 2, SIZE])[: count(x), None, ..., 1],
              TRACED),
    "squeeze": (lambda x: tf.squeeze(x[:, :1]) if count(x) > 1 else x[:, 0], TRACED),
    "einsum": (lambda x: tf.einsum("...i,ij->j...", x, WEIGHTS) + WEIGHTS[:, None], TRACED),
    "product": (lambda x: tf.matmul(WEIGHTS, x[:, 0], transpose_b=True) + WEIGHTS[:, :1], TRACED),
    "stack": (lambda x: tf.stack([*tf.unstack(x, axis=2), tf.zeros([count(x), SIZE])]), TRACED),
    "where": (lambda x: v1.where(x > 0, x, tf.fill(x.shape, 2.0)), TRACED),
    "mean": (lambda x: tf.reduce_mean(tf.reshape(x, [count(x), -1]), 0), TRACED),
    "rows": (rows, CHUNKED),
    "recurrence": (recurrence, CHUNKED),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_another_batch_size_gives_what_a_graph_built_for_it_gives(softpod, tmp_path, name):
    model, method = MODELS[name]
    write(tmp_path, model)
    for batch in (1, 7):
        got, said = run(softpod, tmp_path, examples(batch))
        assert method in said
        want = model(tf.constant(examples(batch))).numpy()
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", ["merged", "flat", "ones", "token", "product"])
def test_a_batch_of_one_is_told_from_other_axes_of_size_one(softpod, tmp_path, name):
    model = MODELS[name][0]
    write(tmp_path, model, (1, SIZE, SIZE))
    want = model(tf.constant(examples(3))).numpy()
    np.testing.assert_allclose(run(softpod, tmp_path, examples(3))[0], want, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: tf.matmul(x[:, 0], x[:, 1], transpose_b=True),
        lambda x: tf.reduce_sum(x, 0) / count(x),
        lambda x: x[::-1],
        lambda x: x[:2],
        lambda x: tf.reshape(x, [2, -1]),
        lambda x: tf.nn.softmax(x, 0),
        lambda x: x + tf.transpose(x, [1, 0, 2]),
        lambda x: tf.linalg.band_part(x, 0, -1),  # No axis stands out afterwards.
    ],
)
def test_a_graph_that_may_mix_examples_keeps_its_batch_size(softpod, tmp_path, model):
    write(tmp_path, model)
    got, said = run(softpod, tmp_path, examples(SIZE))
    assert FIXED in said
    np.testing.assert_allclose(got, model(tf.constant(examples(SIZE))), atol=1e-5)
    run(softpod, tmp_path, examples(8), status=1)


def mask(x):
    return tf.cast(tf.random.uniform(x.shape) >= 0.25, x.dtype)


def in_bfloat16(x):
    return tf.cast(tf.nn.dropout(tf.cast(x, tf.bfloat16), 0.1), tf.float32)


@pytest.mark.parametrize(
    "drop",
    [
        floor_dropout,
        lambda x: x * (1 / (1 - tf.constant(0.25))) * mask(x),
        lambda x: x * mask(x) / 0.75,
        lambda x: x * (mask(x) / 0.75),
        lambda x: tf.nn.dropout(x, 0.3),
        lambda x: tf.nn.dropout(x, tf.constant(0.3), noise_shape=[SIZE, 1, 1]),
        lambda x: tf.nn.experimental.stateless_dropout(x, 0.3, [1, 2]),
        lambda x: tf.where(tf.random.stateless_uniform(x.shape, [1, 2]) < 0.8, x / 0.8,
                           tf.zeros_like(x)),
        in_bfloat16,
    ],
)  # fmt: skip
def test_dropout_is_warned_of_or_removed(softpod, tmp_path, drop):
    write(tmp_path, lambda x: drop(x * 0.5))
    x = np.round(examples(SIZE) * 8)
    assert "add --remove-dropout" in run(softpod, tmp_path, x)[1]
    got, said = run(softpod, tmp_path, x, "--remove-dropout")
    assert "warning" not in said
    np.testing.assert_array_equal(got, x * 0.5)


def test_a_mask_that_no_scaling_makes_up_for_stays(softpod, tmp_path):
    write(tmp_path, lambda x: x * 0.5 * mask(x))
    assert "no form of dropout" in run(softpod, tmp_path, examples(SIZE), "--remove-dropout")[1]


def test_statistics_that_are_spelt_out_give_way_to_their_averages(softpod, tmp_path):
    def normalise(x):
        statistics = tf.nn.moments(x, [0, 1])
        for name, value, first in zip(("mean", "variance"), statistics, (1, 4), strict=True):
            average = v1.get_variable(
                f"moving_{name}", [SIZE], initializer=v1.constant_initializer(first)
            )
            average.assign_sub((average - value) * 0.1)
        return tf.nn.batch_normalization(x, *statistics, None, None, 0.0)

    write(tmp_path, normalise)
    x = examples(3)
    assert "add --moving-averages" in run(softpod, tmp_path, x)[1]
    got, said = run(softpod, tmp_path, x, "--moving-averages", "--init=init", "--fetch=y")
    assert "warning" not in said
    np.testing.assert_allclose(got, (x - 1) / 2, atol=1e-6)


def test_a_sum_across_replicas_counts_this_one_for_all(softpod, tmp_path):
    write(tmp_path, tpu_ops.cross_replica_sum)
    got, said = run(softpod, tmp_path, examples(3))
    assert "sums across replicas" in said
    np.testing.assert_array_equal(got, 2 * examples(3))


@pytest.mark.parametrize("shape", [(4, 2, 2, SIZE), (16 * SIZE,)])
def test_images_that_cross_the_infeed_transposed_are_given_plainly(softpod, tmp_path, shape):
    def model(x):
        images = tf.transpose(tf.reshape(x, [4, 2, 2, SIZE]), [3, 0, 1, 2])
        return tf.reduce_max(images, [1, 2])

    write(tmp_path, model, shape)
    images = examples(3).reshape(3, 4, 2, 2)
    np.testing.assert_array_equal(run(softpod, tmp_path, images)[0], images.max((1, 2)))


@pytest.mark.parametrize("depth", [1, 2])
def test_what_a_loop_keeps_for_its_gradient_is_dropped(softpod, tmp_path, depth):
    def twice(step):
        return lambda x: tf.while_loop(
            lambda i, _: i < 2, lambda i, h: (i + 1, step(h)), (0, x), maximum_iterations=2
        )[1]

    def model(x):
        step = twice(lambda h: tf.nn.dropout(tf.tanh(h), 0.5))
        y = (step if depth == 1 else twice(step))(x)
        tf.gradients(y, x)
        return y

    v1.enable_control_flow_v2()
    write(tmp_path, model)
    want = x = examples(SIZE)
    for _ in range(2**depth):
        want = np.tanh(want)
    assert "add --remove-dropout" in run(softpod, tmp_path, x, y="while/body/y")[1]
    got, said = run(softpod, tmp_path, x, "--remove-dropout", y="while/body/y")
    assert "random numbers" not in said
    np.testing.assert_allclose(got, want, atol=1e-6)


def parse_each(records, specs):
    return records.map(lambda record: tf.io.parse_single_example(record, specs)).batch(2)


@pytest.mark.parametrize(
    ("parse", "key"),
    [
        (parse_each, "b"),
        (lambda r, specs: r.batch(2).map(lambda batch: v1.io.parse_example(batch, specs)), "b"),
        (lambda r, specs: r.batch(2).apply(tf.data.experimental.parse_example_dataset(specs)), "b"),
        (lambda r, specs: tf.data.Dataset.range(2).interleave(lambda _: parse_each(r, specs)), "b"),
        (lambda r, specs: parse_each(r, specs).map(lambda f: (f["b"], f["a"])).prefetch(1), "a"),
        (lambda r, specs: parse_each(r, specs).map(lambda f: (f["a"], f["b"] * 2)), "input_1"),
    ],
)
def test_an_input_is_named_by_its_feature_unless_that_was_changed(softpod, tmp_path, parse, key):
    with tf.Graph().as_default() as graph:
        specs = {name: tf.io.FixedLenFeature([], tf.float32) for name in "ab"}
        iterator = v1.data.make_initializable_iterator(parse(tf.data.TFRecordDataset("f"), specs))
        tpu_ops.infeed_enqueue_tuple(tf.nest.flatten(iterator.get_next()), [[2], [2]])
        tf.negative(tpu_ops.infeed_dequeue_tuple([tf.float32] * 2, [[2], [2]])[1], name="y")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert "-3" in softpod("run", "graph.pb", "--outputs=y", f"--feed={key}=[3]").stdout
