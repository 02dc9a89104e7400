"""Take secrets out of text before it reaches a ledger or a log.

A secret is known by its shape, or by the name that it is given. Names, addresses and numbers stay, since a ledger
without them teaches nothing. No pattern looks far from where it starts, so the time is linear in the text.
"""

import functools
import math
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from reflectory.ledger.entry import encode
from reflectory.ledger.errors import UsageError

MARK = "[REDACTED]"
Redact = bool | Callable[[str], str]
"""Whether secrets go. A function says that they do, and is then given what is left."""

_HINTS = "pass pw psk secret key token auth bearer credential sig= session pin :// identified mysql curl login"
_HINTED = (*_HINTS.split(), "contrase", "密码", "パスワード", "пароль", "sk-", "k_live", "k_test", "xox")
_WORD = r"(?as)-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?:.*?-----END [A-Z ]{0,50}-----|.*)|(?:\d{8,10}:)?\w[\w.-]{13,}+"
# What detect-secrets lacks or wants at an exact length, and last any short prefix before a long random part.
_KEY = r"""(?x)^-----BEGIN | (?<![A-Za-z0-9])(?<![A-Za-z0-9]-)(?: xox[abeprs]-.{10} | [sr]k_(?:live|test)_\w{10}
    | sk-(?:(?=.{0,200}[0-9A-Z]).{16}|[a-z]{20}|(?:proj|ant|live|test)-.{12}) | (?:hf|gsk|npm)_[A-Za-z0-9]{30}
    | (?:whsec_|gh[pousr]_|github_pat_|glpat-|lsv2_|AIza|pypi-Ag|hvs\.|GOCSPX-|shp[a-z]{2}_|do[por]_v1_).{16}
    | dapi[0-9a-f]{32} | eyJ[\w-]{8,2000}+\.[\w-]{8,}+\. )
    | ^(?!cs_)(?:[a-z]{2,6}[_-]){1,2}(?=.{0,30}[A-Z]{2})(?=.{0,30}[a-z])[A-Za-z0-9]{34}"""
# A `weak` name counts only before a value that looks random.
_NAME = r"""(?:(?P<password>pass(?:word|wd|phrase|wort)|mot\ de\ passe|contraseña|密码|パスワード|пароль|\b(?-i:PIN))
    | (?:(?<![a-z])|(?<=db)|(?-i:(?=P[a-z])))(?:pwd?|psk|pass) | secret(?:[_\ -]?(?:access[_-]?)?key)?
    | (?:api|access|private|master|encryption|signing)[_\ -]?key
    | (?:access|auth|api|refresh|session|bearer|bot|secret|id|hf|github|gitlab|slack|npm)[_\ -]?token
    | (?P<weak>token|key|auth(?:orization)?|credentials?|\bsig|session(?:_?id)?))"""
# A bare value is no call or index, and may hold a bracket or a comma only between other characters.
_VALUE = r"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){1,500}+)\\?(?P=quote)
    | (?![=*\[]|(?-i:[a-z_][\w.]{0,99}+|[A-Z][A-Za-z_.]{0,99}+)[(\[{])(?P<bare>(?:(?!\*\*|[&,]\w{1,30}=|&&|\\[n"])
      (?![.:?](?:\s|$))(?:[^\s"'`<>;,()\[\]{}|。，]|(?<=[\w!@#$%])[<>,()\[\]{}|](?=[\w!@#$%]))){4,4000}+)(?![(\[{]))"""
_RULES = (
    r"""(?:://[^\s:/@"']{0,200}+:(?=[^\s/"']{1,300}@)|hooks\.slack\.com/services/|/api/webhooks/\d{1,30}/)
    (?P<quoted>[^\s/"']{1,300}(?=@)|[\w/-]{20,200})""",
    r"""passphrase\ ?[:=]\ ?(?P<quoted>[a-z]++(?:\ [a-z]++){2,30})(?![^\r\n])""",
    # After a name: an assignment; a call or markup; a sentence, a table's cell or a flag.
    rf"""{_NAME}(?:(?:\\?["']\]?|\*\*?|`)?(?::\ str)?[ \t]{{0,20}}(?P<sign>:=|=>|==?|[:：])(?:\*\*?(?=\s))?[ \t]{{0,20}}
    | (?P<call>["'](?:,\ ?|\ value=|\)\.\w{{1,20}}\()|\()(?=["']) | >(?=[^<\s]{{1,200}}</) | \n\ {{0,20}}value:[ ]
    | (?P<prose>(?:\ (?:for|of)(?:\ [\w-]{{1,20}}){{1,3}}(?=:|\ is\ ))?\*{{0,2}}
      (?:\ (?P<verb>is|was|es|ist|est)(?:\ now)?:?|\ to|\ [|–-]|:\*{{0,2}})?\s))\*{{0,2}}{_VALUE}""",
    r"""(?:authorization["']?\ ?[:=]\ ?["']?(?:bearer|basic|token)[ ] | (?P<prose>\bbearer[ ])
    | (?:identified\ by\ |auth=\(["'][^"']{1,60}["'],\ ?)(?=["']) | credentials:\ \S{1,60}\ /[ ]
    | \bcurl\ .{0,200}?(?<=\ )(?:-u|--user)\ [^\s:]{1,99}: | \bmysql[a-z]{0,5}\ .{0,200}?(?<=\ )(?-i:-p)
    | \b(?:sshpass|login)\ .{0,200}?(?<=\ )(?-i:-p)[ ])"""
    + _VALUE,
)
_STAND_IN = r"""(?x)\$(?:[A-Z_]++|[a-z_]++|env:\w++)$ | .*?(?:\{\{|\$[({]|\{[\w.]*+\}) | [<\[].*[>\]]$ | %\(?\w*?\)?s$
    | [*•xX.…]++$ | [a-z_-]{0,8}(?:\.\.\.|…|\*\*\*)$ | :\w++$ | (?:~|\.{0,2}|[A-Z]:)[/\\][A-Za-z.][a-z]++[/\\]
    | (?i:https?:// | (?:your|enter)[_\ -] | (?:[a-z]++\ )*?password\ \w++[ ] | (?:none|null|true|false|undefined|text
      |required|optional|string|bool(?:ean)?|integer|bytes|hidden|missing|invalid|incorrect|expired|unknown)$)"""
# What a flag or a state holds, whose name only ends like a secret's, as in {"reset_password": "yes"}.
_FLAG = r"""(?ix)(?:[yn01-] | yes|no|on|off|ok(?:ay)?|n/a|nil|maybe|always|never | ja|nein|oui|non|s[ií]|да|нет|是|否
    | (?:not[_\ ])?(?:set|needed|requested|required|allowed|provided|changed|sent) | (?:en|dis)abled|unset|unchanged
    | reset|denied|forgotten|pending|done|completed?|success(?:ful)?|passed|fail(?:ed)?|valid|correct|wrong)[.!]?$"""
_CODE = r"""(?x)[A-Za-z_]++(?:(?:\.|::|->)[A-Za-z_]++)++\d?!?$ | [A-Z]++(?:_[A-Z]++)++$ | (?:[A-Z][a-z]++){3,}$
    | _?[a-z]++(?:_[a-z]++|[A-Z][a-z]++)++$ | (?i:value|data|args|options?|flag|(?:en|dis)abled)$
    | (?i:pass(?:word|wd|phrase)?|pwd|secret(?:str)?|(?:api)?key|token)[12]?$"""
_OTHER_KEY = r"(?i)(?:idempotency|cache|primary|foreign|partition|sort|row|object|public|page|next)[_ -]?$"
_COUNT = r"[\d./:-]++$|\d++(?:-?[A-Za-z]{1,2}|-[a-z]++)$|[A-Z]++-?\d{1,3}$"
# The library's own words and ids. The user's function is not given them, or it could break an entry.
_OURS = "outcome stop_reason models model agent_version strategy kind recalled recalled_lessons thread_id tool"
_OURS_IN_AN_ENTRY = f"{_OURS} id status pause claim"


def redact(text: str) -> str:
    """The text with API keys, tokens, passwords and private keys replaced by `[REDACTED]`."""
    if may_hold_secrets(text):
        text = re.sub(_WORD, _cover_key, text)
        for rule in _RULES:
            text = _without_values(re.compile(rule, re.IGNORECASE | re.VERBOSE), text)
    return text


def may_hold_secrets(text: str) -> bool:
    """A quick look, also at a whole entry's JSON, which spares most runs the walk through their fields."""
    lowered = text.replace('tokens":', "").lower()
    return any(map(lowered.__contains__, _HINTED)) or bool(re.search(r"(?a)[\w-]{20}", text))


def _cover_key(match: re.Match[str]) -> str:
    word = match[0].rstrip(".")
    may_be_key = len(word) > 19 and word.strip("0123456789abcdef-") and _is_random(word)  # No hash or UUID loads rules.
    is_key = re.search(_KEY, word[:5000]) or (may_be_key and any(rule.match(word[:300]) for rule in _shapes()))
    return MARK + match[0][len(word) :] if is_key else match[0]


@functools.cache
def _shapes() -> list[re.Pattern[str]]:
    """The keys that detect-secrets knows. Its code that tries a key online is never called."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins: Any = get_mapping_from_secret_type_to_class()
    return [rule for name, kind in plugins.items() if "IP" not in name for rule in getattr(kind, "denylist", ())]


def _is_random(value: str) -> bool:
    """Whether it changes between digits, capitals and small letters more often than words do."""
    runs = len(re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]", value[:200]))
    return len(value) >= 12 and " " not in value and runs >= min(len(value) / 4, 12) + 3 * value.isalpha()


def _without_values(rule: re.Pattern[str], text: str) -> str:
    kept, done, place = [], 0, 0
    while match := rule.search(text, place):
        start, place = match.span("quoted" if match["quoted"] else "bare")
        if _is_secret(match):
            kept.append(text[done:start])
            done = place
        elif place - start < 60:  # A harmless value may be the name of the next one.
            place = start
    return MARK.join([*kept, text[done:]])


def _is_secret(match: re.Match[str]) -> bool:
    said, text = match.groupdict(), match.string
    value, before = said["quoted"] or said["bare"], text[max(0, match.start() - 30) : match.start()]
    is_setting = re.match(r"[A-Z_]++=[^.]*+$|Password:[* ]*+[a-z]++[A-Z][^.]*+$", match[0])  # As in DB_PASS=my_dog.
    is_code = said.get("bare") and re.match(_CODE, value) and not is_setting
    if is_code or re.match(_STAND_IN, value) or re.match(_FLAG, value):
        return False
    if said.get("weak"):
        return _is_random(value) and (len(value) > 19 or value.isalnum()) and not re.search(_OTHER_KEY, before)
    has_signs, is_password = re.search(r"\d|\w[!@#$%*]", value), bool(said.get("password"))
    is_flag = said.get("prose") == " " and re.search(r"(?:--|\bENV )[\w-]*$", before)
    if said.get("call") or (said.get("prose") and not is_flag):
        is_told = is_password and said.get("verb") and (said["quoted"] or value.isdigit())
        return bool(is_told or (has_signs and len(value) >= (6 if is_password else 10) and not re.match(_COUNT, value)))
    if said["quoted"] or has_signs or not said.get("sign"):
        return is_password or not value.isdigit() or len(value) >= 6
    ending = r"(?![,)])" if f"={value}" in match[0] else r"[* \t]*(?:$|[\r\n#]|\\n)"
    return bool(re.match(ending, text[match.end() : match.end() + 20]))  # Else it is a variable, or starts a sentence.


def scrub(value: Any, *, secrets: Redact = True, ours: str = _OURS) -> Any:
    """A copy of a JSON value without secrets, and with None for the numbers that JSON lacks (NaN, infinity)."""
    if isinstance(value, str):
        try:
            return str.__str__(secrets(redact(value))) if callable(secrets) else redact(value) if secrets else value
        except Exception as error:  # Its message may quote the text.
            raise UsageError(f"Policy(redact=...) must return text, and ended in {type(error).__name__}.") from error
    if isinstance(value, list | tuple):
        return [scrub(item, secrets=secrets, ours=ours) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if callable(secrets) and not ours and type(value) in (int, float):  # A user's own number, such as that of a card.
        return value if (told := scrub(str(value), secrets=secrets)) == str(value) else told
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, item in value.items():
        how, inner = (
            bool(secrets) if key in ours.split() else secrets,
            "" if key in ("args", "result", "record", "fields") else ours,
        )
        may_be_one = isinstance(item, str) or (type(item) is int and 1000 <= item < 10**99)
        is_named = secrets and may_be_one and re.search(f"(?ix){_NAME}$", str(key)[-30:])
        told = MARK if is_named and MARK in redact(f'{key}="{item!s:.99}"') else scrub(item, secrets=how, ours=inner)
        copy[scrub(key, secrets=bool(secrets) if ours else secrets)] = told
    return copy


def for_storing(fields: dict[str, Any], secrets: Redact, answer: str = "output") -> dict[str, Any]:
    """An entry's fields, scrubbed, with a note for `is_mangled` if that changed the field named `answer`."""
    text, given = encode(fields), fields.get(answer)
    if callable(secrets) or (secrets and may_hold_secrets(text)) or "NaN" in text or "Infinity" in text:
        fields = scrub(fields, secrets=secrets, ours=_OURS_IN_AN_ENTRY)
    if isinstance(given, str) and (given != fields[answer] or MARK in given):
        return fields | {"redacted": given != fields[answer] and note_on(fields[answer])}
    return fields


def note_on(answer: str) -> int:
    """What an entry or its feedback keeps under `redacted`, of an answer that has lost something."""
    return zlib.crc32(ascii(answer).encode())


def is_mangled(answer: str, *holders: Mapping[str, Any]) -> bool:
    """Whether redaction changed this answer. Version 0.1.0 left no note, so there the mark tells."""
    notes = [holder["redacted"] for holder in holders if "redacted" in holder]
    return note_on(answer) in notes if notes else MARK in answer
