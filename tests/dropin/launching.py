"""Builds programs for the launch ops by hand, and calls the ops with no rewrite in between."""

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library


def _enums(dtypes):
    return [dtype.as_datatype_enum for dtype in dtypes]


def _apply(op, inputs, output_count, attrs, inferred):
    """Runs the op eagerly, or adds it to the graph that is being traced."""
    if not tf.executing_eagerly():
        return op_def_library._apply_op_helper(op, **inputs, **attrs)[3]
    flat = [tensor for tensors in inputs.values() for tensor in tensors]
    pairs = tuple(item for pair in (attrs | inferred).items() for item in pair)
    return execute.execute(op.encode(), output_count, flat, pairs, context.context()) or []


class Program:
    """`build(*arguments, *handles)` returns a list of tensors to fetch and operations to run."""

    def __init__(self, build, arguments=(), variables=(), updated=(), op="SoftpodLaunch"):
        with tf.Graph().as_default() as graph:
            feeds = [tf.compat.v1.placeholder(dtype) for dtype in arguments]
            handles = [tf.compat.v1.placeholder(tf.resource, []) for _ in variables]
            made = build(*feeds, *handles)
        fetches = [x for x in made if isinstance(x, tf.Tensor)]
        self.op = op
        self.attrs = {
            "program": graph.as_graph_def().SerializeToString(),
            "feeds": [x.op.name for x in feeds],
            "variables": [x.op.name for x in handles],
            "variable_names": [f"weight{i}" for i in range(len(handles))],
            "fetches": [x.name for x in fetches],
            "targets": [x.name for x in made if isinstance(x, tf.Operation)],
            "updated": list(updated),
            "Tresults": _enums(x.dtype for x in fetches),
            "Tupdates": _enums(variables[i] for i in updated),
        }

    def launch(self, arguments=(), values=()):
        """The results and the updates."""
        inputs = {
            "arguments": [tf.convert_to_tensor(x) for x in arguments],
            "values": [tf.convert_to_tensor(x) for x in values],
        }
        inferred = {f"T{name}": _enums(x.dtype for x in xs) for name, xs in inputs.items()}
        count = len(self.attrs["Tresults"])
        outputs = _apply(self.op, inputs, count + len(self.attrs["Tupdates"]), self.attrs, inferred)
        return outputs[:count], outputs[count:]

    def __call__(self, arguments=(), variables=()):
        """Reads, launches and assigns, as a rewritten function does. Returns the results."""
        values = [v.value() for v in variables]
        results, updates = self.launch(arguments, values)
        for i, update in zip(self.attrs["updated"], updates, strict=True):
            tf.raw_ops.AssignVariableOp(resource=variables[i].handle, value=update)
        return results


def cluster(body, *columns):
    """Replicates `body`, with one column of inputs for each of its parameters.

    Returns a column for each tensor that it gives, end to end, and the operations that it gives.
    """
    replicas = len(columns[0])
    inputs = [tf.raw_ops.TPUReplicatedInput(inputs=list(column)) for column in columns]
    mark = {"_tpu_replicate": tf.compat.v1.AttrValue(s=b"cluster")}
    with tf.compat.v1.get_default_graph()._attr_scope(mark):
        metadata = tf.raw_ops.TPUReplicateMetadata(num_replicas=replicas)
        with tf.control_dependencies([metadata]):
            made = body(*inputs)
            tensors = [tf.identity(x) for x in made if isinstance(x, tf.Tensor)]
    outputs = [tf.raw_ops.TPUReplicatedOutput(input=x, num_replicas=replicas) for x in tensors]
    return [x for column in outputs for x in column] + [
        x for x in made if isinstance(x, tf.Operation)
    ]
