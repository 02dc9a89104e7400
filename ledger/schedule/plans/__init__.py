"""Plans as people type them. Every word must be understood: a plan is never half read."""
