"""A node's view of its run: the state, what is left of the budget, and where to report."""

import copy
import dataclasses
import functools
import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflectory.ledger.stores.waiting import waiting_for
from reflectory.nodes.attempts.records import Attempt, Exchange, Issue, IssueKind, Strategy, Usage
from reflectory.nodes.attempts.strategies import RETRIES, Retry
from reflectory.nodes.checks.protocol import Check
from reflectory.nodes.options.limits import allowance
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.events import Event
from reflectory.nodes.runtime.host import Host
from reflectory.nodes.runtime.jobs import Call
from reflectory.nodes.runtime.model import Model
from reflectory.nodes.runtime.place import parent_of, run_id_at
from reflectory.nodes.runtime.setup import Setup, Worker
from reflectory.nodes.state import Request, Spent, WorkflowState, follows_routine
from reflectory.nodes.values import fingerprint

log = logging.getLogger("reflectory")
log.addHandler(logging.NullHandler())

Update = dict[str, Any]
GLIMPSE_CHARS, DOCUMENT_CHARS = 300, 4_000
ATTACHED = "[attached: "
_DEFAULT_POLICY = Policy()
REFLECTION_PHASES = ("check", "judge", "critic")


def glimpse_of(context: Sequence[str], attachments: Sequence[Any], policy: Policy, *, whole: bool = False) -> str:
    """A record is an example only beside its `whole` document, so more of that is kept."""
    text = policy.excerpt("\n".join(context), DOCUMENT_CHARS if whole else GLIMPSE_CHARS)
    return f"{mark_of(attachments)} {text}".strip() if attachments else text


def mark_of(attachments: Sequence[Any]) -> str:
    """Stands in the ledger for the images and files of a task. A block's own id differs from call to call."""
    contents = [{name: value for name, value in block.items() if name != "id"} for block in attachments]
    return f"{ATTACHED}{fingerprint(contents)[:12]}]"


@functools.lru_cache(maxsize=256)
def _version(*parts: str) -> str:
    return fingerprint(*parts)[:12]


def role_of(phase: str) -> str:
    return phase if phase in (*REFLECTION_PHASES, "tool") else "worker"


@dataclass(frozen=True)
class Live:
    """What one call of `run` brings that cannot be stored."""

    checks: Sequence[Check] = ()
    listeners: Sequence[Callable[[Event], None]] = ()
    policy: Policy = _DEFAULT_POLICY
    """The agent's, for a listener that prints."""
    tokens: bool = False
    show_drafts: bool = False
    runtime_context: Any = None
    needs_model: bool = False
    """The host has tools, or a form of answer, that the setup does not know of. So the ledger cannot answer."""
    host: Sequence[str] = ()
    """The host's system prompt and tools, on which a verdict on its model depends."""
    host_state: Host | None = None
    """That of the graph which the run is a node of, through `as_node`."""
    in_one_node: bool = False
    """The nodes are walked within one node of another graph, so no checkpoint lies between them."""

    def heard_by(self, listener: Callable[[Event], None], **changes: Any) -> "Live":
        return dataclasses.replace(self, listeners=[*self.listeners, listener], **changes)


class Run:
    """Made afresh for each node. Steps on several threads only append to its lists."""

    def __init__(self, setup: Setup, state: WorkflowState, config: RunnableConfig, live: Live) -> None:
        self.setup, self.state, self.config, self.live = setup, state, config, live
        self.limits = state.request.limits or setup.limits
        self._began = setup.clock()
        self._charges: list[Usage] = []
        self._errors: list[str] = []
        self.issues: list[Issue] = []
        self.exchanges: list[Exchange] = []
        self.models: dict[str, str] = {}
        self.replayed: list[str] = []

    @property
    def checks(self) -> list[Check]:
        return [*self.setup.checks, *self.live.checks]

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys([*self.setup.criteria, *self.state.request.criteria]))

    @property
    def threshold(self) -> float:
        return self.setup.threshold if self.state.request.threshold is None else self.state.request.threshold

    @property
    def worker(self) -> Worker:
        return self.setup.workers[min(self.state.pending.worker, len(self.setup.workers) - 1)]

    @property
    def model(self) -> Model:
        """The model that plans and answers in this attempt."""
        model = self.worker.model or self.setup.model
        assert model is not None
        return model

    @property
    def retry(self) -> Retry:
        """What this attempt's strategy does."""
        return RETRIES[self.state.pending.strategy]

    @property
    def named_request(self) -> Request:
        """The request, with an id for the run if it has none yet."""
        if (request := self.state.request).run_id:
            return request
        run_id = run_id_at(self.config, parent_of(self.config), self.state.task[:1000])
        return request.model_copy(update={"run_id": run_id})

    @property
    def glimpse(self) -> str:
        """Enough of the context to tell this run's example from those of the same task on other data."""
        if not self.setup.learn:
            return ""
        state, setup = self.state, self.setup
        return glimpse_of(state.context, state.request.attachments, setup.policy, whole=setup.reads_documents)

    @property
    def agent_version(self) -> str:
        """A hash of the instructions, prompts, output type, checks and criteria."""
        return _version(self.setup.version, *(check.version for check in self.checks), *self.criteria)

    @property
    def judged(self) -> bool:
        """Whether the judge sees an answer that passes the checks."""
        if self.setup.judge is None or self.setup.judging == "never":
            return False
        by_default = self.setup.reflection and not (self.checks or self.setup.output)
        return self.setup.judging != "auto" or bool(self.criteria) or by_default

    @property
    def max_attempts(self) -> int:
        return self.state.grant.attempts + 1 if self.state.grant else self.limits.attempts

    @property
    def usage(self) -> Usage:
        return sum(list(self._charges), self.state.spent.usage)

    @property
    def seconds(self) -> float:
        return self.state.spent.seconds + self.setup.clock() - self._began

    @property
    def tokens_left(self) -> int:
        return self.limits.tokens + (self.state.grant.tokens if self.state.grant else 0) - self.usage.total_tokens

    @property
    def seconds_left(self) -> float:
        return self.limits.seconds + (self.state.grant.seconds if self.state.grant else 0) - self.seconds

    @property
    def dollars_left(self) -> float:
        if self.limits.dollars is None:
            return math.inf
        return self.limits.dollars + (self.state.grant.dollars if self.state.grant else 0) - (self.usage.dollars or 0)

    def origin(self, place: int | None) -> str:
        """Names a worker with all that its claims depend on. Without a place, it is a draft that was handed in."""
        told = [message["content"] for message in self.state.request.history if message["type"] == "system"]
        hosts, setup = (*told, *self.live.host), self.setup
        version = fingerprint(setup.work_version, *hosts)[:12] if hosts else setup.work_version
        if place is None:
            return f"draft:{version}"
        return f"{'routine' if follows_routine(self.state) else place}:{setup.workers[place].name}:{version}"

    def faults_the_steps(self, attempt: Attempt | None = None) -> bool:
        """Whether a check of what was done failed, which no new wording of the answer can mend."""
        names = {check.name for check in self.checks if "steps" in check._wants}
        failed = [verdict for verdict in attempt.verdicts if not verdict] if attempt else []
        return any(verdict.name in names for verdict in failed)

    def usage_since(self, attempts: int) -> Usage:
        """What was spent after the first `attempts` attempts."""
        usage = self.usage
        for attempt in self.state.attempts[:attempts]:
            usage -= attempt.usage
        return usage

    def room(self, phase: str) -> int:
        """The tokens that a call in this phase may use now."""
        done = len(self.state.attempts) - (phase == "critic" and bool(self.state.attempts))
        spent, left = self.usage_since(done), self.tokens_left
        critic = self.setup.criticism in ("on_failure", "always") or self.setup.strategy == Strategy.CRITIQUE
        share = allowance(
            tokens=self.limits.tokens,
            used=self.limits.tokens - left - spent.total_tokens,
            attempt=1 if self.state.grant else done + 1,
            attempts=self.max_attempts,
            reflective=self.judged or critic,
        )
        if phase in REFLECTION_PHASES:  # What the action left unused is there for reflection.
            return min(share.action + share.reflection - spent.total_tokens, left - share.reserve)
        return min(share.action + (share.reserve if phase == "answer" else 0) - spent.total_tokens, left)

    def time_for(self, phase: str) -> float:
        """The seconds that a call in this phase may take, or `BudgetError` if the run has none left."""
        if (left := self.seconds_left) <= 0:
            raise BudgetError(f"the run's {self.limits.seconds:g} s are used up. Raise Limits(seconds=...).")
        return min(left, self.limits.reflection_seconds if phase in REFLECTION_PHASES else self.limits.call_seconds)

    def charge(
        self, phase: str, model: str, read: int, written: int, *, estimated: bool = False, dollars: float | None = None
    ) -> None:
        self.models[role_of(phase)] = model
        spent: dict[str, Any] = {"input_tokens": read, "output_tokens": written, "dollars": dollars}
        self._charges.append(Usage(calls=1, estimated=estimated, by_phase={phase: read + written}, **spent))

    def count_as(self, phase: str) -> None:
        """Move the last call to another phase. Only its reply tells whether a turn planned or answered."""
        last = self._charges[-1]
        self._charges[-1] = last.model_copy(update={"by_phase": {phase: last.total_tokens}})
        self.exchanges[-1] = self.exchanges[-1].model_copy(update={"phase": phase})

    def error(self, message: str) -> None:
        """Put a cause in the result's `errors`."""
        if message not in self._errors and message not in self.state.spent.errors:
            self._errors.append(message)
            log.warning("%s", self.setup.policy.cleaned(message))

    def report_cut(self, what: str, *, unseen: bool = False) -> None:
        """`unseen` says that the worker lacked a tool's result, and so may have left work undone."""
        message = f"Context was cut: {what}."
        issue = Issue(kind=IssueKind.CONTEXT_CUT, message=message, casts_doubt=unseen)
        if issue not in (*self.state.pending.issues, *self.issues):
            self.issues.append(issue)
        self.error(message)

    def emit(self, event: Event) -> None:
        for listener in self.live.listeners:
            listener(event)

    def on_ledger(self, method: Callable[..., Any], *args: Any, seconds: float | None = None, **options: Any) -> Call:
        """A call of the ledger. One that does no I/O needs no thread."""
        ledger = self.setup.ledger
        quick = (
            ledger.in_memory and ledger.vectors is None and not (self.setup.bounds_answers or self.setup.call_bounds)
        )
        scope = () if quick else [waiting_for(self.seconds_left)]
        return Call(functools.partial(method, *args, **options), seconds=seconds, inline=quick, scope=scope)

    def random(self) -> random.Random:
        seed = self.setup.seed
        return random.Random(None if seed is None else f"{seed}:{len(self.state.attempts)}:{self.state.task}")

    def after(self, update: Update) -> "Run":
        """This run as it is with an update. What either spends or notices is the other's too."""
        changed = copy.copy(self)
        changed.state = self.state.model_copy(update=update)
        return changed

    def closed(self, update: Update) -> Update:
        """The node's update, with what it spent and noticed."""
        update["spent"] = Spent(usage=self.usage, seconds=self.seconds, errors=self.state.spent.errors + self._errors)
        if self.issues or self.exchanges or self.models or self.replayed:
            pending = update.get("pending", self.state.pending)
            added: Update = {"issues": pending.issues + self.issues, "prompts": pending.prompts + self.exchanges}
            added["replayed"] = pending.replayed + self.replayed
            update["pending"] = pending.model_copy(update=added | {"models": pending.models | self.models})
        return update
