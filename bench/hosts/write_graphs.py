"""Write the benchmark's graphs, each in a folder of its own under the current one."""

import contextlib
from pathlib import Path

import numpy as np
import tensorflow as tf
import tpu_programs
from cases import CHAINS, MODELS, workload
from workloads import Tensor

v1 = tf.compat.v1


def write_chain(sums: int, elements: int) -> None:
    """Two replicas double a vector of ones `sums` times."""

    def replica(one: Tensor) -> Tensor:
        x = tf.fill([elements], one)
        for _ in range(sums):
            x = v1.tpu.cross_replica_sum(x)
        return x[-1] + 0

    np.savez("feeds.npz", one=np.float32(1))
    with tf.Graph().as_default():
        one = v1.placeholder(tf.float32, [], "one")
        v1.tpu.initialize_system()
        tf.no_op("init")
        tf.stack([outputs[0] for outputs in v1.tpu.replicate(replica, [[one], [one]])], 0, "result")
        tpu_programs.save_graph()


def folder(name: str) -> contextlib.AbstractContextManager[None]:
    Path(name).mkdir(exist_ok=True)
    return contextlib.chdir(Path(name))


def main() -> None:
    for name, (sums, elements, _) in CHAINS.items():
        with folder(name):
            write_chain(sums, elements)
    for name, batch in {(name, batch // n) for name, batch in MODELS for n in (1, 2)}:
        with folder(f"{name}-{batch}"):
            work = workload(name, batch)
            tpu_programs.training(work, *work.arrays())
    Path("complete").touch()


if __name__ == "__main__":
    main()
