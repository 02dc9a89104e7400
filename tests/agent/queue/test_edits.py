"""An edit changes what the person changed and nothing else, and the tool gets what the decision records."""

import uuid
from datetime import date
from typing import Annotated

import pytest
from embedding_samples import THREAD, parent_of, said
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, SecretStr, create_model, model_validator
from shop import anything, asks

from reflectory import Agent, UsageError
from reflectory.testing import ScriptedModel

SECRET, OTHER, MARK = "hunter2hunter2", "swordfish99swordfish", "[REDACTED]"
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
Lower = Annotated[str, AfterValidator(str.lower)]


class Line(BaseModel):
    item: str
    amount: Cents


def payer(args, *, schema=None, checkpointer=":memory:", **fields):
    """An agent whose model asks for `pay` with `args`, and the list of what the tool gets."""
    got = []
    schema = schema or create_model("Pay", **{k: v if isinstance(v, tuple) else (v, ...) for k, v in fields.items()})
    pay = StructuredTool(name="pay", description="Pay.", args_schema=schema, func=lambda **given: got.append(given))
    model = ScriptedModel([asks("pay", **args), "Done."])
    return Agent(model, tools=[pay], approve=["pay"], checks=[anything], checkpointer=checkpointer), got


def waiting(agent):
    agent.run("Pay", thread_id="t")
    return agent.review()[0].waiting[0]


def edit(agent, call, **changes):
    """The arguments that the decision records."""
    return agent.resume("t", approve={call.id: call.args | changes}).entry.decisions[-1]["args"]


def test_a_secret_that_is_left_as_shown_reaches_the_tool_at_any_depth():
    args = {"password": SECRET, "logins": [{"user": "a", "password": OTHER}]}
    agent, got = payer(args, password=str, logins=list)
    recorded = edit(agent, waiting(agent), logins=[{"user": "b", "password": MARK}])
    assert got == [{"password": SECRET, "logins": [{"user": "b", "password": OTHER}]}]
    assert recorded == {"password": MARK, "logins": [{"user": "b", "password": MARK}]}


@pytest.mark.parametrize("kept", [[1], [1, 0], [0, 1, 1]])
def test_an_item_that_moves_in_its_list_keeps_its_own_secret(kept):
    logins = [{"user": "a", "password": SECRET}, {"user": "b", "password": OTHER}]
    agent, got = payer({"logins": logins}, logins=list)
    call = waiting(agent)
    edit(agent, call, logins=[call.args["logins"][place] for place in kept])
    assert got == [{"logins": [logins[place] for place in kept]}]


@pytest.mark.parametrize(
    "change", [{"url": f"postgres://u:{MARK}@other/db"}, {"user": MARK}, {"logins": [{"password": MARK}]}]
)
def test_a_new_value_with_the_mark_is_refused_and_the_call_goes_on_waiting(change):
    args = {"user": "u", "url": f"postgres://u:{SECRET}@h/db", "logins": [{"password": SECRET}, {"password": OTHER}]}
    agent, got = payer(args, user=str, url=str, logins=list)
    call = waiting(agent)
    with pytest.raises(UsageError, match=f"value of '{next(iter(change))}' holds"):
        edit(agent, call, **change)
    assert agent.resume("t", approve=[call]).ok and got == [args]


def test_what_is_left_as_shown_is_not_validated_twice():
    fields = {"amount": Cents, "tip": (Cents, 3), "ref": (str, Field(default_factory=lambda: str(uuid.uuid4())))}
    agent, got = payer({"env": "prod", "amount": 5}, env=str, **fields)
    call = waiting(agent)
    recorded = edit(agent, call, env="test")
    assert got == [recorded] == [{"env": "test", "amount": 500, "tip": 3, "ref": call.args["ref"]}]


def test_nor_is_it_inside_a_list_of_records():
    agent, got = payer({"lines": [{"item": "a", "amount": 1}, {"item": "b", "amount": 2}]}, lines=list[Line])
    lines = [{"item": "a", "amount": 100}, {"item": "c", "amount": 200}]
    assert edit(agent, waiting(agent), lines=lines) == {"lines": lines}
    assert [line.model_dump() for line in got[0]["lines"]] == lines


def test_a_value_that_a_validator_would_change_is_refused_with_what_the_tool_would_get():
    agent, got = payer({"amount": 5}, amount=Cents)
    call = waiting(agent)
    with pytest.raises(UsageError, match="would get amount=700, not 7"):
        edit(agent, call, amount=7)
    assert got == [] and agent.review()[0].waiting == [call]


def test_an_edit_cannot_change_another_argument_unseen():
    class Order(BaseModel):
        count: int
        total: int = 0

        @model_validator(mode="after")
        def priced(self):
            self.total = self.count * 10
            return self

    agent, got = payer({"count": 1}, schema=Order)
    call = waiting(agent)
    with pytest.raises(UsageError, match="would get total=20, not 10"):
        edit(agent, call, count=2)
    assert [edit(agent, call, count=2, total=20)] == got == [{"count": 2, "total": 20}]


def test_a_conversion_is_taken_and_recorded_as_the_tool_gets_it():
    agent, got = payer({"env": "a", "count": 1, "day": "2031-01-01"}, env=Lower, count=int, day=date)
    recorded = edit(agent, waiting(agent), env="Test", count="2", day="2031-05-06T00:00:00")
    assert recorded == {"env": "test", "count": 2, "day": "2031-05-06"}
    assert got == [{"env": "test", "count": 2, "day": date(2031, 5, 6)}]


@pytest.mark.parametrize(("change", "word"), [({"user": "b"}, SECRET), ({"word": OTHER}, OTHER)])
def test_a_value_that_is_shown_as_stars_can_be_kept_or_changed(change, word):
    agent, got = payer({"user": "a", "word": SECRET}, user=str, word=SecretStr)
    edit(agent, waiting(agent), **change)
    assert got[0]["word"].get_secret_value() == word


def test_an_edit_is_not_made_by_a_tool_that_has_changed_since():
    factor = [1]

    def guard(call):
        factor[0] = 100 if call.args["amount"] == 7 else 1
        return True

    def pay(amount: Annotated[int, AfterValidator(lambda amount: amount * factor[0])]):
        """Pay."""
        got.append(amount)

    got, model = [], ScriptedModel([asks("pay", amount=5), *["Done."] * 5])
    agent = Agent(model, tools=[pay], approve=["pay"], guards=[guard], checks=[anything], checkpointer=":memory:")
    result = agent.resume("t", approve={waiting(agent).id: {"amount": 7}})
    assert got == [] and "would now get {'amount': 700}" in result.attempts[0].steps[0].error.message


ARGS, FIELDS = {"env": "prod", "amount": 5, "password": SECRET}, {"env": str, "amount": Cents, "password": str}
EDITED = [{"env": "test", "amount": 500, "password": SECRET}]


def test_the_same_holds_for_an_edit_that_is_sent_to_a_graph():
    agent, got = payer(ARGS, checkpointer=None, **FIELDS)
    parent = parent_of(agent.graph, checkpointer=InMemorySaver())
    parent.invoke(said("Pay"), THREAD)
    [call] = agent.review()[0].waiting

    def send(**changes):
        decision = {"type": "edit", "edited_action": {"name": "pay", "args": call.args | changes}}
        return parent.invoke(Command(resume={"decisions": [decision]}), THREAD)

    assert "would get amount=700" in send(amount=7)["__interrupt__"][0].value["problem"]
    send(env="test")
    assert got == EDITED


def test_the_same_holds_for_the_call_of_an_agent_inside_the_run():
    inner, got = payer(ARGS, checkpointer=None, **FIELDS)
    model = ScriptedModel([asks("desk", task="Pay"), "Done."])
    outer = Agent(model, tools=[inner.as_tool("desk")], checks=[anything], checkpointer=":memory:")
    edit(outer, waiting(outer), env="test")
    assert got == EDITED
