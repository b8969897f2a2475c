"""Keeps an example from reaching anything but the servers that its test has started."""

import re

_ADDRESS = re.compile(
    r"""
    (?<=://) [^\s/"'?]*
    | (?<![\w.-]) (?: [a-z][\w.-]*:\d{2,5} | \d+(?:\.\d+){3} (?::\d+)? | localhost ) \b
    | [\w.-]+ \.(?:com|org|net|io|dev|cn|internal|local|test|example) \b
    | \[[0-9a-f]*:[0-9a-f:]+\]
    """,
    re.VERBOSE,
)
_ABSOLUTE_PATH = re.compile(r"""(?:unix:|(?<=[\s"']))(/(?:backups|data|etc|run|tmp|var)/[^\s"']*)""")


def strangers(text, ports, folder):
    """The hosts, ports, sockets and files that the text names, other than the test's own."""
    own = {f"127.0.0.1:{port}" for port in ports}
    found = [address for address in _ADDRESS.findall(text) if address.rpartition("@")[2] not in own]
    found += [path for path in _ABSOLUTE_PATH.findall(text) if not path.startswith(f"{folder}/")]
    if text.startswith("curl") and not any(address in text for address in own):
        found.append(text)
    return found
