import re

import pytest

from reflectory.ledger.errors import UsageError
from reflectory.settings import Settings, load_settings

TOML = """model = "openai:small"
criteria = ["clear, short", "准确"]
threshold = 0
judge = false
[limits]
attempts = 2
seconds = 1.5
[policy]
forbidden_keywords = ["no", "007"]
"""
YAML = """model: openai:small
criteria: ["clear, short", 准确]
threshold: 0
judge: off
name:
limits: {attempts: 2, seconds: 1.5}
policy:
  forbidden_keywords: [no, 007]
"""
EXPECTED = Settings(
    model="openai:small",
    criteria=["clear, short", "准确"],
    threshold=0,
    judge=False,
    limits={"attempts": 2, "seconds": 1.5},
    policy={"forbidden_keywords": ["no", "007"]},
)


@pytest.fixture
def load(tmp_path):
    def load(text, suffix="yaml", encoding="utf-8", **environ):
        path = tmp_path / f"settings.{suffix}"
        path.write_bytes(text.encode(encoding))
        return load_settings(path, environ=environ)

    return load


@pytest.mark.parametrize(("text", "suffix"), [(TOML, "toml"), (YAML, "YML")], ids=["toml", "yaml"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_reads_the_same_however_it_was_saved(load, text, suffix, encoding, newline):
    assert load(text.replace("\n", newline), suffix, encoding) == EXPECTED


def test_no_break_spaces_around_keys_read_as_spaces(load):
    assert load(YAML.replace("model: ", "model:\xa0").replace("\n  ", "\n\xa0\xa0")) == EXPECTED
    assert load(TOML.replace(" = ", "\xa0=\xa0"), "toml") == EXPECTED


def test_variables_win_over_the_file_key_by_key(load):
    settings = load(YAML, REFLECTORY_ATTEMPTS="5", REFLECTORY_JUDGE="always", REFLECTORY_MODEL="")
    assert (settings.limits, settings.judge) == ({"attempts": 5, "seconds": 1.5}, "always")
    assert settings.model == "openai:small"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("LIMITS__TOKENS", "50_000", {"limits": {"tokens": 50_000}}),
        ("LIMITS_CALL_SECONDS", "9", {"limits": {"call_seconds": 9}}),
        ("MAX_RETRIES", "0", {"limits": {"attempts": 1}}),
        ("ALLOWED_TOOLS", "a, b", {"policy": {"allowed_tools": ["a", "b"]}}),
        ("ALLOWED_TOOLS", "[]", {"policy": {"allowed_tools": []}}),
        ("CRITERIA", "clear, short", {"criteria": ["clear, short"]}),
        ("PLAN", "Auto", {"plan": "auto"}),
        ("LEARN", "0", {"learn": False}),
        ("PROMPTS", '{"system": "Hi"}', {"prompts": {"system": "Hi"}}),
        ("TEST_ANYTHING", "1", {}),
        ("CACHE", "folder", {}),
    ],
)
@pytest.mark.filterwarnings("error:.* is not a setting")
def test_variables_are_read_as_their_types(name, value, expected):
    assert load_settings(environ={f"REFLECTORY_{name}": value}) == Settings(**expected)


def test_no_file_is_read_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reflectory.toml").write_text(TOML, encoding="utf-8")
    assert load_settings(environ={}) == Settings()
    assert load_settings(environ={"REFLECTORY_SETTINGS": "reflectory.toml"}) == EXPECTED


def test_a_reflection_workflow_section_is_understood(load):
    section = "{enabled: true, max_retries: 2, confidence_threshold: 0.7, criteria: [accuracy], timeout_ms: 1500}"
    assert load(f"workflows:\n  reflection: {section}") == Settings(
        reflection=True, threshold=0.7, criteria=["accuracy"], limits={"attempts": 3, "reflection_seconds": 1.5}
    )


def test_locations_start_from_the_files_folder(load, tmp_path):
    settings = load("ledger: runs.db\ncheckpointer: postgresql://127.0.0.1/x")
    assert (settings.ledger, settings.checkpointer) == (str(tmp_path / "runs.db"), "postgresql://127.0.0.1/x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold: 1", "'treshold'. Did you mean 'threshold'?"),
        ("attempts: 1", "Did you mean 'limits.attempts'?"),
        ("workflows: {reflection: {max_retrys: 1}}", "Did you mean 'workflows.reflection.max_retries'?"),
        ("limits: {attempts: 0}", "a whole number from 1 up, not '0'"),
        ("limits: 3", "is a section"),
        ("threshold: 80", "from 0 to 1"),
        ("threshold: nan", "from 0 to 1"),
        ("learn: maybe", "true or false"),
        ("style: brief", "concise or comprehensive"),
        ("criteria: {a: b}", "a list of texts"),
        ("policy: {allowed_tools: {a: b}}", "policy.allowed_tools in"),
        ("threshold: 1\nworkflows: {reflection: {confidence_threshold: 0.5}}", "both set threshold"),
        ("name: a\nname: b", "line 2 repeats 'name'"),
        ("name: a\n\tmodel: b", "line 2 is not valid YAML"),
        ("name: !!python/name:os.getcwd ''", "not valid YAML"),
        ("threshold: !!float high", "not valid YAML"),
        ("- a", "must hold keys"),
        pytest.param("#" * 2**21, "over 1 MB", id="large"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(load, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(text)


def test_an_unreadable_file_is_refused_with_the_cause(load, tmp_path):
    with pytest.raises(UsageError, match="cannot be read"):
        load_settings(tmp_path / "missing.toml")
    with pytest.raises(UsageError, match=r"not valid TOML.*line 1"):
        load("name = a", "toml")
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        load("\nname: café", encoding="cp1252")


def test_a_misspelt_variable_is_an_error_and_a_foreign_one_a_warning():
    with pytest.raises(UsageError, match="Did you mean REFLECTORY_LEDGER"):
        load_settings(environ={"REFLECTORY_LEGDER": "x"})
    with pytest.warns(UserWarning, match="REFLECTORY_SERVICE_HOST"):
        assert load_settings(environ={"REFLECTORY_SERVICE_HOST": "x"}) == Settings()


def test_secrets_stay_out_of_repr_and_errors(load):
    settings = load("api_key: hunter2\nledger: postgresql://me:hunter2@127.0.0.1/x")
    assert settings.api_key == "hunter2" and "hunter2" not in repr(settings)
    for text in ("api_key: [hunter2]", 'api_key: "hunter2', "api_kye: hunter2"):
        with pytest.raises(UsageError) as caught:
            load(text)
        assert "hunter2" not in str(caught.value)
