"""A support desk as a web service. `make desk` starts it, and docs/guide/production.md shows how to call it.

It trusts the X-Tenant header. A real one takes the tenant from a login, and lets only staff approve, review or erase.
"""

import json
import os
import sqlite3
import uuid
from contextlib import aclosing, closing
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Header
from fastapi.responses import JSONResponse, StreamingResponse
from langchain.tools import ToolRuntime
from pydantic import BaseModel, StrictBool

from reflectory import Agent, Limits, UsageError, checks, once
from reflectory.ledger.errors import NotFoundError

Tenant = Annotated[str, Header(alias="X-Tenant", pattern=r"^[\w.-]{1,64}$")]
ORDERS = {"A-1042": {"item": "kettle", "euros": 40, "state": "lost in the post"}}


class Question(BaseModel):
    text: str
    history: list[dict[str, Any]] = []


class Approval(BaseModel):
    approve: StrictBool | dict[str, StrictBool | dict[str, Any]]
    why: str | None = None


class Verdict(BaseModel):
    correct: StrictBool | None = None
    answer: str | None = None


def for_the_client(result):
    """Not the whole result: its attempts hold answers that were rejected."""
    shown = {name: result[name] for name in ("ok", "stop_reason", "thread_id", "waiting")}
    return shown | ({"text": result["text"], "messages": result["messages"]} if result["ok"] else {})


def desk(model=None, folder=None):
    folder = Path(folder or os.environ.get("DESK_FOLDER", "build/desk"))

    def sql(statement, *values):
        with closing(sqlite3.connect(folder / "shop.db")) as shop, shop:
            shop.execute("PRAGMA secure_delete = ON")
            shop.execute("CREATE TABLE IF NOT EXISTS refunds (tenant, order_id, PRIMARY KEY (tenant, order_id))")
            return shop.execute(statement, values).fetchall()

    def find_order(order_id: str) -> dict:
        """The item, price and state of an order."""
        return ORDERS.get(order_id, {})

    @once(key="order_id")
    def refund(order_id: str, runtime: ToolRuntime[str]) -> str:
        """Refund an order."""
        if order_id not in ORDERS:
            raise ValueError(f"There is no order {order_id}.")
        new = sql("INSERT OR IGNORE INTO refunds VALUES (?, ?) RETURNING 1", runtime.context, order_id)
        return f"{ORDERS[order_id]['euros']} euros were refunded." if new else "It was refunded before."

    agent = Agent(
        model or os.environ.get("REFLECTORY_MODEL") or "local",
        name="desk",
        instructions="You are a shop's support desk. Use the tools, then answer in one sentence.",
        tools=[find_order, refund],
        guards=[checks.known_values()],
        approve=[refund],
        checks=[checks.max_words(60)],
        limits=Limits(tokens=10_000),
        ledger=folder / "runs.db",
        checkpointer=folder / "threads.db",
    )
    app = FastAPI(title="Support desk")
    app.add_exception_handler(UsageError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    app.add_exception_handler(NotFoundError, lambda _, error: JSONResponse({"detail": str(error)}, 404))

    @app.post("/questions")
    async def ask(question: Question, tenant: Tenant):
        """One JSON event a line. If the client goes away, the run stops."""
        own = {"scope": tenant, "runtime_context": tenant, "thread_id": uuid.uuid4().hex}
        events = agent.astream(question.text, history=question.history, accepted_only=True, **own)

        async def lines():
            async with aclosing(events):
                async for event in events:
                    said = event.to_dict()
                    said |= {"result": for_the_client(said["result"])} if event.type == "done" else {}
                    yield json.dumps(said) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @app.post("/threads/{thread}")
    async def decide(thread: str, tenant: Tenant, approval: Approval | None = None):
        """With no body, this shows the calls that wait, or finishes a run that was cut short."""
        reply = {"approve": approval.approve, "hint": approval.why} if approval else {}
        result = await agent.aresume(thread, scope=tenant, runtime_context=tenant, **reply)
        return for_the_client(result.to_dict())

    @app.get("/reviews")
    def reviews(tenant: Tenant):
        fields = {"id", "task", "output", "stop_reason", "thread_id"}
        return [entry.model_dump(include=fields) for entry in agent.review(scope=tenant)]

    @app.post("/reviews/{entry}")
    def judge(entry: str, verdict: Verdict, tenant: Tenant):
        return {"id": agent.feedback(entry, scope=tenant, **verdict.model_dump()).id}

    @app.get("/refunds")
    def refunds(tenant: Tenant):
        return [order for (order,) in sql("SELECT order_id FROM refunds WHERE tenant = ?", tenant)]

    @app.delete("/tenant")
    def erase(tenant: Tenant):
        sql("DELETE FROM refunds WHERE tenant = ?", tenant)
        return agent.forget_scope(tenant)

    return app
