"""`forget`, `forget-scope` and `prune`: remove data for good, from the ledger and the checkpointer."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectory.cli.loading import own_agent
from reflectory.cli.options import JsonOption, LedgerOption, OwnAgent, RunId, RunScope, open_ledger
from reflectory.cli.running import DEFAULT_THREADS, Threads
from reflectory.display.terminal import print_json, say
from reflectory.ledger.errors import NotFoundError

if TYPE_CHECKING:
    from reflectory.ledger import Ledger
    from reflectory.running.erasing import Saver


def forget(
    command: typer.Context,
    entry_id: RunId,
    scope: RunScope = None,
    ledger: LedgerOption = None,
    checkpointer: Threads = None,
    agent: OwnAgent = None,
    as_json: JsonOption = False,
) -> None:
    """Erase a run for good: its task, answers and lesson, and what its thread holds of it."""
    from reflectory.running import erasing

    book, saver = _stores(command.params)
    with book:
        thread_id = book.require_run(entry_id, scope=scope or None).thread_id
        is_reached = agent or (saver and saver.get({"configurable": {"thread_id": str(thread_id)}}))
        entry = erasing.forget(book, saver, entry_id, scope or None)
    if as_json:
        print_json(entry)
    else:
        say(f"{entry.id} is forgotten. Unconfirmed runs that drew on it are no longer recalled.")
    if thread_id and not is_reached:
        say(
            f"Its thread {thread_id!r} was not found, and may still hold the run's text. It can no longer be resumed. "
            "Remove it with your saver's delete_thread, and name your --checkpointer next time.",
            err=True,
        )


def forget_scope(
    command: typer.Context,
    scope: Annotated[str, typer.Argument(metavar="SCOPE", help="The tenant or user.")],
    ledger: LedgerOption = None,
    checkpointer: Threads = None,
    agent: OwnAgent = None,
    as_json: JsonOption = False,
) -> None:
    """Erase all of one scope for good: its runs, examples, lessons, goals and threads."""
    from reflectory.running import erasing

    _erase(erasing.forget_scope, scope, command.params)


def prune(
    command: typer.Context,
    older_than: Annotated[str, typer.Argument(metavar="AGE", help="Such as 90d or 12w, or a date.")],
    ledger: LedgerOption = None,
    checkpointer: Threads = None,
    agent: OwnAgent = None,
    as_json: JsonOption = False,
) -> None:
    """Erase the runs that ended long ago. Paused runs, taught examples and runs with feedback stay."""
    from reflectory.running import erasing

    _erase(erasing.prune, older_than, command.params)


def _erase(erase: Callable[..., Any], what: str, typed: dict[str, Any]) -> None:
    book, saver = _stores(typed)
    with book:
        erased = erase(book, saver, what)
    if typed["as_json"]:
        print_json(dataclasses.asdict(erased))
    else:
        say(str(erased) + ("" if saver else " No checkpointer was looked at: name yours with --checkpointer."))


def _stores(typed: dict[str, Any]) -> "tuple[Ledger, Saver | None]":
    """The ledger and the checkpointer that the options name."""
    from reflectory.checkpoints.savers import open_saver
    from reflectory.settings import load_settings

    if typed["agent"] is not None:
        own = own_agent(typed["agent"], {name: typed[name] for name in ("ledger", "checkpointer")})
        return own.ledger, own._launcher.saver
    threads = str(typed["checkpointer"] or load_settings().checkpointer or DEFAULT_THREADS)
    exists = "://" in threads or Path(threads).expanduser().exists()
    if typed["checkpointer"] and not exists:
        raise NotFoundError(f"There is no checkpointer at {threads}. Nothing was removed; check the path.")
    return open_ledger(typed["ledger"]), open_saver(threads) if exists else None
