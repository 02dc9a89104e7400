"""A folder that people and other programs edit too."""

import hashlib
import json
import shlex

import pytest
from ledger_samples import ids, read_json, recalled, record, snapshot

from reflectory.ledger import Ledger, LedgerError
from reflectory.ledger.stores import folder as folder_store

GOAL = {
    "id": "G-001",
    "title": "学习 – café",
    "status": "done",
    "created_at": "2025-11-03T09:00:00+08:00",
    "updated_at": "2025-11-03T09:00:00+08:00",
    "tags": ["a", "b"],
    "notes": None,
    "custom": {"深": [1, 2.5]},
}


def envelope(*entries, **more):
    document = {"module": "goal", "schema": "StructureDNA-v1.0", "data": list(entries), **more}
    return json.dumps(document, ensure_ascii=False, indent=2)


def write(folder, content, name="goal.json"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def edit(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def checksum(document):
    return "sha256:" + hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_reading_writes_nothing(tmp_path):
    ledger = Ledger(tmp_path / "new")
    assert (list(ledger.entries()), recalled(ledger, "task"), ledger.verify().ok) == ([], [], True)
    assert list(tmp_path.iterdir()) == []


def test_a_new_entry_leaves_all_else_as_it_was(tmp_path):
    odd = {**GOAL, "id": "G-007", "status": "Cancelled", "tags": "a, b"}
    write(tmp_path, envelope(GOAL, odd, author="李", metadata={"purpose": "测试"}))
    write(tmp_path, "[]\r\n", "schedule.json")
    write(tmp_path, json.dumps({"registry": "mine", "ledgers": [{"module": "habit", "x": 1}]}), "manifest.json")
    assert Ledger(tmp_path).add_goal("New").id == "G-008"
    goals, manifest = read_json(tmp_path / "goal.json"), read_json(tmp_path / "manifest.json")
    assert (goals["data"][:2], goals["author"], goals["metadata"]["purpose"]) == ([GOAL, odd], "李", "测试")
    assert "学习 – café".encode() in (tmp_path / "goal.json").read_bytes()
    assert (tmp_path / "schedule.json").read_bytes() == b"[]\r\n"
    assert (manifest["registry"], manifest["ledgers"][0]) == ("mine", {"module": "habit", "x": 1})


def test_checksums_and_the_manifest_follow_the_published_recipe(tmp_path):
    write(tmp_path, envelope(GOAL, author="sorts before data", zone="sorts after it"))
    ledger = Ledger(tmp_path)
    ledger.add_goal("目标")
    record(ledger)
    manifest = read_json(tmp_path / "manifest.json")
    assert [row["module"] for row in manifest["ledgers"]] == ["goal", "reflection"]
    for row in manifest["ledgers"]:
        document = read_json(tmp_path / f"{row['module']}.json")
        stated, document["metadata"]["checksum"] = document["metadata"]["checksum"], "sha256:pending"
        assert stated == row["checksum"] == checksum(document)
    assert manifest["metadata"].pop("checksum") == checksum(manifest)


SAVED = {
    "byte-order mark": envelope(GOAL).encode("utf-8-sig"),
    "CRLF": envelope(GOAL).replace("\n", "\r\n"),
    "UTF-16": envelope(GOAL).encode("utf-16"),
    "UTF-16 big-endian without a mark": envelope(GOAL).encode("utf-16-be"),
    "bare list": json.dumps([GOAL]),
    "bare entry": json.dumps(GOAL),
    "Done": envelope({**GOAL, "status": "Done"}),
    "full-width letters and a full stop": envelope({**GOAL, "status": "ｄｏｎｅ."}),
    "tags as text": envelope({**GOAL, "tags": "a, b"}),
    "placeholder checksum": envelope(GOAL, metadata={"checksum": "sha256:TODO"}),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    write(tmp_path, SAVED[form])
    assert [entry.to_dict() for entry in Ledger(tmp_path).entries(status="done")] == [GOAL]
    Ledger(tmp_path).add_goal("New")
    assert Ledger(tmp_path).get("G-001").to_dict() == GOAL


def test_other_spellings_of_a_status_and_times_without_an_offset_are_understood(tmp_path):
    write(tmp_path, envelope({**GOAL, "status": "cancelled", "created_at": "2025-11-03 09:00"}))
    assert ids(Ledger(tmp_path).entries(status="canceled", since="2025-11-03", until="2025-11-04")) == ["G-001"]


DAMAGED = {
    "line 6 is not JSON": envelope(GOAL).replace('"G-001"', "G-001"),
    "line 1 .*no comments": "// mine\n" + envelope(GOAL),
    "comma": '[{"id": "G-001"},\n]',
    "line 1 is empty": "",
    "line 7 is not UTF-8": envelope({**GOAL, "title": "café", "custom": 1}).encode("cp1252"),
    "repeats the id 'G-001'": envelope(GOAL, GOAL),
    'entry 2 has no "id"': envelope(GOAL, {"title": "x"}),
    "has the key 'title' twice": '[{"id": "G-001", "title": "a", "title": "b"}]',
    'has no "data" list': json.dumps({"goals": [GOAL]}),
    "newer than StructureDNA-v1.0": envelope(GOAL, schema="StructureDNA-v2.0"),
    "nested too deeply": "[" * 100_000,
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_file_is_named_and_left_alone(tmp_path, fault):
    ledger = Ledger(tmp_path)
    ledger.add_goal("Launch")
    sound = (tmp_path / "goal.json").read_bytes()
    write(tmp_path, DAMAGED[fault])
    before = snapshot(tmp_path)
    for call in (lambda: Ledger(tmp_path), lambda: ledger.add_goal("New")):
        with pytest.raises(LedgerError, match=f"goal.json .*{fault}"):
            call()
    assert snapshot(tmp_path) == before
    write(tmp_path, sound)
    assert ledger.add_goal("New").id == "G-002"


def test_an_edit_between_two_calls_is_seen_and_kept(tmp_path):
    ledger = Ledger(tmp_path)
    record(ledger, "refund policy", "30 days", proved=True)
    edit(tmp_path / "reflection.json", "30 days", "14 days")
    assert recalled(ledger, "refund policy") == ["14 days"]
    record(ledger)
    assert Ledger(tmp_path).get("R-001").output == "14 days"


def test_an_edit_during_a_change_wins(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.add_goal("Launch")
    with pytest.raises(LedgerError, match="edited during this change"), ledger.store.transaction():
        ledger.add_goal("Ours")
        edit(tmp_path / "goal.json", "Launch", "Theirs")
    assert [entry.title for entry in ledger.entries()] == ["Theirs"]


def test_the_id_of_an_entry_deleted_by_hand_is_not_used_again(tmp_path):
    record(Ledger(tmp_path), "refund policy", proved=True)
    write(tmp_path, json.dumps(read_json(tmp_path / "reflection.json") | {"data": []}), "reflection.json")
    assert record(Ledger(tmp_path)).id == "R-002"


def test_a_stale_checksum_is_reported_never_refused_and_can_be_renewed(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.add_goal("Launch")
    edit(tmp_path / "goal.json", "Launch", "Edited")
    found = ledger.verify()
    assert found.ok and [warning.split(":")[0] for warning in found.warnings] == ["goal.json", "manifest.json"]
    assert ledger.verify(fix=True).warnings == ()
    assert Ledger(tmp_path).get("G-001").title == "Edited"


def test_verify_reports_a_file_that_the_manifest_lists_and_the_folder_lacks(tmp_path):
    record(Ledger(tmp_path))
    (tmp_path / "reflection.json").unlink()
    (error,) = Ledger(tmp_path).verify().errors
    assert "reflection.json" in error and "missing" in error
    assert Ledger(tmp_path).verify(fix=True).errors == (error,)


def test_verify_names_broken_links_statuses_and_times(tmp_path):
    write(tmp_path, envelope({**GOAL, "status": "someday", "due": "Friday", "related_entries": ["S-009"]}))
    assert Ledger(tmp_path).verify().warnings == (
        "G-001 has the unknown status 'someday'.",
        "G-001 has due 'Friday', which is no ISO 8601 time.",
        "G-001 links to S-009, which does not exist.",
    )


def test_a_linked_private_file_stays_linked_and_private(tmp_path):
    write(tmp_path, envelope(GOAL), "elsewhere.json")
    (tmp_path / "elsewhere.json").chmod(0o600)
    (tmp_path / "goal.json").symlink_to("elsewhere.json")
    Ledger(tmp_path).add_goal("New")
    assert len(read_json(tmp_path / "elsewhere.json")["data"]) == 2
    assert (tmp_path / "elsewhere.json").stat().st_mode & 0o777 == 0o600


def test_a_large_folder_names_the_command_that_moves_it_once(tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from reflectory.cli import build_app

    ledger = Ledger(tmp_path / "my runs")
    record(ledger, "refund policy", "30 days", proved=True)
    monkeypatch.setattr(folder_store, "SLOW_BYTES", 100)
    with pytest.warns(UserWarning, match="Move it to SQLite") as caught:
        record(ledger)
        record(ledger)
    (advice,) = (each for each in caught if each.category is UserWarning)
    command = shlex.split(str(advice.message).split(": reflectory ")[1])
    assert CliRunner().invoke(build_app(), command).exit_code == 0
    assert recalled(Ledger(command[-1]), "refund policy") == ["30 days"]
