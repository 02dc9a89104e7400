"""Ledgers of every format so far must open. The files in formats/ are never edited: a new format adds one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ledger_samples import ids, recalled, record

from reflectory.ledger import Ledger, LedgerError, UsageError
from reflectory.ledger.stores.migrations import MIGRATIONS

FORMATS = Path(__file__).with_name("formats")
OWNER = {"name": "support", "scope": "acme"}
databases = pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)


def restored(version, folder):
    if (FORMATS / version).is_dir():
        return shutil.copytree(FORMATS / version, folder / "old")
    with closing(sqlite3.connect(folder / "old.db")) as connection:
        connection.executescript((FORMATS / f"{version}.sql").read_text(encoding="utf-8"))
    return folder / "old.db"


def sql(ledger, statement):
    with ledger.store.transaction() as tx:
        return tx.rows(statement) if statement.startswith("SELECT") else tx.do(statement)


@pytest.mark.parametrize("version", ["StructureDNA-v1.0", *MIGRATIONS])
def test_a_ledger_of_each_format_opens_recalls_and_takes_changes(version, tmp_path):
    ledger = Ledger(restored(version, tmp_path))
    assert (ids(ledger.entries()), ledger.get("G-001").title) == (["G-001", "R-001", "R-002"], "发布 the site")
    assert (ledger.verify().errors, ledger.verify().warnings) == ((), ())
    assert sorted(recalled(ledger, "refund period", **OWNER)) == ["30 days", "Name the period in days"]
    assert recalled(ledger, "退款", **OWNER) == ["14 days"]
    assert ledger.strategy_record(**OWNER) == {"repair": (1, 1, 50)}
    ledger.forget("R-001", scope="acme")
    assert recalled(ledger, "refund period", **OWNER) == []
    assert record(ledger).id == "R-003"


def test_the_stored_index_is_the_one_that_this_version_derives(tmp_path):
    ledger = Ledger(restored(list(MIGRATIONS)[-1], tmp_path))
    stored = sql(ledger, "SELECT * FROM reflectory_terms ORDER BY term")
    ledger.verify(fix=True)
    assert sql(ledger, "SELECT * FROM reflectory_terms ORDER BY term") == stored, "add a migration with REINDEX"


@databases
def test_a_newer_format_is_refused_by_name(ledger, location):
    sql(ledger, "INSERT INTO reflectory_migrations VALUES ('9999_future')")
    with pytest.raises(LedgerError, match=r"newer format \(migration 9999_future\).*upgrade"):
        Ledger(location)


@databases
def test_a_migration_runs_whole_or_not_at_all_and_only_once(ledger, location, monkeypatch):
    record(ledger)
    create = "CREATE TABLE reflectory_later (n BIGINT)"
    monkeypatch.setitem(MIGRATIONS, "9999_later", (create, "NOT SQL"))
    with pytest.raises(LedgerError):
        Ledger(location)
    monkeypatch.setitem(MIGRATIONS, "9999_later", (create, "INSERT INTO reflectory_later VALUES (1)"))
    assert ids(Ledger(location).entries()) == ids(Ledger(location).entries()) == ["R-001"]
    assert sql(ledger, "SELECT n FROM reflectory_later") == [(1,)]


@databases
def test_verify_notices_rows_deleted_by_hand_and_takes_them_out_of_recall(ledger):
    record(ledger, "refund policy", "deleted", proved=True)
    record(ledger, "refund period", "kept", proved=True)
    sql(ledger, "DELETE FROM reflectory_entries WHERE id = 'R-001'")
    assert "verify --fix" in ledger.verify().warnings[0]
    assert ledger.verify(fix=True).warnings == ()
    assert recalled(ledger, "refund policy") == ["kept"]


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes.db").write_text("my notes\n" * 100)
    with pytest.raises(LedgerError, match=r"notes\.db.*not a database"):
        Ledger(tmp_path / "notes.db")
    assert (tmp_path / "notes.db").read_text() == "my notes\n" * 100


def test_a_ledger_can_share_a_database_with_other_tables(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript("CREATE TABLE entries (n); INSERT INTO entries VALUES (7); PRAGMA user_version = 9")
        record(Ledger(tmp_path / "app.db"))
        assert connection.execute("SELECT * FROM entries, pragma_user_version").fetchall() == [(7, 9)]


@pytest.mark.parametrize("place", ["", " ", "a\0b", 7, "s3://bucket/runs", "sqlite:///runs.db"])
def test_what_is_no_location_is_refused_with_the_choices(place):
    with pytest.raises(UsageError, match="Give a folder, a file ending in"):
        Ledger(place)


@pytest.mark.parametrize("place", ["file", "file/runs", "file/runs.db", "reflection.json"])
def test_a_file_in_place_of_a_folder_is_refused(place, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LedgerError, match="file"):
        Ledger(tmp_path / place)
