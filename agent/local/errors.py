"""The local model's error."""

from reflectory.ledger.errors import ReflectoryError


class LocalModelError(ReflectoryError):
    """The local model cannot be downloaded, prepared or started."""
