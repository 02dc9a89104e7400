"""Every way into a run, each as a function of a model, a mode and the agent's options that gives the `Result`."""

import asyncio
from typing import TypedDict

from embedding_samples import collected, parent_of, said
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langgraph.graph import END, START, StateGraph

from reflectory import Agent, ReflectionNode, RunFailedError, WorkflowState, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.parts import ExecutorNode, RecordNode, route

TASK = "What is 2 + 2?"
MODES = ("sync", "async", "streamed", "async-streamed")


def run(agent, mode):
    if mode.endswith("streamed"):
        return list(agent.stream(TASK) if mode == "streamed" else asyncio.run(collected(agent.astream(TASK))))[
            -1
        ].result
    return agent.run(TASK) if mode == "sync" else asyncio.run(agent.arun(TASK))


def invoke(graph, given, mode):
    """The last state. A stream of messages makes the models inside stream too."""
    if not mode.endswith("streamed"):
        return graph.invoke(given) if mode == "sync" else asyncio.run(graph.ainvoke(given))
    options = {"stream_mode": ["messages", "values"], "config": {"configurable": {"reflectory_stream": True}}}
    chunks = (
        graph.stream(given, **options)
        if mode == "streamed"
        else asyncio.run(collected(graph.astream(given, **options)))
    )
    return [chunk for kind, chunk in chunks if kind == "values"][-1]


def chat(graph, mode):
    return outcome(invoke(graph, said(TASK), mode)["messages"][-1])


def agent(model, mode, **options):
    return run(Agent(model, **options), mode)


def graph(model, mode, **options):
    return chat(Agent(model, **options).graph, mode)


def graph_in_a_parent(model, mode, **options):
    return chat(parent_of(Agent(model, **options).graph), mode)


def as_node(model, mode, **options):
    node = Agent(model, **options).as_node(task="question", output="answer", result="outcome")
    builder = StateGraph(TypedDict("State", {"question": str, "answer": object, "outcome": object}))
    state = invoke(builder.add_node("answer_it", node).add_edge(START, "answer_it").compile(), {"question": TASK}, mode)
    assert ("answer" in state) == state["outcome"].ok
    return state["outcome"]


def executor_graph(model, mode, *, tools=(), response_format=None, **options):
    return run(Agent(executor=create_agent(model, list(tools), response_format=response_format), **options), mode)


def executor_chain(model, mode, **options):
    return run(Agent(executor=model | StrOutputParser(), **options), mode)


def executor_function(model, mode, **options):
    async def awaited(task):
        return (await model.ainvoke(task)).text

    return run(Agent(executor=awaited if "async" in mode else lambda task: model.invoke(task).text, **options), mode)


def middleware(model, mode, *, tools=(), response_format=None, **options):
    beside = [ReflectionMiddleware(**options)]
    return chat(create_agent(model, list(tools), middleware=beside, response_format=response_format), mode)


def parts(model, mode, **options):
    made = Agent(model, **options)
    builder = StateGraph(WorkflowState).add_sequence([("work", ExecutorNode(made)), ("reflect", ReflectionNode(made))])
    builder.add_node("record", record := RecordNode(made)).add_edge(START, "work").add_edge("record", END)
    builder.add_conditional_edges("reflect", route, {"retry": "work", "done": "record"})
    return record.result(invoke(builder.compile(), {"task": TASK}, mode))


def as_tool(model, mode, **options):
    """The caller sees only a tool message, so that is held to the result, which is caught on its way out."""
    made, caught = Agent(model, **options), []
    tool, call = made.as_tool(), {"type": "tool_call", "name": "agent", "id": "1", "args": {"task": TASK}}
    tool.handle_tool_error = lambda error: caught.append(error.__cause__) or str(error)
    if mode.endswith("streamed"):
        [message] = tool.stream(call) if mode == "streamed" else asyncio.run(collected(tool.astream(call)))
    else:
        message = tool.invoke(call) if mode == "sync" else asyncio.run(tool.ainvoke(call))
    assert all(isinstance(error, RunFailedError) for error in caught)
    result = caught[0].result if caught else outcome({"response_metadata": {"reflectory": message.artifact}})
    assert message.status == ("success" if result.ok else "error")
    return result


WAYS = (
    agent,
    graph,
    graph_in_a_parent,
    as_node,
    executor_graph,
    executor_chain,
    executor_function,
    middleware,
    parts,
    as_tool,
)
