"""`stream`, `astream` and `on_event`."""

import asyncio
import contextlib
import json
import threading

import pytest
from embedding_samples import approval, both, entries, in_a_row, is_four
from shop import Shop, asks

from reflectory import Agent, Limits, ReflectoryError, RunFailedError, UsageError, checks, events
from reflectory.testing import ScriptedModel


def look_up() -> int:
    return 2


def tokens(stream):
    return [(event.text, event.attempt) for event in stream if isinstance(event, events.Token)]


@both
def test_a_stream_tells_the_whole_run_in_order(mode):
    model = ScriptedModel([{"steps": [{"id": "s1", "tool": "look_up"}]}, "It is 5", "4", approval()])
    stream = mode.stream(Agent(model, tools=[look_up], checks=[is_four], criteria=["right"]), "Add")
    assert " ".join(event.type for event in stream if event.type != "stage") == (
        "plan step_started step_finished token token token verdict retry token verdict done"
    )
    assert tokens(stream) == [("It ", 1), ("is ", 1), ("5", 1), ("4", 2)]
    progress = [event.progress for event in stream if event.type == "stage" and event.attempt == 2]
    assert progress == sorted(progress) and progress[-1] == 1
    assert stream[-1].result.ok and not stream[-1].result.usage.estimated


@both
@pytest.mark.parametrize(("second", "shown"), [("4", [("4", 2)]), ("3", [])])
def test_accepted_only_never_shows_a_rejected_answer(mode, second, shown):
    agent = Agent(ScriptedModel(["DRAFT", second]), checks=[is_four], limits=Limits(attempts=2))
    *stream, done = mode.stream(agent, "Add", accepted_only=True)
    assert (tokens(stream), done.result.ok) == (shown, bool(shown))
    assert "DRAFT" not in repr(stream)


@both
def test_an_executors_answer_comes_as_one_token(mode):
    assert tokens(mode.stream(Agent(executor=lambda task: "4", checks=[is_four]), "Add")) == [("4", 1)]


@both
def test_a_stream_raises_what_run_would(mode):
    agent = Agent(ScriptedModel(["5"]), checks=[is_four], limits=Limits(attempts=1), on_give_up="raise")
    with pytest.raises(RunFailedError):
        mode.stream(agent, "Add")


@both
def test_closing_a_stream_stops_the_run_and_frees_its_thread(mode):
    release, model = threading.Event(), ScriptedModel(["4"])

    def slow() -> None:
        assert release.wait(30)

    agent = Agent(model, tools=[slow], plan=in_a_row("slow"), checks=[is_four], checkpointer=":memory:")

    async def watch():
        async with contextlib.aclosing(agent.astream("Add", thread_id="t")) as stream:
            while (await anext(stream)).type != "step_started":
                pass

    if mode.asynchronous:
        asyncio.run(watch())
    else:
        with contextlib.closing(agent.stream("Add", thread_id="t")) as stream:
            next(event for event in stream if event.type == "step_started")
    release.set()
    assert (model.requests, entries(agent)) == ([], [])
    assert (agent.resume("t").ok, len(model.requests), entries(agent)) == (True, 1, ["success"])


def test_a_listener_that_raises_is_reported_and_costs_no_run(run):
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        assert run(Agent(ScriptedModel(["4"]), checks=[is_four]), "Add", on_event=lambda event: 1 / 0).ok


def test_an_async_listener_is_refused_rather_than_never_awaited():
    with pytest.raises(UsageError, match="astream"):
        Agent(ScriptedModel()).run("Add", on_event=asyncio.sleep)


@pytest.mark.parametrize(("reply", "shown"), [("<think>Two and two.</think>\n4", "4"), ("<b> is bold", "<b> is bold")])
def test_a_models_reasoning_is_no_part_of_its_tokens(reply, shown):
    events = Agent(ScriptedModel([reply]), judge=False).stream("Task")
    assert "".join(event.text for event in events if event.type == "token") == shown


@pytest.mark.parametrize("method", ["stream", "astream"])
def test_a_stream_on_a_thread_that_a_client_left_is_refused_at_the_call(method):
    async def forever():
        await asyncio.Event().wait()

    async def serve():
        agent = Agent(ScriptedModel(), tools=[forever], plan=in_a_row("forever"), checkpointer=":memory:")
        async with contextlib.aclosing(agent.astream("Wait", thread_id="t")) as stream:
            while not isinstance(await anext(stream), events.StepStarted):
                pass
            with pytest.raises(UsageError, match="is running now"):
                getattr(agent, method)("Again", thread_id="t")
        with pytest.raises(UsageError, match=r"resume\('t'\), or use another thread_id"):
            getattr(agent, method)("Again", thread_id="t")

    asyncio.run(serve())


@pytest.mark.parametrize("method", ["stream", "astream"])
def test_so_is_one_for_an_entry_that_does_not_exist(method):
    with pytest.raises(ReflectoryError, match="T-009"):
        getattr(Agent(ScriptedModel()), method)("Add", source_id="T-009")


def test_every_event_can_be_sent_as_json():
    shop = Shop()
    model = ScriptedModel([asks("orders", customer="Ann"), "Too many words.", "Two."])
    sent = [event.to_dict() for event in Agent(model, tools=shop.tools, checks=[checks.max_words(1)]).stream("Orders?")]
    assert {each["type"] for each in json.loads(json.dumps(sent))} == {
        *("stage", "plan", "step_started", "step_finished", "token", "verdict", "retry", "done")
    }
    assert (sent[-1]["result"]["ok"], sent[-1]["result"]["output"]) == (True, "Two.")
