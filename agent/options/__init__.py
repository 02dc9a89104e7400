"""From an agent's arguments, variables and settings file to its `Setup`."""
