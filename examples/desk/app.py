"""A support desk as a web service. `make desk` starts it, and docs/guide/production.md shows how to call it.

Any request may be sent twice. It trusts the X-Tenant and X-User headers: a real one takes both from a login, and lets
only staff approve, review or erase.
"""

import asyncio
import itertools
import json
import os
import sqlite3
import uuid
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Depends, FastAPI, Header, HTTPException, Query
from fastapi.responses import JSONResponse, Response, StreamingResponse
from langchain.tools import ToolRuntime
from pydantic import BaseModel, Field, StrictBool

from reflectory import Agent, AlreadyDecidedError, Limits, NoEffectError, UsageError, checks, once, read_only
from reflectory.ledger.errors import NotFoundError

NAME, LINES = r"^[\w.-]{1,64}$", "application/x-ndjson"
Tenant = Annotated[str, Header(alias="X-Tenant", pattern=NAME)]
User = Annotated[str | None, Header(alias="X-User")]
GOODS = [("kettle", 40), ("lamp", 55), ("toaster", 35), ("backpack", 70), ("teapot", 25)]
ORDERS = {
    f"A-{number}": {"item": item, "euros": euros, "state": "lost in the post"}
    for number, (item, euros) in [*zip(range(1042, 1100), itertools.cycle(GOODS)), (2000, ("piano", 4800))]
}


class Question(BaseModel):
    text: str
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=NAME)
    history: list[dict[str, Any]] = []


class Approval(BaseModel):
    approve: StrictBool | dict[str, StrictBool | dict[str, Any]]
    why: str | None = None
    stamp: str | None = None


class Verdict(BaseModel):
    correct: StrictBool | None = None
    answer: str | None = None
    stamp: str | None = None


def for_the_client(result):
    """Not the whole result: its attempts hold answers that were rejected."""
    whole = result.to_dict()
    names = ("ok", "stop_reason", "thread_id", "waiting", *(("text", "messages") if result.ok else ()))
    return {name: whole[name] for name in names} | {"entry": result.entry and result.entry.id}


def last_line(result):
    return json.dumps({"type": "done", "result": for_the_client(result)}) + "\n"


def too_late(request, error):
    return JSONResponse({"detail": str(error), "by": error.decision.by, "at": error.decision.at}, 409)


def desk(model=None, folder=None):
    folder = Path(folder or os.environ.get("DESK_FOLDER", "build/desk"))

    def sql(statement, *values):
        with closing(sqlite3.connect(folder / "shop.db")) as shop, shop:
            shop.execute("PRAGMA secure_delete = ON")
            shop.execute("CREATE TABLE IF NOT EXISTS refunds (tenant, order_id)")
            return shop.execute(statement, values).fetchall()

    @read_only
    def find_order(order_id: str) -> dict:
        """The item, price and state of an order."""
        return ORDERS.get(order_id, {})

    @once(key="order_id", per="scope")
    def refund(order_id: str, euros: int, runtime: ToolRuntime[str]) -> str:
        """Refund an order."""
        if order_id not in ORDERS:
            raise NoEffectError(f"There is no order {order_id}.")
        if not 0 < euros <= ORDERS[order_id]["euros"]:
            raise NoEffectError(f"The order cost {ORDERS[order_id]['euros']} euros.")
        sql("INSERT INTO refunds VALUES (?, ?)", runtime.context, order_id)
        return f"{euros} euros were refunded."

    agent = Agent(
        model or os.environ.get("REFLECTORY_MODEL") or "local",
        name="desk",
        instructions="You are a shop's support desk. Use the tools, then answer in one sentence.",
        tools=[find_order, refund],
        guards=[checks.known_values()],
        max_error={"refund": 0.1},
        checks=[checks.max_words(60)],
        limits=Limits(tokens=10_000),
        ledger=folder / "runs.db",
        checkpointer=folder / "threads.db",
    )
    app = FastAPI(title="Support desk")
    app.add_exception_handler(AlreadyDecidedError, too_late)
    app.add_exception_handler(UsageError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.add_exception_handler(NotFoundError, lambda _, error: JSONResponse({"detail": str(error)}, 404))
    # Requests for one thread take turns, so that a repeat gets the first one's result and not "it is running now".
    turns = WeakValueDictionary()

    async def thread_of(question: Question, tenant: Tenant):
        thread = f"{tenant}:{question.id}"
        async with turns.setdefault(thread, asyncio.Lock()):  # Until the last line of the reply is sent.
            yield thread

    @app.post("/questions")
    async def ask(question: Question, tenant: Tenant, thread: Annotated[str, Depends(thread_of)]):
        """One JSON event a line. If the client goes away, the run stops. The same id again gets only the result."""
        own = {"scope": tenant, "runtime_context": tenant, "thread_id": thread}
        with suppress(NotFoundError):
            known = await agent.aresume(**own)
            if known.task != question.text:
                raise HTTPException(409, f"The id {question.id} is that of another question. Give this one its own.")
            return Response(last_line(known), media_type=LINES)
        events = agent.astream(question.text, history=question.history, accepted_only=True, **own)

        async def lines():
            async with aclosing(events):
                async for event in events:
                    yield last_line(event.result) if event.type == "done" else json.dumps(event.to_dict()) + "\n"

        return StreamingResponse(lines(), media_type=LINES)

    @app.post("/threads/{thread}")
    async def decide(thread: str, tenant: Tenant, user: User = None, approval: Approval | None = None):
        """With no body, this shows the calls that wait, or finishes a run that was cut short."""
        reply = {"approve": approval.approve, "hint": approval.why, "stamp": approval.stamp} if approval else {}
        async with turns.setdefault(thread, asyncio.Lock()):
            return for_the_client(await agent.aresume(thread, scope=tenant, runtime_context=tenant, by=user, **reply))

    @app.get("/reviews")
    def reviews(tenant: Tenant, limit: Annotated[int, Query(ge=1, le=200)] = 50, after: str | None = None):
        """For the next page, give the last id as `after`."""
        names = ("id", "task", "output", "stop_reason", "thread_id", "question", "waiting", "stamp", "evidence")
        page = agent.review(scope=tenant, limit=limit, after=after)
        return [{name: getattr(entry, name) for name in names} for entry in page]

    @app.post("/reviews/{entry}")
    def judge(entry: str, verdict: Verdict, tenant: Tenant, user: User = None):
        return {"id": agent.feedback(entry, scope=tenant, by=user, **verdict.model_dump()).id}

    @app.get("/reviews/{entry}/decisions")
    def decisions(entry: str, tenant: Tenant):
        return agent.ledger.require_run(entry, scope=tenant).decisions

    @app.get("/refunds")
    def refunds(tenant: Tenant):
        return [order for (order,) in sql("SELECT order_id FROM refunds WHERE tenant = ?", tenant)]

    @app.delete("/tenant")
    def erase(tenant: Tenant):
        sql("DELETE FROM refunds WHERE tenant = ?", tenant)
        return agent.forget_scope(tenant)

    return app
