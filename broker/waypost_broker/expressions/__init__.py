"""The expression language of flows, and the mappings that are built from it."""
