"""Checks of what an agent does: `called` for its outcome, and `known_values` as a guard of each call."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reflectory.checks.making import PASS, fail, whole_number
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.attempts import StepResult, StepStatus
from reflectory.nodes.data.calls import Decision, ToolCall
from reflectory.nodes.data.checks import Check, Verdict
from reflectory.nodes.data.kinds import Texts, checked, listed
from reflectory.nodes.data.values import as_json, as_text

_ADDRESS = re.compile(r"[^\s@,;<>]{1,64}@[^\s@,;<>.]{1,63}(?:\.[^\s@,;<>.]{1,63})+|[a-z]{3,5}://\S+", re.I)
_CODE = re.compile(r"#\d+|[A-Z]{1,4}\d[A-Z\d-]*|[A-Za-z]{1,12}(?:[-_][A-Za-z]*\d[\w-]*)|[\da-fA-F-]{32,36}|0\d{4,}")
_IS_ID = {"id", "uuid", "guid", "email", "address", "recipient", "url", "uri", "iban", "phone", "sku", "cc", "bcc"}
_HAS_ID = {"order", "customer", "user", "account", "invoice", "ticket", "booking", "ref", "reference", "payment"}
_IS_NO_ID = {"format", "encoding", "quarter", "period", "size", "model", "version", "unit", "date", "time", "timezone"}
_IS_PROSE = {"body", "text", "message", "content", "subject", "title", "note", "comment", "reason", "description"}


def called(tool: Any, *, times: int | None = None, args: Mapping[str, Any] | None = None) -> Check:
    """The run made a successful call of this tool: exactly `times` if given, and with these `args` among its own.

    A call that failed, that a guard refused or that a person declined does not count. If a person declined the
    call, or changed these `args`, and the attempt ends without it, the run stops as `declined` and is not retried.
    """
    name = _name(tool)
    times = None if times is None else whole_number(times, "called(times=...)")
    if not isinstance(args, Mapping | None):
        raise UsageError(f'called(args=...) takes a mapping, such as {{"order": "A-1"}}, not {args!r}.')
    wanted = as_json(args or {})
    call = name + (f" with {as_text(wanted)}" if wanted else "")
    how_often = "" if times is None else " once" if times == 1 else f" {times} times"

    def was_called(output: Any, steps: Sequence[StepResult]) -> Verdict:
        ours = [step for step in steps if step.tool == name and _has(step.args, wanted)]
        made = sum(step.ok for step in ours)
        if made == times or (made and times is None):
            return PASS
        if any(step.status is StepStatus.DECLINED for step in ours):
            return fail(f"A person declined the call of {call}.")
        advice = f"Call it{how_often}." if times is None or made < times else f"The limit is {times}."
        return fail(f"The tool {call} was called {made} times. {advice}")

    def veto(steps: Sequence[StepResult], decisions: Sequence[Decision]) -> str | None:
        ours = [step for step in steps if step.tool == name and _has(step.args, wanted)]
        if sum(step.ok for step in ours) >= (1 if times is None else times):
            return None
        if any(step.status is StepStatus.DECLINED for step in ours):
            return f"A person declined the call of {call}."
        for edit in (each for each in decisions if each.type == "edit" and each.call.tool == name):
            if _has(edit.call.args, wanted) and not _has(edit.args, wanted):
                return f"A person declined the call of {call}, and changed its arguments to {as_text(edit.args)}."
        return None

    requirement = f"Do not call {call}." if times == 0 else f"Call the tool {call}{how_often}."
    return Check(was_called, "called", requirement, _veto=veto)


def known_values(tools: Iterable[Any] | None = None, args: Iterable[str] | None = None) -> Check:
    """A guard that refuses an id or address which the model made up.

    The value must stand in the task, the instructions, the sources, the history, the tool's own description or a
    tool's result. A recalled example does not count. `tools` names the tools to guard (all). `args` names the
    arguments whose every value must be known. Without it, ids are told by the argument's name, such as `order_id`
    or `email`, and by their look, such as "A-1042", a UUID, an email address or a URL.
    """
    guarded = None if tools is None else tuple(map(_name, listed(tools)))
    named = None if args is None else tuple(checked(Texts, args, "known_values(args=...)"))
    if guarded == () or named == ():
        raise UsageError("known_values was given an empty list, so it would guard nothing. Leave that argument out.")

    def are_known(call: ToolCall, task: str, context: Sequence[str]) -> Verdict:
        if not isinstance(call, ToolCall):
            raise UsageError("known_values looks at tool calls. Give it in guards=, not in checks=")
        if guarded is not None and call.tool not in guarded:
            return PASS
        known = _folded(re.sub(r"\\+[nrt]", " ", "\n".join([task, *context])))
        for name, value in _identifiers(call.args, named):
            if not _stands_in(_folded(value), known):
                said = f"The {name} {value!r} is not in the task or in any tool's result."
                return fail(f"{said} Do not guess: look it up with a tool first.")
        return PASS

    # With these, an agent can refuse a misspelt name, and adds its instructions and a person's words to the context.
    vars(are_known).update(tools=guarded or (), reads_instructions=True)
    return Check(are_known, "known_values")


def _identifiers(value: Any, named: Sequence[str] | None, name: str = "", chosen: bool = False) -> Iterator[Any]:
    """Each argument's name and value that must be known, at any depth."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _identifiers(item, named, key, chosen or key in (named or ()))
    elif isinstance(value, list):
        for item in value:
            yield from _identifiers(item, named, name, chosen)
    elif (named is None or chosen) and not isinstance(value, bool | None) and (text := as_text(value).strip()):
        yield from ((name, each) for each in _parts(text) if chosen or _is_identifier(name, each))


def _parts(text: str) -> list[str]:
    """The addresses in "Ann <a@x.org>, b@x.org", or else the text itself."""
    addresses = _ADDRESS.findall(text) if "@" in text and len(text) < 2000 else []
    return addresses if addresses and len(text.split()) <= 4 * len(addresses) else [text]


def _is_identifier(name: str, text: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [""]
    *before, last = (re.sub(r"(?<=ss)es$|(?<!s)s$", "", word.lower()) for word in words)  # In the singular.
    if last in _IS_ID or _ADDRESS.fullmatch(text):
        return True
    if last in _IS_NO_ID or last in _IS_PROSE:
        return False
    kind = before[-1] if before and last in ("number", "no", "num", "code") else last
    return bool(_CODE.fullmatch(text) or (kind in _HAS_ID and re.fullmatch(r"\S*\d\S*", text)))


def _stands_in(value: str, known: str) -> bool:
    """As a whole: 42 is not in 1042 or 42.50, nor is bob@x.org in jim.bob@x.org."""
    value = value.removeprefix("#")
    joined = r"[.+-]" if "@" in value else r"\d[.:]|\d-"
    for match in re.finditer(rf"(?<![a-z0-9_]){re.escape(value)}(?![a-z0-9_@]|[.-][a-z0-9]|:\d)", known):
        if not re.search(rf"(?:{joined})\Z", known[max(match.start() - 2, 0) : match.start()]):
            return True
    return False


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _has(args: Any, wanted: Mapping[str, Any]) -> bool:
    given = as_json(args) if isinstance(args, Mapping) else {}
    return all(name in given and as_text(given[name]) == as_text(value) for name, value in wanted.items())


def _name(tool: Any) -> str:
    name = tool if isinstance(tool, str) else getattr(tool, "name", None) or getattr(tool, "__name__", None)
    if not (isinstance(name, str) and name.strip()):
        raise UsageError(f"A tool is named by its name, or given as it is, not as {tool!r}.")
    return name
