"""The manual's examples run and do what it says of them. `make docs` checks its links."""

import csv
import re
import shutil
from pathlib import Path

import pytest
import typer.main
from langchain_core.messages import AIMessage

from reflectory import models
from reflectory.cli import build_app
from reflectory.ledger.learning.local_embeddings import LocalEmbeddings
from reflectory.options import building
from reflectory.testing import ScriptedModel

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TEAMS = dict(csv.reader((ROOT / "examples/messages.csv").read_text("utf-8").splitlines()))


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def by_team(_, text):
    """Stands in for the embedding model, which would be a download. It knows which team each example is for."""
    teams = TEAMS | {"Why was my card charged twice?": "billing"}
    teams |= {text: "returns"} if "return an item" in text and text not in teams else {}
    return [float(teams.get(text) == team) for team in ("billing", "delivery", "returns", "account", None)]


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Runs a page's examples, or those at some places, on a model that begins with these replies. Gives their names."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(LocalEmbeddings, "embed_query", by_team)

    def run(page, *replies, only=None):
        model = ScriptedModel([*replies, *(f"This is reply {number}." for number in range(1000))])
        for module in (building, models):
            monkeypatch.setattr(module, "resolve_model", lambda spec, **address: model)
        text, names = text_of(page), {"__name__": "example"}
        for place, block in enumerate(BLOCK.finditer(text)):
            if only is None or place in only:
                exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(ROOT / page), "exec"), names)
        return names

    return run


def calling(tool, **args):
    return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": "call-1"}])


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))])
def test_the_examples_run(examples, page):
    examples(page)


def test_the_extractor_repairs_its_date(examples):
    names = examples("docs/guide/checked-answers.md", {"due": "13 March 2027"}, {"due": "2027-03-13"}, only=[0])
    assert (names["result"].unwrap().due, len(names["result"].attempts)) == ("2027-03-13", 2)


@pytest.mark.parametrize(("page", "place", "cents"), [("README.md", 1, 950), ("docs/guide/tools.md", 0, 9500)])
def test_the_refund_is_guarded_approved_and_made(examples, page, place, cents):
    made_up, real = (calling("refund", order_id=order, cents=cents) for order in ("Z-9999", "A-1042"))
    result = examples(page, made_up, real, "It is refunded.", only=[place])["result"]
    assert result.verified
    assert [step.args["order_id"] for step in result.steps if step.ok] == ["A-1042"]


@pytest.mark.parametrize("page", ["README.md", "docs/guide/learning.md"])
def test_the_agent_is_unsure_at_first_and_answers_alone_once_it_is_calibrated(examples, page):
    names = examples(page, "account", only=[0])
    assert names["first"].stop_reason == "unsure"
    assert (names["result"].unwrap(), names["result"].source) == ("billing", "ledger")


def test_a_person_finishes_the_run_that_gave_up(examples):
    ticket = examples("docs/guide/production.md", only=[0])["ticket"]
    assert (ticket.unwrap(), ticket.best.strategy) == ("Order A-1042 has shipped.", "person")


def test_the_reference_lists_every_command():
    rows = re.findall(r"^\| (`[a-z].*?) \|", text_of("docs/reference/commands.md"), re.MULTILINE)
    assert set(re.findall(r"`(.*?)`", "".join(rows))) == set(typer.main.get_command(build_app()).commands)


def test_the_commands_shown_exist_with_their_flags():
    commands = typer.main.get_command(build_app()).commands
    shown = re.findall(r"(?:^|`)reflectory ([a-z][a-z-]*)([^`\n#]*)", "\n".join(map(text_of, PAGES)), re.MULTILINE)
    assert shown
    for name, rest in shown:
        flags = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags, f"reflectory {name}{rest}"


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`((?:agent|nodes|ledger|prompts|tests|docs)/[\w/.]*)`", text_of("docs/architecture.md"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_one_question_is_cited_and_the_other_declined(examples):
    replies = (
        "You have 14 days to return an item. [1]",
        {"s1": {"sentence_in_that_source": "You can return an item within 14 days of delivery.", "supported": True}},
        "The sources do not say.",
    )
    names = examples("docs/guide/sources.md", *replies)
    assert [each.metadata for each in names["cited"]["outcome"].citations] == [{"page": "returns"}]
    assert (names["refused"]["outcome"].abstained, names["verdict"].passed) == (True, False)
