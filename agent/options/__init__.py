"""What the user gives an agent, and the `Setup` that is built from it."""
