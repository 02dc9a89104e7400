import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledger_samples import ids, read_json, recalled, record, snapshot

from reflectory.ledger import Ledger, LedgerError, UsageError

GOALS = [
    {"id": "G-005", "title": "学习", "status": "Done", "tags": "a, b", "notes": None, "own": {"x": [1, 2.5]}},
    {"id": "G-002", "action": "Out of order", "status": "open", "related_entries": ["G-005"]},
    {"id": "someday", "title": "An id of another form"},
]


@pytest.fixture
def theirs(tmp_path):
    folder = tmp_path / "theirs"
    folder.mkdir()
    (folder / "goal.json").write_text(json.dumps({"data": GOALS, "owner": "李", "metadata": {"purpose": "test"}}))
    source = Ledger(folder)
    record(source, "refund policy", "30 days", proved=True, lesson="Name the period")
    source.feedback("R-001", correct=True)
    return folder


def test_a_folder_comes_out_of_any_store_with_the_same_data(ledger, theirs, tmp_path):
    assert ledger.load(theirs) == ledger.export(tmp_path / "out") == 4
    for name in ("goal.json", "reflection.json"):
        assert read_json(tmp_path / "out" / name)["data"] == read_json(theirs / name)["data"]
    goals = read_json(tmp_path / "out/goal.json")
    assert (goals["owner"], goals["metadata"]["purpose"]) == ("李", "test")
    assert not [warning for warning in Ledger(tmp_path / "out").verify().warnings if "checksum" in warning]
    assert ledger.add_goal("Next").id == "G-006"


ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT | st.sampled_from(["note", "answer"]), inner),
    max_leaves=5,
)
KNOWN = """title status created_at tags related_entries run_id name scope task output outcome proved lesson feedback
attempts usage issues score seconds recalled lessons_followed suspended_by forgotten energy_match energy_zone"""


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(KNOWN.split()), ANY_JSON, min_size=8))
def test_no_value_typed_into_a_field_breaks_reading_or_is_lost(tmp_path_factory, fields):
    folder = tmp_path_factory.mktemp("edited")
    entry = {"id": "R-001", "run_id": "a", "task": "refund", "output": "x", "proved": True, **fields}
    (folder / "reflection.json").write_text(json.dumps([entry]))
    ledger = Ledger(folder / "runs.db")
    ledger.load(folder, trust=True)
    for read in (ledger.stats, ledger.lessons, ledger.verify, lambda: recalled(ledger, "refund")):
        read()
    assert ledger.export(folder / "out.csv") == ledger.export(folder / "out") == 1
    assert read_json(folder / "out/reflection.json")["data"] == [entry]


def test_an_imported_run_teaches_nothing_until_it_is_confirmed_here(ledger, theirs, tmp_path):
    ledger.load(theirs)
    assert recalled(ledger, "refund policy") == []
    assert [lesson.state for lesson in ledger.lessons()] == ["unconfirmed"]
    ledger.export(tmp_path / "out")
    assert recalled(Ledger(tmp_path / "out"), "refund policy") == []
    ledger.feedback("R-001", correct=True)
    assert sorted(recalled(ledger, "refund policy")) == ["30 days", "Name the period"]


def test_a_trusted_import_keeps_what_was_learned(ledger, theirs):
    ledger.load(theirs, trust=True)
    assert "30 days" in recalled(ledger, "refund policy")


def test_importing_again_with_trust_lifts_the_doubt_of_the_first_import(ledger, theirs):
    ledger.load(theirs)
    assert ledger.load(theirs, trust=True) == 0
    assert "30 days" in recalled(ledger, "refund policy")


def test_importing_again_adds_nothing_and_does_not_bring_back_a_forgotten_run(ledger, theirs):
    ledger.load(theirs, trust=True)
    ledger.forget("R-001")
    assert ledger.load(theirs, trust=True) == 0
    assert recalled(ledger, "refund policy") == []


def test_a_taken_id_stops_the_import_unless_it_may_be_renumbered(ledger, theirs):
    record(Ledger(theirs), "follow-up", recalled=["R-001"])
    record(ledger, "ours")
    with pytest.raises(LedgerError, match=r"R-001.*renumber"):
        ledger.load(theirs)
    assert ids(ledger.entries()) == ["R-001"]
    ledger.load(theirs, renumber=True)
    assert [ledger.get(f"R-{number}").task for number in (1, 2, 3)] == ["ours", "follow-up", "refund policy"]
    assert ledger.get("R-002").recalled == ["R-003"]
    assert ledger.load(theirs, renumber=True) == 0


def test_renumbered_entries_are_not_added_twice(ledger, tmp_path):
    source = Ledger(tmp_path / "source")
    source.add_task("Their task", goal_id=source.add_goal("Theirs").id)
    ledger.add_goal("Ours")
    assert [ledger.load(source.location, renumber=True) for _ in range(2)] == [2, 0]
    assert ledger.get(ledger.get("T-001").goal_id).title == "Theirs"


def test_a_mistyped_source_is_not_imported_as_empty(tmp_path):
    for source, message in ((tmp_path / "typo.db", "no ledger at"), (tmp_path, "holds no ledger")):
        with pytest.raises(LedgerError, match=message):
            Ledger().load(source)
    assert list(tmp_path.iterdir()) == []


def test_a_ledger_is_not_imported_into_or_exported_over_itself(theirs):
    for call in (Ledger(theirs).load, Ledger(theirs).export):
        with pytest.raises(UsageError, match=r"itself|own folder"):
            call(theirs)


def test_an_export_replaces_other_entries_only_when_told_to(theirs):
    ledger, before = Ledger(), snapshot(theirs)
    record(ledger, "ours")
    with pytest.raises(LedgerError, match="overwrite"):
        ledger.export(theirs)
    assert snapshot(theirs) == before
    ledger.export(theirs, overwrite=True)
    record(ledger, "later")
    ledger.export(theirs)
    assert [entry.task for entry in Ledger(theirs).entries()] == ["ours", "later"]


def test_a_spreadsheet_gets_text_as_text_and_numbers_as_numbers(tmp_path):
    ledger = Ledger()
    formulas = ['=HYPERLINK("x")', "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "＝1"]
    plain = ['a,b;"c"\n=d', "重试"]
    for text in formulas + plain:
        record(ledger, text, text, name=text, score=0.5, usage={"total_tokens": 12})
    record(ledger, output="x" * 40_000)
    ledger.export(tmp_path / "runs.csv")
    assert (tmp_path / "runs.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "runs.csv", encoding="utf-8-sig", newline="") as file:
        *rows, long = csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)
    for column in ("task", "output", "name"):
        assert [row[column] for row in rows] == [f"'{text}" for text in formulas] + plain
    assert (rows[0]["score"], rows[0]["tokens"]) == (0.5, 12)
    assert len(long["output"]) < 32_767 and "40000 characters in all" in long["output"][-100:]
