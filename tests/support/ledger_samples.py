"""Runs, locations and files for the tests of the ledger."""

import json
import os
import uuid
from contextlib import contextmanager

import pytest

STORES = ("memory", "sqlite", "folder", "postgres")
DURABLE = STORES[1:]


def record(ledger, task="Add two numbers", output="4", *, name=None, scope=None, run_id=None, **fields):
    """Write a successful run as the agent does. `fields` replaces any part of it."""
    fields = {"outcome": "success", "stop_reason": "accepted", "output": output, **fields}
    return ledger.record_run(run_id or uuid.uuid4().hex, task=task, name=name, scope=scope, summary="✅", fields=fields)


def recalled(ledger, task, *, name=None, scope=None, **options):
    return [memory.text for memory in ledger.recall(task, name=name, scope=scope, **options)]


def ids(entries):
    return [entry.id for entry in entries]


def read_json(path):
    return json.loads(path.read_bytes())


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".reflectory.lock"}


@contextmanager
def postgres_url():
    """The URL of an empty schema on the test server."""
    url = os.environ.get("REFLECTORY_TEST_POSTGRES")
    if not url:
        pytest.skip("no Postgres server: run under .ci/postgres, or set REFLECTORY_TEST_POSTGRES")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@contextmanager
def new_location(store, folder):
    if store == "postgres":
        with postgres_url() as url:
            yield url
    else:
        yield {"memory": None, "sqlite": folder / "runs.db", "folder": folder / "runs"}[store]
