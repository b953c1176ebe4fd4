"""ONNX Runtime as a peer, for serving."""

import os

import onnxruntime
import peer
from workloads import Workload


def make(work: Workload, _mode: str) -> peer.Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(
        "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    return peer.server(work, lambda x: session.run(None, {"x": x})[0])


if __name__ == "__main__":
    peer.main(make, onnxruntime.__version__)
