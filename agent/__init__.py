"""An agent that checks its own work, retries the cheapest way that helps, and learns from a ledger."""
