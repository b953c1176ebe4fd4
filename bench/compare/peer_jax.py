"""JAX as a peer. Modes: plain, devices (one forced host device for each TPU core)."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import peer
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from workloads import ADAM_EPSILON, BETA1, BETA2, NORM_EPSILON, Tensor, Weights, Workload


def normalise(x: Tensor, gain: Tensor, b: Tensor, axes: tuple[int, ...]) -> Tensor:
    mean = x.mean(axes, keepdims=True)
    variance = jnp.square(x).mean(axes, keepdims=True) - jnp.square(mean)
    return (x - mean) * (lax.rsqrt(variance + NORM_EPSILON) * gain) + b


class Ops:
    add, scale, reshape, transpose = jnp.add, jnp.multiply, jnp.reshape, jnp.transpose
    relu, gelu, softmax = jax.nn.relu, partial(jax.nn.gelu, approximate=False), jax.nn.softmax
    gather, mean_pool = partial(jnp.take, axis=0), partial(jnp.mean, axis=(1, 2))
    layer_norm, batch_norm = partial(normalise, axes=(1,)), partial(normalise, axes=(0, 1, 2))

    @staticmethod
    def matmul(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
        return jnp.einsum("bhik,bhjk->bhij", a, b) if transpose_b else a @ b

    @staticmethod
    def dense(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return x @ w + b

    @staticmethod
    def conv(x: Tensor, w: Tensor, b: Tensor = None, stride: int = 1) -> Tensor:
        y = lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return y if b is None else y + b

    @staticmethod
    def max_pool(x: Tensor, window: int) -> Tensor:
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, window, window, 1), (1, 2, 2, 1), "SAME")


def train_step(work: Workload, state: Weights, x: Tensor, y: Tensor) -> tuple[Weights, Tensor]:
    def loss(w: Weights) -> tuple[Tensor, Tensor]:
        logits = work.model(Ops, w, x)
        losses = (
            jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, y.reshape(-1, 1), 1)[:, 0]
        )
        return losses.mean(), losses

    gradients, losses = jax.grad(loss, has_aux=True)({name: state[name] for name in work.shapes})
    if not work.adam:
        return {name: state[name] - work.rate * g for name, g in gradients.items()}, losses
    new = {"step": state["step"] + 1}
    rate = work.rate * jnp.sqrt(1 - BETA2 ** new["step"]) / (1 - BETA1 ** new["step"])
    for name, g in gradients.items():
        m = new[name + "_m"] = BETA1 * state[name + "_m"] + (1 - BETA1) * g
        v = new[name + "_v"] = BETA2 * state[name + "_v"] + (1 - BETA2) * g * g
        new[name] = state[name] - rate * m / (jnp.sqrt(v) + ADAM_EPSILON)
    return new, losses


def trainer(work: Workload, mode: str) -> peer.Runner:
    initial, batch = work.variables(peer.load("weights")), peer.load("batch")
    homes, rows = None, None
    if mode == "devices":
        os.environ["XLA_FLAGS"] = (
            f"{os.getenv('XLA_FLAGS', '')} --xla_force_host_platform_device_count={work.cores}"
        )
        mesh = Mesh(np.array(jax.devices()), ("core",))

        def cut(axis: int | None) -> NamedSharding:
            return NamedSharding(
                mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "core")
            )

        homes, rows = (
            {name: cut(work.split.get(name)) for name in initial},
            cut(None if work.split else 0),
        )
    x, y = (jax.device_put(batch[name], rows) for name in "xy")
    placement = {"out_shardings": (homes, rows)} if homes else {}
    compiled = jax.jit(partial(train_step, work), donate_argnums=0, **placement)
    state: Weights = {}

    def reset() -> None:
        nonlocal state
        state = jax.device_put({name: np.array(value) for name, value in initial.items()}, homes)

    def step() -> Tensor:
        nonlocal state
        state, losses = compiled(state, x, y)
        # Many queued steps with collectives deadlock XLA's CPU client.
        return losses.block_until_ready() if homes else losses

    reset()
    return peer.Runner(reset, step)


def make(work: Workload, mode: str) -> peer.Runner:
    if work.kind == "train":
        return trainer(work, mode)
    weights = jax.device_put(peer.load("weights"))
    return peer.server(work, partial(jax.jit(partial(work.model, Ops)), weights))


if __name__ == "__main__":
    peer.main(make, jax.__version__)
