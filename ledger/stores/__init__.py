"""Where entries are kept: in memory, in a folder of JSON files, in SQLite or in Postgres."""

from reflectory.ledger.stores.base import Store, Transaction

__all__ = ["Store", "Transaction"]
