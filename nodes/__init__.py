"""The parts of the graph."""
