"""`once`: at most one effect a run."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from embedding_samples import THREAD, asks, both, entries, in_a_row, is_four, parent_of, said
from langchain.agents import create_agent
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import interrupt
from ledger_samples import new_location

from reflectory import Agent, Limits, UsageError, once
from reflectory.testing import ScriptedModel


class Card:
    """Raises each of `errors` once, after the charge."""

    def __init__(self, *errors):
        self.charges, self.errors = [], list(errors)

    def charge(self, order: str = "A", cents: int = 5) -> str:
        """Charge the card."""
        self.charges.append((order, cents))
        if self.errors:
            raise self.errors.pop(0)
        return f"receipt {len(self.charges)}"

    async def acharge(self, cents: int = 5) -> str:
        return self.charge(cents=cents)


def payer(charge, *replies, **options):
    name = getattr(charge, "name", None) or charge.__name__
    return Agent(ScriptedModel(replies), tools=[charge], plan=in_a_row(name), checks=[is_four], **options)


def as_class(card):
    class Charge(BaseTool):
        name: str = "charge"
        description: str = "Charge the card."

        def _run(self, cents: int = 5) -> str:
            return card.charge(cents=cents)

    return Charge()


FORMS = {
    "method": lambda card: card.charge,
    "async": lambda card: card.acharge,
    "partial": lambda card: functools.partial(Card.charge, card, order="A"),
    "tool": lambda card: tool(card.charge),
    "class": as_class,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_new_plan_that_repeats_the_call_gets_its_first_result(run, form):
    card = Card()
    charge = once(FORMS[form](card))

    def ship() -> None:
        raise RuntimeError("no van")

    name = "acharge" if form == "async" else "charge"
    first = {"steps": [{"id": "s1", "tool": name}, {"id": "s2", "tool": "ship", "depends_on": ["s1"]}]}
    again = {"steps": [{"id": "s3", "tool": name, "args": {"cents": 5}}]}
    result = run(Agent(ScriptedModel([first, again, "4"]), tools=[charge, ship], checks=[is_four]), "Pay")
    assert (result.ok, len(card.charges)) == (True, 1)


def test_each_run_and_each_call_outside_a_run_has_its_own_effect():
    card = Card()
    charge = once(card.charge)
    agent = payer(charge, "4", "4", checkpointer=":memory:")
    assert agent.run("Pay", thread_id="t").ok and agent.run("Pay", thread_id="t").ok
    assert [charge(), charge()] == ["receipt 3", "receipt 4"]


@pytest.mark.parametrize("key", [None, "order", lambda order: order])
def test_other_arguments_need_another_key(run, key):
    card = Card()
    charge = once(key=key)(card.charge)

    def work(task):
        assert charge("A") == charge(order="A", cents=5) == "receipt 1"
        with pytest.raises(Exception, match="refused with other arguments"):
            charge("A", 6)
        charge("B")
        return "4"

    result = run(Agent(executor=work, checks=[is_four], limits=Limits(attempts=1)), "Pay")
    assert (result.ok, card.charges) == ((True, [("A", 5), ("B", 5)]) if key else (False, [("A", 5)]))


def test_a_call_that_plainly_failed_may_be_made_again(run):
    card = Card(ConnectionRefusedError())
    assert run(payer(once(card.charge), "4"), "Pay").ok
    assert len(card.charges) == 2


def test_a_lost_reply_stops_the_run_even_if_the_executor_swallows_it(run):
    card = Card(TimeoutError())
    charge = once(card.charge)

    def work(task):
        for _ in range(2):
            with pytest.raises(Exception, match="unknown whether"):
                charge()
        return "4"

    result = run(Agent(executor=work, checks=[is_four]), "Pay")
    assert (result.ok, result.stop_reason, len(card.charges)) == (False, "needs_input", 1)


def test_a_call_that_passes_its_time_limit_is_not_made_again(run):
    release, calls = threading.Event(), []

    def charge() -> None:
        calls.append(1)
        release.wait(120)

    result = run(payer(once(charge), limits=Limits(call_seconds=2)), "Pay")
    release.set()
    assert (result.stop_reason, calls) == ("needs_input", [1])


@both
@pytest.mark.parametrize(("happened", "charges"), [(True, 1), (False, 2)])
def test_a_person_settles_an_unknown_outcome(mode, happened, charges):
    card = Card(TimeoutError())
    agent = payer(once(card.charge), "4", checkpointer=":memory:")
    assert "Did it?" in mode.run(agent, "Pay", thread_id="t").question
    assert (mode.resume(agent, "t", hint="Just go on").stop_reason, len(card.charges)) == ("needs_input", 1)
    assert mode.resume(agent, "t", happened=happened).ok
    assert (len(card.charges), entries(agent)) == (charges, ["success"])


def test_a_failed_step_and_two_pauses_repeat_no_finished_step(run):
    card, flaky = Card(), Card(ConnectionError())
    options = {"limits": Limits(attempts=2), "on_give_up": "ask", "checkpointer": ":memory:", "checks": [is_four]}
    plan = in_a_row("charge", "acharge")
    agent = Agent(ScriptedModel(["5", "3", "4"]), tools=[card.charge, flaky.acharge], plan=plan, **options)
    run(agent, "Pay", thread_id="t")
    assert [agent.resume("t", hint=hint).ok for hint in ("No", "Even")] == [False, True]
    assert (len(card.charges), len(flaky.charges), entries(agent)) == (1, 2, ["success"])


@both
def test_it_holds_inside_create_agent_across_a_pause_with_an_artifact(mode):
    card = Card()

    @once
    @tool(response_format="content_and_artifact")
    def charge() -> tuple[str, dict]:
        """Charge the card."""
        return card.charge(), {"id": 1}

    inner = create_agent(ScriptedModel([asks("charge", {}, {}), "5", asks("charge"), "4"]), [charge])
    agent = Agent(
        executor=inner, checks=[is_four], limits=Limits(attempts=1), on_give_up="ask", checkpointer=":memory:"
    )
    mode.run(agent, "Pay", thread_id="t")
    result = mode.resume(agent, "t", hint="Even")
    assert (result.ok, result.best.steps[0].output, len(card.charges)) == (True, "receipt 1", 1)


@pytest.mark.parametrize("way", ["run", "graph"])
def test_an_outer_retry_does_not_repeat_an_inner_agents_call(run, way):
    card, verdicts = Card(), iter([False, True])
    inner = payer(once(card.charge), "4", "4")
    result = run(Agent(executor=getattr(inner, way), checks=[lambda output: next(verdicts)]), "Pay")
    assert (result.ok, len(result.attempts), len(card.charges)) == (True, 2, 1)


def test_a_tool_may_ask_before_it_acts():
    card = Card()

    def charge() -> str:
        return card.charge() if interrupt("Charge?") else "declined"

    agent = payer(once(charge), "4", checkpointer=":memory:")
    assert agent.run("Pay", thread_id="t").question == "Charge?"
    assert (agent.resume("t", accept=True).ok, len(card.charges)) == (True, 1)


def test_an_async_tool_works_under_a_parents_sync_saver():
    card = Card()
    agent = payer(once(card.acharge), "4")
    with SqliteSaver.from_conn_string(":memory:") as saver:
        parent_of(agent.graph, checkpointer=saver).invoke(said("Pay"), THREAD)
    assert (len(card.charges), entries(agent)) == (1, ["success"])


def test_nothing_is_charged_if_the_intent_cannot_be_stored():
    class Full(InMemorySaver):
        def put_writes(self, config, writes, task_id, *args):
            if task_id.startswith("once:"):
                raise OSError("disk full")
            super().put_writes(config, writes, task_id, *args)

    card = Card()
    result = payer(once(card.charge), "4", checkpointer=Full(), limits=Limits(attempts=1)).run("Pay")
    assert (result.ok, card.charges) == (False, []) and "disk full" in result.errors[0]


@pytest.fixture(params=["sqlite", "postgres"])
def threads(request, tmp_path):
    with new_location(request.param, tmp_path) as location:
        yield location


def test_a_second_worker_is_kept_off_a_thread_that_is_running(run, threads):
    card = Card()
    charge = once(card.charge)

    def work(task):
        return charge() and "4"

    def overtaken(task):
        with ThreadPoolExecutor(1) as elsewhere, pytest.raises(UsageError, match="running now"):
            elsewhere.submit(second.resume, "t").result()
        return work(task)

    first, second = (Agent(executor=fn, checks=[is_four], checkpointer=threads) for fn in (overtaken, work))
    assert (run(first, "Pay", thread_id="t").ok, second.resume("t").ok, len(card.charges)) == (True, True, 1)


@pytest.mark.parametrize(("given", "key"), [("charge", None), (print, 3)])
def test_bad_arguments_are_refused(given, key):
    with pytest.raises(UsageError, match="once"):
        once(given, key=key)
