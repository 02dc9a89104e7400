"""The ways of answering a task that need no other library: no retry, a hand-written loop, and Reflectory."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

import reflectory
from benchmarks.quality.problem import ATTEMPTS, Task
from benchmarks.quality.relay import Line

Arm = Callable[[Task, Line], str]

PATIENCE = 3600  # Seconds. The benchmark compares tokens, so no arm may lose to a slow machine.


def chat_model(line: Line) -> ChatOpenAI:
    return ChatOpenAI(
        model=line.model,
        base_url=line.base_url,
        api_key=line.api_key,
        max_retries=0,
        timeout=PATIENCE,
        metadata={"reflectory_server": "llama.cpp", "reflectory_small": line.local == "small"} if line.local else None,
        **_clients(),
    )


@cache
def _clients() -> dict[str, Any]:
    return {
        "http_client": DefaultHttpxClient(trust_env=False),
        "http_async_client": DefaultAsyncHttpxClient(trust_env=False),
    }


def limits(attempts: int = ATTEMPTS) -> "reflectory.Limits":
    return reflectory.Limits(attempts=attempts, seconds=PATIENCE, call_seconds=PATIENCE, reflection_seconds=PATIENCE)


def one_attempt(task: Task, line: Line) -> str:
    return chat_model(line).invoke(task.messages()).text


def loop(task: Task, line: Line) -> str:
    """What people write by hand: send the check's message back until it passes."""
    model, messages = chat_model(line), task.messages()
    for _ in range(ATTEMPTS):
        answer = model.invoke(messages).text
        if not (complaints := task.complaints(answer)):
            break
        messages += [("assistant", answer), ("user", "\n".join([*complaints, "Try again."]))]
    return answer


def agent(task: Task, line: Line, *, checked: bool = True, attempts: int = ATTEMPTS, **options: Any) -> str:
    """Reflectory with an empty ledger, unless one is given."""
    made = reflectory.Agent(chat_model(line), checks=task.checks if checked else (), limits=limits(attempts), **options)
    return made.run(task.text).output or ""


def learning_agent() -> Arm:
    """Reflectory with one ledger for all problems, which picks the strategy. Recall is off, to measure that alone."""
    return partial(agent, strategy="learned", learn=False, seed=0, ledger=reflectory.Ledger())


ARMS: dict[str, Arm] = {
    "one-attempt": one_attempt,
    "loop": loop,
    "reflectory": agent,
    "reflectory-first": partial(agent, attempts=1),
    "reflectory-unmarked": lambda task, line: agent(task, replace(line, local="")),
    "reflectory-resample": partial(agent, strategy="resample"),
    "reflectory-critique": partial(agent, strategy="critique"),
    "reflectory-judge": partial(agent, checked=False),
    "reflectory-unjudged": partial(agent, checked=False, judge=False, attempts=1),
}
