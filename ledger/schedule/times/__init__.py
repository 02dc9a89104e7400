"""Times, and how people write them: lengths, days, time zones and whole plans."""
