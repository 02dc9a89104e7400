"""The R-entry of a run or a taught example: what is written in it, and the one way to read it."""
