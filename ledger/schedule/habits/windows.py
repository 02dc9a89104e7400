"""A kind of work that is done at another time of day than it is planned, and moving its window there."""

from copy import deepcopy
from statistics import mean, median, median_low

from reflectory.ledger.entry import Doc
from reflectory.ledger.schedule.habits.evidence import DAWN, ON_TIME, Suggestion, Worked, by_day, is_habit, subject
from reflectory.ledger.schedule.kinds import zone_for
from reflectory.ledger.schedule.profile import DEFAULTS, Profile, read_profile, section_of, windows_of, zone_for_rule
from reflectory.ledger.schedule.times.notation import plain, write_clock, write_hours
from reflectory.ledger.schedule.times.spans import DAY, MINUTE, Hours

_SPREAD = 90
"""How far from their middle the starts of one habit may lie."""
_STEP = 30
_PARTS = {0: "night", 5: "morning", 12: "afternoon", 18: "evening", 23: "night"}


def window_of(kind: str, profile: Profile) -> str:
    return ", ".join(map(write_hours, profile.window(zone_for(kind))))


def suggest_window(kind: str, blocks: list[Worked], doc: Doc) -> Suggestion | None:
    """From the blocks that were planned in the kind's window, and done neither in it nor on time."""
    profile, zone = read_profile(doc), zone_for(kind)
    days = by_day(block for block in blocks if profile.share(block.planned, zone) >= 0.5)

    def astray(block: Worked) -> bool:
        return abs(block.began_at - block.planned_at) * MINUTE > ON_TIME and profile.share(block.actual, zone) < 0.5

    elsewhere = [day for day in days if astray(day[0]) and 2 * sum(map(astray, day)) >= len(day)]
    groups = ([day for day in elsewhere if abs(day[0].began_at - at) <= _SPREAD] for at in range(DAWN, DAY + DAWN, 15))
    usual = max(groups, key=len)
    if not is_habit(len(usual), len(days)):
        return None
    hours = _hours(usual, profile, zone)
    after = read_profile(with_window(doc, kind, hours))
    if after.window(zone) != [hours] or after.window(zone) == profile.window(zone):
        return None

    planned, done = [block for day in days for block in day], [block for day in usual for block in day]
    was, now = _part([block.planned_at for block in planned]), _part([block.began_at for block in done])
    if was and now and was != now:
        was, now = f"for the {was}", "at night" if now == "night" else f"in the {now}"
    else:
        was, now = f"for {window_of(kind, profile)}", f"from about {write_clock(_typical_start(usual))}"
    also = [f"start the day at {write_clock(after.workday[0])}"] * (after.workday[0] < profile.workday[0])
    also += [f"end the day at {write_clock(after.workday[1])}"] * (after.workday[1] > profile.workday[1])
    also += [f"take {name} at {write_hours(at)}" for name, at in after.breaks.items() if at != profile.breaks[name]]
    return Suggestion(
        id=f"{kind}-window",
        setting="window",
        kind=kind,
        old=window_of(kind, profile),
        new=write_hours(hours),
        evidence=f"{subject(kind)} was planned {was} {len(planned)} times and done {now} {len(done)} times. "
        f"Move it to {', and '.join([write_hours(hours), *also])}?",
        seen_until=planned[-1].actual.start,
    )


def with_window(doc: Doc, kind: str, hours: Hours) -> Doc:
    """A copy of the profile in which work of this kind is placed in these hours, and other work as before."""
    before, zone, doc = read_profile(doc), zone_for(kind), deepcopy(doc)
    hours = (hours[0] + DAY, hours[1] + DAY) if hours[0] < DAWN else hours
    for section, key, limit in (
        ("work_schedule", "daily_start", 0),
        ("constraints", "earliest_start", 0),
        ("work_schedule", "daily_end", 1),
        ("constraints", "latest_end", 1),
        ("constraints", "must_stop_by", 1),
    ):
        # Each limit is read by itself, as another may be the one that binds.
        alone = read_profile({"owner": {"timezone": "UTC"}, section: {key: section_of(doc, section).get(key)}}).workday
        binds = hours[0] < before.workday[0] if limit == 0 else hours[1] > before.workday[1]
        if binds and (hours[0] < alone[0] if limit == 0 else hours[1] > alone[1]):
            doc[section] = {**section_of(doc, section), key: write_clock(hours[limit])}

    doc["energy_curve"] = dict(section_of(doc if doc.get("energy_curve") else deepcopy(DEFAULTS), "energy_curve"))
    longer = read_profile(doc)
    for name, part, old in list(windows_of(doc, "energy_curve")):
        own = plain(part.get("level") or name.split("_")[0])
        if own == zone:
            doc["energy_curve"][name] = {**part, "time": write_hours(hours)}
        elif longer.window(own) != before.window(own):  # A longer day would move that zone's work too.
            kept = (max(old[0], before.workday[0]), min(old[1], before.workday[1]))
            doc["energy_curve"][name] = {**part, "time": write_hours(kept if kept[0] < kept[1] else old)}

    for name, (opens, closes) in before.breaks.items():
        if opens < hours[1] and closes > hours[0] and not _holds(hours, before, besides=name):
            shift = min(hours[1] - opens, hours[0] - closes, key=abs)
            source = doc if "break_preferences" in doc else deepcopy(DEFAULTS)
            breaks = doc["break_preferences"] = dict(section_of(source, "break_preferences"))
            part = breaks[name] if isinstance(breaks[name], dict) else {}
            breaks[name] = {**part, "time": write_hours((opens + shift, closes + shift))}

    # A rule such as "evening_19_22" finds its zone by the hour, so its words must now name the zone.
    zones = read_profile(doc).zones
    rules = dict(section_of(doc, "task_allocation_rules"))
    for name in list(rules):
        if (meant := zone_for_rule(name, before.zones)) and zone_for_rule(name, zones) != meant:
            rules[f"{meant}_from_{name}_rule"] = rules.pop(name)
            doc["task_allocation_rules"] = rules
    return doc


def _holds(hours: Hours, profile: Profile, besides: str) -> bool:
    """Whether the hours have room for a block before this break, so that it need not move."""
    return profile.breaks[besides][0] - hours[0] >= profile.block[0] and profile.breaks[besides][1] < hours[1]


def _typical_start(days: list[list[Worked]]) -> int:
    return _STEP * round(mean(day[0].began_at for day in days) / _STEP)


def _hours(days: list[list[Worked]], profile: Profile, zone: str) -> Hours:
    """From the usual start, and long enough for a day's work. It gives way to a break by up to an hour."""
    start = _typical_start(days)
    blocks = [block for day in days for block in day]
    lasted = _STEP * round(median([block.actual.minutes for block in blocks if block.timed] or [0]) / _STEP)
    longest = max(lasted, *(block.planned.minutes for block in blocks))
    loads = sorted(sum(block.planned.minutes + profile.rest for block in day) - profile.rest for day in days)
    spans = [day[-1].began_at - day[0].began_at + day[-1].planned.minutes for day in days]
    before = sum(end - begin for begin, end in profile.window(zone))
    load = max(loads[len(loads) * 3 // 4], longest, min(before, profile.block[1]))
    width = _STEP * -(-max(load, _STEP * round(median_low(spans) / _STEP)) // _STEP)

    def in_breaks(opens: int, length: int) -> int:
        return sum(max(0, min(end, opens + length) - max(begin, opens)) for begin, end in profile.breaks.values())

    def suits(opens: int) -> bool:
        return not in_breaks(opens, longest) and profile.workday[0] <= opens <= profile.workday[1] - longest

    nearby = [start + steps * _STEP for steps in (0, -1, 1)]
    farther = (start + steps * _STEP for steps in (0, -1, 1, -2, 2))
    start = next(filter(suits, nearby), None) or next((at for at in farther if not in_breaks(at, longest)), start)
    if in_breaks(start, width) and not in_breaks(start, longest):
        first = min(begin for begin, _ in profile.breaks.values() if begin >= start)
        # The work of the day runs on after the break, unless all of it fits before.
        ends = [end for begin, end in profile.breaks.values() if begin == first]
        width = first - start if loads[-1] <= first - start else max(width, ends[0] - start + load - longest)
    return start, start + width


def _part(minutes: list[int]) -> str | None:
    """The part of the day in which all of these times lie, if there is one."""
    parts = {_PARTS[max(hour for hour in _PARTS if hour <= minute // 60 % 24)] for minute in minutes}
    return parts.pop() if len(parts) == 1 else None
