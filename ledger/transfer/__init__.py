"""Entries on their way out of a ledger, and in from another."""
