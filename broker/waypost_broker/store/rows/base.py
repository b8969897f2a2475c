"""What every row class says about its table."""

from typing import ClassVar

from msgspec import Struct


class Row(Struct, gc=False):
    """Treated as immutable: caches share them. A row with a `revision` is stored only over the one before."""

    table: ClassVar[str]
    key_length: ClassVar[int] = 2
    overwrites: ClassVar[bool] = False
    """For a row with no revision: whether it replaces a stored one, instead of conflicting with it."""
    subject_kind: ClassVar[str] = ""
    """Set on cached rows: an event about `KIND/ID` or `KIND-ASPECT/ID` says that the row has changed."""

    def weight(self) -> int:
        """Roughly the bytes that it takes in memory."""
        return 700
