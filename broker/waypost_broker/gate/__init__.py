"""Identity, signatures, permissions and intents: what every call passes on its way in."""
