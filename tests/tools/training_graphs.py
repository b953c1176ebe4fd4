"""Training graphs as TPUEstimator and TPUStrategy leave them, and inference graphs to match.

    python training_graphs.py bert|resnet|strategy FOLDER

The last two wrote tests/data/training.

Each model is a function from features to named results and a loss. `write_estimator` builds it
for training on a TPU, and `predict` builds it afresh, with no TPU, for the batch that it is given.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.tpu import tpu, tpu_feed, tpu_optimizer, training_loop
from tensorflow.python.tpu.ops import tpu_ops

v1 = tf.compat.v1
REPLICAS = 8
# One replica's batch is as large as the sequence and the number of heads, so no size gives it away.
BATCH = LENGTH = HEADS = 4
HIDDEN, VOCABULARY, CLASSES, MASKED = 16, 24, 3, 2


def weight(name, *shape, mean=0.0):
    return v1.get_variable(name, shape, initializer=v1.random_normal_initializer(mean, 0.3))


def dense(x, name, width):
    with v1.variable_scope(name):
        kernel = tf.cast(weight("kernel", x.shape[-1], width), x.dtype)
        return tf.nn.bias_add(tf.matmul(x, kernel), tf.cast(weight("bias", width), x.dtype))


def floor_dropout(x, keep=0.9):
    """As TensorFlow 1.12 spelt it, which is what the published BERT graphs hold."""
    with tf.name_scope("dropout"):
        return x / keep * tf.floor(keep + tf.random.uniform(x.shape.as_list()))


def layer_norm(x, name):
    with v1.variable_scope(name):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        beta, gamma = weight("beta", HIDDEN), weight("gamma", HIDDEN, mean=1.0)
        return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)


def embed(ids, name, rows):
    one_hot = tf.one_hot(tf.reshape(ids, [-1]), rows)
    return tf.reshape(tf.matmul(one_hot, weight(name, rows, HIDDEN)), [*ids.shape, HIDDEN])


def attend(x, mask, drop):
    batch, size = mask.shape[0], HIDDEN // HEADS
    query, key, value = (
        tf.transpose(tf.reshape(dense(x, name, HIDDEN), [batch, LENGTH, HEADS, size]), [0, 2, 1, 3])
        for name in ("query", "key", "value")
    )
    scores = tf.matmul(query, key, transpose_b=True) * size**-0.5
    scores += (1.0 - tf.expand_dims(mask, [1])) * -10000.0
    context = tf.transpose(tf.matmul(drop(tf.nn.softmax(scores)), value), [0, 2, 1, 3])
    return tf.reshape(context, [batch * LENGTH, HIDDEN])


def encode(features, drop):
    ids = features["input_ids"]
    batch = ids.shape[0]
    with v1.variable_scope("embeddings"):
        x = embed(ids, "word_embeddings", VOCABULARY)
        x += embed(features["segment_ids"], "token_type_embeddings", 2)
        positions = tf.slice(weight("position_embeddings", 8, HIDDEN), [0, 0], [LENGTH, -1])
        x = drop(layer_norm(x + tf.reshape(positions, [1, LENGTH, HIDDEN]), "LayerNorm"))
    visible = tf.cast(tf.reshape(features["input_mask"], [batch, 1, LENGTH]), tf.float32)
    mask = tf.ones([batch, LENGTH, 1]) * visible
    x = tf.reshape(x, [-1, HIDDEN])
    for layer in range(2):
        with v1.variable_scope(f"encoder/layer_{layer}"):
            x = layer_norm(x + drop(dense(attend(x, mask, drop), "mix", HIDDEN)), "mix/LayerNorm")
            wide = tf.nn.gelu(dense(x, "intermediate", 2 * HIDDEN), approximate=True)
            x = layer_norm(x + drop(dense(wide, "output", HIDDEN)), "output/LayerNorm")
    return tf.reshape(x, [batch, LENGTH, HIDDEN])


def bert(features, training):
    drop = floor_dropout if training else lambda x: x
    with v1.variable_scope("bert"):
        sequence = encode(features, drop)
        with v1.variable_scope("pooler"):
            pooled = tf.tanh(dense(tf.squeeze(sequence[:, 0:1, :], axis=1), "dense", HIDDEN))
    with v1.variable_scope("cls"):
        starts = tf.reshape(tf.range(0, sequence.shape[0]) * LENGTH, [-1, 1])
        rows = tf.reshape(features["masked_positions"] + starts, [-1])
        words = dense(tf.gather(tf.reshape(sequence, [-1, HIDDEN]), rows), "words", VOCABULARY)
    kernel, bias = weight("output_weights", CLASSES, HIDDEN), weight("output_bias", CLASSES)
    with v1.variable_scope("loss"):
        logits = tf.nn.bias_add(tf.matmul(drop(pooled), kernel, transpose_b=True), bias)
        probabilities = tf.nn.softmax(logits)
        truth = tf.one_hot(features["label_ids"], CLASSES)
        loss = tf.reduce_mean(-tf.reduce_sum(truth * tf.nn.log_softmax(logits), axis=-1))
    return {
        "logits": logits,
        "probabilities": probabilities,
        "pooled": pooled,
        "words": words,
    }, loss


def bert_examples(count, seed=0):
    random = np.random.default_rng(seed)
    ids = random.integers(0, VOCABULARY, (count, LENGTH), np.int32)
    return {
        "input_ids": ids,
        "input_mask": np.int32(np.arange(LENGTH) < random.integers(2, LENGTH + 1, (count, 1))),
        "label_ids": ids[:, 0] % CLASSES,
        "masked_positions": random.integers(0, LENGTH, (count, MASKED), np.int32),
        "segment_ids": random.integers(0, 2, (count, LENGTH), np.int32),
    }


def batch_norm(x, training):
    width = x.shape[-1]
    gamma, beta = weight("gamma", width, mean=1.0), weight("beta", width)
    averages = [
        v1.get_variable(name, [width], initializer=v1.random_uniform_initializer(0.5, 1.5),
                        trainable=False)
        for name in ("moving_mean", "moving_variance")
    ]  # fmt: skip
    if not training:
        return v1.nn.fused_batch_norm(x, gamma, beta, *averages, is_training=False)[0]
    y, *statistics = v1.nn.fused_batch_norm(x, gamma, beta)
    for average, value in zip(averages, statistics, strict=True):
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, average.assign_sub((average - value) * 0.1))
    return y


def convolve(x, name, training, width=4):
    with v1.variable_scope(name):
        kernel = tf.cast(weight("kernel", 3, 3, x.shape[-1], width), tf.bfloat16)
        return batch_norm(tf.nn.conv2d(x, kernel, 1, "SAME"), training)


def resnet(features, training):
    x = tf.nn.relu(convolve(tf.cast(features["images"], tf.bfloat16), "stem", training))
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 2, 2, "VALID")
    x = tf.nn.relu(x + convolve(tf.nn.relu(convolve(x, "first", training)), "second", training))
    pooled = tf.reshape(tf.reduce_mean(x, [1, 2], keepdims=True), [x.shape[0], -1])
    logits = tf.cast(dense(pooled, "dense", CLASSES), tf.float32, name="logits")
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(features["labels"], logits)
    return {"logits": logits}, tf.reduce_mean(losses)


def resnet_examples(count, seed=0):
    random = np.random.default_rng(seed)
    return {
        "images": random.standard_normal((count, 6, 6, 3), np.float32),
        "labels": random.integers(0, CLASSES, count, np.int32),
    }


def parsed(examples):
    """The examples, by way of tf.Examples."""
    records = [tf.train.Example() for _ in next(iter(examples.values()))]
    specs = {}
    for key, rows in examples.items():
        is_real = rows.dtype.kind == "f"
        specs[key] = tf.io.FixedLenFeature(rows.shape[1:], tf.float32 if is_real else tf.int64)
        for record, row in zip(records, rows, strict=True):
            feature = record.features.feature[key]
            (feature.float_list if is_real else feature.int64_list).value.extend(row.ravel())

    def parse(record):
        features = tf.io.parse_single_example(record, specs)
        return {key: tf.cast(value, examples[key].dtype) for key, value in features.items()}

    texts = [record.SerializeToString(deterministic=True) for record in records]
    return tf.data.Dataset.from_tensor_slices(texts).map(parse)


def enqueue_loop(queue, examples, iterations):
    dataset = parsed(examples).repeat()
    iterator = v1.data.make_initializable_iterator(dataset.batch(BATCH, drop_remainder=True))

    def enqueue(i):
        shards = []
        for _ in range(REPLICAS):
            with tf.control_dependencies(shards[-1] if shards else []):
                shards.append(tf.nest.flatten(iterator.get_next()))
        with tf.control_dependencies(queue.generate_enqueue_ops(shards, lambda shard: shard)):
            return i + 1

    count = tf.identity(iterations)
    return v1.while_loop(lambda i: i < count, enqueue, [0], parallel_iterations=1)


def build_estimator(model, examples):
    """Returns the names of the model's results, and a session's initialiser."""
    global_step = v1.train.get_or_create_global_step()
    # A hook sets it before each loop; no checkpoint holds it.
    iterations = v1.get_variable(
        "iterations_per_loop", [], tf.int32, v1.zeros_initializer(), trainable=False,
        collections=["tpu_estimator_iterations_per_loop", v1.GraphKeys.LOCAL_VARIABLES],
    )  # fmt: skip
    queue = tpu_feed.InfeedQueue(number_of_tuple_elements=len(examples))
    with tf.name_scope("input_pipeline_task0"):
        v1.add_to_collection("_tpu_enqueue_ops", enqueue_loop(queue, examples, iterations))
    names = {}

    def step(_):
        features = dict(zip(sorted(examples), queue.generate_dequeue_op(), strict=True))
        results, loss = model(features, True)
        names.update({key: tensor.name for key, tensor in {**features, **results}.items()})
        optimizer = tpu_optimizer.CrossShardOptimizer(v1.train.AdamOptimizer(0.01))
        with tf.control_dependencies(v1.get_collection(v1.GraphKeys.UPDATE_OPS)):
            train = optimizer.minimize(loss, global_step)
        with tf.control_dependencies([train]):
            report = tpu_ops.outfeed_enqueue_tuple([tf.reshape(loss, [1])])
        with tf.control_dependencies([report]):
            return tf.identity(loss)

    (loss,) = tpu.shard(
        lambda: training_loop.repeat(iterations, step, [1e7]),
        num_shards=REPLICAS,
        outputs_from_all_shards=False,
    )
    reports = [
        tpu_ops.outfeed_dequeue_tuple([tf.float32], [[1]], device_ordinal=core)[0]
        for core in range(REPLICAS)
    ]
    tf.reduce_mean(tf.concat(reports, 0), name="host_call")
    with tf.control_dependencies([tf.identity(loss, name="last_loss")]):
        checks = [
            tf.debugging.check_numerics(v.read_value(), "NaN") for v in v1.trainable_variables()
        ]
    v1.add_to_collection("_tpu_train_op", tf.group(*checks))
    return names


def write_estimator(model, examples, folder):
    """Writes model.ckpt-0 with its .meta, and returns the names of the features and results."""
    prefix = str(Path(folder) / "model.ckpt-0")
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, v1.variable_scope("", use_resource=True):
            v1.set_random_seed(1)
            names = build_estimator(model, examples)
            v1.train.Saver(sharded=True).export_meta_graph(prefix + ".meta")
            specs = [(v.op.name, v.shape, v.dtype) for v in graph.get_collection("variables")]
    finally:
        v1.enable_control_flow_v2()
    # No stock session takes a graph with a cluster, so the values are drawn here.
    random = np.random.default_rng(1)
    values = [tf.constant(first_value(random, name, shape), dtype) for name, shape, dtype in specs]
    keys = [name for name, _, _ in specs]
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=keys, shape_and_slices=[""] * len(keys),
                      tensors=values)  # fmt: skip
    return names


def first_value(random, name, shape):
    leaf = name.rsplit("/", 1)[-1]
    if leaf.startswith("Adam") or leaf == "global_step":
        return np.zeros(shape, np.int64)
    if leaf.endswith("_power"):
        return 0.9 if leaf == "beta1_power" else 0.999
    if leaf in ("gamma", "moving_variance"):
        return random.uniform(0.5, 1.5, shape)
    return random.normal(0, 0.3, shape)


def predict(model, examples, checkpoint):
    with tf.Graph().as_default(), v1.Session() as session:
        results, _ = model({key: tf.constant(value) for key, value in examples.items()}, False)
        if v1.global_variables():
            v1.train.Saver().restore(session, str(checkpoint))
        return session.run(results)


def write_strategy(folder):
    """A SavedModel whose only function trains for two steps on eight cores, under the drop-in."""
    import tf_keras

    import softpod

    softpod.install()
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")
    tf.tpu.experimental.initialize_tpu_system(resolver)
    strategy = tf.distribute.TPUStrategy(resolver)
    saved = tf.Module()
    with strategy.scope():
        layers = tf_keras.layers
        model = tf_keras.Sequential([
            layers.Conv2D(4, 3, input_shape=(6, 6, 3)),
            layers.BatchNormalization(moving_mean_initializer="random_normal"),
            layers.Reshape((64,)),
            layers.Dropout(0.5),
            layers.Dense(CLASSES),
        ])  # fmt: skip
        saved.weights = model.weights

    def step(images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images, True))
            loss = tf.nn.compute_average_loss(losses)
        gradients = tape.gradient(loss, model.trainable_weights)
        total = tf.distribute.get_replica_context().all_reduce("sum", gradients)
        for variable, gradient in zip(model.trainable_weights, total, strict=True):
            variable.assign_sub(0.01 * gradient)
        return loss

    @tf.function(
        input_signature=[tf.TensorSpec([BATCH, 6, 6, 3]), tf.TensorSpec([BATCH], tf.int32)]
    )
    def train(images, labels):
        loss = 0.0
        for _ in tf.range(2):
            loss = strategy.reduce("sum", strategy.run(step, (images, labels)), None)
        return {"loss": loss}

    saved.train = train
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(saved, str(Path(folder) / "model"), {"train": train}, options)
    images = resnet_examples(5)["images"]
    np.savez(Path(folder) / "expected.npz", images=images, logits=model(images, False).numpy())


if __name__ == "__main__":
    kind, destination = sys.argv[1:]
    if kind == "strategy":
        write_strategy(destination)
    else:
        build, draw = {"bert": (bert, bert_examples), "resnet": (resnet, resnet_examples)}[kind]
        print(write_estimator(build, draw(REPLICAS * BATCH), destination))
