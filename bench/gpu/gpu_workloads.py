"""The training steps of bench/compare, at sizes that keep a GPU busy and at sizes for a trial."""

from dataclasses import replace
from functools import partial

from workloads import SEQUENCE, Workload, cnn, cnn_shapes, encoder, encoder_shapes, mlp, mlp_shapes


def training_steps(shrink: int) -> dict[str, Workload]:
    """`shrink` divides every width and batch."""
    thin, wide, batch = 1024 // shrink, 8192 // shrink, 4096 // shrink
    layers, words = max(4 // shrink, 1), 8192 // shrink
    train = partial(Workload, "train", 0, cores=8)
    perceptron = train(mlp, mlp_shapes(thin, wide, wide, thin), (batch, thin), thin, rate=0.1)
    return {
        "mlp": perceptron,
        "transformer": train(
            partial(encoder, layers=layers),
            encoder_shapes(layers, thin, words) | {"w": (thin, words), "b": (words,)},
            (max(64 // shrink, 8), SEQUENCE),
            words,
            rate=1e-4,
            adam=True,
        ),
        "cnn": train(cnn, cnn_shapes(128 // shrink), (batch // 4, 32, 32, 3), rate=1e-4 * shrink),
        "spmd-mlp": replace(
            perceptron, shapes=mlp_shapes(thin, 4 * wide, thin), rate=0.02, split=SPLIT
        ),
        "mlp-1": replace(perceptron, cores=1),  # Tells the engine's cost from the fold's.
    }


SPLIT = {"w0": 1, "b0": 0, "w1": 0}
SIZES = {"full": training_steps(1), "small": training_steps(16)}
