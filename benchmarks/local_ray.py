"""A private Ray cluster that talks to nothing but 127.0.0.1."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def local_cluster(cpus: int) -> Iterator[None]:
    """Its workers can import whatever this process can."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the cloud's metadata service where it runs, even with usage reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {**_PRIVATE, "HOME": home, "PYTHONPATH": os.pathsep.join(sys.path)}
        with mock.patch.dict(os.environ, environment):
            import ray

            # Ray read the variable that keeps it on loopback when it was imported, which may have been earlier.
            with mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
                options = {"include_dashboard": False, "object_store_memory": 100_000_000, "logging_level": "error"}
                ray.init("local", num_cpus=cpus, num_gpus=0, _temp_dir=home, **options)
                try:
                    yield
                finally:
                    ray.shutdown()
