"""Endings that people keep cutting off a field, and that code then cuts."""

import pytest
from invoices import TASK
from pydantic import BaseModel

from reflectory import Agent
from reflectory.testing import ScriptedModel


class Stamped(BaseModel):
    shop: str
    day: str


def test_an_ending_that_people_keep_cutting_off_is_cut_until_somebody_keeps_one():
    agent = Agent(model := ScriptedModel([]), output=Stamped, max_error={"*": 0.1})

    def read(day, **options):
        model.replies.append({"shop": "Mill (North) 12:30", "day": f"{day}/03/2027 1{day}:45"})
        return agent.run(TASK, context=f"Mill (North) 12:30\n{day}/03/2027 1{day}:45", **options)

    for day in (1, 2):
        result = read(day)
        assert result.output.day == f"{day}/03/2027 1{day}:45"
        agent.feedback(result.entry.id, fields={"day": f"{day}/03/2027"})
    result = read(3)
    assert result.output == Stamped(shop="Mill (North) 12:30", day="3/03/2027")
    assert (result.fields["day"].quote, result.entry.corrected["day"]) == ("3/03/2027", "3/03/2027")
    assert read(4, scope="other").output.day == "4/03/2027 14:45"
    agent.feedback(result.entry.id, fields={"day": "3/03/2027 13:45"})
    assert read(5).output.day == "5/03/2027 15:45"


class Order(BaseModel):
    items: list[str]


class Till:
    """People have cut the price off an item in `documents` orders."""

    def __init__(self, documents=2, max_error=None):
        self.model = ScriptedModel([])
        self.agent = Agent(self.model, output=Order, max_error=max_error or {"*": 0.1}, seed=0)
        for number in range(documents):
            entry = self.read(f"Tea {number}.50", f"Pie {number}.20").entry
            self.agent.feedback(entry.id, fields={"items.0": "Tea", "items.1": "Pie"})

    def read(self, *items):
        self.model.replies.append({"items": items})
        return self.agent.run(TASK, context="\n".join(items))


def test_only_an_ending_of_the_same_whole_form_is_cut():
    assert Till().read("Soup 3.50", "Milk 1.5 L").output.items == ["Soup", "Milk 1.5 L"]


@pytest.mark.parametrize("options", [{"documents": 1}, {"max_error": 0.1}])
def test_nothing_is_cut_after_one_document_or_without_a_bound_on_the_field(options):
    assert Till(**options).read("Soup 3.50").output.items == ["Soup 3.50"]


def test_a_cut_value_needs_precedents_of_its_own_and_the_reviewer_sees_the_cut():
    till = Till()
    for _ in range(60):
        if (result := till.read("Tea", "Soup")).needs_review:
            till.agent.feedback(result.entry.id, correct=True)
    result = till.read("Tea", "Soup 1.5")
    assert (result.unsure, result.attempts[-1].shortened) == (["items.1"], ["items.1"])
    rows = till.agent.review().to_dataframe().query("id == @result.entry.id and field == 'items.1'")
    assert rows.passage.item().endswith("Soup 1.5") and "ending was cut off" in rows.why.item()
    till.agent.feedback(result.entry.id, fields={"items.1": False})
    assert till.read("Soup 1.5").output.items == ["Soup 1.5"]
