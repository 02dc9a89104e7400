"""Times, and how the ledger writes them: lengths, times of day, spans and time zones."""
