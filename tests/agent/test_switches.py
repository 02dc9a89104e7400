"""An argument that is on or off never takes the text "no" for a yes."""

import inspect

import pytest

from reflectory import Agent, Ledger, Policy, UsageError, checks

ARGUMENTS = {"check": [bool], "json_schema": [{}], "is_json": [], "grounded": [], "python_tests": ["assert True"]}


def switches_of(fn):
    parameters = inspect.signature(getattr(fn, "make", fn)).parameters.values()
    return [each.name for each in parameters if each.annotation in (bool, bool | None)]


def echo(**options):
    return Agent(executor=lambda task: task, judge=False, **options)


@pytest.mark.parametrize("given", ["no", "false", "", None, 0, ["no"]])
@pytest.mark.parametrize("switch", ["redact", "allow_commands"])
def test_a_policy_refuses_what_is_neither_true_nor_false(switch, given):
    with pytest.raises(UsageError, match=rf"Policy\({switch}=...\) takes true"):
        Policy(**{switch: given})


@pytest.mark.parametrize(
    ("name", "switch"),
    [(name, switch) for name in checks.__all__ if name != "Check" for switch in switches_of(getattr(checks, name))],
)
def test_every_switch_of_a_check_refuses_text(name, switch):
    with pytest.raises(UsageError, match=f"{switch}=.* takes .*, not 'no'"):
        getattr(checks, name)(*ARGUMENTS.get(name, ["text"]), **{switch: "no"})


@pytest.mark.parametrize(
    "call",
    [
        lambda: echo(learn="no"),
        lambda: echo().run("a", progress="no"),
        lambda: list(echo().stream("a", accepted_only="no")),
        lambda: echo().batch(["a"], job="j", retry_failed="no"),
        lambda: echo().teach([{"task": "a", "expected": "b"}], shared="no"),
        lambda: Ledger().verify(fix="no"),
        lambda: Ledger().load("backup", trust="no"),
        lambda: Ledger().load("backup", renumber="no"),
    ],
)
def test_the_switches_of_an_agent_and_a_ledger_refuse_text(call):
    with pytest.raises(UsageError, match="'no'"):
        call()


@pytest.mark.parametrize("export", [Ledger().export, Ledger().review().export])
def test_overwrite_given_as_text_costs_no_file(export, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("my,work")
    with pytest.raises(UsageError, match="overwrite= takes True or False, not 'no'"):
        export(mine, overwrite="no")
    assert mine.read_text() == "my,work"
