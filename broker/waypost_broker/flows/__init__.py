"""Flows: their definitions and checks, the engine, and runs that are live, simulated or replayed."""
