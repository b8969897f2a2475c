"""The agents and tools that an operator has stopped. Every node keeps the whole list in memory."""

from collections.abc import Callable, Sequence

from waypost.errors import Frozen
from waypost_broker.gate import grants
from waypost_broker.store.rows import Event, FreezeRow
from waypost_broker.store.store import Store

SUBJECT = "freeze/"


class Freezes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._frozen: dict[str, set[str]] = {}
        """By tenant."""
        self._revisions: dict[tuple[str, str], int] = {}
        self.on_change: list[Callable[[str, str, bool], None]] = []
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)

    def holds(self, tenant: str, name: str) -> bool:
        return tenant in self._frozen and grants.allows(self._frozen[tenant], name)

    def check(self, tenant: str, name: str) -> None:
        if self.holds(tenant, name):
            raise Frozen(f"An operator has frozen {name}.", target=name)

    async def refresh(self, tenant: str | None = None) -> None:
        """Learn of other nodes' changes now, without waiting for the log."""
        for row in await self._store.rows(FreezeRow, "freezes", tenant=tenant):
            self._learn(row.tenant, row.target, row.revision, bool(row.frozen))

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.kind in ("frozen", "thawed") and event.subject.startswith(SUBJECT):
                self._learn(
                    event.tenant, event.subject.removeprefix(SUBJECT), event.number, event.kind == "frozen"
                )

    def _learn(self, tenant: str, target: str, revision: int, is_frozen: bool) -> None:
        if revision > self._revisions.get((tenant, target), 0):
            self._revisions[tenant, target] = revision
            frozen = self._frozen.setdefault(tenant, set())
            (frozen.add if is_frozen else frozen.discard)(target)
            for listener in self.on_change:
                listener(tenant, target, is_frozen)
