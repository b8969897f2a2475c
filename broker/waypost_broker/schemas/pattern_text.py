"""Guesses a short text that matches a simple pattern, such as `^[A-Z]{2}-\\d{4}$`."""

import re

_MAX_LENGTH = 256
_PIECE = re.compile(
    r"(?P<atom>\[(?:[^\]\\]|\\.)*+\]|\\[pP]\{\w+\}|\\u[0-9a-fA-F]{4}|\\.|\((?:\?[a-z]*:|\?P?<\w+>|\?[a-z]+(?=\)))?|.)"
    r"(?P<repeat>[*+?]|\{(?P<fewest>[0-9]{1,9})(?:,[0-9]*)?\})?\??",
    re.DOTALL,
)
_CLASS_ESCAPES = {"d": "1", "s": " ", "W": "-", "b": "", "B": "", "n": "\n", "t": "\t"}


def text_for(pattern: str, open_repeats: int = 1) -> str:
    """Takes the first alternative, and `open_repeats` for each `*` or `+`. The caller checks the guess."""
    # For each open group, the text of its alternatives so far.
    groups = [[""]]
    for piece in _PIECE.finditer(pattern[: 4 * _MAX_LENGTH]):
        atom = piece["atom"]
        if atom.startswith("("):
            groups.append([""])
        elif atom == "|":
            groups[-1].append("")
        else:
            text = groups.pop()[0] if atom == ")" and len(groups) > 1 else _character(atom)
            count = int(piece["fewest"] or (open_repeats if piece["repeat"] in ("*", "+") else 1))
            groups[-1][-1] = (groups[-1][-1] + text * min(count, _MAX_LENGTH))[:_MAX_LENGTH]
    return groups[0][0]


def _character(atom: str) -> str:
    if atom.startswith("[^"):
        return next((character for character in "aA1_" if character not in atom), "~")
    if atom.startswith("[") and (first := _PIECE.match(atom, 1)):
        return _character(first["atom"]) if first["atom"].startswith("\\") else atom[1]
    if atom.startswith("\\u") and len(atom) > 2:
        return chr(int(atom[2:], 16)).encode(errors="replace").decode()
    if atom.startswith("\\") and len(atom) > 1:
        return _CLASS_ESCAPES.get(atom[1], "a" if atom[1].isalpha() else atom[1])
    return {"^": "", "$": "", ".": "a"}.get(atom, atom)
