"""The Waypost broker. Its Python names are private: programs use the API, the SDK and the CLI."""
