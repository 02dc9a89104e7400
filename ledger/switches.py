"""Arguments that are on or off."""

from reflectory.ledger.errors import UsageError


def require_switches(**given: object) -> None:
    """Refuse what Python would take for true though it may mean no, such as "no" from a form or a variable."""
    for name, value in given.items():
        if value not in (True, False, None):
            shown = repr(value)[:80] if isinstance(value, str | int | float) else f"this {type(value).__name__}"
            raise UsageError(f"{name}= takes True or False, not {shown}. Correct or remove it.")
