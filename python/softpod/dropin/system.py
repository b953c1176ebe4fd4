"""Starting and describing the TPU system."""

import math
from collections.abc import Callable
from typing import Any

from tensorflow.core.protobuf.tpu import topology_pb2
from tensorflow.python.client import session
from tensorflow.python.distribute import device_util
from tensorflow.python.eager import context
from tensorflow.python.framework import config, ops
from tensorflow.python.ops import gen_tpu_ops
from tensorflow.python.platform import tf_logging
from tensorflow.python.tpu import topology, tpu_strategy_util, tpu_system_metadata

from softpod.dropin import devices
from softpod.dropin.cloud import LOCAL
from softpod.dropin.options import Options
from softpod.dropin.patching import Patches

_UTIL = "tensorflow.python.tpu.tpu_strategy_util"
_METADATA = "tensorflow.python.tpu.tpu_system_metadata"


def add_patches(patches: Patches, options: Options) -> None:
    system = _System(options.cores)
    patches.wrap_in_place(f"{_UTIL}:initialize_tpu_system_impl", system.initialize)
    patches.wrap_in_place(f"{_UTIL}:shutdown_tpu_system_impl", system.shut_down)
    patches.wrap_in_place(f"{_METADATA}:_query_tpu_system_metadata", system.describe)
    patches.require(
        f"{_UTIL}:_INITIALIZED_TPU_SYSTEMS",
        "tensorflow.python.client.session:_DeviceAttributes",
    )


def serialized_topology(cores: int) -> bytes:
    """The runtime's own layout: chips of two cores, in a mesh as nearly square as can be."""
    per_chip = 1 if cores % 2 else 2
    chips = cores // per_chip
    width = max(n for n in range(1, math.isqrt(chips) + 1) if chips % n == 0)
    proto = topology_pb2.TopologyProto(
        mesh_shape=[width, chips // width, 1, per_chip], num_tasks=1, num_tpu_devices_per_task=cores
    )
    for core in range(cores):
        chip = core // per_chip
        proto.device_coordinates.extend([chip % width, chip // width, 0, core % per_chip])
    proto.tpu_hardware_feature.SetInParent()
    return bytes(proto.SerializeToString())


class _System:
    """Spares TensorFlow's clearing of its caches and its full collection, which nothing needs."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._topology = serialized_topology(cores)

    def initialize(
        self, original: Callable[..., Any], cluster_resolver: Any, tpu_cluster_resolver_cls: type
    ) -> Any:
        if not _is_ordinary_call(cluster_resolver, tpu_cluster_resolver_cls):
            return original(cluster_resolver, tpu_cluster_resolver_cls)
        if LOCAL in tpu_strategy_util._INITIALIZED_TPU_SYSTEMS:
            tf_logging.warning(
                "The TPU system has already been initialized. softpod keeps its variables, "
                "but a real TPU would lose them."
            )
        with context.eager_mode():
            gen_tpu_ops.configure_distributed_tpu()  # An op may have shut the system down.
        if cluster_resolver is not None:
            cluster_resolver.set_tpu_topology(self._topology)
        result = topology.Topology(serialized=self._topology)
        tpu_strategy_util._INITIALIZED_TPU_SYSTEMS[LOCAL] = result
        return result

    def shut_down(
        self, original: Callable[..., Any], cluster_resolver: Any, tpu_cluster_resolver_cls: type
    ) -> None:
        if not _is_ordinary_call(cluster_resolver, tpu_cluster_resolver_cls):
            original(cluster_resolver, tpu_cluster_resolver_cls)
        tpu_strategy_util._INITIALIZED_TPU_SYSTEMS.pop(LOCAL, None)

    def describe(
        self,
        original: Callable[..., Any],
        master_address: str,
        cluster_def: object = None,
        query_topology: bool = False,
    ) -> Any:
        if context.executing_eagerly():
            found = config.list_logical_devices()
        else:
            found = [devices.LOGICAL_HOST, *devices.logical_cores(self._cores)]
        attributes = [
            session._DeviceAttributes(device_util.canonicalize(name, devices.HOST), kind, 0, 0)
            for name, kind in found
        ]
        return tpu_system_metadata.TPUSystemMetadata(
            num_cores=self._cores,
            num_hosts=1,
            num_of_cores_per_host=self._cores,
            topology=self._topology if query_topology else None,
            devices=tuple(attributes),
        )


def _is_ordinary_call(resolver: Any, resolver_class: Any) -> bool:
    """TensorFlow deals with the rest: it traces an op, or refuses the arguments."""
    is_tracing = not context.executing_eagerly() and ops.executing_eagerly_outside_functions()
    return (
        not is_tracing
        and hasattr(resolver_class, "tpu_hardware_feature")
        and (resolver is None or isinstance(resolver, resolver_class))
    )
