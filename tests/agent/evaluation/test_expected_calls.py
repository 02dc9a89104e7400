"""A case that lists calls is right only if the run made those, or waits for approval of them."""

import uuid

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel, Field, field_validator
from shop import Shop, anything, asks

from reflectory import Agent, Limits, checks
from reflectory.testing import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:This evaluation really runs")

LOOK_UP = {"tool": "orders", "args": {"customer": "Ann"}}
REFUND = {"tool": "refund", "args": {"order": "A-1"}}


def row_of(replies, case, *, tools=None, score=None, **options):
    agent = Agent(ScriptedModel(replies), tools=tools or Shop().tools, checks=[anything], **options)
    return agent.evaluate([{"task": "Refund Ann's late order", **case}], score=score).rows[0]


@pytest.mark.parametrize("score", [None, lambda output, expected: output == expected])
@pytest.mark.parametrize(
    ("replies", "right"),
    [
        ([asks("refund", order="A-1"), "Done."], True),
        ([asks("refund", order="A-2"), "Done."], False),
        ([asks("refund", order="A-1"), "No."], False),
        (["Done."], False),
    ],
)
def test_a_case_with_an_answer_and_calls_needs_both(replies, right, score):
    assert row_of(replies, {"expected": "Done.", "calls": [REFUND]}, score=score).right is right


def test_the_row_says_which_call_was_made_in_place_of_the_expected_one():
    row = row_of([asks("refund", order="A-2"), "Done."], {"expected": "Done.", "calls": [REFUND]})
    assert row.why == 'It called refund with {"order": "A-2"}. The case expects refund with {"order": "A-1"}.'


@pytest.mark.parametrize("answer", [{}, {"expected": "Done."}])
@pytest.mark.parametrize("checkpointer", [None, ":memory:"])
@pytest.mark.parametrize(("order", "right"), [("A-1", True), ("A-2", False)])
def test_a_call_that_waits_for_approval_counts_with_those_before_it(order, right, checkpointer, answer):
    shop, replies = Shop(), [asks("orders", customer="Ann"), asks("refund", order=order)]
    case = {"calls": [LOOK_UP, REFUND], **answer}
    row = row_of(replies, case, tools=shop.tools, approve=["refund"], checkpointer=checkpointer)
    assert (row.right, row.error, shop.refunded) == (right, "", [])


@pytest.mark.parametrize("case", [{"calls": []}, {"calls": [LOOK_UP]}, {"expected": "Done."}])
def test_a_waiting_call_that_the_case_does_not_list_is_wrong(case):
    assert not row_of([asks("refund", order="A-1")], case, approve=["refund"]).right


def test_calls_that_would_come_after_an_approval_cannot_be_judged():
    with pytest.warns(UserWarning, match="could not be judged.*waits for approval before its other"):
        row = row_of([asks("refund", order="A-1")], {"calls": [REFUND, {"tool": "note"}]}, approve=["refund"])
    assert not row.right


@pytest.mark.parametrize("approve", [[], ["refund"]])
@pytest.mark.parametrize(
    ("made", "expected", "right"),
    [
        ({}, {"cents": 100}, True),
        ({"cents": 100}, {}, True),
        ({"cents": 16}, {"cents": "16.00"}, True),
        ({}, {"cents": 5}, False),
        ({"cents": 5}, {}, False),
    ],
)
def test_a_default_counts_the_same_spelled_out_or_not(made, expected, right, approve):
    case = {"calls": [{"tool": "refund", "args": {"order": "A-1", **expected}}]}
    assert row_of([asks("refund", order="A-1", **made), "Done."], case, approve=approve).right is right


@pytest.mark.parametrize("approve", [[], ["pay"]])
def test_neither_a_fresh_default_nor_a_validator_makes_the_expected_call_wrong(approve):
    class Payment(BaseModel):
        amount: int
        reference: str = Field(default_factory=lambda: uuid.uuid4().hex)

        @field_validator("amount")
        @classmethod
        def in_cents(cls, dollars):
            return dollars * 100

    @tool(args_schema=Payment)
    def pay(amount, reference=""):
        """Pay."""
        return "paid"

    case = {"calls": [{"tool": "pay", "args": {"amount": 5}}]}
    assert row_of([asks("pay", amount=5), "Done."], case, tools=[pay], approve=approve).right


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        (checks.called("refund", args={"cents": 100}), True),
        (checks.called("refund", args={"cents": 100.0}), True),
        (checks.called("refund", args={"cents": 5}), False),
        (checks.called("refund", args={"cents": 100}, times=0), False),
    ],
)
def test_the_check_of_a_call_knows_the_tools_defaults(check, passes):
    model = ScriptedModel([asks("refund", order="A-1"), "Done."])
    assert Agent(model, tools=Shop().tools, checks=[check], limits=Limits(attempts=1)).run("Refund").ok is passes
