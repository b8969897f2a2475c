"""A generator's own record, in lines of JSON. It outlives locust's statistics, which each run resets."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec


class Started(msgspec.Struct, tag=True, array_like=True):
    """A run began. Without a `Stopped` after it, the generator died."""


class Written(msgspec.Struct, tag=True, array_like=True):
    context_id: str
    version: int
    stamp: int


class Accepted(msgspec.Struct, tag=True, array_like=True):
    task_id: str
    completed: bool


class Stopped(msgspec.Struct, tag=True, array_like=True):
    counts: list[tuple[str, str, str, int]]
    """Outcome, row, reason and count."""
    session_calls: int
    session_frames: int
    spent: bool
    """Whether it used up its share of `--max-calls`."""
    lag_ms: float
    """How late its timers fired, on average."""


Entry = Started | Written | Accepted | Stopped


def new_stamp() -> int:
    """The number of a document: microseconds on a clock that all the generators share.

    It tells one write of a version from its rivals, and tells a watcher when the write was sent.
    """
    return time.time_ns() // 1000


def stamp_of(data: dict[str, Any]) -> int:
    return int(data["applicant_id"][1:])


def read_journal(file: Path) -> Iterator[Entry]:
    decoder = msgspec.json.Decoder(Entry)
    if file.exists():
        with file.open("rb") as lines:
            # A generator that was killed can leave half a line.
            yield from (decoder.decode(line) for line in lines if line.endswith(b"\n"))
