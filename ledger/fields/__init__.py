"""A record field by field: its keys, where a source says each value, and what people have said of each."""
