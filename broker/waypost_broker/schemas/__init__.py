"""Schemas: their formats, and the checks of data, mappings and other schemas against them."""
