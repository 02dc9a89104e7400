"""An agent as a tool of another."""

import re
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, Field

from reflectory.ledger.errors import UsageError
from reflectory.nodes.runtime.jobs import Job, adrive, drive
from reflectory.result import RunFailedError
from reflectory.running.launcher import Launcher


class _Arguments(BaseModel):
    task: str = Field(description="The whole task, with every fact that is needed to do it.")


def as_tool(launcher: Launcher, name: str | None, description: str | None) -> BaseTool:
    def job(task: str, config: RunnableConfig) -> Job[tuple[str, dict[str, Any]]]:
        if not task.strip():
            raise ToolException("The task is empty.")
        try:
            result = yield from launcher.run(task, {"config": config})
            result.unwrap()
        except RunFailedError as error:
            result = error.result
            best = f"\nIts best answer, which was not accepted:\n{result.text}" if result.text else ""
            paused = f"\nIt is paused on the thread {result.thread_id}." if result.question and result.thread_id else ""
            raise ToolException(f"{error}{best}{paused}") from error
        return result.text or "", result.to_dict()

    def call(task: str, config: RunnableConfig) -> tuple[str, dict[str, Any]]:
        return drive(job(task, config))

    async def acall(task: str, config: RunnableConfig) -> tuple[str, dict[str, Any]]:
        return await adrive(job(task, config))

    if name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"A tool's name is up to 64 letters, digits, _ and -, not {name!r}.")
    return StructuredTool(
        name=name or re.sub(r"[^A-Za-z0-9_-]", "_", launcher.setup.name)[:64],
        description=description or launcher.setup.instructions[:500] or "Does a task and checks its own answer.",
        args_schema=_Arguments,
        func=call,
        coroutine=acall,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )
