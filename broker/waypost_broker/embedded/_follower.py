"""Follows a central broker. Fetching and publishing run apart, so that the second goes on offline."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from waypost import Client
from waypost.errors import WaypostError
from waypost_broker.background import Background
from waypost_broker.embedded import _copy
from waypost_broker.embedded._adoption import Adoption
from waypost_broker.gate.gate import Gate
from waypost_broker.logs import log
from waypost_broker.store.rows import Event
from waypost_broker.store.store import Store

_CAN_UNBLOCK = ("agent/", "tool-server/")
_GATHER_SECONDS = 0.05


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncReport:
    """How far an edge is in step with its central broker."""

    error: WaypostError | None
    """Why nothing could be fetched. The last copy was used."""
    problems: Mapping[str, str]
    """Why each `schema/TYPE` or `flow/ID` is not as the central broker has it."""


class Follower:
    def __init__(self, central: Client, store: Store, gate: Gate, data_dir: Path, seconds: float) -> None:
        self._central = central
        self._file = data_dir / "central.json"
        self._copy = _copy.load(self._file)
        self._adoption = Adoption(store, gate)
        self._error: WaypostError | None = None
        self._problems: dict[str, str] = {}
        self._fetching, self._adopting = asyncio.Lock(), asyncio.Lock()
        self._due = asyncio.Event()
        self._due.set()
        store.on_commit.append(self._notice)
        self._background = Background()
        self._background.repeat(self._poll, seconds)
        self._background.repeat(self._adopt_when_due, _GATHER_SECONDS)

    async def sync(self) -> SyncReport:
        error = await self._fetch()
        return SyncReport(error=error, problems=await self._adopt())

    async def close(self) -> None:
        await self._background.close()

    def _notice(self, events: Sequence[Event]) -> None:
        if any(event.subject.startswith(_CAN_UNBLOCK) for event in events):
            self._due.set()

    async def _poll(self) -> None:
        await self._fetch()
        self._due.set()

    async def _adopt_when_due(self) -> None:
        await self._due.wait()
        self._due.clear()
        await self._adopt()

    async def _fetch(self) -> WaypostError | None:
        async with self._fetching:
            try:
                if (fetched := await _copy.fetch(self._central, self._copy)) != self._copy:
                    # Saved first, or a restart would publish an older copy over this one.
                    await asyncio.to_thread(_copy.save, fetched, self._file)
                    self._copy = fetched
            except WaypostError as error:
                if not self._error or self._error.reason != error.reason:
                    log.warning("central_not_followed", reason=error.reason, cause=error.message)
                self._error = error
            else:
                if self._error:
                    log.info("central_followed")
                self._error = None
            return self._error

    async def _adopt(self) -> dict[str, str]:
        async with self._adopting:
            problems = await self._adoption.adopt(self._copy)
            for name, cause in problems.items():
                if self._problems.get(name) != cause:
                    log.warning("central_item_left_out", item=name, cause=cause)
            self._problems = problems
            return dict(problems)
