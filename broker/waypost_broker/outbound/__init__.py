"""Calls that the broker makes."""
