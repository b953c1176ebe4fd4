"""gs:// paths. Each process has an empty network namespace, so no failure can reach a host."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from softpod.dropin.options import checked_options

OFFLINE = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def run_offline():
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace")

    def run(*arguments, **environment):
        result = subprocess.run(
            [*OFFLINE, sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_a_script_finds_its_bucket_in_a_folder(run_offline, tmp_path):
    bucket, inner = tmp_path / "a [bucket]", tmp_path / "inner"
    bucket.mkdir()
    run_offline(
        *("-m", "softpod", "--map-path", f"gs://bucket={bucket}"),
        *("--map-path", f"gs://bucket/inner/={inner}"),
        Path(__file__).with_name("bucket_cases.py"),
        BUCKET_FOLDER=str(bucket),
        INNER_FOLDER=str(inner),
    )


def test_the_client_is_displaced_after_tensorflow_is_imported(run_offline):
    script = """
import tensorflow as tf, softpod
softpod.install()
try:
    tf.io.read_file("gs://bucket/file")
except tf.errors.FailedPreconditionError as error:
    print(error.message)
"""
    assert "--map-path gs://bucket=DIR" in run_offline("-c", script)


@pytest.mark.parametrize("url", ["bucket", "s3://bucket", "gs://", "gs:///folder"])
def test_only_a_bucket_can_be_mapped(url):
    with pytest.raises(ValueError, match="gs://BUCKET"):
        checked_options(8, None, "float32", {url: "folder"})
