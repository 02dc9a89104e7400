"""Whether an agent is right: cases, reports, comparison, teaching and review."""
