"""Rebuild the `architectures` cases, tiny versions of well-known networks.

Usage: python architectures.py [NAME...]. It needs TensorFlow and tf-keras.
"""

import sys

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers
from training_case import BATCH, STEPS, export
from writer import Arrays

EXAMPLES = STEPS * BATCH
IMAGE, CLASSES = (16, 16, 3), 5
WORDS, LENGTH = 20, 9


def norm(x: tf.Tensor, activation: str | None) -> tf.Tensor:
    return layers.Activation(activation)(layers.BatchNormalization(momentum=0.9)(x))


def conv(x: tf.Tensor, filters: int, size: int, strides: int = 1) -> tf.Tensor:
    return layers.Conv2D(filters, size, strides, "same", use_bias=False)(x)


def classifier(images: tf.Tensor, features: tf.Tensor) -> keras.Model:
    return keras.Model(images, layers.Dense(CLASSES)(layers.GlobalAveragePooling2D()(features)))


def mbconv(x: tf.Tensor, filters: int, expansion: int, size: int, strides: int) -> tf.Tensor:
    wide = x.shape[-1] * expansion
    y = norm(conv(x, wide, 1), "swish") if expansion > 1 else x
    y = norm(layers.DepthwiseConv2D(size, strides, "same", use_bias=False)(y), "swish")
    squeezed = layers.GlobalAveragePooling2D(keepdims=True)(y)
    squeezed = layers.Conv2D(3, 1, activation="swish")(squeezed)
    y = layers.Multiply()([y, layers.Conv2D(wide, 1, activation="sigmoid")(squeezed)])
    y = norm(conv(y, filters, 1), None)
    return x + y if x.shape[1:] == y.shape[1:] else y


def efficientnet() -> keras.Model:
    """An EfficientNet: MBConv blocks with depthwise convolutions, squeeze-excite and swish."""
    images = keras.Input(IMAGE)
    x = norm(conv(images, 6, 3, strides=2), "swish")
    x = mbconv(x, 6, expansion=1, size=3, strides=1)
    return classifier(images, mbconv(x, 8, expansion=3, size=5, strides=2))


def dense_layer(x: tf.Tensor, growth: int = 4) -> tf.Tensor:
    bottleneck = conv(norm(x, "relu"), 2 * growth, 1)
    return layers.Concatenate()([x, conv(norm(bottleneck, "relu"), growth, 3)])


def densenet() -> keras.Model:
    """A DenseNet: each layer sees all the earlier ones, and a transition halves the image."""
    images = keras.Input(IMAGE)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(conv(images, 6, 5)))
    x = dense_layer(dense_layer(x))
    x = layers.AveragePooling2D()(conv(norm(x, "relu"), 7, 1))
    return classifier(images, norm(dense_layer(x), "relu"))


def gru_tagger() -> keras.Model:
    """A bidirectional GRU tags the words of padded sentences, one of them empty."""
    words = keras.Input([LENGTH], dtype=tf.int32)
    x = layers.Embedding(WORDS, 6, "random_normal", mask_zero=True)(words) * 10
    mask = tf.not_equal(words, 0)
    x = layers.Bidirectional(layers.GRU(7, return_sequences=True))(x, mask=mask)
    return keras.Model(words, layers.TimeDistributed(layers.Dense(CLASSES))(x))


def unet() -> keras.Model:
    """A U-Net labels pixels; transposed convolutions of even and odd size undo its pooling."""
    images = keras.Input(IMAGE)
    x, skips = images, []
    for filters in (4, 6):
        skips.append(layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
        x = layers.MaxPooling2D()(skips[-1])
    x = layers.Conv2D(8, 3, padding="same", dilation_rate=2, activation="relu")(x)
    for filters, size in ((6, 2), (4, 3)):
        x = layers.Conv2DTranspose(filters, size, 2, "same")(x)
        x = layers.Concatenate()([x, skips.pop()])
        x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
    return keras.Model(images, layers.Conv2D(CLASSES, 1)(x))


def vit() -> keras.Model:
    """A Vision Transformer: extracted patches, a class token, learned positions and two blocks."""
    width, patch = 12, [1, 4, 4, 1]
    images = keras.Input(IMAGE)
    patches = tf.image.extract_patches(images, patch, patch, [1, 1, 1, 1], "VALID")
    x = layers.Dense(width)(layers.Reshape((16, -1))(patches))
    zeros = tf.zeros_like(x[:, :1, 0], tf.int32)
    x = tf.concat([layers.Embedding(1, width)(zeros), x], 1)
    x += layers.Embedding(17, width)(zeros + tf.range(17))
    for _ in range(2):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(3, 4, use_bias=False)(y, y)
        x += layers.Dense(width)(layers.Dense(2 * width, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(images, layers.Dense(CLASSES)(layers.LayerNormalization()(x[:, 0])))


def pictures(*label_shape: int) -> Arrays:
    rng = np.random.default_rng(1)
    return {
        "inputs": rng.standard_normal((EXAMPLES, *IMAGE), np.float32),
        "labels": rng.integers(CLASSES, size=(EXAMPLES, *label_shape), dtype=np.int32),
    }


def sentences() -> Arrays:
    rng = np.random.default_rng(2)
    words = rng.integers(1, WORDS, (EXAMPLES, LENGTH), np.int32)
    lengths = rng.integers(1, LENGTH + 1, (EXAMPLES, 1))
    lengths[5] = 0
    words[np.arange(LENGTH) >= lengths] = 0
    return {"inputs": words, "labels": words % CLASSES}


FEEDS = {
    efficientnet: pictures(),
    densenet: pictures(),
    gru_tagger: sentences(),
    unet: pictures(*IMAGE[:2]),
    vit: pictures(),
}

if __name__ == "__main__":
    for network, feeds in FEEDS.items():
        if network.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            export(f"architectures/{network.__name__}", str(network.__doc__), network, feeds)
