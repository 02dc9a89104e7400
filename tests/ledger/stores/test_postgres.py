import os
import socket
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledger_samples import ids, postgres_url, recalled, record

from reflectory.ledger import Ledger, LedgerError, ReflectoryError

psycopg = pytest.importorskip("psycopg")


@pytest.fixture
def url():
    with postgres_url() as address:
        yield address


@pytest.fixture
def server():
    control = os.environ.get("REFLECTORY_TEST_POSTGRES_CONTROL")
    if not control:
        pytest.skip("no Postgres server that may be restarted: run under .ci/postgres")
    if os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.skip("a restart would cut the tests that run beside this one: run without -n")
    return lambda action: subprocess.run([control, action], check=True)


def connections(url, name):
    with psycopg.connect(url) as observer:
        return observer.execute("SELECT pid FROM pg_stat_activity WHERE application_name = %s", [name]).fetchall()


def refusal(url):
    """All that a log would show of the error."""
    with pytest.raises(ReflectoryError) as caught:
        Ledger(url)
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value)


def test_connections_are_reused_and_bounded(url):
    name = url[-32:]
    with Ledger(f"{url}&application_name={name}") as ledger:
        first = connections(url, name)
        for _ in range(5):
            ledger.get(record(ledger).id)
        assert connections(url, name) == first and len(first) == 1
        with ThreadPoolExecutor(30) as pool:
            list(pool.map(lambda _: ledger.get(record(ledger).id), range(60)))
        assert len(connections(url, name)) <= 9


def test_two_schemas_of_one_database_are_two_ledgers(url):
    with postgres_url() as other, Ledger(url) as one, Ledger(other) as two:
        assert ids([record(one), record(two)]) == ["R-001", "R-001"]


@pytest.mark.slow
@pytest.mark.parametrize("action", ["restart", "crash"])
def test_an_open_ledger_outlives_a_restart(url, server, action):
    with Ledger(url) as ledger:
        record(ledger, "refund policy", "30 days", proved=True)
        server(action)
        assert recalled(ledger, "refund policy") == ["30 days"]
        assert record(ledger).id == "R-002"


@pytest.mark.slow
def test_runs_recorded_during_a_crash_have_exactly_one_entry(url, server):
    def write(writer):
        with ledgers[writer] as ledger:
            made = [record(ledger).run_id]
            while not crash.done():
                made.append(record(ledger).run_id)
            return [*made, record(ledger).run_id]

    ledgers = [Ledger(url) for _ in range(4)]
    with ThreadPoolExecutor(5) as pool:
        crash = pool.submit(server, "crash")
        acknowledged = [run_id for made in pool.map(write, range(4)) for run_id in made]
    crash.result()
    with Ledger(url) as ledger:
        assert sorted(entry.run_id for entry in ledger.entries()) == sorted(acknowledged)


@pytest.mark.slow
def test_a_server_that_stays_down_is_an_error_and_the_ledger_works_when_it_is_back(url, server, monkeypatch):
    monkeypatch.setattr("reflectory.ledger.stores.postgres.RECONNECT_SECONDS", 0)
    with Ledger(url) as ledger:
        server("stop")
        try:
            with pytest.raises(LedgerError, match="Check that the server is up"):
                record(ledger)
        finally:
            server("start")
        assert record(ledger).id == "R-001"


def test_the_password_is_in_no_repr_and_no_refusal_of_the_server(url):
    password = psycopg.conninfo.conninfo_to_dict(url).get("password")
    if not password:
        pytest.skip("the test server takes no password")
    with Ledger(url) as ledger:
        assert password not in repr(ledger) + ledger.location and ":***@" in repr(ledger)
    shown = refusal(url.replace(password, "wr0ng-one"))
    assert "authentication failed" in shown and "wr0ng-one" not in shown


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:hunter2@{address}/db",
        "postgres://me:hunter%402@{address}/db",
        "postgresql+psycopg://me:hunter2@{address}/db",
        "postgresql://me@{address}/db?password=hunter2",
        "postgresql://me:hunter2@{address}/db?nonsense=1",
        "postgresql://me:hunter2@{address}/db?nonsense",
        "postgresql://me:hunter%zz@{address}/db",
        "postgresql://me:x@hunter2@{address}/db",
        "postgresql://me:x/hunter2@{address}/db",
        "postgresql://me:hunter2#?@{address}/db",
        "postgresql://me:hunter2 x@{address}/db",
        "postgresql://me:hunter2:{address}/db",
        "postgresql:/me:hunter2@{address}/db",
        "mysql://me:hunter2@{address}/db",
        "me:hunter2@{address}/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_the_password_is_in_no_error_however_the_url_is_mistyped(form):
    with socket.socket() as deaf:  # Bound but not listening, so a connection is refused at once.
        deaf.bind(("127.0.0.1", 0))
        assert "hunter" not in refusal(form.format(address=f"127.0.0.1:{deaf.getsockname()[1]}"))
