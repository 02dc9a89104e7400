"""Where paused and unfinished runs are kept."""
