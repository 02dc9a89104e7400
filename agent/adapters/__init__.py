"""The ways into a run from other frameworks. They only translate."""
