"""Read a Postgres URL, and explain the driver's errors, without ever showing the password."""

import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from reflectory.ledger.errors import ConnectionLostError, LedgerError, UsageError

_DEFAULTS = {"connect_timeout": "10", "application_name": "reflectory", "keepalives_idle": "30"}
_PASSWORD_OPTION = re.compile(r"(?<=[?&])((?:ssl)?password=)([^&]*)", re.IGNORECASE)
_HOST = r"(?:\[[^\]]*\]|[^:,/?]*)(?::[0-9]{0,5})?"
_HOSTS = re.compile(rf"{_HOST}(?:,{_HOST})*(?:[/?]|$)")
_FORM = "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


class Address:
    """`location` is the URL as it may be shown, and `options` are the driver's. `role` names its use in errors."""

    def __init__(self, url: str, role: str) -> None:
        self._role = role
        _, slashes, rest = url.partition("://")
        if not slashes:
            raise UsageError(f"The Postgres URL lacks a slash. {_FORM}.")
        self._secrets = [match[2] for match in _PASSWORD_OPTION.finditer(rest)]
        login, at, address = _PASSWORD_OPTION.sub(r"\1***", rest).rpartition("@")
        user, colon, password = login.partition(":")
        if re.search(r"[@/]", login):  # The driver would take a part of the password for the host, and print it.
            raise UsageError("The Postgres URL has an @ or a / in its login or options. Write them as %40 and %2F.")
        if not _HOSTS.match(address):  # Such as USER:PASSWORD without its @, which would be printed as a port.
            raise UsageError(f"The Postgres URL has no HOST:PORT that can be read. {_FORM}.")
        self._secrets.append(password)
        self.location = f"postgresql://{user}{colon and ':***'}{at}{address}"
        try:
            given = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):
            raise UsageError(
                f"{self.location} is not a Postgres URL. {_FORM}, with signs such as % in the password percent-encoded."
            ) from None
        self.options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}

    def explain(self, error: Exception) -> LedgerError:
        cause = " ".join(str(error).split())
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***").replace(unquote(secret), "***")
        return (ConnectionLostError if is_cut(error) else LedgerError)(
            f"The Postgres {self._role} at {self.location} cannot be used: {cause.rstrip('.')}. "
            "Check that the server is up, and that the database, the login and its rights are as the URL says."
        )


def is_cut(error: BaseException) -> bool:
    """Whether the connection broke or the server is shutting down, as opposed to refusing a statement."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))
