"""What the ledger learns from runs, and what it recalls for the next."""
