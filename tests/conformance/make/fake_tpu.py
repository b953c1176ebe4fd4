"""Let stock TensorFlow trace TPUStrategy programs on a machine with no TPU.

Logical CPU k+1 stands in for TPU core k and holds its variables; CPU:0 is the host.
Import this module before TensorFlow runs its first op.
"""

import re

import tensorflow as tf
from tensorflow.python.client.session import _DeviceAttributes
from tensorflow.python.tpu import topology

CORES = 2
TASK = "/job:localhost/replica:0/task:0"
STAND_INS = [f"{TASK}/device:CPU:{core + 1}" for core in range(CORES)]

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0],
    [tf.config.LogicalDeviceConfiguration()] * (CORES + 1),
)
topology._tpu_device_name = lambda job, task, device: STAND_INS[device]


def tpu_strategy() -> tf.distribute.TPUStrategy:
    """A real TPUStrategy, one replica to a core, whose programs can be traced but not run."""
    devices = [_DeviceAttributes(f"{TASK}/device:TPU:{i}", "TPU", 0, 0) for i in range(CORES)]
    system = tf.tpu.experimental.TPUSystemMetadata(CORES, 1, CORES, None, devices)
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver("local")  # Uses no network.
    resolver.get_tpu_system_metadata = lambda: system
    strategy = tf.distribute.TPUStrategy(resolver)
    strategy._enable_packed_variable_in_eager_mode = False  # A GraphDef cannot hold such a handle.
    extended = strategy.extended
    extended._tpu_devices[:, 0] = STAND_INS
    extended._device_input_worker_devices[extended._host_device] = STAND_INS
    return strategy


def mirrored_strategy() -> tf.distribute.MirroredStrategy:
    """The same replicas with no TPU op, to compute the right answer."""
    return tf.distribute.MirroredStrategy(STAND_INS, tf.distribute.ReductionToOneDevice())


def with_tpu_names(serialized: bytes) -> bytes:
    """Rename the stand-ins in a serialized proto. Lengths do not change, so it stays valid."""
    return re.sub(rb"device:CPU:([1-9])", lambda m: b"device:TPU:%d" % (int(m[1]) - 1), serialized)
