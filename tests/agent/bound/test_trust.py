"""Under `max_error`, an agent earns the right to answer alone, and loses it."""

from datetime import UTC, datetime, timedelta

import pytest
from bound_samples import CLEAR, WORDS, account, adding, always, bounded, guessing, messages, stream, sums, taught
from embedding_samples import asks, said
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from reflectory import Agent, Ledger, Policy, Verdict, checks, outcome
from reflectory.ledger.stores import memory
from reflectory.ledger.trust.account import BOOKS
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

ENOUGH = 20
"""Spotless verdicts that earn a balance of 1 under a bound of 20%."""


def trusted(executor=adding, tasks=40, **options):
    stream(agent := bounded(executor, **options), sums(tasks))
    return agent


def next_audit(agent, start=1000):
    return next(result for each in sums(200, start) if (result := agent.run(each["task"])).needs_review)


def test_an_empty_ledger_is_unsure_and_says_what_it_will_take():
    agent = bounded(max_error=0.05)
    result = agent.run("4 + 0")
    assert (result.ok, result.stop_reason, result.output, result.unsure) == (False, "unsure", "4", ["answer"])
    [claim] = result.claims
    assert (claim.key, claim.value, claim.source, claim.confidence) == ("answer", "4", "model", None)
    assert (claim.ok, claim.needs_review, claim.doubt, claim.verdicts_needed) == (False, True, result.why, 30)
    assert "0 verdicts" in result.why and "about 30 more" in result.why
    assert [entry.id for entry in agent.review()] == [result.entry.id]


def test_claims_are_on_trial_until_their_verdicts_have_paid_in():
    results = stream(bounded(max_error=0.05), sums(32))
    assert [result.ok for result in results] == [False] * 30 + [True] * 2
    assert "on trial: the account's balance is 0.75" in results[25].why
    assert (results[25].claims[0].chance, results[-1].unsure, results[-1].to_dict()["claims"][0]["ok"]) == (1, [], True)


def test_each_claim_is_audited_with_the_chance_that_it_is_charged_by():
    agent = trusted(max_error=0.1)
    claims = [result.claims[0] for result in stream(agent, sums(300, 100))]
    due, spread = sum(each.chance for each in claims), sum(each.chance * (1 - each.chance) for each in claims) ** 0.5
    assert abs(sum(each.needs_review for each in claims) - due) < 2.5 * spread
    assert 20 < due < 60
    before, audit = account(agent).books[0], next_audit(agent)
    deposits = 0.1 * (account(agent).latest - claims[-1].booking.number)
    agent.feedback(audit.entry.id, correct=False)
    assert account(agent).books[0] == pytest.approx(before + deposits - BOOKS[0].charge(audit.claims[0].chance))


def test_audit_is_the_least_share_and_zero_turns_audits_off():
    assert min(each.claims[0].chance for each in stream(trusted(audit=0.6), sums(20, 100))) == 0.6
    assert not any(each.needs_review for each in stream(trusted(audit=0), sums(40, 100)))


def test_confirming_the_easy_ones_first_earns_nothing():
    agent = trusted(tasks=21, max_error=0.05)
    first, *later = stream(agent, sums(40, 100), reviews=False)
    for result in later:
        agent.feedback(result.entry.id, correct=True)
    held = agent.run("7 + 0")
    assert (held.ok, f"{first.entry.id} is the oldest that waits" in held.why) == (False, True)
    agent.feedback(first.entry.id, correct=True)
    assert agent.run("8 + 0").ok


def test_when_nobody_reviews_the_audits_it_stops_and_names_the_oldest():
    agent = trusted(tasks=ENOUGH, audit=1)
    results = stream(agent, sums(25, 100), reviews=False)
    assert [result.ok for result in results] == [True] * 20 + [False] * 5
    assert "verdicts are overdue: 24 wait for one, and 20 have gone out" in results[-1].why
    assert f"Review {results[0].entry.id}" in results[-1].why
    for entry in agent.review(limit=3):
        agent.feedback(entry.id, correct=True)
    assert agent.run("7 + 0").ok


def test_audits_that_find_errors_stop_the_answers():
    broken = []
    agent = trusted(lambda task: "-1" if broken else adding(task))
    broken.append(True)
    results = stream(agent, sums(40, 100))
    assert 0 < sum(result.ok for result in results) < 20
    assert not any(result.ok for result in results[-15:])


def test_a_verdict_counts_once_and_a_change_of_mind_is_followed():
    audit = next_audit(agent := trusted())
    balances = []
    for correct in (True, True, False, False, True):
        agent.feedback(audit.entry.id, correct=correct)
        balances.append(account(agent).books[0])
    charge = BOOKS[0].charge(audit.claims[0].chance)
    assert [balances[0] - each for each in balances] == pytest.approx([0, 0, charge, charge, 0])


def test_praise_that_nobody_asked_for_earns_nothing_and_complaints_stop_it():
    agent = trusted(audit=0, tasks=ENOUGH)
    results, before = stream(agent, sums(10, 100)), account(agent)
    for result in results:
        agent.feedback(result.entry.id, correct=True)
    assert (account(agent), agent.run("7 + 0").confidence) == (before, results[0].confidence)
    for result in results[:4]:
        agent.feedback(result.entry.id, correct=False)
    assert "on trial" in agent.run("8 + 0").why


@pytest.mark.parametrize("erase", ["forget", "prune", "run again"])
def test_an_audit_that_is_erased_without_a_verdict_counts_as_wrong(erase):
    now = [datetime(2030, 1, 1, tzinfo=UTC)]
    agent = trusted(audit=1, ledger=Ledger(clock=lambda: now[0]))
    before, audit = account(agent).balance, agent.run("7 + 0")
    now[0] += timedelta(days=2)
    if erase == "run again":
        agent.feedback(agent.run("8 + 0", run_id=audit.run_id).entry.id, correct=True)
    else:
        agent.forget(audit.entry.id) if erase == "forget" else agent.prune("1d")
    assert account(agent).balance == pytest.approx(before - 1 + 0.2 * (1 + (erase == "run again")))


def test_forgetting_an_error_does_not_refund_it_and_erasing_the_scope_closes_the_account():
    agent = bounded(audit=1)
    agent.calibrate(sums(30), scope="one", progress=False)
    wrong = agent.feedback(agent.run("7 + 0", scope="one").entry.id, correct=False, scope="one")
    charged = account(agent, "one")
    agent.forget(wrong.id, scope="one")
    assert account(agent, "one") == charged
    agent.forget_scope("one")
    assert (account(agent, "one"), agent.run("7 + 0", scope="one").ok) == (None, False)


def test_the_account_is_of_one_name_and_scope_and_every_process_shares_it(tmp_path):
    trusted(ledger=tmp_path / "runs.db", tasks=ENOUGH + 1)
    assert bounded(ledger=tmp_path / "runs.db").run("99 + 0").ok
    assert not bounded(ledger=tmp_path / "runs.db").run("99 + 0", scope="other").ok
    assert not bounded(ledger=tmp_path / "runs.db", name="other").run("99 + 0").ok


def pay(account: str, dollars: int) -> str:
    """Pay."""


def renamed():
    def pay(order_id: str, cents: int) -> str:
        """Pay."""

    return pay


@pytest.mark.parametrize(
    "change",
    [
        {"model": always(AIMessage("1", response_metadata={"model_name": "july", "finish_reason": "stop"}))},
        {"instructions": "Be brief."},
        {"checks": [checks.max_words(3)]},
        {"tools": [renamed()]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_change_keeps_the_account_but_lowers_the_confidence_and_raises_the_audits_for_a_while(change):
    ones = [{"task": f"Say 1, {number}", "expected": "1"} for number in range(120)]
    options = {"model": always("1"), "tools": [pay], "judge": False, "learn": False, "seed": 0}
    options |= {"max_error": {"answer": 0.2}, "ledger": Ledger()}
    before = stream(Agent(**options), ones[:45])[-1].claims[0]
    first, *_, last = (result.claims[0] for result in stream(Agent(**options | change), ones[45:]))
    assert (first.ok, first.chance, first.needs_review) == (True, 1, True)
    assert (first.confidence < before.confidence, before.chance < 0.4, last.chance < 0.4) == (True, True, True)


def test_a_hosts_system_prompt_and_tools_are_part_of_the_version():
    options = {"max_error": {"answer": 0.2}, "judge": False, "learn": False, "ledger": Ledger()}

    def answer(prompt="Count.", tool=pay):
        host = create_agent(always("1"), [tool], system_prompt=prompt, middleware=[ReflectionMiddleware(**options)])
        return outcome(host.invoke(said("One"))["messages"][-1])

    for _ in range(ENOUGH):
        options["ledger"].feedback(answer().entry.id, correct=True)
    chances = [answer(**change).claims[0].chance for change in ({}, {"prompt": "Guess."}, {"tool": renamed()})]
    assert (chances[0] < 1, chances[1:]) == (True, [1, 1])


def test_a_fallback_takes_over_and_the_hopeless_first_worker_is_seldom_paid():
    results = stream(bounded(guessing, fallbacks=[adding]), sums(260))[160:]
    assert all(result.ok and result.best.worker == 1 for result in results)
    assert 0 < sum(len(result.attempts) > 1 for result in results) <= 20


def test_no_fallback_is_paid_while_the_first_worker_is_on_trial():
    asked = []
    agent = bounded(max_error=0.05, fallbacks=[lambda task: asked.append(task) or adding(task)])
    stream(agent, sums(20))
    asked.clear()
    assert ("on trial" in stream(agent, sums(5, 20))[-1].why, asked) == (True, [])


def test_a_fallback_is_not_paid_for_ever_while_nobody_reviews():
    results = stream(bounded(fallbacks=[guessing]), sums(150), reviews=False)
    assert sum(len(result.attempts) > 1 for result in results[100:]) < 15


def test_a_source_that_can_never_keep_the_bound_says_so():
    last = stream(bounded(lambda task: "-1" if len(task) % 2 or "7" in task else adding(task)), sums(40, 100))[-1]
    assert ("it never will" in last.why, "more" in last.why, last.claims[0].verdicts_needed) == (True, False, None)


def test_a_source_near_the_bound_says_early_that_it_will_take_long():
    last = stream(bounded(lambda task: "-1" if task == "130 + 0" else adding(task), max_error=0.02), sums(70, 100))[-1]
    assert (last.ok, last.claims[0].verdicts_needed > 60) == (False, True)


def test_a_worker_that_improves_is_noticed():
    mended = []
    agent = trusted(lambda task: adding(task) if mended else "-1", tasks=30)
    mended.append(True)
    assert all(result.ok for result in stream(agent, sums(60, 30))[-10:])


def test_no_fallback_repeats_what_tools_did():
    calls = []

    def pay() -> str:
        """Pay."""
        calls.append(1)
        return "paid"

    second = ScriptedModel([asks("pay"), "Paid."])
    agent = Agent(
        ScriptedModel([asks("pay"), "Paid."]), tools=[pay], fallbacks=[second], judge=False, max_error={"answer": 0.1}
    )
    assert (agent.run("Pay").stop_reason, calls, second.requests) == ("unsure", [1], [])


def test_new_kinds_of_request_are_handed_over_until_they_are_learned():
    cases = messages(160, seed=2, labels=tuple(WORDS))
    results = stream(taught(audit=0.05), cases)
    assert all(result.output == case["expected"] for result, case in zip(results, cases, strict=True) if result.ok)
    assert not results[3].ok
    assert sum(result.ok for result in results[-40:]) > 30


def test_confidence_needs_no_bound_and_ranks_right_above_wrong():
    agent = bounded(lambda task: "yes" if "easy" in task else "perhaps, it is hard to say", max_error=None)
    for number in range(40):
        result = agent.run(f"{'easy' if number % 2 else 'hard'} {number}")
        assert (result.ok, result.needs_review, result.confidence is None) == (True, False, number < 20)
        agent.feedback(result.entry.id, correct=bool(number % 2) or number % 8 == 0)
    assert agent.run("easy").confidence > 0.8 > 0.5 > agent.run("hard").confidence


def test_each_checks_score_is_a_signal_of_its_own_and_the_doubt_names_it():
    def plausible(output, task):
        return Verdict(True, score=0.9 if "easy" in task else 0.5)

    def contrary(output, task):  # The mean of the two scores is the same for every task.
        return Verdict(True, score=0.5 if "easy" in task else 0.9)

    agent = bounded(lambda task: "yes", checks=[plausible, contrary])
    stream(agent, [{"task": f"{kind} {n}", "expected": said} for n in range(25) for kind, said in KINDS.items()])
    easy, hard = agent.run("easy"), agent.run("hard")
    assert (easy.ok, hard.ok, easy.confidence > 0.85 > 0.3 > hard.confidence) == (True, False, True)
    assert "because of its score from the check" in hard.why


KINDS = {"easy": "yes", "hard": "no"}


@pytest.mark.parametrize(("reply", "earns"), [({"accept": True}, True), ({"answer": "7"}, False)])
def test_a_reply_to_a_paused_run_is_a_verdict(reply, earns):
    agent = bounded(lambda task: "1", max_error=0.05, on_give_up="ask", learn=True, checkpointer=InMemorySaver())
    for _ in range(30):
        paused = agent.run("One")
        assert "unsure" in paused.question
        result = agent.resume(paused.thread_id, **reply)
        assert (result.ok, result.source, result.confidence, result.needs_review) == (True, "person", None, False)
    assert agent.run("One").ok == earns


def test_a_hint_that_changes_a_claim_on_trial_is_charged_once():
    agent = Agent(ScriptedModel(["1"] * 21 + ["2", "3"]), max_error=0.05, judge=False, learn=False)
    stream(agent, [{"task": "One", "expected": "1"}] * ENOUGH)
    asking = Agent(agent._setup.model.chat, ledger=agent.ledger, on_give_up="ask", checkpointer=":memory:", **OPEN)
    thread = asking.run("Go").thread_id
    assert asking.resume(thread, hint="Say 2.").output == "2"
    assert account(agent).balance == pytest.approx(0.5 - 0.95)
    asking.resume(thread, accept=True)
    assert (account(agent).open, account(agent).balance < -0.3) == ([], True)


def test_hints_that_change_nothing_put_one_claim_on_trial_and_a_later_verdict_moves_its_charge():
    agent = Agent(always("1"), on_give_up="ask", checkpointer=":memory:", **OPEN)
    for _ in range(ENOUGH):
        agent.resume(agent.run("One").thread_id, accept=True)
    thread = agent.run("Go").thread_id
    for _ in range(2):
        agent.resume(thread, hint="Think again.")
    accepted = agent.resume(thread, accept=True)
    assert account(agent).books[0] == pytest.approx(0.55)
    agent.feedback(accepted.entry.id, correct=False)
    assert account(agent).books[0] == pytest.approx(0.55 - 1)


def test_a_correction_settles_a_later_run_of_the_same_id():
    slips = ["-1"]
    agent = trusted(lambda task: slips.pop() if task == "777 + 0" and slips else adding(task), audit=1)
    agent.feedback(agent.run("777 + 0", run_id="ticket").entry.id, answer="777")
    before = account(agent).balance
    assert (agent.run("777 + 0", run_id="ticket").ok, account(agent).balance) == (True, pytest.approx(before + 0.2))


@pytest.mark.parametrize("trust", [True, False])
def test_verdicts_on_imported_runs_do_not_move_this_ledgers_account(trust, tmp_path):
    theirs, ours = trusted(audit=1, tasks=25), trusted(audit=1, tasks=25)
    theirs.feedback("R-025", correct=False)
    theirs.ledger.export(tmp_path / "theirs")
    ours.ledger.load(tmp_path / "theirs", trust=trust, renumber=True)
    before = account(ours)
    for correct in (True, False):
        ours.feedback("R-050", correct=correct)
        assert account(ours) == before


OPEN = {"max_error": 0.05, "judge": False, "learn": False}


def test_a_job_that_is_run_again_keeps_who_answered_and_books_nothing(tmp_path):
    agent = taught(ledger=tmp_path / "runs.db", audit=1)
    first, again = (agent.batch([CLEAR], job="sorting", progress=False)[0] for _ in range(2))
    assert (again.entry.id, account(agent).latest) == (first.entry.id, 1)
    assert (again.source, again.confidence, again.needs_review) == ("ledger", first.confidence, True)


def test_a_users_own_redaction_does_not_hide_the_verdicts():
    assert trusted(policy=Policy(redact=lambda text: text.replace("adding", "[name]"))).run("7 + 0").ok


def test_a_ledger_in_memory_keeps_the_claims_that_the_account_waits_for(monkeypatch):
    monkeypatch.setitem(memory.LIMITS, "plain", 5)
    agent = trusted(tasks=ENOUGH, max_error=0.05)
    stream(agent, sums(30, 100), reviews=False)
    assert len(account(agent).open) == len(agent.review()) == 30


def test_a_draft_is_held_to_the_bound_and_does_not_share_the_workers_trust():
    agent = Agent(always("1"), checks=[checks.max_words(1)], max_error=0.2, learn=False)
    assert stream(agent, [{"task": "One", "expected": "1"}] * (ENOUGH + 1))[-1].ok
    assert agent.reflect("1", task="One").stop_reason == "unsure"


def test_verdicts_from_before_the_bound_count_but_only_if_none_was_skipped():
    for judged, is_trusted in ((slice(None), True), (slice(None, None, 2), False)):
        agent = bounded(max_error=None)
        for result in stream(agent, sums(50))[judged]:
            agent.feedback(result.entry.id, correct=True)
        assert bounded(ledger=agent.ledger).run("7 + 0").ok == is_trusted
