"""`Agent`. It wires and delegates."""

import functools
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Generic, Literal, Unpack

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

from reflectory.adapters.as_node import Keys, StateNode
from reflectory.adapters.as_tool import as_tool
from reflectory.adapters.chat import chat_graph
from reflectory.checkpoints.savers import open_saver
from reflectory.display.progress import conclude, shown
from reflectory.evaluation import calibrating, evaluating, review, sheets, teaching
from reflectory.evaluation.report import Report
from reflectory.ledger import Entry, Ledger
from reflectory.ledger.learning.erasure import Erased
from reflectory.ledger.learning.review import Review
from reflectory.ledger.transfer.tables import Source
from reflectory.levels.methods import Reflecting
from reflectory.nodes.options.limits import Limits
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.options.validation import as_label
from reflectory.nodes.plans.plan import Plan
from reflectory.nodes.routines.describing import Routines
from reflectory.nodes.routines.offering import described
from reflectory.nodes.runtime.events import Event
from reflectory.nodes.runtime.jobs import Job, adrive, drive
from reflectory.nodes.runtime.run import Live
from reflectory.options.building import build
from reflectory.options.model import Options
from reflectory.result import Result, Results, T
from reflectory.running import erasing, goals, streaming
from reflectory.running.batching import Batch, Task
from reflectory.running.goals import GoalResult
from reflectory.running.intake import RunOptions, TaskOptions
from reflectory.running.launcher import Launcher
from reflectory.running.replies import Approval
from reflectory.settings import load_settings

Model = str | Runnable[Any, Any]
Location = str | os.PathLike[str]
Function = Callable[..., Any]


class Agent(Reflecting[T], Generic[T]):
    """Does a task, checks the answer, retries the cheapest way that helps, and records the run in a ledger.

        agent = Agent("local", checks=[checks.max_words(30)])
        result = agent.run("Explain DNS.")

    One agent may be shared by threads and coroutines. An argument left out comes from `REFLECTORY_*`, then from the
    settings file, then from the default in brackets.

    Args:
        model: A LangChain chat model, "PROVIDER:NAME" such as "openai:gpt-4.1", "local" or "local:REPO_OR_GGUF".
        tools: Functions or LangChain tools, for the planner. Wrap one with a side effect in `once`, and a look-up in
            `read_only`.
        guards: Checks of each tool call, before it is made. The model hears why one was refused.
        approve: The tools whose calls wait for a person, or a mapping of each to a function that says if a call does.
        checks: Functions of the output that must all pass. See `reflectory.checks`.
        criteria: Sentences that a judge grades once the checks pass.
        output: A pydantic type that the answer is parsed into.
        limits: Attempts, tokens, seconds and dollars (3, 100,000, 600 and no limit).
        prices: Dollars for a million tokens by model, in place of list prices: {"NAME": {"input": 2, "output": 8}}.
        ledger: A `*.db` file, a folder, a postgresql:// URL or a `Ledger` (in memory).
        name: Agents of one name share what they learn ("agent").
        instructions: The system prompt.
        executor: Your own function, Runnable or compiled graph, to do the work in place of the model.
        plan: With "auto" the model calls tools turn by turn. True plans it all first. A `Plan` is followed as it is.
        judge: A model to judge with, "always", or False. Left out, it runs with criteria or without checks.
        critic: A model that reviews rejected answers, "always", or False.
        threshold: The score that is accepted (0.8).
        max_error: The largest share of its answers that may go out wrong. The cheapest source that is sure enough
            answers: the ledger, the model, then the fallbacks. If none is, the result is "unsure" and waits for review.
            The same bound holds, apart, for the calls of tools that are not `read_only`: one in doubt waits for
            approval. A mapping bounds only what it names: fields of the output type, tools, "*" for all the others,
            or "answer" for the output as a whole.
        audit: The least share of `ok` results that waits in `review()` too (0.05 with `max_error`, else none). Under
            `max_error` more are audited while trust is young, and 0 gives up the bound's promise.
        strategy: Pins "repair", "resample", "critique" or "reassign"; "learned" lets the ledger choose.
        fallbacks: Models or executors that take over, in order, before the run gives up.
        style: "concise" or "comprehensive", for answers written from sources.
        learn: Whether to recall from the ledger and add to what it teaches (True).
        reflection: False makes one attempt only. Checks still run.
        policy: Which tools may run, and what feedback may say.
        prompts: Replacements for the templates, by name or as a folder.
        on_give_up: Return the "best" attempt, "raise" `RunFailedError`, or "ask" a person.
        checkpointer: Keeps runs for `resume`: a `*.db` file, a postgresql:// URL or a LangGraph saver.
        base_url, api_key: For the named model's provider. No other provider gets them.
        good_endings: Finish reasons of your provider that mean a complete reply, beside the well-known ones.
        metrics: True, or a Prometheus `CollectorRegistry`, to count runs, attempts and tokens.
        seed: Makes the agent's own random choices repeatable.
        settings: A TOML or YAML file.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        tools: Sequence[Function | BaseTool] | None = None,
        guards: Sequence[Function] | None = None,
        approve: Sequence[str | Function | BaseTool] | Mapping[str, Function | bool] | None = None,
        checks: Sequence[Function] | None = None,
        criteria: Sequence[str] | None = None,
        output: type[T] | None = None,
        limits: Limits | None = None,
        ledger: Location | Ledger | None = None,
        name: str | None = None,
        instructions: str | None = None,
        executor: Function | Runnable[Any, Any] | None = None,
        plan: Plan | bool | Literal["auto"] | None = None,
        judge: Model | bool | None = None,
        critic: Model | bool | None = None,
        threshold: float | None = None,
        max_error: float | Mapping[str, float] | None = None,
        audit: float | None = None,
        strategy: str | None = None,
        fallbacks: Sequence[Model | Function] | None = None,
        style: Literal["concise", "comprehensive"] | None = None,
        learn: bool | None = None,
        reflection: bool | None = None,
        policy: Policy | None = None,
        prompts: Mapping[str, str] | Location | None = None,
        on_give_up: Literal["best", "raise", "ask"] | None = None,
        checkpointer: "Location | BaseCheckpointSaver[Any] | None" = None,
        base_url: str | None = None,
        api_key: str | None = None,
        good_endings: Sequence[str] | None = None,
        metrics: Any = None,
        seed: int | None = None,
        prices: Mapping[str, Mapping[str, float] | Sequence[float]] | None = None,
        settings: Location | None = None,
    ) -> None:
        given = {key: value for key, value in locals().items() if key != "self"}
        options = Options.of(given, vars(load_settings(settings)))
        self._setup = build(options)
        saver = open_saver(options.checkpointer, self._setup.limits.seconds)
        self._launcher = Launcher(self._setup, saver, lambda: self.graph)

    @property
    def name(self) -> str:
        return self._setup.name

    @property
    def ledger(self) -> Ledger:
        """Where this agent's runs are recorded."""
        return self._setup.ledger

    @functools.cached_property
    def graph(self) -> "CompiledStateGraph[Any, Any, Any, Any]":
        """A compiled graph, and a node for any parent whose `messages` has a reducer.

        It adds one AIMessage, and `outcome(message)` gives that run's result.
        """
        return chat_graph(self._setup, self._launcher.saver)

    def run(self, task: str, **options: Unpack[RunOptions]) -> Result[T]:
        """Do a task. A failure comes back as a result that is not `ok`; only misuse raises.

        Args:
            context: Texts, Documents or images to work from.
            history: The conversation so far, such as an earlier result's `messages`.
            runtime_context: What tools get as `runtime.context`. No model sees it, and it is not stored.
            scope: A tenant or user. Nothing is recalled across scopes. Inside another run, it defaults to that run's.
            source_id: The S- or T-entry that this run works on. A success completes it.
            thread_id: The name to `resume` this run by, given a checkpointer.
            run_id: Your own key for the run. A run with the same one replaces this one's R-entry. With a
                checkpointer, it is refused until this one has ended.
            checks, criteria: Added to the agent's.
            threshold, limits: In place of the agent's.
            on_event: Called with each event, from the thread that does the work.
            progress: Whether to show the run as it goes. By default only a notebook does.
            config: LangChain callbacks, tags and metadata for the inner calls.
        """
        return drive(self._start(task, options))

    async def arun(self, task: str, **options: Unpack[RunOptions]) -> Result[T]:
        """`run`, without blocking the event loop."""
        return await adrive(self._start(task, options))

    def stream(self, task: str, *, accepted_only: bool = False, **options: Unpack[RunOptions]) -> Iterator[Event]:
        """`run`, as the events of `reflectory.events`. The last is `Done`, with the result.

        With `accepted_only`, no draft is shown: there are only stages, the accepted text if any, and `Done`.
        """
        return streaming.stream(*self._admitted(task, options, awaited=False), accepted_only=accepted_only)

    def astream(self, task: str, *, accepted_only: bool = False, **options: Unpack[RunOptions]) -> AsyncIterator[Event]:
        """`stream`, for `async for`."""
        return streaming.astream(*self._admitted(task, options, awaited=True), accepted_only=accepted_only)

    def batch(
        self,
        tasks: Iterable[Task],
        *,
        concurrency: int = 4,
        progress: bool | None = None,
        job: str | None = None,
        retry_failed: bool = False,
        dollars: float | None = None,
        task: str = "task",
        **options: Unpack[TaskOptions],
    ) -> Results[T]:
        """Run many tasks and return their results in order. A task that cannot run gets a failed result.

        A task is text, or a mapping of "task" and options of its own. A pandas Series or DataFrame works too, and
        `to_dataframe()` keeps its index. An error that would fail every task stops the batch early.

        Args:
            progress: Whether to show a progress bar. By default a terminal or a notebook does.
            job: A name under which the ledger keeps the batch. Give it again, from any process, to go on without
                paying twice. A task is known by its text, sources, checks, scope, `runtime_context` and config, and
                not by its place. Tasks that differ only in a connection or client each need their own "run_id".
            retry_failed: Whether a job runs again all that failed, and not only what an outage or the cap cut off.
            dollars: The most to spend on the batch, or on a job over all its calls.
            task: A DataFrame's column of tasks.
        """
        own: dict[str, Any] = {"job": job, "retry_failed": retry_failed, "dollars": dollars, "task": task}
        batch = Batch(tasks, options, concurrency=concurrency, progress=progress, **own)
        return batch.run(self._launcher)

    async def abatch(
        self,
        tasks: Iterable[Task],
        *,
        concurrency: int = 4,
        progress: bool | None = None,
        job: str | None = None,
        retry_failed: bool = False,
        dollars: float | None = None,
        task: str = "task",
        **options: Unpack[TaskOptions],
    ) -> Results[T]:
        """`batch`, without blocking the event loop."""
        own: dict[str, Any] = {"job": job, "retry_failed": retry_failed, "dollars": dollars, "task": task}
        batch = Batch(tasks, options, concurrency=concurrency, progress=progress, **own)
        return await adrive(batch.work(self._launcher))

    def evaluate(self, cases: Source, **options: Unpack[evaluating.EvaluationOptions]) -> Report:
        """Measure how often the agent is right. It recalls, but learns and records nothing. Its tools really run.

        Cases are mappings with `task`, `expected` and perhaps `context`; a DataFrame; or a CSV, JSONL or .xlsx file.
        It takes the options of a run, `concurrency` and `dollars` as in `batch`, and these:

        Args:
            score: A function of the output and the expected answer, in place of equality. It returns what a check
                does, and may take the run's `result` by name.
            task, expected: Other names for those columns.
            name: What to call the report (the agent's name).
        """
        return drive(evaluating.evaluate(self._launcher, cases, **options))

    async def aevaluate(self, cases: Source, **options: Unpack[evaluating.EvaluationOptions]) -> Report:
        """`evaluate`, without blocking the event loop."""
        return await adrive(evaluating.evaluate(self._launcher, cases, **options))

    def calibrate(self, cases: Source | None = None, **options: Unpack[calibrating.CalibrationOptions]) -> Report:
        """Earn trust under `max_error` from cases with known answers, and learn them as examples. No tool acts.

        Give a random sample of real work, in any form that `evaluate` takes. Each case is run before it is learned.
        With no cases, it takes a fair sample of the ledger's own judged runs, which suits a change of model or prompt.
        A case counts once for each version of the agent, so after an interruption, call it again.

        Only `read_only` tools are called. A run stops at its first other calls, which the case's `calls` then judge.

        Args:
            scope: The tenant or user whose account it is.
            restart: Whether to close the account first, and open an empty one. The promise then counts from here.
            score, task, expected, name, concurrency, progress: As in `evaluate`.
        """
        return drive(calibrating.calibrate(self._launcher, cases, **options))

    async def acalibrate(
        self, cases: Source | None = None, **options: Unpack[calibrating.CalibrationOptions]
    ) -> Report:
        """`calibrate`, without blocking the event loop."""
        return await adrive(calibrating.calibrate(self._launcher, cases, **options))

    def resume(
        self,
        thread_id: str,
        *,
        approve: Approval | None = None,
        hint: str | None = None,
        answer: Any = None,
        accept: bool = False,
        happened: bool | None = None,
        by: str | None = None,
        stamp: str | None = None,
        runtime_context: Any = None,
        scope: str | None = None,
        checks: Sequence[Function] | None = None,
        on_event: Callable[[Event], None] | None = None,
        config: RunnableConfig | None = None,
    ) -> Result[T]:
        """Go on with a paused run or, with no reply, with one that a crash cut short.

        A pause takes one reply. One that comes too late raises `AlreadyDecidedError`, which says who decided and how.
        Checks that were given to `run` must be given again, and in another process so must `runtime_context`.

        Args:
            approve: The calls to allow, such as `result.waiting`, or a mapping of a call's id to True, False or new
                arguments. A bare True or False decides on all, but only at the first pause that the thread has had.
            hint: Beside `approve`, it says why. Alone, it grants one more attempt with fresh limits.
            answer: Your own, which is checked like any other.
            accept: Takes the best attempt as it is, unverified.
            happened: Whether a call of unknown outcome took effect.
            by: Who decides. The run's entry keeps it with the decision.
            stamp: The `stamp` of the entry that the person saw. The reply then counts only for that pause.
        """
        reply = {"approve": approve, "hint": hint, "answer": answer, "accept": accept, "happened": happened}
        reply |= {"by": by, "stamp": stamp}
        options = {"scope": scope, "checks": checks, "on_event": on_event, "config": config}
        options |= {"runtime_context": runtime_context}
        return drive(self._launcher.resume(thread_id, reply, options))

    async def aresume(
        self,
        thread_id: str,
        *,
        approve: Approval | None = None,
        hint: str | None = None,
        answer: Any = None,
        accept: bool = False,
        happened: bool | None = None,
        by: str | None = None,
        stamp: str | None = None,
        runtime_context: Any = None,
        scope: str | None = None,
        checks: Sequence[Function] | None = None,
        on_event: Callable[[Event], None] | None = None,
        config: RunnableConfig | None = None,
    ) -> Result[T]:
        """`resume`, without blocking the event loop."""
        reply = {"approve": approve, "hint": hint, "answer": answer, "accept": accept, "happened": happened}
        reply |= {"by": by, "stamp": stamp}
        options = {"scope": scope, "checks": checks, "on_event": on_event, "config": config}
        options |= {"runtime_context": runtime_context}
        return await adrive(self._launcher.resume(thread_id, reply, options))

    def work_on(self, goal_id: str, *, max_tasks: int = 5, **options: Unpack[RunOptions]) -> GoalResult[T]:
        """Do a goal's tasks in order, one run each, until one does not succeed. Call it again to go on from there.

        A goal without tasks is first broken into at most `max_tasks`. Each run sees the earlier tasks' results.
        """
        return drive(goals.work_on(self._launcher, goal_id, max_tasks, options))

    async def awork_on(self, goal_id: str, *, max_tasks: int = 5, **options: Unpack[RunOptions]) -> GoalResult[T]:
        """`work_on`, without blocking the event loop."""
        return await adrive(goals.work_on(self._launcher, goal_id, max_tasks, options))

    def teach(
        self,
        examples: Source,
        scope: str | None = None,
        *,
        shared: bool = False,
        task: str = "task",
        expected: str = "expected",
    ) -> int:
        """Add examples to the ledger, all or none, and return how many were new or changed. No model is called.

        They come as for `evaluate`, with `task`, `expected` and perhaps `context`. One with
        `calls` teaches a procedure, and needs no `expected`. `task=` and `expected=` name other columns.
        `shared=True` teaches every scope. Examples earn no trust under `max_error`; `calibrate` does.
        """
        return drive(teaching.teach(self._setup, examples, scope=scope, shared=shared, task=task, expected=expected))

    def routines(self, scope: str | None = None) -> Routines:
        """What the agent has made of its taught and confirmed runs with tools, in words. No model is called.

        Each routine does one kind of task: the model fills in the task's values, and code makes the calls.
        """
        return described(self._setup, as_label("scope=", scope)) if self._setup.learn else Routines()

    def feedback(
        self,
        entry_id: str,
        *,
        correct: bool | None = None,
        answer: Any = None,
        fields: Mapping[str, Any] | None = None,
        note: str | None = None,
        happened: bool | None = None,
        by: str | None = None,
        stamp: str | None = None,
        scope: str | None = None,
    ) -> Entry:
        """Confirm or correct a run. A confirmed or corrected `answer` becomes an example, and a `note` a lesson.

        It replaces an earlier verdict, which stays in the entry's `decisions`. A paused run is settled by `resume`.
        An answer outside the output type or the labels of `one_of` is refused. One that fails another check warns.

        Args:
            fields: Verdicts on some fields of a record, such as {"total": 9.5, "date": True}. True says that it is
                right, False that it is wrong, and anything else is the right value. They add to the earlier ones. The
                other fields stay unconfirmed, unless `correct=True` says that they are right.
            happened: Whether a call of unknown outcome took effect, for a run with no checkpointer to pause in.
            by: Who decides.
            stamp: The `stamp` of the entry that the person saw. If it has had a verdict since, this one is refused.
        """
        said = {"correct": correct, "answer": answer, "note": note, "happened": happened, "by": by, "stamp": stamp}
        return review.feedback(self._setup, entry_id, fields=fields, scope=scope, **said)

    def review(
        self,
        scope: str | None = None,
        *,
        everything: bool = False,
        limit: int | None = None,
        after: str | None = None,
        sheet: Source | None = None,
        by: str | None = None,
    ) -> Review:
        """The runs that wait for a person, oldest first: unsure, audited, paused and failed ones.

        `feedback` settles one, and `resume` a paused one. `everything` adds the successes that nobody has judged.

        Args:
            limit, after: For a page: how many, and the last id of the page before.
            sheet: One that was made by `export` on the result, and filled in. Its decisions are taken first.
            by: Who filled in the sheet, for the rows that do not say.
        """
        if sheet is not None:
            sheets.take_sheet(self._launcher, sheet, scope=scope, by=by)
        page = self.ledger.review(name=self.name, scope=scope, everything=everything, limit=limit, after=after)
        return Review(entry if "pause" in entry else drive(self._launcher.completed(entry)) for entry in page)

    def forget(self, entry_id: str, *, scope: str | None = None) -> Entry:
        """Erase a run from the ledger and from its thread, and suspend the unconfirmed runs that drew on it.

        A paused run can then no longer be resumed.
        """
        entry = erasing.forget(self.ledger, self._launcher.saver, entry_id, scope)
        self._launcher.forget_contexts(scope, entry.run_id or "")
        return entry

    def forget_scope(self, scope: str) -> Erased:
        """Erase a tenant for good: its entries in the ledger, of any agent, and its threads in the checkpointer.

        It returns what was removed. Runs that are under way leave nothing behind. If it is interrupted, call it again.
        """
        self._launcher.forget_contexts(scope)
        return erasing.forget_scope(self.ledger, self._launcher.saver, scope)

    def prune(self, older_than: timedelta | datetime | date | str) -> Erased:
        """Erase the runs and threads that ended before an age such as "90d", or a date, in every scope.

        Taught examples, runs with a person's feedback and paused runs stay.
        """
        return erasing.prune(self.ledger, self._launcher.saver, older_than)

    def as_node(
        self,
        *,
        task: str = "task",
        context: str | None = None,
        history: str | None = None,
        output: str | None = None,
        result: str | None = None,
    ) -> Runnable[Any, Any]:
        """A node for a graph with a state of its own: a `TypedDict`, a dataclass or a pydantic model.

        Each argument names a key of that state. Checks and guards that take `state` get it, and so do tools that ask
        for it. A tool's `Command(update=...)` reaches it when the node ends, whether or not the run is `ok`.

        Args:
            task: It has the task as text, or a list of messages whose last from the user is the task.
            context, history: They have the sources, and the turns before the task.
            output: It gets the answer, but only from a run that is `ok`. A list of messages gets it as one.
            result: It gets the `Result` of every run.
        """
        return StateNode(self._setup, self.graph, Keys(task, context, history, output, result))

    def as_tool(self, name: str | None = None, description: str | None = None) -> BaseTool:
        """This agent as a LangChain tool. A run that is not `ok` reaches the caller as a tool error."""
        return as_tool(self._launcher, name, description)

    def _start(self, task: str, options: RunOptions) -> Job[Result[Any]]:
        state, live = self._launcher.prepare(task, options)
        with shown(live, options.get("progress")) as live:
            result = yield from self._launcher.start(state, live, options.get("config"))
        conclude(result, options.get("progress"))
        return result

    def _admitted(self, task: str, options: RunOptions, *, awaited: bool) -> tuple[streaming.Start, Live]:
        state, live = self._launcher.prepare(task, options)
        self._launcher.refuse_now(state, awaited=awaited)
        return functools.partial(self._launcher.start, state, given=options.get("config")), live

    def _repr_html_(self) -> str:
        from reflectory.display.pages import agent_html

        return agent_html(self._setup, self.graph.get_graph())

    def __repr__(self) -> str:
        checks = [check.name for check in self._setup.checks]
        return f"Agent(name={self.name!r}, tools={list(self._setup.tools)}, checks={checks}, ledger={self.ledger!r})"
