"""Following a program: from the results so far to the next calls, to the ending, or to why the model must take over."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.effects import CONFIRMED
from reflectory.ledger.numerals import number_in
from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.llm.messages import split_output
from reflectory.nodes.options.limits import MAX_PLAN_STEPS
from reflectory.nodes.origins.records import Record, records_in
from reflectory.nodes.origins.spelling import plain
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.routine import EACH, Call, Progress, Source
from reflectory.nodes.routines import days, describing, filling, rules, vetting
from reflectory.nodes.routines.results import gist_of, is_an_empty_list, is_as_usual, tells_of_more, wrapping_of
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run


class StopError(Exception):
    """The routine cannot go on without guessing. `has_candidates` says that it had records that such tasks act on."""

    def __init__(self, reason: str, *, has_candidates: bool = False) -> None:
        super().__init__(reason)
        self.has_candidates = has_candidates


class Next(NamedTuple):
    """The arguments of each call to make of the program's call at `place`."""

    place: int
    tool: str
    calls: list[dict[str, Any]]


class Follower:
    def __init__(self, run: Run, progress: Progress) -> None:
        self._run, self._progress, self._program = run, progress, progress.program
        turns = run.state.turns or []
        self._results: dict[int, Sequence[StepResult]] = {
            at: turns[turn].results for at, turn in progress.turns.items()
        }
        self._picked: dict[int, list[Record]] = {}

    def next(self) -> Job[Next | None]:
        """None when all is done, or there is nothing to do. It raises `StopError`."""
        for place, call in enumerate(self._program.calls):
            if place in self._results:
                self._require_success(call, self._results[place])
                continue
            if self.found_nothing:
                return None
            calls = yield from self._calls(call)
            for args in calls:
                if problem := arguments.misfit(self._run.setup.tools[call.tool], args):
                    raise StopError(f"its values do not fit: {problem}", has_candidates=call.acts)
            if call.acts and not (yield from self._is_allowed(call, calls)):
                raise StopError("a call may be against the instructions or a lesson", has_candidates=True)
            return Next(place, call.tool, calls)
        return None

    @property
    def found_nothing(self) -> str | None:
        """What was looked for in vain, if that leaves nothing to do."""
        for place, pick in enumerate(self._program.picks):
            if pick.call in self._results and not self._records(place):
                acting = [call for call in self._program.calls[pick.call + 1 :] if call.acts]
                lacks = f"`{self._program.calls[pick.call].tool}` found {describing.nothing_for(pick, self._progress)}"
                if not (pick.may_be_empty and all(place in call.needs for call in acting)):
                    raise StopError(lacks, has_candidates=True)
                return lacks
        return None

    def _is_allowed(self, call: Call, calls: Sequence[dict[str, Any]]) -> Job[bool]:
        records = [each.fields for place in call.needs for each in self._records(place) if len(each.fields) > 1]
        return vetting.is_allowed(self._run, [ToolCall(tool=call.tool, args=args) for args in calls], records)

    def _require_success(self, call: Call, results: Sequence[StepResult]) -> None:
        for result in results:
            if not result.ok:
                raise StopError(f"its call of `{call.tool}` was {result.status}".replace("was failed", "failed"))
            reply = split_output(result.output)[0]
            if call.acts and reply != CONFIRMED and not is_as_usual(gist_of(reply, result.args), call):
                raise StopError(f"`{call.tool}` did not reply as it did in the examples", has_candidates=True)

    def _records(self, place: int) -> list[Record]:
        if place not in self._picked:
            self._picked[place] = self._pick(place)
        return self._picked[place]

    def _pick(self, place: int) -> list[Record]:
        pick, setting = self._program.picks[place], rules.Setting(self._progress.today, self._progress.values)
        [result], tool = self._results[pick.call], self._program.calls[pick.call].tool
        text = split_output(result.output)[0]
        every = records_in(text)
        records = [each for each in every if each.path == pick.path]
        is_read = all(set(pick.fields) <= each.fields.keys() for each in records)
        if result.note or not (is_read if records else is_an_empty_list(text, pick.path)):
            raise StopError(f"the result of `{tool}` is not like those in the examples")
        if (wrapping := wrapping_of(every, pick.path)) not in pick.wrapping:
            name = next(iter(sorted(wrapping.items() ^ pick.wrapping[0].items())))[0]
            raise StopError(f"`{name}` in the result of `{tool}` is not as in the examples", has_candidates=True)
        first, *others = (rules.taken(rule, records, setting) for rule in pick.rules)
        if first is None or any(other != first for other in others):
            raise StopError(f"the examples leave open which records from `{tool}` are meant", has_candidates=True)
        if not first or pick.rules[0].take in ("all", "last"):
            if len(records) == pick.page:
                reason = f"`{tool}` gives at most {pick.page} records, so there may be more"
                raise StopError(reason, has_candidates=True)
            if tells_of_more(text, wrapping):
                raise StopError(f"the result of `{tool}` tells of more records", has_candidates=True)
        for condition in pick.usual:
            if not all(rules.holds(condition, record, setting) for record in first):
                usual = describing.condition(condition, self._progress.values)
                raise StopError(f"in the examples it was always a record where {usual}", has_candidates=True)
        return first

    def _calls(self, call: Call) -> Job[list[dict[str, Any]]]:
        """One, or one for each record of the pick that has several."""
        in_lists = {each.source.pick for each in call.arguments if EACH in each.path and each.source.kind == "field"}
        several = [place for place in call.needs if len(self._records(place)) > 1 and place not in in_lists]
        if several[1:] or (several and (not call.acts or len(self._records(several[0])) > MAX_PLAN_STEPS)):
            raise StopError(f"there are more records for `{call.tool}` than it can take", has_candidates=True)
        single = {place: self._records(place)[0] for place in call.needs}
        rounds = [single | {several[0]: record} for record in self._records(several[0])] if several else [single]
        calls: list[dict[str, Any]] = []
        made_for: list[object] = []
        for records in rounds:
            if (fields := [each.fields for each in records.values()]) in made_for:  # A look-up may list a record twice.
                continue
            made_for.append(fields)
            if (args := self._args(call, records, (yield from self._values(call, records)))) in calls:
                raise StopError(f"two records would get the same call of `{call.tool}`", has_candidates=True)
            calls.append(args)
        return calls

    def _values(self, call: Call, records: Mapping[int, Record]) -> Job[Mapping[str, Any]]:
        """With those that the model works out from the picked record."""
        names = {each.source.name for each in call.arguments if each.source.kind == "blank"}
        if not (blanks := [each for each in self._program.blanks if each.name in names and each.pick is not None]):
            return self._progress.values
        record, today = records[blanks[0].pick or 0].fields, date.fromisoformat(self._progress.today)
        if (values := (yield from filling.for_a_record(self._run, self._program, blanks, record, today))) is None:
            raise StopError(f"`{blanks[0].name}` could not be worked out", has_candidates=True)
        return self._progress.values | values

    def _args(self, call: Call, records: Mapping[int, Record], values: Mapping[str, Any]) -> dict[str, Any]:
        args: dict[str, Any] = {}
        for argument in call.arguments:
            if EACH not in argument.path:
                _put(args, argument.path, self._value(argument.source, records, values))
                continue
            head = argument.path[: argument.path.index(EACH) + 1]
            pick = next(
                e.source.pick for e in call.arguments if e.path[: len(head)] == head and e.source.kind == "field"
            )
            for place, record in enumerate(self._records(pick)):
                path = [place if key == EACH else key for key in argument.path]
                _put(args, path, self._value(argument.source, {**records, pick: record}, values))
        return args

    def _value(self, source: Source, records: Mapping[int, Record], values: Mapping[str, Any]) -> Any:
        if source.kind == "fixed":
            return source.value
        if source.kind == "blank":
            return values[source.name]
        if source.kind == "day":
            return self._day(source)
        value = records[source.pick].fields.get(source.name)
        if value is None or (source.is_number and (number := number_in(value)) is None):
            raise StopError(f"the record has no usable `{source.name}`", has_candidates=True)
        for rival in source.rivals:
            if plain(records[source.pick].fields.get(rival)) != plain(value):
                reason = f"the examples leave open whether `{source.name}` or `{rival}` is meant"
                raise StopError(reason, has_candidates=True)
        if source.shift:
            return self._shifted(value, source)
        if not source.is_number:
            return str(value)
        assert number is not None
        return int(number) if (number := number * source.times) == int(number) else float(number)

    def _day(self, source: Source) -> str:
        today = self._progress.today
        if source.shift:
            return self._shifted(today, source) + source.time
        day = today if source.day is None else self._progress.days[source.day][source.is_end]
        if source.is_past and day > today:
            raise StopError("the examples were about past days, and this task reads as about a later one")
        return (date.fromisoformat(day) + timedelta(days=source.offset)).isoformat() + source.time

    def _shifted(self, start: object, source: Source) -> str:
        if (moved := days.shifted(start, timedelta(seconds=source.shift * self._progress.span))) is None:
            raise StopError(f"{start} cannot be moved by the time that the task gives", has_candidates=True)
        return moved


def _put(target: Any, path: Sequence[str | int], value: Any) -> None:
    key, *rest = path
    blank: Any = value if not rest else [] if isinstance(rest[0], int) else {}
    if isinstance(key, int):
        target += [blank] * (key == len(target))
    else:
        target.setdefault(key, blank)
    if rest:
        _put(target[key], rest, value)
