"""How far an answer can be trusted, by people's verdicts, and the ledger's own answers."""
