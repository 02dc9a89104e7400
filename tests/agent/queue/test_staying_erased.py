"""What was erased does not come back: not from a run under way, and not from a thread."""

import pytest
from embedding_samples import THREAD, both, parent_of, said, texts
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from ledger_samples import new_location
from shop import Shop, anything, asks

from reflectory import Agent, Ledger, UsageError, once
from reflectory.checkpoints.savers import serializer
from reflectory.ledger import NotFoundError
from reflectory.testing import ScriptedModel


def reply(messages):
    if messages[-1].type == "human" and "Refund" in messages[-1].text:
        return asks("refund", order=messages[-1].text.split()[-1])
    return "Done."


def desk(folder, shop=None, **options):
    defaults = {"ledger": folder / "runs.db", "checkpointer": folder / "threads.db", "learn": False}
    defaults |= {"approve": ["refund"], "checks": [anything], "tools": (shop or Shop()).tools}
    return Agent(ScriptedModel([reply] * 99), **defaults | options)


def holding(folder, word):
    return sorted(file.name for file in folder.rglob("*") if file.is_file() and word.encode() in file.read_bytes())


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def threads(request, tmp_path):
    (tmp_path / "threads").mkdir()
    with new_location(request.param, tmp_path / "threads") as location:
        yield location or ":memory:"


def stored_text(agent):
    return repr(list(agent.graph.checkpointer.list(None)))


@both
@pytest.mark.parametrize("way", ["run", "graph"])
@pytest.mark.parametrize("ending", ["answers", "pauses", "acts"])
def test_a_run_that_is_under_way_when_its_scope_is_erased_leaves_nothing(tmp_path, mode, way, ending):
    shop = Shop()

    def look(order: str) -> str:
        """Another process erases the tenant meanwhile."""
        return str(desk(tmp_path).forget_scope("acme"))

    replies = [asks("look", order="zanzibar"), *[asks("refund", order="zanzibar")] * (ending != "answers"), *"abc"]
    options = {"ledger": tmp_path / "runs.db", "checkpointer": tmp_path / "threads.db", "checks": [anything]}
    options |= {"tools": [look, once(shop.refund, per="scope")], "approve": ["refund"] * (ending == "pauses")}
    agent = Agent(ScriptedModel(replies), **options)
    if way == "run":
        assert mode.run(agent, "About zanzibar", scope="acme", thread_id="t").entry is None
    else:
        mode.invoke(agent.graph, said("About zanzibar"), {"configurable": {"thread_id": "t", "scope": "acme"}})
    assert (holding(tmp_path, "zanzibar"), list(agent.ledger.entries()), shop.made) == ([], [], [])
    assert desk(tmp_path).run("Hello again", scope="acme", thread_id="t").entry


def test_so_does_one_that_ends_in_an_interruption(tmp_path):
    def work(task):
        agent.forget_scope("acme")
        if not calls:
            calls.append(task)
            return "wrong"
        raise KeyboardInterrupt

    calls, agent = [], Agent(executor=work, checks=[lambda output: False], checkpointer=tmp_path / "threads.db")
    with pytest.raises(KeyboardInterrupt):
        agent.run("About zanzibar", scope="acme")
    assert holding(tmp_path, "zanzibar") == []


@both
@pytest.mark.parametrize("erase", ["agent", "ledger", "ledger's scope"])
def test_a_paused_run_that_was_erased_cannot_be_approved_and_does_not_come_back(tmp_path, mode, erase):
    shop = Shop()
    agent = desk(tmp_path, shop)
    result = agent.run("Refund zanzibar", thread_id="t", scope="acme")
    if erase == "ledger's scope":
        Ledger(tmp_path / "runs.db").forget_scope("acme")
    else:
        (agent if erase == "agent" else agent.ledger).forget(result.entry.id, scope="acme")
    assert bool(holding(tmp_path, "zanzibar")) is (erase != "agent")
    for said_so in ({"approve": result.waiting}, {}):
        with pytest.raises(NotFoundError):
            mode.resume(agent, "t", scope="acme", **said_so)
    assert (shop.made, agent.review("acme"), holding(tmp_path, "zanzibar")) == ([], [], [])


def test_a_forgotten_run_in_a_parent_graph_makes_no_call(tmp_path):
    shop = Shop()
    agent = desk(tmp_path, shop, checkpointer=None)
    parent = parent_of(agent.graph, checkpointer=InMemorySaver())
    parent.invoke(said("Refund zanzibar"), THREAD)
    agent.forget(agent.review()[0].id)
    with pytest.raises(NotFoundError, match="forgotten"):
        parent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert shop.made == []


def test_a_run_that_is_forgotten_while_it_goes_on_leaves_nothing(tmp_path):
    def refund(order: str) -> str:
        """Refund an order."""
        return str(agent.forget("R-001"))

    agent = desk(tmp_path, tools=[once(refund, per="scope")])
    agent.run("Refund zanzibar", thread_id="t")
    agent.resume("t", approve=True)
    assert holding(tmp_path, "zanzibar") == []


@pytest.mark.parametrize("way", ["run", "graph"])
def test_forgetting_an_earlier_run_leaves_the_threads_paused_one(tmp_path, threads, way):
    shop = Shop()
    agent = desk(tmp_path, shop, checkpointer=threads)

    def say(task):
        return agent.run(task, thread_id="t") if way == "run" else agent.graph.invoke(said(task), THREAD)

    say("Refund zanzibar")
    agent.resume("t", approve=True, hint="zanzibar is fine")
    say("Refund kept")
    assert "zanzibar" in stored_text(agent)
    agent.forget("R-001")
    assert "zanzibar" not in stored_text(agent) and holding(tmp_path, "zanzibar") == []
    with pytest.raises(UsageError, match="first pause"):
        agent.resume("t", approve=True)
    assert agent.resume("t", approve=agent.review()[0].waiting).ok
    assert shop.refunded == [("zanzibar", 100), ("kept", 100)]


@pytest.mark.parametrize("forgotten", [1, 2, 3])
def test_a_conversation_loses_only_the_forgotten_turn_and_goes_on(tmp_path, threads, forgotten):
    agent, config = desk(tmp_path, checkpointer=threads), {"configurable": {"thread_id": "t", "scope": "acme"}}
    tasks = ["first", "second", "third"]
    for task in tasks:
        agent.graph.invoke(said(f"the {task} turn"), config)
    agent.forget(f"R-{forgotten}", scope="acme")
    assert f"the {tasks.pop(forgotten - 1)} turn" not in stored_text(agent)
    with pytest.raises(NotFoundError):
        agent.graph.invoke(said("From another scope"), THREAD)
    assert texts(agent.graph.invoke(said("the last turn"), config))[::2] == [
        f"the {each} turn" for each in [*tasks, "last"]
    ]
    agent.forget("R-001" if forgotten > 1 else "R-002", scope="acme")
    assert f"the {tasks[0]} turn" not in stored_text(agent)


def test_two_turns_of_a_conversation_are_forgotten_one_after_the_other(tmp_path):
    agent = desk(tmp_path)
    for task in ("zanzibar", "timbuktu", "kept"):
        agent.graph.invoke(said(task), THREAD)
    agent.forget("R-001")
    agent.forget("R-002")
    assert holding(tmp_path, "zanzibar") == holding(tmp_path, "timbuktu") == []
    assert texts(agent.graph.get_state(THREAD).values) == ["kept", "Done."]


@pytest.mark.parametrize("erase", ["forget", "prune"])
def test_a_late_click_does_not_reach_the_next_run_on_a_thread_that_was_erased(tmp_path, erase):
    shop = Shop()
    agent = desk(tmp_path, shop)
    agent.run("Refund A", thread_id="t")
    agent.resume("t", approve=True)
    agent.forget("R-001") if erase == "forget" else agent.prune("0d")
    assert stored_text(agent) == "[]"
    agent.run("Refund B", thread_id="t")
    with pytest.raises(UsageError, match="first pause"):
        agent.resume("t", approve=True)
    assert shop.refunded == [("A", 100)]


def having_learned(folder, threads):
    """An agent, and the id of a confirmed run that later ones are shown."""
    agent = desk(folder, checkpointer=threads, learn=True)
    first = agent.run("What is the state of the order from zanzibar?", thread_id="first")
    agent.feedback(first.entry.id, correct=True)
    return agent, first.entry.id


@pytest.mark.parametrize("way", ["run", "graph"])
def test_a_forgotten_run_is_gone_from_the_threads_of_the_runs_that_were_shown_it(tmp_path, threads, way):
    agent, first = having_learned(tmp_path, threads)
    task = "What is the state of the order from Oslo?"
    agent.run(task, thread_id="t") if way == "run" else agent.graph.invoke(said(task), THREAD)
    assert agent.ledger.get("R-002").recalled == [first]
    agent.forget(first)
    assert "zanzibar" not in stored_text(agent) and holding(tmp_path, "zanzibar") == []
    if way == "graph":
        assert texts(agent.graph.invoke(said("Thanks"), THREAD)) == [task, "Done.", "Thanks", "Done."]


def test_a_paused_run_that_was_shown_it_goes_on_and_drops_its_copy_when_it_ends(tmp_path, threads):
    shop = Shop()
    agent = desk(tmp_path, shop, checkpointer=threads, learn=True)
    first = agent.run("What is the state of the order from zanzibar?").entry.id
    agent.feedback(first, correct=True)
    paused = agent.run("What is the state of the order from Oslo? Refund A-1", thread_id="t")
    assert paused.entry.recalled == [first]
    agent.forget(first)
    assert agent.resume("t", approve=paused.waiting).ok and len(shop.made) == 1
    assert "zanzibar" not in stored_text(agent)
    with pytest.raises(NotFoundError):
        agent.resume("t", approve=paused.waiting)
    assert len(shop.made) == 1


def test_a_scope_is_erased_though_another_run_writes_to_the_saver_in_memory_meanwhile(tmp_path):
    class Busy(InMemorySaver):
        def list(self, config, **options):
            for found in super().list(config, **options):
                if config is None and others:
                    agent.run(others.pop(), scope="other", thread_id="later")
                yield found

    others, agent = ["Hello"], desk(tmp_path, checkpointer=Busy(serde=serializer()))
    agent.run("About zanzibar", scope="acme", thread_id="t")
    assert agent.forget_scope("acme").threads == 1
    assert "zanzibar" not in stored_text(agent) and "Hello" in stored_text(agent)
