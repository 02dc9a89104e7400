"""The private server that `.ci/postgres` starts."""

import os
import subprocess

import pytest


def control_of_server():
    """A function of "restart", "crash", "stop" or "start". The test is skipped if it may not do those."""
    if not (program := os.environ.get("REFLECTORY_TEST_POSTGRES_CONTROL")):
        pytest.skip("no Postgres server that may be restarted: run under .ci/postgres")
    if os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.skip("a restart would cut the tests that run beside this one: run without -n")
    return lambda action: subprocess.run([program, action], check=True)
