"""JSON Web Tokens: those that the broker signs, and those of outside providers."""
