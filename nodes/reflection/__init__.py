"""The five phases of reflection."""
