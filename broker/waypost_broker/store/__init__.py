"""The database, and the one way in which changes reach it."""
