"""What every store promises. Each test runs on memory, SQLite, a folder and Postgres."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from ledger_samples import DURABLE, ids, recalled, record

from reflectory.ledger import Ledger, LedgerError, NotFoundError, UsageError

ODD_TEXTS = ["", "重试 🙂", "nul\0byte", "half \ud83d pair", "'; DROP TABLE x; --", '%s ? "q" \\u0000', "a\r\nb\u2028"]
durable = pytest.mark.parametrize("location", DURABLE, indirect=True)


def test_a_new_ledger_is_empty(ledger):
    assert (list(ledger.entries()), ledger.lessons(), ledger.stats().tasks) == ([], [], 0)
    assert ledger.verify().ok


def test_each_kind_counts_its_own_ids(ledger):
    made = [record(ledger), ledger.add_goal("Launch"), record(ledger)]
    assert ids(made) == ["R-001", "G-001", "R-002"]
    assert ids(ledger.entries("Reflections")) == ["R-001", "R-002"]
    assert ids(ledger.entries()) == ["G-001", "R-001", "R-002"]


def test_ids_keep_their_order_past_999(ledger):
    with ledger.store.transaction() as tx:
        tx.reserve("reflection", 998)
    record(ledger)
    record(ledger)
    assert ids(ledger.entries()) == ["R-999", "R-1000"]


def test_an_entry_comes_back_as_it_was_written(ledger):
    fields = {"deep": {"b": [1, 2.5, None, True], "a": 2**70}, "texts": ODD_TEXTS, "keys": dict.fromkeys(ODD_TEXTS)}
    written = record(ledger, **fields)
    read = ledger.get("r-1")
    assert read.to_dict() == written.to_dict()
    assert {name: read[name] for name in fields} == fields
    assert list(read.deep) == ["b", "a"]


def test_any_text_can_be_a_run_id_name_scope_or_task(ledger):
    for text in ODD_TEXTS:
        entry = record(ledger, f"refund {text}", f"<{text}>", name=text, scope=text, run_id=f"id{text}", proved=True)
        assert ledger.find_run(f"id{text}").id == entry.id
        assert recalled(ledger, f"refund {text}", name=text, scope=text) == [f"<{text}>"]


def test_numbers_that_json_lacks_are_stored_as_null(ledger):
    assert record(ledger, score=float("nan"), seconds=[float("inf")]).score is None
    assert ledger.get("R-001").seconds == [None]


def test_changing_an_entry_that_was_handed_out_changes_nothing_stored(ledger):
    record(ledger, tags=["a"]).tags.append("b")
    ledger.get("R-001").tags.append("c")
    assert ledger.get("R-001").tags == ["a"]


def test_an_unknown_id_is_not_found(ledger):
    record(ledger)
    for entry_id in ("R-002", "G-001", "R-" + "9" * 5000, *ODD_TEXTS):
        with pytest.raises(NotFoundError, match="not found"):
            ledger.get(entry_id)


def test_a_run_has_one_entry_however_often_it_is_recorded(ledger):
    record(ledger, run_id="a", outcome="need_more_info")
    record(ledger, run_id="b")
    assert record(ledger, run_id="a").id == "R-001"
    assert [(entry.run_id, entry.outcome) for entry in ledger.entries()] == [("a", "success"), ("b", "success")]


def test_a_run_of_another_scope_is_neither_found_nor_replaced(ledger):
    record(ledger, output="theirs", run_id="a", scope="acme")
    assert ledger.find_run("a", scope=None) is None
    with pytest.raises(LedgerError, match="another scope"):
        record(ledger, run_id="a")
    assert ledger.find_run("a", scope="acme").output == "theirs"


def test_a_failed_change_leaves_no_entry_index_or_gap(ledger):
    record(ledger, "refund policy", "30 days", proved=True)
    with pytest.raises(ZeroDivisionError), ledger.store.transaction():
        record(ledger, "shipping costs", "free", proved=True, attempts=[{"strategy": "repair"}])
        ledger.feedback("R-001", correct=False)
        raise ZeroDivisionError
    assert (recalled(ledger, "refund policy"), recalled(ledger, "shipping costs")) == (["30 days"], [])
    assert ledger.strategy_record(name=None, scope=None) == {}
    assert record(ledger).id == "R-002"


def test_what_is_not_json_is_refused_and_nothing_is_written(ledger):
    with pytest.raises(UsageError, match="only JSON"):
        record(ledger, extra={1, 2})
    assert list(ledger.entries()) == []


def test_a_read_only_transaction_cannot_write(ledger):
    with ledger.store.read(), pytest.raises(LedgerError, match="read-only"):
        record(ledger)


def test_entries_are_filtered_by_field_and_time(ledger):
    start = datetime(2025, 11, 1, 12, tzinfo=UTC)
    for day, (scope, outcome) in enumerate([(None, "success"), ("acme", "failure"), ("acme", "success")]):
        ledger.clock = lambda day=day: start + timedelta(days=day)
        record(ledger, scope=scope, outcome=outcome)
    assert ids(ledger.entries(scope=None)) == ["R-001"]
    assert ids(ledger.entries(scope="acme", outcome="success", status="Done")) == ["R-003"]
    assert ids(ledger.entries(since="2025-11-02T12:00Z", until="2025-11-03T07:00-05:00")) == ["R-002"]
    assert ids(ledger.entries(since="1d")) == ["R-002", "R-003"]
    assert ids(ledger.entries(newest_first=True, limit=2)) == ["R-003", "R-002"]


def test_a_long_listing_is_complete_in_both_directions_and_allows_writes_meanwhile(ledger):
    with ledger.store.transaction():
        made = ids(record(ledger) for _ in range(401))
    assert ids(ledger.entries(newest_first=True)) == made[::-1]
    listing = ledger.entries("reflection")
    first = next(listing)
    ledger.add_goal("Written while listing")
    assert ids([first, *listing]) == made


def test_links_are_indexed_and_follow_changes(ledger):
    record(ledger, run_id="a", related_entries=["G-001"])
    record(ledger, run_id="b", related_entries=["G-001"])
    record(ledger, run_id="a", related_entries=["G-002"])
    with ledger.store.read() as tx:
        assert [tx.linking_ids(goal) for goal in ("G-001", "G-002", "G-003")] == [["R-002"], ["R-001"], []]


def test_threads_share_a_ledger(ledger):
    with ThreadPoolExecutor(12) as pool:
        outputs = list(pool.map(lambda n: ledger.get(record(ledger, output=str(n)).id).output, range(36)))
    assert outputs == [str(n) for n in range(36)]
    assert ids(ledger.entries()) == [f"R-{n:03d}" for n in range(1, 37)]


def test_a_closed_ledger_can_be_used_again(ledger):
    record(ledger)
    ledger.close()
    assert record(ledger).id == "R-002"


@durable
def test_two_open_ledgers_see_each_others_changes_at_once(ledger, location):
    with Ledger(location) as other:
        record(ledger, "refund policy", "30 days", proved=True)
        assert recalled(other, "refund policy") == ["30 days"]
        other.forget("R-001")
        assert recalled(ledger, "refund policy") == []
        assert ids([record(other), record(ledger)]) == ["R-002", "R-003"]


@durable
def test_a_change_is_unseen_until_it_is_complete(ledger, location):
    with Ledger(location) as other:
        with ledger.store.transaction():
            record(ledger)
            assert list(other.entries()) == []
        assert ids(other.entries()) == ["R-001"]
