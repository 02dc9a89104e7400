"""What an agent answers with: text, a record or a label. Feedback, evaluation and the error bound all ask its kind."""

import contextlib
import functools
import json
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.ledger import answers
from reflectory.ledger.records.written import DIGESTS, IGNORES_CASE, SETS
from reflectory.ledger.redaction import Redact, scrub
from reflectory.nodes.answers.parts import parts_of, sets_in
from reflectory.nodes.checks.protocol import Check
from reflectory.nodes.llm import parsing
from reflectory.nodes.llm.labels import label_checks, labels_of
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.values import as_json, as_text

_ZEROS_AT_THE_END = re.compile(r"(-?\d+)\.0+")


class Kind:
    """A kind of answer. It compares values, such as `result.output`; `read` and `read_reply` make those."""

    def read(self, answer: Any) -> Any:
        """A person's answer as a value, or a `ValueError` that says why it is none."""
        return answer

    def read_reply(self, reply: str) -> Any:
        """A stored reply as the value that its run made of it. A reply that made none stays text."""
        return reply

    def parts(self, value: Any) -> Any:
        """The value as nested dicts and lists, with only what counts in a comparison."""
        raise NotImplementedError

    def differences(self, ours: Any, theirs: Any) -> list[str]:
        """The fields in which two values differ, with "" for the whole."""
        return list(answers.differences(self.parts(ours), self.parts(theirs)))

    def same(self, ours: Any, theirs: Any) -> bool:
        return not self.differences(ours, theirs)

    def same_reply(self, one: str, other: str) -> bool:
        return one == other or self.same(self.read_reply(one), self.read_reply(other))

    def survives_json(self, value: Any) -> bool:
        """Whether a value's JSON says all of it. That of a `SecretStr` or of an excluded field does not."""
        return self.same(self.read_reply(as_text(value)), value)

    def label_of(self, text: str) -> str | None:
        """One spelling for each answer of a closed set, and None for any other text. Ledgers store it."""
        return None

    def for_ledger(self, value: Any, redact: Redact) -> dict[str, Any]:
        """What a ledger needs to know this answer again when it has no agent to ask. It holds no user's text."""
        return {}


class Text(Kind):
    """An answer without a type. A text that is all a number or JSON counts as that value."""

    def parts(self, value: Any) -> Any:
        return answers.read(as_text(value))


class Record(Kind):
    """An answer of the agent's output type. Its fields compare by their own types."""

    def __init__(self, output: TypeAdapter[Any]) -> None:
        self._output = output

    def read(self, answer: Any) -> Any:
        """A person may call a field by its name, as `model_dump` does, where a model has to use the alias."""
        if not isinstance(answer, str):
            with contextlib.suppress(ValidationError):
                return self._output.validate_python(answer, by_name=True)
        text = as_text(answer)
        if (structure := answers.structure_in(text)) is not None:
            with contextlib.suppress(ValueError):
                return self._output.validate_json(json.dumps(structure, allow_nan=False), by_name=True)
        try:
            return parsing.typed(text, self._output)
        except ValueError:
            return parsing.typed(answers.visible(text), self._output)

    def read_reply(self, reply: str) -> Any:
        try:
            return parsing.typed(reply, self._output)
        except Exception:  # The user's validators may raise anything.
            return reply

    def parts(self, value: Any) -> Any:
        return parts_of(value)

    def for_ledger(self, value: Any, redact: Redact) -> dict[str, Any]:
        try:
            written = {self._output.dump_json(value, by_alias=alias, warnings=False) for alias in (True, False)}
        except ValueError:
            return {}
        # The hash of a secret could be guessed at, so it is of the text as the ledger would store it.
        sets = sorted({answers.digest_of_set(scrub(as_json(each), secrets=redact)) for each in sets_in(value)})
        digests = sorted(answers.digest_of(scrub(text.decode(), secrets=redact), sets) for text in written)
        return {DIGESTS: digests, SETS: sets} if sets else {DIGESTS: digests}


class Label(Kind):
    """One of a closed set of answers, which `one_of` or the output type lists."""

    def __init__(self, output: TypeAdapter[Any] | None, *checks: Check) -> None:
        self._output, self._checks = output, checks
        self._record = Record(output) if output else None
        self._cached_label = functools.lru_cache(maxsize=4096)(self._label)

    def read(self, answer: Any) -> Any:
        if self._record:
            return self._record.read(answer)
        text = as_text(answer)
        if self.label_of(text) is not None:
            return answer
        # A spreadsheet may save the label 16 as 16.00.
        whole = _ZEROS_AT_THE_END.fullmatch(text := answers.visible(text))
        return whole[1] if whole and self.label_of(whole[1]) else text

    def read_reply(self, reply: str) -> Any:
        return self._record.read_reply(reply) if self._record else reply

    def parts(self, value: Any) -> Any:
        parts = parts_of(value) if self._record else as_text(value)
        return parts.casefold() if isinstance(parts, str) and self._ignores_case(parts) else parts

    def label_of(self, text: str) -> str | None:
        return self._cached_label(text)

    def for_ledger(self, value: Any, redact: Redact) -> dict[str, Any]:
        if self._record and not isinstance(as_json(value), str):
            return self._record.for_ledger(value, redact)
        return {IGNORES_CASE: self._ignores_case(as_text(value))}

    def _label(self, text: str) -> str | None:
        try:
            value = parsing.typed(text, self._output) if self._output else text.strip()
        except ValueError:
            return None
        if not all(check(value) for check in self._checks):
            return None
        if not isinstance(plain := as_json(value), str):
            return json.dumps(plain, ensure_ascii=False, sort_keys=True)
        return plain.casefold() if self._ignores_case(plain) else plain

    def _ignores_case(self, label: str) -> bool:
        return bool(self._checks) and all(check(label.swapcase()) for check in self._checks)


def kind_of(setup: Setup) -> Kind:
    """The kind of an agent's answers."""
    return _kind(setup.output, *label_checks(setup.checks))


@functools.lru_cache(maxsize=256)
def _kind(output: TypeAdapter[Any] | None, *checks: Check) -> Kind:
    if labels_of(output, *checks).closed:
        return Label(output, *checks)
    return Record(output) if output else Text()
