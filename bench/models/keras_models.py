"""Each model's layers, optimiser and data, and the training step that both sides trace."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

# Inputs and labels, each [batches, examples, ...]. Steps take the batches in turn.
Batches = tuple[npt.NDArray[np.generic], npt.NDArray[np.generic]]

Ids = npt.NDArray[np.int32]

CLASSES = 10
IMAGE = (96, 96, 3)
WORDS, LENGTH = 10_000, 64
TABLE_ROWS = (1_000_000, 200_000, 50_000, 10_000, 1_000, 100)


@dataclass(frozen=True)
class Recipe:
    network: Callable[[], keras.Model]
    optimizer: Callable[[], keras.optimizers.legacy.Optimizer]
    data: Callable[[np.random.Generator], Batches]


def mobilenet() -> keras.Model:
    return keras.applications.MobileNetV2(
        IMAGE, weights=None, classes=CLASSES, classifier_activation=None
    )


def pictures(rng: np.random.Generator) -> Batches:
    images = rng.standard_normal((4, 32, *IMAGE), np.float32)
    return images, rng.integers(CLASSES, size=images.shape[:2], dtype=np.int32)


def lstm() -> keras.Model:
    words = keras.Input([LENGTH], dtype=tf.int32)
    state = layers.LSTM(256)(layers.Embedding(WORDS, 128)(words))
    return keras.Model(words, layers.Dense(CLASSES)(state))


def skewed_ids(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> Ids:
    """Zipf's law, with the popular ids spread over the table."""
    ranks = (count ** rng.random(shape)).astype(np.int64) - 1
    return np.asarray(rng.permutation(count)[ranks], np.int32)


def sentences(rng: np.random.Generator) -> Batches:
    words = skewed_ids(rng, WORDS, (32, 64, LENGTH))
    return words, words[..., -1] % CLASSES


def recommender() -> keras.Model:
    ids = keras.Input([len(TABLE_ROWS)], dtype=tf.int32)
    x = layers.Concatenate()(
        [layers.Embedding(rows, 32)(ids[:, i]) for i, rows in enumerate(TABLE_ROWS)]
    )
    for width in (256, 128):
        x = layers.Dense(width, "relu")(x)
    return keras.Model(ids, layers.Dense(2)(x))


def clicks(rng: np.random.Generator) -> Batches:
    ids = np.stack([skewed_ids(rng, rows, (128, 2048)) for rows in TABLE_ROWS], -1)
    return ids, ids[..., 0] % 2


# The legacy optimisers are TensorFlow's fastest: each update is one fused op, and a sparse one
# touches only its rows. An untrained MobileNet's gradients are so large that a usual rate would
# make its losses chaotic, and useless as a check.
optimizers = keras.optimizers.legacy
RECIPES = {
    "mobilenet": Recipe(mobilenet, lambda: optimizers.SGD(1e-7, momentum=0.9), pictures),
    "lstm": Recipe(lstm, lambda: optimizers.Adam(1e-3), sentences),
    "recommender-sgd": Recipe(recommender, lambda: optimizers.SGD(0.5), clicks),
    "recommender-adagrad": Recipe(recommender, lambda: optimizers.Adagrad(0.1), clicks),
}


class Trainer:
    """A model and its optimiser, which start from the same values in every process."""

    def __init__(self, recipe: Recipe) -> None:
        keras.utils.set_random_seed(7)
        self.model, self.optimizer = recipe.network(), recipe.optimizer()
        self.optimizer._create_all_weights(self.model.trainable_variables)

    @property
    def variables(self) -> list[tf.Variable]:
        settings = self.optimizer._hyper.values()
        return [*self.model.weights, *self.optimizer.variables(), *settings]

    def step(self, inputs: tf.Tensor, labels: tf.Tensor, shares: int = 1) -> tf.Tensor:
        """Returns each example's loss. Each share is normalised alone, as on a replica."""
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        with tf.GradientTape() as tape:
            logits = tf.concat([self.model(x, training=True) for x in tf.split(inputs, shares)], 0)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = tf.reduce_mean(losses) / replicas
        self.optimizer.minimize(loss, self.model.trainable_variables, tape=tape)
        return losses
