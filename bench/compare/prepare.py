"""Fill the current folder for one workload: its arrays, softpod's program and the right answers."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import peer
import peer_tf
import tensorflow as tf
import tpu_programs
from workloads import WORKLOADS, Array, Workload


def op_flops(op: tf.Operation) -> int:
    """Two for each multiply-add of a matrix product or a convolution; other work counts as none."""
    if op.type in ("MatMul", "BatchMatMulV2"):
        flipped = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        return int(
            2 * op.outputs[0].shape.num_elements() * op.inputs[0].shape[-2 if flipped else -1]
        )
    if op.type in ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"):
        image = op.outputs[0] if op.type == "Conv2D" else op.inputs[2]
        kernel = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
        return int(2 * math.prod(image.shape[:3]) * kernel.shape.num_elements())
    return 0


def flops(graph: tf.Graph) -> int:
    """Count only the ops that the outputs need."""
    needed = {t.op for t in graph.outputs}
    for op in reversed(graph.get_operations()):
        if op in needed:
            needed.update((t.op for t in op.inputs), op.control_inputs)
    return sum(map(op_flops, needed))


def build(work: Workload) -> None:
    answers: dict[int, Array]
    if work.kind == "input":
        (args, epoch), count = tpu_programs.pipeline(), 0
        answers = {
            n: (epoch * n / work.first_steps).astype(np.float32)
            for n in (work.first_steps, *work.rungs)
        }
    else:
        weights, batch = work.arrays()
        np.savez("weights.npz", **weights)
        np.savez("batch.npz", **batch)
        trace = peer_tf.trace_training if work.kind == "train" else peer_tf.trace_serving
        traced, runner = trace(work, "plain")
        count, stops = flops(traced.graph), [1, work.first_steps, *work.rungs]
        answers = {
            n: peer.advance(runner, n - done) for done, n in zip([0, *stops], stops, strict=False)
        }
        if work.kind == "train":
            args = tpu_programs.training(work, weights, batch)
        else:
            args = tpu_programs.serving(work, weights, batch["x"], answers[1])
    np.savez("expect.npz", **{str(n): answer for n, answer in answers.items()})
    Path("program.json").write_text(
        json.dumps({"args": [*args, "--cores", str(work.cores)], "flops": count})
    )


if __name__ == "__main__":
    build(WORKLOADS[sys.argv[1]])
