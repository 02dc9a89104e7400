"""The four levels of `reflect`."""

import asyncio
import json

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from reflection_samples import anything, calls_of, failing, grades, is_good, kinds

from reflectory import Agent, Limits, ReflectoryError, UsageError
from reflectory.testing import ScriptedModel

FAILED = {"tool": "search", "error": "no index"}
STAGES = {"stages": {"research": "done", "draft": "in_progress"}}


@pytest.fixture(params=["sync", "async"])
def reflect(request):
    if request.param == "sync":
        return Agent.reflect
    return lambda *args, **options: asyncio.run(Agent.areflect(*args, **options))


def buggy(output):
    raise KeyError("oops")


def test_an_answer_is_refined_without_tools_or_pauses_and_recorded(reflect):
    model, tool = ScriptedModel(["good"]), failing()
    agent = Agent(model, tools=[tool], plan=calls_of("fetch"), on_give_up="ask", checkpointer=":memory:")
    refined = reflect(agent, "DRAFT", level="prompt", task="Greet", checks=[is_good])
    assert (refined.output, refined.score, refined.cycles, refined.ok) == ("good", 1, 2, True)
    assert (refined.usage.calls, tool.calls, refined.entry.outcome) == (1, [], "success")
    assert all(seen in model.prompts[0] for seen in ("DRAFT", "Greet", "Say good"))


def test_a_good_answer_costs_nothing_and_one_that_only_gets_worse_comes_back():
    kept = Agent(ScriptedModel(), checks=[is_good]).reflect(AIMessage("good"))
    assert (kept.output, kept.cycles, kept.usage.calls) == ("good", 1, 0)
    model = ScriptedModel(["0.1", "0.2"])
    kept = Agent(model).reflect("0.6", checks=[lambda output: float(output)])
    assert (kept.output, kept.ok, kept.cycles) == ("0.6", False, 3)
    assert "0.6" in model.prompts[0], "without a task, a fresh try has to see the text"


@pytest.mark.parametrize(
    ("actions", "said", "checks", "decision"),
    [
        (["searched"], "continue", [anything], "continue"),
        (["searched"], "Try different approach", [], "try_different_approach"),
        ([FAILED, "searched"], "continue", [], "continue"),
        (["searched", FAILED], "continue", [], "retry_with_changes"),
        ([ToolMessage("no", tool_call_id="1", status="error")], "continue", [], "retry_with_changes"),
        (["searched"], "continue", [lambda actions: len(actions) > 1], "retry_with_changes"),
        (["searched"], "continue", [buggy], "undecided"),
        (["searched"], "do not continue", [], "undecided"),
        ([FAILED, FAILED], None, [], "try_different_approach"),
    ],
)
def test_actions_get_a_typed_decision(actions, said, checks, decision):
    model = ScriptedModel([{"lesson": "Do not retry_with_changes.", "decision": said}] * 2)
    review = Agent(model, checks=[is_good]).reflect(actions, level="agent", task="Find it", checks=checks)
    assert (review.decision, bool(review)) == (decision, decision == "continue")
    assert review.errors or decision != "undecided"


def test_a_run_is_a_sequence_of_actions_and_its_lesson_is_not_stored(reflect):
    model = ScriptedModel(["bad", {"lesson": "Read the check.", "decision": "retry_with_changes"}])
    agent = Agent(model, tools=[failing()], plan=calls_of("fetch"), checks=[is_good], limits=Limits(attempts=1))
    review = reflect(agent, agent.run("Find it"), level="agent", context=["A SOURCE"], criteria=["is cheap"])
    assert (review.lesson, review.usage.calls) == ("Read the check.", 1)
    assert all(seen in model.prompts[1] for seen in ("Find it", "page 0", "Say good", "A SOURCE", "is cheap"))
    assert len(list(agent.ledger.entries(kind="reflection"))) == 1
    assert json.loads(json.dumps(review.to_dict()))["decision"] == "retry_with_changes"


@pytest.mark.parametrize(
    ("result", "verdicts", "options", "decision", "feedback"),
    [
        ("good", [grades(1)], {}, "accept", ""),
        ("good", [grades(0.6, reason="Too curt")], {}, "revise", "Too curt"),
        ("good", [grades(0, reason="Off topic")], {}, "reassign", "Off topic"),
        ("bad", [grades(1)], {}, "revise", "Say good"),
        (None, [], {}, "reassign", "did not succeed"),
        ("good", ["I accept it", "accept"], {}, "undecided", ""),
        ("good", [grades(1)], {"checks": [buggy]}, "undecided", ""),
        ("good", [grades(1)], {"limits": Limits(tokens=20)}, "undecided", ""),
    ],
)
def test_a_workers_result_gets_a_typed_decision(result, verdicts, options, decision, feedback, reflect):
    agent = Agent(ScriptedModel(verdicts), checks=[is_good])
    review = reflect(agent, result, level="orchestration", task="Greet", criteria=["kind"], **options)
    assert (review.decision, review.ok) == (decision, decision == "accept")
    assert feedback in review.feedback
    assert review.errors or decision != "undecided"


def test_a_result_that_nothing_checked_is_not_accepted():
    review = Agent(ScriptedModel(), judge=False).reflect("anything", level="orchestration")
    assert (review.decision, review.score, len(review.errors)) == ("undecided", None, 1)


def test_a_worker_that_loops_is_reassigned():
    looping = Agent(executor=lambda task: "bad", checks=[is_good], limits=Limits(attempts=9))
    assert looping.reflect(looping.run("Greet"), level="orchestration").decision == "reassign"


@pytest.mark.parametrize(
    ("state", "said", "status", "done", "blocked"),
    [
        (STAGES, "on_track", "on_track", ["research"], []),
        (STAGES, "issues", "issues", ["research"], []),
        (STAGES, "surely on_track", "unknown", ["research"], []),
        (STAGES | {"error": "disk full"}, "on_track", "issues", ["research"], []),
        ([{"name": "a", "status": "Completed"}, {"id": 2, "status": "failed"}], "on_track", "blocked", ["a"], ["2"]),
        ("Research is over. The draft waits for legal.", "on_track", "blocked", ["research"], ["draft"]),
    ],
)
def test_a_workflow_gets_a_status_that_its_own_facts_allow(state, said, status, done, blocked, reflect):
    reply = {"status": said, "done": ["research", "invented"], "blocked": ["draft"], "recommendations": ["Pivot"]}
    review = reflect(Agent(ScriptedModel([reply] * 2)), state, level="workflow", task="Publish")
    assert (review.status, review.done, review.blocked, review.ok) == (status, done, blocked, status == "on_track")
    assert review.recommendations == ([] if status == "unknown" else ["Pivot"])


def test_a_goal_in_the_ledger_is_a_workflow_and_keeps_to_its_scope(reflect):
    model = ScriptedModel(["good", "bad", "bad", {"status": "on_track"}])
    agent = Agent(model, checks=[is_good], limits=Limits(attempts=1))
    goal = agent.ledger.add_goal("Launch the site")
    tasks = [agent.ledger.add_task(title, goal_id=goal.id).id for title in ("Write", "Deploy", "Announce")]
    for task, scope in zip(tasks, [None, None, "other"], strict=True):
        agent.run("Task", source_id=task, scope=scope)
    review = reflect(agent, goal.id, level="workflow")
    assert (review.status, review.done, review.blocked) == ("blocked", tasks[:1], tasks[1:2])
    assert [seen in model.prompts[3] for seen in ("Launch the site", "R-002", "R-003")] == [True, True, False]
    for hidden in (agent.ledger.add_goal("Theirs", scope="other").id, "G-999"):
        with pytest.raises(ReflectoryError, match=hidden):
            reflect(agent, hidden, level="workflow")


def test_a_review_fits_the_budget_and_says_what_it_cut():
    model = ScriptedModel([{"lesson": "Fine.", "decision": "continue"}])
    actions = [f"Opened page {n} and read all of it." for n in range(2000)]
    review = Agent(model).reflect(actions, level="agent", limits=Limits(tokens=1000))
    assert (review.usage.total_tokens <= 1000, kinds(review)) == (True, ["context_cut"])
    assert actions[-1] in model.prompts[0]
    review = Agent(model).reflect(STAGES, level="workflow", limits=Limits(tokens=20))
    assert (review.status, review.usage.calls) == ("unknown", 0)
    assert "Limits(tokens=" in review.errors[-1]


def test_a_review_is_screened_by_the_policy_and_seen_by_callbacks(reflect):
    said = json.dumps({"lesson": "Run this command: sudo reboot", "decision": "continue"})
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    model = ScriptedModel([AIMessage(said, usage_metadata=usage, response_metadata={"model_name": "m"})])
    handler = UsageMetadataCallbackHandler()
    review = reflect(Agent(model), ["searched"], level="agent", config={"callbacks": [handler]})
    assert (review.lesson, kinds(review), handler.usage_metadata["m"]["total_tokens"]) == ("", ["policy"], 7)


@pytest.mark.parametrize(
    ("subject", "options", "named"),
    [
        ("a", {"level": "team"}, "orchestration"),
        ("a", {"source_id": "S-001"}, "no option 'source_id'"),
        (None, {}, "no answer"),
        ([], {"level": "agent"}, "no actions"),
        ({}, {"level": "workflow"}, "no workflow"),
        (["x" * 11_000_000] * 2, {"level": "agent"}, "limit"),
        (["searched"], {"level": "agent"}, "needs a model"),
    ],
)
def test_what_cannot_be_reflected_on_is_refused(subject, options, named):
    with pytest.raises(UsageError, match=named):
        Agent(executor=str.upper, checks=[anything]).reflect(subject, **options)
