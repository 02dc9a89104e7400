"""OpenTelemetry spans, read from the SDK's in-memory exporter."""

import asyncio
import json
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from reflectory import Agent, Limits, Policy, checks
from reflectory.middleware import ReflectionMiddleware
from reflectory.nodes.runtime import tracing
from reflectory.testing import ScriptedModel

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
TASK = "Where is Ana? Her password=hunter22"
CHECKS = [checks.contains("Oslo")]


@pytest.fixture
def spans(monkeypatch, caplog):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.delenv(CAPTURE, raising=False)
    yield exporter.get_finished_spans
    assert not tracing._OPEN
    assert not [each for each in caplog.get_records("call") if each.name.startswith("opentelemetry")]


def find(name: str) -> str:
    """Find a person."""
    with trace.get_tracer("host").start_as_current_span("query"):
        return "Oslo" if name == "Ana" else 1 / 0


def model(name="Ana"):
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    call = AIMessage("", tool_calls=[{"name": "find", "args": {"name": name}, "id": "c1"}], usage_metadata=usage)
    return ScriptedModel([call, "Bergen", "Oslo"])


def tree(spans, parent=None):
    below = sorted(
        (each for each in spans if (each.parent and each.parent.span_id) == parent), key=lambda s: s.start_time
    )
    return [(each.name.split()[0], tree(spans, each.context.span_id)) for each in below]


def named(spans, name):
    return next(each for each in spans() if each.name.startswith(name))


def agent(**options):
    return Agent(model(), tools=[find], checks=CHECKS, name="desk", **options)


async def streamed():
    return [event async for event in agent().astream(TASK)]


CHAT = {"messages": [("user", TASK)]}
WAYS = {
    "run": lambda: agent().run(TASK),
    "arun": lambda: asyncio.run(agent().arun(TASK)),
    "stream": lambda: list(agent().stream(TASK)),
    "astream": lambda: asyncio.run(streamed()),
    "stored": lambda: agent(checkpointer=":memory:").run(TASK),
    "graph": lambda: agent().graph.invoke(CHAT),
    "middleware": lambda: create_agent(model(), [find], middleware=[ReflectionMiddleware(checks=CHECKS)]).invoke(CHAT),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_run_is_one_tree_under_the_hosts_span_and_holds_no_content(spans, way):
    with trace.get_tracer("host").start_as_current_span("request"):
        WAYS[way]()
    ours = [each for each in spans() if each.name != "query" or way != "middleware"]
    tool = ("execute_tool", [] if way == "middleware" else [("query", [])])
    first, second = [("chat", []), tool, ("chat", []), ("check", [])], [("chat", []), ("check", [])]
    assert tree(ours) == [("request", [("invoke_agent", [("attempt", first), ("attempt", second)])])]
    assert not any(word in each.to_json() for each in spans() for word in ("Ana", "Oslo", "Bergen", "hunter22"))


def test_spans_are_named_by_the_conventions(spans):
    result = agent(checkpointer=":memory:").run(TASK, thread_id="t")
    assert named(spans, "invoke_agent desk").attributes.items() >= {
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.conversation.id", "t"),
        ("reflectory.run_id", result.run_id),
        ("reflectory.status", "success"),
    }
    assert named(spans, "chat ").attributes["gen_ai.usage.input_tokens"] == 11
    assert named(spans, "execute_tool find").attributes["gen_ai.tool.call.id"] == "c1"
    assert named(spans, "check contains").attributes["gen_ai.evaluation.score.label"] == "fail"


def test_content_is_told_on_request_and_redacted(spans, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    agent(policy=Policy(redact=lambda text: text.replace("Ana", "[NAME]"))).run(TASK)
    asked = json.loads(named(spans, "invoke_agent").attributes["gen_ai.input.messages"])
    assert asked == [
        {"role": "user", "parts": [{"type": "text", "content": "Where is [NAME]? Her password=[REDACTED]"}]}
    ]
    assert named(spans, "execute_tool").attributes["gen_ai.tool.call.result"] == "Oslo"
    assert not any(word in each.to_json() for each in spans() for word in ("Ana", "hunter22"))


def test_a_fault_is_told_by_its_type_alone(spans):
    Agent(model("Bo"), tools=[find], checks=CHECKS, limits=Limits(attempts=1)).run(TASK)
    Agent(ScriptedModel([PermissionError("for Ana")]), checks=CHECKS, limits=Limits(attempts=1)).run(TASK)
    failed = [each for each in spans() if not each.status.is_ok and each.name != "query"]
    assert {each.name.split()[0] for each in failed} == {"invoke_agent", "attempt", "execute_tool", "chat"}
    assert all(each.attributes["error.type"] and "Ana" not in each.to_json() for each in failed)


@pytest.mark.parametrize(
    ("options", "reply"),
    [
        ({"approve": ["find"]}, {"approve": True}),
        ({"on_give_up": "ask", "limits": Limits(attempts=1)}, {"hint": "North"}),
    ],
)
def test_a_pause_ends_the_span_and_resuming_begins_another(spans, options, reply):
    paused = agent(checkpointer=":memory:", **options)
    paused.run(TASK, thread_id="t")
    assert [name for name, _ in tree(spans())] == ["invoke_agent"]
    assert paused.resume("t", **reply).ok
    runs = [each for each in spans() if each.parent is None]
    assert [each.status.is_ok for each in runs] == [True, True]
    assert len({each.attributes["reflectory.run_id"] for each in runs}) == 1


def test_runs_side_by_side_keep_their_own_spans_and_a_cancelled_one_ends(spans):
    async def main():
        began = asyncio.Event()

        async def waits(task):
            began.set()
            await asyncio.Event().wait()

        stuck = asyncio.create_task(Agent(executor=waits, checks=CHECKS).arun(TASK))
        await asyncio.gather(began.wait(), agent().arun(TASK), agent().arun(TASK))
        stuck.cancel()
        await asyncio.wait([stuck])

    asyncio.run(main())
    assert sorted(len(attempts) for _, attempts in tree(spans())) == [1, 2, 2]


def test_a_review_leaves_no_span_open(spans):
    Agent(ScriptedModel([]), checks=CHECKS).reflect("Oslo", level="orchestration", task=TASK)
    assert not tracing._OPEN


def test_it_works_without_opentelemetry():
    code = "import sys; sys.modules['opentelemetry'] = None; from reflectory import Agent; "
    code += "print(Agent(executor=str.upper, checks=[str.isupper]).run('a').verified)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True\n"
