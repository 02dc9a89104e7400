"""Entries on their way out of a ledger, as a folder, a spreadsheet or a report, and in from another."""
