"""A second turn, and images."""

import json

import pytest
from embedding_samples import said
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from reflection_samples import grades
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, Plan, Step, UsageError, checks, outcome
from reflectory.testing import ScriptedModel

CAT, DOG = ({"type": "image", "base64": data, "mime_type": "image/png"} for data in ("Y2F0", "ZG9n"))


def shapes(messages):
    return [message.type for message in messages]


def images(request):
    return [block for message in request for block in message.content if isinstance(block, dict) and "base64" in block]


@pytest.mark.parametrize("carried", [lambda r: r.messages, lambda r: json.loads(json.dumps(r.to_dict()))["messages"]])
def test_the_next_turn_knows_what_a_tool_found(carried):
    looking = turn(call("orders", customer="Ann"), call("note"))
    model = ScriptedModel([looking, "A rejected draft.", "Two.", asks("refund", order="A-2"), "Done."])
    agent = Agent(model, tools=Shop().tools, guards=[checks.known_values()], checks=[checks.max_words(1)])
    first = agent.run("Ann's orders?")
    assert shapes(first.messages) == ["human", "ai", "tool", "tool", "ai"] and first.messages[-1].text == "Two."
    second = agent.run("Refund the second", history=carried(first))
    assert second.verified and "A-2" in heard(model, 3)[0] and "rejected draft" not in model.prompts[3]
    assert shapes(second.messages) == [*shapes(first.messages), "human", "ai", "tool", "ai"]


def test_the_chat_graph_keeps_tool_results_from_turn_to_turn_in_its_one_message():
    model = ScriptedModel([asks("orders", customer="Bob"), "One.", "Yes.", asks("refund", order="B-7"), "Done."])
    options = {"guards": [checks.known_values()], "checks": [anything], "checkpointer": ":memory:"}
    graph, thread = Agent(model, tools=Shop().tools, **options).graph, {"configurable": {"thread_id": "t"}}
    for text in ("Bob's orders?", "Sure?", "Refund it"):
        messages = graph.invoke(said(text), thread)["messages"]
    assert outcome(messages[-1]).verified and shapes(messages) == ["human", "ai"] * 3
    assert "Bob's orders" not in json.dumps(messages[-1].response_metadata)


def test_a_model_without_tools_reads_earlier_calls_as_text():
    plan = Plan([Step(id="s1", tool="orders", args={"customer": "Bob"})])
    first = Agent(ScriptedModel(["One."]), tools=Shop().tools, plan=plan, checks=[anything]).run("Bob's orders?")
    Agent(model := ScriptedModel(["B-7"]), checks=[anything]).run("Which?", history=first.messages)
    assert shapes(model.requests[0]) == ["human", "ai", "human"] and "B-7" in model.prompts[0]


def test_a_broken_history_is_made_one_that_every_provider_takes():
    same = [{"name": "note", "args": {}, "id": "call_0"}]
    history = [
        ToolMessage("an orphan", tool_call_id="gone"),
        ("user", "One"),
        AIMessage("", tool_calls=[*same, call("refund", order="never answered")]),
        ToolMessage("first", tool_call_id="call_0"),
        AIMessage("", tool_calls=same),
        ToolMessage("second", tool_call_id="call_0"),
        {"role": "assistant", "content": "Noted."},
        ("user", "Two"),
    ]
    model = ScriptedModel([turn(*same), "Done."])
    assert Agent(model, tools=Shop().tools, checks=[anything]).run("Three", history=history).ok
    request = model.requests[1]
    assert shapes(request) == [
        "system",
        "human",
        "ai",
        "human",
        "ai",
        "tool",
        "ai",
        "tool",
        "ai",
        "human",
        "ai",
        "tool",
    ]
    asked = [each["id"] for message in request for each in getattr(message, "tool_calls", ())]
    assert len(set(asked)) == 3 and asked == [message.tool_call_id for message in request if message.type == "tool"]
    assert "an orphan" in model.prompts[1]


@pytest.mark.parametrize(("history", "named"), [("Hello", "list of messages"), ([("user", "Hi"), 7], "Item 2")])
def test_what_is_no_history_is_refused(history, named):
    with pytest.raises(UsageError, match=named):
        Agent(ScriptedModel()).run("Go", history=history)


@pytest.mark.parametrize(
    "given", [CAT, HumanMessage([{"type": "text", "text": "A photo."}, CAT])], ids=["block", "message"]
)
@pytest.mark.parametrize(
    ("options", "first"), [({}, []), ({"tools": Shop().tools}, []), ({"plan": True}, [{"steps": []}])]
)
def test_an_image_reaches_the_planner_the_model_and_the_judge_but_not_the_ledger(given, options, first):
    model = ScriptedModel([*first, "A cat.", grades(1)])
    result = Agent(model, criteria=["is true"], **options).run("What is this?", context=[given])
    assert result.ok and all(images(request) == [CAT] for request in model.requests)
    assert "Y2F0" not in "".join([*model.prompts, result.entry.model_dump_json()])


def test_an_image_is_still_seen_in_the_next_turn():
    agent = Agent(model := ScriptedModel(["A cat.", "Black."]), checks=[anything])
    agent.run("Its colour?", history=agent.run("What is this?", context=[CAT]).messages)
    assert images(model.requests[1][:1]) == [CAT]


def test_an_image_that_a_tool_returns_reaches_the_model_and_the_judge():
    def screenshot():
        return [{"type": "text", "text": "Here."}, CAT]

    model = ScriptedModel([asks("screenshot"), "A cat.", grades(1)])
    assert Agent(model, tools=[screenshot], criteria=["is true"]).run("Look").ok
    assert [images(request) for request in model.requests] == [[], [CAT], [CAT]] and "Y2F0" not in model.prompts[2]


def test_a_function_gets_the_image_or_its_run_is_not_verified():
    assert Agent(executor=lambda task, context: context[0]["type"], checks=[anything]).run("See", context=CAT).verified
    blind = Agent(executor=lambda task: "A cat.", checks=[anything]).run("See", context=CAT)
    assert not blind.verified and "images" in blind.errors[0]


def test_the_answer_for_one_image_is_not_recalled_for_another():
    agent = Agent(ScriptedModel(["A cat.", *"abc"]), checks=[anything])
    agent.feedback(agent.run("What animal is this?", context=[CAT]).entry.id, correct=True)
    recalled = [agent.run("What animal is this?", context=context).recalled for context in ([DOG], [], [CAT])]
    assert recalled == [[], [], ["R-001"]]


def test_a_record_that_only_has_the_type_of_a_block_stays_text():
    model = ScriptedModel(["Big."])
    Agent(model, checks=[anything]).run("Size?", context=[{"type": "file", "url": "a.txt", "size": 31337}])
    assert "31337" in model.prompts[0]
