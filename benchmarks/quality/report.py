"""Turn saved outcomes into Markdown tables."""

from pathlib import Path

from benchmarks.quality import results
from benchmarks.quality.evaluations import report_of
from benchmarks.quality.results import Suite


def report(folder: Path, images: Path | None = None) -> str:
    suites = {name: _scored(folder / name) for name in ("mbpp", "ifeval")}
    suites = {name: suite for name, suite in suites.items() if suite}
    actions = _scored(folder / "workbench")
    if not (suites or actions):
        return f"There are no results in {folder}. Run a suite first."
    if images and suites:
        from benchmarks.quality.plots import draw

        draw(suites, images)
    tables = {name: table(suite, "reflectory") for name, suite in suites.items()}
    for title, taught in (("taught templates", True), ("other templates", False)) if actions else ():
        part = {
            arm: {id: each for id, each in of.items() if each.marks["taught"] == taught} for arm, of in actions.items()
        }
        tables[f"workbench, {title}"] = table_of_actions({arm: outcomes for arm, outcomes in part.items() if outcomes})
    return "\n\n".join(f"{name}\n\n{rows}" for name, rows in tables.items())


def table_of_actions(suite: Suite) -> str:
    """Where a wrong run may also have changed data, or have been reported as ok."""
    rows = [
        "| Arm | Tasks | Right | Rightly did nothing | Data wrongly changed | Wrong, but `ok` | Tokens | Uncached "
        "| Lead of `taught`, points | Token ratio |",
        "|---|" + "--:|" * 9,
    ]
    for arm, outcomes in suite.items():
        every, count = outcomes.values(), len(outcomes)
        report, idle = report_of(arm, every), [each.right for each in every if each.marks["idle"]]
        harmed, (low, high) = sum(each.marks["harm"] for each in every), report.interval
        cells = [
            f"`{arm}` | {count} | {report.accuracy:.0%} ({100 * low:.0f} to {100 * high:.0f})",
            f"{sum(idle)} of {len(idle)}",
            f"{harmed} ({harmed / count:.0%}) | {report.false_successes} ({report.false_successes / count:.0%})",
            f"{report.usage.total_tokens / count:,.0f} | {sum(each.uncached for each in every) / count:,.0f}",
            _versus(suite, "taught", arm),
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def table(suite: Suite, product: str) -> str:
    """Each arm, and the product on the problems that both have run."""
    rows = [
        f"| Arm | Problems | Right | Tokens | Calls | Lead of `{product}`, points | Token ratio |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for arm, outcomes in suite.items():
        report, count = report_of(arm, outcomes.values()), len(outcomes)
        low, high = (100 * end for end in report.interval)
        right = f"{report.accuracy:.0%} ({low:.0f} to {high:.0f})"
        costs = f"{report.usage.total_tokens / count:,.0f} | {report.usage.calls / count:.2f}"
        rows.append(f"| `{arm}` | {count} | {right} | {costs} | {_versus(suite, product, arm)} |")
    return "\n".join(rows)


def _versus(suite: Suite, product: str, arm: str) -> str:
    if arm == product or not (shared := suite[arm].keys() & suite.get(product, {}).keys()):
        return " | "
    ours, theirs = (report_of(name, (suite[name][id] for id in shared)) for name in (product, arm))
    change = ours.compare(theirs)
    gain, low, high = (100 * value for value in (change.difference, *change.interval))
    ratio = f"{ours.usage.total_tokens / theirs.usage.total_tokens:.2f}" if theirs.usage.total_tokens else ""
    return f"{gain:+.0f} ({low:+.0f} to {high:+.0f}) | {ratio}"


def _scored(folder: Path) -> Suite:
    suite = {file.stem: results.load(file) for file in sorted(folder.glob("*.jsonl"), key=lambda file: file.stem)}
    return {arm: outcomes for arm, outcomes in suite.items() if outcomes}
