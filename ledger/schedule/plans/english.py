"""The many ways to put a plan in English, reduced to the words that the readers know."""

import re
from collections.abc import Callable, Mapping

from reflectory.ledger.schedule.plans.dates import DAYS, MONTH, ORDINAL, WEEKDAY

Rewrites = Mapping[str, str | Callable[[re.Match[str]], str]]

PART = r"(?:morning|afternoon|evening)"
_UNITS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_NUMBERS = {word: number for number, word in enumerate([*_UNITS.split(), "eighteen", "nineteen"], 1)}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
_HOUR = r"(?:hours?|hrs?|h)\b"
_FIRST_MONTH = rf"(?<!in )(?<!\d )(?<!\d[a-z]{{2}} )\b({MONTH})"  # Not that of "in May 2-4" or "7 May 2-4".
_NO_TIME = r"(?![\d:.]| ?[ap]m| ?(?:h|hours?|hrs?|m|mins?|minutes?)\b)"


def _past(found: re.Match[str]) -> str:
    minutes = {"half": 30, "quarter": 15}.get(found[1]) or int(found[1])
    hour = int(found[3])
    if found[2] != "to":
        return f"at {hour}:{minutes:02}{found[4] or ' oclock'} "
    return f"at {hour - 1 or 12}:{60 - minutes}{'am' if (hour, found[4]) == (12, 'pm') else found[4] or ' oclock'} "


# In order: each sees what the ones above it left.
_REWRITES: Rewrites = {
    # Numbers and lengths.
    r"(?<=\d)\*| \* ": " x ",
    rf"\b({'|'.join(_TENS)})(?:[ -]({'|'.join(list(_NUMBERS)[:9])}))?\b": lambda found: str(
        _TENS[found[1]] + _NUMBERS.get(found[2], 0)
    ),
    rf"\b({'|'.join(_NUMBERS)})\b": lambda found: str(_NUMBERS[found[1]]),
    r"\b(?:a )?(?:couple(?: of)?|pair of)\b": "2",
    r"\b(?:an? |1 )?hour and a (half|quarter)\b": lambda found: "90min" if found[1] == "half" else "75min",
    r"\b(\d+)(?: hours)? and a half(?: hours?)?\b": r"\1.5h",
    r"\b(\d) ?1⁄2|\b(\d) 1/2(?= ?h)": r"\1\2.5",
    rf"\b(?:3 quarters|3[⁄/]4)(?: of)?(?: an)? ?{_HOUR}": "45min",
    rf"\b(?:(?:a )?quarter|1[⁄/]4)(?: of)?(?: an)?[ -]?{_HOUR}": "15min",
    rf"\b(?:(?:a )?half|1[⁄/]2)(?:[ -]an?)?[ -]?{_HOUR}": "30min",
    rf"\b(?:an|another|a full|a solid) {_HOUR}|(?<!\d-)\bhour-long\b": "1h",
    rf"\b(\d):([0-5]\d) ?{_HOUR}": r"\1h\2",
    r"\b(\d) (?:hours?|hrs?) (15|30|45)\b(?! ?(?:[:.x-]|m|th|of|[jfasond][aepuco][nbrlgptvc]))": r"\1h\2",
    r"\b(\d+|an?) pomodoros?\b": lambda found: f"{found[1] if found[1].isdigit() else 1} x 25min",
    r"\b(?:chunk|sitting|stint|sprint)(s?)\b": r"session\1",
    r"\bonce\b": "1 times",
    r"\btwice\b": "2 times",
    r"\bthrice\b": "3 times",
    r"\b(\d) days (?=(?:a|per|each|every|this|next) week)": r"\1 times ",
    # Times of day.
    r"\b(?:12 )?(?:noon|midday)\b": "12pm",
    r"\bmidnight\b": "24:00",
    r"(?<=\d) ?([ap])\b(?! (?:day|week))(?<! a)": r"\1m",
    r"\b(?:a )?(half|quarter|[0-5]?\d(?= past)) (past|after|to) (\d\d?) ?([ap]m)?\b ?": _past,
    r"\b(\d\d?) ?o['’ ]?clock\b": r"\1:00 oclock",
    r"(?:\b(?:at|around|about) |@ ?)+(?=\d)": "at ",
    r"(?:\bat )?\b(\d\d?(?::\d\d)?(?:[ap]m)?)[ -]?ish\b": r"at \1",
    r"\b(?:till?|'til)\b": "until",
    r"\b(?:starting|beginning(?! of))(?: at| from| on)?\b": "from",
    r"\b(?:no later than|not after|due(?: by| on)?|deadline(?: is)?:?|up until|up to(?= \D))(?= )": "by",
    r"\b(?:no earlier than|not before)\b": "earliest",
    r"\btonight\b|\btonite\b": "today evening",
    r"\bnightly\b": "every evening",
    r"\bweeknights?\b": "weekdays evening",
    r"\b(?:at )?night(s?)\b|\bafter work\b": r"evening\1",
    r"\bfirst thing(?: in the morning)?\b|(?<![\d ]) am\b(?! (?:free|going))|\bin the am\b": " morning",
    r"(?<![\d ]) pm\b": " afternoon",
    rf"\bthis ({PART})\b": r"today \1",
    rf"\b(\d) ({PART})s\b": r"\1 times \2",
    rf"\b(?:every|each) (other )?({PART})\b": r"every \1day \2",
    r"\b(?:(?:the|my) )?(lunch|dinner)(?: ?time| break)?\b": r"\1",
    r"\bsupper\b": "dinner",
    r"\bafter breakfast\b": "morning",
    rf"\bmid-?({PART})": r"\1",
    r"\b(?:right|just|straight|shortly) (?=after|before)": "",
    # Days.
    r"\b(?:tmrw?|tomorow|tommorr?ow|tomoz?|2morrow)\b": "tomorrow",
    r"\bwk(s?)\b": r"week\1",
    r"\b(?:work(?:ing)?|business|week) ?day(s?)\b": r"weekday\1",
    r"\bmwf\b": "mon, wed, fri",
    rf"\b({WEEKDAY})\.": r"\1",
    r"\bfortnightly\b": "every 2 weeks",
    r"\b(?:a |1 )?fortnight\b": "2 weeks",
    r"\b(?:every|each) (?:other|second|2nd)\b|\balternate\b": "every 2",
    r"\b(in|within|for|over) the (?:next|coming) (?=(?:day|week|month)\b)": r"\1 the next 1 ",
    r"\b(?:(for)|in|within|over) (?:the )?(?:next|coming)(?= \d)": lambda found: found[1] or "within",
    r"\b(?:this |the )?(?:up)?coming\b": "this",
    r"\b(in|within|for|over) a (day|week|month)\b": r"\1 1 \2",
    r"(?<!times )\ba (?=(?:week|month) from (?!.*\b(?:until |by |to |through |for \d+ [dwm][aeo])))": "1 ",
    r"(?<!for )(?<!in )(?<!over )(?<!next )(?<!every )\b(\d+ (?:day|week|month)s?) from\b": r"\1 beyond",
    r"\bbeyond now\b": "beyond today",
    r"\b(\d+ (?:day|week|month)s?)['’]? time\b": r"\1",
    r"\b(\d+) (days|weeks) (?:in a row|straight|running)\b": r"for \1 \2",
    r"\b(?:the )?(?:end of (?:the )?(?:week)?day|end of(?= today| tomorrow)|close of business|cob|eob)\b": "eod",
    r"\beo([wmy])\b": lambda found: "by end of this " + {"w": "week", "m": "month", "y": "year"}[found[1]],
    r"\b(week|month|year)-end\b": r"end of this \1",
    r"\b(?:rest|remainder) of (?:the )?day\b|\blater (?:on )?today\b": "today",
    r"\b(?:the )?(?:rest|remainder) of (?:the (?=week|month|year))?": lambda found: "this " * ("of the" in found[0]),
    r"\bbefore (?:the )?end of\b": "by end of",
    r"\b(?:the )?(end|start|beginning|middle) of (?:the )?": lambda found: (
        {"end": "late", "middle": "mid"}.get(found[1], "early") + " "
    ),
    r"\b(early|mid|late)(?: in)?[ -]?(?:the )?(week|month|year)\b(?! after)": r"\1 this \2",
    rf"\b(early|mid|late|later)(?:-| in )(?=next|this|the|{MONTH})": r"\1 ",
    r"\bthe (week(?:end)? (?:after next|of))\b": r"\1",
    r"\bthe week from |\bw/c ": "week of ",
    rf"\bat eod,? (?:on )?({DAYS})|({DAYS}),? at eod\b": r"\1\2 evening",
    r"\bat eod\b": "today evening",
    rf"\b(?:(?:by|before) )?(?:eod,? (?:on )?({DAYS})|({DAYS}),? (?:by )?eod\b)": r"by \1\2",
    r"\b(?:(?:by|before|until) )?eod\b": "by today",
    r"\b(?:by|until|before) (?=by )": "",
    rf"{_FIRST_MONTH} ({ORDINAL}) ?(?:-|to|through) ?({ORDINAL}){_NO_TIME}(?! {MONTH})": r"\1 \2 - \1 \3",
    rf"(?<![a-z]{{3}} )\b({ORDINAL}) ?- ?({ORDINAL}) ({MONTH})\b(?! \d\d?\b)": r"\1 \3 - \2 \3",
    rf"(?<!in )\b({MONTH}) (\d\d?(?:, \d\d?)*,? and \d\d?)\b{_NO_TIME}": lambda found: ", ".join(
        f"{found[1]} {day}" for day in re.findall(r"\d+", found[2])
    ),
    rf"\b(?:(?:split|spread|divided|shared) (?:between|over|across)|across) (?={DAYS})": "total ",
    r"\bboth\b": "each,",
    r"\b(?:but not|excluding|skip(?:ping)?|apart from|other than|not|no)\b": "except",
    r" ?[&+] ?(?=[a-z])": " and ",
}


def rewritten(text: str, rewrites: Rewrites = _REWRITES) -> str:
    for pattern, replacement in rewrites.items():
        text = " ".join(re.sub(pattern, replacement, text).split())
    return text
