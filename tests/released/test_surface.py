"""What each release let users import, call and type is all still there. More may be."""

import pytest

from reflectory import Agent, RunFailedError
from reflectory.middleware import ReflectionMiddleware
from reflectory.prompts import Prompts
from reflectory.settings import load_settings
from reflectory.testing import ScriptedModel
from tests.released import surface
from tests.released.c2594d6 import manual
from tests.released.dumps import RELEASES, read_json
from tests.released.settings import read_every_way

NODES = {"recall", "plan", "execute", "evaluate", "analyze", "improve", "decide", "summarize", "record", "ask"}
SETTINGS = {key: read for prefix in RELEASES.values() for key, read in read_json(f"{prefix}settings.json").items()}

OF_THE_STEERING = {("next_calls", "call"), ("go_on", "call")}
"""Routines took its place, and the changelog has the upgrade step."""

each_release = pytest.mark.parametrize("prefix", RELEASES.values(), ids=RELEASES)


def test_every_name_keeps_its_signature_and_members():
    assert list(surface.losses(read_json("names.json"), surface.names())) == []


def test_every_name_that_the_manual_showed_keeps_its_signature_and_members():
    released = read_json("c2594d6/names.json")
    assert list(surface.losses(released, manual.names_now(released))) == []


@pytest.mark.slow
@each_release
def test_the_names_that_need_ray_keep_theirs(prefix):
    pytest.importorskip("ray", reason="needs Ray, which `make test-slow` installs")
    assert list(surface.losses(read_json(f"{prefix}ray.json"), surface.ray_names())) == []


@each_release
def test_every_ledger_tool_keeps_its_arguments(prefix):
    current = surface.ledger_tool_arguments()
    for name, arguments in read_json(f"{prefix}ledger_tools.json").items():
        assert set(arguments) <= set(current[name]), name


@each_release
def test_every_command_keeps_its_arguments_and_flags(prefix):
    assert list(surface.losses(read_json(f"{prefix}commands.json"), surface.commands())) == []


@each_release
def test_a_replaced_prompt_may_use_every_variable_that_it_had(prefix):
    for name, variables in read_json(f"{prefix}prompts.json").items():
        if (name, "call") in OF_THE_STEERING and name not in Prompts.names():
            continue
        variables = [variable for variable in variables if (name, variable) not in OF_THE_STEERING]
        template = " ".join(f"{{{{ {variable} }}}}" for variable in variables)
        rendered = Prompts({name: template}).render(name, **{variable: variable for variable in variables})
        assert rendered.split() == variables, name


def test_the_graph_keeps_its_nodes():
    assert set(Agent(ScriptedModel()).graph.get_graph().nodes) >= NODES


@pytest.mark.filterwarnings("error:.* is not a setting")
@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_means_what_it_did_in_a_file_and_in_each_of_its_variables(key, tmp_path):
    assert read_every_way(key, tmp_path) == SETTINGS[key]


@pytest.mark.filterwarnings("error:.* is not a setting")
def test_the_variables_that_are_no_keys_are_still_known(tmp_path):
    (tmp_path / "agent.toml").write_text('name = "support"')
    environ = {
        "SETTINGS": str(tmp_path / "agent.toml"),
        "CACHE": "models",
        "LOCAL_CONTEXT": "512",
        "LOCAL_THREADS": "1",
    }
    assert load_settings(environ={f"REFLECTORY_{key}": value for key, value in environ.items()}).name == "support"


def test_what_a_constructor_sets_is_still_set():
    middleware, result = ReflectionMiddleware(), Agent(ScriptedModel(["4"]), judge=False).run("2 + 2")
    assert all(map(callable, [middleware.feedback, middleware.forget, middleware.ledger.clock]))
    assert (middleware.ledger.embeddings, RunFailedError(result).result) == (None, result)
