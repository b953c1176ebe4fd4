"""Has TensorFlow write serving_text: a model that prepares text, and its own answers.

Run it with TensorFlow 2.19 and tf-keras: python tests/data/make_serving_text.py
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

TEXTS = ["The cat, the [hat]!", "", "abab aab", "über  a-b\n", "cat"]
REPLACEMENTS = {
    "first_choice": ("a|ab", "<\\0>"),
    "greedy": ("a.*b", "_"),
    "lazy": ("a.*?b", "_"),
    "empty": ("a*", "-"),
    "empty_round": ("(|a)*", "-"),
    "ends": ("^.|\\s+$", "\\\\"),
}


def text_model() -> Any:
    model = tf.Module()
    model.ids = tf_keras.layers.TextVectorization()
    model.weights = tf_keras.layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    for layer in (model.ids, model.weights):
        layer.adapt(TEXTS[:3])
    cross = tf_keras.layers.HashedCrossing(1000)

    def prepare(text: Any) -> dict[str, Any]:
        words, lengths = tf.strings.split(text), tf.cast(tf.strings.length(text), tf.int64)
        short = tf.strings.ngrams(words, 3, "+", preserve_short_sequences=True)
        return {name: tf.strings.regex_replace(text, *r) for name, r in REPLACEMENTS.items()} | {
            "once": tf.strings.regex_replace(text, tf.constant("a"), "A", replace_global=False),
            "ids": model.ids(text),
            "tf_idf": model.weights(text),
            "padded": tf.strings.ngrams(words, [2, 3], pad_values=("<", ">")).to_tensor(),
            "short": tf.strings.reduce_join(short, axis=1, separator="|"),
            "counts": tf.math.bincount(tf.strings.length(words), maxlength=5, axis=-1),
            "crossed": cross((text, lengths)),
            "pairs": tf.sparse.to_dense(
                tf.sparse.cross([words.to_sparse(), lengths[:, None], short.to_sparse()])
            ),
            "hashed": tf.sparse.to_dense(tf.sparse.cross_hashed([words.to_sparse()] * 2)),
        }

    model.prepare = tf.function(prepare, input_signature=[tf.TensorSpec([None], tf.string)])
    return model


def as_json(tensor: Any) -> Any:
    array = tensor.numpy()
    return (np.frompyfunc(bytes.decode, 1, 1)(array) if array.dtype == object else array).tolist()


def main() -> None:
    root = Path(__file__).resolve().parent / "serving_text"
    shutil.rmtree(root, ignore_errors=True)
    model = text_model()
    tf.saved_model.save(model, str(root / "1"), signatures=model.prepare)
    answers = [
        {"inputs": texts, "outputs": tf.nest.map_structure(as_json, model.prepare(texts))}
        for texts in (TEXTS[:1], TEXTS)
    ]
    (root / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
