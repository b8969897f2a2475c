"""The HTTP client of every call that the broker makes, and the addresses that it may reach."""
