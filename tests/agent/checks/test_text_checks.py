import json
import re
import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from reflectory import checks
from reflectory.ledger.errors import UsageError


class Reply(BaseModel):
    subject: str
    body: str


class Visit(BaseModel):
    at: datetime


NAMED = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "patternProperties": {r"^\p{L}+$": {"$ref": "#"}},
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("unit", "text", "count"),
    [
        (checks.words, "It's a well-known fact — 3.5 times—over.", 7),
        (checks.words, "## Title\n- one\n* two", 3),
        (checks.words, "今天天气很好。", 6),
        (checks.words, "Pythonを使う、コード。", 7),
        (checks.words, "안녕 하세요 नमस्ते दुनिया", 4),
        (checks.words, "", 0),
        (checks.words, Reply(subject="Late order", body="We are sorry"), 5),
        (checks.words, AIMessage("one two"), 2),
        (checks.characters, "cafe\u0301\r\nx", 6),
        (checks.sentences, "Dr. Lee paid $3.50, e.g. at a.com. Why? No idea", 3),
        (checks.sentences, "J. R. Smith left at 5 p.m. on Monday. He said no. So did I. Fine.", 4),
        (checks.sentences, 'He said "Go." She went.[1] It rained. [2]', 3),
        (checks.sentences, "all lower. still two.", 2),
        (checks.sentences, "Wait... what? A wrapped\nline ends here.", 2),
        (checks.sentences, "# Title\n1. First\n2. Second one.\n```\na. b. c.\n```", 2),
        (checks.sentences, "你好。今天好吗？很好！[1]", 3),
        (checks.sentences, "「行く。」と言った。雨だ。", 2),
        (checks.sentences, "यह एक है। वह दो है।", 2),
        (checks.paragraphs, "# Title\n\nOne\nline.\r\n \r\nTwo.\n\n***\n\nThree.\n\n\n", 3),
        (checks.bullets, "Intro\n- a\n  - nested\n* b\n1. c\n---\n**bold** text\n-5 degrees\n* * *", 3),
        (checks.bullets, "・一\n・二\n1、三", 3),
        (checks.sentences, "Take vitamin C. Choose plan B.", 2),
        (checks.sentences, "Plan A. Costs fell by J. Smith's count, as John F. Kennedy said.", 2),
        (checks.sentences, "We sell pens, ink, etc. Come at 5 p.m. Bring cash.", 3),
        (checks.sentences, '"One thing. Two things. Why?" she asked.', 3),
        (checks.sentences, "**Done.** Next one.\n---\nLast.", 3),
        (checks.sentences, "```text\nOne. Two.\n```", 2),
        (checks.paragraphs, "```markdown\n# Title\n\nOne.\n\nTwo.\n```", 2),
        (checks.bullets, "Here:\n```markdown\n- a\n- b\n- c\n- d\n```", 4),
        (checks.bullets, "Here:\n```\n- a\n- b\n```", 2),
        (checks.bullets, "> - a\n> - b", 2),
        (checks.bullets, "Then:\n3. a\n    - nested\n4. b", 2),
        (checks.bullets, "```yaml\n- a\n```", 0),
    ],
)
def test_counts_are_what_a_reader_would_count(unit, text, count):
    assert unit(count)(text).passed
    assert not unit(count + 1)(text).passed


@pytest.mark.parametrize(
    ("check", "good", "bad", "advice"),
    [
        (checks.max_words(2), "a b", "a b c d e", "5 words but must have at most 2 words. Remove at least 3"),
        (checks.min_words(3), "a b c", "a", "Add at least 2 more"),
        (checks.words(at_least=2, at_most=3), "a b", "a", "2 to 3 words"),
        (checks.paragraphs(2, separator="***"), "a\n\nb *** c", "a\n\nb", "separated by ***"),
        (checks.bullets(0), "plain", "- item", "Remove 1"),
        (checks.occurrences("cat", 2), "Cat, cat, category", "cat", '"cat" 1 time, not exactly 2'),
        (checks.occurrences("z", at_most=1, whole_words=False), "zoo", "jazz", "Remove at least 1"),
        (checks.occurrences(re.compile(r"\[\w+\]"), 1, description="a [blank]"), "[x]", "x", "a [blank] 0 times"),
        (checks.contains("refund", "C++"), "A REFUND for c++.", "refunded C++", 'Add "refund"'),
        (checks.contains(["don't stop"]), "Don’t\nstop", "do stop", "don't stop"),
        (checks.contains("退款", "API"), "用API退款吧", "用API吧", "退款"),
        (checks.contains("환불"), "환불을 원해요", "네", "환불"),
        (checks.contains("US", ignore_case=False), "the US", "join us", "US"),
        (checks.excludes("ass", ","), "a class act", "one, two", 'every ","'),
        (checks.contains("6"), "5,6,7", "6.5, 0.6, -6, 6,000 or 1,6 m", 'Add "6"'),
        (checks.contains("6"), "It is 6.", ".6 and 6.05", 'Add "6"'),
        (checks.contains("$100"), "$100.00, paid", "$100,000 or $100.50", "$100"),
        (checks.contains("3.11"), "3.10-3.11", "3.11.2", "3.11"),
        (checks.contains("can"), "We can.", "We can't.", "can"),
        (checks.contains("Project X"), "**Project** X", "Project Y", "Project X"),
        (checks.occurrences("6", 1), "6 and 6.5", "6 and **6**", "2 times"),
        (checks.excludes("Project X"), "Project Y", "**Project** X", "Project X"),
        (checks.starts_with("No", whole_words=True), "No, never", "Nothing", "Put this first"),
        (checks.ends_with("42", whole_words=True), "It is 42", "142", "Put this last"),
        (checks.ends_with("42", whole_words=True), "42", "3.42", "Put this last"),
        (checks.starts_with("http"), "https://a", "ftp://a", "Put this first"),
        (checks.is_json, "[1e99]", "[1e999]", "not a JSON value"),
        (checks.json_schema({"format": "date-time"}), '"2031-04-09T10:00:00Z"', '"next Tuesday"', "date-time"),
        (checks.json_schema({"format": "uri"}), '"https://a.example/b"', '"next Tuesday"', "uri"),
        (checks.json_schema({"format": "duration"}), '"PT5M"', '"Past noon"', "duration"),
        (checks.json_schema({"format": "hostname"}), '"a.example"', '"next Tuesday"', "hostname"),
        (checks.json_schema(Visit), '{"at": "2031-04-09T10:00:00"}', '{"at": "next Tuesday"}', "valid datetime"),
        (checks.json_schema({"multipleOf": 0.01}), "19.99", "19.995", "not a multiple"),
        (checks.json_schema(True), "7", "seven", "JSON value alone"),
        (checks.json_schema({"items": False}), "[]", "[1]", "Correct the JSON"),
        (checks.json_schema({"pattern": r"^\p{Letter}+$"}), '"été"', '"ete\\n"', r"p{Letter}"),
        (checks.json_schema(NAMED), '{"é": {"ø": {}}}', '{"é": {"7": {}}}', "'7' was unexpected"),
        (checks.excludes("sorry"), "fine", "so _sorry_", "sorry"),
        (checks.excludes("subject"), Reply(subject="a", body="b"), {"x": "a subject"}, "subject"),
        (checks.matches(r"\d{4}", description="a year"), "in 1999", "then", "Include a year"),
        (checks.matches(r"\d+", whole=True), " 12\n", "12 cats", "Reply with only"),
        (checks.one_of("spam", "ham"), "ham\n", "It is ham", "spam, ham"),
        (checks.starts_with("Dear"), "\nDear Sir", "Hi. Dear", "nothing before it: Dear"),
        (checks.ends_with("Bye.", ignore_case=True), "ok BYE. ", "Bye. PS", "nothing after it: Bye."),
        (checks.lowercase, "ça va 你好", "ça Élan", '"Élan" to "élan"'),
        (checks.uppercase(), "OK 1", "OK then", '"then" to "THEN"'),
        (checks.sections("Risks", "Plan"), "## 1. Risks\nFew.\n**Plan:** go", "Risks are few.\n# Plan\ngo", "## Risks"),
        (checks.sections("Risks"), "# Risks\n## Fire\nHot", "## Risks\n## Other\nx", "Write something under"),
        (checks.sections("Risks"), "Risks\n-----\n```\nx\n```", "```\n# Risks\nx\n```", "Add"),
        (checks.sections("A", "B", ordered=True), "A: 1\nB: 2", "B: 2\nA: 1", "in this order"),
        (checks.sections("风险", "2024"), "一、风险\n很少\n## 2024\n好", "风险：很少", "2024"),
        (checks.is_json, '{"a": null}', "Sure: {}", "JSON value alone"),
        (checks.is_json(), {"a": 1}, "```json\n{}\n```", "Remove the ``` lines"),
        (checks.is_json(allow_fence=True), "```json\n[1]\n```", '{"a": [1', "Close every"),
        (checks.is_json, "[1]", "[NaN]", "NaN is not a JSON value"),
        (checks.is_json, "[1]", "{'a': 1}", "double quotes"),
        (checks.is_json, "[[1]]", "[" * 500_000, "nested too deeply"),
        (checks.json_schema(Reply), Reply(subject="a", body="b"), '{"subject": "a"}', "'body' is a required"),
        (checks.json_schema({"items": {"type": "integer"}}), "[1]", '[1, "2"]', "At $[1]: '2' is not of type"),
        (checks.json_schema({"format": "date"}), '"2031-04-09"', '"April"', "not a 'date'"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_check_states_its_requirement_and_says_what_to_change(check, good, bad, advice):
    verdict = check(bad)
    assert check.requirement and not check.proves
    assert check(good).passed
    assert not verdict.passed and verdict.score < 0.5
    assert advice in verdict.feedback


@pytest.mark.parametrize(
    "text",
    [
        *("*Project* `X`", "~~Project~~ __X__", "[Project](https://a.example) X", "Pro<b>ject</b> X", "Project&nbsp;X"),
        *("Pro\u200bject X", "> Project\n> X", "```markdown\n**Project** X\n```", "Project<br>X"),
    ],
)
def test_markup_hides_no_forbidden_word(text):
    assert not checks.excludes("Project X")(f"About\n{text}\nnow").passed


def test_no_answer_fits_the_schema_false():
    assert not checks.json_schema(False)("7").passed


def test_a_nearer_miss_scores_higher():
    assert checks.max_words(3)("a b c d").score > checks.max_words(3)("a b c d e f").score


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("Paris [1][2], see https://example.org/a.", ""),
        ("Paris [1-2], and `x[9]`.\n```\ny[7]\n```", ""),
        ("巴黎【2】。", ""),
        ("Paris.", "must cite at least 1 of [1] to [2]"),
        ("Paris [1, 3].", "no source [3]"),
        ("Paris [0].", "no source [0]"),
        ("Paris [1-999999999999].", "no source [999999999999]"),
        ("Paris [1] (https://example.org/b).", "https://example.org/b is in none"),
    ],
)
def test_citations_point_only_at_supplied_sources(answer, advice):
    verdict = checks.citations()(answer, context=["From https://example.org/a", "Another"])
    assert verdict.passed == (not advice)
    assert advice in verdict.feedback


def test_without_sources_any_citation_is_invented():
    assert checks.citations("I don't know.").passed and checks.citations(at_least=0)("Paris.").passed
    assert all("There are no sources" in checks.citations(each).feedback for each in ("Paris.", "Paris [1]."))


def test_a_remote_schema_reference_is_an_error_and_is_not_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with pytest.raises(Exception, match="Copy it into"):
        checks.json_schema({"$ref": (tmp_path / "any.json").as_uri()})("1")


@pytest.mark.parametrize(
    "make",
    [
        lambda: checks.max_words(-1),
        lambda: checks.max_words("80"),
        lambda: checks.min_words(None),
        lambda: checks.sentences(),
        lambda: checks.bullets(2, at_most=3),
        lambda: checks.words(at_least=5, at_most=2),
        lambda: checks.contains(),
        lambda: checks.excludes(" "),
        lambda: checks.contains(42),
        lambda: checks.matches("("),
        lambda: checks.json_schema({"type": "text"}),
        lambda: checks.json_schema("schema.json"),
    ],
)
def test_a_check_that_cannot_work_is_refused_when_made(make):
    with pytest.raises(UsageError):
        make()


READERS = [
    checks.words(1),
    checks.sentences(1),
    checks.paragraphs(1),
    checks.bullets(1),
    checks.sections("A"),
    checks.citations,
    checks.is_json,
]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([*'aA1 \n.#*-`[]:"字。;', "```", "===", "def ", "SELECT ", "\ud800"])).map("".join))
def test_any_text_gets_a_verdict(text):
    for check in READERS:
        verdict = check(text, context=["a"])
        assert verdict.passed or verdict.feedback
    assert len(checks.extract_code(text)) <= len(text) and len(checks.extract_sql(text)) <= len(text)


SEEDED = settings(derandomize=True, max_examples=60, deadline=None)
SENTENCES = [
    "Dr. Lee paid $3.50.",
    "Take vitamin C.",
    "Why not?",
    'He said "Go."',
    "Costs **fell** [1].",
    "It's on a.com!",
]
WRAPPINGS = st.sampled_from(["{}", "# Title\n\n{}\n", "```markdown\n{}\n```", "{}\n\n```python\nx = 1. + y\n```"])


@SEEDED
@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=6), WRAPPINGS, st.sampled_from(["\n", "\r\n"]))
def test_what_was_planted_is_what_is_counted(said, wrapping, end):
    layouts = {checks.sentences: " ".join(said), checks.paragraphs: "\n\n".join(said)}
    layouts[checks.bullets] = "\n".join(f"- {each}" for each in said)
    for unit, text in layouts.items():
        assert unit(len(said))(wrapping.format(text).replace("\n", end)).passed


@SEEDED
@given(st.integers(1, 999), st.integers(1, 2_000_000), st.sampled_from(["{}", "{:,}", "{}.5", "0.{}", "-{}"]))
def test_a_number_is_found_only_where_it_is_the_number(wanted, other, form):
    written = form.format(other)
    for said in (written, form.format(wanted), f"{wanted},000"):
        assert checks.contains(str(wanted))(f"It is {said}.").passed == (said == str(wanted))
        assert checks.excludes(str(wanted))(f"It is {said}.").passed != (said == str(wanted))


@SEEDED
@given(
    st.lists(st.sampled_from(['x = "```json"', "# Then.", "", "y = [\n    1,\n]", 's = """\nNote: a\n"""'])),
    st.booleans(),
)
def test_planted_code_comes_back_as_it_was(lines, is_fenced):
    code = "\n".join(["def f():\n    return 1", *lines, "f()"])
    assert (
        checks.extract_code(f"Here:\n```python\n{code}\n```\nDone." if is_fenced else f"Here:\n{code}\nDone.") == code
    )


@pytest.mark.parametrize("run", [" ", ".", "`", "[1"])
def test_long_runs_that_make_patterns_backtrack_are_read(run):
    text = run * 200_000 + "x"
    assert [check(text, context=["a"]).passed for check in READERS[3:]] == [False] * 4
    assert checks.sentences(at_most=1)(text).passed
    assert checks.extract_sql(text) == ""


def test_importing_checks_and_settings_loads_nothing_heavy():
    heavy = "{'langchain_core', 'langgraph', 'jsonschema', 'sqlglot', 'markdown_it', 'sentencex', 'regex', 'yaml'}"
    code = f"import sys, reflectory.checks, reflectory.settings; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("check", [checks.is_json(), checks.json_schema({"type": "object"})])
@pytest.mark.parametrize("form", ['{{"a": 1}}{}', '{}{{"a": 1}}', '{{"a":{}1}}'])
@pytest.mark.parametrize("space", ["\xa0", "\u2028", "\u3000", "\x0c", "\x1f", "\x85", "\ufeff", "\u200b"])
def test_json_that_passes_can_be_loaded(check, form, space):
    assert f"U+{ord(space):04X}" in check(form.format(space)).feedback
    assert check(text := form.format(" \t\r\n")) and json.loads(text) == {"a": 1}
