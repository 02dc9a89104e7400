"""`forget-scope` and `prune`: remove data for good, from the ledger and the checkpointer."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from reflectory.cli.loading import own_agent
from reflectory.cli.options import JsonOption, LedgerOption, OwnAgent, open_ledger
from reflectory.cli.running import DEFAULT_THREADS, Threads
from reflectory.display.terminal import print_json, say
from reflectory.ledger.errors import NotFoundError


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
    from reflectory.checkpoints.savers import open_saver
    from reflectory.settings import load_settings

    if typed["agent"] is not None:
        own = own_agent(typed["agent"], {name: typed[name] for name in ("ledger", "checkpointer")})
        book, saver = own.ledger, own._launcher.saver
    else:
        named = typed["checkpointer"] or load_settings().checkpointer
        threads = str(named or DEFAULT_THREADS)
        exists = "://" in threads or Path(threads).expanduser().exists()
        if typed["checkpointer"] and not exists:
            raise NotFoundError(f"There is no checkpointer at {threads}. Nothing was removed; check the path.")
        book, saver = open_ledger(typed["ledger"]), open_saver(threads) if exists else None
    with book:
        erased = erase(book, saver, what)
    if typed["as_json"]:
        print_json(dataclasses.asdict(erased))
    else:
        say(str(erased) + ("" if saver else " No checkpointer was looked at: name yours with --checkpointer."))
