"""`ReflectionMiddleware` in LangChain's `create_agent`."""

import json

import pytest
from embedding_samples import THREAD, approval, asks, both, entries, is_four, parent_of, said, texts
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware, PIIMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from middleware_samples import Sum, add, last, made
from mock_server import MockServer, completion, error

from reflectory import Limits, RunFailedError, UsageError, checks, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel


@both
def test_a_rejected_answer_is_repaired_and_leaves_no_trace_in_the_history(mode):
    agent, model, middleware = made(["5", "4"])
    state = mode.invoke(agent, said("Add 2 and 2"))
    assert (list(state), texts(state)) == (["messages"], ["Add 2 and 2", "4"])
    assert "5 is not 2 + 2; count again" in model.prompts[1]
    result = last(state)
    assert (result.verified, result.usage.calls, result.entry.id, entries(middleware)) == (
        True,
        2,
        "R-001",
        ["success"],
    )
    assert result.usage.total_tokens == sum(attempt.usage.total_tokens for attempt in result.attempts) > 0


@both
def test_tool_calls_are_steps_and_a_retry_may_make_more(mode):
    agent, model, middleware = made(["5", asks("add", {"a": 2, "b": 2}), "4"], [add])
    state = mode.invoke(agent, said("Add"))
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert [message.type for message in model.requests[2]] == ["human", "ai", "human", "ai", "tool"]
    result = last(state)
    assert [(step.tool, step.output) for step in result.best.steps] == [("add", "4")]
    assert (result.ok, result.usage.calls, entries(middleware)) == (True, 3, ["success"])


def test_the_best_attempt_is_the_last_message_even_from_before_a_tool_call():
    scores = {"a": 0.6, "b": 0.2, "c": 0.1}
    agent, _, _ = made(["a", asks("add", {"a": 1, "b": 1}), "b", "c"], [add], checks=[lambda output: scores[output]])
    state = agent.invoke(said("Try"))
    assert (texts(state)[-1], last(state).status, last(state).stop_reason) == ("a", "partial_success", "attempts")


def test_requirements_join_the_hosts_system_prompt():
    agent, model, _ = made(["Hi"], checks=[checks.max_words(5)], host={"system_prompt": "You are a pirate."})
    agent.invoke(said("Greet me"))
    system, task = model.requests[0]
    assert system.text.startswith("You are a pirate.") and "at most 5 words" in system.text
    assert task.text == "Greet me"


@both
@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_stream_has_the_accepted_answer_once_and_no_draft_or_verdict(mode, subgraphs):
    reviewer = ScriptedModel(["MARKER"] * 2)

    async def reviewed(output):
        return bool(await reviewer.ainvoke(output))

    agent, _, _ = made(["5", "4", approval()], checks=[is_four, reviewed], criteria=["is right"])
    chunks = mode.stream(parent_of(agent) if subgraphs else agent, said("Add"), stream_mode="messages", subgraphs=True)
    assert [message.text for _, (message, _) in chunks] == ["4"]
    assert [verdict.passed for verdict in outcome(chunks[0][1][0]).best.verdicts] == [True] * 3


def test_drafts_can_be_streamed_on_request_and_are_not_repeated():
    agent, _, _ = made(["5", "4", approval()], criteria=["is right"])
    chunks = agent.stream(said("Add"), {"configurable": {"reflectory_stream": True}}, stream_mode="messages")
    assert "".join(message.text for message, _ in chunks) == "54"


def test_a_streamed_call_has_its_usage_and_neither_a_cut_stream_nor_a_busy_server_goes_unnoticed():
    with MockServer([error(429, "slow down", retry_after=0), completion("4", finish_reason=None), "4", "4"]) as server:
        agent = create_agent(server.chat_model(), middleware=[ReflectionMiddleware(checks=[is_four])])
        troubled, plain = (
            outcome(message) for _ in "12" for message, _ in agent.stream(said("Add"), stream_mode="messages")
        )
    assert ([attempt.ok for attempt in troubled.attempts], troubled.usage.calls) == ([False, False, True], 3)
    assert plain.ok and not plain.usage.estimated


def test_a_stream_of_updates_can_be_sent_as_json():
    agent, _, _ = made([asks("add", {"a": 2, "b": 2}), "4"], [add])
    assert "not_implemented" not in json.dumps(dumpd(list(agent.stream(said("Add"), stream_mode="updates"))))


@both
def test_each_turn_of_a_thread_is_a_run_of_its_own(mode):
    agent, model, middleware = made(["5", "4", "4"], host={"checkpointer": InMemorySaver()})
    mode.invoke(agent, said("Add"), THREAD)
    state = mode.invoke(agent, said("Again"), THREAD)
    assert texts(state) == ["Add", "4", "Again", "4"]
    assert (len(last(state).attempts), entries(middleware)) == (1, ["success", "success"])
    assert "count again" not in model.prompts[2]


@both
def test_a_structured_response_is_what_the_checks_get(mode):
    replies, host = [asks("Sum", {"total": 5}), asks("Sum", {"total": 4})], {"response_format": ToolStrategy(Sum)}
    agent, _, _ = made(replies, checks=[lambda output: output.total == 4], host=host)
    state = mode.invoke(agent, said("Add"))
    assert (state["structured_response"], len(state["messages"]), last(state).verified) == (Sum(total=4), 3, True)


@pytest.mark.parametrize("host", [{}, {"response_format": ToolStrategy(Sum)}])
def test_a_model_that_always_raises_ends_as_a_failure_with_the_cause(host):
    agent, _, middleware = made([PermissionError("bad key")], host=host)
    state = agent.invoke(said("Add"))
    assert texts(state)[-1] == "Sorry, I could not complete this request." and "bad key" in last(state).why
    assert (last(state).stop_reason, entries(middleware)) == ("error", ["failure"])


def test_an_ending_by_another_middleware_is_no_success():
    agent, _, middleware = made([asks("add", {"a": 2, "b": 2})], [add], beside=[ModelCallLimitMiddleware(run_limit=1)])
    assert (last(agent.invoke(said("Add"))).ok, entries(middleware)) == (False, ["failure"])


def test_what_another_middleware_redacts_reaches_no_model_and_no_ledger():
    agent, model, _ = made(["wrong", "4", approval()], criteria=["is right"], beside=[PIIMiddleware("email")])
    result = last(agent.invoke(said("Mail ada@example.com the sum")))
    assert result.ok and "ada@" not in "".join([*model.prompts, result.entry.task])


@pytest.mark.parametrize(("decision", "status"), [("approve", "succeeded"), ("reject", "declined")])
def test_a_call_that_a_person_rejects_is_a_decision_and_the_answer_is_still_repaired(decision, status):
    review, host = HumanInTheLoopMiddleware({"add": True}), {"checkpointer": InMemorySaver()}
    agent, model, middleware = made([asks("add", {"a": 2, "b": 2}), "5", "4"], [add], beside=[review], host=host)
    agent.invoke(said("Add"), THREAD)
    state = agent.invoke(Command(resume={"decisions": [{"type": decision}]}), THREAD)
    assert (last(state).ok, len(model.requests), len(entries(middleware))) == (True, 3, 1)
    assert [step.status for step in last(state).steps] == [status]


@both
@pytest.mark.parametrize(
    ("reply", "text", "reason"),
    [("It is even", "4", "accepted"), ({"answer": "4"}, "4", "accepted"), (True, "5", "accepted_by_person")],
)
def test_giving_up_can_ask_a_person(mode, reply, text, reason):
    options = {"limits": Limits(attempts=1), "on_give_up": "ask", "host": {"checkpointer": InMemorySaver()}}
    agent, model, middleware = made(["5", "4"], **options)
    paused = mode.invoke(agent, said("Add"), THREAD)
    assert (paused["__interrupt__"][0].value["output"], last(paused).stop_reason) == ("5", "needs_input")
    state = mode.invoke(agent, Command(resume=reply), THREAD)
    assert (texts(state), last(state).stop_reason, entries(middleware)) == (["Add", text], reason, ["success"])
    assert ("It is even" in model.prompts[-1]) == isinstance(reply, str)


def test_giving_up_can_raise():
    agent, _, middleware = made(["5"], limits=Limits(attempts=1), on_give_up="raise")
    with pytest.raises(RunFailedError, match="count again"):
        agent.invoke(said("Add"))
    assert entries(middleware) == ["failure"]


def test_a_fallback_model_takes_the_last_attempt():
    agent, _, _ = made(["5"], fallbacks=[ScriptedModel(["4"])], limits=Limits(attempts=2))
    assert last(agent.invoke(said("Add"))).best.strategy == "reassign"


def test_a_truncated_reply_is_no_pass():
    agent, _, _ = made([AIMessage("4", response_metadata={"finish_reason": "length"})], limits=Limits(attempts=1))
    assert not last(agent.invoke(said("Add"))).ok


def test_a_correction_is_recalled_in_its_scope_only():
    agent, model, middleware = made(["4"] * 4)
    first = last(agent.invoke(said("Total the invoice"), {"configurable": {"scope": "a"}}))
    middleware.feedback(first.entry.id, note="Leave out refunds", scope="a")
    states = [agent.invoke(said("Total the invoice"), {"configurable": {"scope": s}}) for s in ("a", "b", None)]
    assert ["Leave out refunds" in prompt for prompt in model.prompts[1:]] == [True, False, False]
    assert texts(states[0]) == ["Total the invoice", "4"]


@pytest.mark.parametrize(
    ("options", "named"),
    [({"tools": [add]}, "create_agent"), ({"fallbacks": [str.upper]}, "is a model"), ({"threshold": 7}, "0 to 1")],
)
def test_a_bad_option_is_refused_at_once(options, named):
    with pytest.raises(UsageError, match=named):
        ReflectionMiddleware(**options)


def test_asking_without_a_checkpointer_is_refused_before_a_token_is_spent():
    agent, model, _ = made(["4"], on_give_up="ask")
    with pytest.raises(UsageError, match="checkpointer"):
        agent.invoke(said("Add"))
    assert not model.requests


def test_a_call_of_a_tool_that_does_not_exist_is_no_failed_step():
    agent, _, _ = made([asks("sum", {"a": 2, "b": 2}), "4"], [add])
    assert last(agent.invoke(said("Add"))).ok
