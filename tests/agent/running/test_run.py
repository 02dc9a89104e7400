"""The main job: answer, check, retry, record."""

import pickle

import pytest
from langchain_core.documents import Document
from pydantic import BaseModel

import reflectory
from reflectory import Agent, Limits, ReflectoryError, RunFailedError, UsageError, Verdict, checks
from reflectory.testing import ScriptedModel


class Invoice(BaseModel):
    number: str
    total: float


def is_four(output):
    assert output == "4", f"{output} is not 2 + 2; count again"


@pytest.mark.parametrize("replies", [["4"], ["5", "4"], ["5", "3", "4"]])
def test_a_checked_task_costs_one_call_an_attempt(replies, run):
    model = ScriptedModel(replies)
    result = run(Agent(model, checks=[is_four]), "What is 2 + 2?")
    assert (result.output, result.ok, result.verified, result.stop_reason) == ("4", True, True, "accepted")
    assert result.usage.calls == len(model.requests) == len(result.attempts) == len(replies)
    assert result.usage.total_tokens == sum(attempt.usage.total_tokens for attempt in result.attempts) > 0


def test_the_first_prompt_holds_the_requirements_and_little_else():
    model = ScriptedModel(["Hello"])
    Agent(model, checks=[checks.max_words(5)]).run("Greet me")
    assert "at most 5 words" in model.prompts[0]
    assert len(model.prompts[0]) - len("Greet me") < 300


def test_a_retry_sees_the_answer_and_the_message_of_the_check(run):
    model = ScriptedModel(["5", "4"])
    result = run(Agent(model, checks=[is_four]), "What is 2 + 2?")
    assert "5 is not 2 + 2; count again" in model.prompts[1]
    assert [attempt.strategy for attempt in result.attempts] == ["first", "repair"]


def test_the_best_attempt_comes_back_not_the_last(run):
    scores = {"a": 0.2, "b": 0.6, "c": 0.1}
    result = run(Agent(ScriptedModel(["a", "b", "c"]), checks=[lambda output: scores[output]]), "Try")
    assert (result.output, result.score, result.status) == ("b", 0.6, "partial_success")
    assert (result.ok, bool(result), result.stop_reason) == (False, False, "attempts")
    assert result.summary.startswith("⚠️")
    with pytest.raises(RunFailedError, match="partial_success"):
        result.unwrap()


def test_each_run_writes_one_entry_whatever_its_outcome(run):
    agent = Agent(ScriptedModel(["4", "5"]), checks=[is_four], limits=Limits(attempts=1))
    results = [run(agent, "What is 2 + 2?") for _ in range(2)]
    assert [(r.entry.id, r.entry.outcome) for r in results] == [("R-001", "success"), ("R-002", "failure")]
    assert [entry.id for entry in agent.ledger.entries(kind="reflection")] == ["R-001", "R-002"]


def test_the_library_writes_no_file_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Agent(ScriptedModel(["4"]), checks=[is_four]).run("Add").entry
    assert not list(tmp_path.iterdir())


def test_an_output_type_is_parsed_and_its_errors_reach_the_retry(run):
    model = ScriptedModel([{"number": "A-1"}, 'Here:\n```json\n{"number": "A-1", "total": 9.5}\n```'])
    result = run(Agent(model, output=Invoice, checks=[lambda invoice: invoice.total > 0]), "Read the invoice")
    assert result.unwrap() == Invoice(number="A-1", total=9.5)
    assert '"total"' in model.prompts[0]
    assert "total: Field required" in model.prompts[1]
    assert result.to_dict()["output"] == {"number": "A-1", "total": 9.5}


def test_a_result_and_its_error_survive_pickling():
    result = Agent(ScriptedModel(["5"]), checks=[is_four], limits=Limits(attempts=1)).run("Add")
    assert pickle.loads(pickle.dumps(RunFailedError(result))).result.to_dict() == result.to_dict()


def test_options_of_one_run_do_not_stay_with_the_agent():
    agent = Agent(ScriptedModel(["4", "4"]), checks=[is_four], limits=Limits(tokens=500))
    assert len(agent.run("Add", checks=[lambda output: Verdict(False)], limits=Limits(attempts=1)).attempts) == 1
    assert agent.run("Add").ok


def test_context_reaches_the_prompt_and_the_checks():
    model, seen = ScriptedModel(["4"]), []
    agent = Agent(model, checks=[lambda output, task, context: not seen.append((task, context))])
    agent.run("Add", context=["two", Document("and two"), {"in": "all"}])
    assert seen == [("Add", ["two", "and two", '{"in": "all"}'])]
    assert "[2] and two" in model.prompts[0]


def test_giving_up_can_raise_with_the_result_recorded(run):
    agent = Agent(ScriptedModel(["5"]), checks=[is_four], limits=Limits(attempts=1), on_give_up="raise")
    with pytest.raises(RunFailedError, match="count again") as raised:
        run(agent, "Add")
    assert raised.value.result.entry.outcome == "failure"


def test_a_script_that_runs_out_fails_at_once():
    model = ScriptedModel(["5"])
    result = Agent(model, checks=[is_four]).run("Add")
    assert (result.ok, result.stop_reason, len(model.requests)) == (False, "error", 2)
    assert "script has run out" in result.errors[0]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"model": "gpt-4"}, "openai:NAME"),
        ({"model": None}, "needs a model"),
        ({"model": print}, "executor="),
        ({"threshold": 80}, "0 to 1"),
        ({"limits": {"attempts": 2}}, "Limits"),
        ({"strategy": "harder"}, "resample"),
        ({"strategy": "reassign"}, "fallbacks="),
        ({"checks": ["be brief"]}, "criteria="),
        ({"criteria": [len]}, "checks="),
        ({"output": {"type": "object"}}, "json_schema"),
        ({"on_give_up": "retry"}, "best"),
        ({"tools": [lambda: 1]}, "def"),
        ({"tools": [is_four], "executor": str}, "Give the tools to the executor"),
        ({"judge": 0.9}, "judge="),
        ({"checkpointer": 3}, "threads.db"),
        ({"ledger": "ftp://host/ledger"}, "postgresql://"),
    ],
)
def test_a_bad_argument_is_named_with_its_remedy(arguments, named):
    with pytest.raises(UsageError, match=named):
        Agent(**{"model": ScriptedModel()} | arguments)


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        (" \n", {}, "empty"),
        (["a", "b"], {}, "batch"),
        pytest.param("x" * 2_000_001, {}, "context=", id="huge"),
        ("Add", {"contxt": []}, "'context'"),
        ("Add", {"scope": 7}, "scope="),
        ("Add", {"source_id": "S-999"}, "S-999"),
    ],
)
def test_bad_input_is_refused_before_a_token_is_spent(task, options, named, run):
    model = ScriptedModel()
    with pytest.raises(ReflectoryError, match=named):
        run(Agent(model, checks=[is_four]), task, **options)
    assert not model.requests


def test_an_executor_that_nothing_would_check_is_refused_unless_that_is_meant():
    with pytest.raises(UsageError, match="judge=False"):
        Agent(executor=str.upper).run("hello")
    result = Agent(executor=str.upper, judge=False).run("hello")
    assert (result.output, result.stop_reason, result.score, result.verified) == ("HELLO", "unchecked", None, False)


def test_the_public_names_are_pinned():
    assert set(reflectory.__all__) == {
        *("Agent", "Ledger", "Limits", "Plan", "Policy", "ReflectionNode", "ReflectoryError", "Result"),
        *("RunFailedError", "Status", "Step", "StopReason", "Strategy", "UsageError", "Verdict", "WorkflowState"),
        *("checks", "events", "Report", "once", "read_only", "outcome", "AlreadyDecidedError", "NoEffectError"),
    }
    assert all(getattr(reflectory, name) for name in reflectory.__all__)
