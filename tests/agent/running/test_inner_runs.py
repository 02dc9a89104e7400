"""An agent that is called inside another's run works in that run's scope."""

import pytest
from embedding_samples import both, collected
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from reflectory import Agent, Ledger
from reflectory.middleware import ReflectionMiddleware
from reflectory.parts import ExecutorNode, RecordNode, ReflectionNode, WorkflowState
from reflectory.testing import ScriptedModel

TASK = "What is the status of the account of Alice?"
CHAT = {"messages": [("user", TASK)]}


def passes(output):
    return True


def desk(**options):
    return Agent(ScriptedModel(["closed"] * 5), name="desk", checks=[passes], **options)


def calling(tool, **options):
    asks = AIMessage("", tool_calls=[{"id": "1", "name": "ask", "args": {"task": TASK}}])
    return Agent(ScriptedModel([asks, "Done."]), tools=[tool], checks=[passes], **options)


def as_executor(work, **options):
    return Agent(executor=lambda task: work() and "Done.", checks=[passes], **options)


def as_check(work):
    return Agent(ScriptedModel(["Done."]), checks=[lambda output: bool(work())])


def as_function_tool(work):
    def ask(task: str) -> str:
        """Ask the desk."""
        return work() and "Asked."

    return calling(ask)


def scopes_in(ledger):
    """One for each run of the desk."""
    scopes = (None, "A", "B")
    return [scope for scope in scopes for _ in ledger.review(name="desk", scope=scope, everything=True)]


def with_middleware(inner):
    middleware = ReflectionMiddleware(name="desk", checks=[passes], ledger=inner.ledger)
    return create_agent(ScriptedModel(["closed"]), middleware=[middleware])


def of_parts(inner):
    nodes = [("work", ExecutorNode(inner)), ("reflect", ReflectionNode(inner)), ("record", RecordNode(inner))]
    return StateGraph(WorkflowState).add_sequence(nodes).add_edge(START, "work").compile()


CALLS = {
    "run": lambda inner: inner.run(TASK),
    "batch": lambda inner: inner.batch([TASK]),
    "stream": lambda inner: list(inner.stream(TASK)),
    "graph": lambda inner: inner.graph.invoke(CHAT),
    "middleware": lambda inner: with_middleware(inner).invoke(CHAT),
    "parts": lambda inner: of_parts(inner).invoke({"task": TASK}),
}
ASYNC_CALLS = {
    "run": lambda inner: inner.arun(TASK),
    "batch": lambda inner: inner.abatch([TASK]),
    "stream": lambda inner: collected(inner.astream(TASK)),
    "graph": lambda inner: inner.graph.ainvoke(CHAT),
    "middleware": lambda inner: with_middleware(inner).ainvoke(CHAT),
}


@both
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("outer", [as_executor, as_check, as_function_tool])
def test_an_inner_run_takes_the_scope_of_the_run_around_it(mode, outer, call):
    inner = desk()
    assert mode.run(outer(lambda: CALLS[call](inner)), "Go", scope="A").ok
    assert scopes_in(inner.ledger) == ["A"]


@both
@pytest.mark.parametrize("call", ASYNC_CALLS)
def test_so_does_one_that_is_awaited(mode, call):
    inner = desk()

    async def work(task):
        return await ASYNC_CALLS[call](inner) and "Done."

    assert mode.run(Agent(executor=work, checks=[passes]), "Go", scope="A").ok
    assert scopes_in(inner.ledger) == ["A"]


@both
@pytest.mark.parametrize("graph_of", [lambda inner: inner.graph, with_middleware])
def test_so_does_a_graph_that_is_the_executor(mode, graph_of):
    inner = desk()
    assert mode.run(Agent(executor=graph_of(inner), checks=[passes]), TASK, scope="A").ok
    assert scopes_in(inner.ledger) == ["A"]


@both
def test_what_an_agent_did_as_a_tool_is_erased_with_the_scope(mode, tmp_path):
    stores = {"ledger": tmp_path / "runs.db", "checkpointer": tmp_path / "threads.db"}
    inner = desk(**stores)
    outer = calling(inner.as_tool("ask"), approve=["ask"], **stores)
    assert mode.resume(outer, mode.run(outer, "Go", scope="A").thread_id, approve=True, scope="A").ok
    assert scopes_in(inner.ledger) == ["A"]
    outer.forget_scope("A")
    assert [file.name for file in tmp_path.iterdir() if b"Alice" in file.read_bytes()] == []


@pytest.mark.parametrize(
    "call",
    [
        lambda inner: inner.run(TASK, scope="B"),
        lambda inner: inner.graph.invoke(CHAT, {"configurable": {"scope": "B"}}),
        lambda inner: of_parts(inner).invoke({"task": TASK, "request": {"scope": "B"}}),
    ],
)
def test_an_inner_run_keeps_a_scope_of_its_own(call):
    inner = desk()
    assert as_executor(lambda: call(inner)).run("Go", scope="A").ok
    assert scopes_in(inner.ledger) == ["B"]


def test_a_scope_that_overrules_the_config_does_so_for_inner_runs_too():
    inner = desk()
    assert calling(inner.as_tool("ask")).run("Go", scope="A", config={"configurable": {"scope": "B"}}).ok
    assert scopes_in(inner.ledger) == ["A"]


def test_the_scope_ends_with_its_run():
    inner = desk()
    as_executor(lambda: inner.run(TASK)).run("Go", scope="A")
    inner.run(TASK)
    assert scopes_in(inner.ledger) == [None, "A"]


def test_an_inner_job_is_done_once_for_each_scope(tmp_path):
    inner = desk(ledger=tmp_path / "runs.db")
    outer = as_executor(lambda: inner.batch([TASK], job="j"))
    assert outer.run("Go", scope="A").ok and outer.run("Go", scope="B").ok
    [again] = inner.batch([TASK], job="j", config={"configurable": {"scope": "A"}})
    assert again.ok and scopes_in(inner.ledger) == ["A", "B"]


def test_an_inner_run_leaves_nothing_of_a_scope_that_was_erased_while_the_outer_one_ran():
    inner = desk(ledger=Ledger())
    assert as_executor(lambda: [inner.forget_scope("A"), inner.run(TASK)], ledger=inner.ledger).run("Go", scope="A").ok
    assert scopes_in(inner.ledger) == []
