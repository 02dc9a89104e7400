"""Planning over tools, and running the steps."""

import asyncio
import functools
import threading

import pytest

from reflectory import Agent, Plan, Step, UsageError
from reflectory.testing import ScriptedModel


def anything(output):
    return True


def price(item: str) -> dict:
    """The price of an item."""
    return {"amount": {"tea": 3, "cake": 4}[item]}


async def add(a: int, b: int) -> int:
    await asyncio.sleep(0)
    return a + b


def step(number, tool, **args):
    return {"id": f"s{number}", "tool": tool, "args": args}


BILL = {
    "steps": [
        step(1, "price", item="tea"),
        step(2, "price", item="cake"),
        step(3, "add", a="$s1.amount", b="$s2.amount"),
    ]
}


def test_a_plan_passes_results_between_steps_and_on_to_the_answer(run):
    model = ScriptedModel([BILL, "It costs 7."])
    result = run(Agent(model, tools=[price, add], checks=[anything], plan=True), "Tea and cake?")
    assert (result.ok, result.usage.calls, result.attempts[0].steps[2].output) == (True, 2, 7)
    assert "price(item: string): The price of an item." in model.prompts[0]
    assert "add(a=3, b=4) returned: 7" in model.prompts[1]


def test_independent_steps_run_side_by_side(run):
    barrier = threading.Barrier(3, timeout=20)

    def meet(who: int) -> int:
        return barrier.wait()

    plan = Plan([Step(id=f"s{n}", tool="meet", args={"who": n}) for n in range(3)])
    assert run(Agent(ScriptedModel(["met"]), tools=[meet], plan=plan, checks=[anything]), "Meet").ok


def test_a_retry_reruns_only_the_failed_step_and_its_dependants(run):
    calls = []

    def fetch(name: str, after: str = "") -> str:
        calls.append(name)
        if calls == ["a", "b"]:
            raise ConnectionError("reset")
        return name

    steps = [
        step(1, "fetch", name="a"),
        step(2, "fetch", name="b", after="$s1"),
        step(3, "fetch", name="c", after="$s2"),
    ]
    result = run(Agent(ScriptedModel([{"steps": steps}, "done"]), tools=[fetch], checks=[anything]), "Fetch")
    assert [each.status for each in result.attempts[0].steps] == ["succeeded", "failed", "skipped"]
    assert (result.ok, calls, result.usage.calls) == (True, ["a", "b", "b", "c"], 2)


def test_a_rejected_answer_is_rewritten_without_the_tools(run):
    calls = []

    def look() -> str:
        calls.append(1)
        return "seven"

    model = ScriptedModel([{"steps": [step(1, "look")]}, "six", "seven"])
    result = run(Agent(model, tools=[look], checks=[lambda output: output == "seven"]), "How many?")
    assert (result.ok, len(calls), result.usage.calls) == (True, 1, 3)


def test_later_steps_can_depend_on_what_the_first_ones_find(run):
    model = ScriptedModel(
        [{"steps": [step(1, "price", item="tea")], "more": True}, {"steps": [step(2, "add", a=3, b=3)]}, "6"]
    )
    result = run(Agent(model, tools=[price, add], checks=[anything]), "Two teas?")
    assert (result.ok, len(result.attempts), result.plan.ids) == (True, 1, ["s1", "s2"])
    assert '{"amount": 3}' in model.prompts[1]


def test_a_planner_that_names_an_unknown_tool_is_told_so():
    model = ScriptedModel([{"steps": [step(1, "cost", item="tea")]}, BILL, "7"])
    assert Agent(model, tools=[price, add], checks=[anything]).run("Tea and cake?").ok
    assert "unknown tool 'cost'" in model.prompts[1]


def test_a_partial_is_a_tool_without_its_fixed_arguments():
    def scaled(value: int, factor: int) -> int:
        return value * factor

    model = ScriptedModel([{"steps": [step(1, "scaled", value=2)]}, "20"])
    result = Agent(model, tools=[functools.partial(scaled, factor=10)], checks=[anything]).run("Scale 2")
    assert result.attempts[0].steps[0].output == 20
    assert "factor" not in model.prompts[0]


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([step(1, "price", item="$s2"), step(2, "price", item="$s1")], "cycle"),
        ([step(1, "cost", item="tea")], "unknown tool 'cost'. Tools: price"),
        ([step(1, "price", thing="tea")], "no argument 'thing'"),
        ([step(1, "price", item="$s9")], "s9"),
    ],
)
def test_a_plan_that_cannot_run_is_refused_when_the_agent_is_made(steps, named):
    with pytest.raises(UsageError, match=named):
        Agent(ScriptedModel(), tools=[price], plan=Plan(steps))
