"""A record under bounds on its fields: the claims, their signals, and the account."""

import asyncio
import dataclasses
import json
import random

import pytest
from invoices import TASK, Invoice, Office, invoice, with_odds
from langchain.agents import create_agent
from pydantic import BaseModel, Field, SecretStr
from typing_extensions import TypedDict

from reflectory import Agent, Ledger, UsageError, Verdict, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

KEYS = [
    "shop",
    "day",
    "total",
    "paid",
    "note",
    "lines",
    "lines.0.item",
    "lines.0.count",
    "lines.1.item",
    "lines.1.count",
]


def test_each_field_is_a_claim_with_the_words_that_it_was_taken_from():
    result = Office().read()
    assert result.unsure == [claim.key for claim in result.claims] == result.entry.open_fields == KEYS
    quotes = {claim.key: claim.quote for claim in result.claims}
    assert (quotes["shop"], quotes["day"], quotes["note"]) == ("CORNER CAFÉ", "14/02/2027", None)
    assert quotes["total"] == str(result.output.total) and result.fields["total"].value == float(result.output.total)
    assert (result.stop_reason, result.needs_review) == ("unsure", True) and "10 of 10 fields wait" in result.doubt


@pytest.mark.parametrize("way", ["arun", "stream", "graph", "middleware", "sqlite", "folder"])
def test_every_way_in_holds_back_the_fields(way, tmp_path):
    text, right = invoice(1)
    ledger = {"sqlite": tmp_path / "runs.db", "folder": tmp_path / "runs"}.get(way, Ledger())
    model, options = ScriptedModel([right]), {"output": Invoice, "max_error": {"total": 0.05}, "ledger": ledger}
    agent = Agent(model, **options)
    host = create_agent(model, middleware=[ReflectionMiddleware(**options)])
    result = {
        "arun": lambda: asyncio.run(agent.arun(text)),
        "stream": lambda: list(agent.stream(text))[-1].result,
        "graph": lambda: outcome(agent.graph.invoke({"messages": [text]})["messages"][-1]),
        "middleware": lambda: outcome(host.invoke({"messages": [text]})["messages"][-1]),
    }.get(way, lambda: agent.run(text))()
    assert (result.ok, result.unsure, result.fields["total"].quote) == (False, ["total"], right["total"])
    assert json.loads(json.dumps(result.to_dict()))["unsure"] == ["total"]
    agent.feedback(agent.review()[0].id, fields={"total": True})
    assert agent.review() == []


def test_trust_is_earned_and_a_value_that_no_source_says_waits_all_the_same():
    office = Office().trusted()
    assert office.read().ok
    result = office.read(total="12345.67")
    assert (result.ok, result.unsure, result.fields["total"].quote) == (False, ["total"], None)
    assert "No source says this value" in result.doubt and result.fields["total"].confidence <= 0.5


def test_a_values_own_probability_tells_which_field_is_wrong():
    office, chance = Office(learn=False), random.Random(0)
    for _ in range(120):
        is_wrong = chance.random() < 0.25
        result = office.read(**{"shop": "No", "unsure": ["No"]} if is_wrong else {})
        if result.needs_review:
            office.confirm(result, **{"shop": "Corner Café"} if is_wrong else {})
    sure, unsure = office.read(), office.read(unsure=["Corner"])
    assert unsure.fields["shop"].confidence < sure.fields["shop"].confidence
    assert unsure.fields["total"].signals["odds"] == sure.fields["total"].signals["odds"]
    assert office.read(shop="No", unsure=["No"]).unsure == ["shop"]


def test_a_check_that_names_a_field_is_a_signal_of_that_field_alone():
    def adds_up(record):
        return Verdict(True, score=0.3, feedback="The total is not the sum of the lines.")

    result = Office(checks=[adds_up], threshold=0.1).read()
    assert {key: claim.signals["checked"] for key, claim in result.fields.items() if "checked" in claim.signals} == {
        "total": 0.3,
        "lines": 0.3,
    }


@pytest.mark.parametrize(
    ("bounds", "covered"),
    [
        ({"lines": 0.05}, KEYS[5:]),
        ({"lines.*.item": 0.05}, ["lines.0.item", "lines.1.item"]),
        ({"total": 0.01, "*": 0.05}, KEYS),
    ],
)
def test_a_mapping_bounds_only_what_it_covers(bounds, covered):
    result = Office(max_error=bounds).read()
    assert result.unsure == covered and len(result.claims) == len(KEYS)
    assert result.fields["total"].max_error == bounds.get("total")


def test_a_field_with_its_own_bound_earns_its_own_trust():
    office = Office(max_error={"total": 0.01, "*": 0.05}).trusted()
    assert office.read().unsure == ["total"]


@pytest.mark.parametrize(
    ("bounds", "said"),
    [
        ({"totl": 0.05}, "no field or tool of this agent. It takes 'shop'"),
        ({"lines.*.price": 0.05}, "no field or tool"),
        ({"lines.0.item": 0.05}, "write 'lines.*.item'"),
        ({"answer": 0.05, "total": 0.05}, "the whole record"),
    ],
)
def test_a_key_that_matches_no_field_is_refused(bounds, said):
    with pytest.raises(UsageError, match=said.replace("*", r"\*")):
        Office(max_error=bounds)


def test_under_one_number_the_record_is_judged_as_a_whole_from_its_fields_signals():
    office = Office(max_error=0.1, learn=False)
    for number in range(100):
        if (result := office.read(**{"total": "0.07"} if number % 4 == 0 else {})).needs_review:
            office.agent.feedback(result.entry.id, answer=office.right)
    sound, invented = office.read(), office.read(total="0.07")
    assert (sound.ok, invented.unsure, [claim.key for claim in sound.claims]) == (True, ["answer"], ["answer"])
    assert min(invented.fields.values(), key=lambda claim: claim.confidence).key == "total"


@dataclasses.dataclass
class Plain:
    name: str
    size: int | None = None


class Typed(TypedDict, total=False):
    name: str
    size: int


class Aliased(BaseModel):
    name: str = Field(alias="Full name")
    size: int | None = None


@pytest.mark.parametrize("kind", [Plain, Typed, Aliased, dict])
def test_a_record_is_of_any_kind_and_a_key_that_is_left_out_is_a_claim_too(kind):
    reply = with_odds({"Full name" if kind is Aliased else "name": "Ann"}, unsure=["Ann"])
    agent = Agent(ScriptedModel([reply]), output=kind, max_error={"size": 0.1, "*": 0.1})
    result = agent.run("Ann takes size 7.")
    assert {claim.key: claim.value for claim in result.claims} == {"name": "Ann", "size": None}
    assert result.fields["name"].signals["odds"] < 1
    assert agent.feedback(result.entry.id, fields={"size": "7"}).corrected["size"] in (7, "7" if kind is dict else 7)


def test_a_list_as_the_output_has_a_claim_for_its_length():
    agent = Agent(ScriptedModel([["tea"]]), output=list[str], max_error={"*": 0.1})
    assert (result := agent.run("tea and milk")).unsure == ["answer", "0"]
    assert agent.feedback(result.entry.id, fields={"0": True, "1": "milk"}).corrected == ["tea", "milk"]


def test_no_secret_reaches_the_entry():
    class Login(BaseModel):
        pin: SecretStr
        password: str

    agent = Agent(ScriptedModel([{"pin": "x", "password": "hunter2!x"}]), output=Login, max_error={"*": 0.1})
    result = agent.run("Read it.", context="password: hunter2!x")
    entry = agent.feedback(result.entry.id, fields={"password": "hunter3!x"})
    assert "hunter" not in json.dumps(entry.to_dict()) + result._repr_html_() and entry.feedback["correct"] is False


def test_nothing_goes_out_if_the_entry_cannot_be_written(monkeypatch):
    office = Office().trusted()
    monkeypatch.setattr(Ledger, "record_run", lambda *args, **options: 1 / 0)
    assert (result := office.read()).unsure == KEYS and not result.ok


def test_the_bound_holds_when_whole_documents_turn_wrong_without_a_sign():
    beyond = []
    for seed in range(4):
        office, excess = Office(seed=seed, learn=False).trusted(20), -0.05 * 20 * len(KEYS)
        for _ in range(25):
            result = office.read()
            excess += sum(claim.ok - 0.05 * claim.is_vouched for claim in result.claims)
            if result.needs_review:
                office.agent.feedback(result.entry.id, correct=False)
        beyond.append(excess)
        assert result.unsure == KEYS
    assert -10 < max(beyond) <= 25


def test_audits_that_nobody_reviews_stop_the_fields_from_going_out():
    office = Office().trusted()
    results = [office.read() for _ in range(30)]
    assert results[0].ok and results[-1].unsure == KEYS and "overdue" in results[-1].doubt


def test_fields_are_audited_less_where_nobody_has_to_open_the_document():
    office = Office().trusted(25)
    unopened, opened = office.read(), office.read(total="12345.67")
    assert unopened.fields["shop"].chance < opened.fields["shop"].chance


@pytest.mark.parametrize("reply", ["accept", "answer", "hint"])
def test_a_reply_to_a_paused_record_is_a_verdict_on_its_fields(reply, tmp_path):
    ledger = Office(max_error={"total": 0.2, "shop": 0.2}).trusted(8).agent.ledger
    options = {"max_error": {"total": 0.01, "shop": 0.2}, "on_give_up": "ask", "checkpointer": tmp_path / "t.db"}
    office = Office(ledger=ledger, **options)
    paused = office.read(total="100.00")
    office.model.replies.append(office.right)
    said = {"accept": True, "answer": office.right, "hint": "Not the cash."}
    result = Agent(office.model, **office.options).resume(paused.thread_id, **{reply: said[reply]})
    verdicts = {key: each["right"] for key, each in result.entry.get("feedback", {}).get("fields", {}).items()}
    if reply == "hint":
        assert result.question and result.fields["total"].value == float(office.right["total"])
    else:
        assert result.ok and office.agent.review() == [] and verdicts["total"] is (reply == "accept")
        assert ("day" in verdicts) is (reply == "answer")


def test_calibration_earns_trust_once():
    office = Office()
    cases = [{"task": TASK, "context": text, "expected": right} for text, right in map(invoice, range(100, 130))]
    answers = {case["context"]: case["expected"] for case in cases}
    office.model.replies += [lambda said: answers[said[-1].text.split("[1] ")[-1].split("\n</")[0]]] * 60
    assert office.agent.calibrate(cases, progress=False).accuracy == 1
    first = office.agent.ledger.store
    with first.read() as tx:
        before = tx.marks()
    office.agent.calibrate(cases, progress=False)
    with first.read() as tx:
        assert tx.marks() == before
    office.model.replies.append(invoice(1)[1])
    assert office.agent.run(TASK, context=invoice(1)[0]).ok


def test_evaluation_and_statistics_show_each_fields_accuracy():
    office = Office(learn=False)
    for number in range(4):
        result = office.read(**{"total": "1"} if number == 0 else {})
        office.agent.feedback(result.entry.id, answer=office.right)
    stats = office.agent.ledger.stats()
    assert [(each.field, each.accuracy) for each in stats.fields[:2]] == [("total", 0.75), ("day", 1.0)]
    assert "lines.*.item" in stats._repr_html_()
    text, right = invoice(9)
    office.model.replies.append(right | {"lines": [right["lines"][0] | {"item": "Ale"}, right["lines"][1]]})
    office.model.replies.append(right | {"lines": right["lines"][1:]})
    cases = [{"task": f"{number} {text}", "expected": right} for number in range(2)]
    report = office.agent.evaluate(cases, concurrency=1)
    assert report.field_errors == {"lines.*.item": 1, "lines": 1}
    assert list(report.field_accuracy.items())[:3] == [("lines", 0.5), ("lines.*.item", 2 / 3), ("shop", 1.0)]


def test_a_notebook_marks_the_doubtful_fields_in_the_source():
    page = Office(max_error={"total": 0.05}).read(shop_name="<b>Café")._repr_html_()
    assert page.count("<mark") == 1 and '<mark title="total"' in page and "<b>Caf" not in page and "<B>" not in page
