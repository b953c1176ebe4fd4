"""Trains a CNN on Fashion-MNIST with Model.fit on a TPU, 25 steps to each execution.

With the default flags, expect an accuracy of at least 0.85.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import keras

BATCH = 200


def read(folder: Path, name: str, header: int) -> Any:
    content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)


def load(folder: Path, split: str) -> Any:
    images = read(folder, f"{split}-images-idx3", 16).reshape(-1, 28, 28, 1)
    labels = read(folder, f"{split}-labels-idx1", 8).astype(np.int32)
    return tf.data.Dataset.from_tensor_slices((images, labels))


def scale(images: Any, labels: Any) -> tuple[Any, Any]:
    return tf.cast(images, tf.float32) / 255, labels


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tpu", default="local", help="the TPU's name or address")
parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=300, help="in each epoch; a multiple of 25")
flags = parser.parse_args()

resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=flags.tpu)
tf.config.experimental_connect_to_cluster(resolver)
tf.tpu.experimental.initialize_tpu_system(resolver)
print("TPU cores:", len(tf.config.list_logical_devices("TPU")))
strategy = tf.distribute.TPUStrategy(resolver)

keras.utils.set_random_seed(1)
with strategy.scope():
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.1),
            keras.layers.Dense(10),
        ]
    )
    model.compile(
        optimizer=keras.optimizers.Adam(0.005),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["sparse_categorical_accuracy"],
        steps_per_execution=25,
    )

train = load(flags.data, "train").shuffle(10_000).repeat().batch(BATCH, drop_remainder=True)
test = load(flags.data, "t10k").batch(BATCH, drop_remainder=True)
history = model.fit(
    train.map(scale),
    epochs=flags.epochs,
    steps_per_epoch=flags.steps,
    validation_data=test.map(scale),
    verbose=2,
)
print(f"accuracy {history.history['val_sparse_categorical_accuracy'][-1]:.4f}")
