"""The workloads as mathematics. A model gets `o`, the operations of one framework."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensor = Any  # Of whichever framework.
Weights = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

SEQUENCE, HEAD = 128, 64
NORM_EPSILON = 1e-5
BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-6
RECORDS, PIXELS, CLASSES, SHARD_BATCH = 4096, 784, 10, 128


def mlp(o: Any, w: Weights, x: Tensor) -> Tensor:
    for i in range(len(w) // 2):
        x = o.dense(o.relu(x) if i else x, w[f"w{i}"], w[f"b{i}"])
    return x


def mlp_shapes(*sizes: int) -> Shapes:
    shapes: Shapes = {}
    for i in range(len(sizes) - 1):
        shapes |= {f"w{i}": sizes[i : i + 2], f"b{i}": (sizes[i + 1],)}
    return shapes


def cnn(o: Any, w: Weights, x: Tensor) -> Tensor:
    for i in range(3):
        x = o.batch_norm(o.conv(x, w[f"w{i}"]), w[f"gain{i}"], w[f"b{i}"])
        x = o.max_pool(o.relu(x), 2)
    return o.dense(o.reshape(x, (-1, int(w["w"].shape[0]))), w["w"], w["b"])


def cnn_shapes(width: int) -> Shapes:
    """For images of 32 x 32. The first convolution has `width` channels."""
    shapes: Shapes = {"w": (64 * width, 10), "b": (10,)}
    for i, (m, n) in enumerate([(3, width), (width, 2 * width), (2 * width, 4 * width)]):
        shapes |= {f"w{i}": (3, 3, m, n), f"gain{i}": (n,), f"b{i}": (n,)}
    return shapes


def encoder(o: Any, w: Weights, ids: Tensor, layers: int) -> Tensor:
    width = int(w["words"].shape[1])

    def heads(x: Tensor) -> Tensor:
        return o.transpose(o.reshape(x, (-1, SEQUENCE, width // HEAD, HEAD)), (0, 2, 1, 3))

    x = o.reshape(o.add(o.gather(w["words"], ids), w["places"]), (-1, width))
    for i in range(layers):
        q, v = (heads(o.dense(x, w[f"w{n}{i}"], w[f"b{n}{i}"])) for n in "qv")
        k = heads(o.matmul(x, w[f"wk{i}"]))  # Softmax would cancel a bias here.
        scores = o.softmax(o.scale(o.matmul(q, k, transpose_b=True), HEAD**-0.5))
        y = o.reshape(o.transpose(o.matmul(scores, v), (0, 2, 1, 3)), (-1, width))
        y = o.dense(y, w[f"wo{i}"], w[f"bo{i}"])
        x = o.layer_norm(o.add(x, y), w[f"gaina{i}"], w[f"ba{i}"])
        y = o.dense(o.gelu(o.dense(x, w[f"wu{i}"], w[f"bu{i}"])), w[f"wd{i}"], w[f"bd{i}"])
        x = o.layer_norm(o.add(x, y), w[f"gainf{i}"], w[f"bf{i}"])
    return o.dense(x, w["w"], w["b"]) if "w" in w else x


def encoder_shapes(layers: int, width: int, words: int) -> Shapes:
    shapes: Shapes = {"words": (words, width), "places": (SEQUENCE, width)}
    for i in range(layers):
        shapes |= {f"w{n}{i}": (width, width) for n in "qkvo"}
        shapes |= {
            f"wu{i}": (width, 4 * width),
            f"bu{i}": (4 * width,),
            f"wd{i}": (4 * width, width),
        }
        shapes |= {
            f"{n}{i}": (width,) for n in ("bq", "bv", "bo", "bd", "ba", "bf", "gaina", "gainf")
        }
    return shapes


BLOCKS = [(64 << stage, i == 0) for stage, n in enumerate((3, 4, 6, 3)) for i in range(n)]


def resnet(o: Any, w: Weights, x: Tensor) -> Tensor:
    """ResNet-50 v1.5, with each batch norm folded into its convolution."""

    def conv(x: Tensor, name: str, stride: int = 1) -> Tensor:
        return o.conv(x, w["w" + name], w["b" + name], stride)

    x = o.max_pool(o.relu(conv(x, "stem", 2)), 3)
    for i, (_, opens_stage) in enumerate(BLOCKS):
        stride = 2 if opens_stage and i else 1
        y = conv(o.relu(conv(o.relu(conv(x, f"a{i}")), f"b{i}", stride)), f"c{i}")
        x = o.relu(o.add(y, conv(x, f"s{i}", stride) if opens_stage else x))
    return o.dense(o.mean_pool(x), w["w"], w["b"])


def resnet_shapes() -> Shapes:
    shapes: Shapes = {"wstem": (7, 7, 3, 64), "w": (2048, 1000)}
    m = 64
    for i, (n, opens_stage) in enumerate(BLOCKS):
        shapes |= {f"wa{i}": (1, 1, m, n), f"wb{i}": (3, 3, n, n), f"wc{i}": (1, 1, n, 4 * n)}
        if opens_stage:
            shapes[f"ws{i}"] = (1, 1, m, 4 * n)
        m = 4 * n
    return shapes | {"b" + name[1:]: shape[-1:] for name, shape in shapes.items()}


@dataclass(frozen=True)
class Workload:
    """`train` yields the last step's loss per example; `serve` and `input` a sum over all steps."""

    kind: str
    most_steps: int
    model: Callable[[Any, Weights, Tensor], Tensor] = mlp
    shapes: Shapes = field(default_factory=dict)
    x: tuple[int, ...] = ()
    classes: int = CLASSES
    cores: int = 2
    rate: float = 0.0
    adam: bool = False
    split: dict[str, int] = field(default_factory=dict)  # Weight -> the axis cut across cores.
    first_steps: int = 2

    @property
    def rungs(self) -> list[int]:
        """The step counts that a timed run may end at."""
        return [
            self.first_steps << i
            for i in range(1, (self.most_steps // self.first_steps).bit_length())
        ]

    def vary(self, x: Tensor, step: Tensor) -> Tensor:
        """The request that a server gets at a step. `step` has the type of `x`."""
        return (x + step) % self.classes if "words" in self.shapes else x + step * np.float32(0.01)

    def variables(self, weights: Weights) -> Weights:
        """The initial value of every variable: the weights, and Adam's state if there is any."""
        if not self.adam:
            return weights
        moments = {
            f"{name}_{m}": np.zeros_like(value) for name, value in weights.items() for m in "mv"
        }
        return weights | moments | {"step": np.float32(0)}

    def arrays(self) -> tuple[Weights, dict[str, Array]]:
        """The initial weights and the batch."""
        rng = np.random.default_rng(0)
        weights = {}
        for name, shape in self.shapes.items():
            spread = np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.1
            if name in ("words", "places"):
                spread = 0.7  # Small embeddings would make the first attention uniform.
            noise = rng.standard_normal(shape, np.float32) * np.float32(spread)
            weights[name] = noise + np.float32(name.startswith("gain"))
        x: Array
        if "words" in self.shapes:
            x, labels = rng.integers(self.classes, size=self.x, dtype=np.int32), self.x
        else:
            x, labels = rng.standard_normal(self.x, np.float32), self.x[:1]
        y = rng.integers(self.classes, size=labels, dtype=np.int32)
        return weights, {"x": x, "y": y} if self.kind == "train" else {"x": x}


MLP = Workload("train", 128, mlp, mlp_shapes(784, 1024, 1024, 10), (512, 784), rate=0.02)
WORKLOADS = {
    "train-mlp": MLP,
    "train-cnn": Workload("train", 128, cnn, cnn_shapes(32), (64, 32, 32, 3), rate=3e-4),
    "train-transformer": Workload(
        "train",
        64,
        partial(encoder, layers=2),
        encoder_shapes(2, 256, 1024) | {"w": (256, 1024), "b": (1024,)},
        (8, SEQUENCE),
        classes=1024,
        rate=1e-4,
        adam=True,
    ),
    "train-mlp-8": replace(MLP, cores=8),
    "spmd-mlp": Workload(
        "train",
        128,
        mlp,
        mlp_shapes(1024, 4096, 1024),
        (128, 1024),
        classes=1024,
        rate=5e-3,
        split={"w0": 1, "b0": 0, "w1": 0},
    ),
    "serve-resnet": Workload("serve", 64, resnet, resnet_shapes(), (1, 224, 224, 3), cores=1),
    "serve-bert": Workload(
        "serve",
        64,
        partial(encoder, layers=4),
        encoder_shapes(4, 768, 8192),
        (1, SEQUENCE),
        classes=8192,
        cores=1,
    ),
    "tiny-step": Workload(
        "train", 32768, mlp, mlp_shapes(16, 10), (8, 16), rate=1e-4, first_steps=256
    ),
    # Every run is whole epochs, so the sum does not depend on the shuffle's order.
    "input": Workload("input", 16384, first_steps=RECORDS // (2 * SHARD_BATCH)),
}
