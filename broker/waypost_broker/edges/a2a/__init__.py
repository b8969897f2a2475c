"""Serves every agent over A2A. Each operation is one or more native calls through the gate."""
