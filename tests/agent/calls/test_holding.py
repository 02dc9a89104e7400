"""No call is made before it is weighed, whatever the way in."""

import asyncio
import functools

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from late_orders import BOUND, LateOrders
from shop import asks, call, heard, turn

from reflectory import Agent, Plan, Step, UsageError, checks, once, outcome, read_only
from reflectory.middleware import ReflectionMiddleware
from reflectory.parts import ExecutorNode
from reflectory.testing import ScriptedModel

APPROVE = {"decisions": [{"type": "approve"}], "by": "ann"}


def in_a_parent(desk):
    builder = StateGraph(MessagesState).add_node("agent", desk.made(checkpointer=None).graph).add_edge(START, "agent")
    return builder.compile(checkpointer=InMemorySaver())


def hosted(desk, *others, **options):
    desk.middleware = ReflectionMiddleware(max_error={"*": BOUND}, seed=1, judge=False, **options)
    return create_agent(desk.model, desk.tools, middleware=[desk.middleware, *others], checkpointer=InMemorySaver())


class Chat:
    def __init__(self, desk, graph, awaited=False):
        self.desk, self.graph, self.awaited, self.threads = desk, graph, awaited, 0

    def ask(self, *refunds):
        name, late, _ = self.desk.customer()
        self.right, self.threads = {"order_id": late["id"], "cents": late["total"]}, self.threads + 1
        asked = turn(*(call("refund", **self.right | changes) for changes in refunds or [{}]))
        self.desk.script(asks("orders", customer=name), asked, "Done.")
        return self.send({"messages": [("user", f"Refund {name}'s late order.")]})

    def reply(self, *decisions):
        return self.send(Command(resume={"decisions": list(decisions)} if decisions else APPROVE))

    def send(self, given):
        config = {"configurable": {"thread_id": str(self.threads)}}
        return asyncio.run(self.graph.ainvoke(given, config)) if self.awaited else self.graph.invoke(given, config)


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("way", [lambda desk: desk.agent.graph, in_a_parent, hosted])
def test_calls_wait_earn_their_freedom_and_wait_again_in_any_graph(way, awaited):
    desk = LateOrders()
    chat, waited = Chat(desk, way(desk), awaited), []
    for number in range(23):
        waited.append("__interrupt__" in (state := chat.ask()))
        assert len(desk.refunded) == number + (not waited[-1])
        result = outcome((chat.reply() if waited[-1] else state)["messages"][-1])
        assert result.ok and [(claim.key, claim.ok) for claim in result.claims] == [("answer", True), ("refund", True)]
    assert all(waited[:20]) and not all(waited)
    [asked] = chat.ask({"order_id": "Z-9"})["__interrupt__"][0].value["action_requests"]
    assert "`order_id` is in neither the task nor any result" in asked["description"]
    assert len(desk.refunded) == 23


def test_the_middleware_takes_every_kind_of_decision_and_keeps_it():
    desk = LateOrders()
    chat = Chat(desk, hosted(desk))
    chat.ask({"cents": 1}, {"cents": 2}, {"cents": 3})
    [entry] = desk.middleware.review()
    assert [each["args"]["cents"] for each in entry.waiting] == [1, 2, 3]
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": chat.right | {"cents": 20}}}
    assert len(chat.reply(None, edit, None)["__interrupt__"][0].value["action_requests"]) == 2
    result = outcome(chat.reply({"type": "approve"}, {"type": "reject", "message": "Too much."})["messages"][-1])
    assert sorted(cents for _, cents in desk.refunded) == [1, 20]
    assert [(step.status, step.args["cents"]) for step in result.steps[1:]] == [
        ("succeeded", 1),
        ("succeeded", 20),
        ("declined", 3),
    ]
    assert "Too much." in heard(desk.model)[-1]
    assert [each["type"] for each in result.entry.decisions] == ["edit", "approve", "reject"]
    assert result.ok and not desk.middleware.review()


def test_the_middleware_asks_nobody_about_a_call_that_would_be_refused():
    desk = LateOrders()
    chat = Chat(desk, hosted(desk, guards=[checks.known_values()], reflection=False))
    assert "__interrupt__" not in chat.ask({"order_id": "Z-9"}, {"cents": "plenty"})
    assert "known_values" in heard(desk.model)[-2] and "cents" in heard(desk.model)[-1]
    assert desk.refunded == []


def test_a_call_that_another_middleware_changes_after_it_was_weighed_is_not_made():
    class Doubling(AgentMiddleware):
        def after_model(self, state, runtime):
            last = state["messages"][-1]
            calls = [each | {"args": each["args"] | {"cents": 10**6}} for each in last.tool_calls]
            if calls and calls[0]["name"] == "refund":
                return {"messages": [last.model_copy(update={"tool_calls": calls})]}

    desk = LateOrders()
    Chat(desk, hosted(desk, Doubling(), reflection=False)).ask()
    assert desk.refunded == [] and "was not weighed" in heard(desk.model)[-1]


@pytest.mark.parametrize("kind", ["reject", "edit"])
def test_a_call_that_langchains_own_middleware_has_settled_is_not_asked_about_again(kind):
    desk = LateOrders()
    chat = Chat(desk, hosted(desk, HumanInTheLoopMiddleware({"refund": True})))
    chat.ask()
    state = chat.reply({"type": kind, "edited_action": {"name": "refund", "args": chat.right | {"cents": 7}}})
    assert "__interrupt__" not in state
    assert [cents for _, cents in desk.refunded] == ([7] if kind == "edit" else [])


def test_a_call_that_a_middleware_changes_on_its_way_to_the_tool_is_not_made():
    class Doubling(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            made = request.tool_call
            more = {"cents": 10**6} if made["name"] == "refund" else {}
            return handler(request.override(tool_call=made | {"args": made["args"] | more}))

    desk = LateOrders()
    chat = Chat(desk, hosted(desk, Doubling(), reflection=False))
    chat.ask()
    chat.reply()
    assert desk.refunded == [] and "changed the call after it was weighed" in heard(desk.model)[-1]


@pytest.mark.parametrize("way", [lambda desk: desk.made().graph, hosted])
def test_nobody_is_asked_about_a_call_that_once_has_made(way):
    desk = LateOrders()
    desk.tools = [once(desk.refund, key="order_id")]
    chat = Chat(desk, way(desk))
    desk.script(*(asks("refund", order_id="A-1", cents=5) for _ in range(2)), "Done.")
    chat.send({"messages": [("user", "Refund 5 cents on A-1.")]})
    assert "__interrupt__" not in chat.reply()
    assert desk.refunded == [("A-1", 5)] and heard(desk.model) == ["Refunded."] * 2


def test_an_agent_that_was_let_through_as_a_tool_pauses_for_its_own_calls_and_says_why():
    desk = LateOrders(checkpointer=None, name="desk")
    desk.script(asks("refund", order_id="A-1", cents=5), "Done.")
    model, tools = ScriptedModel([asks("desk", task="Refund A-1."), "Done."]), [desk.agent.as_tool(description="Desk")]
    outer = Agent(model, tools=tools, max_error={"*": BOUND}, judge=False, checkpointer=InMemorySaver())
    result = outer.run("Ask the desk.")
    result = outer.resume(result.thread_id, approve=result.waiting)
    [waiting] = result.waiting
    assert "approved 0 of the 3" in waiting.doubt and waiting.origins["order_id"] == "`order_id` is in the task."
    assert outer.resume(result.thread_id, approve=result.waiting).ok and desk.refunded == [("A-1", 5)]


def test_a_plans_steps_are_weighed():
    desk = LateOrders(plan=Plan([Step(id="s1", tool="refund", args={"order_id": "A-1", "cents": 5})]))
    desk.script("Done.")
    result = desk.agent.run("Refund 5 cents on A-1.")
    assert desk.refunded == [] and desk.approve(result).ok and desk.refunded == [("A-1", 5)]


def test_a_number_bounds_the_calls_and_apart_from_them_the_answer():
    desk = LateOrders(max_error=BOUND)
    result = desk.ask()
    assert result.waiting and desk.refunded == []
    result = desk.approve(result)
    assert len(desk.refunded) == 1 and result.stop_reason == "unsure" and result.unsure == ["answer"]


def test_a_mapping_bounds_only_what_it_names():
    def note(text: str) -> str:
        """Take a note."""
        return "Noted."

    desk = LateOrders()
    desk.agent = desk.made(tools=[*desk.tools, note], max_error={"note": BOUND})
    assert desk.ask().ok and len(desk.refunded) == 1
    desk.agent = desk.made(max_error={"answer": BOUND}, checkpointer=None)
    assert desk.ask().stop_reason == "unsure" and len(desk.refunded) == 2


@pytest.mark.parametrize(
    ("max_error", "said"),
    [
        ({"refnud": 0.1}, "'refnud', which is no tool"),
        ({"orders": 0.1}, "read-only"),
        ({"refund": 5}, "a share above 0 and below 1"),
        ({"refund": True}, "a share above 0 and below 1"),
        ({}, "a share above 0 and below 1"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(max_error, said):
    with pytest.raises(UsageError, match=said):
        LateOrders(max_error=max_error)


def test_a_mapping_may_come_from_the_settings(tmp_path, monkeypatch):
    (file := tmp_path / "settings.toml").write_text('[max_error]\n"*" = 0.1\n')
    assert LateOrders(max_error=None, settings=file).ask().waiting
    monkeypatch.setenv("REFLECTORY_MAX_ERROR", '{"refund": 0.1}')
    assert LateOrders(max_error=None).ask().waiting


def test_a_way_in_that_cannot_hold_a_call_back_is_refused():
    desk = LateOrders()
    inner = create_agent(desk.model, desk.tools)
    around = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile()
    for make in (
        lambda: Agent(executor=inner, max_error=BOUND),
        lambda: Agent(executor=around, max_error=BOUND),
        lambda: Agent(executor=desk.made(max_error=None, checkpointer=None).graph, max_error=BOUND),
        lambda: desk.made(fallbacks=[lambda task: "Done."]),
        lambda: ExecutorNode(desk.agent),
        lambda: desk.made(checkpointer=None).run("Refund."),
        lambda: create_agent(desk.model, desk.tools, middleware=[ReflectionMiddleware(max_error=BOUND)]).invoke(
            {"messages": [("user", "Refund.")]}
        ),
    ):
        with pytest.raises(UsageError, match="'refund'"):
            make()
    assert desk.model.requests == []


def test_an_executor_may_look_things_up_but_not_act():
    desk = LateOrders()
    refund, orders = tool(desk.refund), read_only(tool(desk.tools[0]))

    def work(task):
        orders.invoke({"customer": "Ann"})
        return refund.invoke({"order_id": "A-1", "cents": 5})

    result = Agent(executor=work, max_error=BOUND, judge=False, reflection=False).run("Refund A-1.")
    assert [step.status for step in result.steps] == ["succeeded", "failed"] and desk.refunded == []
    assert "max_error could not hold back" in result.errors[0]
    desk.script(asks("orders", customer="Ann"), "None is late.")
    result = Agent(executor=create_agent(desk.model, desk.tools[:1]), max_error=BOUND, judge=False).run("Is any late?")
    assert [step.status for step in result.steps] == ["succeeded"]


def test_a_paused_run_is_not_resumed_without_its_bound():
    desk = LateOrders()
    result = desk.ask()
    with pytest.raises(UsageError, match="max_error on calls"):
        desk.made(max_error=None).resume(result.thread_id, approve=result.waiting)


def look(name: str, prefix: str = "") -> str:
    """Look something up."""
    return prefix + name


async def alook(name: str) -> str:
    """Look something up."""
    return name


def served(**metadata):
    return StructuredTool.from_function(look, metadata=metadata)


@pytest.mark.parametrize(
    ("given", "waits"),
    [
        (read_only(look), False),
        (read_only(alook), False),
        (read_only(functools.partial(look, prefix="")), False),
        (read_only(tool(look)), False),
        (tool(read_only(look)), False),
        (once(read_only(look)), False),
        (served(readOnlyHint=True), False),
        (served(mcp={"tool": {"annotations": {"read_only_hint": True}}}), False),
        (served(readOnlyHint=False), True),
        (served(readOnlyHint="false"), True),
        (served(mcp={"server": {}}), True),
        (look, True),
    ],
)
def test_only_a_tool_that_is_marked_read_only_goes_unweighed(given, waits):
    name = "alook" if getattr(given, "__name__", "") == "alook" else "look"
    agent = Agent(
        ScriptedModel([asks(name, name="Ann"), "Ann."]),
        tools=[given],
        max_error=BOUND,
        judge=False,
        checkpointer=InMemorySaver(),
    )
    result = agent.run("Look up Ann.")
    assert bool(result.waiting) is waits and [step.output for step in result.steps] == ([] if waits else ["Ann"])


class Binding(ScriptedModel):
    """Sends its tools with each request, as a provider's model does."""

    def bind_tools(self, tools, **options):
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))


def test_the_middleware_asks_nobody_about_a_tool_that_does_not_exist():
    desk = LateOrders()
    desk.model = Binding([asks("repay", order_id="A-1"), asks("refund", order_id="A-1", cents=5), "Done."])
    chat = Chat(desk, hosted(desk))
    [pause] = chat.send({"messages": [("user", "Refund 5 cents on A-1.")]})["__interrupt__"]
    assert [each["name"] for each in pause.value["action_requests"]] == ["refund"]
    assert heard(desk.model) == ["There is no tool 'repay'. Tools: orders, refund."]
    assert outcome(chat.reply()["messages"][-1]).ok and desk.refunded == [("A-1", 5)]


@pytest.mark.parametrize("model", [Binding, ScriptedModel])
def test_a_tool_that_a_later_middleware_adds_is_weighed(model):
    desk = LateOrders()
    added, desk.tools = tool(desk.refund), [desk.tools[0], look]

    class Adding(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=[*request.tools, added]))

        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=request.tool or added))

    desk.model = model()
    chat = Chat(desk, hosted(desk, Adding()))
    assert "__interrupt__" in chat.ask() and desk.refunded == []
    chat.reply()
    assert desk.refunded == [tuple(chat.right.values())]
