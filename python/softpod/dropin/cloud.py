"""Keeps every way of finding a TPU, or of connecting to one, off the network."""

from collections.abc import Callable
from typing import Any

from softpod.dropin.importing import after_import
from softpod.dropin.patching import Patches

# The name of a TPU in the same machine, for which TensorFlow looks nothing up.
LOCAL = "local"

# TensorFlow prefers this package to its own copy of it, and scripts also use it directly.
_CLIENT = "cloud_tpu_client.client"
_KERAS_BACKUPS = "tf_keras.src.distribute.distributed_file_utils"
_RESOLVER = "tensorflow.python.distribute.cluster_resolver.tpu.tpu_cluster_resolver"
_PREEMPTION = "tensorflow.python.distribute.failure_handling.failure_handling_util"
# Only for scripts to print: nothing listens there.
_ADDRESS, _PORT = "localhost", 8470


def add_patches(patches: Patches) -> None:
    patches.wrap(f"{_RESOLVER}:TPUClusterResolver.__init__", _resolve_locally)
    patches.wrap(f"{_RESOLVER}:TPUClusterResolver.cluster_spec", _cluster_spec)
    patches.require(f"{_RESOLVER}:_LocalCloudTpuClient")
    for name in ("connect_to_cluster", "connect_to_remote_host"):
        patches.wrap_in_place(f"tensorflow.python.eager.remote:{name}", _do_nothing)
    patches.wrap_in_place(f"{_PREEMPTION}:on_gcp", lambda original: False)
    _add_client_patches(patches, f"{_RESOLVER}:client.Client")


def guard_other_packages() -> None:
    """Patches each when it is imported, which may be before TensorFlow or never."""
    after_import(_CLIENT, _patch_client_package)
    after_import(_KERAS_BACKUPS, _patch_keras_backups)


def _patch_client_package() -> None:
    patches = Patches()
    _add_client_patches(patches, f"{_CLIENT}:Client")
    patches.apply("with this cloud-tpu-client")


def _patch_keras_backups() -> None:
    patches = Patches()
    patches.wrap_in_place(f"{_KERAS_BACKUPS}:_on_gcp", lambda original: False)
    patches.apply("with this tf-keras")


def _add_client_patches(patches: Patches, client: str) -> None:
    patches.wrap(f"{client}.__init__", _create_client)
    patches.wrap(f"{client}._fetch_cloud_tpu_metadata", _describe_node)
    patches.wrap(f"{client}.configure_tpu_version", _do_nothing)
    patches.wrap(f"{client}.get_local_ip", lambda original, client: "127.0.0.1")


def _resolve_locally(
    original: Callable[..., None],
    resolver: Any,
    tpu: object = None,
    zone: object = None,
    project: object = None,
    job_name: str = "worker",
    coordinator_name: object = None,
    coordinator_address: object = None,
    credentials: object = None,
    service: object = None,
    discovery_url: object = None,
) -> None:
    # A name would be looked up in the cloud, and a coordinator would listen on a port.
    original(resolver, LOCAL, job_name=job_name)
    resolver._expects_worker = tpu != LOCAL


def _cluster_spec(original: Callable[..., Any], resolver: Any) -> Any:
    """A script that was written for a remote TPU may look its worker up."""
    spec = original(resolver)
    if getattr(resolver, "_expects_worker", False):
        return type(spec)({resolver.task_type: [f"{_ADDRESS}:{_PORT}"]})
    return spec


def _create_client(original: Callable[..., None], client: Any, *args: Any, **kwargs: Any) -> None:
    # Given a zone and a project, it does not ask the metadata server for them.
    original(client, tpu=LOCAL, zone=LOCAL, project=LOCAL)


def _describe_node(original: Callable[..., Any], client: Any) -> dict[str, Any]:
    endpoints = [{"ipAddress": _ADDRESS, "port": _PORT}]
    return {"state": "READY", "health": "HEALTHY", "networkEndpoints": endpoints}


def _do_nothing(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    pass
