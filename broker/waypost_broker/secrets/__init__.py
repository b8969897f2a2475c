"""Values that are stored encrypted, and the master keys that they are encrypted under."""
