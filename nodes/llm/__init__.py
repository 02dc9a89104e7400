"""The one way to call a model, and the one reader of its replies and errors."""
