"""These tests share one process, which has a TPU of eight cores."""

import os
from pathlib import Path

import pytest

from softpod import dropin

# For the tests that start a Python of their own.
os.environ["PYTHONPATH"] = str(Path(dropin.__file__).parents[2])
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
dropin.install(cores=8)


@pytest.fixture(scope="session")
def resolver():
    import tensorflow as tf

    return tf.distribute.cluster_resolver.TPUClusterResolver("local")


@pytest.fixture(scope="session")
def topology(resolver):
    import tensorflow as tf

    return tf.tpu.experimental.initialize_tpu_system(resolver)


@pytest.fixture
def strategy(resolver, topology):
    """A replica on each of the eight cores."""
    import tensorflow as tf

    return tf.distribute.TPUStrategy(resolver)
