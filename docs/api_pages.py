"""Writes the pages in docs/api from the docstrings, as plain Markdown. Run it with `make api`.

With `--check` it writes nothing, and fails if a page is stale. Either way it fails on a public name that is on no page
or has no docstring.
"""

import re
import sys
from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
# Each page's title, opening and names, which are below `reflectory`. A module stands for all that it exports.
PAGES = {
    "agent": (
        "Agent",
        "`Agent` and what you give it. Import these names from `reflectory`, unless a heading shows a longer path. "
        "`Agent.reflect` has [a page of its own](reflect.md).",
        """Agent Limits once read_only Policy Plan Step models.resolve_model settings.load_settings settings.Settings
        prompts.Prompts""",
    ),
    "results": (
        "Results and errors",
        "What a run gives back. `Result`, `outcome`, the three enums and the errors of a run are in `reflectory`. You "
        "get the other objects from a result, and need not import them. The enums are `StrEnum`s, and may gain "
        "members.",
        """Result outcome Status StopReason Strategy ledger.trust.claims.Claim ledger.trust.claims.FieldClaim
        nodes.citations.Citation nodes.citations.Grounding nodes.citations.Statement
        nodes.attempts.records.Attempt nodes.attempts.records.StepResult
        nodes.attempts.records.Usage nodes.attempts.records.Reflection nodes.attempts.records.Issue
        ledger.decisions.ToolCall result.Attempts result.Results running.goals.GoalResult ReflectoryError UsageError
        RunFailedError AlreadyDecidedError NoEffectError""",
    ),
    "checks": ("Checks", "Import them with `from reflectory import checks, Verdict`.", "checks Verdict"),
    "evaluation": (
        "Reports",
        "What [`Agent.evaluate`](agent.md#reflectory.Agent.evaluate) and "
        "[`Agent.review`](agent.md#reflectory.Agent.review) give back. Import `Report` from `reflectory`.",
        """Report evaluation.rows.Row evaluation.comparison.Comparison evaluation.comparison.Change
        ledger.learning.review.Review nodes.routines.describing.Routines nodes.routines.describing.Routine""",
    ),
    "ledger": (
        "Ledger",
        "Import `Ledger` from `reflectory`, and `Entry`, `Lesson`, `Memory`, `Stats`, `Verification`, "
        "`LocalEmbeddings` and the errors "
        "from `reflectory.ledger`. [Stores and formats](../reference/storage.md) describes what it writes.",
        """Ledger ledger.Entry ledger.decisions.Decision ledger.Lesson ledger.Memory ledger.Stats ledger.LocalEmbeddings
        ledger.stats.StrategyStats ledger.bounds.BoundStats ledger.bounds.Period ledger.bounds.CurvePoint
        ledger.bounds.AccountStats ledger.bounds.LabelStats ledger.bounds.FieldStats ledger.bounds.CallStats
        ledger.Verification ledger.learning.erasure.Erased ledger.schedule.views.agenda.Agenda
        ledger.schedule.deadlines.Notice ledger.schedule.reflecting.Completion ledger.schedule.regoal.Regoal
        ledger.schedule.habits.evidence.Suggestion ledger.schedule.views.review.WeekReview ledger.LedgerError
        ledger.NotFoundError ledger_tools.ledger_tools""",
    ),
    "apps": (
        "Middleware, parts and events",
        "The modules for [putting the agent in an app](../guide/apps.md), on a cluster or under test.",
        "middleware.ReflectionMiddleware parts events ray testing",
    ),
    "reflect": (
        "Reviews of other work",
        "`Agent.reflect`, and what it gives back at each of its four levels.",
        "Agent.reflect Agent.areflect levels",
    ),
}
LISTED = [name for _, _, names in PAGES.values() for name in names.split()]
NOTICE = "<!-- `make api` writes this page from the docstrings. Change those, or docs/api_pages.py. -->"
INTERNAL_WITH_ALL = ("reflectory.running.batching",)
# Members that pydantic, LangChain or our own code use. No user does.
PLUMBING = re.compile(
    r".*\.(_\w*|model_config|state_schema|bind_tools|job|a?invoke|a?(before|after|wrap)_\w+)"
    r"|Ledger\.(add_examples|prune_cutoff|record_run|require_run|scheduler|strategy_record|verdict_record)"
    r"|Ledger\.(classifier|trust|vectors)|Claim\.(but|in_doubt|origin|served|label|booking)"
    r"|Policy\.(allows|cleaned|excerpt|screen)|Limits\.overridden_by|Step\.needs|Row\.scrubbed|Grounding\.with_metadata"
)
SECTION = re.compile(r"^(Args|Attributes):\n((?: +.*\n?)+)", re.MULTILINE)


def page(package, title, opening, names):
    things = [each for name in names.split() for each in with_exports(package[name])]
    contents = " · ".join(f"[{heading(each)}](#{each.path})" for each in things)
    blocks = [f"# {title}", NOTICE, opening, contents, *(block for each in things for block in described(each, 2))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def with_exports(thing):
    return [thing, *exports(thing)] if thing.is_module else [thing]


def exports(module):
    return [module[name] for name in module.exports or ()]


def heading(thing):
    """The name as it is imported, or alone for one that users get from a call."""
    path = thing.path.removeprefix("reflectory.")
    is_imported = path.count(".") == 1 and not path.startswith(("ledger.", "result."))
    return path if is_imported or thing.is_module else thing.name


def described(thing, level, owner=None):
    """The blocks of Markdown for a module, a function, or a class with its members."""
    path, title = (
        (f"{owner.path}.{thing.name}", f"{owner.name}.{thing.name}") if owner else (thing.path, heading(thing))
    )
    yield f'<a id="{path}"></a>'
    yield f"{'#' * level} {title}"
    own_init = thing.is_class and thing.members.get("__init__")
    if thing.is_function or (own_init and own_init.lineno):  # A dataclass's has no line, and repeats its fields.
        yield f"```py\n{signature(thing.name, own_init or thing)}\n```"
    yield prose(thing)
    if own_init:
        yield prose(own_init)
    yield listed("Attributes", fields(thing))
    if level == 2:
        yield f"Source: [{source(thing)}](../../{source(thing)})"
    for member in members(thing):
        # A method without a docstring overrides one that has it. One in LISTED has a place of its own.
        if member.is_function and member.docstring and f"{thing.name}.{member.name}" not in LISTED:
            yield from described(member, level + 1, thing)


def prose(thing):
    """The docstring with its arguments as a list. Its attributes are left to `fields`, which adds their types."""

    def rewritten(section):
        return listed("Arguments", items(section[2])) + "\n" if section[1] == "Args" else ""

    return SECTION.sub(rewritten, told(thing)).strip()


def told(thing):
    return thing.docstring.value if thing.docstring else ""


def members(thing):
    """A class's public members, with those that it inherits."""
    found = {**thing.members, **thing.inherited_members}.values() if thing.is_class else ()
    return [each for each in found if not PLUMBING.fullmatch(f"{thing.name}.{each.name}")]


def items(section):
    """The entries of an `Args:` or `Attributes:` section, by name."""
    return {name: " ".join(text.split()) for name, text in re.findall(r"(?m)^ {4}(\S.*?): (.*(?:\n {5}.*)*)", section)}


def fields(thing):
    """A class's fields and properties with their types, each with what its own docstring or the class's says."""
    kinds = [*reversed(thing.mro()), thing] if thing.is_class else ()
    sections = (text for kind in kinds for title, text in SECTION.findall(told(kind)) if title == "Attributes")
    said, found = items("\n".join(sections)), {}
    for each in (each for each in members(thing) if each.is_attribute):
        is_fixed_text = not each.annotation and str(each.value).startswith("'")  # As an enum's member is.
        label = f"{each.name} = {each.value}" if is_fixed_text else typed(each)
        found[label] = " ".join(told(each).split()) or said.pop(each.name, "")
    return found | said


def listed(title, entries):
    lines = [f"- `{name}`: {text}" if text else f"- `{name}`" for name, text in entries.items()]
    return "\n".join([f"**{title}**\n", *lines]) if lines else ""


def typed(each):
    kind = each.annotation
    if str(kind).startswith("Annotated["):  # The rest is for pydantic.
        kind = kind.slice.elements[0]
    return f"{each.name}: {kind}" if kind else each.name


def signature(name, function):
    stars, written = {"variadic positional": "*", "variadic keyword": "**"}, []
    for each in (each for each in function.parameters if each.name not in ("self", "cls")):
        if each.kind.value == "keyword-only" and not any(text.startswith("*") for text in written):
            written.append("*")
        default = "" if each.required or each.kind.value in stars else f" = {each.default}"
        written.append(stars.get(each.kind.value, "") + typed(each) + default)
    start = f"{'async ' * ('async' in function.labels)}{name}("
    end = ")" if function.name == "__init__" else f") -> {function.returns}"
    line = start + ", ".join(written) + end
    return line if len(line) <= 100 else "\n".join([start, *(f"    {text}," for text in written), end])


def source(thing):
    """Its file in the repository, where the package's own folder is `agent`."""
    path = thing.filepath.relative_to(ROOT / "build/layout/reflectory")
    return (path if (ROOT / path).exists() and path.parent.name else "agent" / path).as_posix()


def gaps(package):
    """Every public name must be on a page, and must say what it is."""
    shown = [each for name in LISTED for each in with_exports(package[name])]
    homes = {each.canonical_path for each in shown}
    for each in (each for module in modules(package) for each in exports(module)):
        if each.canonical_path not in homes:
            yield f"{each.path} is public, but on no page. Add it to PAGES in docs/api_pages.py."
    for thing in shown:
        lacking = [each for each in members(thing) if not is_explained(each, thing)]
        for each in lacking if thing.docstring else [thing, *lacking]:
            yield f"{each.path} is public, but has no docstring."


def modules(module):
    if module.path not in INTERNAL_WITH_ALL:
        yield module
    for member in module.members.values():
        if not member.is_alias and member.is_module:
            yield from modules(member)


def is_explained(member, kind):
    """A field needs no docstring of its own if that of its class names it, in backticks or under `Attributes:`."""
    kinds = (kind, *kind.mro())
    if any(member.name in each.members and each.members[member.name].docstring for each in kinds):
        return True
    named = re.compile(rf"`{member.name}`|^ +{member.name}:", re.MULTILINE | re.IGNORECASE)
    return member.is_attribute and any(named.search(told(each)) for each in kinds)


def main():
    package = griffe.load("reflectory", search_paths=[ROOT / "build/layout"], allow_inspection=False)
    problems = sorted(set(gaps(package)))
    for name, parts in PAGES.items():
        path, text = ROOT / f"docs/api/{name}.md", page(package, *parts)
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            problems.append(f"docs/api/{name}.md is behind the docstrings. Run `make api`, and commit the pages.")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
