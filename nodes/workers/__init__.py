"""Who does an attempt's work: a model with its plan, or the user's own executor."""
