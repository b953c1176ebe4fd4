"""Times Model.fit on softpod's TPU, under MirroredStrategy, and with no strategy.

Each measurement is a new process, and the contenders take turns. "fit" is the whole of a first call
of two epochs, tracing and compiling included. "epoch" is the median of the epochs of a second call.
"""

import argparse
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
CONTENDERS = ("softpod", "mirrored", "none")
KERAS_VERSIONS = {"keras3": "0", "tf-keras": "1"}  # The value of TF_USE_LEGACY_KERAS.
STEADY_EPOCHS = 5


def make_strategy(contender: str, mirrored_replicas: int) -> Any:
    import tensorflow as tf

    if contender == "none":
        return tf.distribute.get_strategy()
    if contender == "mirrored":
        (cpu,) = tf.config.list_physical_devices("CPU")
        parts = [tf.config.LogicalDeviceConfiguration()] * mirrored_replicas
        tf.config.set_logical_device_configuration(cpu, parts)
        return tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(mirrored_replicas)])
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu="local")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return tf.distribute.TPUStrategy(resolver)


def load(folder: Path, split: str, count: int) -> Any:
    import numpy as np
    import tensorflow as tf

    def read(name: str, header: int) -> Any:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28, 1), read("labels-idx1", 8)
    dataset = tf.data.Dataset.from_tensor_slices((images[:count], labels[:count]))
    return dataset.map(lambda x, y: (tf.cast(x, tf.float32) / 255, tf.cast(y, tf.int32)))


def make_model(steps_per_execution: int) -> Any:
    from tensorflow import keras

    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dense(10),
        ]
    )
    model.compile(
        optimizer=keras.optimizers.Adam(0.003),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        steps_per_execution=steps_per_execution,
    )
    return model


def measure(arguments: argparse.Namespace) -> dict[str, float]:
    from tensorflow import keras

    with make_strategy(arguments.child, arguments.mirrored_replicas).scope():
        model = make_model(1 if arguments.single_steps else 10)
    train = load(arguments.data, "train", 12800).shuffle(2048)
    train = train.batch(128, drop_remainder=True).prefetch(2)

    start = time.perf_counter()
    model.fit(train, epochs=2, verbose=0)
    fit = time.perf_counter() - start
    _, accuracy = model.evaluate(load(arguments.data, "t10k", 2000).batch(128), verbose=0)

    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(train, epochs=STEADY_EPOCHS + 1, verbose=0, callbacks=[clock])
    epoch = statistics.median(b - a for a, b in itertools.pairwise(ends))
    return {"fit": fit, "epoch": epoch, "accuracy": accuracy}


def run_child(contender: str, keras: str, arguments: argparse.Namespace) -> dict[str, float]:
    command = [sys.executable]
    if contender == "softpod":
        command += ["-m", "softpod", f"--cores={arguments.cores}"]
    command += [__file__, f"--child={contender}", f"--data={arguments.data}"]
    command += [f"--mirrored-replicas={arguments.mirrored_replicas}"]
    command += ["--single-steps"] * arguments.single_steps
    path = os.pathsep.join(filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "TF_USE_LEGACY_KERAS": KERAS_VERSIONS[keras]}

    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    if contender == "mirrored" and "must feed a value for placeholder" in child.stderr:
        # A fault of some versions of Keras 3, with several steps to an execution.
        print(f"MirroredStrategy fails with {keras}, so it takes single steps", file=sys.stderr)
        command.append("--single-steps")
        child = subprocess.run(command, env=environment, capture_output=True, text=True)
    if child.returncode:
        sys.exit(f"{contender} failed with {keras}:\n{child.stderr}")
    figures: dict[str, float] = json.loads(child.stdout.splitlines()[-1])
    return figures


def report(keras: str, runs: dict[str, list[dict[str, float]]]) -> None:
    def median(contender: str, key: str) -> float:
        return statistics.median(run[key] for run in runs[contender])

    def cell(contender: str, key: str) -> str:
        seconds = median(contender, key)
        if contender == "softpod" or "softpod" not in runs:
            return f"{seconds:.3f}"
        return f"{seconds:.3f} ({seconds / median('softpod', key):.2f}x)"

    for contender in runs:
        times = f"{cell(contender, 'fit')} | {cell(contender, 'epoch')}"
        print(
            f"| {keras} | {contender} | {times} | {median(contender, 'accuracy'):.4f} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--rounds", type=int, default=3, help="runs of each; the median is shown")
    parser.add_argument("--cores", type=int, default=8, help="softpod's TPU cores")
    parser.add_argument("--mirrored-replicas", type=int, default=4)
    parser.add_argument("--single-steps", action="store_true", help="1 to an execution, not 10")
    parser.add_argument("--keras", nargs="+", choices=KERAS_VERSIONS, default=list(KERAS_VERSIONS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--child", choices=CONTENDERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments)))
        return

    print("| Keras | strategy | fit, s | epoch, s | accuracy |\n| --- | --- | ---: | ---: | ---: |")
    for keras in arguments.keras:
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in arguments.contenders}
        for _, contender in itertools.product(range(arguments.rounds), runs):
            runs[contender].append(run_child(contender, keras, arguments))
        report(keras, runs)


if __name__ == "__main__":
    main()
