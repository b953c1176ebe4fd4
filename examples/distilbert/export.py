"""Exports DistilBERT, fine-tuned for sentiment, as a SavedModel for TPU serving.

Writes FOLDER/model, the tokenised sentences as FOLDER/inputs.npz, and what stock TensorFlow
computes for them on the CPU as FOLDER/tensorflow.npz. See README.md.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tokenizers
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = [
    "A warm, funny and beautifully acted film.",
    "Two hours of my life that I will never get back.",
    "I expected to hate it, but it won me over completely.",
    "The plot makes no sense and the jokes fall flat.",
    "Not bad at all.",
    "Not good.",
]


@dataclass
class DistilBert:
    config: dict[str, Any]
    weights: dict[str, tf.Variable]  # Named and laid out as PyTorch saved them.

    def dense(self, name: str, x: tf.Tensor) -> tf.Tensor:
        kernel, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return tf.einsum("...i,oi->...o", x, kernel) + bias

    def norm(self, name: str, x: tf.Tensor) -> tf.Tensor:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-12) * scale + bias

    def attention(self, name: str, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        heads = self.config["n_heads"]
        depth = self.config["dim"] // heads
        by_head = [tf.shape(x)[0], tf.shape(x)[1], heads, depth]
        q, k, v = (tf.reshape(self.dense(f"{name}.{part}_lin", x), by_head) for part in "qkv")
        scores = tf.einsum("bqhd,bkhd->bhqk", q, k) / depth**0.5
        scores = tf.where(mask[:, None, None, :] > 0, scores, scores.dtype.min)
        mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores), v)
        return self.dense(f"{name}.out_lin", tf.reshape(mixed, tf.shape(x)))

    def block(self, name: str, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        x = self.norm(f"{name}.sa_layer_norm", x + self.attention(f"{name}.attention", x, mask))
        hidden = tf.nn.gelu(self.dense(f"{name}.ffn.lin1", x))
        return self.norm(f"{name}.output_layer_norm", x + self.dense(f"{name}.ffn.lin2", hidden))

    def logits(self, input_ids: tf.Tensor, attention_mask: tf.Tensor) -> tf.Tensor:
        words = self.weights["distilbert.embeddings.word_embeddings.weight"]
        positions = self.weights["distilbert.embeddings.position_embeddings.weight"]
        x = tf.gather(words, input_ids) + positions[: tf.shape(input_ids)[1]]
        x = self.norm("distilbert.embeddings.LayerNorm", x)
        for layer in range(self.config["n_layers"]):
            x = self.block(f"distilbert.transformer.layer.{layer}", x, attention_mask)
        return self.dense("classifier", tf.nn.relu(self.dense("pre_classifier", x[:, 0])))


def download() -> DistilBert:
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    arrays = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return DistilBert(config, {name: tf.Variable(a, name=name) for name, a in arrays.items()})


def tokenise(sentences: list[str], limit: int) -> dict[str, Any]:
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece(hf_hub_download(MODEL, "vocab.txt"))
    )
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["[CLS]", "[SEP]"])
    tokenizer.padding = tokenizers.Padding()
    encodings = tokenizer.compile().encode_batch([f"[CLS] {text} [SEP]" for text in sentences])
    if len(encodings[0].ids) > limit:
        sys.exit(f"a sentence has {len(encodings[0].ids)} tokens; the model takes at most {limit}")
    return {
        "input_ids": np.array([e.ids for e in encodings], np.int32),
        "attention_mask": np.array([e.attention_mask for e in encodings], np.int32),
    }


def save_for_tpu(model: DistilBert, folder: Path) -> None:
    """Each request runs on the core that TPUOrdinalSelector picks. Any batch and length will do."""
    specs = [tf.TensorSpec([None, None], tf.int32, key) for key in ("input_ids", "attention_mask")]

    def on_core(*request: tf.Tensor) -> tf.Tensor:
        return tf.compat.v1.tpu.rewrite(lambda *inputs: model.logits(*inputs), list(request))

    def serve(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> dict[str, tf.Tensor]:
        function = tf.function(on_core, autograph=False).get_concrete_function(*specs)
        (logits,) = tf.raw_ops.TPUPartitionedCall(
            args=[input_ids, attention_mask, *function.captured_inputs],
            device_ordinal=tf.raw_ops.TPUOrdinalSelector(),
            Tout=[tf.float32],
            f=function,
        )
        logits.set_shape(function.outputs[0].shape)
        return {"logits": logits}

    root = tf.Module()
    root.weights = list(model.weights.values())
    signature = tf.function(serve, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(root, folder, signature)

    # tf.saved_model.save writes the tag `serve` alone, and its fingerprint covers the tags.
    path = folder / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    saved.meta_graphs[0].meta_info_def.tags.append("tpu")
    path.write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="text to classify")
    options = parser.parse_args()

    model = download()
    inputs = tokenise(options.sentences, model.config["max_position_embeddings"])
    save_for_tpu(model, options.folder / "model")
    np.savez(options.folder / "inputs.npz", **inputs)
    logits = model.logits(**{key: tf.constant(value) for key, value in inputs.items()})
    np.savez(options.folder / "tensorflow.npz", logits=logits, sentences=options.sentences)


if __name__ == "__main__":
    main()
