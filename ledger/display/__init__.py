"""The ledger as HTML and as data frames. Nothing here is loaded until something is shown."""
