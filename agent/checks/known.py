"""`known_values`, the guard that asks where each id in a call came from."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reflectory.checks.making import PASS, fail, tool_name
from reflectory.checks.naming import gives_id
from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.errors import UsageError
from reflectory.nodes.checks.protocol import Check, Verdict
from reflectory.nodes.options.validation import Texts, checked, listed
from reflectory.nodes.origins.identifiers import identifiers, is_key, places
from reflectory.nodes.origins.origin import Origin
from reflectory.nodes.values import as_text


def known_values(tools: Iterable[Any] | None = None, args: Iterable[str] | None = None) -> Check:
    """A guard that refuses an id or address which the model made up.

    The value must come from a person, the instructions, the sources, the tool's own description or a tool's result,
    in this run or in the history. These do not count:

    - What the model itself said, a recalled example, and a tool's error.
    - A result that repeats what its call was handed, as "No results for Z-999" does. A record with that id, in the
      list that a search returns, does count.
    - Words that merely occur in the task, such as "refund" or "the late order". A plain word is an id where it is
      quoted or used as a name, as in "Lock the user alice". That is told by rules for English, so in another
      language put such an id in quotes.

    `tools` names the tools to guard (all). `args` names the arguments whose every value must be known. Without it,
    ids are told by the argument's name, such as `order_id` or `email`, and by their look, such as "A-1042", a UUID,
    an email address or a URL.
    """
    guarded = None if tools is None else tuple(map(tool_name, listed(tools)))
    named = None if args is None else tuple(checked(Texts, args, "known_values(args=...)"))
    if guarded == () or named == ():
        raise UsageError("known_values was given an empty list, so it would guard nothing. Leave that argument out.")

    def are_known(call: ToolCall, task: str, context: Sequence[Origin | str]) -> Verdict:
        if not isinstance(call, ToolCall):
            raise UsageError("known_values looks at tool calls. Give it in guards=, not in checks=")
        if guarded is not None and call.tool not in guarded:
            return PASS
        # A guard of the user's that calls this one hands on plain texts.
        origins = [Origin(task), *(Origin(each, "source") if isinstance(each, str) else each for each in context)]
        for name, value in identifiers(call.args, named):
            if not any(_comes_from(origin, value, name, call.tool) for origin in origins):
                said = f"The {name} {value!r} is not in the task as an id, and no tool has found it."
                return fail(f"{said} Do not guess: look it up with a tool first.")
        return PASS

    return Check(are_known, "known_values", _tools=guarded or (), _reads_origins=True)


def _comes_from(origin: Origin, value: str, argument: str, tool: str) -> bool:
    found = places(value, _unescaped(origin.text))
    if not any(gives_id(place, argument, tool, is_data=origin.is_data) for place in found):
        return False
    handed_as = [name for name, given in origin.handed.items() if _holds(given, value)]
    if not handed_as:
        return True
    # A look-up by id lists the ids that it could not find, too. A search lists only records that exist.
    return not any(map(is_key, handed_as)) and value.casefold() in _listed_ids(origin.text)


def _holds(argument: Any, value: str) -> bool:
    return any(places(value, _unescaped(as_text(argument)), any_punctuation=True))


def _listed_ids(result: str) -> Iterator[str]:
    """The ids of the records in a result that is a list, or that has one among its fields."""
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        return
    for field in data.values() if isinstance(data, dict) else [data]:
        for record in field if isinstance(field, list) else ():
            if isinstance(record, dict) and not record.get("error") and record.get("found") is not False:
                yield from (as_text(item).casefold() for name, item in record.items() if is_key(name))


def _unescaped(text: str) -> str:
    """In JSON, a line break is written with a letter, which would join the word after it."""
    return re.sub(r"\\[nrt]", "\n", text)
