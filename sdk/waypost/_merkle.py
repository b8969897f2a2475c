"""The Merkle tree of RFC 6962, over SHA-256."""

from collections.abc import Iterable, Sequence
from hashlib import sha256


class Tree:
    """Built from the leaves up. A node with no sibling moves up as it is, which gives the RFC's shape."""

    def __init__(self, entries: Iterable[bytes]) -> None:
        level = [sha256(b"\0" + entry).digest() for entry in entries]
        self._levels = [level]
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            odd = level[-1:] if len(level) % 2 else []
            level = [sha256(b"\1" + left + right).digest() for left, right in pairs] + odd
            self._levels.append(level)
        self.root = level[0]

    def proof(self, index: int) -> list[bytes]:
        siblings = ((level, (index >> height) ^ 1) for height, level in enumerate(self._levels))
        return [level[place] for level, place in siblings if place < len(level)]


def root_from(entry: bytes, index: int, size: int, proof: Sequence[bytes]) -> bytes | None:
    """None if the proof has the wrong length for that place."""
    node, siblings = sha256(b"\0" + entry).digest(), list(reversed(proof))
    while size > 1:
        if index ^ 1 < size:
            if not siblings:
                return None
            sibling = siblings.pop()
            node = sha256(b"\1" + (sibling + node if index % 2 else node + sibling)).digest()
        index, size = index // 2, (size + 1) // 2
    return None if siblings else node
