"""Where entries are kept: in memory, in a folder of JSON files, in SQLite or in Postgres."""
