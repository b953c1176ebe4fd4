"""One worker of TensorFlow's MultiWorkerMirroredStrategy. Arguments: INDEX PORT,PORT OUT.npz."""

import json
import os
import sys
import time

import numpy as np
import tensorflow as tf
from cases import MODELS, RIVAL, workload
from ops_tf import Ops, train_step
from peer_tf import all_sum
from workloads import Tensor


def main() -> None:
    index, ports, out = int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    work = workload(*RIVAL)
    weights, batch = work.arrays()
    with strategy.scope():
        variables = {name: tf.Variable(value) for name, value in weights.items()}

    def step(x: Tensor, y: Tensor) -> Tensor:
        handles = {name: v.handle for name, v in variables.items()}
        w = {name: tf.convert_to_tensor(v) for name, v in variables.items()}
        return train_step(work, Ops(len(ports), all_sum), handles, w, x, y)

    traced = tf.function(lambda x, y: strategy.run(step, (x, y)), autograph=False)
    shard = [tf.constant(np.split(batch[name], len(ports))[index]) for name in "xy"]
    seconds = []
    for _ in range(MODELS[RIVAL]):
        start = time.perf_counter()
        losses = traced(*shard).numpy()
        seconds.append(time.perf_counter() - start)
    np.savez(out, result=losses, seconds=np.median(seconds[1:]))


if __name__ == "__main__":
    main()
