"""Calls to agents that are A2A servers. Load a module that imports `a2a` through `lazy.load`."""
