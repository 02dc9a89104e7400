"""The time of day in a plan. An hour without am or pm is read if just one of its readings lies in the working day."""

import re
from dataclasses import dataclass

from reflectory.ledger.schedule.plans.english import PART
from reflectory.ledger.schedule.plans.words import Words
from reflectory.ledger.schedule.profile import DEFAULTS, Profile
from reflectory.ledger.schedule.times.notation import CLOCK, read_clock, read_hours, write_clock, write_hours
from reflectory.ledger.schedule.times.spans import DAY, Hours

TIME = r"(?<![\d:.])(?:\d\d?(?:[:.]\d\d)? ?[ap]m\b|\d\d?:\d\d(?::00)?)"
OPEN = (0, 2 * DAY)
_NOON = DAY // 2
PARTS = {"morning": (0, _NOON), "afternoon": (_NOON, 18 * 60), "evening": (18 * 60, 2 * DAY)}
_LATE = {"morning": 11 * 60, "afternoon": 15 * 60, "evening": 20 * 60}


@dataclass
class Clock:
    """Reads the times of one plan, whose work takes `length` and begins no earlier than the minute `passed`."""

    words: Words
    profile: Profile
    length: int
    passed: int = 0

    def read(self) -> tuple[int | None, Hours | None, bool]:
        """When the work starts, or the hours within which it lies; and whether those are a range of two times."""
        words = self.words
        words.replace(rf"\b(?:from|at) ({TIME}),? by ({TIME})", r"\1-\2")
        words.replace(rf"\bbetween ({CLOCK}) ?(?:and|-|to) ?", r"\1-")
        found = words.take(rf"\b(?:(early|late|later) (?:in the |; )?)?({PART})s?\b")
        part = found[2] if found else None
        opens, closes = PARTS.get(part or "", OPEN)
        if found and found[1]:
            opens, closes = (opens, _LATE[found[2]]) if found[1] == "early" else (_LATE[found[2]], closes)
        for meal in words.take_all(r"\b(?:(after|before|by|until|over|during|at) )?(lunch|dinner)\b"):
            near = self._meal(meal[1], meal[2])
            opens, closes = max(opens, near[0]), min(closes, near[1])

        if found := words.take(rf"(?<![\d:.])({CLOCK}) ?(?:-|to|until|through) ?({CLOCK})(?![\d:])"):
            return None, self._range(found[1], found[2], part), True
        after = words.take(rf"\b(?:after|earliest) ({CLOCK})(?![\d:])")
        before = words.take(rf"\b(?:before|by|until) (?:at )?({CLOCK})(?![\d:])")
        bare = r"(?:(?<=\bat )|(?<=\bfrom )|(?<=; )(?=[\d.]+ for ;))(\d\d?(?:\.\d\d)?)\b"
        if found := words.take(rf"({TIME})") or words.take(bare):
            if after or before:
                raise words.refuse("gives both a time and a limit on it", "Write a range, like 14:00-16:00")
            return self._start(found[1], part), None, False
        opens = self._start(after[1], part) if after else opens
        closes = self.end(before[1], part) if before else closes
        return None, None if (opens, closes) == OPEN else (opens, closes), False

    def end(self, text: str, part: str | None) -> int:
        """The time by which work is over."""
        length = min(self.length, 60)  # Longer work may have begun on an earlier day.
        return self._choose(text, [(minute - length, minute) for minute in self._readings(text, part)], 1)[1]

    def _start(self, text: str, part: str | None) -> int:
        return self._choose(text, [(minute, minute + self.length) for minute in self._readings(text, part)], 0)[0]

    def _range(self, first: str, second: str, part: str | None) -> Hours:
        hours = read_hours(f"{first}-{second}")
        if hours is None:
            raise self.words.refuse(f"has '{first}-{second}', which is not a range of times", "Write it like 2-4pm")
        if first.endswith("m") or second.endswith("m"):
            return hours
        # The range ends at the first reading of its end that follows its start.
        step = _NOON if re.match(r"[1-9]\b|1[0-2]", second) else DAY
        ranges = [(start, start + ((hours[1] - start) % step or step)) for start in self._readings(first, part)]
        fitting = [each for each in ranges if each[1] - each[0] <= _NOON]
        return self._choose(f"{first}-{second}", ranges[:1] if step == DAY else fitting or ranges, None)

    def _readings(self, text: str, part: str | None) -> list[int]:
        minute = read_clock(text)
        if minute is None:
            raise self.words.refuse(f"has {text!r}, which is not a time", "Write it like 3pm or 15:00")
        if text.endswith("m") or text.startswith("0") or minute >= _NOON + 60 or part == "morning":
            return [minute]
        if part == "evening" and minute % _NOON < 4 * 60:
            return [minute % _NOON + DAY]
        if minute >= _NOON:
            return [minute]
        if part:
            return [minute + _NOON]
        # From 7:00 on, a time with minutes is on the 24-hour clock; "half past 7" is not.
        on_the_clock = not text.isdigit() and minute >= 7 * 60 and "oclock" not in self.words.whole
        return [minute] if on_the_clock else [minute, minute + _NOON]

    def _choose(self, text: str, readings: list[Hours], shown: int | None) -> Hours:
        opens, closes = self.profile.earliest, self.profile.must_stop_by
        # For someone who works past midnight, the small hours end the day.
        within = [each for each in readings if opens <= each[0] + DAY * (each[0] < opens) <= closes - each[1] + each[0]]
        early = [each for each in readings if each[0] >= opens - 2 * 60 and each[1] <= closes]
        left = [each for each in within if each[0] >= self.passed] or within or early or readings
        if len(left) > 1:
            both = " or ".join(write_hours(each) if shown is None else write_clock(each[shown]) for each in left)
            raise self.words.refuse(f"has {text!r}, which could be {both}", f"Write {text}am or {text}pm")
        return left[0]

    def _meal(self, relation: str | None, name: str) -> Hours:
        opens, closes = self._break(name)
        if relation == "after":
            dinner = self._break("dinner")[0]
            return closes, dinner if closes < dinner else OPEN[1]
        return (0, opens) if relation in ("before", "by", "until") else (opens, closes)

    def _break(self, name: str) -> Hours:
        own = (hours for label, hours in self.profile.breaks.items() if name in label.casefold())
        return next(own, None) or read_hours(DEFAULTS["break_preferences"][name]["time"]) or OPEN
