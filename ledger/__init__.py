"""The ledger: reflections, goals and a schedule."""
