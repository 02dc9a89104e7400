"""Taking a filled review sheet: its verdicts, and its replies to paused runs."""
