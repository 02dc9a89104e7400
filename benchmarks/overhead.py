"""What Reflectory costs beyond the model. It needs no model: a stand-in gives the right answer at once.

    python benchmarks/overhead.py [cpu peers concurrent ledger memory] [--keep FOLDER]

The base is a bare LangGraph of nine nodes over a TypedDict. It makes the same model call and runs the
same check, and its other nodes only note their name. The sides of a ratio take turns, and the ratio shown is the
median of the rounds' own. `peers` needs: pip install --group benchmarks.
"""

import argparse
import asyncio
import gc
import itertools
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph
from ledger_scale import Language, filled

from reflectory import Agent, checks

STAGES = ("recall", "plan", "execute", "evaluate", "analyze", "improve", "decide", "summarize", "record")
ANSWER = "The refund was issued on 3 November and reaches the account within five working days."
USAGE = {"input_tokens": 12, "output_tokens": 18, "total_tokens": 30}
JUDGEMENT = '{"grades": [{"criterion": "names the refund", "reason": "It does.", "score": 1}], "confidence": 1}'
_ORDERS = itertools.count()


class Instant(BaseChatModel):
    """Always gives the right answer, after `seconds`."""

    seconds: float = 0.0
    reply: dict[str, Any] = {"content": ANSWER}  # noqa: RUF012

    @property
    def _llm_type(self) -> str:
        return "instant"

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**self.reply, usage_metadata=USAGE))])

    async def _agenerate(self, *args: Any, **options: Any) -> ChatResult:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return self._generate()

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self


class Plain(BaseChatModel):
    """The least that a chat model can be. It reports no usage, so its tokens have to be estimated."""

    @property
    def _llm_type(self) -> str:
        return "plain"

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])


def task() -> str:
    return f"Where is the refund for order {next(_ORDERS)}?"


def names_the_refund(output: str) -> bool:
    return "refund" in output


class Bare(TypedDict, total=False):
    task: str
    stage: str
    output: str
    ok: bool


def bare_graph(model: Instant, *, asynchronous: bool = False) -> Any:
    """Its async form has only async nodes, as LangGraph would send a sync one to a thread."""

    def node(name: str) -> Callable[[Bare], Any]:
        def run(state: Bare) -> Bare:
            if name == "execute":
                return {"stage": name, "output": model.invoke([HumanMessage(state["task"])]).text}
            return {"stage": name, "ok": names_the_refund(state["output"])} if name == "evaluate" else {"stage": name}

        async def arun(state: Bare) -> Bare:
            if name == "execute":
                return {"stage": name, "output": (await model.ainvoke([HumanMessage(state["task"])])).text}
            return run(state)

        return arun if asynchronous else run

    builder = StateGraph(Bare).add_sequence([(name, node(name)) for name in STAGES])
    return builder.add_edge(START, STAGES[0]).compile()


def passing_graph(model: BaseChatModel) -> Any:
    """Eight nodes that do nothing, and one that calls the model."""

    def call(state: Bare) -> Bare:
        return {"output": model.invoke([HumanMessage(state["task"])]).text}

    nodes = [(name, call if name == "execute" else lambda state: {}) for name in STAGES]
    return StateGraph(Bare).add_sequence(nodes).add_edge(START, STAGES[0]).compile()


def require(ok: object) -> None:
    if not ok:
        raise SystemExit("A measured run did not succeed, so its time means nothing.")


def rounds_of(
    sides: Sequence[Callable[[], object]], *, rounds: int, calls: int, clock: Callable[[], float] = time.process_time
) -> list[list[float]]:
    """For each side, the milliseconds that a call took in each round. A first round warms up and is dropped."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds + 1):
        for taken, side in zip(times, sides, strict=True):
            start = clock()
            for _ in range(calls):
                require(side())
            taken.append(1000 * (clock() - start) / calls)
    return [taken[1:] for taken in times]


def row(what: str, base: Sequence[float], measured: Sequence[float], unit: str) -> None:
    ratio = statistics.median(one / other for one, other in zip(measured, base, strict=True))
    figures = " | ".join(
        f"{middle:,.{2 if middle < 100 else 0}f} {unit}" for middle in map(statistics.median, (base, measured))
    )
    print(f"| {what} | {figures} | {ratio:.2f} |", flush=True)


def cpu(home: Path) -> None:
    model = Instant()
    bare, agent = bare_graph(model), Agent(model, checks=[names_the_refund])
    sides = [lambda: bare.invoke({"task": task()})["ok"], lambda: agent.run(task()).verified]
    row("CPU of a checked `run`, against the bare graph", *rounds_of(sides, rounds=30, calls=20), "ms")
    traced: Any = {"callbacks": [BaseCallbackHandler()]}
    sides = [lambda: bare.invoke({"task": task()}, traced)["ok"], lambda: agent.run(task(), config=traced).verified]
    row("The same, with a callback handler on both", *rounds_of(sides, rounds=30, calls=20), "ms")
    abare = bare_graph(model, asynchronous=True)
    with asyncio.Runner() as loop:
        sides = [lambda: loop.run(abare.ainvoke({"task": task()}))["ok"], lambda: loop.run(agent.arun(task())).verified]
        row("CPU of a checked `arun`, against the bare graph", *rounds_of(sides, rounds=30, calls=20), "ms")
    passing, plain = passing_graph(Plain()), Agent(Plain(), checks=[names_the_refund])
    sides = [lambda: passing.invoke({"task": task()})["output"], lambda: plain.run(task()).verified]
    what = "CPU of a checked `run` on a model that reports no usage, against eight pass-through nodes and its call"
    row(what, *rounds_of(sides, rounds=100, calls=10), "ms")


def peers(home: Path) -> None:
    if missing := [name for name in ("langchain", "dspy", "deepagents") if not find_spec(name)]:
        print(f"Peers are left out for want of {missing[0]}. Run: pip install --group benchmarks", file=sys.stderr)
        return
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or DSPy downloads a price list.
    import dspy
    from deepagents.middleware.rubric import RubricMiddleware
    from langchain.agents import create_agent

    model, criterion = Instant(), "names the refund"
    verdict = {"result": "satisfied", "explanation": "It does.", "criteria": [{"name": criterion, "passed": True}]}
    grader = Instant(reply={"content": "", "tool_calls": [{"name": "GraderResponse", "args": verdict, "id": "1"}]})
    grades: list[Any] = []
    plain = create_agent(model)
    graded = create_agent(model, middleware=[RubricMiddleware(model=grader, on_evaluation=grades.append)])
    dspy.configure(lm=dspy.utils.DummyLM({"refund": {"answer": ANSWER}}), disable_history=True)
    best = dspy.BestOfN(dspy.Predict("task -> answer"), 3, lambda _, said: float(names_the_refund(said.answer)), 1)
    judge = Instant(reply={"content": JUDGEMENT})
    bare, judged = bare_graph(model), Agent(model, criteria=[criterion], judge=judge)

    def with_rubric() -> bool:
        graded.invoke({"messages": [("user", task())], "rubric": criterion})
        return grades.pop()["result"] == "satisfied"

    sides = {
        "LangChain's `create_agent`, which checks nothing": lambda: plain.invoke({"messages": [("user", task())]}),
        "DSPy's `BestOfN` with the same check, on its `DummyLM`": lambda: best(task=task()).answer == ANSWER,
        "deepagents' rubric on `create_agent`, with one grader call": with_rubric,
        "a `run` with one judge call": lambda: judged.run(task()).stop_reason == "accepted",
    }
    base, *others = rounds_of([lambda: bare.invoke({"task": task()})["ok"], *sides.values()], rounds=20, calls=25)
    for what, times in zip(sides, others, strict=True):
        row(f"CPU of {what}", base, times, "ms")


def concurrent(home: Path) -> None:
    model = Instant(seconds=0.2)
    bare, agent = bare_graph(model, asynchronous=True), Agent(model, checks=[names_the_refund])

    async def bares() -> bool:
        return all(state["ok"] for state in await asyncio.gather(*(bare.ainvoke({"task": task()}) for _ in range(500))))

    async def agents() -> bool:
        return all(result.verified for result in await asyncio.gather(*(agent.arun(task()) for _ in range(500))))

    with asyncio.Runner() as loop:
        sides = [lambda: loop.run(bares()), lambda: loop.run(agents())]
        times = rounds_of(sides, rounds=5, calls=1, clock=time.perf_counter)
    row("Wall time of 500 `arun`s at once on a 200 ms model, against the bare graph", *times, "ms")


def ledger(home: Path) -> None:
    """Every entry is an example. Each run recalls one that is near its task, and adds its own."""
    language = Language(20_000)
    tasks = [" ".join(language.draw(15)) for _ in range(100_000)]
    recalls: list[bool] = []

    def side(size: int, scratch: str) -> Callable[[], bool]:
        original = filled(home / f"examples-20000-{size}.db", tasks[:size], proved=True)
        original.close()
        agent = proving_agent(name="support", ledger=shutil.copy(original.location, scratch))

        def run() -> bool:
            result = agent.run(language.reword(tasks[language.chance.randrange(size)]))
            recalls.append(bool(result.recalled))
            return result.verified and result.entry is not None

        return run

    with tempfile.TemporaryDirectory(dir=home) as scratch:
        times = rounds_of([side(10_000, scratch), side(100_000, scratch)], rounds=10, calls=15)
    require(statistics.mean(recalls) > 0.9)
    row("CPU of a run on a SQLite ledger of 100,000 examples, against 10,000", *times, "ms")


def proving_agent(**options: Any) -> Agent:
    return Agent(Instant(), checks=[checks.check(names_the_refund, proves=True)], **options)


def footprints() -> list[tuple[float, float]]:
    """Resident megabytes and thousands of Python's allocations, after 1,000 runs and after 10,000."""
    agent, language, found = proving_agent(), Language(20_000), []
    for runs in (1_000, 9_000):
        for _ in range(runs):
            require(agent.run(" ".join(language.draw(15))).verified)
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        found.append((pages * os.sysconf("SC_PAGE_SIZE") / 2**20, sys.getallocatedblocks() / 1000))
    return found


def memory(home: Path) -> None:
    """In a process of its own, on the default ledger. Every run leaves an example, which is the most it can leave."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (resident, blocks), (later_resident, later_blocks) = pool.submit(footprints).result()
    row("Resident memory after 10,000 runs, against 1,000", [resident], [later_resident], "MB")
    row("Python's live allocations after 10,000 runs, against 1,000", [blocks], [later_blocks], "thousand")


PARTS = {part.__name__: part for part in (cpu, peers, concurrent, ledger, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; or none, for all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="share the filled ledgers with ledger_scale.py")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"Choose from: {', '.join(PARTS)}.")
    for name in [name for name in os.environ if name.startswith(("REFLECTORY_", "LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]  # No stand-in's answer may reach a real ledger or a tracing service.
    print("| What | Base | Measured | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (home := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.parts or PARTS:
            PARTS[name](home)


if __name__ == "__main__":
    main()
