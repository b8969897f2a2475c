"""Checks expressions and mappings against schemas, before any data flows."""
