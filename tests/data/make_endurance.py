"""Write endurance.pb, the graph of tests/api/endurance_test.c. Run it with TensorFlow 2.19."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.multi_device_iterator_ops import MultiDeviceIterator
from tensorflow.python.tpu import training_loop

v1, raw = tf.compat.v1, tf.raw_ops
FOR_EVER = 2**31 - 1


def on_two_cores(body: Callable[..., Any], *inputs: list[Any]) -> Any:
    return v1.tpu.replicate(body, list(inputs) or [[], []])


def training() -> list[Any]:
    """`train` takes rows of changing widths from a pipeline, and writes its `loss` as a summary."""
    rows = (
        tf.data.Dataset.range(97)
        .shuffle(32, seed=1)
        .repeat()
        .map(lambda i: tf.strings.as_string(tf.range(1 + i % 5)), num_parallel_calls=2)
        .map(tf.strings.to_number)
        .padded_batch(2)
        .prefetch(2)
    )
    iterator = v1.data.make_initializable_iterator(rows)
    weight = v1.Variable(1.0, name="weight", use_resource=True)

    def step(x: Any) -> Any:
        error = v1.tpu.cross_replica_sum(tf.reduce_mean(x * weight - 1))
        with tf.control_dependencies([weight.assign_sub(0.01 * error)]):
            return tf.square(error)

    first, second = tf.unstack(iterator.get_next(), 2)
    loss = tf.identity(on_two_cores(step, [first], [second])[0][0], name="loss")
    writer = tf.summary.create_file_writer("scratch://logs")
    summary = raw.WriteScalarSummary(writer=writer._resource, step=1, tag="loss", value=loss)
    tf.group(summary, name="train")
    return [iterator.initializer, writer.init()]


def questions(n: Any) -> None:
    """Each is a function of `n`. `add_to_total` adds it to `total`, in a launch."""
    summed = on_two_cores(
        lambda x: v1.tpu.cross_replica_sum(tf.reduce_sum(x)), [tf.ones([n])], [tf.ones([n])]
    )
    tf.cast(summed[0][0], tf.int32, name="twice")  # A new program for each n.

    triple = tf.function(lambda x: 3 * x, [tf.TensorSpec([None], tf.int32)]).get_concrete_function()
    triple.add_to_graph(v1.get_default_graph())
    sizes = {"num_batch_threads": 2, "max_batch_size": 3, "batch_timeout_micros": 200}
    batched = raw.BatchFunction(
        in_tensors=[[n]], captured_tensors=[], f=triple, Tout=[tf.int32], **sizes
    )
    tf.reshape(batched[0], [], name="thrice")

    counter = v1.Variable(0, name="counter", use_resource=True)
    tf.group(v1.tpu.replicate(lambda x: counter.assign_add(x), [[n]])[0], name="add_to_total")
    tf.identity(counter, name="total")


def endless_work() -> None:
    """None of these ends by itself."""

    def spin(body: Callable[[Any], Any], start: Any) -> Any:
        return tf.while_loop(lambda x: tf.equal(x, x), lambda x: [body(x)], [start])[0]

    tf.group(spin(lambda x: x + 1, 0), name="host_loop")
    tf.group(on_two_cores(lambda: spin(v1.tpu.cross_replica_sum, 0.0)), name="collectives")

    def uneven(trips: Any) -> Any:
        return spin(
            lambda x: v1.tpu.cross_replica_sum(
                tf.while_loop(lambda i, _: i < trips, lambda i, y: (i + 1, y * 2), (0, x))[1]
            ),
            0.0,
        )

    tf.group(on_two_cores(uneven, [1], [3]), name="uneven_replicas")

    def nothing() -> Any:
        return tf.data.Dataset.range(8).repeat().filter(lambda i: i < 0)

    pipeline = tf.data.Dataset.range(4).interleave(lambda _: nothing(), 2, num_parallel_calls=2)
    iterator = v1.data.make_initializable_iterator(pipeline.prefetch(2))
    with tf.control_dependencies([iterator.initializer]):
        tf.group(iterator.get_next(), name="pipeline")
    shards = MultiDeviceIterator(nothing(), ["/cpu:0", "/cpu:0"], prefetch_buffer_size=0)
    with tf.control_dependencies([shards.initializer]):
        tf.group(shards.get_next(), name="multi_device_iterator")

    def enqueue(i: Any) -> Any:
        sent = [raw.InfeedEnqueue(input=1.0, device_ordinal=core) for core in range(2)]
        taken = [raw.OutfeedDequeue(dtype=tf.float32, shape=[], device_ordinal=c) for c in range(2)]
        with tf.control_dependencies(sent + taken):
            return i + 1

    def echo(total: Any) -> Any:
        total += v1.tpu.cross_replica_sum(raw.InfeedDequeue(dtype=tf.float32, shape=[]))
        return total, raw.OutfeedEnqueue(input=total)

    device = on_two_cores(lambda: training_loop.repeat(FOR_EVER, echo, [0.0]))
    tf.group(device, spin(enqueue, 0), name="infeed_and_outfeed")

    def call_host(x: Any) -> Any:
        return v1.tpu.outside_compilation(lambda y: tf.strings.to_number(tf.as_string(y)), x)

    tf.group(on_two_cores(lambda: spin(call_host, 0.0)), name="host_calls")

    stuck = tf.function(
        lambda x: x + spin(lambda i: i + 1, x[0]), [tf.TensorSpec([None], tf.int32)]
    ).get_concrete_function()
    stuck.add_to_graph(v1.get_default_graph())
    sizes = {"num_batch_threads": 1, "max_batch_size": 2, "batch_timeout_micros": 500}
    batched = raw.BatchFunction(
        in_tensors=[[1]], captured_tensors=[], f=stuck, Tout=[tf.int32], **sizes
    )
    tf.group(batched, name="batching")


def main() -> None:
    with tf.Graph().as_default() as graph:
        inits = training()
        questions(v1.placeholder(tf.int32, [], name="n"))
        endless_work()
        tf.group(*inits, v1.global_variables_initializer(), name="set_up")
    definition = graph.as_graph_def()
    definition.ClearField("debug_info")
    path = Path(__file__).with_name("endurance.pb")
    path.write_bytes(definition.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
