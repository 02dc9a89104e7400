"""Where the arguments of a tool call came from. It takes no model call."""
