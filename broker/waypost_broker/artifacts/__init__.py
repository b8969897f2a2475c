"""Stored artifacts: content of any size, kept once for each tenant and passed by its id."""
