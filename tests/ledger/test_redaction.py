import json

import pytest
from ledger_samples import record

from benchmarks.redaction.__main__ import leaks
from benchmarks.redaction.samples import samples
from reflectory.ledger import Ledger
from reflectory.ledger.redaction import redact

BODY = "a1B2c3D4" * 5  # Keys are put together here, so that no scanner takes this file for a leak.
SECRETS = [
    *(
        ("key {} here", prefix + BODY)
        for prefix in ("sk-", "sk-ant-api03-", "ghp_", "xoxb-", "hf_", "AIza", "sk_live_")
    ),
    ("id {}.", "AKIA" + "A1B2" * 4),
    ("密钥是{}。", "sk-" + BODY),
    ("jwt {}", f"eyJ{BODY}.{BODY}.{BODY}"),
    ("Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("curl -H 'Bearer {}'", BODY),
    ("postgresql://me:{}@db/app", "p@ss"),
    ("DB_PASSWORD={}\nnext", "swordfish"),
    ("**Password:** {}", "hunter22"),
    ("os.environ['API_KEY'] = '{}'", "hunter22"),
    ("tool --password {} --verbose", "swordfish"),
    ("Uid=sa;Pwd={};Encrypt=yes", "hunter22"),
    ("DB_PASS={}", "my_dog_rex"),
    ("Password: {} (until May)", "Xk9#m(P2$vL,q"),
    ("mail through {}", f"SG.{BODY[:22]}.{BODY}abc"),
    ("password: {}", "hunter22"),
    ("my password is {}", "hunter22"),
    ('{{"api_key": "{}", "n": 1}}', "two words"),
    ("https://x.test/?access_token={}&page=2", BODY),
    ("a\n{}\nb", f"-----BEGIN RSA PRIVATE {'KEY'}-----\n{BODY}\n-----END RSA PRIVATE KEY-----"),
]
HARMLESS = [
    "Ask ana@example.com about order 4111-1111 on 2025-11-03",
    "def login(password: str, api_key=None):",
    "password = input()",
    "SELECT * FROM account WHERE AccountKey = 1042",
    "connect(password=args.password, secret=False)",
    "The password is required.",
    "risk-assessment-for-the-quarter-2025",
    "max_tokens=1000, total_tokens: 123456",
    "https://example.com:8080/a@b",
]


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_a_secret_goes_and_the_text_around_it_stays(form, secret):
    covered = form.format("[REDACTED]")
    assert record(Ledger(), output=form.format(secret)).output == redact(covered) == covered


@pytest.mark.parametrize("text", HARMLESS)
def test_code_prose_and_names_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize("seed", range(3))
def test_nine_in_ten_secrets_go_and_few_look_alikes_change(seed):
    secrets, harmless = samples("secrets", seed), samples("harmless", seed)
    assert sum(map(leaks, secrets)) <= 0.1 * len(secrets)
    assert sum(redact(each.text) != each.text for each in harmless) <= 0.03 * len(harmless)


def test_an_entry_loses_what_its_texts_lose_and_a_second_pass_changes_nothing():
    ledger = Ledger()
    for number, sample in enumerate(samples("secrets")):
        stored = ledger.record_run(str(number), task=sample.text, name=None, scope=None, summary="", fields={}).task
        assert stored == redact(sample.text) == redact(stored)


@pytest.mark.filterwarnings("ignore:Redaction changed")
def test_no_part_of_a_run_or_of_feedback_carries_a_secret_to_the_files(tmp_path):
    ledger, key = Ledger(tmp_path), "sk-" + BODY
    record(ledger, f"{'x' * 60} {key}", key, attempts=[{"feedback": key}], login={"password": BODY}, seen={key: 1})
    ledger.feedback("R-001", answer={"key": key}, note=f"Use {key}")
    assert BODY[:8] not in (tmp_path / "reflection.json").read_text(encoding="utf-8")


def test_a_secret_inside_json_inside_json_is_found():
    assert "swordfish" not in redact(json.dumps({"body": json.dumps({"password": "swordfish"})}))


def test_redaction_can_be_turned_off():
    entry = Ledger().record_run("a", task="password=x1y2", name=None, scope=None, summary="", fields={}, redact=False)
    assert entry.task == "password=x1y2"


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["sk-", "_eyJ", "://a:", "password=", 'password="', "bearer ", "token:", "-----BEGIN "]
)
def test_a_megabyte_of_near_misses_is_read_to_its_end(unit):
    """A pattern that rescans the text from each start would take hours here."""
    assert redact(unit * (2**20 // len(unit)) + "\n\nghp_" + BODY).endswith("[REDACTED]")


@pytest.mark.parametrize("name", ["reset_password", "hasApiKey", "is_secret", "password"])
@pytest.mark.parametrize("value", ["yes", "No", "off", "Y", "1", "enabled", "not set", "pending", "nein"])
def test_a_flag_whose_name_ends_like_a_secrets_is_kept(name, value):
    text = json.dumps({name: value})
    entry = record(Ledger(), output=text, steps=[{"args": {name: value}}])
    assert (entry.output, entry.to_dict()["steps"][0]["args"]) == (text, {name: value})
    assert redact(f"{name.upper()}={value}") == f"{name.upper()}={value}"


@pytest.mark.parametrize("value", ["yes4me!", "swordfish", "1234", "no way in"])
def test_a_password_under_the_name_of_a_flag_still_goes(value):
    assert record(Ledger(), output=json.dumps({"reset_password": value})).output == '{"reset_password": "[REDACTED]"}'
