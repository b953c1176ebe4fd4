"""The TPU system and its devices, as a script sees them."""

import inspect
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute import device_util
from tensorflow.python.tpu import tpu_strategy_util

import softpod
from softpod import dropin
from softpod.dropin import system
from softpod.dropin.patching import Patches

CORE = "/job:localhost/replica:0/task:0/device:TPU:{}".format
HOST = "/job:localhost/replica:0/task:0/device:CPU:0"


def test_the_cores_are_listed():
    logical = [device.name for device in tf.config.list_logical_devices("TPU")]
    assert logical == [f"/device:TPU:{core}" for core in range(8)]
    assert len(tf.config.list_physical_devices("TPU")) == 8
    assert {"CPU", "TPU"} <= {device.device_type for device in tf.config.list_logical_devices()}
    assert {device.device_type for device in tf.config.list_logical_devices("CPU")} == {"CPU"}


def test_listed_devices_can_be_configured():
    cores = tf.config.list_physical_devices("TPU")
    tf.config.set_visible_devices(tf.config.get_visible_devices())
    tf.config.set_visible_devices(cores, "TPU")
    assert tf.config.get_visible_devices("TPU") == cores
    assert tf.config.experimental.get_device_details(cores[0]) == {}
    assert tf.config.get_logical_device_configuration(cores[0]) is None


def test_the_metadata_is_the_same_in_a_graph(resolver):
    eager = resolver.get_tpu_system_metadata()
    with tf.Graph().as_default():
        graph = resolver.get_tpu_system_metadata()
    for metadata in (eager, graph):
        assert (metadata.num_cores, metadata.num_hosts, metadata.num_of_cores_per_host) == (8, 1, 8)
        cores = [device.name for device in metadata.devices if device.device_type == "TPU"]
        assert cores == list(map(CORE, range(8)))


def test_the_topology_is_the_one_that_the_runtime_reports(topology):
    @tf.function
    def configure():
        return tf.compat.v1.tpu.initialize_system()

    reported = tf.tpu.experimental.Topology(configure().numpy())
    np.testing.assert_array_equal(topology.mesh_shape, [2, 2, 1, 2])
    np.testing.assert_array_equal(topology.device_coordinates, reported.device_coordinates)


@pytest.mark.parametrize(
    ("cores", "shape"),
    [
        (1, [1, 1, 1, 1]),
        (3, [1, 1, 1, 1]),
        (4, [1, 2, 1, 2]),
        (8, [2, 2, 1, 2]),
        (32, [2, 2, 1, 2]),
    ],
)
def test_replicas_can_tile_the_topology(cores, shape):
    topology = tf.tpu.experimental.Topology(system.serialized_topology(cores))
    replicas = cores // np.prod(shape)
    assignment = tf.tpu.experimental.DeviceAssignment.build(topology, shape, num_replicas=replicas)
    assert len(np.unique(assignment.core_assignment.reshape(-1, 4), axis=0)) == cores


def test_the_system_can_be_shut_down_and_started_again(resolver, strategy):
    tf.tpu.experimental.shutdown_tpu_system(resolver)
    assert not tpu_strategy_util.get_initialized_tpu_systems()
    tf.tpu.experimental.initialize_tpu_system()
    assert tpu_strategy_util.get_initialized_tpu_systems()
    assert strategy.run(tf.function(lambda: tf.constant(3))).values[7] == 3


def test_an_op_runs_eagerly_on_a_core_even_without_soft_placement():
    tf.config.set_soft_device_placement(False)
    try:
        with tf.device("/TPU:3"):
            variable = tf.Variable([[1.0, 2.0]])
            product = tf.matmul(variable, variable, transpose_b=True)
    finally:
        tf.config.set_soft_device_placement(True)
    assert product == 5
    assert variable.device == CORE(3)


def test_device_scopes_nest():
    with tf.device("/TPU:1"):
        with tf.device("/job:localhost"):
            assert device_util.current() == CORE(1)
        with tf.device("/CPU:0"), tf.device("/job:localhost"):
            assert device_util.current() == tf.Variable(0).device == HOST
        with pytest.raises(ValueError, match="nonsense"), tf.device("/nonsense:1:2"):
            pass
        assert tf.Variable(0).device == CORE(1)


def test_installing_again_needs_the_same_options():
    dropin.install(cores=8)
    with pytest.raises(RuntimeError, match="already installed with cores=8, not 2"):
        dropin.install(cores=2)


def victim(value, scale=2, *, offset=1):
    return value * scale + offset


@pytest.fixture
def module(monkeypatch):
    """A module whose one function is a fresh copy of `victim`."""
    module = type(tf)("layout")
    exec(inspect.getsource(victim), vars(module))
    monkeypatch.setitem(sys.modules, "layout", module)
    return module


def test_a_missing_name_is_reported_and_nothing_is_patched(module):
    patches = Patches()
    patches.wrap("layout:victim", lambda original, value: 0)
    patches.wrap_in_place("layout:moved", lambda original: 0)
    with pytest.raises(
        softpod.UnknownLayoutError, match=r"TensorFlow 2\.20\.0, which lacks layout:moved"
    ):
        patches.apply("2.20.0")
    assert module.victim(3) == 7


def test_a_patch_in_place_reaches_a_name_that_was_already_imported(module):
    imported = module.victim
    patches = Patches()
    patches.wrap_in_place("layout:victim", lambda original, *a, **k: -original(*a, **k))
    patches.apply("2.20.0")
    assert (imported(3), imported(3, scale=3, offset=0)) == (-7, -9)
    assert inspect.signature(imported) == inspect.signature(victim)
