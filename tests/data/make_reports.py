"""Write reports/: a graph that prints and writes summaries, and what TensorFlow makes of it."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

FOLDER = Path(__file__).resolve().parent / "reports"
v1, raw = tf.compat.v1, tf.raw_ops


def build(on_tpu: bool) -> Any:
    """Run `open`, and then `step`, `print` or `close`."""
    writer = tf.summary.create_file_writer("logs/train")
    tf.group(writer.init(), name="open")
    tf.group(writer.close(), name="close")

    def report(loss: Any) -> None:
        tf.summary.scalar("loss", loss, step=7)
        tf.print("loss:", loss, [1, 2], output_stream="file://printed/loss.txt")

    def body(x: Any) -> Any:
        v1.tpu.outside_compilation(report, x * x) if on_tpu else report(x * x)
        return x + 1

    step = tf.function(body)
    x = v1.placeholder_with_default(1.5, [])
    with writer.as_default():
        done = v1.tpu.replicate(step, [[x]])[0][0] if on_tpu else step(x)
    handle = {"writer": writer._resource, "step": 8}
    writes: tuple[Callable[[], Any], ...] = (
        lambda: raw.WriteScalarSummary(**handle, tag="count", value=3),
        lambda: raw.WriteRawProtoSummary(
            **handle, tensor=raw.ScalarSummary(tags="old", values=0.5)
        ),
        lambda: raw.WriteSummary(**handle, tensor=[["a", "b"]], tag="text", summary_metadata=""),
        lambda: raw.FlushSummaryWriter(writer=writer._resource),
    )
    for write in writes:
        with tf.control_dependencies([done]):
            done = write()
    tf.group(done, name="step")

    data = [
        np.arange(12).reshape(2, 2, 3),
        [0.1, 2.0],
        "a\n",
        np.arange(6).reshape(3, 2),
        np.arange(9),
    ]
    raw.Print(input=x, data=data, message="seen ", first_n=2, summarize=4, name="print")
    return v1.get_default_graph().as_graph_def()


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tf.Graph().as_default():
        graph = build(on_tpu=True)
    graph.ClearField("debug_info")
    (FOLDER / "graph.pb").write_bytes(graph.SerializeToString(deterministic=True))
    with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default(), v1.Session() as session:
        os.chdir(scratch)
        Path("printed").mkdir()
        build(on_tpu=False)
        for target in ("open", "step", "step", "close"):
            session.run(target)
        shutil.copy(next(Path("logs/train").iterdir()), FOLDER / "events")
        shutil.copy("printed/loss.txt", FOLDER / "loss.txt")
        with (FOLDER / "stderr.txt").open("w") as captured:
            os.dup2(captured.fileno(), 2)
            for _ in range(3):
                session.run("print")


if __name__ == "__main__":
    main()
