"""One piece of work, through each way in: how it starts, and how a later process takes it to its end.

The model plans three tool calls, of which `charge` is `once`. Its first answer is wrong, and its second is right.
Between the two a person gives a hint, unless the way retries by itself. Only the public API is used.
"""

import asyncio
import sqlite3
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, once, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.parts import ExecutorNode, PlannerNode, RecordNode, ReflectionNode, WorkflowState, route
from reflectory.testing import ScriptedModel

TASK, HINT, ADDRESS, SCOPE = "Pay for the order, and give the total", "It is even.", "12 Mill Lane", "acme"
PLANNER = "Reply with a plan in JSON."
TOOLS = ["reserve", "charge", "ship"]
PAUSES = ["question", "missing", "interrupt"]
THREAD = {"configurable": {"thread_id": "t", "scope": SCOPE}}
NODES = ["recall", "plan", "execute", "evaluate", "analyze", "improve", "decide", "summarize", "record", "ask"]


class Sum(BaseModel):
    total: int


def is_four(output):
    assert output.total == 4, "The total is wrong."


@dataclass
class World:
    """What lies outside the library. `calls` holds every model and tool call that has finished, in any process."""

    folder: object
    stop: str
    calls: list
    stock_saver: bool = False
    awaited: bool = False

    def reach(self, point):
        """Where the script that makes the fixtures kills its process."""

    def note(self, call):
        self.calls.append(call)

    def saver(self):
        return SqliteSaver(sqlite3.connect(self.folder / "threads.db", check_same_thread=False))

    def tools(self):
        def reserve() -> str:
            """Reserve the goods."""
            self.note("reserve")
            return "shelf 3"

        def charge() -> str:
            """Charge the card."""
            self.note("charge")
            self.reach("in-charge")
            return "receipt 7"

        def ship() -> str:
            """Ship the goods."""
            self.reach("in-ship")
            address = interrupt("Where to?") if self.stop == "interrupt" else ADDRESS
            self.note("ship")
            return f"sent to {address}"

        return [reserve, once(charge), ship]

    def model(self, plans, hinted):
        """Goes on where the last process left off. Its second answer is right if it is shown all that was done."""

        def reply(messages):
            shown, planned = "\n".join(message.text for message in messages), self.calls.count("plan")
            if PLANNER in shown or planned < len(plans):
                self.note("plan")
                return plans[planned] if planned < len(plans) else {"steps": []}
            self.reach("in-answer")
            self.note("answer")
            wanted = ["shelf 3", ADDRESS, *["receipt 7"] * (self.stop != "in-charge"), *[HINT] * hinted]
            return {"total": 4 if self.calls.count("answer") > 1 and all(text in shown for text in wanted) else 5}

        return ScriptedModel([reply] * 10)


class Way:
    """`start` runs until the first pause. `finish` gives the result, and the questions that it had to answer."""

    asks = True
    whole = ("plan", *TOOLS, "answer", "plan", "answer")  # A hint is shown to the planner first.

    def __init__(self, world):
        self.world, self.config = world, dict(THREAD)
        self.options = {"output": Sum, "checks": [is_four], "ledger": Ledger(world.folder / "runs.db")}
        self.options |= {"limits": Limits(attempts=1), "on_give_up": "ask"} if self.asks else {}

    def agent(self, **more):
        steps = [{"id": f"s{n}", "tool": tool, "depends_on": [f"s{n - 1}"] * (n > 0)} for n, tool in enumerate(TOOLS)]
        plans = [{"steps": [], "missing": ["the order number"]}] * (self.world.stop == "missing") + [{"steps": steps}]
        model = self.world.model(plans, hinted=self.asks)
        return Agent(model, tools=self.world.tools(), plan=True, prompts={"planner": PLANNER}, **self.options, **more)

    def agent_with_checkpointer(self):
        return self.agent(
            checkpointer=self.world.saver() if self.world.stock_saver else self.world.folder / "threads.db"
        )


def reply_to(question):
    """What the question is about, and the reply as keywords of `resume`."""
    if question == "Where to?":
        return "address", {"answer": ADDRESS}
    if "the order number" in question:
        return "order", {"hint": "It is A-1042."}
    return ("happened", {"happened": True}) if "unknown whether" in question else ("hint", {"hint": HINT})


class Run(Way):
    def __init__(self, world):
        super().__init__(world)
        self.own = self.agent_with_checkpointer()

    def start(self):
        self.own.run(TASK, thread_id="t", scope=SCOPE, config={"callbacks": self.config.get("callbacks")})

    def resume(self, **reply):
        options = {"scope": SCOPE, "config": {"callbacks": self.config.get("callbacks")}, **reply}
        return asyncio.run(self.own.aresume("t", **options)) if self.world.awaited else self.own.resume("t", **options)

    def finish(self):
        result, asked = self.resume(), []
        while result.question and len(asked) < 4:
            about, reply = reply_to(result.question)
            asked.append(about)
            result = self.resume(**reply)
        return result, asked


class Retry(Run):
    asks = False
    whole = ("plan", *TOOLS, "answer", "answer")


class InAGraph(Way):
    given = {"messages": [("user", TASK)]}  # noqa: RUF012

    def __init__(self, world):
        super().__init__(world)
        self.graph = self.build()

    def invoke(self, given):
        return self.graph.invoke(given, self.config, durability="sync")

    def start(self):
        self.invoke(self.given)

    def finish(self):
        paused, asked = self.world.stop in PAUSES, []
        state = {"__interrupt__": self.graph.get_state(THREAD).interrupts} if paused else self.invoke(None)
        while (pauses := state.get("__interrupt__")) and len(asked) < 4:
            value = pauses[0].value
            about, reply = reply_to(value if isinstance(value, str) else value["question"])
            asked.append(about)
            state = self.invoke(Command(resume=ADDRESS if about == "address" else reply))
        return self.result(state), asked

    def result(self, state):
        question, answer = state["messages"]
        assert question.text == TASK
        return outcome(answer)


class Graph(InAGraph):
    def build(self):
        return self.agent_with_checkpointer().graph


class Parent(InAGraph):
    def build(self):
        builder = StateGraph(MessagesState).add_node("inner", self.node()).add_edge(START, "inner")
        return builder.compile(checkpointer=self.world.saver())

    def node(self):
        return self.agent().graph


class Node(Parent):
    """`agent.run` in a node of the user's."""

    def node(self):
        agent = self.agent()

        def inner(state):
            self.returned = agent.run(state["messages"][-1].text)
            return {"messages": [AIMessage(self.returned.text)]}

        return inner

    def result(self, state):
        return self.returned


class Middleware(InAGraph):
    whole = ("plan", "reserve", "plan", "charge", "plan", "ship", "answer", "answer")

    def build(self):
        calls = [AIMessage("", tool_calls=[{"name": tool, "args": {}, "id": f"call-{tool}"}]) for tool in TOOLS]
        model, middleware = self.world.model(calls, hinted=True), [ReflectionMiddleware(**self.options)]
        return create_agent(model, self.world.tools(), middleware=middleware, checkpointer=self.world.saver())

    def result(self, state):
        assert [message.type for message in state["messages"]] == ["human", *["ai", "tool"] * 3, "ai"]
        return outcome(state["messages"][-1])


class Parts(InAGraph):
    asks = False
    whole = ("plan", *TOOLS, "answer", "answer")
    given = {"task": TASK}  # noqa: RUF012

    def build(self):
        agent = self.agent()
        self.record = RecordNode(agent)
        nodes = [("planner", PlannerNode(agent)), ("executor", ExecutorNode(agent)), ("reflect", ReflectionNode(agent))]
        builder = StateGraph(WorkflowState).add_sequence(nodes).add_node("recorder", self.record)
        builder.add_edge(START, "planner").add_conditional_edges(
            "reflect", route, {"retry": "executor", "done": "recorder"}
        )
        return builder.compile(checkpointer=self.world.saver())

    def result(self, state):
        return self.record.result(state)


WAYS = {way.__name__.lower(): way for way in (Run, Retry, Graph, Parent, Node, Middleware, Parts)}
