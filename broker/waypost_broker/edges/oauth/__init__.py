"""OAuth 2 in its own wire formats: the token endpoint, and the documents that lead clients to it."""
