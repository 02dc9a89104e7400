"""The one way to call a tool, and the one reader of its results."""
