"""A decision is taken once, on what was shown, and stays on record."""

import json
import pickle
import uuid
from datetime import UTC, date, datetime
from enum import Enum
from typing import Annotated

import pytest
from embedding_samples import THREAD, both, parent_of, said
from langchain.tools import ToolRuntime
from langchain_core.tools import InjectedToolArg, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, field_validator
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, AlreadyDecidedError, Ledger, Limits, NoEffectError, Policy, UsageError, checks, outcome
from reflectory.testing import ScriptedModel

SMALL, HUGE = asks("refund", order="A-1", cents=500), asks("refund", order="A-2", cents=900_000)


def desk(*replies, tools=None, **options):
    shop = Shop()
    names = [getattr(each, "name", None) or each.__name__ for each in tools or [shop.refund]]
    options = {"approve": names, "checks": [anything], "checkpointer": ":memory:"} | options
    return Agent(ScriptedModel(replies), tools=tools or shop.tools, **options), shop


def record_of(agent, entry="R-001"):
    return [(each["type"], each["by"]) for each in agent.ledger.get(entry).decisions]


@both
@pytest.mark.parametrize("again", ["bare", "declined", "calls", "by id", "stamped"])
def test_a_second_click_does_not_reach_the_next_call(mode, again):
    agent, shop = desk(SMALL, HUGE, "Done.")
    first = mode.run(agent, "Refund", thread_id="t")
    second = mode.resume(agent, "t", approve=True, by="ann")
    late = {
        "bare": {"approve": True},
        "declined": {"approve": False},
        "calls": {"approve": first.waiting},
        "by id": {"approve": {first.waiting[0].id: False}},
        "stamped": {"approve": True, "stamp": first.entry.stamp},
    }[again]
    with pytest.raises(AlreadyDecidedError, match="ann approved it") as refusal:
        mode.resume(agent, "t", by="bob", **late)
    assert pickle.loads(pickle.dumps(refusal.value)).decision.call == first.waiting[0]
    assert (shop.refunded, agent.resume("t").waiting) == ([("A-1", 500)], second.waiting)
    assert record_of(agent) == [("approve", "ann")]
    assert mode.resume(agent, "t", approve=second.waiting).ok and len(shop.refunded) == 2


@pytest.mark.parametrize("run_id", [None, "same"])
def test_a_call_of_a_threads_earlier_run_is_not_the_new_runs(run_id):
    agent, shop = desk(SMALL, "Done.", SMALL, "Done.")
    earlier = agent.run("Refund", thread_id="t", run_id=run_id).waiting
    agent.resume("t", approve=earlier, by="ann")
    later = agent.run("Refund", thread_id="t", run_id=run_id).waiting
    for stale in (earlier, {earlier[0].id: True}, True):
        with pytest.raises(AlreadyDecidedError, match="ann"):
            agent.resume("t", approve=stale)
    assert len(shop.refunded) == 1 and later[0].id != earlier[0].id
    assert agent.resume("t", approve=later).ok and len(shop.refunded) == 2


def test_a_decision_after_the_run_has_ended_is_told_who_decided():
    agent, shop = desk(SMALL, "No refund.")
    shown = agent.run("Refund", thread_id="t").waiting
    agent.resume("t", approve=False, by="ann")
    for late in (True, shown):
        with pytest.raises(AlreadyDecidedError, match="ann declined it"):
            agent.resume("t", approve=late)
    assert shop.made == []


@pytest.mark.parametrize("form", ["calls", "one call", "entry", "json", "ids"])
def test_the_calls_that_were_shown_are_approved_in_any_form_that_they_came_in(form):
    secret = "sk-proj-" + "a1B2" * 8
    agent, shop = desk(asks("refund", order=f"A {secret}"), "Done.")
    result = agent.run("Refund", thread_id="t")
    [entry] = agent.review()
    forms = {"calls": result.waiting, "one call": result.waiting[0], "entry": entry.waiting}
    forms |= {"json": json.loads(json.dumps(result.to_dict()))["waiting"], "ids": [result.waiting[0].id]}
    assert agent.resume(entry.thread_id, approve=forms[form]).ok and shop.refunded == [(f"A {secret}", 100)]
    assert secret not in json.dumps([entry.to_dict(), agent.ledger.get(entry.id).to_dict()])


def test_a_call_that_is_not_as_it_waits_is_not_approved():
    agent, shop = desk(HUGE)
    [waiting] = agent.run("Refund", thread_id="t").waiting
    with pytest.raises(UsageError, match="not the one that was given"):
        agent.resume("t", approve=[waiting.model_copy(update={"args": {"order": "A-2", "cents": 9}})])
    assert shop.made == []


def test_an_edit_is_on_record_with_what_was_asked_who_decided_and_when():
    ledger = Ledger(clock=lambda: datetime(2031, 5, 6, 7, tzinfo=UTC))
    policy = Policy(redact=lambda text: text.replace("@", "#"))
    agent, _ = desk(asks("refund", order="A", cents=950), "Done.", ledger=ledger, policy=policy)
    [waiting] = agent.run("Refund", thread_id="t").waiting
    entry = agent.resume("t", approve={waiting.id: {"order": "A", "cents": 500}}, hint="Ask b@x", by="ann@x").entry
    [decision] = entry.decisions
    assert (decision["call"], decision["args"]) == (waiting.model_dump(), {"order": "A", "cents": 500})
    assert (decision["type"], decision["message"], decision["by"]) == ("edit", "Ask b#x", "ann@x")
    assert decision["at"].startswith("2031-05-06T07:00") and (entry.waiting, entry.evidence) == ([], None)


def test_a_process_with_another_ledger_is_told_too_and_the_winner_keeps_the_record():
    saver = InMemorySaver()
    (first, shop), (second, other) = desk(SMALL, checkpointer=saver), desk("Done.", checkpointer=saver)
    shown = first.run("Refund", thread_id="t").waiting
    assert second.resume("t", approve=shown, by="bob").ok
    with pytest.raises(AlreadyDecidedError, match="bob"):
        first.resume("t", approve=False, by="ann")
    assert (shop.made, other.refunded, record_of(second)) == ([], [("A-1", 500)], [("approve", "bob")])


def test_a_stamp_binds_a_reply_to_its_question():
    options = {"checks": [checks.contains("yes")], "limits": Limits(attempts=1), "on_give_up": "ask"}
    agent = Agent(ScriptedModel(["no", "never"]), checkpointer=":memory:", **options)
    seen = agent.run("Agree", thread_id="t").entry
    agent.resume("t", hint="Say yes", by="ann", stamp=seen.stamp)
    with pytest.raises(AlreadyDecidedError, match="ann gave a hint"):
        agent.resume("t", accept=True, by="bob", stamp=seen.stamp)
    [now] = agent.review()
    assert agent.resume("t", answer="yes", by="bob", stamp=now.stamp).ok
    assert record_of(agent) == [("hint", "ann"), ("answer", "bob")]
    assert agent.ledger.get(now.id).decisions[0]["asked"] == seen.question


def test_the_users_own_code_may_ask_the_same_question_twice():
    def confirm() -> str:
        return f"{interrupt('Sure?')} {interrupt('Sure?')}"

    agent, _ = desk(asks("confirm"), "Done.", tools=[confirm], approve=[])
    agent.run("Go", thread_id="t")
    assert agent.resume("t", answer="yes", by="ann").question == agent.review()[0].question == "Sure?"
    assert agent.resume("t", answer="no", by="bob").steps[0].output == "yes no"
    assert record_of(agent) == [("answer", "ann"), ("answer", "bob")]


def test_a_reply_to_a_parent_graph_is_on_record_and_one_sent_to_its_interrupt_counts_only_there():
    agent, shop = desk(SMALL, HUGE, "Done.", checkpointer=None)
    parent = parent_of(agent.graph, checkpointer=InMemorySaver())
    [pause] = parent.invoke(said("Refund"), THREAD)["__interrupt__"]
    assert [each.args["cents"] for each in agent.review()[0].waiting] == [500]
    for _ in range(2):
        parent.invoke(Command(resume={pause.id: {"decisions": [{"type": "approve"}], "by": "ann"}}), THREAD)
    assert (shop.refunded, record_of(agent)) == ([("A-1", 500)], [("approve", "ann")])


def test_going_back_to_a_pause_cannot_overturn_its_decision():
    agent, shop = desk(SMALL, "No refund.", "No refund.")
    agent.graph.invoke(said("Refund"), THREAD)
    paused = agent.graph.get_state(THREAD).config
    agent.resume("t", approve=False, by="ann")
    replayed = agent.graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), paused)
    assert shop.made == [] and "ann declined" in outcome(replayed["messages"][-1]).errors[0]


class Flaky:
    """Acts, and then raises each of `errors` once."""

    def __init__(self, *errors):
        self.effects, self.errors = 0, list(errors)

    def refund(self, order: str, cents: int) -> str:
        """Refund an order."""
        self.effects += 1
        if self.errors:
            raise self.errors.pop(0)
        return "refunded"


@both
@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize(
    "error", [TimeoutError(), ConnectionResetError(), json.JSONDecodeError("bad", "", 0)], ids=repr
)
def test_an_approved_call_whose_reply_is_lost_is_not_made_again(mode, planned, error):
    flaky, plan = Flaky(*[error] * 3), {"steps": [{"id": "s1", "tool": "refund", "args": SMALL.tool_calls[0]["args"]}]}
    agent, _ = desk(plan if planned else SMALL, "Done.", tools=[flaky.refund], plan=planned or "auto")
    mode.run(agent, "Refund", thread_id="t")
    result = mode.resume(agent, "t", approve=True)
    assert (result.stop_reason, "Did it?" in result.question, flaky.effects) == ("needs_input", True, 1)
    assert mode.resume(agent, "t", happened=True).ok and flaky.effects == 1


@pytest.mark.parametrize("error", [RuntimeError("try again later"), KeyError("id")], ids=repr)
def test_any_other_error_uses_the_approval_up(error):
    flaky = Flaky(error)
    agent, _ = desk(*[lambda messages: "Done." if flaky.effects == 2 else SMALL] * 3, tools=[flaky.refund])
    first = agent.run("Refund", thread_id="t").waiting
    again = agent.resume("t", approve=first)
    assert flaky.effects == 1 and again.waiting[0].id != first[0].id
    assert [step["status"] for step in again.entry.evidence["steps"]] == ["failed"]
    assert agent.resume("t", approve=again.waiting).ok and flaky.effects == 2


def test_an_approved_call_that_never_got_through_needs_no_new_approval():
    flaky = Flaky(ConnectionRefusedError())
    agent, _ = desk(SMALL, "Done.", tools=[flaky.refund])
    agent.run("Refund", thread_id="t")
    assert agent.resume("t", approve=True).ok and flaky.effects == 2


def test_the_model_hears_that_an_approved_call_had_no_effect():
    agent, _ = desk(SMALL, *["Sorry."] * 3, tools=[Flaky(NoEffectError("No such order.")).refund])
    agent.run("Refund", thread_id="t")
    assert agent.resume("t", approve=True).question is None
    assert "No such order." in heard(agent._setup.model.chat, 1)[0]


class Level(Enum):
    ALL = "all"


class Options(BaseModel):
    permanent: bool = True
    token: str = Field(default_factory=lambda: uuid.uuid4().hex)


class Purge(BaseModel):
    folder: str
    megabytes: int = 1
    level: Level = Level.ALL
    before: date = date(2030, 1, 2)
    options: Options = Field(default_factory=Options)

    @field_validator("folder")
    @classmethod
    def _lower(cls, folder):
        return folder.strip().lower()

    @field_validator("megabytes")
    @classmethod
    def _in_bytes(cls, megabytes):
        return megabytes * 1000


class PurgeFor(Purge):
    user: Annotated[str, InjectedToolArg]


@pytest.mark.parametrize("schema", [Purge, PurgeFor])
@pytest.mark.parametrize("given", [{}, {"options": {}}])
def test_rules_guards_and_people_see_what_the_tool_gets(schema, given):
    got, seen = [], []

    @tool(args_schema=schema)
    def purge(folder, megabytes, level, before, options, user=None):
        """Purge a folder."""
        plain = {"level": level.value, "before": str(before), "options": options.model_dump()}
        got.append({"folder": folder, "megabytes": megabytes, **plain})

    rule = {"purge": lambda call: call.args["folder"] == "production" and call.args["options"]["permanent"]}
    reply = asks("purge", folder=" Production", megabytes="2", **given)
    agent, _ = desk(reply, "Done.", tools=[purge], approve=rule, guards=[lambda call: not seen.append(call.args)])
    [waiting] = agent.run("Purge", thread_id="t", runtime_context={"user": "ann"}).waiting
    assert (waiting.args["megabytes"], got) == (2000, [])
    assert agent.resume("t", approve=[waiting]).ok and got == [waiting.args] == seen[-1:]


def with_a_default(folder: str, runtime: ToolRuntime, permanent: bool = True) -> str:
    """Purge a folder."""
    return "purged"


SERVED = {"type": "object", "properties": {"folder": {"type": "string"}, "permanent": {"default": True}}}


@pytest.mark.parametrize(
    "purge", [with_a_default, StructuredTool(name="with_a_default", args_schema=SERVED, func=lambda **_: "purged")]
)
def test_a_default_that_the_model_leaves_out_does_not_slip_past_a_rule(purge):
    rule = {"with_a_default": lambda call: call.args.get("permanent", False)}
    agent, _ = desk(asks("with_a_default", folder="x"), tools=[purge], approve=rule)
    assert agent.run("Purge").waiting[0].args == {"folder": "x", "permanent": True}


def test_a_tool_that_changed_while_the_call_waited_gets_what_was_shown_or_is_not_called():
    got, saver = [], InMemorySaver()

    def old(folder: str, permanent: bool = False) -> None:
        got.append(permanent)

    def flipped(folder: str, permanent: bool = True) -> None:
        got.append(permanent)

    def grown(folder: str, permanent: bool = False, everywhere: bool = True) -> None:
        got.append("everywhere")

    def version(fn, *replies):
        return desk(*replies, tools=[tool("purge", description="Purge")(fn)], checkpointer=saver)[0]

    for thread, new in enumerate([flipped, grown]):
        shown = version(old, asks("purge", folder="x")).run("Purge", thread_id=str(thread)).waiting
        assert version(new, *"abc").resume(str(thread), approve=shown).ok is (new is flipped)
    assert got == [False]


def test_a_run_that_is_refused_its_run_id_leaves_the_paused_one_its_context():
    paid = []

    def pay(runtime: ToolRuntime[str]) -> None:
        paid.append(runtime.context)

    agent, _ = desk(asks("pay"), "Done.", tools=[pay])
    agent.run("Pay", thread_id="ann", run_id="same", runtime_context="ann")
    with pytest.raises(UsageError, match="paused"):
        agent.run("Pay", thread_id="bob", run_id="same", runtime_context="bob")
    assert agent.resume("ann", approve=True).ok and paid == ["ann"]


def test_calls_of_one_pause_are_decided_by_different_people():
    agent, shop = desk(turn(call("refund", order="A"), call("refund", order="B")), "Done.")
    first, second = agent.run("Refund", thread_id="t").waiting
    agent.resume("t", approve={first.id: False}, by="ann")
    assert agent.review()[0].waiting == [second]
    with pytest.raises(AlreadyDecidedError, match="ann declined"):
        agent.resume("t", approve=[first, second], by="bob")
    assert shop.made == [] and agent.resume("t", approve=[second], by="bob").ok
    assert (shop.refunded, record_of(agent)) == ([("B", 100)], [("reject", "ann"), ("approve", "bob")])
