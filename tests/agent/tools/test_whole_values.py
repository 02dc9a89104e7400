"""A model sees all of a result or a source, however it prints, or else the run says that it did not."""

import json
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import InjectedToolCallId, tool
from shop import anything, asks, call, heard, turn

from reflectory import Agent, Limits, UsageError, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

ROWS = [{"id": f"A-{number}", "cents": number} for number in range(80)]
FRAME = pd.DataFrame(ROWS)


@dataclass
class Report:
    rows: object


class Page:
    def __repr__(self):
        return "<Page [A-0, A-1, ...]>"


def returning(value):
    def orders():
        """The orders."""
        return value

    return orders


def ask(given, **options):
    model = ScriptedModel([asks("orders"), "Done."])
    return Agent(model, tools=[given], checks=[anything], **options).run("Go"), model


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (FRAME, ROWS),
        ({"late": [FRAME]}, {"late": [ROWS]}),
        (Report(FRAME), {"rows": ROWS}),
        (FRAME.set_index("id"), ROWS),
        (FRAME[78:], [{"index": 78, **ROWS[78]}, {"index": 79, **ROWS[79]}]),
        (FRAME["cents"], list(range(80))),
        (FRAME.set_index("id")["cents"], {row["id"]: row["cents"] for row in ROWS}),
        (pd.Series([1, 2], index=["a", "a"], name="n"), [{"index": "a", "n": 1}, {"index": "a", "n": 2}]),
        (FRAME["id"].unique(), [row["id"] for row in ROWS]),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), [{"n": 1, "n_": 2}]),
        (FRAME[:1].groupby("id").agg(["min", "max"]), [{"id": "A-0", "cents min": 0, "cents max": 0}]),
        (
            pd.DataFrame({"at": pd.to_datetime(["2026-01-02", None]), "n": [0.5, None]}),
            [{"at": "2026-01-02T00:00:00", "n": 0.5}, {"at": None, "n": None}],
        ),
        (Report(np.arange(1001)), {"rows": list(range(1001))}),
        (pd.Series([5, 6], index=[2025, 2026]), {"2025": 5, "2026": 6}),
        (FRAME["cents"].nlargest(1), {"79": 79}),
        (np.array(["2026-01-02", "NaT"], dtype="datetime64[ns]"), ["2026-01-02T00:00:00", None]),
        (FRAME.to_records(index=False), ROWS),
        (np.ma.masked_equal([1, 2], 2), [1, None]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_model_gets_all_of_a_table_or_an_array(value, seen):
    result, model = ask(returning(value))
    assert result.verified and json.loads(heard(model)[0]) == seen and result.steps[0].output is value


def with_runtime(runtime: ToolRuntime):
    return FRAME


async def with_id(id: Annotated[str, InjectedToolCallId]):
    return FRAME


def yielding(runtime: ToolRuntime):
    yield from ROWS


@pytest.mark.parametrize(
    "given",
    [
        *(tool("orders", description="The orders.")(fn) for fn in (with_runtime, with_id, yielding)),
        tool(response_format="content_and_artifact")(returning((FRAME, "a chart"))),
    ],
)
def test_so_it_does_from_a_tool_whose_result_langchain_would_print(given):
    result, model = ask(given)
    assert result.verified and json.loads(heard(model)[0]) == ROWS


def test_a_table_is_whole_after_a_pause():
    def refund():
        return "refunded"

    model = ScriptedModel([asks("orders"), asks("refund"), "Done."])
    agent = Agent(model, tools=[returning(FRAME), refund], approve=["refund"], judge=False, checkpointer=":memory:")
    assert agent.resume(agent.run("Go").thread_id, approve=True).ok and json.loads(heard(model)[0]) == ROWS


def test_a_table_that_is_too_long_for_the_budget_is_not_verified():
    result, _ = ask(returning(pd.concat([FRAME] * 5)), limits=Limits(tokens=2000))
    assert not result.verified and "Context was cut" in result.errors[0]


@pytest.mark.parametrize("context", [FRAME, [FRAME], FRAME.set_index("id")["cents"]], ids=["alone", "listed", "series"])
def test_a_table_as_context_is_one_whole_source(context):
    model, sources = ScriptedModel(["Done."]), []
    Agent(model, checks=[lambda output, context: sources.extend(context) is None]).run("Sum up", context=context)
    assert len(sources) == 1 and sources[0] in model.requests[0][-1].text
    assert all(f'"{row["id"]}"' in sources[0] for row in ROWS)


def test_another_value_that_prints_in_part_is_reported_as_a_result_and_refused_as_context():
    result, _ = ask(returning({"page": Page()}))
    assert result.ok and not result.verified and "what orders returned prints only in part" in result.errors[0]
    with pytest.raises(UsageError, match="holds a Page, which prints only in part"):
        Agent(ScriptedModel([]), checks=[anything]).run("Sum up", context=[Page()])


@pytest.mark.parametrize("value", [Page(), str(FRAME)], ids=["object", "text"])
def test_it_stays_unverified_after_a_retry_and_a_pause(value):
    model = ScriptedModel([asks("orders"), "No.", "Done."])
    options = {"limits": Limits(attempts=1), "on_give_up": "ask", "checkpointer": ":memory:"}
    agent = Agent(model, tools=[returning(value)], checks=[lambda output: output == "Done."], **options)
    result = agent.resume(agent.run("Go").thread_id, hint="Say that it is done.")
    assert result.ok and not result.verified


def through_langchain(way, model, tools):
    if way == "executor":
        return Agent(executor=create_agent(model, tools), checks=[anything]).run("Go")
    host = create_agent(model, tools, middleware=[ReflectionMiddleware(checks=[anything])])
    return outcome(host.invoke({"messages": [("user", "Go")]})["messages"][-1])


@pytest.mark.parametrize("way", ["executor", "middleware"])
@pytest.mark.parametrize(
    ("value", "is_cut"),
    [
        (FRAME, True),
        (FRAME["cents"], True),
        (pd.DataFrame({"note": ["word " * 30]}), True),
        (np.arange(2000) / 3, True),
        (FRAME[:5], False),
        ("Jan 5, 2026 ... 10 best teas ...", False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_where_langchain_makes_the_call_a_cut_print_is_reported(way, value, is_cut):
    result = through_langchain(way, ScriptedModel([asks("orders"), "Done."]), [returning(value)])
    assert (result.ok, result.verified, "prints only in part" in str(result.errors)) == (True, not is_cut, is_cut)


@tool(return_direct=True)
def weather(city: str):
    """The weather."""
    return {"Paris": "Rain in Paris.", "Rome": "Sun in Rome.", "Oslo": {"celsius": 3}}[city]


@pytest.mark.parametrize(
    ("cities", "output"),
    [
        (["Oslo"], {"celsius": 3}),
        (["Paris", "Rome"], "Rain in Paris.\n\nSun in Rome."),
        (["Paris", "Oslo"], ["Rain in Paris.", {"celsius": 3}]),
    ],
)
def test_every_direct_result_of_a_turn_is_in_the_answer(cities, output):
    model = ScriptedModel([turn(*(call("weather", city=city) for city in cities))])
    result = Agent(model, tools=[weather], checks=[anything]).run("Weather?")
    assert (result.verified, result.output) == (True, output)


@pytest.mark.parametrize("again", [["Rome"], ["Paris", "Rome"]])
def test_so_is_one_that_worked_beside_a_call_that_had_to_be_corrected(again):
    model = ScriptedModel([turn(*(call("weather", city=city) for city in each)) for each in (["Paris", "Roma"], again)])
    assert Agent(model, tools=[weather], checks=[anything]).run("Weather?").output == "Rain in Paris.\n\nSun in Rome."


@pytest.mark.parametrize("way", ["executor", "middleware"])
def test_so_are_those_of_langchains_agent(way):
    model = ScriptedModel([turn(call("weather", city="Paris"), call("weather", city="Rome"))])
    assert through_langchain(way, model, [weather]).text == "Rain in Paris.\n\nSun in Rome."
