"""Guards on each call, and checks of what was done."""

import asyncio

import pytest
import ways_in
from langchain.agents import create_agent
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, Limits, Plan, Step, UsageError, checks
from reflectory.ledger.decisions import ToolCall
from reflectory.middleware import ReflectionMiddleware
from reflectory.nodes.attempts.records import StepResult
from reflectory.testing import ScriptedModel

ONE = Limits(attempts=1)
WAYS = [
    getattr(ways_in, name)
    for name in ("agent", "graph", "graph_in_a_parent", "as_node", "parts", "as_tool", "middleware")
]
every_way = pytest.mark.parametrize("way", WAYS, ids=lambda way: way.__name__)


def small_enough(call):
    assert call.args.get("cents", 0) <= 500, "At most 500 cents."


@every_way
@pytest.mark.parametrize("mode", ways_in.MODES)
def test_a_refused_call_is_not_made_and_the_run_recovers_within_its_attempt(way, mode):
    shop = Shop()
    replies = [asks("refund", order="A-9"), asks("orders", customer="Ann"), asks("refund", order="A-1"), "Done."]
    options = {"tools": shop.tools, "guards": [checks.known_values()], "checks": [anything], "limits": ONE}
    result = way(model := ScriptedModel(replies), mode, **options)
    assert (result.verified, shop.refunded) == (True, [("A-1", 100)])
    assert "'A-9' is not in the task" in heard(model, 1)[0]


@every_way
@pytest.mark.parametrize("beside", [[], [call("note")]])
def test_a_run_that_ends_on_a_refused_call_is_no_success(way, beside):
    shop = Shop()
    model = ScriptedModel([asks("refund", order="A"), turn(call("refund", order="B", cents=900), *beside), *"abc"])
    result = way(model, "sync", tools=shop.tools, guards=[small_enough], checks=[anything])
    assert (result.ok, shop.refunded, "At most 500" in result.why) == (False, [("A", 100)], True)
    assert [step.status for step in result.steps if not step.ok] == ["refused"]


async def broken_later(call):
    await asyncio.sleep(0)
    raise RuntimeError("the rules are down")


@every_way
@pytest.mark.parametrize("guard", [lambda call: 1 / 0, lambda call: "yes", lambda call: None, broken_later])
def test_a_guard_that_crashes_or_says_nothing_clear_refuses(way, guard):
    shop = Shop()
    model = ScriptedModel([asks("refund", order="A"), "Done."])
    assert not way(model, "sync", tools=shop.tools, guards=[guard], checks=[anything], limits=ONE).ok
    assert shop.made == []


@every_way
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_calls_that_come_together_cannot_slip_past_a_guard_that_counts(way, mode):
    shop = Shop()
    model = ScriptedModel([turn(*(call("refund", order=order) for order in "ABCD")), "Done."])
    way(model, mode, tools=shop.tools, guards=[lambda call, steps: len(steps) < 2], checks=[anything], limits=ONE)
    assert len(shop.refunded) == 2


@every_way
def test_a_guard_sees_a_number_as_the_tool_will_and_cannot_change_the_call(way):
    shop = Shop()
    model = ScriptedModel([turn(call("refund", order="A", cents="13"), call("refund", order="B", cents=1)), "Done."])
    way(
        model,
        "sync",
        tools=shop.tools,
        guards=[lambda call: call.args.pop("cents") != 13],
        checks=[anything],
        limits=ONE,
    )
    assert shop.refunded == [("B", 1)]


def test_a_guard_holds_for_the_steps_of_a_plan_with_their_references_filled_in():
    shop, seen = Shop(), []
    plan = Plan(
        [
            Step(id="s1", tool="orders", args={"customer": "Ann"}),
            Step(id="s2", tool="refund", args={"order": "$s1[1].id"}),
        ]
    )

    def only_late(call, task, steps):
        seen.append((call.args, task, len(steps)))
        return call.tool != "refund"

    agent = Agent(ScriptedModel(["Done."]), tools=shop.tools, plan=plan, guards=[only_late], checks=[anything])
    assert not agent.run("Refund", limits=ONE).ok
    assert (shop.refunded, seen[1]) == ([], ({"order": "A-2", "cents": 100}, "Refund", 1))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"executor": lambda task: task, "guards": [small_enough]}, "could not stop"),
        ({"executor": create_agent(ScriptedModel()), "approve": ["refund"]}, "HumanInTheLoopMiddleware"),
        ({"tools": Shop().tools, "fallbacks": [lambda task: task], "guards": [small_enough]}, "could not stop"),
        ({"tools": Shop().tools, "approve": ["refnd"]}, "unknown tool 'refnd'"),
        ({"tools": Shop().tools, "guards": [checks.known_values(tools=["refnd"])]}, "unknown tool 'refnd'"),
        ({"tools": Shop().tools, "guards": ["refund"]}, "function of a call"),
        ({"tools": Shop().tools, "approve": True}, "names of tools"),
        ({"tools": Shop().tools, "approve": {"refund": "yes"}}, "function of a call"),
    ],
)
def test_a_gate_that_could_not_hold_is_refused_when_the_agent_is_made(options, named):
    with pytest.raises(UsageError, match=named):
        Agent(ScriptedModel(), **options)


def test_the_middleware_leaves_approval_to_langchains():
    with pytest.raises(UsageError, match="HumanInTheLoopMiddleware"):
        ReflectionMiddleware(approve=["refund"])


KNOWN = 'Mail jim.bob@example.org about order 1042 (42.50).\n[{"id": "C77", "note": "see\\nT-5", "ref": "00000013"}]'


@pytest.mark.parametrize(
    ("args", "passes"),
    [
        ({"order_id": 1042}, True),
        ({"order": "#1042"}, True),
        ({"customerId": "c77"}, True),
        ({"ticket": "T-5"}, True),
        ({"to": "Jim <Jim.Bob@example.org>"}, True),
        ({"cents": 90000, "when": "2027-03-13", "format": "A4", "to": "Paris", "limit": "20", "id": ""}, True),
        ({"body": "Write to help@example.org if order 7 is late, as we said we would."}, True),
        ({"order_id": 42}, False),
        ({"order": 104}, False),
        ({"id": "13"}, False),
        ({"customer": "C7"}, False),
        ({"what": "T-6"}, False),
        ({"event_id": "meeting"}, False),
        ({"to": "bob@example.org"}, False),
        ({"to": "jim.bob@example.org, ann@example.org"}, False),
        ({"addresses": ["1 High Street"]}, False),
        ({"ADDRESSES": ["1 High Street"]}, False),
        ({"lines": [{"sku": "kettle"}]}, False),
        ({"link": "https://example.org/pay"}, False),
        ({"key": "123e4567-e89b-12d3-a456-426614174000"}, False),
    ],
    ids=str,
)
def test_known_values_refuses_made_up_ids_and_addresses_and_nothing_else(args, passes):
    assert checks.known_values()(ToolCall(tool="any", args=args), task=KNOWN).passed == passes


def test_known_values_can_be_held_to_some_tools_and_arguments():
    guard = checks.known_values(tools=["move"], args=["board"])
    made = [("move", {"board": "Design"}), ("move", {"board": "Sales", "id": "X-1"}), ("add", {"board": "Design"})]
    verdicts = [guard(ToolCall(tool=tool, args=args), task="Move it to sales").passed for tool, args in made]
    assert verdicts == [False, True, True]


@pytest.mark.parametrize("source", ["context", "history", "instructions"])
def test_a_value_is_known_from_each_source(source):
    told = {"context": ["Order A-5."], "history": [("user", "It is A-5."), ("ai", "OK.")], "instructions": "Use A-5."}
    options = {source: told[source]}
    own = {"instructions": options.pop("instructions", None), "guards": [checks.known_values()], "checks": [anything]}
    agent = Agent(ScriptedModel([asks("refund", order="A-5"), "Done."]), tools=Shop().tools, **own)
    assert agent.run("Refund it", **options).verified


def test_the_middleware_knows_values_from_earlier_turns_and_the_hosts_prompt():
    shop = Shop()
    model = ScriptedModel([turn(*(call("refund", order=order) for order in ("A-5", "A-6", "A-7"))), "Done."])
    ours = ReflectionMiddleware(guards=[checks.known_values()], checks=[anything], limits=ONE)
    host = create_agent(model, shop.tools, system_prompt="A-6 is late.", middleware=[ours])
    host.invoke({"messages": [("user", "It is A-5."), ("ai", "OK."), ("user", "Refund them")]})
    assert sorted(shop.refunded) == [("A-5", 100), ("A-6", 100)]


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        (checks.called("refund"), True),
        (checks.called(Shop().refund, times=2), True),
        (checks.called("refund", times=1), False),
        (checks.called("refund", times=1, args={"order": "7"}), True),
        (checks.called("refund", args={"order": 9}), False),
        (checks.called("note", times=0), True),
        (checks.called("note"), False),
    ],
)
def test_called_counts_the_calls_that_succeeded(check, passes):
    made = [(7, "succeeded"), (8, "succeeded"), (9, "failed"), (9, "refused"), (9, "declined")]
    steps = [StepResult(id="s", tool="refund", args={"order": order}, status=status) for order, status in made]
    assert check("Done.", steps=steps).passed == passes


def test_a_value_that_a_model_step_wrote_is_not_known():
    shop = Shop()
    plan = Plan([Step(id="s1", instruction="Guess the order."), Step(id="s2", tool="refund", args={"order": "$s1"})])
    agent = Agent(
        ScriptedModel(["A-9", "Done."]), tools=shop.tools, plan=plan, guards=[checks.known_values()], judge=False
    )
    assert not agent.run("Refund", limits=ONE).ok and shop.made == []


def own_orders(call, runtime_context):
    assert call.args["order"] in runtime_context["orders"], "That order is not the user's."


@pytest.mark.parametrize("way", ["run", "arun", "graph", "middleware"])
def test_a_guard_may_take_the_runtime_context(way):
    shop, user = Shop(), {"orders": ["A-1"]}
    model = ScriptedModel([asks("refund", order="B-2"), asks("refund", order="A-1"), "Done."])
    options = {"guards": [own_orders], "checks": [anything]}
    agent, said = Agent(model, tools=shop.tools, **options), {"messages": ["Refund it."]}
    {
        "run": lambda: agent.run("Refund it.", runtime_context=user),
        "arun": lambda: asyncio.run(agent.arun("Refund it.", runtime_context=user)),
        "graph": lambda: agent.graph.invoke(said, context=user),
        "middleware": lambda: create_agent(model, shop.tools, middleware=[ReflectionMiddleware(**options)]).invoke(
            said, context=user
        ),
    }[way]()
    assert shop.refunded == [("A-1", 100)] and "not the user's" in heard(model, 1)[0]


def test_an_approval_rule_may_take_it_too_and_another_process_must_give_it_again(tmp_path):
    shop, user = Shop(), {"orders": ["A-1"], "is_new": True}
    options = {"tools": shop.tools, "guards": [own_orders], "checks": [anything], "checkpointer": tmp_path / "t.db"}
    options["approve"] = {"refund": lambda call, runtime_context: runtime_context["is_new"]}
    paused = Agent(ScriptedModel([asks("refund", order="A-1")]), **options).run("Refund it.", runtime_context=user)
    later = Agent(ScriptedModel(["Done."]), **options)
    with pytest.raises(UsageError, match="Give it again: own_orders takes it"):
        later.resume(paused.thread_id, approve=paused.waiting)
    assert later.resume(paused.thread_id, approve=paused.waiting, runtime_context=user).ok
    assert shop.refunded == [("A-1", 100)]
    same = Agent(ScriptedModel([asks("refund", order="A-1"), "Done."]), **options)
    paused = same.run("Refund it again.", runtime_context=user)
    assert same.resume(paused.thread_id, approve=paused.waiting).ok
