"""The schedule as people look at it: the agenda, and the review of a week."""
