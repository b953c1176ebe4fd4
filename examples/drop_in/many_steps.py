"""Trains an MLP on Fashion-MNIST on a TPU, 50 steps to each call, with a checkpoint after each.

Run it again with more --steps, and it resumes. With the default flags, expect an accuracy of at
least 0.83.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

BATCH = 256
STEPS_PER_CALL = 50


def read(folder: Path, name: str, header: int) -> Any:
    content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)


def load(folder: Path, split: str) -> tuple[Any, Any]:
    images = read(folder, f"{split}-images-idx3", 16).reshape(-1, 784)
    return images, read(folder, f"{split}-labels-idx1", 8).astype(np.int32)


def classify(images: Any) -> Any:
    hidden = tf.nn.relu(tf.cast(images, tf.float32) / 255 @ weights[0] + weights[1])
    return hidden @ weights[2] + weights[3]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoints", help="a folder")
parser.add_argument("--tpu", default="local", help="the TPU's name or address")
parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
parser.add_argument("--steps", type=int, default=1000, help="in all, earlier runs included")
flags = parser.parse_args()

resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=flags.tpu)
tf.config.experimental_connect_to_cluster(resolver)
tf.tpu.experimental.initialize_tpu_system(resolver)
strategy = tf.distribute.TPUStrategy(resolver)

tf.random.set_seed(1)
with strategy.scope():
    shapes = [(784, 128), (128,), (128, 10), (10,)]
    weights = [tf.Variable(tf.random.normal(shape, stddev=0.05)) for shape in shapes]
    velocities = [tf.Variable(tf.zeros(shape)) for shape in shapes]
    step = tf.Variable(0, dtype=tf.int64, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

checkpoint = tf.train.Checkpoint(weights=weights, velocities=velocities, step=step)
manager = tf.train.CheckpointManager(checkpoint, flags.checkpoints, max_to_keep=2)
if manager.restore_or_initialize():
    print(f"resuming at step {step.numpy()}")


def train_replica(images: Any, labels: Any) -> Any:
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, classify(images))
        loss = tf.nn.compute_average_loss(losses)
    gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
    for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
        velocity.assign(0.9 * velocity + gradient)
        weight.assign_sub(0.05 * velocity)
    step.assign_add(1)
    return loss


@tf.function
def train(iterator: Any, steps: Any) -> Any:
    total = 0.0
    for _ in tf.range(steps):
        total += strategy.reduce("SUM", strategy.run(train_replica, next(iterator)), axis=None)
    return total / tf.cast(steps, tf.float32)


dataset = tf.data.Dataset.from_tensor_slices(load(flags.data, "train"))
dataset = dataset.shuffle(10_000, seed=step.numpy()).repeat().batch(BATCH, drop_remainder=True)
batches = iter(strategy.experimental_distribute_dataset(dataset))
while (left := flags.steps - step.numpy()) > 0:
    loss = train(batches, tf.constant(min(left, STEPS_PER_CALL), tf.int32))
    print(f"step {step.numpy()}: loss {loss:.4f}")
    manager.save(step.numpy())

images, labels = load(flags.data, "t10k")
print(f"accuracy {np.mean(np.argmax(classify(images), axis=1) == labels):.4f}")
