"""Holding each statement of an answer to its sources: first by its words, and then by a judge."""
