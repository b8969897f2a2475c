"""Reads server-sent events, none of which may be larger than a limit."""

from codecs import BOM_UTF8
from collections.abc import Container


class EventTooLarge(Exception):
    pass


class EventReader:
    def __init__(self, max_bytes: int, kinds: Container[bytes] | None = None) -> None:
        """Only events of these `kinds` are given, if any are named.

        Others, and comments, count towards the next event's size, so that they cannot be endless.
        """
        self._kinds = kinds
        self._max_bytes = max_bytes
        self.last_id = ""
        """Of the last whole event that had one."""
        self.retry_seconds = 0.0
        self.restart()

    def restart(self) -> None:
        """Drops what a broken stream left unfinished."""
        self._line, self._data = bytearray(), bytearray()
        self._id = self.last_id
        self._kind = b""
        self._size = 0
        self._after_cr, self._is_first_line = False, True

    def feed(self, piece: bytes) -> list[bytes]:
        """The data of each event that the piece ends."""
        line, data, events = self._line, self._data, []
        for part in piece.removeprefix(b"\n" if self._after_cr else b"").splitlines(keepends=True):
            self._size += len(part)
            if self._size > self._max_bytes:
                raise EventTooLarge
            line += part
            if not part.endswith((b"\r", b"\n")):
                continue
            if self._is_first_line:
                line[:], self._is_first_line = line.removeprefix(BOM_UTF8), False
            if line.startswith(b"data:"):
                data += line[5:].rstrip(b"\r\n") + b"\n"
            elif line.startswith(b"event:"):
                self._kind = bytes(line[6:].strip())
            elif line.startswith(b"id:"):
                self._id = line[3:].strip().decode(errors="replace")
            elif line.startswith(b"retry:") and line[6:].strip().isdigit():
                self.retry_seconds = float(line[6:]) / 1000
            elif line[0] in b"\r\n":
                self.last_id = self._id
                if data.strip() and (self._kinds is None or (self._kind or b"message") in self._kinds):
                    self._size = 0
                    events.append(bytes(data))
                data.clear()
                self._kind = b""
            line.clear()
        self._after_cr = piece.endswith(b"\r")
        return events
