"""Search for skills."""
