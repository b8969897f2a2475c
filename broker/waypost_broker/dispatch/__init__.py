"""Takes work from callers, hands it to workers, and takes their reports."""
