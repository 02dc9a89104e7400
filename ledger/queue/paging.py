"""A page of the queue. It is read from an index, so its cost does not grow with the ledger."""

from types import EllipsisType

from reflectory.ledger.entry import Doc, Entry, kind_of, number_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.index import line_of
from reflectory.ledger.stores.base import Store

Filter = str | EllipsisType | None


def page(store: Store, name: Filter, scope: Filter, *, everything: bool, after: object, limit: object) -> list[Doc]:
    """`after` only says where to begin, so it may name an entry that has been settled or erased."""
    if limit is not None and (type(limit) is not int or limit < 0):
        raise UsageError(f"limit is {limit!r}. Give a whole number from 0 up, or None for all that wait.")
    last = after.id if isinstance(after, Entry) else after
    if last is not None and not (isinstance(last, str) and kind_of(last.strip()) == "reflection" and number_of(last)):
        raise UsageError(f"after is {last!r}. Give the id of the last entry of the page before, such as 'R-120'.")
    with store.read() as tx:
        return tx.in_line(line_of(name, scope, everything=everything), -1 if last is None else number_of(last), limit)
