"""Every text that is sent to a model: one template a file, and their loader."""

from reflectory.prompts.loader import Prompts

__all__ = ["Prompts"]
