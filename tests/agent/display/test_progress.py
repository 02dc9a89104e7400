import queue
import sys
import types

import pytest
from pages import MARKUP, Page

from reflectory import Agent, checks
from reflectory.display import live

PASSES = [checks.contains("right")]


@pytest.fixture
def notebook(monkeypatch):
    """A kernel's display. `views` counts the outputs that runs asked for; `drawn` has each picture as it is drawn."""
    seen = types.SimpleNamespace(views=0, drawn=queue.SimpleQueue())

    def display(bundle, **options):
        seen.drawn.put(bundle["text/html"])
        return types.SimpleNamespace(update=display)

    class Counted(live.LiveView):
        def __init__(self):
            super().__init__()
            seen.views += 1

    ipython = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=object()))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    monkeypatch.setattr(live, "LiveView", Counted)
    monkeypatch.setattr(live, "DELAY_SECONDS", 0)
    return seen


def wait_for(notebook, words):
    while words not in (page := Page(notebook.drawn.get(timeout=60))).text:
        pass
    return page


def test_a_notebook_shows_the_run_while_it_works_and_clears_it_afterwards(notebook, run):
    during, events = [], []

    def work(task, feedback):
        if feedback:
            during.append(wait_for(notebook, "Working… attempt 2 · repair"))
        return "right" if feedback else MARKUP

    assert run(Agent(executor=work, checks=PASSES), "Go", on_event=events.append).ok
    assert MARKUP in during[0].text and "✗ contains" in during[0].text and during[0].active == []
    assert [notebook.drawn.get() for _ in range(notebook.drawn.qsize())][-1] == ""
    assert "retry" in [event.type for event in events]


def test_the_live_view_shows_no_secrets(notebook):
    during = []

    def work(task, feedback):
        if feedback:
            during.append(wait_for(notebook, "attempt 2"))
        return "right" if feedback else "password: Tr0ub4dor&3"

    Agent(executor=work, checks=PASSES).run("Go")
    assert "password: [REDACTED]" in during[0].text and "Tr0ub4dor" not in during[0].text


def test_an_interrupted_run_leaves_no_progress_behind(notebook):
    def work(task):
        wait_for(notebook, "Working…")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Agent(executor=work, checks=PASSES).run("Go")
    assert [notebook.drawn.get() for _ in range(notebook.drawn.qsize())][-1] == ""


def test_a_quick_run_draws_nothing(notebook, monkeypatch):
    monkeypatch.setattr(live, "DELAY_SECONDS", 3600)
    Agent(executor=str, checks=PASSES).run("right")
    assert notebook.views == 1 and notebook.drawn.empty()


def test_runs_inside_a_run_or_a_batch_show_nothing(notebook, run):
    inner = Agent(executor=str, checks=PASSES)
    outer = Agent(executor=lambda task: inner.run(task).output, checks=[lambda output: inner.run(output).ok])
    assert run(outer, "right").ok and notebook.views == 1
    assert all(outer.batch(["right"], progress=False)) and outer.run("right", progress=False).ok
    assert notebook.views == 1


def test_a_script_is_silent_unless_it_asks(capsys):
    agent = Agent(executor=str, checks=PASSES)
    agent.run("right")
    assert capsys.readouterr() == ("", "")
    agent.run("right \x1b[2J", progress=True)
    assert r"Attempt 1: right \x1b[2J" in capsys.readouterr().err
