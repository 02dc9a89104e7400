"""A plan in Chinese, put into the English words that the readers know."""

import re

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.plans.dates import DAYS, MONTHS, WEEK, WEEKDAYS
from reflectory.ledger.schedule.plans.english import PART, Rewrites, rewritten

_DIGITS = {sign: number for number, sign in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_WEEKS = {"每": "every {}", "下下": "{} week after next", "下": "{} next week", "本": "{} this week", None: "{}"}
_UNITS = {"天": "days", "周": "weeks", "个月": "months"}
_SECTIONS = {"初": "early", "中": "mid", "底": "late", "末": "late"}
_WEEKDAY = r"[一二三四五六日](?![次个点天刻]|h|min)"  # 下周三次 is three times next week.
_AND = " ?(?:[、,和与及跟到至/-]|或者?)? ?"
_CLOCK = r"\d\d?:\d\d"
_MOMENT = rf"(?:{DAYS}(?: {WEEK})?(?: {PART})?(?: {_CLOCK}| 12pm)?)"


def _number(found: re.Match[str]) -> str:
    if not re.search("[十百]", found[0]):
        return "-".join(str(_DIGITS[sign]) for sign in found[0])  # 两三 is two or three.
    if not (parts := re.fullmatch("(?:([^十百])百零?)?(?:([^十百])?(十))?([^十百])?", found[0])):
        return found[0]
    hundreds, tens, units = (_DIGITS.get(parts[group], 0) for group in (1, 2, 4))
    return str(hundreds * 100 + (tens or bool(parts[3])) * 10 + units)


def _weekdays(found: re.Match[str]) -> str:
    if found[1] and re.match("十[一二三四五六七八九]?min", found.string[found.end() :]):
        raise UsageError(f"{found[0]!r} could end in a weekday or begin the minutes. Put a space between the two.")
    days = [WEEKDAYS["一二三四五六日".index(sign)] for sign in re.findall("[一二三四五六日]", found[2])]
    link = "-" if re.search("[到至-]", found[2]) else " or " if "或" in found[2] else " and "
    return f" {_WEEKS[found[1]].format(link.join(days))} "


def _month(number: str) -> str:
    return MONTHS[int(number) - 1]


def _half(part: str) -> str:
    return "am" if part == "morning" else "pm"


# In order: each sees what the ones above it left.
_REWRITES: Rewrites = {
    "个?(?:星期|礼拜)|个周": "周",
    "周天(?!天)": "周日",
    "这个?(?=[周月])": "本",
    "个?钟头": "h ",
    r"(?:总|一)?共(?=[\d一二两三四五六七八九十]+(?:[周天]|个月))": "持续",
    "下班之?前": " eod ",
    "总共|一共|总计|合计|累计|共": " total ",
    "一下": " ",
    r"(每|下下|下|本)?周末": lambda found: {
        "每": " every weekend ",
        "下": " next weekend ",
        "下下": " weekend after next ",
    }.get(found[1], " weekend "),
    rf"(每|下下|下|本)?周({_WEEKDAY}(?:{_AND}\1?周{_WEEKDAY}|[、和到至]?{_WEEKDAY}(?!十))*)": _weekdays,
    "[零〇一二两三四五六七八九十百]+": _number,
    # Lengths and times of day.
    "几h": " few hours ",
    r"(\d+)个半h|(\d+)h 半": r" \1\2.5h ",
    "半h": " 30min ",
    r"(?<=h )(\d+)分": r"\1min ",
    r"([13])刻钟": lambda found: f" {int(found[1]) * 15}min ",
    r"(\d+)个番茄钟?": r" \1 pomodoros ",
    "点半": ":30 ",
    "点([13])刻": lambda found: f":{int(found[1]) * 15} ",
    r"点(?:0-)?(\d\d?)(?:分|(?![\d.次个天]| ?(?:h|min|x)))": lambda found: f":{int(found[1]):02} ",
    r"(?<=\d)[点时][钟整]?": ":00 ",
    r"中午 ?(?=1[12]:)": " ",
    r"中午 ?(?=\d:)": "下午",
    "(今|明)(早|晚)上?": r"\1天\2上",
    "每(早|晚)上?": r"每天\1上",
    "(午|中|晚)[饭餐](?:[之以]?(后|前))": lambda found: (
        f" {'after' if found[2] == '后' else 'before'} {'dinner' if found[1] == '晚' else 'lunch'} "
    ),
    "中午[之以]?前": " 12pm 前",
    "午休(?:时间)?|午饭时间?|中午": " at lunch ",
    "上午|早上|早晨|清晨|凌晨|1?早": " morning ",
    "下午|午后": " afternoon ",
    "晚上|傍晚|晚间|夜里|下班后": " evening ",
    rf"({PART}) ({_CLOCK}) ?[到至-] ?({PART}) ({_CLOCK})": lambda found: (
        f"{found[2]}{_half(found[1])}-{found[4]}{_half(found[3])}"
    ),
    # Days.
    "大后天": " 3 days from today ",
    "后天": " day after tomorrow ",
    "明[天日]": " tomorrow ",
    "今[天日]": " today ",
    "现在|马上": " now ",
    r"(\d{4})年(\d\d?)月(\d\d?)[日号]?": r" \1-\2-\3 ",
    r"(?<!\d)(1[0-2]|0?[1-9])月(\d\d?)[日号]? ?[到至-] ?(\d\d?)[日号]": r"\1月\2日到\1月\3日",
    r"(?<!\d)(1[0-2]|0?[1-9])月(\d\d?)(?:[日号]|(?![\d.:次个h]|min))": lambda found: (
        f" {_month(found[1])} {found[2]}th "
    ),
    r"(?<!\d)(1[0-2]|0?[1-9])月份?": lambda found: f" {_month(found[1])} ",
    r"(下|本)个?月(\d\d?)[日号]": lambda found: f" {found[2]}th {'next' if found[1] == '下' else 'this'} month ",
    r"(\d\d?)[日号]": r" \1th ",
    "隔天|隔日": " every 2 days ",
    "隔周": " every 2 weeks ",
    r"每(\d+)天": r" every \1 days ",
    r"每(\d+)周": r" every \1 weeks ",
    r"1天(?=\d+(?:次|h|min))|每[天日]|天天": " daily ",
    r"1周(?=\d+(?:次|h|min))|每周": " weekly ",
    "每个?工作日": " every weekday ",
    "工作日": " weekdays ",
    r"(?:(连续|持续|为期|坚持)|接下来的?|未来|今后)? ?(\d+)(天|周|个月)(?:[之以]?(内|后))?": lambda found: (
        f" {found[2]} {_UNITS[found[3]]} from today "
        if found[4] == "后"
        else f" {'for' if found[1] else 'within'} {found[2]} {_UNITS[found[3]]} "
    ),
    "下下周": " week after next ",
    "下周": " next week ",
    "本周": " this week ",
    "上周": " last week ",
    "下个?月": " next month ",
    "本月|月(?=[初中底末])": " this month ",
    "今?年(?=底)": " this year ",
    rf"({DAYS}) ?(初|中旬?|[底末])": lambda found: f" {_SECTIONS[found[2][0]]} {found[1]} ",
    # What follows its day or time in Chinese comes first in English.
    rf"({_MOMENT}) ?(?:[之以]?前|截止)": r" by \1 ",
    rf"({_CLOCK}) ?[之以]?前": r" before \1 ",
    rf"({_CLOCK}|{DAYS}) ?[之以]?后": r" after \1 ",
    rf"从? ?({DAYS}(?: {WEEK})?) ?(?:开始|起)": r" from \1 ",
    r"([\d.]+(?:h|min)) ?[之以]?后": r" \1 from now ",
    rf"({DAYS}) ?[到至] ?(?={DAYS})": r"\1 - ",
    r"(?<=[\dm]) ?[到至] ?(?=\d)": "-",
    "[直持]?续?到|截[止至]到?|至": " until ",
    r"分[成为]? ?(\d+)[次段]": r" in \1 sessions ",
    "每次|各": " each ",
    r"(?<!\d)1次": " 1 times ",
    "次": " times ",
    "除了?|不[含要]|不包括": " except ",
    "或者?": " or ",
    "[和与及跟、]": " and ",
    "之间|[之以]?[内外]|为止|开始|左右|大[概约]": " ",
    "安排|预留|完成|做完|需要|打算|计划|帮我|给我|时间|时长|持续|尽快|工作|专注": " ",
    "[我想要请在于的花用做留抽约出从吧。]": " ",
}


def translated(text: str) -> str:
    return rewritten(text, _REWRITES) if re.search("[㐀-鿿]", text) else text
