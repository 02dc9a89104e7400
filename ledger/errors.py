"""The library's base error, and the errors that every layer shares."""


class ReflectoryError(Exception):
    """Every exception that Reflectory raises derives from this one."""


class UsageError(ReflectoryError, ValueError):
    """An argument, setting or call that cannot work. The message names the cause and the remedy."""


class LedgerError(ReflectoryError):
    """A ledger cannot be opened, read or changed."""


class ConnectionLostError(LedgerError):
    """The database went away during a call. A change may or may not have been made."""


class NotFoundError(LedgerError, LookupError):
    """No entry or thread has this id in this scope."""
