"""IFEval: each instruction becomes a built-in check, and a separate scorer applies the data set's strict rule."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.quality.problem import Problem, Task, shuffled_rows
from reflectory import checks

Rule = tuple[list[checks.Check], Callable[[str], object]]

_REPORTED = 90
# Longer demands do not fit under the reply cap.
_MOST_DEMANDED = {"num_words": 200, "num_sentences": 15}
_HIGHLIGHT = re.compile(r"\*[^\n*]*[^\s*][^\n*]*\*")
_PLACEHOLDER = re.compile(r"\[.*?\]")


def problems(data: Path, *, tuning: bool) -> list[Problem]:
    """The first 90 covered prompts, or the others for tuning."""
    covered = [problem for row in shuffled_rows(data / "ifeval.jsonl") if (problem := _problem(row))]
    return covered[_REPORTED:] if tuning else covered[:_REPORTED]


def _problem(row: dict[str, Any]) -> Problem | None:
    found = [_rule(name, given) for name, given in zip(row["instruction_id_list"], row["kwargs"], strict=True)]
    rules = [rule for rule in found if rule]
    if len(rules) < len(found) or any(map(_too_long, row["kwargs"])):
        return None
    task = Task(row["prompt"], [check for made, _ in rules for check in made])
    return Problem(str(row["key"]), task, lambda text: bool(text.strip()) and all(holds(text) for _, holds in rules))


def _too_long(given: dict[str, Any]) -> bool:
    return given.get("relation") == "at least" and any((given.get(k) or 0) > n for k, n in _MOST_DEMANDED.items())


def _rule(name: str, given: dict[str, Any]) -> Rule | None:
    match name.partition(":")[2]:
        case "no_comma":
            return [checks.excludes(",")], lambda text: "," not in text
        case "number_words":
            bound, holds = _bound(given["relation"], given["num_words"])
            return [checks.words(**bound)], lambda text: holds(len(re.findall(r"\w+", text)))
        case "number_sentences":
            bound, holds = _bound(given["relation"], given["num_sentences"])
            return [checks.sentences(**bound)], lambda text: holds(len(re.split(r"(?<=[.!?])[\"')]*\s+", text.strip())))
        case "number_paragraphs":
            count = given["num_paragraphs"]
            return [checks.paragraphs(count, separator="***")], lambda text: _has_paragraphs(text, count)
        case "number_bullet_lists":
            count, bullet = given["num_bullets"], re.compile(r"^\s*(?:\*[^*]|-).*$", re.MULTILINE)
            return [checks.bullets(count)], lambda text: len(bullet.findall(text)) == count
        case "number_highlighted_sections":
            return _at_least(_HIGHLIGHT, given["num_highlights"], "a *highlighted phrase* between asterisks")
        case "number_placeholders":
            return _at_least(_PLACEHOLDER, given["num_placeholders"], "a [placeholder] in square brackets")
        case "frequency":
            return _frequency(given["keyword"].strip(), given["relation"], given["frequency"])
        case "letter_frequency":
            return _frequency(given["letter"], given["let_relation"], given["let_frequency"])
        case "existence":
            needed = given["keywords"]
            check = checks.contains(needed, whole_words=False)
            return [check], lambda text: all(word.lower() in text.lower() for word in needed)
        case "forbidden_words":
            banned = re.compile(rf"\b(?:{'|'.join(map(re.escape, given['forbidden_words']))})\b", re.IGNORECASE)
            return [checks.excludes(given["forbidden_words"])], lambda text: not banned.search(text)
        case "title":
            title = re.compile(r"<<[^\n]*[^\s<>][^\n]*>>")
            return [
                checks.matches(title, description="a title in double angular brackets, like <<title>>")
            ], title.search
        case "postscript":
            marker = given["postscript_marker"]
            postscript = re.compile(re.escape(marker).replace(r"\.", r"\.\s?").removesuffix(r"\s?"), re.IGNORECASE)
            return [checks.matches(postscript, description=f"a postscript starting with {marker}")], postscript.search
        case "quotation":
            return [checks.starts_with('"'), checks.ends_with('"')], re.compile(r'\s*".*"\s*', re.DOTALL).fullmatch
        case "end_checker":
            end = given["end_phrase"].strip()
            check = checks.ends_with(end, ignore_case=True)
            return [check], lambda text: text.strip().strip('"').lower().endswith(end.lower())
        case "english_lowercase":
            return [checks.lowercase()], str.islower
        case "english_capital":
            return [checks.uppercase()], str.isupper
        case "json_format":
            return [checks.is_json()], _is_json
    return None


def _bound(relation: str, number: int) -> tuple[dict[str, Any], Callable[[int], bool]]:
    if relation == "at least":
        return {"at_least": number}, lambda count: count >= number
    return {"at_most": number - 1}, lambda count: count < number


def _at_least(pattern: re.Pattern[str], count: int, description: str) -> Rule:
    check = checks.occurrences(pattern, at_least=count, description=description)
    return [check], lambda text: len(pattern.findall(text)) >= count


def _frequency(what: str, relation: str, number: int) -> Rule:
    bound, holds = _bound(relation, number)
    return [checks.occurrences(what, whole_words=False, **bound)], lambda text: holds(text.lower().count(what.lower()))


def _has_paragraphs(text: str, count: int) -> bool:
    parts = [part.strip() for part in text.split("***")]
    return all(parts[1:-1]) and sum(map(bool, parts)) == count


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json)?|```\Z", "", text.strip(), flags=re.IGNORECASE))
    except ValueError:
        return False
    return True
