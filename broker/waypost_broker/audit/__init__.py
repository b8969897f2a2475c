"""Checks of the event log."""
