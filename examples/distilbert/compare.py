"""Prints softpod's sentiments, and fails unless its logits are TensorFlow's. See README.md."""

import argparse
import sys
from pathlib import Path

import numpy as np

LABELS = ("negative", "positive")
TOLERANCE = 1e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds softpod.npz and tensorflow.npz")
    folder = parser.parse_args().folder
    logits, reference = (
        np.load(folder / "softpod.npz")["logits"],
        np.load(folder / "tensorflow.npz"),
    )
    if logits.shape != reference["logits"].shape:
        sys.exit("softpod.npz is for other sentences: run softpod again")

    for sentence, row in zip(reference["sentences"], logits, strict=True):
        confidence = 1 / np.exp(row - row.max()).sum()
        print(f"{LABELS[row.argmax()]} {confidence:.4f}  {sentence}")
    difference = np.abs(logits - reference["logits"]).max()
    print(f"largest difference from TensorFlow's logits: {difference:.1e}")
    if not difference <= TOLERANCE:  # NaN fails too.
        sys.exit(f"the difference should be at most {TOLERANCE}")


if __name__ == "__main__":
    main()
