"""A hook on both sides of every write of a checkpointer and a ledger, at which a test lets the process die."""

import contextlib


def watch_writes(saver, ledger, reach):
    """`reach` is called with "before" or "after" and the kind of write."""

    def watched(name, write):
        def call(*args, **options):
            reach(f"before {name}")
            written = write(*args, **options)
            reach(f"after {name}")
            return written

        return call

    for name in ("put", "put_writes"):
        setattr(saver, name, watched(name, getattr(saver, name)))
    store, begin = ledger.store, ledger.store.transaction

    @contextlib.contextmanager
    def transaction(*, write=True):
        commits = write and not store.in_transaction
        with begin(write=write) as tx:
            yield tx
            if commits:
                reach("before commit")
        if commits:
            reach("after commit")

    store.transaction = transaction
