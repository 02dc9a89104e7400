"""`run` and `resume`. The answer goes to standard output, and all else to standard error."""

import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import TypeAdapter

from reflectory.cli.loading import own_agent, python_object, text_of
from reflectory.cli.options import (
    DEFAULT_LEDGER,
    Audit,
    ByOption,
    HappenedOption,
    JsonOption,
    LedgerOption,
    MaxError,
    OwnAgent,
    StampOption,
    decider,
)
from reflectory.cli.remedies import as_options, resume_commands
from reflectory.display.terminal import print_json, say
from reflectory.ledger.errors import NotFoundError, UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.text import safe

if TYPE_CHECKING:
    from reflectory.agent import Agent
    from reflectory.result import Result

DEFAULT_THREADS = f"{DEFAULT_LEDGER}/threads.db"
NOT_OK, PAUSED = 1, 3

Model = Annotated[
    str | None, typer.Option("--model", "-m", help="PROVIDER:NAME, local or local:REPO_OR_GGUF. Default: local.")
]
BaseUrl = Annotated[str | None, typer.Option(help="The address of the model's server.")]
Checks = Annotated[list[str] | None, typer.Option("--check", metavar="FILE.py:NAME", help="A check. May be repeated.")]
Name = Annotated[str | None, typer.Option(help="The agent's name. Agents of one name share what they learn.")]
Scope = Annotated[str | None, typer.Option(help="The tenant or user that the run belongs to.")]
Instructions = Annotated[str | None, typer.Option(help="The system prompt.")]
Style = Annotated[str | None, typer.Option(help="concise or comprehensive, for an answer from --context.")]
Threads = Annotated[str | None, typer.Option(help=f"Where paused runs are kept. Default: {DEFAULT_THREADS}.")]
SettingsFile = Annotated[str | None, typer.Option(metavar="FILE", help="A TOML or YAML settings file.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
_OF_THE_AGENT = (
    *("model", "base_url", "ledger", "name", "instructions", "style", "checkpointer", "settings"),
    *("max_error", "audit"),
)


def run(
    command: typer.Context,
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do, or - to read it from standard input.")],
    criteria: Annotated[
        list[str] | None, typer.Option("--criteria", "-c", help="A sentence for the judge. May be repeated.")
    ] = None,
    check: Checks = None,
    context: Annotated[list[str] | None, typer.Option(metavar="FILE", help="A source. May be repeated.")] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    ledger: LedgerOption = None,
    attempts: Annotated[int | None, typer.Option(help="The most attempts, with the first. Default: 3.")] = None,
    tokens: Annotated[int | None, typer.Option(help="The most tokens. Default: 100000.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The most seconds. Default: 600.")] = None,
    dollars: Annotated[float | None, typer.Option(help="The most dollars. Default: no limit.")] = None,
    threshold: Annotated[float | None, typer.Option(help="The score that is accepted. Default: 0.8.")] = None,
    max_error: MaxError = None,
    audit: Audit = None,
    instructions: Instructions = None,
    style: Style = None,
    name: Name = None,
    scope: Scope = None,
    source_id: Annotated[str | None, typer.Option(metavar="ID", help="The S- or T-entry that this works on.")] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Pause for a person instead of giving up.")] = False,
    thread_id: Annotated[str | None, typer.Option("--thread-id", "--thread", help="A name to resume it by.")] = None,
    checkpointer: Threads = None,
    agent: OwnAgent = None,
    settings: SettingsFile = None,
    quiet: Quiet = False,
    as_json: JsonOption = False,
) -> None:
    """Do a task, check it, retry, and record the run. Exits with 1 if it is not ok, and 3 if it is paused."""
    from reflectory.display.narration import narrate
    from reflectory.nodes.options.limits import Limits
    from reflectory.nodes.options.validation import Criteria, Fraction, checked
    from reflectory.options.model import as_checks
    from reflectory.running import intake

    # All that can be refused is read before a model is loaded.
    text = intake.as_task(text_of(task) if task == "-" else task)
    limits = {"attempts": attempts, "tokens": tokens, "seconds": seconds, "dollars": dollars}
    options: dict[str, Any] = {
        "context": intake.as_context([text_of(file) for file in context or ()]),
        "checks": as_checks([python_object(spec, "--check") for spec in check or ()]),
        "criteria": checked(Criteria, criteria, "--criteria"),
        "threshold": checked(Fraction | None, threshold, "--threshold"),
        "limits": Limits(**{key: value for key, value in limits.items() if value is not None}),
    }
    worker = _agent(command.params, asks=ask, keeps_threads=thread_id is not None)
    options["on_event"] = None if quiet else functools.partial(narrate, worker._launcher.setup.policy)
    _finish(
        worker,
        lambda: worker.run(text, scope=scope, source_id=source_id, thread_id=thread_id, **options),
        command.params,
    )


def resume(
    command: typer.Context,
    thread_id: Annotated[str, typer.Argument(metavar="THREAD", help="The thread of the paused or crashed run.")],
    approve: Annotated[
        bool | None, typer.Option("--approve/--decline", help="Decide on the calls that wait for approval.")
    ] = None,
    call: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Decide only on this call. May be repeated.")
    ] = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="New arguments for the one approved --call.")] = None,
    hint: Annotated[str | None, typer.Option(help="Help for one more attempt, or why you decided so.")] = None,
    answer: Annotated[str | None, typer.Option(help="Your own answer. It is checked like any other.")] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Take the best attempt as it is.")] = False,
    happened: HappenedOption = None,
    by: ByOption = None,
    stamp: StampOption = None,
    check: Checks = None,
    model: Model = None,
    base_url: BaseUrl = None,
    ledger: LedgerOption = None,
    max_error: MaxError = None,
    audit: Audit = None,
    instructions: Instructions = None,
    style: Style = None,
    name: Name = None,
    scope: Scope = None,
    checkpointer: Threads = None,
    agent: OwnAgent = None,
    settings: SettingsFile = None,
    quiet: Quiet = False,
    as_json: JsonOption = False,
) -> None:
    """Go on with a paused run or, with no reply, a crashed one. Give the agent and checks that the run had."""
    from reflectory.display.narration import narrate

    reply: dict[str, Any] = {"hint": hint, "answer": answer, "accept": accept, "happened": happened}
    reply |= {"approve": _approval(approve, call or [], args), "by": decider(by), "stamp": stamp}
    checks = [python_object(spec, "--check") for spec in check or ()]
    worker = _agent(command.params, asks=True, keeps_threads=True, resuming=True)
    shown = None if quiet else functools.partial(narrate, worker._launcher.setup.policy)
    _finish(
        worker, lambda: worker.resume(thread_id, scope=scope, checks=checks, on_event=shown, **reply), command.params
    )


def _approval(approve: bool | None, calls: list[str], args: str | None) -> Any:
    if calls and approve is None:
        raise UsageError("--call chooses the calls to decide on. Add --approve or --decline.")
    if args is None:
        return dict.fromkeys(calls, approve) or approve
    if not approve or len(calls) != 1:
        raise UsageError("--args edits one call. Give it with --approve and one --call.")
    try:
        return {calls[0]: TypeAdapter(dict[str, Any]).validate_json(args)}
    except ValueError:
        raise UsageError(f"""--args takes a JSON object, such as '{{"cents": 500}}', not {args[:80]!r}.""") from None


def _agent(typed: dict[str, Any], *, asks: bool, keeps_threads: bool, resuming: bool = False) -> "Agent[Any]":
    from reflectory.agent import Agent
    from reflectory.ledger import Ledger
    from reflectory.settings import load_settings

    given = {name: typed[name] for name in _OF_THE_AGENT if typed[name] is not None}
    if typed["agent"] is not None:
        return own_agent(typed["agent"], given | {"ask": typed.get("ask") or None})
    stored = load_settings(typed["settings"])
    asks = asks or stored.on_give_up == "ask"
    threads: Any = given.get(
        "checkpointer", stored.checkpointer or (DEFAULT_THREADS if asks or keeps_threads else None)
    )
    if resuming and "://" not in threads and not Path(threads).expanduser().exists():
        raise NotFoundError(f"There are no paused runs at {threads}. Name their place with --checkpointer.")
    given |= {"checkpointer": threads, "ledger": Ledger(given.get("ledger", stored.ledger or DEFAULT_LEDGER))}
    return Agent(given.pop("model", None if stored.model else "local"), on_give_up="ask" if asks else None, **given)


def _finish(agent: "Agent[Any]", work: Any, typed: dict[str, Any]) -> None:
    from reflectory.display.narration import sureness
    from reflectory.result import RunFailedError

    try:
        result: Result[Any] = work()
    except RunFailedError as error:
        result = error.result
    if typed["as_json"]:
        print_json(result.to_dict())
    else:
        cleaned = agent._launcher.setup.policy.cleaned  # A question or an error may quote a call's arguments.
        say(result.summary + (f" | {result.entry.id}" if result.entry else ""), err=True)
        for line in sureness(result):
            say(cleaned(line), err=True)
        for error_text in result.errors:
            say(f"Error: {cleaned(error_text)}", err=True)
        if result.question:
            say("\n  ".join([cleaned(result.question), *_resume_commands(result, typed)]), err=True)
        elif result.stop_reason == "unsure":
            say("It waits in `reflectory review`.", err=True)
        elif not result.ok:
            cause = "" if result.why in result.errors else cleaned(result.why)
            say(f"Not accepted (stop reason: {result.stop_reason}). {cause}".strip(), err=True)
        if result.text is not None:
            print(safe(result.text) if sys.stdout.isatty() else result.text)
    if not result.ok:
        raise typer.Exit(PAUSED if result.question else NOT_OK)


def _resume_commands(result: "Result[Any]", typed: dict[str, Any]) -> list[str]:
    options = as_options({name: typed[name] for name in (*_OF_THE_AGENT, "agent", "scope")})
    for spec in typed["check"] or ():
        options += ["--check", spec]
    run = None if result.entry is None else StoredRun.of(result.entry)
    return resume_commands(str(result.thread_id), options, result.waiting, run)
