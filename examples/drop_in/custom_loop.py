"""Trains an MLP on Fashion-MNIST with a custom loop on a TPU, one step to each call.

With the default flags, expect an accuracy of at least 0.83.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import keras

BATCH = 256


def read(folder: Path, name: str, header: int) -> Any:
    content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)


def distribute(split: str, training: bool) -> Any:
    def make_dataset(context: Any) -> Any:
        images = read(flags.data, f"{split}-images-idx3", 16).reshape(-1, 784)
        labels = read(flags.data, f"{split}-labels-idx1", 8).astype(np.int32)
        dataset = tf.data.Dataset.from_tensor_slices((images, labels))
        dataset = dataset.shard(context.num_input_pipelines, context.input_pipeline_id)
        if training:
            dataset = dataset.shuffle(10_000).repeat()
        return dataset.batch(context.get_per_replica_batch_size(BATCH), drop_remainder=training)

    return strategy.distribute_datasets_from_function(make_dataset)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tpu", default="local", help="the TPU's name or address")
parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=234, help="in each epoch")
flags = parser.parse_args()

resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=flags.tpu)
tf.config.experimental_connect_to_cluster(resolver)
tf.tpu.experimental.initialize_tpu_system(resolver)
strategy = tf.distribute.TPUStrategy(resolver)

keras.utils.set_random_seed(1)
with strategy.scope():
    model = keras.Sequential(
        [
            keras.Input((784,)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(10),
        ]
    )
    optimizer = keras.optimizers.Adam(0.002)
    accuracy = keras.metrics.SparseCategoricalAccuracy()


def train_replica(images: Any, labels: Any) -> Any:
    with tf.GradientTape() as tape:
        logits = model(tf.cast(images, tf.float32), training=True)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        loss = tf.nn.compute_average_loss(losses)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return loss


def test_replica(images: Any, labels: Any) -> None:
    accuracy.update_state(labels, model(tf.cast(images, tf.float32)))


@tf.function
def train_step(iterator: Any) -> Any:
    return strategy.reduce("SUM", strategy.run(train_replica, next(iterator)), axis=None)


@tf.function
def test(dataset: Any) -> None:
    for batch in dataset:
        strategy.run(test_replica, batch)


batches = iter(distribute("train", training=True))
for epoch in range(1, flags.epochs + 1):
    loss = np.mean([train_step(batches) for _ in range(flags.steps)])
    print(f"epoch {epoch}: loss {loss:.4f}")
test(distribute("t10k", training=False))
print(f"accuracy {float(accuracy.result()):.4f}")
