"""Fill the current folder with a model's TPUStrategy program, its data and TensorFlow's losses.

Usage: tpu_program.py MODEL STEPS... The losses are those of the last of each number of steps.
"""

import json
import sys
from pathlib import Path

import fake_tpu
import numpy as np
import tensorflow as tf
from keras_models import RECIPES, Batches, Recipe, Trainer

v1, raw = tf.compat.v1, tf.raw_ops
CHECKPOINT = "start"


def trace(recipe: Recipe, data: Batches) -> tuple[tf.types.experimental.ConcreteFunction, Trainer]:
    """A function of all the batches and a step's number, which deals one batch to the replicas."""
    strategy = fake_tpu.tpu_strategy()
    with strategy.scope():
        trainer = Trainer(recipe)

    def train(inputs: tf.Tensor, labels: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
        parts = [tf.split(x[number % len(x)], fake_tpu.CORES) for x in (inputs, labels)]
        shares = strategy.experimental_distribute_values_from_function(
            lambda context: tuple(part[context.replica_id_in_sync_group] for part in parts)
        )
        return tf.concat(strategy.experimental_local_results(strategy.run(trainer.step, shares)), 0)

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in (*data, np.int32(0))]
    return tf.function(train).get_concrete_function(*specs), trainer


def declare(name: str, value: tf.Tensor) -> tf.Tensor:
    """The handle of a variable that `init` sets to `value`."""
    handle = raw.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=name, name=name)
    v1.add_to_collection("init", raw.AssignVariableOp(resource=handle, value=value))
    return handle


def write_graph(recipe: Recipe, data: Batches) -> None:
    traced, trainer = trace(recipe, data)
    mirrored = [(v, [(id(c.handle), c.device) for c in v._values]) for v in trainer.variables]
    with tf.Graph().as_default() as graph:
        handles = {}
        for index, (variable, copies) in enumerate(mirrored):
            (value,) = raw.RestoreV2(
                prefix=CHECKPOINT,
                tensor_names=[str(index)],
                shape_and_slices=[""],
                dtypes=[variable.dtype],
            )
            value.set_shape(variable.shape)
            for replica, (key, device) in enumerate(copies):
                with tf.device(device):
                    handles[key] = declare(f"variable_{index}_{replica}", value)
        counter = declare("counter", tf.constant(-1))
        with tf.control_dependencies([raw.AssignAddVariableOp(resource=counter, value=1)]):
            number = raw.ReadVariableOp(resource=counter, dtype=tf.int32)
        fed = [v1.placeholder(x.dtype, x.shape, f"data_{i}") for i, x in enumerate(data)]
        captured = [
            handles[id(x)] if x.dtype == tf.resource else tf.constant(x.numpy())
            for x in traced.captured_inputs
        ]
        traced.add_to_graph(graph)
        (losses,) = raw.StatefulPartitionedCall(
            args=[*fed, number, *captured], Tout=[tf.float32], f=traced
        )
        tf.identity(losses, "result")
        tf.group(v1.get_collection("init"), name="init")
    Path("model.pb").write_bytes(fake_tpu.with_tpu_names(graph.as_graph_def().SerializeToString()))


def write_start_and_answers(recipe: Recipe, data: Batches, stops: list[int]) -> None:
    trainer = Trainer(recipe)
    names = [str(index) for index in range(len(trainer.variables))]
    raw.SaveV2(
        prefix=CHECKPOINT,
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=trainer.variables,
    )
    step = tf.function(trainer.step)
    losses = [step(*(x[i % len(x)] for x in data), fake_tpu.CORES) for i in range(max(stops))]
    np.savez("expect.npz", **{str(stop): losses[stop - 1].numpy() for stop in stops})


def main() -> None:
    recipe = RECIPES[sys.argv[1]]
    data = recipe.data(np.random.default_rng(0))
    np.savez("feeds.npz", data_0=data[0], data_1=data[1])
    write_start_and_answers(recipe, data, [int(word) for word in sys.argv[2:]])
    write_graph(recipe, data)
    args = f"model.pb --init init --fetch result --feeds feeds.npz --cores {fake_tpu.CORES}"
    Path("program.json").write_text(json.dumps({"args": args.split()}))


if __name__ == "__main__":
    main()
