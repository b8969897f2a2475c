"""The versions of A2A that the broker speaks, as a server and as a client."""

CURRENT, LEGACY = "1.0", "0.3"


def extensions_header(version: str) -> str:
    return "X-A2A-Extensions" if version == LEGACY else "A2A-Extensions"
