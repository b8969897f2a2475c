"""A2A's data model in Waypost's terms, for the edge that serves it and the client that calls it."""
