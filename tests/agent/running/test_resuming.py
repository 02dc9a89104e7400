"""A person in the loop: pausing, `resume`, and where paused runs are kept."""

import asyncio

import pytest
from embedding_samples import THREAD, asks, both, entries, in_a_row, is_four, parent_of, said
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, interrupt

from reflectory import Agent, Limits, Plan, ReflectoryError, Step, UsageError
from reflectory.ledger.errors import NotFoundError
from reflectory.testing import ScriptedModel


def asker(*replies, **options):
    defaults = {"checks": [is_four], "limits": Limits(attempts=1), "on_give_up": "ask", "checkpointer": ":memory:"}
    return Agent(ScriptedModel(replies), **defaults | options)


@both
def test_a_paused_run_goes_on_in_another_agent_and_keeps_one_entry(mode, tmp_path):
    files = {"checkpointer": tmp_path / "threads.db", "ledger": tmp_path / "runs.db"}
    paused = mode.run(asker("5", **files), "Add")
    assert (paused.ok, paused.stop_reason, paused.output, paused.entry.id) == (False, "needs_input", "5", "R-001")
    assert "count again" in paused.question
    later = asker(lambda messages: "4" if "It is even" in messages[0].text else "no hint", **files)
    assert mode.resume(later, paused.thread_id).question == paused.question
    result = mode.resume(later, paused.thread_id, hint="It is even")
    assert (result.verified, result.question, result.usage.calls, entries(later)) == (True, None, 2, ["success"])
    assert mode.resume(later, paused.thread_id).to_dict() == result.to_dict()


def test_a_hint_grants_one_attempt_with_fresh_limits():
    agent = asker("5" * 150, "3", "4", limits=Limits(tokens=250))
    spent = agent.run("Add " * 40, thread_id="t", limits=Limits(attempts=1)).usage.total_tokens
    again = agent.resume("t", hint="No")
    assert (again.stop_reason, len(again.attempts)) == ("needs_input", 2)
    result = agent.resume("t", hint="Even")
    assert result.ok and spent < 250 < result.usage.total_tokens


def test_paused_time_is_free(monkeypatch):
    agent, now = asker("5", "4"), [0.0]
    monkeypatch.setitem(vars(agent._setup), "clock", lambda: now[0])
    agent.run("Add", thread_id="t")
    now[0] += 86_400
    result = agent.resume("t", hint="Even")
    assert (result.ok, result.seconds) == (True, 0)


def test_a_persons_answer_is_checked_like_any_other():
    agent = asker("5")
    agent.run("Add", thread_id="t")
    assert agent.resume("t", answer="3").stop_reason == "needs_input"
    result = agent.resume("t", answer="4")
    assert (result.output, result.verified, result.usage.calls) == ("4", True, 1)


def test_false_is_an_answer():
    agent = asker("true", output=bool, checks=[lambda output: not output])
    agent.run("Is 4 odd?", thread_id="t")
    assert agent.resume("t", answer=False).unwrap() is False


def test_accepting_ends_the_run_unverified():
    agent = asker("5")
    agent.run("Add", thread_id="t")
    result = agent.resume("t", accept=True)
    assert (result.ok, result.output, result.stop_reason, result.verified) == (True, "5", "accepted_by_person", False)


def test_missing_information_pauses_with_its_name():
    agent = asker({"steps": [], "missing": ["the second number"]}, {"steps": []}, "4", plan=True, on_give_up="best")
    assert "the second number" in agent.run("Add 2", thread_id="t").question
    assert agent.resume("t", hint="It is 2").ok


@both
@pytest.mark.parametrize(
    ("thread", "reply", "named"),
    [
        ("unknown", {"hint": "x"}, "not found"),
        ("t", {"hint": "x", "scope": "b"}, "not found"),
        ("t", {"hint": "x", "scope": None}, "not found"),
        ("t", {"hint": "x", "checks": None}, "isdigit"),
        ("t", {"hint": " "}, "empty"),
        ("t", {"hint": "x", "accept": True}, "one of"),
        ("t", {"accept": "no"}, "True or False"),
        ("t", {"happened": True}, "has none"),
        (None, {}, "thread_id"),
    ],
)
def test_a_resume_that_cannot_work_raises_and_changes_nothing(mode, thread, reply, named):
    saver, given = InMemorySaver(), {"scope": "a", "checks": [str.isdigit]}
    agent = asker("5", checkpointer=saver)
    agent.run("Add", thread_id="t", **given)
    before = list(saver.list(None))
    with pytest.raises(ReflectoryError, match=named):
        mode.resume(agent, thread, **given | reply)
    assert list(saver.list(None)) == before


@both
def test_a_new_task_is_refused_on_a_paused_thread_and_welcome_on_an_ended_one(mode):
    agent = asker("5", "4")
    mode.run(agent, "Add", thread_id="t")
    with pytest.raises(UsageError, match="paused"):
        mode.run(agent, "Another", thread_id="t")
    assert mode.resume(agent, "t", answer="4").task == "Add"
    with pytest.raises(UsageError, match="has ended"):
        mode.resume(agent, "t", hint="More")
    result = mode.run(agent, "Another", thread_id="t")
    assert (len(result.attempts), result.usage.calls, entries(agent)) == (1, 1, ["success"] * 2)


def test_a_run_that_was_cut_short_takes_no_new_task_and_no_reply():
    agent = asker(KeyboardInterrupt, "4")
    with pytest.raises(KeyboardInterrupt):
        agent.run("Add", thread_id="t")
    with pytest.raises(UsageError, match="unfinished"):
        agent.run("Another", thread_id="t")
    with pytest.raises(UsageError, match="without a reply"):
        agent.resume("t", hint="Even")
    assert agent.resume("t").ok


def test_the_scope_and_the_thread_may_come_from_the_config():
    agent, config = asker("5"), {"configurable": {"thread_id": "t", "scope": "a"}}
    agent.run("Add", config=config)
    assert agent.resume("t", accept=True, config=config).entry.scope == "a"


def test_another_graphs_thread_is_neither_resumed_nor_overwritten():
    saver = InMemorySaver()
    parent_of(lambda state: interrupt("?"), checkpointer=saver).invoke(said("Hi"), THREAD)
    with pytest.raises(NotFoundError):
        asker(checkpointer=saver).resume("t", hint="x")
    with pytest.raises(UsageError, match="another graph"):
        asker(checkpointer=saver).run("Add", thread_id="t")


def test_asking_and_resuming_need_a_checkpointer():
    agent = asker(checkpointer=None)
    for call in (agent.run, agent.resume):
        with pytest.raises(UsageError, match=r"threads\.db"):
            call("t")


@both
@pytest.mark.parametrize("way", ["tool", "function", "create_agent", "check"])
def test_the_users_own_interrupt_pauses_with_an_entry(mode, way):
    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    options = {
        "tool": {"tools": [confirm], "plan": in_a_row("confirm")},
        "function": {"executor": lambda task: confirm()},
        "create_agent": {"executor": create_agent(ScriptedModel([asks("confirm"), "4"]), [confirm])},
        "check": {"checks": [lambda output: confirm() == output]},
    }
    agent = asker("4", on_give_up="best", **options[way])
    paused = mode.run(agent, "Add", thread_id="t")
    assert (paused.question, paused.stop_reason, paused.entry.outcome) == ("Sure?", "needs_input", "need_more_info")
    assert (mode.resume(agent, "t", answer="4").ok, entries(agent)) == (True, ["success"])


@both
@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_reply_to_one_step_never_reaches_another(mode, side_by_side):
    replies = []

    def send(to: str) -> None:
        replies.append((to, interrupt(to), interrupt(to.upper()) if to == "b" else None))

    after = {"a": [], "b": ["a"], "c": ["b"]}
    steps = [Step(id=to, tool="send", args={"to": to}, depends_on=[] if side_by_side else after[to]) for to in after]
    agent = asker("4", tools=[send], plan=Plan(steps))
    result = mode.run(agent, "Send", thread_id="t")
    for question in "abBc":
        assert result.question == question
        result = mode.resume(agent, "t", answer=f"to {question}")
    assert result.ok and replies == [("a", "to a", None), ("b", "to b", "to B"), ("c", "to c", None)]


def test_a_parents_node_that_runs_again_gets_the_result_of_the_task_it_gives():
    agent, tasks, outputs = Agent(executor=str.upper, checks=[bool]), iter("ab"), []

    def node(state):
        outputs.append(agent.run(next(tasks)).output)
        interrupt("Go on?")

    parent = parent_of(node, checkpointer=InMemorySaver())
    parent.invoke(said("Go"), THREAD)
    parent.invoke(Command(resume="yes"), THREAD)
    assert outputs == ["A", "B"]


def test_the_stock_sqlite_saver_serves_arun_too():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = asker("5", checkpointer=saver)
        asyncio.run(agent.arun("Add", thread_id="t"))
        assert agent.resume("t", answer="4").ok


def test_an_async_saver_serves_arun_and_tells_run_what_to_use():
    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            agent = asker("5", checkpointer=saver)
            with pytest.raises(UsageError, match=r"threads\.db"):
                agent.run("Add")
            await agent.arun("Add", thread_id="t")
            return await agent.aresume("t", answer="4")

    assert asyncio.run(main()).ok


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "notes.db").write_text("my notes, " * 20)
    with pytest.raises(ReflectoryError, match=r"notes\.db"):
        asker(checkpointer=path)
    assert path.read_text() == "my notes, " * 20


def test_deleting_a_thread_deletes_all_that_it_stored(tmp_path):
    def look_up() -> int:
        return 2

    path = tmp_path / "threads.db"
    asker("5", tools=[look_up], plan=in_a_row("look_up"), checkpointer=path).run("Add", thread_id="t")
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.delete_thread("t")
        assert not saver.conn.execute("SELECT 1 FROM writes UNION SELECT 1 FROM checkpoints").fetchall()
