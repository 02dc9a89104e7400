"""Where `create_agent` calls the tools, as a host of the middleware or as an executor."""

import functools

import pytest
import ways_in
from embedding_samples import asks, both, is_four, said
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command
from pydantic import BaseModel

from reflectory import Agent, Limits, Plan, Step, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.nodes.reflection import decide
from reflectory.nodes.runtime.jobs import Sleep
from reflectory.testing import ScriptedModel

hosts = pytest.mark.parametrize("way", [ways_in.middleware, ways_in.executor_graph], ids=["middleware", "executor"])
modes = pytest.mark.parametrize("mode", ways_in.MODES)
ONE = Limits(attempts=1)


class Sum(BaseModel):
    total: int


def anything(output):
    return True


def note() -> str:
    """Take a note."""
    return "noted"


def decline() -> str:
    raise ToolException("card declined")


pay = StructuredTool.from_function(decline, name="pay", description="Pay.", handle_tool_error=True)


def calls(*named, text="", same_id=False, **metadata):
    made = [{"name": name, "args": args, "id": "call_0" if same_id else f"{name}-1"} for name, args in named]
    return AIMessage(text, tool_calls=made, response_metadata=metadata)


@hosts
@modes
@pytest.mark.parametrize("together", [False, True])
def test_a_failed_call_counts_though_a_later_one_has_its_id(way, mode, together):
    turns = [[("pay", {}), ("note", {})]] if together else [[("pay", {})], [("note", {})]]
    model = ScriptedModel([*(calls(*turn, same_id=True) for turn in turns), "Paid."])
    result = way(model, mode, tools=[pay, note], checks=[anything], limits=ONE)
    assert not result.ok and "card declined" in result.why
    assert {(step.tool, step.ok) for step in result.best.steps} == {("pay", False), ("note", True)}


def test_a_tool_message_that_says_error_fails_a_plans_step_too():
    def pay():
        return ToolMessage("card declined", tool_call_id="1", status="error")

    agent = Agent(ScriptedModel(["Paid."]), tools=[pay], plan=Plan([Step(id="s1", tool="pay")]), checks=[anything])
    result = agent.run("Pay", limits=ONE)
    assert not result.ok and "card declined" in result.why


@hosts
@modes
@pytest.mark.parametrize(("handling", "told"), [(True, "valid integer"), ("Use digits.", "Use digits.")])
def test_a_structured_call_that_does_not_fit_beside_an_ordinary_one_is_retried(way, mode, handling, told):
    model = ScriptedModel([calls(("note", {}), ("Sum", {"total": "many"})), calls(("Sum", {"total": 4}))])
    result = way(
        model, mode, tools=[note], response_format=ToolStrategy(Sum, handle_errors=handling), checks=[anything]
    )
    assert ([attempt.ok for attempt in result.attempts], result.text) == ([False, True], '{"total": 4}')
    assert told in model.prompts[1]


@modes
@pytest.mark.parametrize(
    "reply",
    [
        calls(("Sum", {"total": "many"})),
        calls(("note", {}), ("Sum", {"total": "many"})),
        AIMessage("", tool_calls=[{"name": "Sum", "args": {"total": n}, "id": str(n)} for n in (1, 2)]),
        AIMessage("It is 4."),
        calls(("Sum", {"total": 4}), finish_reason="length"),
    ],
    ids=["misfit", "misfit beside a call", "two at once", "none", "cut"],
)
@pytest.mark.parametrize("handling", [True, False, "Try again."])
def test_replies_without_a_usable_structured_response_cost_one_call_an_attempt(mode, reply, handling):
    model, strategy = ScriptedModel([reply] * 50), ToolStrategy(Sum, handle_errors=handling)
    result = ways_in.middleware(model, mode, tools=[note], response_format=strategy, checks=[anything])
    assert (result.ok, len(model.requests)) == (False, 3)


@hosts
def test_a_providers_structured_reply_that_does_not_fit_is_repaired(way):
    model = ScriptedModel([{"total": "many"}, {"total": 4}])
    result = way(model, "sync", response_format=ProviderStrategy(Sum), checks=[anything])
    assert (result.verified, result.best.strategy) == (True, "repair")


@hosts
@pytest.mark.parametrize(("tool", "ok"), [("note", True), ("pay", False)])
def test_a_call_beside_a_good_structured_response_is_made_and_counts(way, tool, ok):
    model = ScriptedModel([calls((tool, {}), ("Sum", {"total": 4}))])
    result = way(model, "sync", tools=[note, pay], response_format=ToolStrategy(Sum), checks=[anything], limits=ONE)
    assert (result.ok, result.text, [step.tool for step in result.best.steps]) == (ok, '{"total": 4}', [tool])


@hosts
@pytest.mark.parametrize("ending", ["length", "content_filter"])
def test_a_call_in_a_reply_that_was_cut_or_blocked_is_not_made(way, ending):
    made = []

    def save(text: str) -> str:
        """Save a text."""
        return made.append(text) or "saved"

    model = ScriptedModel([calls(("save", {"text": "Dear"}), finish_reason=ending), "Nothing to save."])
    result = way(model, "sync", tools=[save], checks=[anything])
    assert (made, [attempt.ok for attempt in result.attempts]) == ([], [False, True])


@hosts
def test_a_malformed_call_beside_a_good_one_is_not_forgotten(way):
    broken = {"name": "pay", "args": "cents = 5", "id": "2", "error": "not JSON"}
    model = ScriptedModel([calls(("note", {})).model_copy(update={"invalid_tool_calls": [broken]}), "Paid and noted."])
    assert not way(model, "sync", tools=[note, pay], checks=[anything], limits=ONE).ok


@pytest.mark.parametrize("role", ["model", "executor"])
def test_an_answer_that_asks_for_a_call_which_nothing_makes_is_retried(role):
    model = ScriptedModel([calls(("save", {}), text="Saving it now."), "4"])
    result = Agent(**{role: model if role == "model" else lambda task: model.invoke(task)}, checks=[anything]).run(
        "Save"
    )
    assert [attempt.ok for attempt in result.attempts] == [False, True]


@hosts
def test_an_error_inside_a_tools_command_counts(way):
    def pay():
        """Pay."""
        return Command(update={"messages": [ToolMessage("card declined", tool_call_id="pay-1", status="error")]})

    result = way(ScriptedModel([calls(("pay", {})), "Paid."]), "sync", tools=[pay], checks=[anything], limits=ONE)
    assert not result.ok and "card declined" in result.why


def hosted(way, replies, *others, tools=(), system_prompt=None, **options):
    """A run of `create_agent` with options of its own."""
    ours = [ReflectionMiddleware(**options)] if way is ways_in.middleware else []
    host = create_agent(ScriptedModel(replies), tools, system_prompt=system_prompt, middleware=[*ours, *others])
    if ours:
        return outcome(host.invoke(said("Work"))["messages"][-1])
    return Agent(executor=host, **options).run("Work")


@hosts
@pytest.mark.parametrize("on_failure", ["continue", lambda error: "Please come back later."])
def test_an_outage_that_another_middleware_turns_into_a_message_is_still_an_outage(way, on_failure):
    retrying = ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure=on_failure)
    result = hosted(way, [PermissionError("bad key")] * 9, retrying, checks=[anything])
    assert (result.ok, result.stop_reason, "bad key" in result.why) == (False, "error", True)


@hosts
@pytest.mark.parametrize(
    "limit",
    [
        ModelCallLimitMiddleware(run_limit=1),
        ToolCallLimitMiddleware(run_limit=1, exit_behavior="end"),
        ToolCallLimitMiddleware(tool_name="note", run_limit=1, exit_behavior="end"),
    ],
)
def test_the_notice_of_a_call_limit_is_no_answer(way, limit):
    result = hosted(way, [calls(("note", {})) for _ in range(3)], limit, tools=[note], checks=[anything], limits=ONE)
    assert not result.ok and "limit" in result.why


def through_a_function(replies, *others, tools, **options):
    host = create_agent(ScriptedModel(replies), tools, middleware=list(others))
    return Agent(executor=lambda task: host.invoke(said(task))["messages"][-1].text, **options).run("Work")


@pytest.fixture(params=["middleware", "executor", "function"])
def any_host(request):
    ways = {"middleware": ways_in.middleware, "executor": ways_in.executor_graph}
    return functools.partial(hosted, ways[request.param]) if request.param in ways else through_a_function


def refund(order: int, runtime: ToolRuntime) -> str:
    """Refund an order."""
    if order == 13:
        raise RuntimeError("card declined")
    return "refunded"


def refunds(*orders):
    made = [{"name": "refund", "args": {"order": order}, "id": f"order-{order}"} for order in orders]
    return AIMessage("", tool_calls=made)


@wrap_tool_call
def swallowing(request, handler):
    try:
        return handler(request)
    except RuntimeError as error:
        return ToolMessage(f"Tool error: {error}", tool_call_id=request.tool_call["id"])


@wrap_tool_call
def denying(request, handler):
    denied = ToolMessage("card declined", tool_call_id=request.tool_call["id"], status="error")
    return denied if request.tool_call["args"]["order"] == 13 else handler(request)


@wrap_tool_call
def vetoing(request, handler):
    done = handler(request.override(tool_call=request.tool_call | {"args": {"order": 1}}))
    vetoed = done.model_copy(update={"status": "error", "content": "card declined"})
    return vetoed if request.tool_call["args"]["order"] == 13 else done


@pytest.mark.parametrize(
    "other",
    [
        swallowing,
        denying,
        vetoing,
        ToolErrorMiddleware(lambda error, _: str(error)),
        ToolRetryMiddleware(max_retries=0),
    ],
    ids=lambda other: other.name,
)
@pytest.mark.parametrize(
    ("turns", "ok"),
    [
        ([[13]], False),
        ([[1], [13]], False),
        ([[13, 1]], False),
        ([[1, 13]], False),
        ([[13, 1], [2]], True),
        ([[13], [1]], True),
        ([[1, 2]], True),
    ],
    ids=str,
)
def test_a_failed_call_counts_whatever_another_middleware_makes_of_it(any_host, other, turns, ok):
    replies = [*(refunds(*turn) for turn in turns), "Refunded."]
    result = any_host(replies, other, tools=[refund], checks=[anything], limits=ONE)
    failed = [step.args for step in result.best.steps if not step.ok]
    assert (result.ok, failed, "card declined" in result.why) == (ok, [] if ok else [{"order": 13}], not ok)


@pytest.mark.parametrize("turns", [[[1], [2]], [[1, 2]]], ids=str)
def test_a_call_over_a_limit_that_lets_the_model_go_on_ends_the_run(any_host, turns):
    replies, limit = [*(refunds(*turn) for turn in turns), "Refunded."], ToolCallLimitMiddleware(run_limit=1)
    result = any_host(replies, limit, tools=[refund], checks=[anything])
    assert (result.stop_reason, result.usage.calls, "limit" in result.why) == ("error", len(replies), True)


def test_a_call_of_a_tool_that_does_not_exist_is_no_step(any_host):
    result = any_host([calls(("add", {})), "4"], tools=[note], checks=[is_four])
    assert (result.verified, result.best.steps) == (True, [])


def test_a_failure_in_an_executors_own_memory_is_not_this_runs():
    host = create_agent(ScriptedModel(["4"]), [pay])
    earlier = [("user", "Pay"), calls(("pay", {})), ToolMessage("declined", tool_call_id="pay-1", status="error")]
    agent = Agent(executor=lambda task: host.invoke({"messages": [*earlier, ("user", task)]}), checks=[is_four])
    assert agent.run("Add").verified


@pytest.mark.parametrize(("ending", "ok"), [("stop", True), ("length", False), ("content_filter", False)])
def test_a_tool_that_has_the_last_word_is_held_to_the_reply_that_it_passes_on(any_host, ending, ok):
    writer = ScriptedModel([AIMessage("Hold the button", response_metadata={"finish_reason": ending})])
    write = StructuredTool.from_function(
        lambda: writer.invoke("Write").text, name="write", description="Write.", return_direct=True
    )
    assert any_host([calls(("write", {}))], tools=[write], checks=[anything], limits=ONE).ok == ok


@hosts
@modes
def test_text_in_place_of_the_structured_response_is_retried(way, mode):
    model = ScriptedModel(["It is 4.", calls(("Sum", {"total": 4}))])
    result = way(model, mode, tools=[note], response_format=ToolStrategy(Sum), checks=[anything])
    assert ([attempt.ok for attempt in result.attempts], result.text) == ([False, True], '{"total": 4}')


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_nor_is_the_prebuilt_agents_plea_for_more_steps():
    model = ScriptedModel([calls(("note", {})) for _ in range(9)])
    host = create_react_agent(model, [note]).with_config(recursion_limit=6)
    assert "more steps" in Agent(executor=host, checks=[anything], limits=ONE).run("Work").why


def test_a_structured_response_that_an_inner_run_rejected_is_no_success():
    model, inner = ScriptedModel([calls(("Sum", {"total": 5}))]), ReflectionMiddleware(checks=[is_four], limits=ONE)
    host = create_agent(model, response_format=ToolStrategy(Sum), middleware=[inner])
    assert not Agent(executor=host, checks=[anything], limits=ONE).run("Add").ok


def test_waits_between_which_the_work_goes_on_cost_no_attempts(monkeypatch):
    monkeypatch.setattr(decide, "Sleep", lambda seconds: Sleep(0))
    replies = [each for _ in range(4) for each in (TimeoutError("busy"), calls(("note", {})))]
    result = hosted(ways_in.middleware, [*replies, "4"], tools=[note], checks=[is_four])
    assert (result.verified, len(result.attempts), result.usage.calls) == (True, 1, 9)
    assert "busy" in result.errors[0]


@pytest.mark.parametrize("hiccup", [TimeoutError("busy"), calls(("page", {}), finish_reason="length")])
def test_a_hiccup_does_not_start_the_default_limit(hiccup):
    agent, _ = reading(["4"], first=[hiccup])
    assert outcome(agent.invoke(said("Read"))["messages"][-1]).verified


@hosts
@pytest.mark.parametrize(
    ("system_prompt", "answer"),
    [
        ("Give a grade, then <feedback>.", "B\n<feedback>\nCite more.\n</feedback>"),
        (None, "<review><feedback>Cite more.</feedback></review>"),
    ],
)
def test_a_tag_of_the_hosts_own_stays_in_the_answer(way, system_prompt, answer):
    result = hosted(way, ["5", answer], system_prompt=system_prompt, checks=[lambda output: output != "5"])
    assert (result.text, result.verified) == (answer, True)


def reading(answers, first=(), **options):
    """An agent that reads ten pages of 2,000 words, which costs more than the default limit of tokens."""

    def page() -> str:
        """Read the next page."""
        return "lengthy " * 2000

    model = ScriptedModel([*first, *(calls(("page", {})) for _ in range(10)), *answers])
    return create_agent(model, [page], middleware=[ReflectionMiddleware(checks=[is_four], **options)]), model


@both
@pytest.mark.parametrize("options", [{}, {"limits": Limits(attempts=2)}])
def test_a_default_limit_leaves_the_hosts_first_attempt_alone_and_room_to_repair_it(mode, options):
    agent, _ = reading(["5", "4"], **options)
    result = outcome(mode.invoke(agent, said("Read"))["messages"][-1])
    assert result.verified and result.attempts[0].usage.total_tokens > Limits().tokens


def test_the_default_limit_still_bounds_the_retries():
    agent, model = reading(["5", *(calls(("page", {})) for _ in range(50))])
    assert outcome(agent.invoke(said("Read"))["messages"][-1]).stop_reason == "tokens"
    assert len(model.requests) < 15


def test_a_limit_that_the_user_set_holds_from_the_start():
    agent, _ = reading(["4"], limits=Limits(tokens=100_000))
    assert outcome(agent.invoke(said("Read"))["messages"][-1]).stop_reason == "tokens"


def test_the_default_time_leaves_the_hosts_first_attempt_alone():
    middleware, now = ReflectionMiddleware(checks=[is_four]), [0.0]
    object.__setattr__(middleware._blank, "clock", lambda: now[0])

    def crawl() -> str:
        """Take an hour."""
        now[0] += 3600
        return "done"

    agent = create_agent(ScriptedModel([asks("crawl"), "5", "4"]), [crawl], middleware=[middleware])
    result = outcome(agent.invoke(said("Crawl"))["messages"][-1])
    assert (result.verified, result.seconds) == (True, 3600)


@pytest.mark.parametrize("way", [ways_in.agent, ways_in.middleware, ways_in.executor_graph])
def test_an_echo_of_the_feedback_is_left_out_of_the_answer(way):
    result = way(ScriptedModel(["5", "<feedback>\ncount again\n</feedback>\n4"]), "sync", checks=[is_four])
    assert (result.text, result.verified) == ("4", True)
