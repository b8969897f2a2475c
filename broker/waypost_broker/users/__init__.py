"""Local accounts for people."""
