"""The nodes, in graphs that users wire themselves."""

import pytest
from embedding_samples import THREAD, both, entries, in_a_row, is_four
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from reflectory import Agent, Limits, RunFailedError, UsageError, once
from reflectory.parts import Execution, ExecutorNode, PlannerNode, RecordNode, ReflectionNode, WorkflowState, route
from reflectory.testing import ScriptedModel


class Ticket(WorkflowState):
    customer: str = ""


def wired(agent, *workers):
    nodes = [(f"work{n}", worker) for n, worker in enumerate(workers)] + [("reflect", ReflectionNode(agent))]
    builder = StateGraph(Ticket).add_sequence(nodes).add_node("record", RecordNode(agent)).add_edge(START, "work0")
    builder.add_conditional_edges("reflect", route, {"retry": "work0", "done": "record"})
    return builder.compile(checkpointer=InMemorySaver())


@both
@pytest.mark.parametrize("way", ["planner", "executor", "own"])
def test_tasks_on_one_thread_are_separate_runs(mode, way):
    model = ScriptedModel(["5", "4", "3", "2"])
    agent = Agent(model, checks=[is_four], limits=Limits(attempts=2))

    def own(state):
        return {"execution": Execution(output=model.invoke(f"{state.task} {state.feedback}").text)}

    workers = {"planner": [PlannerNode(agent), ExecutorNode(agent)], "executor": [ExecutorNode(agent)], "own": [own]}
    graph = wired(agent, *workers[way])
    states = [mode.invoke(graph, {"task": task, "customer": "Ada"}, THREAD) for task in ("Add", "Sum")]
    results = [RecordNode(agent).result(state) for state in states]
    assert [(r.task, r.output, r.ok, len(r.attempts), r.entry.id) for r in results] == [
        ("Add", "4", True, 2, "R-001"),
        ("Sum", "3", False, 2, "R-002"),
    ]
    assert ["count again" in prompt for prompt in model.prompts] == [False, True, False, True]
    assert states[1]["customer"] == "Ada"


def test_once_holds_when_the_very_first_node_is_cut_short():
    charges = []

    def charge() -> None:
        charges.append(1)

    agent = Agent(
        ScriptedModel([KeyboardInterrupt, "4"]), tools=[once(charge)], plan=in_a_row("charge"), checks=[is_four]
    )
    graph = wired(agent, ExecutorNode(agent))
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({"task": "Pay"}, THREAD)
    graph.invoke(None, THREAD)
    assert (charges, entries(agent)) == ([1], ["success"])


@both
def test_no_token_of_a_part_reaches_a_message_stream(mode):
    model = ScriptedModel(["4", "MARKER"])

    async def reviewed(output):
        return bool(await model.ainvoke(output))

    agent = Agent(model, checks=[reviewed])
    assert not mode.stream(wired(agent, ExecutorNode(agent)), {"task": "Add"}, THREAD, stream_mode="messages")
    assert (len(model.requests), entries(agent)) == (2, ["success"])


def test_a_worker_that_sets_no_execution_fails():
    agent = Agent(ScriptedModel(), checks=[is_four], limits=Limits(attempts=1), on_give_up="raise")
    with pytest.raises(RunFailedError, match="no execution result"):
        wired(agent, lambda state: {}).invoke({"task": "Add"}, THREAD)
    assert entries(agent) == ["failure"]


def test_misuse_of_the_parts_is_named():
    agent = Agent(ScriptedModel(), checks=[is_four])
    with pytest.raises(UsageError, match="takes an Agent"):
        ReflectionNode(ScriptedModel())
    with pytest.raises(UsageError, match="do not pause"):
        ReflectionNode(Agent(ScriptedModel(), on_give_up="ask"))
    with pytest.raises(UsageError, match="has stopped"):
        RecordNode(agent).invoke({"task": "Add"})
    with pytest.raises(UsageError, match="task is empty"):
        PlannerNode(agent).invoke({})
