"""All that waits for a person, and how it is settled."""
