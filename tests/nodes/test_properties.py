"""Whatever a model, a tool or a check returns or raises, a run ends in its limits, is honest, and writes one entry."""

import asyncio
import datetime
import decimal
import json
import math
import os
import random

import numpy
import pytest
from langchain_core.messages import AIMessage
from reflection_samples import calls_of, critique, grades, planned

from reflectory import Agent, Limits, Verdict
from reflectory.testing import ScriptedModel

SEEDS = int(os.environ.get("REFLECTORY_TEST_SEEDS", 60))


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


class UnprintableValueError(Unprintable, ValueError):
    pass


def cycle():
    inside = {"list": []}
    inside["list"] += [inside, inside]
    return inside


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


ODD = {
    "huge": 10**5000,
    "wide": {"n": 2**70},
    "nan": [math.nan, math.inf],
    "bytes": b"\xff\x00",
    "surrogate": "a\ud800",
    "surrogate key": {"\udfff": "\ud800"},
    "nul": "\x00",
    "cycle": cycle(),
    "deep": nested(3000),
    "keys": {(1, 2): {3}, None: 1, 2: 2},
    "iterator": {"items": iter(range(3))},
    "array": numpy.arange(4.0),
    "typed": [datetime.date.max, decimal.Decimal("NaN"), 1j],
    "object": object(),
    "unprintable": [Unprintable()],
}
ERRORS = [
    *(kind("it \ud800 failed") for kind in (ValueError, KeyError, TimeoutError, PermissionError, RuntimeError)),
    *(AssertionError(), StopIteration(), SystemExit(1), RecursionError(), Unprintable(), UnprintableValueError()),
]
PLANS = [
    planned(("tool", {"value": 1}), ("tool", {"value": "$s1"})),
    planned(("tool", {"value": "\ud800"}), ("tool", {"value": "$s1.no"}), more=True),
    planned(("tool", {"value": [2**70, math.nan]})),
    planned(("other", {})),
    {
        "steps": [
            {"id": "\ud800", "instruction": "Use $s1 \ud800"},
            {"id": "answer", "tool": "tool", "args": {"value": 2}},
        ]
    },
    {"steps": [{"tool": 3, "args": [], "depends_on": {"a": 1}}]},
    {"steps": [], "missing": ["\ud800"]},
    {"steps": []},
]
REVIEWS = [grades(1), grades(1), grades(0.2, reason="\ud800", confidence=10**400), grades(math.nan), critique("\ud800")]
TEXTS = ["", "good", "[1]", "7", "{" * 3000, "[" * 900 + "]" * 900, "9" * 5000, "a\ud800", "<think>", '{"a": 1']


def assert_sound(agent, result):
    assert len(list(agent.ledger.entries(kind="reflection"))) == 1, result.errors
    assert result.entry.outcome == result.status
    json.dumps(result.to_dict(), allow_nan=False, ensure_ascii=False).encode()
    assert str(result).encode()
    assert result.ok or result.why


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_run_is_bounded_honest_and_recorded_once(seed):
    rng, passed = random.Random(seed), []

    def outcome(*usual):
        value = rng.choice(rng.choice([usual, usual, usual, usual, ERRORS, list(ODD.values())]))
        if isinstance(value, BaseException):
            raise value
        return value

    def reply(messages):
        opening = messages[0].text
        usual = PLANS if opening == "PLAN" else REVIEWS if opening == "REVIEW" else TEXTS
        value = rng.choice(rng.choice([usual] * 6 + [ERRORS, TEXTS]))
        if isinstance(value, StopIteration | SystemExit):
            return AIMessage("cut", response_metadata={"finish_reason": "length"})
        return json.dumps(value) if isinstance(value, dict) else value

    def tool(value):
        return outcome("text", {"a": 1}, None)

    def check(output):
        passed.append(False)
        value = outcome(True, True, False, 0.6, Verdict(False, feedback="Change \ud800 it"))
        passed[-1] = value is True
        return value

    limits = Limits(attempts=rng.randint(1, 5), tokens=rng.choice([300, 3000, 100_000]))
    model = ScriptedModel([reply] * 500)
    agent = Agent(
        model,
        **rng.choice([{}, {"tools": [tool]}, {"tools": [tool]}, {"executor": tool}, {"fallbacks": [tool]}]),
        checks=[check],
        criteria=rng.choice([[], ["kind"]]),
        output=rng.choice([None, None, None, list[int]]),
        strategy=rng.choice([None, "repair", "resample", "critique", "learned"]),
        checkpointer=rng.choice([None, ":memory:"]),
        prompts={"planner": "PLAN", "judge": "REVIEW", "critic": "REVIEW"},
        limits=limits,
    )
    result = asyncio.run(agent.arun("Task")) if seed % 2 else agent.run("Task")
    assert_sound(agent, result)
    assert len(result.attempts) <= limits.attempts
    assert result.usage.calls == len(model.requests)
    assert result.usage.input_tokens <= limits.tokens
    assert not result.ok or (passed[-1] and result.best.accepted and result.stop_reason == "accepted")


@pytest.mark.parametrize("name", ODD)
def test_an_odd_value_survives_a_checkpoint_and_reaches_the_checks_unchanged(name):
    def fetch(n: int):
        return ODD[name]

    options = {"checkpointer": ":memory:", "limits": Limits(attempts=1)}
    for agent in (
        Agent(ScriptedModel(["a"]), tools=[fetch], plan=calls_of("fetch"), judge=False, **options),
        Agent(executor=fetch, checks=[lambda output: output is ODD[name]], **options),
    ):
        result = agent.run("Task", thread_id="t")
        assert (result.ok, result.errors) == (True, [])
        assert_sound(agent, result)
        assert agent.resume("t").text == result.text


@pytest.mark.parametrize("level", ["prompt", "agent", "orchestration", "workflow"])
def test_no_subject_and_no_garbled_reply_makes_a_reflection_raise_or_approve(level):
    rng = random.Random(level)
    replies = [*TEXTS, *PLANS, {"decision": ["continue"], "status": {"on_track": 1}, "recommendations": 7}]
    agent = Agent(ScriptedModel(rng.choices(replies, k=200)))
    for value in ODD.values():
        subject = rng.choice([value, [value], {"stages": value}, [{"status": value, "name": value, "error": value}]])
        review = agent.reflect(subject, level=level, task="Task")
        assert (review.ok, bool(review.errors), review.usage.calls) == (False, True, 2)
        json.dumps(review.to_dict(), allow_nan=False, ensure_ascii=False).encode()
