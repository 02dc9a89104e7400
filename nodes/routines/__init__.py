"""Routines: confirmed examples compiled into programs, in which the model only fills in the blanks."""
