"""Templates, checked both ways, and their replacement."""

import ast
import re
from pathlib import Path

import pytest
from reflection_samples import grades, is_good

from reflectory import Agent, UsageError
from reflectory.prompts import Prompts
from reflectory.testing import ScriptedModel

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def filled():
    """Each template's variables as the source passes them, be it in one call or through `partial`."""
    found = {}
    for path in [*ROOT.glob("agent/**/*.py"), *ROOT.glob("nodes/**/*.py")]:
        if "prompts.render" not in (source := path.read_text(encoding="utf-8")):
            continue
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        later = {word.arg for call in calls if ast.unparse(call.func) == "render" for word in call.keywords}
        for call in calls:
            partial = ast.unparse(call.func).endswith("partial")
            renderer, *named = call.args if partial else [call.func, *call.args]
            if ast.unparse(renderer).endswith("prompts.render") and isinstance(named[0], ast.Constant):
                passed = {word.arg for word in call.keywords} | (later if partial else set())
                found.setdefault(named[0].value, []).append(passed)
    return found


@pytest.mark.parametrize("name", [name for name in Prompts.names() if not name.startswith("style_")])
def test_no_variable_is_missing_and_none_is_unused(name, filled):
    wanted = Prompts.variables(name)
    for passed in filled[name]:
        assert passed - {None} <= wanted if None in passed else passed == wanted  # None stands for **more.


def test_the_docs_list_every_prompt_with_its_variables():
    section = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8").partition("## Prompts")[2]
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\|([^|]*)\|$", section, re.M)
    listed = {name: set(re.findall(r"`(\w+)`", cell)) for name, cell in rows}
    assert listed == {name: Prompts.variables(name) for name in Prompts.names()}


def test_every_built_in_template_is_accepted_as_a_replacement():
    replaced = Prompts({name: "Mine. " + Prompts.source(name) for name in Prompts.names()})
    assert replaced.render("unreadable", problem="x").startswith("Mine.")


def test_replaced_prompts_are_what_the_models_get():
    model = ScriptedModel(["bad", "good", grades(1, 1)])
    prompts = {"answer": "Q: {{ task }}", "repair": "No: {{ feedback }}", "criteria": "brief\n\nkind", "system": ""}
    result = Agent(model, checks=[is_good], judge=True, prompts=prompts).run("{{ 1 + 1 }}")
    assert model.prompts[1] == "Q: {{ 1 + 1 }}\n\nbad\n\nNo: Say good, in lower case."
    assert [grade.criterion for grade in result.best.judgement.grades] == ["brief", "kind"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_of_templates_reads_however_it_was_saved(encoding, tmp_path):
    (tmp_path / "answer.jinja").write_bytes("Frage für dich:\r\n{{ task }}\r\n".encode(encoding))
    model = ScriptedModel(["good"])
    Agent(model, checks=[is_good], prompts=tmp_path).run("Task")
    assert model.prompts == ["Frage für dich:\nTask"]


@pytest.mark.parametrize(
    ("prompts", "named"),
    [
        ({"juge": "x"}, "Did you mean 'judge'"),
        ({"answer": "{{ task }} {{ question }}"}, "uses 'question'"),
        ({"answer": "{task}"}, "leaves out the task"),
        ({"evidence": "{{ task }}"}, "leaves out the answer"),
        ({"answer": "{% if task %}"}, "line 1"),
        ("no-such-folder", "NAME.jinja"),
    ],
)
def test_a_template_that_cannot_work_is_refused_when_the_agent_is_made(prompts, named):
    with pytest.raises(UsageError, match=named):
        Agent(ScriptedModel(), prompts=prompts)


def test_a_template_that_fails_as_it_is_filled_in_is_named():
    result = Agent(ScriptedModel(), checks=[is_good], prompts={"answer": "{{ task + 1 }}"}).run("Task")
    assert "prompt 'answer'" in result.why
