"""What runs a node's body, sync or async, and what the body is given."""
