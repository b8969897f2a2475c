"""Durable work: its states, its queue and its streams."""
