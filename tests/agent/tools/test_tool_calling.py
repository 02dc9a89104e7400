"""A model that calls tools itself: the same calls as `create_agent`, and nothing dropped or unseen."""

import pytest
import ways_in
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, Limits, checks
from reflectory.events import Planned, Token
from reflectory.nodes.reflection import decide
from reflectory.nodes.runtime.jobs import Sleep
from reflectory.testing import ScriptedModel

ONE = Limits(attempts=1)
WITH_TOOLS = [getattr(ways_in, name) for name in ("agent", "graph", "graph_in_a_parent", "parts", "as_tool")]
WITH_TOOLS += [ways_in.middleware, ways_in.executor_graph]
every_way = pytest.mark.parametrize("way", WITH_TOOLS, ids=lambda way: way.__name__)
modes = pytest.mark.parametrize("mode", ways_in.MODES)


def step(number, tool, **args):
    return {"id": f"s{number}", "tool": tool, "args": args}


@every_way
@modes
def test_a_run_makes_the_calls_of_create_agent_every_way_in(way, mode):
    shop = Shop()
    replies = [asks("orders", customer="Ann"), turn(call("refund", order="A-1"), call("note")), "Refunded."]
    result = way(model := ScriptedModel(replies), mode, tools=shop.tools, checks=[checks.called("refund", times=1)])
    assert (result.verified, result.usage.calls, len(result.attempts), shop.refunded) == (True, 3, 1, [("A-1", 100)])
    assert sorted(each.tool for each in result.steps) == ["note", "orders", "refund"]
    assert heard(model)[1:] == ["refunded A-1", "noted"]
    assert sorted(each["tool"] for each in result.entry.calls) == ["note", "orders", "refund"]


@every_way
def test_a_claim_without_the_call_is_rejected_and_the_retry_can_make_it(way):
    shop = Shop()
    model = ScriptedModel(["Refunded.", asks("refund", order="A-1"), "Refunded now."])
    result = way(model, "sync", tools=shop.tools, checks=[checks.called("refund")])
    assert ([attempt.ok for attempt in result.attempts], len(shop.refunded)) == ([False, True], 1)


@every_way
def test_a_call_of_an_earlier_attempt_counts_for_a_check(way):
    model = ScriptedModel([asks("refund", order="A-1"), "It is all done.", "Done."])
    result = way(model, "sync", tools=Shop().tools, checks=[checks.called("refund", times=1), checks.max_words(1)])
    assert (result.verified, len(result.attempts)) == (True, 2)


@every_way
def test_a_repeat_within_an_attempt_is_made(way):
    shop = Shop()
    model = ScriptedModel([asks("note", text="on"), asks("note", text="off"), asks("note", text="on"), "On."])
    assert way(model, "sync", tools=shop.tools, checks=[checks.called("note", times=3)]).verified


@every_way
def test_arguments_that_do_not_fit_are_corrected_within_the_attempt(way):
    shop = Shop()
    model = ScriptedModel([asks("refund", order="A-1", cents="many"), asks("refund", order="A-1", cents=5), "Done."])
    assert way(model, "sync", tools=shop.tools, checks=[anything], limits=ONE).verified
    assert shop.refunded == [("A-1", 5)] and "valid integer" in heard(model, 1)[0]


@every_way
@pytest.mark.parametrize("ending", ["length", "content_filter"])
def test_a_call_in_a_cut_reply_is_not_made(way, ending):
    shop = Shop()
    model = ScriptedModel([turn(call("refund", order="A"), finish_reason=ending)])
    assert not way(model, "sync", tools=shop.tools, checks=[anything], limits=ONE).ok and shop.made == []


def test_each_prompt_begins_with_the_one_before_and_equals_that_of_create_agent_after_the_system_prompt():
    replies = [asks("orders", customer="Ann"), asks("refund", order="A-1"), "Too many words.", "Done."]
    ours, theirs = ScriptedModel(replies), ScriptedModel(replies)
    result = Agent(ours, tools=Shop().tools, checks=[checks.max_words(1)]).run("Refund")
    create_agent(theirs, Shop().tools).invoke({"messages": [("user", "Refund")]})
    assert all(later[: len(one)] == one for one, later in zip(ours.requests, ours.requests[1:], strict=False))
    assert [(m.type, m.text) for m in ours.requests[2][1:]] == [(m.type, m.text) for m in theirs.requests[2]]
    assert set(result.usage.by_phase) == {"plan", "answer"}


def test_an_argument_that_looks_like_a_reference_stays_text():
    shop = Shop()
    model = ScriptedModel([asks("note"), asks("refund", order="$s1 and $s9"), "Done."])
    assert Agent(model, tools=shop.tools, checks=[anything]).run("Refund").ok
    assert shop.refunded == [("$s1 and $s9", 100)]


@pytest.mark.parametrize("bad", [asks("refnd", order="A-1"), asks("refund", order="A-1", partly=True)])
def test_an_unknown_tool_or_argument_is_told_to_the_model_and_is_no_success_by_itself(bad):
    shop = Shop()
    model = ScriptedModel([bad, "Refunded."])
    assert not Agent(model, tools=shop.tools, checks=[anything], limits=ONE).run("Refund").ok
    assert shop.made == [] and "order" in heard(model)[0]


def test_calls_that_share_an_id_get_their_own_results():
    same = [call("refund", order=order) | {"id": "call_0"} for order in "AB"]
    model = ScriptedModel([turn(*same), turn(same[0]), "Done."])
    assert Agent(model, tools=Shop().tools, checks=[anything]).run("Refund").ok
    asked = [each["id"] for message in model.requests[-1] for each in getattr(message, "tool_calls", ())]
    assert len(set(asked)) == 3 and asked == [m.tool_call_id for m in model.requests[-1] if m.type == "tool"]


def test_a_retry_gets_a_finished_calls_result_and_does_not_make_it_again():
    shop, again = Shop(), asks("refund", order="A-1", cents=5)
    model = ScriptedModel([asks("refund", cents=5, order="A-1"), "No no.", again, "No no no.", again, "Done."])
    result = Agent(model, tools=shop.tools, checks=[checks.max_words(1), checks.called("refund", times=1)]).run("Go")
    assert (result.verified, len(shop.refunded), heard(model)) == (True, 1, ["refunded A-1"] * 3)


def test_an_outage_of_a_tool_is_waited_out_without_a_model_call(monkeypatch):
    monkeypatch.setattr(decide, "Sleep", lambda seconds: Sleep(0))
    shop, errors = Shop(), [ConnectionError("reset")]

    def stock() -> int:
        if errors:
            raise errors.pop()
        return 4

    model = ScriptedModel([turn(call("stock"), call("note")), "4"])
    result = Agent(model, tools=[stock, shop.note], checks=[anything]).run("How many?")
    assert (result.verified, result.best.strategy, shop.made, heard(model)) == (True, "wait", ["note"], ["4", "noted"])


@pytest.mark.parametrize(("reply", "most"), [(asks("refund"), 9), (asks("note"), 200)])
def test_a_model_that_never_stops_calling_is_stopped(reply, most):
    agent = Agent(ScriptedModel([reply] * 300), tools=Shop().tools, checks=[anything], limits=Limits(tokens=10**7))
    result = agent.run("Go")
    assert (result.ok, result.usage.calls) == (False, most)


def test_a_tool_that_returns_directly_gives_the_answer():
    @tool(return_direct=True)
    def answer() -> str:
        """Answer."""
        return "42"

    result = Agent(ScriptedModel([asks("answer")]), tools=[answer], checks=[checks.contains("42")]).run("Go")
    assert (result.verified, result.output, result.usage.calls) == (True, "42", 1)


class Recipe(BaseModel):
    steps: list[dict]


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ({"steps": [{"instruction": "Stir.", "tool": "whisk"}]}, Recipe),
        ({"steps": []}, Recipe),
        ({"steps": ["Stir."]}, None),
        ({"steps": [{"title": "Stir"}]}, None),
        ({"found": 2, "missing": ["salt"]}, None),
    ],
)
def test_json_that_is_the_answer_is_not_read_as_a_plan(reply, output):
    result = Agent(ScriptedModel([reply]), tools=Shop().tools, output=output, checks=[anything]).run("A recipe")
    assert (result.verified, result.usage.calls) == (True, 1)


def test_a_plan_that_names_a_tool_is_one_though_it_fits_the_output():
    shop = Shop()
    model = ScriptedModel([{"steps": [step(1, "note")]}, {"steps": []}])
    assert Agent(model, tools=shop.tools, output=Recipe).run("A recipe").verified and shop.made == ["note"]


def test_an_answer_that_misfits_its_type_is_written_again_from_the_results():
    model = ScriptedModel([asks("note"), "Stir.", {"steps": []}])
    assert Agent(model, tools=Shop().tools, output=Recipe).run("A recipe").verified
    assert "note() returned: noted" in model.prompts[2]


def test_a_model_says_what_is_missing_and_goes_on_with_tools_after_a_hint():
    shop, missing = Shop(), {"missing": ["the order"]}
    model = ScriptedModel([missing, missing, asks("refund", order="A-1"), "Done."])
    agent = Agent(model, tools=shop.tools, checks=[anything], checkpointer=":memory:")
    paused = agent.run("Refund it")
    assert (paused.status, "the order" in paused.question) == ("need_more_info", True)
    assert agent.resume(paused.thread_id, hint="It is A-1.").verified and len(shop.refunded) == 1


class Refusing(ScriptedModel):
    def bind_tools(self, tools, **options):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("kind", "first", "options"),
    [
        (Refusing, [], {}),
        (ScriptedModel, [ValueError("gemma does not support tools")], {}),
        (ScriptedModel, [], {"plan": True}),
        (ScriptedModel, [], {"prompts": {"planner": "Plan the steps with {{ tools }}"}}),
    ],
)
def test_the_json_prompt_is_for_a_model_without_tools_and_for_those_who_ask_for_it(kind, first, options):
    model = kind([*first, *[{"steps": [step(1, "note")]}, "Done."] * 2])
    agent = Agent(model, tools=Shop().tools, checks=[anything], **options)
    assert agent.run("Note").verified and agent.run("Note").verified
    assert ["Plan the steps" in prompt for prompt in model.prompts[len(first) :]] == [True, False] * 2


def test_a_model_class_without_bind_tools_plans_in_json():
    model = FakeListChatModel(responses=['{"steps": [{"id": "s1", "tool": "note"}]}', "Done."])
    assert Agent(model, tools=Shop().tools, checks=[checks.called("note")]).run("Note").verified


def test_a_call_that_the_server_could_not_parse_is_a_malformed_reply():
    model = ScriptedModel([ValueError("Failed to parse tool call arguments as JSON"), asks("note"), "Done."])
    result = Agent(model, tools=Shop().tools, checks=[anything]).run("Note")
    assert (result.verified, "cannot be read" in result.attempts[0].feedback) == (True, True)


@pytest.mark.parametrize("first", [asks("note"), {"steps": [step(1, "note")]}])
@pytest.mark.parametrize("answer", ["It is noted.", '{"noted": true}'])
def test_only_the_answer_is_streamed(first, answer):
    events = Agent(ScriptedModel([first, answer]), tools=Shop().tools, checks=[anything]).stream("Note")
    assert "".join(event.text for event in events if isinstance(event, Token)) == answer


@pytest.mark.parametrize(
    "rounds",
    [
        [[step(1, "note", text="list")], [step(2, "note", text="add"), step(3, "note", text="list")]],
        [[step(1, "note", text="poll")], [step(2, "note", text="poll")], [step(1, "note", text="poll")]],
        [[step(1, "note", text="on")], [step(1, "note", text="on"), step(2, "note", text="x"), step(3, "note")]],
    ],
    ids=["list again", "poll", "restated beside new steps"],
)
def test_a_json_plan_repeats_a_call_where_it_means_to(rounds):
    shop = Shop()
    plans = [{"steps": steps, "more": steps is not rounds[-1]} for steps in rounds]
    assert Agent(ScriptedModel([*plans, "Done."]), tools=shop.tools, checks=[anything]).run("Go").verified
    assert len(shop.made) == 3


def test_a_json_plan_is_changed_when_a_check_of_its_steps_fails():
    model = ScriptedModel([{"steps": []}, "Refunded.", {"steps": [step(1, "refund", order="A")]}, "Refunded now."])
    result = Agent(model, tools=Shop().tools, plan=True, checks=[checks.called("refund")]).run("Refund")
    assert (result.verified, result.best.strategy) == (True, "replan")


def every_order() -> list:
    return [{"id": f"O-{n}", "late": n % 10 == 9, "item": "A blue kettle. " * 5} for n in range(100)]


LISTING = [asks("every_order"), {"steps": [step(1, "every_order")], "more": True}]


@pytest.mark.parametrize("listing", LISTING, ids=["calls", "json"])
def test_the_planner_sees_all_of_a_long_result(listing):
    model = ScriptedModel([listing, {"steps": []}, "None."])
    assert Agent(model, tools=[every_order], checks=[anything]).run("Refund each late order").verified
    assert all(f'"O-{n}"' in model.prompts[1] for n in range(100))


@pytest.mark.parametrize("listing", LISTING, ids=["calls", "json"])
@pytest.mark.parametrize("cause", ["budget", "window"])
def test_a_result_that_cannot_fit_is_reported_and_the_run_is_not_verified(listing, cause):
    def windowed(reply):
        def answer(messages):
            too_long = cause == "window" and sum(len(message.text) for message in messages) > 4000
            return ValueError("prompt is too long: 3500 tokens > 1000 maximum") if too_long else reply(messages)

        return answer

    later = windowed(lambda messages: {"steps": []} if "Plan the steps" in messages[0].text else "All refunded.")
    limits = Limits(tokens=3000) if cause == "budget" else None
    agent = Agent(ScriptedModel([listing, *[later] * 9]), tools=[every_order], checks=[anything], limits=limits)
    result = agent.run("Refund each late order")
    assert not result.verified and not result.entry.proved
    assert any("Context was cut" in error for error in result.errors)


def test_a_providers_reasoning_goes_back_to_it_with_the_call():
    thought = {"type": "thinking", "thinking": "Look first.", "signature": "abc"}
    model = ScriptedModel([AIMessage([thought], tool_calls=[call("note")]), "Done."])
    assert Agent(model, tools=Shop().tools, checks=[anything], checkpointer=":memory:").run("Note").ok
    assert model.requests[1][-2].content == [thought]


@pytest.mark.parametrize("before", [[], [turn(call("note"), text="Let me see.")]])
def test_a_draft_that_is_cleared_at_each_plan_ends_as_the_answer(before):
    draft = ""
    for event in Agent(ScriptedModel([*before, "It is noted."]), tools=Shop().tools, checks=[anything]).stream("Note"):
        draft = "" if isinstance(event, Planned) else draft + (event.text if isinstance(event, Token) else "")
    assert draft == "It is noted."


@pytest.mark.parametrize(("name", "made"), [("refund", ["refund"]), ("Ann", [])])
def test_a_call_that_is_written_as_text_is_made_and_is_no_answer(name, made):
    shop, model = Shop(), ScriptedModel([{"name": name, "arguments": {"order": "A-1"}}, "Done."])
    result = Agent(model, tools=shop.tools, checks=[anything]).run("Refund")
    assert (shop.made, result.output == "Done.") == (made, bool(made))
