"""However a script names its TPU, nothing leaves the process."""

import socket
import sys
import urllib.request

import pytest
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.distribute.cluster_resolver.tpu import tpu_cluster_resolver
from tensorflow.python.distribute.failure_handling import failure_handling_util
from tensorflow.python.eager import context

Resolver = tf.distribute.cluster_resolver.TPUClusterResolver
ADDRESS = "grpc://tpu.invalid:8470"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Blocks Python's sockets, and the calls through which TensorFlow would open its own."""
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise AssertionError(f"a connection was attempted: {args}")

    for owner, name in [
        (socket.socket, "connect"),
        (socket.socket, "connect_ex"),
        (socket, "getaddrinfo"),
        (urllib.request, "urlopen"),
        (context.Context, "set_server_def"),
        (context.Context, "update_server_def"),
        (pywrap_tfe, "TF_PickUnusedPortOrDie"),
        (tf.distribute.Server, "__init__"),
        (tf.compat.v1.Session, "__init__"),
    ]:
        monkeypatch.setattr(owner, name, refuse)
    yield
    assert not attempts  # Even if the caller swallowed the error.


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"tpu": ""},
        {"tpu": "local"},
        {"tpu": "node-1"},
        {"tpu": b"node-1"},
        {"tpu": ["node-1"]},
        {"tpu": ADDRESS},
        {"tpu": "node-1", "zone": "a-zone", "project": "a-project"},
        {"tpu": "node-1", "coordinator_name": "coordinator", "job_name": "tpu_worker"},
    ],
    ids=str,
)
def test_any_name_finds_the_same_tpu(arguments):
    resolver = Resolver(**arguments)
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    assert resolver.master() == ""
    assert resolver.num_accelerators() == {"TPU": 8}
    assert tf.distribute.TPUStrategy(resolver).num_replicas_in_sync == 8


@pytest.mark.parametrize(
    "variable", ["TPU_NAME", "COLAB_TPU_ADDR", "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS"]
)
def test_the_environment_cannot_name_another_tpu(variable, monkeypatch):
    monkeypatch.setenv(variable, "tpu.invalid:8470")
    assert tf.distribute.TPUStrategy(Resolver.connect()).num_replicas_in_sync == 8
    assert tf.distribute.TPUStrategy().num_replicas_in_sync == 8


def test_a_script_for_a_remote_tpu_finds_one_worker():
    assert len(Resolver().cluster_spec().as_dict()["worker"]) == 1
    assert Resolver("local").cluster_spec().as_dict() == {}


def test_connecting_to_an_address_does_nothing():
    tf.config.experimental_connect_to_host(ADDRESS)
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": ["tpu.invalid:1"]}))
    with tf.device("/job:worker/task:0"):
        assert tf.add(1, 2) == 3


@pytest.mark.parametrize("name", [None, "node-1", ADDRESS])
def test_the_cloud_client_reports_a_healthy_tpu(name):
    client = tpu_cluster_resolver.client.Client(name)
    client.configure_tpu_version(tf.__version__, restart_type="ifNeeded")
    client.wait_for_healthy(timeout_s=0)
    client.runtime_version()
    assert client.state() == "READY"
    assert client.get_local_ip() == "127.0.0.1"


def test_the_separate_client_package_is_patched_when_it_is_imported(tmp_path, monkeypatch):
    if "cloud_tpu_client" in sys.modules:
        pytest.skip("the real package is installed, and the test above covers it")
    (tmp_path / "cloud_tpu_client").mkdir()
    (tmp_path / "cloud_tpu_client/__init__.py").write_text("from .client import Client")
    (tmp_path / "cloud_tpu_client/client.py").write_text(
        "class Client:\n"
        "    def __init__(self, tpu=None, zone=None, project=None): assert zone and project\n"
        "    def fail(self, *args): raise AssertionError('this would have gone out')\n"
        "    configure_tpu_version = get_local_ip = _fetch_cloud_tpu_metadata = fail\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from cloud_tpu_client import Client

    del sys.modules["cloud_tpu_client"], sys.modules["cloud_tpu_client.client"]
    Client("node-1").configure_tpu_version("nightly")


def test_preemption_handling_does_not_ask_where_it_is_running():
    assert "GCE" not in failure_handling_util.detect_platform().name


def test_keras_backups_do_not_ask_where_they_are_running(strategy):
    utils = pytest.importorskip("tf_keras.src.distribute.distributed_file_utils")
    assert not utils.support_on_demand_checkpoint_callback(strategy)
