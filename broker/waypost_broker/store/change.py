"""What domain code asks the store to do."""

from collections.abc import Iterable

from waypost_broker.store.rows import Event, Row


class Change:
    """Rows and events that are stored together or not at all."""

    __slots__ = ("confirms", "events", "rows")

    def __init__(self, rows: Iterable[Row] = (), events: Iterable[Event] = ()) -> None:
        self.rows = list(rows)
        self.events = list(events)
        self.confirms: list[Row] = []
        """Rows that the decision rests on. The change conflicts if one has a newer revision."""

    def extend(self, other: "Change") -> None:
        self.rows += other.rows
        self.events += other.events
        self.confirms += other.confirms


class Conflict(Exception):
    """Another change got to a row first. Read again and decide again."""

    def __init__(self, row: Row) -> None:
        self.row = row
