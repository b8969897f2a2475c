"""A task as it is stored: its states, the ledger that commits its steps, and its reads and streams."""
