"""What a check is given, and what its return value means."""

import contextlib
import functools
import json
import re

import pytest

from reflectory import Agent, Limits, Verdict, checks
from reflectory.testing import ScriptedModel


def test_a_check_is_given_the_steps_as_a_list_if_it_asks_for_them():
    def made_one_call(output, steps):
        return steps == ["lookup"]

    assert checks.check(made_one_call)("text", steps=("lookup",))
    assert not checks.check(made_one_call)("text")


def test_a_steps_parameter_with_a_value_of_its_own_keeps_it():
    def counted(output, task, steps=3):
        return task, steps

    assert checks.check(counted)("text", task="t", steps=["lookup"]) == ("t", 3)
    assert checks.check(functools.partial(counted, steps=5))("text", steps=["lookup"]) == ("", 5)


def searches(output):
    return re.search(r"\d", output)


def says_only_yes(output):
    if "42" in output:
        return True


def keeps_the_match(output):
    found = re.compile(r"\d+").fullmatch(output)
    return output and found


def asks_a_helper(output):
    return searches(output)


async def gives_a_verdict(output):
    assert output
    if "42" in output:
        return Verdict(passed=True)
    print("not found")


def tries(output):
    try:
        return json.loads(output) and True
    except ValueError:
        return None


class Finder:
    def __call__(self, output):
        return True if "42" in output else None


def logged(fn):
    @functools.wraps(fn)
    def wrapper(output):
        return fn(output)

    return wrapper


def typed_at_a_prompt(source):
    exec(source, names := {"re": re})
    return names["check"]


KNOWN = {"42": True}


def known(output):
    return KNOWN.get(output)


def known_or_none(output):
    return output in KNOWN or None


def asserts_and_looks_up(output):
    found = KNOWN.get(output)
    assert output
    return found


@pytest.mark.parametrize(
    "check",
    [
        *(known, known_or_none, asserts_and_looks_up),
        *(searches, says_only_yes, keeps_the_match, asks_a_helper, gives_a_verdict, tries),
        *(Finder(), Finder().__call__, logged(searches), functools.partial(says_only_yes), functools.cache(known)),
        typed_at_a_prompt("def check(o): return {'42': True}.get(o)"),
        typed_at_a_prompt("def check(o):\n if '42' in o: return True"),
    ],
)
def test_none_from_a_check_that_returns_values_fails_the_answer(check):
    with pytest.warns(UserWarning, match="returned None, which counts as a failure"):
        result = Agent(ScriptedModel(["no idea", "42"]), checks=[check]).run("What is 6 times 7?")
    assert (result.output, result.verified, len(result.attempts)) == ("42", True, 2)


def asserts(output):
    assert re.search(r"\d", output)


def parses(output):
    json.loads(output)


async def leaves_early(output):
    with contextlib.suppress(KeyError):
        if KNOWN[output]:
            return
    raise ValueError("Give a number.")


def has_a_helper(output):
    def digits():
        return [sign for sign in output if sign.isdigit()]

    assert digits()


def hands_over(output) -> None:
    return asserts(output)


def verified(check, reply):
    return Agent(ScriptedModel([reply]), checks=[check], limits=Limits(attempts=1)).run("Count").verified


@pytest.mark.parametrize(
    "check",
    [
        *(asserts, parses, leaves_early, has_a_helper, hands_over),
        *(logged(asserts), functools.partial(logged(asserts)), functools.cache(asserts)),
        typed_at_a_prompt("def check(o): assert re.search('4', o)"),
    ],
)
def test_a_check_that_returns_nothing_passes_by_ending(check, recwarn):
    assert (verified(check, "42"), verified(check, "no idea")) == (True, False)
    assert [each.message for each in recwarn if each.category is UserWarning] == []


def test_a_check_that_returns_only_its_failures_is_told_how_to_pass():
    def says_only_no(output):
        if not output.isdigit():
            return Verdict(False, feedback="Give a number.")

    with pytest.warns(UserWarning, match="says_only_no returned None.*end with `return True`"):
        assert not verified(says_only_no, "42")


def test_a_check_that_promises_a_value_and_gives_none_is_broken():
    def forgets(output) -> bool:
        output.isdigit()

    assert Agent(ScriptedModel(["42"]), checks=[forgets]).run("Count").stop_reason == "reflection_error"


def test_a_match_from_a_lambda_passes():
    assert verified(lambda output: re.search("4", output), "42")
