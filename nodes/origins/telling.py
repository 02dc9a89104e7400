"""Where a value came from, in a sentence for the person who decides on the call."""

from collections.abc import Sequence

from reflectory.ledger.text import clip
from reflectory.nodes.origins.finding import Finding, Known, Path
from reflectory.nodes.origins.picks import Picks
from reflectory.nodes.origins.records import KEY, PLACED

_MOST_SENTENCES = 6
_IN_WORDS = {
    "task": "in the task",
    "person": "in what a reviewer said",
    "instructions": "in the instructions or the tool's description",
    "source": "in the text of a source",
}


def by_argument(findings: Sequence[Finding], picks: Picks) -> dict[str, str]:
    """For each argument, the sentences about its values. Of many values, those from nowhere are told of first."""
    grouped: dict[str, list[Finding]] = {}
    for finding in findings:
        grouped.setdefault(str(finding.path[0]), []).append(finding)
    told = {}
    for name, values in grouped.items():
        shown = values if len(values) <= _MOST_SENTENCES else sorted(values, key=lambda each: each.where != "nowhere")
        sentences = [f"{origin_of(each, picks)}." for each in shown[:_MOST_SENTENCES]]
        if (more := len(values) - _MOST_SENTENCES) > 0:
            lost = sum(each.where == "nowhere" for each in shown[_MOST_SENTENCES:])
            sentences.append(f"Of {more:,} more values, {lost:,} are in neither the task nor any result.")
        told[name] = " ".join(sentences)
    return told


def origin_of(finding: Finding, picks: Picks) -> str:
    """As in "`cents` is the `total` of A-1042, the only late one of 3 from `orders`"."""
    piece = f"{finding.value!r} in " if finding.is_within else ""
    subject = f"{piece}{named(finding.path)} is" + " 100 times" * finding.is_scaled
    if finding.where == "switch":
        return f"{subject} set to {finding.value!r}"
    if finding.where == "default":
        return f"{subject} the tool's default"
    if finding.known is None:
        return f"{subject} in neither the task nor any result"
    if finding.where != "field":
        where = _IN_WORDS.get(finding.where, f"in the text of the result of `{finding.known.origin.tool}`")
        is_earlier = finding.where == "task" and finding.known.place > 0
        return f"{subject}{' a figure' * finding.is_scaled} {'in an earlier message' if is_earlier else where}"
    field, source, record = finding.fields[0], source_of(finding.known), finding.record
    if record is None:
        return f"{subject} the `{field}` of several records from {source}"
    picked, name = picks.how_picked(record, source), picks.name_of(record)
    if field == KEY or str(finding.value) in (name, record.name) or record.is_plain:
        return f"{subject} {picked}"
    part = f"the `{field}` of" if not PLACED.fullmatch(field) else "a value in"
    return f"{subject} {part} " + (f"{clip(name, 80)}, {picked}" if name else picked)


def named(path: Path) -> str:
    return f"`{'.'.join(map(str, path))}`"


def source_of(known: Known) -> str:
    return f"`{known.origin.tool}`" if known.origin.tool else "a source"
