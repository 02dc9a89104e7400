"""A run's side of the queue: its pauses, what is kept for a person, and taking a reply once."""
