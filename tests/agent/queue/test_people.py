"""People decide, repeat themselves and erase, while runs pause, crash and resume. Hypothesis chooses the order.

To search for longer, with another seed:

    REFLECTORY_TEST_EXAMPLES=500 pytest tests/agent/queue/test_people.py --hypothesis-seed=7

Every rule draws the same things whatever the state, since the calls of one turn run side by side and may reach a crash
in either order.
"""

import asyncio
import contextlib
import csv
import itertools
import os
import random
import re
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from watched_stores import watch_writes

from reflectory import Agent, AlreadyDecidedError, Ledger, Limits, ReflectoryError, UsageError, once
from reflectory.checkpoints.savers import open_saver, serializer
from reflectory.ledger.errors import NotFoundError
from reflectory.testing import ScriptedModel

SCOPES = ("north", "south")
THREADS = [("north", "t-1"), ("north", "t-2"), ("south", "t-3"), ("south", "t-1")]
HINT = "Be polite."
SHAPES = [  # The tools that the model asks for, turn by turn.
    [["refund"]],
    [["refund"], ["credit"]],
    [["credit", "refund"]],
    [["refund", "refund"], ["refund"]],
    [],
]


def any_of(*choices):
    """Each as likely as the next. In a few examples, `sampled_from` gives mostly the first."""
    return st.integers(0, 2**32).map(lambda seed: random.Random(seed).choice(choices))


places = any_of(0, 0, 0, 1, 1, 2, 3, 5)  # Counted from the newest.
ways = any_of("all", "all", "first", "last", "decline", "edit", "mixed")
mishaps = any_of(
    *[None] * 90,
    *[("crash", point) for point in range(1, 71)],  # Before and after each write, in turn.
    *[("crash", "before the effect"), ("crash", "after the effect")] * 25,
    *itertools.product(["forget", "erase"], ["before the effect", "after the effect"] * 6),
)


class Crash(BaseException):
    """The process dies: nothing more is written or done until the call has ended."""


@dataclass
class Task:
    """What the test knows of one run. `sure` and `unsure` hold the people whose decision was taken, or crashed."""

    name: str
    scope: str
    thread: str
    turns: list
    needs_a_hint: bool
    erased: bool = False
    pruned: bool = False
    muddled: bool = False
    crashed: bool = False
    sure: list = field(default_factory=list)
    unsure: list = field(default_factory=list)
    verdicts: list = field(default_factory=list)
    allowed: dict = field(default_factory=dict)
    made: Counter = field(default_factory=Counter)


@dataclass
class View:
    """An entry as somebody saw it, when its run had this many verdicts."""

    task: Task
    entry: object
    verdicts: int


def newest(items, place):
    return items[-1 - place % len(items)] if items else None


def names_in(value):
    return set(re.findall(r"task\d+x", repr(value)))


def key_of(tool, args):
    return tool, args["order"], args["cents"]


class People(RuleBasedStateMachine):
    def __init__(self, on_disk):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.on_disk = Path(self.scratch.name), on_disk
        self.ledger = Ledger(self.folder / "runs.db" if on_disk else None)
        self.saver = open_saver(self.folder / "threads.db") if on_disk else InMemorySaver(serde=serializer())
        watch_writes(self.saver, self.ledger, lambda point: self.reach(next(self.writes)))
        self.tasks, self.views, self.sheets, self.sent, self.leaks = {}, [], [], [], []
        self.people, self.writes = (f"person-{n}" for n in itertools.count(1)), itertools.count(1)
        self.mishap, self.dead, self.awaited, self.lock = None, False, False, threading.RLock()
        self.agent = self.build()

    # The agent, and what befalls it.

    def build(self):
        def act(tool, order, cents):
            task = self.task_in(order)
            with self.lock:
                self.reach("before the effect", task)
                task.made[tool, order, cents] += 1
                self.reach("after the effect", task)
            return f"{order} is paid."

        def refund(order: str, cents: int = 100) -> str:
            """Refund an order."""
            return act("refund", order, cents)

        def credit(order: str, cents: int = 100) -> str:
            """Credit an order."""
            return act("credit", order, cents)

        def is_polite(output):
            return "please" in output

        return Agent(
            ScriptedModel([self.model] * 1000),
            tools=[refund, once(credit, key="order")],
            approve=["refund", "credit"],
            checks=[is_polite],
            limits=Limits(attempts=1),
            on_give_up="ask",
            ledger=self.ledger,
            checkpointer=self.saver,
        )

    def model(self, messages):
        text = "\n".join(message.text for message in messages)
        task = self.tasks[re.findall(r"Settle (task\d+x) now", text)[-1]]
        self.leaks += [name for name in names_in(text) if self.tasks[name].scope != task.scope]
        asked = {call["id"] for message in messages for call in getattr(message, "tool_calls", ())}
        for number, tools in enumerate(task.turns):
            orders = {f"{task.name}-{number}-{place}": tool for place, tool in enumerate(tools)}
            if not asked & orders.keys():
                calls = [{"id": order, "name": tool, "args": {"order": order}} for order, tool in orders.items()]
                return AIMessage("", tool_calls=calls)
        return f"{task.name} is done" + (", please." if HINT in text or not task.needs_a_hint else ".")

    def task_in(self, value):
        (name,) = names_in(value)
        return self.tasks[name]

    def reach(self, point, task=None):
        if self.mishap and self.mishap[1] == point:
            (kind, _), self.mishap = self.mishap, None
            self.dead = kind == "crash"
            if kind == "erase":
                self.erase(task.scope)
            elif kind == "forget":
                self.forget_task(task, self.entries()[task.name])
        if self.dead:
            raise Crash

    def attempt(self, method, *args, mishap=None, **options):
        """The result, the refusal or the crash."""
        self.mishap, self.writes = mishap, itertools.count(1)
        try:
            if self.awaited and method in ("run", "resume"):
                ending = asyncio.run(getattr(self.agent, "a" + method)(*args, **options))
            else:
                ending = getattr(self.agent, method)(*args, **options)
        except (Crash, UsageError, NotFoundError) as error:
            ending = error
        ending = Crash() if self.dead else ending
        for task in self.tasks.values():
            task.crashed |= self.dead and task.thread == options.get("thread_id", args[0])
        self.mishap, self.dead = None, False
        note(f"    {method}{args} {options} -> {ending!r:.300}")
        return ending

    # What people see.

    def entries(self):
        return {self.task_in(each.task).name: each for each in self.ledger.entries("reflection") if each.task}

    def look(self):
        seen = {(view.entry.id, view.entry.stamp, view.entry.question) for view in self.views}
        for scope in SCOPES:
            for entry in self.agent.review(scope, everything=True):
                task = self.task_in(entry.task)
                assert task.scope == scope
                if (entry.id, entry.stamp, entry.question) not in seen:
                    self.views.append(View(task, entry, len(task.verdicts)))

    def send(self, task, by, reply, mishap=None, allows=None):
        """Reply to a pause. `allows` has, by their ids, the calls that the person means to allow."""
        before = self.entries().get(task.name)
        allowed = dict(task.allowed)
        task.allowed = {(by, name): call for name, call in (allows or {}).items()} | allowed
        ending = self.attempt("resume", task.thread, scope=task.scope, by=by, mishap=mishap, **reply)
        if isinstance(ending, Crash):
            task.unsure.append(by)
        elif isinstance(ending, Exception):
            task.allowed = task.allowed if task.erased else allowed
            if isinstance(ending, AlreadyDecidedError):
                assert ending.decision.by in str(ending)
                mine = [each for each in self.tasks.values() if each.scope == task.scope]
                assert any(ending.decision.by in each.sure + each.unsure for each in mine)
        else:
            assert before and self.task_in(ending.task) is task, "The reply reached a run that was not shown."
            assert by not in task.sure, "The same reply was taken twice."
            task.sure.append(by)
        return ending

    def reply(self, view, reply, mishap, allows=None):
        task, by, now = view.task, next(self.people), self.entries().get(view.task.name)
        is_due = now and now.stamp == view.entry.stamp and now.question and not task.unsure
        self.sent.append((task, by, reply, None, allows))
        ending = self.send(task, by, reply, mishap, allows)
        if is_due and not task.erased and not isinstance(reply.get("approve"), bool):
            assert not isinstance(ending, Exception), "A reply to what waits was refused."

    def truth(self, task, entry):
        """Whether the calls of unknown outcome happened. One word covers them all, so it may be wrong of some."""
        each = {task.made[key_of(call["tool"], call["args"])] > 0 for call in entry.unknown_calls}
        task.muddled |= len(each) > 1
        return any(each)

    # Runs.

    @initialize(shape=any_of(*SHAPES[:-1]), how=ways, mishap=mishaps)
    def begin(self, shape, how, mishap):
        self.start_and_decide(THREADS[0], shape, how, mishap)

    @rule(where=any_of(*THREADS), shape=any_of(*SHAPES[:-1]), how=ways, mishap=mishaps)
    def start_and_decide(self, where, shape, how, mishap):
        self.start(where, shape, False, None)
        self.look()
        self.decide(0, how, mishap)

    @rule(where=any_of(*THREADS), shape=any_of(*SHAPES), needs_a_hint=st.booleans(), mishap=mishaps)
    def start(self, where, shape, needs_a_hint, mishap):
        task = Task(f"task{len(self.tasks)}x", *where, shape, needs_a_hint)
        self.tasks[task.name] = task
        ending = self.attempt("run", f"Settle {task.name} now.", thread_id=task.thread, scope=task.scope, mishap=mishap)
        task.erased |= isinstance(ending, Exception)  # A run that is refused leaves nothing.
        self.require_queued(ending)

    @rule(where=any_of(*THREADS), mishap=mishaps)
    def go_on(self, where, mishap):
        ending = self.attempt("resume", where[1], scope=where[0], mishap=mishap)
        assert not isinstance(ending, UsageError) or isinstance(ending, NotFoundError)
        if not isinstance(ending, BaseException):
            assert self.task_in(ending.task).scope == where[0]
        self.require_queued(ending)

    def require_queued(self, result):
        if not isinstance(result, BaseException) and result.question and not (task := self.task_in(result.task)).erased:
            (entry,) = [each for each in self.agent.review(task.scope) if each.run_id == result.run_id]
            assert (entry.waiting, entry.question) == (result.waiting, result.question)

    @rule(awaited=st.booleans())
    def restart(self, awaited):
        self.agent, self.awaited = self.build(), awaited

    # Decisions.

    @rule(place=places, how=ways, mishap=mishaps)
    def decide(self, place, how, mishap):
        if view := newest([view for view in self.views if view.entry.waiting], place):
            self.decide_on(view, how, mishap)

    @rule(place=places, how=ways, mishap=mishaps)
    def work_through_the_queue(self, place, how, mishap):
        waiting = [entry for entry in self.entries().values() if entry.pause]
        if entry := newest(waiting, place):
            self.settle(entry, how, mishap)

    def settle(self, entry, how, mishap):
        view = View(self.task_in(entry.task), entry, 0)
        if entry.waiting:
            self.decide_on(view, how, mishap)
        elif entry.question:
            self.answer_to(view, how in ("all", "first", "last"), mishap)
        else:
            self.go_on((view.task.scope, view.task.thread), mishap)

    def decide_on(self, view, how, mishap):
        calls = view.entry.waiting
        approve = {
            "all": calls,
            "first": calls[:1],
            "last": {calls[-1].id: True},
            "decline": {call.id: False for call in calls},
            "edit": {call.id: call.args | {"cents": 1000 + len(self.sent)} for call in calls},
            "mixed": {call.id: call is calls[0] for call in calls},
        }[how]
        said = approve if isinstance(approve, dict) else {call.id: True for call in approve}
        allows = {
            call.id: key_of(call.tool, call.args if said[call.id] is True else said[call.id])
            for call in calls
            if said.get(call.id)
        }
        self.reply(view, {"approve": approve}, mishap, allows)

    @rule(place=places, approve=st.booleans(), mishap=mishaps)
    def decide_barely(self, place, approve, mishap):
        if view := newest([view for view in self.views if view.entry.waiting], place):
            allows = {call.id: key_of(call.tool, call.args) for call in view.entry.waiting if approve}
            self.reply(view, {"approve": approve}, mishap, allows)

    @rule(place=places, hints=st.booleans(), mishap=mishaps)
    def answer(self, place, hints, mishap):
        if view := newest([view for view in self.views if view.entry.question and not view.entry.waiting], place):
            self.answer_to(view, hints, mishap)

    def answer_to(self, view, hints, mishap):
        reply = {"hint": HINT} if hints else {"answer": "Done, please."}
        if view.entry.unknown_calls:
            reply = {"happened": self.truth(view.task, view.entry)}
        self.reply(view, reply | {"stamp": view.entry.stamp}, mishap)

    @rule(place=places)
    def click_again(self, place):
        if sent := newest(self.sent, place):
            self.send(*sent)

    @rule(place=places)
    def reach_into_the_other_scope(self, place):
        if view := newest(self.views, place):
            entry, (scope,) = view.entry, set(SCOPES) - {view.task.scope}
            reply = {"approve": entry.waiting} if entry.waiting else {"hint": HINT, "stamp": entry.stamp}
            for ending in (
                self.attempt("resume", entry.thread_id, scope=scope, by="stranger", **reply),
                self.attempt("feedback", entry.id, correct=False, scope=scope, by="stranger"),
                self.attempt("forget", entry.id, scope=scope),
            ):
                assert isinstance(ending, Exception)
                assert all(self.tasks[name].scope == scope for name in names_in(str(ending)))

    # Verdicts.

    @rule(place=places, correct=st.booleans(), stamped=st.booleans())
    def judge(self, place, correct, stamped):
        if not (view := newest(self.views, place)):
            return
        task, by, now = view.task, next(self.people), self.entries().get(view.task.name)
        said = {"correct": True} if correct else {"answer": f"As {by} says, please."}
        said |= {"by": by, "scope": task.scope, "stamp": view.entry.stamp if stamped else None}
        is_current = not view.entry.pause and view.verdicts == len(task.verdicts)
        try:
            self.agent.feedback(view.entry.id, **said)
        except ReflectoryError as error:
            assert not now or now.id != view.entry.id or now.pause or (stamped and not is_current), error
            if isinstance(error, AlreadyDecidedError):
                assert error.decision.by == task.verdicts[-1][0]
        else:
            assert now and not now.pause and (is_current or not stamped)
            task.verdicts.append((by, correct))
            self.views.append(View(task, self.entries()[task.name], len(task.verdicts)))

    @rule(scope=st.sampled_from(SCOPES), correct=st.booleans(), stamped=st.booleans())
    def disagree(self, scope, correct, stamped):
        """Three people look at a new answer, one of them in a sheet, and each has a verdict."""
        self.start((scope, f"answers of {scope}"), [], False, None)
        self.look()
        self.use_an_old_sheet(scope, 0, correct)
        self.judge(0, correct, stamped)
        self.judge(1, not correct, stamped=True)
        self.use_an_old_sheet(scope, 0, not correct)

    @rule(scope=st.sampled_from(SCOPES), place=places, correct=st.booleans())
    def use_an_old_sheet(self, scope, place, correct):
        """A sheet is exported now, and an earlier one comes back, filled in where its run has since moved on."""
        review, path = self.agent.review(scope, everything=True), self.folder / f"sheet-{len(self.sheets)}.csv"
        review.export(path)
        self.sheets.append((scope, path, {entry.id: entry.stamp for entry in review}))
        scope, path, stamps = newest(self.sheets, place + 1)
        before = {entry.id: entry for entry in self.entries().values()}
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            if row["id"] not in before or before[row["id"]].stamp != stamps[row["id"]]:
                with contextlib.suppress(ReflectoryError):
                    said = {"correct": "yes"} if correct else {"answer": "From the sheet, please."}
                    self.agent.review(scope, sheet=[row | said], by="latecomer")
        assert before == {entry.id: entry for entry in self.entries().values()}

    # Erasure.

    @rule(place=places)
    def forget(self, place):
        if entry := newest(list(self.entries().values()), place):
            self.forget_task(self.task_in(entry.task), entry)

    def forget_task(self, task, entry):
        self.agent.forget(entry.id, scope=task.scope)
        task.erased = True

    @rule(scope=st.sampled_from(SCOPES))
    def erase(self, scope):
        self.agent.forget_scope(scope)
        for task in self.tasks.values():
            task.erased |= task.scope == scope

    @rule()
    def prune(self):
        before = self.entries()
        self.agent.prune(timedelta(0))
        kept = self.entries()
        for name in before.keys() - kept.keys():
            assert not (before[name].pause or self.tasks[name].verdicts)
            self.tasks[name].pruned = True

    # What always holds.

    @invariant()
    def a_call_is_made_only_as_it_was_allowed_and_only_once(self):
        entries = self.entries()
        for task in self.tasks.values():
            allowed = Counter(call for _, call in {(name, call) for (_, name), call in task.allowed.items()})
            assert task.made <= allowed
            credited = [order for tool, order, _ in task.made.elements() if tool == "credit"]
            assert len(credited) == len(set(credited))
            if task.name in entries:
                assert task.made <= self.approved(task, entries[task.name])

    def approved(self, task, entry):
        """The calls that the entry says were allowed, which must be what those people meant."""
        calls = Counter()
        for decision in entry.decisions:
            if decision["type"] in ("approve", "edit"):
                call = decision["call"]
                key = key_of(call["tool"], decision.get("args") or call["args"])
                assert task.allowed[decision["by"], call["id"]] == key
                calls[key] += 1
        return calls

    @invariant()
    def each_decision_and_verdict_is_on_record_once(self):
        entries = self.entries()
        for task in self.tasks.values():
            if task.name not in entries:
                assert task.erased or task.pruned or not (task.sure or task.verdicts)
                continue
            entry = entries[task.name]
            replies = [each for each in entry.decisions if each["type"] not in ("right", "wrong")]
            assert set(task.sure) <= {each["by"] for each in replies} <= {*task.sure, *task.unsure}
            about = [each["call"]["id"] if "call" in each else each["stamp"] for each in replies]
            assert len(about) == len(set(about))
            verdicts = [(each["by"], each["type"] == "right") for each in entry.decisions if each not in replies]
            assert verdicts == task.verdicts
            assert not verdicts or entry.feedback["correct"] == verdicts[-1][1]

    @invariant()
    def what_is_paused_is_in_its_own_scopes_queue(self):
        self.look()
        queued = {entry.id for scope in SCOPES for entry in self.agent.review(scope)}
        assert {entry.id for entry in self.entries().values() if entry.pause} <= queued
        assert not self.leaks and not self.agent.review()

    @invariant()
    def what_was_erased_stays_erased(self):
        if erased := {task.name for task in self.tasks.values() if task.erased}:
            assert not erased & names_in([entry.to_dict() for entry in self.ledger.entries("reflection")])
            if self.on_disk:
                stored = [path.read_bytes() for path in self.folder.glob("*.db*") if not path.name.endswith("holds")]
            else:
                stored = [self.saver.storage, self.saver.writes, self.saver.blobs]
            assert not (erased - self.in_open_prompts()) & names_in(stored)

    def in_open_prompts(self):
        """The tasks that were recalled in a thread whose run is paused, or that has had a crash."""
        paused = {name for name, entry in self.entries().items() if entry.pause}
        recalled = []
        for thread in {task.thread for task in self.tasks.values() if task.crashed or task.name in paused}:
            for found in self.saver.list({"configurable": {"thread_id": thread}}):
                recalled.append(found.checkpoint["channel_values"].get("recalled"))
                recalled += [value for _, channel, value in found.pending_writes if channel == "recalled"]
        return names_in(recalled)

    def check_all(self):
        self.a_call_is_made_only_as_it_was_allowed_and_only_once()
        self.each_decision_and_verdict_is_on_record_once()
        self.what_is_paused_is_in_its_own_scopes_queue()
        self.what_was_erased_stays_erased()

    def teardown(self):
        with self.scratch, contextlib.closing(self.ledger.store):
            if sys.exception() is None:
                self.bring_every_run_to_its_end()
                self.click_on_what_is_long_gone()

    def bring_every_run_to_its_end(self):
        for where in THREADS:
            self.go_on(where, None)
        for _ in range(10):
            for entry in [entry for scope in SCOPES for entry in self.agent.review(scope) if entry.pause]:
                self.settle(entry, "all", None)
        self.check_all()
        for name, entry in self.entries().items():
            task = self.tasks[name]
            assert not entry.pause
            if not task.muddled:  # No approval was lost. `once` refuses a second call for an order.
                orders = {order for _, order, _ in task.made}
                assert all(order in orders for _, order, _ in self.approved(task, entry))

    def click_on_what_is_long_gone(self):
        """Each thread gets a new run, which no approval of an earlier one may reach."""
        latest = {(view.task.scope, view.task.thread): view for view in self.views if view.entry.waiting}
        for where, view in latest.items():
            self.start(where, SHAPES[0], False, None)
            self.reply(view, {"approve": True}, None)
            self.decide_on(view, "all", None)
        self.check_all()


@pytest.mark.parametrize("on_disk", [False, True], ids=["in memory", "on disk"])
def test_whatever_people_do_a_call_is_made_once_as_approved_and_nothing_is_lost_or_comes_back(on_disk):
    hunt = int(os.environ.get("REFLECTORY_TEST_EXAMPLES", 0))
    chosen = settings(
        max_examples=hunt or (3 if on_disk else 14),
        stateful_step_count=20,
        derandomize=not hunt,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking takes minutes. The notes say what each step did.
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: People(on_disk), settings=chosen)
