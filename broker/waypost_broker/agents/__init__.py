"""The registry of agents, and their keys and tokens."""
