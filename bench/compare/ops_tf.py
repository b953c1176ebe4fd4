"""The models' operations and the training step in TensorFlow, for TPU programs and peers alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import tensorflow as tf
from workloads import ADAM_EPSILON, BETA1, BETA2, NORM_EPSILON, Tensor, Weights, Workload


@dataclass
class Ops:
    """`all_sum` adds each tensor of a list across the replicas."""

    replicas: int = 1
    all_sum: Callable[[list[Tensor]], list[Tensor]] = list

    add, scale, matmul = map(staticmethod, (tf.add, tf.multiply, tf.matmul))
    reshape, transpose, gather = map(staticmethod, (tf.reshape, tf.transpose, tf.gather))
    relu, gelu, softmax = map(staticmethod, (tf.nn.relu, tf.nn.gelu, tf.nn.softmax))
    mean_pool = staticmethod(partial(tf.reduce_mean, axis=(1, 2)))

    def dense(self, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(x, w), b)

    def conv(self, x: Tensor, w: Tensor, b: Tensor = None, stride: int = 1) -> Tensor:
        y = tf.nn.conv2d(x, w, stride, "SAME")
        return y if b is None else tf.nn.bias_add(y, b)

    def max_pool(self, x: Tensor, window: int) -> Tensor:
        return tf.nn.max_pool2d(x, window, 2, "SAME")

    def layer_norm(self, x: Tensor, gain: Tensor, b: Tensor) -> Tensor:
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + NORM_EPSILON) * gain + b

    def batch_norm(self, x: Tensor, gain: Tensor, b: Tensor) -> Tensor:
        """The statistics are those of the whole batch, however it is divided."""
        if self.replicas == 1:
            return tf.compat.v1.nn.fused_batch_norm(x, gain, b, epsilon=NORM_EPSILON)[0]
        sums = self.all_sum([tf.reduce_mean(t, (0, 1, 2)) for t in (x, tf.square(x))])
        mean, square = (t / self.replicas for t in sums)
        return tf.nn.batch_normalization(x, mean, square - tf.square(mean), b, gain, NORM_EPSILON)


def train_step(
    work: Workload, o: Ops, handles: Weights, w: Weights, x: Tensor, y: Tensor
) -> Tensor:
    """Update the variables behind `handles`, whose values are `w`; return each example's loss."""
    with tf.GradientTape() as tape:
        tape.watch(w)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.reshape(y, [-1]), work.model(o, w, x)
        )
        loss = tf.reduce_mean(losses) / o.replicas
    gradients = o.all_sum([tf.convert_to_tensor(g) for g in tape.gradient(loss, list(w.values()))])
    # An update may overwrite a weight in place, so all wait for the whole backward pass.
    with tf.control_dependencies(gradients):
        if work.adam:
            step = tf.raw_ops.ReadVariableOp(resource=handles["step"], dtype=tf.float32) + 1
            powers = {"beta1_power": BETA1**step, "beta2_power": BETA2**step}
            updates = [tf.raw_ops.AssignVariableOp(resource=handles["step"], value=step)] + [
                tf.raw_ops.ResourceApplyAdam(
                    var=handles[n],
                    m=handles[n + "_m"],
                    v=handles[n + "_v"],
                    grad=g,
                    lr=work.rate,
                    beta1=BETA1,
                    beta2=BETA2,
                    epsilon=ADAM_EPSILON,
                    **powers,
                )
                for n, g in zip(w, gradients, strict=True)
            ]
        else:
            updates = [
                tf.raw_ops.ResourceApplyGradientDescent(var=handles[n], alpha=work.rate, delta=g)
                for n, g in zip(w, gradients, strict=True)
            ]
    with tf.control_dependencies(updates):
        return tf.identity(losses)
