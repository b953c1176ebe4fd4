"""Trace a Keras model's training step under TPUStrategy and write it as a case.

The graph holds the traced function as TensorFlow made it. Around it go a VarHandleOp for each
captured variable, `init`, and reads of the weights after the step. The answers come from the same
Python under MirroredStrategy.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import fake_tpu
import numpy as np
import tensorflow as tf
import tf_keras as keras
from writer import Arrays, fresh_folder, write_case

STEPS, BATCH = 3, 8
RTOL, ATOL = 1e-4, 2e-5

Network = Callable[[], keras.Model]


@dataclass
class Trainer:
    traced: tf.types.experimental.ConcreteFunction  # Trains on the next BATCH examples.
    weights: list[tf.Variable]
    state: list[tf.Variable]  # Everything else that it captures.


def trace(network: Network, strategy: tf.distribute.Strategy, feeds: Arrays) -> Trainer:
    keras.backend.clear_session()
    keras.utils.set_random_seed(7)
    with strategy.scope():
        model, optimizer = network(), keras.optimizers.SGD(0.1)
        optimizer.build(model.trainable_variables)
    position = tf.Variable(0, name="position")
    share = BATCH // strategy.num_replicas_in_sync

    def step(inputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model(inputs, training=True)
            losses = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
            loss = tf.reduce_mean(losses) / strategy.num_replicas_in_sync
        optimizer.minimize(loss, model.trainable_variables, tape=tape)
        return loss

    def train(inputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        start = position.assign_add(BATCH) - BATCH

        def deal(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, tf.Tensor]:
            rows = start + context.replica_id_in_sync_group * share + tf.range(share)
            return tf.gather(inputs, rows), tf.gather(labels, rows)

        losses = strategy.run(step, strategy.experimental_distribute_values_from_function(deal))
        return tf.stack(strategy.experimental_local_results(losses))

    specs = [tf.TensorSpec(value.shape, value.dtype, name) for name, value in feeds.items()]
    traced = tf.function(train).get_concrete_function(*specs)
    return Trainer(traced, model.weights, [position, optimizer.learning_rate, *optimizer.variables])


def tidy(name: str) -> str:
    return re.sub(r"[^\w/]", "_", name.removesuffix(":0")).strip("/_")


def watched(weights: list[tf.Variable]) -> dict[str, tuple[int, int]]:
    """Fetch name -> (weight, replica). Mirrored weights take turns; the others are all read."""
    chosen = {}
    for index, weight in enumerate(weights):
        per_replica = weight.synchronization == tf.VariableSynchronization.ON_READ
        for replica in range(fake_tpu.CORES) if per_replica else [index % fake_tpu.CORES]:
            chosen[f"after/{tidy(weight.name)}/r{replica}"] = index, replica
    return chosen


def declare(variable: tf.Variable) -> tuple[tf.Tensor, tf.Operation]:
    """A handle in the default graph that stands for an eager variable, and its initialiser."""
    name = tf.compat.v1.get_default_graph().unique_name(tidy(variable.name), mark_as_used=False)
    with tf.device(variable.device):
        handle = tf.raw_ops.VarHandleOp(
            dtype=variable.dtype, shape=variable.shape, shared_name=name, name=name
        )
        with tf.__internal__.eager_context.eager_mode():
            value = variable.numpy()
        return handle, tf.raw_ops.AssignVariableOp(resource=handle, value=value)


def wrap(trainer: Trainer, feeds: Arrays, reads: dict[str, tf.Variable]) -> Any:
    """A GraphDef that owns the function's variables and calls it once for each step."""
    traced = trainer.traced
    variables = [*trainer.weights, *trainer.state]
    owners = {id(copy.handle): copy for v in variables for copy in getattr(v, "_values", [v])}
    with tf.Graph().as_default() as graph:
        arguments = [tf.compat.v1.placeholder(v.dtype, v.shape, k) for k, v in feeds.items()]
        handles, initializers = {}, []
        for captured in traced.captured_inputs:
            if captured.dtype != tf.resource:
                arguments.append(tf.constant(captured.numpy()))
                continue
            handle, initializer = declare(owners[id(captured)])
            handles[id(captured)] = handle
            arguments.append(handle)
            initializers.append(initializer)
        tf.group(initializers, name="init")
        traced.add_to_graph(graph)
        (losses,) = tf.raw_ops.StatefulPartitionedCall(args=arguments, Tout=[tf.float32], f=traced)
        with tf.control_dependencies([tf.identity(losses, "losses")]):
            for name, variable in reads.items():
                handle = handles[id(variable.handle)]
                tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.dtype, name=name)
    definition = graph.as_graph_def()
    for function in definition.library.function:
        for node in function.node_def:
            node.ClearField("experimental_debug_info")
    definition.ClearField("debug_info")
    return type(definition).FromString(fake_tpu.with_tpu_names(definition.SerializeToString()))


def export(name: str, about: str, network: Network, feeds: Arrays) -> None:
    """`feeds` holds STEPS * BATCH inputs and their labels."""
    trainer = trace(network, fake_tpu.tpu_strategy(), feeds)
    weights = trainer.weights
    fetches = watched(weights)
    reads = {key: weights[i]._values[r] for key, (i, r) in fetches.items()}
    graph = wrap(trainer, feeds, reads)

    oracle = trace(network, fake_tpu.mirrored_strategy(), feeds)
    twins = oracle.weights
    for weight, twin in zip(weights, twins, strict=True):
        for copy in twin._values:
            copy.assign(weight._values[0].numpy())
    for _ in range(STEPS):
        losses = oracle.traced(*map(tf.constant, feeds.values())).numpy()
    answers = {key: twins[i]._values[r].numpy() for key, (i, r) in fetches.items()}
    still = [k for k, v in reads.items() if np.allclose(v.numpy(), answers[k], 3 * RTOL, 3 * ATOL)]
    assert len(still) < 0.2 * len(reads), f"{name}: skipping the update would pass for {still}"

    answers["losses"] = losses
    flags = ["--cores", str(fake_tpu.CORES), "--init", "init", "--steps", str(STEPS)]
    flags += [word for key in answers for word in ("--fetch", key)]
    write_case(fresh_folder(name), about, graph, flags, feeds, answers, rtol=RTOL, atol=ATOL)
