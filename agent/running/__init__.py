"""Starting, resuming and ending runs: one, a stream, a batch or a goal."""
