"""The commands that settle what waits, ready to paste. Each names what was shown, so a late one is refused."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.records.run import StoredRun


def as_options(values: Mapping[str, Any]) -> list[str]:
    """Options as they are typed, without those that are None. A URL that may hold a password is left to fill in."""
    words = []
    for name, value in values.items():
        if value is not None:
            text = str(value)
            is_secret = "://" in text and ("@" in text or "?" in text)
            words += [f"--{name.replace('_', '-')}", "URL" if is_secret else text]
    return words


def resume_commands(thread_id: str, options: list[str], calls: Sequence[ToolCall], run: StoredRun | None) -> list[str]:
    """`run` is the paused run's entry, if the ledger has it."""
    stamp = ["--stamp", run.stamp] if run else []
    if calls:
        named = [word for call in calls for word in ("--call", call.id)]
        replies = [[*named, "--approve"], [*named, "--decline"]]
    elif run and not run.question:
        replies = [[]]  # Its reply is in, or its entry is too old to hold the question. This goes on, or shows it.
    elif run and run.unknown_calls:
        replies = [[*stamp, "--happened"], [*stamp, "--not-happened"]]
    else:
        replies = [[*stamp, "--hint", "..."]]
    return [shlex.join(["reflectory", "resume", thread_id, *options, *reply]) for reply in replies]


def feedback_commands(run: StoredRun, options: list[str]) -> list[str]:
    if fields := run.open_fields:
        right = [word for claim in fields[:20] for word in ("--right", claim.field)]
        replies = [right, ["--field", f"{fields[0].field}=..."]]
        return [
            shlex.join(["reflectory", "feedback", run.id, *options, "--stamp", run.stamp, *each]) for each in replies
        ]
    if run.unknown_calls:
        verdicts = ["--happened", "--not-happened"]
    else:
        verdicts = ["--correct", "--wrong"] if run.output else ["--wrong"]
    return [shlex.join(["reflectory", "feedback", run.id, *options, "--stamp", run.stamp, word]) for word in verdicts]
