"""Every key of the releases' settings, with a value for it."""

import functools
import json

from reflectory.settings import load_settings

FIRST = {
    "model": "openai:small",
    "base_url": "http://127.0.0.1:9/v1",
    "api_key": "not-a-key",
    "ledger": "postgresql://127.0.0.1/runs",
    "checkpointer": ":memory:",
    "name": "support",
    "instructions": "Be brief.",
    "criteria": ["Polite, and short", "Correct"],
    "threshold": 0.7,
    "strategy": "learned",
    "judge": "always",
    "critic": False,
    "fallbacks": ["openai:large", "local"],
    "plan": "auto",
    "style": "concise",
    "learn": False,
    "reflection": False,
    "on_give_up": "raise",
    "prompts": {"critic": "Be strict."},
    "limits.attempts": 2,
    "limits.tokens": 500,
    "limits.seconds": 1.5,
    "limits.call_seconds": 2.5,
    "limits.reflection_seconds": 3.5,
    "policy.allowed_tools": ["look", "ship"],
    "policy.max_feedback_chars": 80,
    "policy.forbidden_keywords": ["secret"],
    "policy.allow_commands": True,
    "policy.redact": False,
    "workflows.reflection.enabled": False,
    "workflows.reflection.max_retries": 2,
    "workflows.reflection.confidence_threshold": 0.6,
    "workflows.reflection.criteria": ["completeness"],
    "workflows.reflection.timeout_ms": 30000,
}
ADDED_IN_C2594D6 = {
    "good_endings": ["eos", "done"],
    "max_error": 0.1,
    "audit": 0.2,
    "limits.dollars": 0.5,
    "prices": {"small": {"input": 2.0, "output": 8.0, "cached": 0.5}},
}
SAMPLES = FIRST | ADDED_IN_C2594D6
FIELDS = [*dict.fromkeys(key.partition(".")[0] for key in SAMPLES if not key.startswith("workflows"))]


def read_every_way(key, folder):
    """The fields that are set, by where the key was given."""
    value, parts = SAMPLES[key], key.split(".")
    (folder / "a.yaml").write_text(json.dumps(functools.reduce(lambda inner, part: {part: inner}, parts[::-1], value)))
    found = {"file": load_settings(folder / "a.yaml", environ={})}
    text = "templates" if key == "prompts" else value if isinstance(value, str) else json.dumps(value)
    for name in dict.fromkeys([parts[-1], "_".join(parts), "__".join(parts)]):
        variable = f"REFLECTORY_{name.upper()}"
        found[variable] = load_settings(environ={variable: text})
    read = {
        place: {field: getattr(settings, field) for field in FIELDS if getattr(settings, field, None) is not None}
        for place, settings in found.items()
    }
    return json.loads(json.dumps(read))
