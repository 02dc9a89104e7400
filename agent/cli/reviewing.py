"""`review`: what waits for a person, as a list or as a sheet."""

from typing import Annotated

import typer

from reflectory.cli.loading import own_agent
from reflectory.cli.options import (
    ByOption,
    JsonOption,
    LedgerOption,
    NameFilter,
    OwnAgent,
    ScopeFilter,
    decider,
    filters,
    open_ledger,
)
from reflectory.cli.remedies import as_options, feedback_commands, resume_commands
from reflectory.display.terminal import one_line, print_json_list, say, table_lines
from reflectory.ledger.queue.settling import WITHOUT_A_THREAD
from reflectory.ledger.records.run import StoredRun

_HEADERS = ("ID", "SCOPE", "TASK", "ANSWER", "WHY")


def review(
    export: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Write a sheet to fill in.")] = None,
    sheet: Annotated[str | None, typer.Option("--import", metavar="FILE", help="Take a sheet's decisions.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also the successes that nobody has judged.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a blank sheet.")] = False,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="At most this many. Default: all.")] = None,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Begin after the last of the page before.")] = None,
    by: ByOption = None,
    agent: OwnAgent = None,
    name: NameFilter = None,
    scope: ScopeFilter = None,
    ledger: LedgerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the runs that wait for a person. With --agent, a sheet's answers are checked, and its paused runs go on."""
    own = None if agent is None else own_agent(agent, {"name": name, "ledger": ledger})
    chosen = filters(name=own.name if own else name, scope=scope)
    with own.ledger if own else open_ledger(ledger) as book:
        if sheet is not None:
            from reflectory.ledger.learning.sheets import taking

            within, by = chosen.get("scope", ...), decider(by)
            if own:
                from reflectory.evaluation.sheets import take_sheet

                verdicts, replies = take_sheet(own._launcher, sheet, scope=within, by=by)
            else:
                verdicts, replies = taking.take_sheet(book, sheet, scope=within, by=by, agent=None)
            resumed = f" {replies} paused run(s) got their reply." if replies else ""
            say(f"Took {verdicts} new verdict(s) from {sheet}.{resumed}", err=as_json)
        page = book.review(**chosen, everything=everything, limit=limit, after=after)
        has_more = len(page) == limit and bool(book.review(**chosen, everything=everything, limit=1, after=page[-1].id))
    if export is not None:
        say(f"Wrote {page.export(export, overwrite=overwrite)} row(s) to {export}.", err=as_json)
        say(
            "Write yes or no under `correct`, or under `approve` for calls, or give the right `answer`. "
            "Then run `reflectory review --import`.",
            err=True,
        )
    if as_json:
        print_json_list(page)
    elif sheet is not None or not page:
        say(f"{len(page) or 'No'} run(s) wait for a person{f' after {after}' if after else ''}.")
    elif export is None:
        _list(list(map(StoredRun.of, page)), agent, ledger)
    if has_more:
        say(f"More wait. For the next page, add --after {page[-1].id}.", err=True)


def _list(runs: list[StoredRun], agent: str | None, ledger: str | None) -> None:
    from reflectory.ledger.queue import wording
    from reflectory.ledger.queue.fields import open_fields

    rows = [
        (run.id, one_line(run.scope, 100), one_line(run.task, 50), one_line(run.output, 40), wording.why(run))
        for run in runs
    ]
    header, *lines = table_lines(_HEADERS, rows, widest=400)  # A doubt ends with what it will take.
    say(header)
    for run, line in zip(runs, lines, strict=True):
        say(line)
        # The bar keeps a line that a model wrote from passing for one of the commands.
        for asked in (wording.calls_with_reasons(run) or wording.question(run)).splitlines():
            say(f"  | {asked}")
        for field in open_fields(run)[:20]:
            passage = one_line(field.passage, 100) or "no passage"
            say(f"  | {one_line(field.key, 60)} = {one_line(field.value, 100)}  ({passage})")
        for command in _commands(run, agent, ledger):
            say(f"  {command}")
    say("`reflectory show ID` has the sources and steps. To settle many at once, --export a sheet.", err=True)
    if agent is None and any(run.is_paused for run in runs):
        say("A paused run goes on only with the agent that it had. Give that as --agent for exact commands.", err=True)


def _commands(run: StoredRun, agent: str | None, ledger: str | None) -> list[str]:
    if not run.is_paused:
        return feedback_commands(run, as_options({"agent": agent, "ledger": ledger, "scope": run.scope}))
    if run.thread_id is None:
        return [f"# {WITHOUT_A_THREAD}"]
    if agent or run.waiting:  # Only an agent of the user's own has tools.
        options = as_options({"agent": agent or "FILE.py:NAME", "scope": run.scope})
    else:
        options = as_options({"ledger": ledger, "name": run.name, "scope": run.scope})
    return resume_commands(str(run.thread_id), options, run.waiting, run)
