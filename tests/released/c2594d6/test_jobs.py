"""A job that the release left partly done goes on, and pays only for the rest."""

import pytest

from tests.released.c2594d6.approvals import SCOPE, restored
from tests.released.c2594d6.jobs import FINISHED, HOME, KINDS, REST, run_job

PAUSED = len(FINISHED)


@pytest.mark.parametrize(("kind", "made"), [("checkpointer", []), ("ledger-only", ["charge A-1042"])])
def test_only_the_rest_is_run_and_the_paused_task_still_waits(kind, made, tmp_path):
    shop = restored(kind, tmp_path, home=HOME, checkpointer=KINDS[kind])
    results = run_job(shop, kind)
    assert (shop.asked, shop.made) == (REST, made)
    assert results[PAUSED].stop_reason == "needs_input"
    assert [result.output for result in results if result.ok] == ["Done."] * (len(FINISHED) + len(REST))
    ids = [f"R-{number:03}" for number in range(1, len(results) + 1)]
    assert [result.entry.id for result in results] == [entry.id for entry in shop.ledger.entries("reflection")] == ids


def test_the_paused_task_takes_its_approval_and_the_job_is_then_done(tmp_path):
    shop = restored("checkpointer", tmp_path, home=HOME)
    paused = run_job(shop, "checkpointer")[PAUSED]
    assert shop.agent.resume(paused.thread_id, scope=SCOPE, approve={paused.waiting[0].id: True}).ok
    shop.asked.clear()
    results = run_job(shop, "checkpointer")
    assert all(result.ok for result in results)
    assert (shop.asked, shop.made) == ([], ["refund A-1042 9500 card"])
    assert len(list(shop.ledger.entries("reflection"))) == len(results)
