"""`eval`, `teach` and `calibrate`: whether an agent is right, examples of what is, and trust earned from them."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectory.cli.loading import own_agent, python_object
from reflectory.cli.options import (
    JsonOption,
    LedgerOption,
    MaxError,
    OwnAgent,
    ledger_location,
    open_ledger,
)
from reflectory.display.terminal import one_line, print_json, print_table, say
from reflectory.ledger.errors import UsageError

if TYPE_CHECKING:
    from reflectory.agent import Agent
    from reflectory.evaluation.comparison import Comparison
    from reflectory.evaluation.report import Report
    from reflectory.ledger.bounds import AccountStats

GATE_FAILED = 1
_SHOWN = 10
_OF_THE_ACCOUNT = ("balance", "state", "open_claims", "oldest_open")

Cases = Annotated[str, typer.Argument(metavar="FILE", help="A CSV, JSONL or .xlsx file.")]
TaskColumn = Annotated[str, typer.Option("--task", metavar="COLUMN", help="The column of tasks.")]
ExpectedColumn = Annotated[str, typer.Option("--expected", metavar="COLUMN", help="The column of right answers.")]
Name = Annotated[str | None, typer.Option(help="The agent's name. Agents of one name share what they learn.")]
SettingsFile = Annotated[str | None, typer.Option(metavar="FILE", help="A TOML or YAML settings file.")]
Score = Annotated[str | None, typer.Option(metavar="FILE.py:NAME", help="A function in place of equality.")]
Model = Annotated[str | None, typer.Option("--model", "-m", help="PROVIDER:NAME or local. Default: local.")]
BaseUrl = Annotated[str | None, typer.Option(help="The address of the model's server.")]
Instructions = Annotated[str | None, typer.Option(help="The system prompt.")]
Concurrency = Annotated[int, typer.Option(min=1, help="Cases at a time.")]


def eval_(
    cases: Cases,
    agent: OwnAgent = None,
    task: TaskColumn = "task",
    expected: ExpectedColumn = "expected",
    score: Score = None,
    min_accuracy: Annotated[float | None, typer.Option(help="Exit with 1 below this share, from 0 to 1.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="A saved report. Exit with 1 if the verdict is worse.")
    ] = None,
    save: Annotated[list[str] | None, typer.Option(metavar="FILE", help="Write the report as .json or .html.")] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    instructions: Instructions = None,
    check: Annotated[list[str] | None, typer.Option(metavar="FILE.py:NAME", help="A check. May be repeated.")] = None,
    concurrency: Concurrency = 4,
    dollars: Annotated[float | None, typer.Option(help="The most to spend on all the cases.")] = None,
    name: Name = None,
    scope: Annotated[str | None, typer.Option(help="The scope to recall from.")] = None,
    ledger: LedgerOption = None,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how often an agent is right on cases. Its tools really run. Exits with 1 if a gate fails."""
    from reflectory.evaluation.cases import read_cases
    from reflectory.evaluation.comparison import require_same_cases
    from reflectory.evaluation.report import Report, place_for
    from reflectory.nodes.options.validation import Fraction, checked

    # All that can be refused is read before a model is loaded.
    checked(Fraction | None, min_accuracy, "--min-accuracy")
    read, _ = read_cases(cases, task, expected)
    before = None if baseline is None else Report.load(baseline)
    if before:
        require_same_cases(cases, read, str(baseline), before.rows)
    targets = [place_for(target) for target in save or ()]
    options: dict[str, Any] = {"score": score and python_object(score, "--score"), "scope": scope, "dollars": dollars}
    options["checks"] = [python_object(spec, "--check") for spec in check or ()]
    given: dict[str, Any] = {"model": model, "base_url": base_url, "instructions": instructions}
    worker = _agent(agent, name=name, ledger=ledger, settings=settings, **given)
    report = worker.evaluate(cases, task=task, expected=expected, concurrency=concurrency, **options)
    change = report.compare(before) if before else None
    if as_json:
        figures = change and {name: getattr(change, name) for name in ("difference", "interval", "p_value", "verdict")}
        print_json(_as_saved(report).to_dict() | {"comparison": figures})
    else:
        _print_report(_as_saved(report), change)
    failures = _failures(report, change, min_accuracy)
    for target in targets:
        if failures and baseline and target.resolve() == place_for(baseline).resolve():
            say(f"{baseline} is left as it was, since this report failed.", err=True)
        else:
            report.save(target)
    for failure in failures:
        say(f"Failed: {failure}", err=True)
    if failures:
        raise typer.Exit(GATE_FAILED)


def _as_saved(report: "Report") -> "Report":
    """What is printed ends up in CI's logs, so it has no more secrets than a saved report."""
    from reflectory.evaluation.report import without_secrets

    return without_secrets(report)


def _failures(report: "Report", change: "Comparison | None", least: float | None) -> list[str]:
    failures = []
    if least is not None and report.accuracy < least:
        failures.append(f"the accuracy of {report.accuracy:.1%} is below {least:.1%}.")
    if change and change.verdict == "worse":
        failures.append("it is worse than the baseline.")
    # Too few cases could make an outage look like no change. `least` is itself a bound on the cases without an answer.
    allowed = change.before.errors if change else len(report.rows) - 1
    if report.errors > allowed:
        failures.append(f"{report.errors} of {len(report.rows)} cases could not be judged.")
    return failures


def _print_report(report: "Report", change: "Comparison | None") -> None:
    from reflectory.display.reports import mix_ups, money
    from reflectory.nodes.values import as_text

    count, (low, high), usage = len(report.rows), report.interval, report.usage
    print_table(
        (
            "Accuracy",
            f"{report.accuracy:.1%}",
            f"{count - len(report.wrong)} of {count}; 95% interval {low:.1%} to {high:.1%}",
        ),
        [
            ("False successes", report.false_successes, "ok, and wrong"),
            *([("Abstentions", report.abstentions, "the sources do not tell")] if report.abstentions else []),
            *([("Not judged", report.errors, "counted as wrong")] if report.errors else []),
            ("Tokens", f"{usage.total_tokens:,}", f"{usage.total_tokens / count:,.0f} a case"),
            (
                "Dollars",
                money(usage.dollars),
                "" if usage.dollars is None else f"{money(usage.dollars / count)} a case",
            ),
        ],
    )

    def answer(row: Any) -> str:
        return one_line(row.error or row.why if row.output is None else as_text(row.output), 40)

    def table(headers: tuple[str, ...], rows: list[Any]) -> None:
        if rows:
            say()
            print_table(headers, rows[:_SHOWN])
        if rows[_SHOWN:]:
            say(f"And {len(rows) - _SHOWN} more.")

    table(("CASES", "EXPECTED", "ANSWERED"), mix_ups(report))
    accuracy = {name: f"{share:.0%}" for name, share in report.field_accuracy.items()}
    by_field = [(name, count, accuracy.get(name)) for name, count in report.field_errors.items()]
    table(("WRONG FIELD", "CASES", "VALUES RIGHT"), [] if report.confusion else by_field)
    wrong = [(one_line(row.task, 60), one_line(as_text(row.expected), 40), answer(row)) for row in report.wrong]
    table(("WRONG CASE", "EXPECTED", "ANSWERED"), wrong)
    if change:
        say(f"\nAgainst the baseline: {change!r}")
        changed = [*change.lost, *change.gained]
        rows = [
            ("gained" if new.right else "lost", one_line(new.task, 60), answer(old), answer(new))
            for old, new in changed
        ]
        table(("CHANGE", "CASE", "BEFORE", "AFTER"), rows)


def teach(
    examples: Cases,
    agent: OwnAgent = None,
    task: TaskColumn = "task",
    expected: ExpectedColumn = "expected",
    name: Name = None,
    scope: Annotated[str | None, typer.Option(help="The tenant or user that the examples are for.")] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Teach every scope.")] = False,
    ledger: LedgerOption = None,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
) -> None:
    """Add examples to the ledger, all or none. With --agent, each is held to its output type and labels."""
    from reflectory.agent import Agent
    from reflectory.evaluation.cases import read_cases
    from reflectory.settings import load_settings

    count = len(read_cases(examples, task, expected)[0])
    if agent is None:  # Teaching calls no model, so none is loaded.
        stored = load_settings(settings)
        place = ledger or stored.ledger or ledger_location(None)
        learner: Agent[Any] = Agent(executor=str, judge=False, name=name or stored.name, ledger=place)
    else:
        learner = _agent(agent, name=name, ledger=ledger, settings=settings)
    _require_a_lasting_ledger(learner)
    new = learner.teach(examples, scope=scope or None, shared=shared, task=task, expected=expected)
    if as_json:
        print_json({"examples": count, "taught": new})
    else:
        rest = f" The other {count - new:,} were known." if new < count else ""
        say(f"Taught {new:,} example(s) to {learner.name!r} in {learner.ledger.location}.{rest}")


def calibrate(
    cases: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="A random sample of real work. Default: the ledger's judged runs."),
    ] = None,
    agent: OwnAgent = None,
    task: TaskColumn = "task",
    expected: ExpectedColumn = "expected",
    scope: Annotated[str | None, typer.Option(help="The tenant or user whose account it is.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Close the account first, and open an empty one.")] = False,
    score: Score = None,
    max_error: MaxError = None,
    model: Model = None,
    base_url: BaseUrl = None,
    instructions: Instructions = None,
    concurrency: Concurrency = 4,
    name: Name = None,
    ledger: LedgerOption = None,
    settings: SettingsFile = None,
    as_json: JsonOption = False,
) -> None:
    """Earn trust under an error bound from cases with known answers, and learn them. Only read-only tools run."""
    from reflectory.evaluation.cases import read_cases
    from reflectory.ledger.display.bounds import in_account
    from reflectory.settings import load_settings

    # All that can be refused is read before a model is loaded.
    if cases is not None:
        read_cases(cases, task, expected)
    scorer, scope = python_object(score, "--score") if score else None, scope or None
    if agent is None and max_error is None and load_settings(settings).max_error is None:
        raise UsageError("calibrate earns trust under an error bound. Give --max-error, or an --agent that has one.")
    given: dict[str, Any] = {"model": model, "base_url": base_url, "instructions": instructions, "max_error": max_error}
    worker = _agent(agent, may_create=cases is not None, name=name, ledger=ledger, settings=settings, **given)
    _require_a_lasting_ledger(worker)
    report = worker.calibrate(
        cases, task=task, expected=expected, scope=scope, restart=restart, score=scorer, concurrency=concurrency
    )
    of_answers, of_calls = _accounts(worker, scope)
    if as_json:
        shown = set(_OF_THE_ACCOUNT)
        accounts: dict[str, Any] = {"account": of_answers and of_answers.model_dump(include=shown)}
        if of_calls:
            accounts["call_accounts"] = {tool: each.model_dump(include=shown) for tool, each in of_calls.items()}
        print_json(_as_saved(report).to_dict() | accounts)
        return
    _print_report(_as_saved(report), None)
    say()
    if of_answers:
        say(f"The balance is {in_account(of_answers.balance or 0)}. {of_answers.state}")
    for tool, each in of_calls.items():
        say(f"The balance for calls of {tool} is {in_account(each.balance or 0)}. {each.state}")


def _accounts(agent: "Agent[Any]", scope: str | None) -> "tuple[AccountStats | None, dict[str, AccountStats]]":
    """The account of the answers, if they are bounded, and that of each tool whose calls are."""
    from reflectory.ledger.measuring.accounts import account_figures
    from reflectory.nodes.tools.weighing import bound_on, bounded_tools, terms_on

    setup, owner, of_calls = agent._launcher.setup, (agent.name, scope), {}
    with agent.ledger.store.read() as tx:
        of_answers = account_figures(tx, owner, setup.max_error) if setup.max_error else None
        for tool in bounded_tools(setup):
            terms = terms_on(setup, scope, tool, bound_on(setup, tool, setup.tools[tool]))
            assert terms.max_error
            of_calls[tool] = account_figures(tx, owner, terms.max_error, key=terms.key)
    return of_answers, of_calls


def _require_a_lasting_ledger(agent: "Agent[Any]") -> None:
    if agent.ledger.in_memory:
        raise UsageError('This agent has its ledger in memory, so nothing would be kept. Give it ledger="runs.db".')


def _agent(spec: str | None, *, may_create: bool = False, **options: Any) -> "Agent[Any]":
    from reflectory.agent import Agent
    from reflectory.settings import load_settings

    given = {name: value for name, value in options.items() if value is not None}
    if spec is not None:
        return own_agent(spec, given)
    stored = load_settings(given.get("settings"))
    given["ledger"] = open_ledger(given.get("ledger", stored.ledger), must_exist=not may_create)
    return Agent(given.pop("model", None if stored.model else "local"), **given)
