"""Turn saved outcomes into Markdown tables."""

from pathlib import Path

from benchmarks.quality import results
from benchmarks.quality.intervals import paired
from benchmarks.quality.results import Outcome, Suite

_PRODUCT = {"mbpp": "reflectory", "ifeval": "reflectory", "banking77": "recall"}


def report(folder: Path, images: Path | None = None) -> str:
    suites = {name: _scored(folder / name) for name in _PRODUCT}
    suites = {name: suite for name, suite in suites.items() if suite}
    if not suites:
        return f"There are no results in {folder}. Run a suite first."
    if images:
        from benchmarks.quality.plots import draw

        draw(suites, images)
    return "\n\n".join(f"{name}\n\n{table(suite, _PRODUCT[name])}" for name, suite in suites.items())


def table(suite: Suite, product: str) -> str:
    """Each arm, and the product on the problems that both have run."""
    rows = [
        f"| Arm | Problems | Right | Tokens | Calls | Lead of `{product}`, points | Token ratio |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for arm, outcomes in suite.items():
        count, every = len(outcomes), outcomes.values()
        right, tokens, calls = (sum(getattr(each, name) for each in every) for name in ("right", "tokens", "calls"))
        pairs = [(suite[product][id], each) for id, each in outcomes.items() if id in suite.get(product, ())]
        versus = _versus(pairs) if pairs and arm != product else " | "
        rows.append(
            f"| `{arm}` | {count} | {right / count:.0%} | {tokens / count:,.0f} | {calls / count:.2f} | {versus} |"
        )
    return "\n".join(rows)


def _versus(pairs: list[tuple[Outcome, Outcome]]) -> str:
    gain, low, high = (100 * value for value in paired([(ours.right, theirs.right) for ours, theirs in pairs]))
    our_tokens, their_tokens = (sum(each.tokens for each in side) for side in zip(*pairs, strict=True))
    return f"{gain:+.0f} ({low:+.0f} to {high:+.0f}) | " + (f"{our_tokens / their_tokens:.2f}" if their_tokens else "")


def _scored(folder: Path) -> Suite:
    suite = {file.stem: results.load(file) for file in sorted(folder.glob("*.jsonl"), key=lambda file: file.stem)}
    if "right-wrong" in suite:  # It also answered the messages that filled its ledger.
        suite["right-wrong"] = {id: each for id, each in suite["right-wrong"].items() if id in suite.get("recall", ())}
    return {arm: outcomes for arm, outcomes in suite.items() if outcomes}
