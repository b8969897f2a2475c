"""Bytes in and bytes out. No rules live here."""
