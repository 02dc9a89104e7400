"""The journal of a run's tool calls. With a checkpointer it is written call by call, so it outlasts a crash."""

import contextvars
import functools
import json
import threading
import uuid
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint

from reflectory.ledger.stores.holds import Holds
from reflectory.ledger.trust.claims import CallClaim
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.place import saver_in, values_in
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect, Request

JOURNAL: contextvars.ContextVar["Journal | None"] = contextvars.ContextVar("reflectory_journal", default=None)
NAMESPACE = "reflectory-"
ONCE, STEP, CLAIM = "once:", "step:", "claim:"
_CHECKPOINT_ID = "00000000-0000-6000-8000-000000000000"  # Fixed, so that two processes open the same journal.


def journal_name(request: Request) -> str:
    """A new run starts a new journal, but a job's task that is run again must know what it did before."""
    return request.run_id if request.job else request.key


class Journal:
    """Effects by key. They are stored as writes in a namespace of the run's own thread, and deleted with it.

    `run` is the run whose calls it notes. A journal that is only read, or holds no calls, has none.
    """

    def __init__(self, name: str, config: RunnableConfig, run: Run | None = None) -> None:
        self.name, self.run = name, run
        self.effects = dict(run.state.effects) if run else {}
        self.lock, self.in_flight = threading.Lock(), Holds()
        self.holders: dict[str, Any] = {}  # The callable that used each `once` slot, in this process and attempt.
        self._around, self._asynchronous = JOURNAL.get(), False
        self._saver = saver_in(config) if name else None
        thread = values_in(config).get("thread_id")
        self._place: RunnableConfig = {"configurable": {"thread_id": thread, "checkpoint_ns": NAMESPACE + name}}

    @classmethod
    def of(cls, run: Run) -> Job[Self]:
        return cls(journal_name(run.state.request), run.config, run).open()

    @property
    def runs(self) -> list[Run]:
        """Its run, and then those whose tool or executor that one is part of."""
        return [*filter(None, [self.run]), *(self._around.runs if self._around else ())]

    @property
    def durable(self) -> bool:
        return self._saver is not None

    @property
    def outermost(self) -> "Journal":
        return self._around.outermost if self._around else self

    @property
    def keeper(self) -> "Journal":
        """A retry starts an inner agent's run afresh, so its `once` calls are kept as far out as they can be stored."""
        around = self._around and self._around.keeper
        return around if around and (around.durable or not self.durable) else self

    @property
    def once_calls(self) -> dict[str, Effect]:
        return {key: effect for key, effect in dict(self.effects).items() if key.startswith(ONCE)}

    @property
    def weighed_calls(self) -> list[CallClaim]:
        """Those of its run, in the order in which they were weighed."""
        assert self.run
        known = {claim.id: claim for claim in self.run.state.weighed_calls}
        prefix = f"{CLAIM}{self.run.state.request.serial}:"
        kept = (effect.result for key, effect in dict(self.effects).items() if key.startswith(prefix))
        return [*known.values(), *(CallClaim.model_validate(each) for each in kept if each["id"] not in known)]

    @property
    def unknown(self) -> dict[str, Effect]:
        return {key: effect for key, effect in dict(self.effects).items() if effect.state == "begun"}

    def read(self) -> Job[bool]:
        """Read what earlier processes wrote. False if nothing keeps this journal yet."""
        if self._saver is None:
            return False
        self._asynchronous = yield Call(lambda: False, _true)
        return (yield from self._read()) is not None

    def open(self) -> Job[Self]:
        """`read`, and make ready to write."""
        if not (yield from self.read()) and self._saver is not None:
            blank = empty_checkpoint() | {"id": _CHECKPOINT_ID}
            self._place = yield self._call("put", self._place, blank, {"source": "update", "step": -1}, {})
        return self

    def claim(self, key: str, intent: Effect) -> Job[bool]:
        """Store the intent to make a call. False if it is begun or done already, here or in another process."""
        if key in self.effects and self.effects[key].state != "failed":
            return False
        text = yield from self.write(key, intent)
        # A saver keeps the first of two writes under one name, so reading back tells which process came first.
        if self._saver is None or text in ((yield from self._read()) or ()):
            return True
        self.effects[key] = intent.model_copy(update={"serial": -1})  # So that the winner's takes its place.
        yield from self._read()
        return False

    def write(self, key: str, effect: Effect) -> Job[str]:
        effect = effect.model_copy(update={"serial": self.effects[key].serial + 1 if key in self.effects else 0})
        text, closing = "", effect.state != "begun"
        if closing:  # What has happened is known here even if it cannot be stored.
            self.effects[key] = effect
        if self._saver is not None:
            text = json.dumps([key, effect.model_dump(mode="json") | {"writer": uuid.uuid4().hex}])
            yield self._call("put_writes", self._place, [("effect", text)], f"{key}:{effect.serial}", closing=closing)
        self.effects[key] = effect
        return text

    def _read(self) -> Job[list[str] | None]:
        found = yield self._call("get_tuple", self._place)
        if found is None:
            return None
        self._place, texts = found.config, [text for _, _, text in found.pending_writes or ()]
        with self.lock:
            for key, fields in map(json.loads, texts):
                if key not in self.effects or fields["serial"] > self.effects[key].serial:
                    self.effects[key] = Effect(**fields)
        return texts

    def _call(self, method: str, *args: Any, closing: bool = False) -> Call:
        """A sync run may have a sync-only saver, and an async tool."""
        sync, asynchronous = (functools.partial(getattr(self._saver, name), *args) for name in (method, f"a{method}"))
        return Call(sync, asynchronous if self._asynchronous else None, closing=closing)


async def _true() -> bool:
    return True
