"""Reads server-sent events, none of which may be larger than a limit."""


class EventTooLarge(Exception):
    pass


class EventReader:
    def __init__(self, max_bytes: int) -> None:
        """Comments count towards the next event's size, so that they cannot be endless."""
        self._max_bytes = max_bytes
        self.last_id = ""
        """Of the last whole event that had one."""
        self.retry_seconds = 0.0
        self.restart()

    def restart(self) -> None:
        """Drops what a broken stream left unfinished."""
        self._line, self._data = bytearray(), bytearray()
        self._id = self.last_id
        self._size = 0
        self._after_cr = False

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
            if line.startswith(b"data:"):
                data += line[5:].rstrip(b"\r\n") + b"\n"
            elif line.startswith(b"id:"):
                self._id = line[3:].strip().decode(errors="replace")
            elif line.startswith(b"retry:") and line[6:].strip().isdigit():
                self.retry_seconds = float(line[6:]) / 1000
            elif line[0] in b"\r\n":
                self.last_id = self._id
                if data.strip():
                    self._size = 0
                    events.append(bytes(data))
                data.clear()
            line.clear()
        self._after_cr = piece.endswith(b"\r")
        return events
