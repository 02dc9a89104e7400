"""The ledger answers closed sets by itself."""

import enum
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import ways_in
from bound_samples import CLEAR, KNOWN, STRANGE, WORDS, Label, always, messages, stream, taught, trusting
from embedding_samples import asks, said
from langchain.agents import create_agent
from ledger_samples import DURABLE, new_location
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, RunFailedError, UsageError, checks, read_only
from reflectory.events import Evaluated, Retrying
from reflectory.middleware import ReflectionMiddleware
from reflectory.result import from_dict
from reflectory.testing import ScriptedModel

Kind = enum.Enum("Kind", {label: label for label in WORDS})


class Triage(BaseModel):
    team: Label
    urgent: bool


def test_a_taught_agent_answers_with_no_model_call_and_names_its_examples(run):
    agent = taught(model := ScriptedModel())
    result = run(agent, CLEAR)
    assert (result.ok, result.output, result.source, result.needs_review) == (True, "billing", "ledger", False)
    assert (model.requests, result.usage.total_tokens, result.errors) == ([], 0, [])
    assert 0.9 < result.confidence < 1
    assert result.entry["answered_from"] == result.recalled != []
    assert all(set(agent.ledger.get(each).task.split()) <= set(WORDS["billing"]) for each in result.recalled)
    assert agent.review() == []
    again = from_dict(json.loads(json.dumps(result.to_dict())))
    assert (again.source, again.confidence) == ("ledger", result.confidence)


@pytest.mark.parametrize(
    ("options", "written", "read"),
    [
        ({"checks": [checks.one_of(*WORDS)]}, str, str),
        ({"output": Kind}, Kind, Kind),
        ({"output": bool}, "billing".__eq__, "billing".__eq__),
        ({"output": Triage}, lambda team: {"urgent": True, "team": team}, lambda team: Triage(team=team, urgent=True)),
    ],
)
def test_every_closed_set_is_answered_in_its_own_type(options, written, read):
    agent = Agent(ScriptedModel(), max_error=0.1, judge=False, **options)
    agent.teach([case | {"expected": written(case["expected"])} for case in messages(60)])
    result = trusting(agent).run(CLEAR)
    assert (result.source, result.unwrap()) == ("ledger", read("billing"))


def test_open_answers_are_never_the_ledgers():
    agent = Agent(always("billing"), max_error=0.1, judge=False)
    agent.teach(messages(60))
    assert [each.source for each in agent.run(CLEAR).attempts] == ["model"]


def test_without_a_bound_the_model_answers():
    result = taught(max_error=None).run(CLEAR)
    assert (result.ok, result.output, result.source, result.confidence) == (True, "returns", "model", None)


@pytest.mark.parametrize("mode", ways_in.MODES)
@pytest.mark.parametrize("way", ways_in.WAYS, ids=lambda way: way.__name__)
def test_every_way_in_answers_from_the_ledger_or_hands_over(way, mode, monkeypatch):
    options = {"checks": [checks.one_of(*WORDS)], "ledger": Ledger(), "max_error": 0.1, "audit": 0}
    agent = taught(**options)
    monkeypatch.setattr(ways_in, "TASK", CLEAR)
    result = way(model := always("returns"), mode, **options)
    assert (result.ok, result.text, result.source, model.requests) == (True, "billing", "ledger", [])
    monkeypatch.setattr(ways_in, "TASK", STRANGE)
    result = way(model, mode, **options)
    assert (result.ok, result.stop_reason, result.needs_review, len(model.requests)) == (False, "unsure", True, 1)
    assert [entry.task for entry in agent.review()] == [STRANGE]


def test_a_request_that_fits_no_label_goes_to_a_person():
    result = taught().run(STRANGE)
    assert (result.ok, result.stop_reason, result.output in WORDS) == (False, "unsure", True)
    assert (result.why, result.confidence) == ("The task is unlike the examples in the ledger.", None)
    assert [(each.source, each.doubt) for each in result.passed_over] == [("ledger", result.why)]
    with pytest.raises(RunFailedError, match="unsure"):
        result.unwrap()


def test_the_checks_hold_for_the_ledger_too_and_its_answer_costs_no_attempt():
    agent = taught(always("delivery"), checks=[checks.one_of(*WORDS)], limits=Limits(attempts=1))
    result = agent.run(CLEAR, checks=[checks.excludes("billing")])
    assert [(each.source, each.checks_passed) for each in result.attempts] == [("model", True)]
    assert (result.ok, result.output) == (False, "delivery")


def test_it_never_learns_from_its_own_answers():
    def proof(output):
        return True

    agent = taught(checks=[checks.one_of(*WORDS), checks.Check(proof, "proof", proves=True)])
    first, second = agent.run(CLEAR), agent.run(CLEAR)
    assert first.source == "ledger"
    assert first.entry.id not in [each.id for each in agent.ledger.recall(CLEAR, name="agent", scope=None)]
    assert second.claims[0].signals == first.claims[0].signals


@pytest.mark.slow
@pytest.mark.parametrize("store", DURABLE)
def test_a_correction_and_forgetting_in_another_process_count_at_the_next_run(tmp_path, store):
    with new_location(store, tmp_path) as place, Ledger(place) as ledger:

        def elsewhere(*words):
            command = [sys.executable, "-c", "from reflectory.cli import main; main()", *words, "--ledger", str(place)]
            subprocess.run(command, check=True, capture_output=True)

        agent = taught(checks=[checks.one_of(*WORDS)], ledger=ledger)
        wrong = agent.run(CLEAR)
        elsewhere("feedback", wrong.entry.id, "--answer", "delivery")
        assert agent.run(CLEAR).attempts[0].output == "delivery"
        elsewhere("forget", wrong.entry.id)
        assert agent.run(CLEAR).unwrap() == "billing"


def test_scopes_stay_apart_but_for_what_is_shared():
    agent = taught(scope="one")
    assert agent.run(CLEAR, scope="one").source == "ledger"
    for scope in ("two", None):
        result = agent.run(CLEAR, scope=scope)
        assert (result.stop_reason, result.source, result.recalled) == ("unsure", "model", [])
    agent.teach(messages(60), shared=True)
    result = agent.run(CLEAR, scope="two")
    assert (result.ok, result.passed_over[0].value) == (False, "billing")


def test_an_erased_scope_knows_nothing():
    agent = taught(scope="one")
    assert agent.run(CLEAR, scope="one").ok
    agent.forget_scope("one")
    assert [each.source for each in agent.run(CLEAR, scope="one").attempts] == ["model"]


def test_a_label_that_was_dropped_is_not_given():
    ledger = taught(checks=[checks.one_of(*KNOWN)]).ledger
    agent = Agent(always("account"), checks=[checks.one_of("delivery", "account")], max_error=0.1, ledger=ledger)
    result = agent.run(CLEAR)
    assert (result.ok, result.output) == (False, "account")


def test_examples_alone_earn_no_trust_however_many_they_are():
    agent = Agent(always('"billing"'), output=Label, judge=False, max_error=0.1)
    agent.teach(messages(150))
    result = agent.run(CLEAR)
    assert (result.stop_reason, result.confidence) == ("unsure", None)
    assert "has 0 verdicts" in result.why


def test_the_ledgers_answer_is_no_retry_and_nor_is_the_models_after_it():
    agent, seen = taught(), []
    for task in (CLEAR, STRANGE):
        result = agent.run(task, on_event=seen.append)
        assert [(each.number, each.source) for each in result.attempts] == [(1, result.source)]
    assert [type(each) for each in seen if isinstance(each, Evaluated | Retrying)] == [Evaluated] * 2


def test_the_ledgers_guess_is_shown_when_the_model_gives_none():
    result = taught(ScriptedModel(["nonsense"]), limits=Limits(attempts=1)).run(STRANGE)
    assert (result.stop_reason, result.source, result.output in WORDS) == ("unsure", "ledger", True)


def test_it_does_not_answer_in_place_of_tool_calls_or_within_a_conversation():
    @read_only
    def look_up() -> str:
        """Look."""
        return "found"

    acting = taught(ScriptedModel([asks("look_up"), "billing"]), checks=[checks.one_of(*WORDS)], tools=[look_up])
    assert [each.source for each in acting.run(CLEAR).attempts] == ["model"]
    result = taught().run(CLEAR, history=[("user", "Hello"), ("assistant", "Hello")])
    assert [each.source for each in result.attempts] == ["model"]


def test_an_evaluation_leaks_no_case_and_is_no_evidence():
    agent = taught(audit=1)
    odd = {"task": CLEAR, "expected": "delivery"}
    agent.teach([odd])
    report = agent.evaluate([odd, *messages(5, seed=1)], progress=False)
    assert (report.accuracy, report.rows[0].output) == (5 / 6, "billing")
    assert agent.review() == []


def test_a_ledger_that_cannot_say_is_unsure():
    class Broken:
        def embed_query(self, text):
            raise ConnectionError("down")

        embed_documents = embed_query

    agent = Agent(always('"billing"'), output=Label, judge=False, max_error=0.1, ledger=Ledger(embeddings=Broken()))
    result = agent.run(CLEAR)
    assert (result.stop_reason, result.output) == ("unsure", "billing")
    assert "down" in result.errors[0]


@pytest.mark.parametrize("option", [{"max_error": 0}, {"max_error": 5}, {"max_error": "5%"}, {"audit": 1.5}])
def test_a_bad_share_is_refused_by_name(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        Agent(ScriptedModel(), **option)


def test_a_host_with_a_response_format_gets_the_ledgers_answer_as_its_type():
    options = {"output": Triage, "ledger": Ledger(), "max_error": 0.1, "audit": 0}
    cases = [case | {"expected": Triage(team=case["expected"], urgent=False)} for case in messages(60)]
    (agent := Agent(model := ScriptedModel(), **options)).teach(cases)
    trusting(agent)
    host = create_agent(model, middleware=[ReflectionMiddleware(**options)], response_format=Triage)
    assert host.invoke(said(CLEAR))["structured_response"] == Triage(team="billing", urgent=False)


def test_a_stored_run_that_the_ledger_was_unsure_of_takes_a_hint_in_another_agent(tmp_path):
    options = {"ledger": tmp_path / "runs.db", "checkpointer": tmp_path / "threads.db", "on_give_up": "ask"}
    paused = taught(**options).run(STRANGE)
    assert (paused.source, paused.passed_over[0].source) == ("model", "ledger")
    again = taught(always('"account"'), **options).resume(paused.thread_id, hint="It is about an account.")
    assert (again.ok, again.attempts[-1].output) == (False, "account")
    assert taught(**options).resume(paused.thread_id, answer="account").source == "person"


def test_runs_and_verdicts_on_many_threads_agree():
    agent, cases = taught(audit=0.3), messages(60, seed=3)
    with ThreadPoolExecutor(6) as pool:
        results = [result for part in pool.map(partial(stream, agent), zip(cases)) for result in part]
    assert not any(result.errors for result in results)
    assert all(result.output == case["expected"] for result, case in zip(results, cases, strict=True) if result.ok)
    assert sum(result.ok for result in results) > 50


def test_verdicts_on_one_repeated_task_vouch_for_no_other():
    agent = Agent(always('"returns"'), output=Label, max_error=0.1, audit=0, seed=0)
    assert stream(agent, [{"task": CLEAR, "expected": "billing"}] * 45)[-1].unwrap() == "billing"
    assert not agent.run(f"{CLEAR} parcel").ok


def test_a_taught_example_is_answered_as_it_was_taught():
    [case] = messages(1)
    assert taught().run(case["task"]).unwrap() == case["expected"]


def test_an_answer_that_was_called_wrong_is_not_given_again_until_it_is_confirmed():
    agent = taught(always('"billing"'), count=120)
    agent.feedback(agent.run(CLEAR).entry.id, correct=False)
    again = agent.run(CLEAR.upper())
    assert (again.ok, again.why) == (False, "A person has called this answer to this task wrong.")
    agent.feedback(again.entry.id, correct=True)
    assert agent.run(CLEAR).unwrap() == "billing"


def test_it_does_not_answer_from_a_part_of_the_context():
    assert taught().run(CLEAR, context=["card"]).source == "ledger"
    assert [each.source for each in taught().run(CLEAR, context=["card " * 70]).attempts] == ["model"]


@pytest.mark.parametrize(
    ("options", "reply", "typed"),
    [({"checks": [checks.one_of(*WORDS, ignore_case=True)]}, "account", "Account"), ({"output": bool}, "true", "TRUE")],
)
def test_the_runs_own_label_in_another_spelling_confirms_it(options, reply, typed):
    agent = Agent(always(reply), max_error=0.1, **options)
    assert agent.feedback(agent.run("Go").entry.id, answer=typed)["feedback"]["correct"] is True


def test_a_run_cannot_be_right_if_the_answer_is_another_label():
    agent = taught()
    with pytest.raises(UsageError, match="cannot be correct"):
        agent.feedback(agent.run(CLEAR).entry.id, correct=True, answer="delivery")
