"""With `max_error`, a source answers alone only when people's verdicts show that it keeps the bound."""

import pytest
from bound_samples import CLEAR, WORDS, Label, always, messages, stream, taught
from embedding_samples import asks, said
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from reflectory import Agent, Ledger, Policy, Verdict, checks, outcome
from reflectory.ledger.stores import memory
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

ENOUGH = 19
"""Spotless verdicts that show an error of at most 20%."""


def sums(count, start=0):
    return [{"task": f"{number} + 0", "expected": str(number)} for number in range(start, start + count)]


def adding(task):
    return task.split()[0]


def guessing(task):
    return "-1"


def bounded(executor=adding, **options):
    usual = {"max_error": 0.2, "audit": 0, "seed": 0, "learn": False, "judge": False}
    return Agent(executor=executor, **usual | options)


def test_an_empty_ledger_is_unsure_and_says_what_it_lacks():
    agent = bounded()
    result = agent.run("4 + 0")
    assert (result.ok, result.stop_reason, result.output, result.confidence) == (False, "unsure", "4", None)
    assert f"needs about {ENOUGH} more" in result.why
    assert [entry.id for entry in agent.review()] == [result.entry.id]
    agent.feedback(result.entry.id, correct=True)
    assert agent.review() == []
    assert f"needs about {ENOUGH - 1} more" in agent.run("5 + 0").doubt


def test_verdicts_let_a_worker_answer_alone():
    results = stream(bounded(), sums(ENOUGH + 3))
    assert [result.ok for result in results] == [False] * ENOUGH + [True] * 3


def test_another_process_comes_to_the_same_view(tmp_path):
    stream(bounded(ledger=tmp_path / "runs.db"), sums(ENOUGH))
    assert bounded(ledger=tmp_path / "runs.db").run("99 + 0").ok
    assert not bounded(ledger=tmp_path / "runs.db").run("99 + 0", scope="other").ok
    assert not bounded(ledger=tmp_path / "runs.db", name="other").run("99 + 0").ok


@pytest.mark.parametrize(
    "change", [{"executor": lambda task: adding(task)}, {"instructions": "Add."}, {"checks": [checks.max_words(3)]}]
)
def test_a_change_of_worker_instructions_or_checks_sets_the_verdicts_aside(change):
    stream(bounded(ledger=(ledger := Ledger())), sums(ENOUGH))
    assert bounded(ledger=ledger).run("99 + 0").ok
    assert "0 verdicts" in bounded(ledger=ledger, **change).run("99 + 0").doubt


def test_another_model_behind_the_same_name_starts_afresh():
    def served(name):
        return AIMessage("1", response_metadata={"model_name": name, "finish_reason": "stop"})

    model = ScriptedModel([served("june")] * (ENOUGH + 1) + [served("july")])
    agent = Agent(model, max_error=0.2, audit=0, judge=False, learn=False)
    results = stream(agent, [{"task": f"Say 1, {number}", "expected": "1"} for number in range(ENOUGH + 2)])
    assert [result.ok for result in results[-2:]] == [True, False]


def test_a_fallback_takes_over_and_the_hopeless_first_worker_is_seldom_paid():
    results = stream(bounded(guessing, fallbacks=[adding]), sums(160))[60:]
    assert all(result.ok and result.best.worker == 1 for result in results)
    assert 2 <= sum(len(result.attempts) > 1 for result in results) <= 20


def test_a_ledger_that_is_unsure_does_not_pay_a_hopeless_model_on_every_task():
    agent = Agent(model := always('"returns"'), output=Label, judge=False, max_error=0.01, seed=0)
    results = stream(agent, messages(90))
    assert not any(result.ok for result in results)
    assert 0 < sum(result.usage.calls for result in results[30:]) <= 15 < 90 - len(model.requests)


def test_a_worker_that_improves_is_noticed():
    mended = []

    def worker(task):
        return adding(task) if mended else "-1"

    agent = bounded(worker)
    stream(agent, sums(30))
    mended.append(True)
    assert all(result.ok for result in stream(agent, sums(50, 30))[-10:])


def test_no_fallback_repeats_what_tools_did():
    calls = []

    def pay() -> str:
        """Pay."""
        calls.append(1)
        return "paid"

    second = ScriptedModel([asks("pay"), "Paid."])
    agent = Agent(ScriptedModel([asks("pay"), "Paid."]), tools=[pay], fallbacks=[second], judge=False, max_error=0.1)
    assert (agent.run("Pay").stop_reason, calls, second.requests) == ("unsure", [1], [])


def test_a_random_share_of_the_ok_results_is_audited():
    agent = taught(audit=0.25)
    results = stream(agent, messages(80, seed=1), reviews=False)
    audited = [result for result in results if result.ok and result.needs_review]
    assert 10 <= len(audited) <= 30
    assert [entry.id for entry in agent.review()] == [result.entry.id for result in results if result.needs_review]


def test_audits_that_find_errors_stop_the_answers():
    broken = []
    agent = bounded(lambda task: "-1" if broken else adding(task), audit=0.5)
    assert stream(agent, sums(40))[-1].ok
    broken.append(True)
    results = stream(agent, sums(40, 40))
    assert sum(result.ok for result in results) < 20
    assert not any(result.ok for result in results[-15:])


def test_when_nobody_reviews_the_audits_it_stops_and_says_so():
    agent = bounded(audit=1)
    stream(agent, sums(ENOUGH))
    results = stream(agent, sums(55, ENOUGH), reviews=False)
    results += stream(agent, sums(25, 100), reviews=False)
    assert results[0].ok
    assert "latest audits" in results[-1].doubt
    for entry in agent.review()[-20:]:
        agent.feedback(entry.id, correct=True)
    assert agent.run("7 + 0").ok


def test_praise_that_nobody_asked_for_is_no_evidence():
    agent = bounded()
    stream(agent, sums(ENOUGH))
    for result in stream(agent, sums(10, 50)):
        agent.feedback(result.entry.id, correct=True)
    assert agent.run("7 + 0").confidence is None


def test_new_kinds_of_request_are_handed_over_until_they_are_learned():
    agent = taught(audit=0.05)
    cases = messages(160, seed=2, labels=tuple(WORDS))
    results = stream(agent, cases)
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


@pytest.mark.parametrize(("reply", "learns"), [({"accept": True}, True), ({"answer": "7"}, False)])
def test_a_reply_to_a_paused_run_is_a_verdict(reply, learns):
    agent = bounded(lambda task: "1", on_give_up="ask", learn=True, checkpointer=InMemorySaver())
    for _ in range(ENOUGH):
        paused = agent.run("One")
        assert "unsure" in paused.question
        result = agent.resume(paused.thread_id, **reply)
        assert (result.ok, result.source, result.confidence, result.needs_review) == (True, "person", None, False)
    last = agent.run("One")
    assert (last.ok, agent.review() == []) == (learns, learns)
    assert learns or f"{ENOUGH} verdicts" in last.doubt


def test_a_job_that_is_run_again_keeps_who_answered(tmp_path):
    agent = taught(ledger=tmp_path / "runs.db", audit=1)
    first, again = (agent.batch([CLEAR], job="sorting", progress=False)[0] for _ in range(2))
    assert again.entry.id == first.entry.id
    assert (again.source, again.confidence, again.needs_review) == ("ledger", first.confidence, True)


def test_a_users_own_redaction_does_not_hide_the_verdicts():
    agent = bounded(policy=Policy(redact=lambda text: text.replace("adding", "[name]")))
    assert stream(agent, sums(ENOUGH + 1))[-1].ok


def test_a_ledger_in_memory_keeps_the_audits_that_nobody_reviews(monkeypatch):
    monkeypatch.setitem(memory.LIMITS, "plain", 10)
    agent = bounded(audit=0.5)
    stream(agent, sums(ENOUGH))
    assert "latest audits" in stream(agent, sums(140, 100), reviews=False)[-1].doubt


def test_a_draft_is_held_to_the_bound_and_does_not_share_the_workers_trust():
    agent = Agent(always("1"), checks=[checks.max_words(1)], max_error=0.2, audit=0, learn=False)
    assert stream(agent, [{"task": "One", "expected": "1"}] * (ENOUGH + 1))[-1].ok
    assert agent.reflect("1", task="One").stop_reason == "unsure"


def test_a_hinted_answer_is_shown_and_earns_no_trust():
    agent = Agent(
        ScriptedModel(["wrong", "right"] * 30),
        max_error=0.2,
        judge=False,
        learn=False,
        on_give_up="ask",
        checkpointer=InMemorySaver(),
    )
    for _ in range(ENOUGH + 1):
        thread = agent.run("Go").thread_id
        assert agent.resume(thread, hint="Say right.").output == "right"
        assert agent.resume(thread, accept=True).unwrap() == "right"
    assert agent.ledger.stats().bounds[0].unsure_rate == 1
    assert f"By {ENOUGH + 1} verdicts, more than 20%" in agent.run("Go").doubt


def test_replies_to_paused_runs_count_as_the_missing_audits():
    agent = bounded(lambda task: "1", audit=0.001, on_give_up="ask", checkpointer=InMemorySaver())
    eager = bounded(lambda task: "1", audit=1, ledger=agent.ledger)
    stream(eager, [{"task": "One", "expected": "1"}] * ENOUGH)
    assert all(eager.run("One").ok for _ in range(4))
    for _ in range(2):
        paused = agent.run("One")
        assert "latest audits" in paused.doubt
        agent.resume(paused.thread_id, answer="1")
    assert agent.run("One").ok


def test_a_hosts_new_system_prompt_sets_the_verdicts_aside():
    options = {"max_error": 0.2, "audit": 0, "judge": False, "learn": False, "ledger": Ledger()}

    def answer(prompt):
        host = create_agent(always("1"), system_prompt=prompt, middleware=[ReflectionMiddleware(**options)])
        return outcome(host.invoke(said("One"))["messages"][-1])

    for _ in range(ENOUGH):
        options["ledger"].feedback(answer("Count.").entry.id, correct=True)
    assert (answer("Count.").ok, answer("Guess.").ok) == (True, False)


def test_the_score_of_a_check_that_passes_is_a_signal():
    def agrees(output, task):
        return Verdict(True, score=1.0 if "easy" in task else 0.5)

    agent = bounded(lambda task: "yes", max_error=None, checks=[agrees])
    for number in range(40):
        result = agent.run(f"{'easy' if number % 2 else 'hard'} {number}")
        agent.feedback(result.entry.id, correct=bool(number % 2) or number % 8 == 0)
    assert agent.run("easy").confidence > 0.8 > 0.5 > agent.run("hard").confidence
