"""Ties open streams to their credentials, so that revocation, expiry and shutdown can cut them."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from waypost.errors import CredentialExpired, CredentialRevoked, Unavailable, WaypostError
from waypost_broker import clock
from waypost_broker.background import Background
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import CredentialRow, Event
from waypost_broker.store.store import Store
from waypost_broker.tenants.rules import suspended

Cut = Callable[[WaypostError], None]


def check_usable(credential: CredentialRow) -> None:
    what = "key" if credential.public_key else "token"
    if credential.revoked_at:
        used = "was used or revoked" if credential.kind == "enrolment_token" else "was revoked"
        raise CredentialRevoked(f"The {what} {used}.", credential_id=credential.credential_id)
    if credential.expires_at or credential.not_before:
        now = clock.now()
        if now < credential.not_before:
            raise CredentialExpired(
                "The certificate is not valid yet.", credential_id=credential.credential_id
            )
        if 0 < credential.expires_at <= now:
            raise CredentialExpired(f"The {what} has expired.", credential_id=credential.credential_id)


class Tethers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cuts: dict[str, set[Cut]] = {}
        self._tenant_cuts: dict[str, set[Cut]] = {}
        self._suspensions: dict[str, tuple[int, bool]] = {}
        """The number of each tenant's latest suspension or resumption, and which it was."""
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._background = Background()
        self.closed = False
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)

    @contextmanager
    def hold(self, caller: Caller, cut: Cut) -> Iterator[None]:
        """Within the block, `cut` is called when the caller is shut out or the broker stops."""
        if self.closed:
            raise _stopping()
        if self._suspensions.get(caller.tenant, (0, False))[1]:
            raise suspended(caller.tenant)
        self._tenant_cuts.setdefault(caller.tenant, set()).add(cut)
        credential_id = caller.credential_id
        cuts = self._cuts.setdefault(credential_id, set())
        cuts.add(cut)
        # The credential may have ended since the call was authenticated.
        self._review(credential_id)
        try:
            yield
        finally:
            self._tenant_cuts[caller.tenant].discard(cut)
            cuts.discard(cut)
            if not cuts:
                del self._cuts[credential_id]
                self._set_timer(credential_id, None)

    async def close(self) -> None:
        self.closed = True
        for cut in [cut for cuts in self._cuts.values() for cut in cuts]:
            cut(_stopping())
        await self._background.close()

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.subject.startswith("credential/"):
                self._review(event.subject.removeprefix("credential/"))
            elif event.kind in ("suspended", "resumed") and event.subject == f"tenant/{event.tenant}":
                self._review_tenant(event.tenant, (event.number, event.kind == "suspended"))

    def _review_tenant(self, tenant: str, news: tuple[int, bool]) -> None:
        """The events of different nodes can arrive in any order."""
        self._suspensions[tenant] = max(news, self._suspensions.get(tenant, news))
        if self._suspensions[tenant][1]:
            for cut in list(self._tenant_cuts.get(tenant, ())):
                cut(suspended(tenant))

    def _review(self, credential_id: str) -> None:
        if credential_id and credential_id in self._cuts:
            if credential := self._store.peek(CredentialRow, credential_id):
                self._judge(credential)
            else:
                self._background.spawn(self._read_and_judge(credential_id))

    async def _read_and_judge(self, credential_id: str) -> None:
        try:
            if credential := await self._store.get(CredentialRow, credential_id):
                self._judge(credential)
        except Unavailable:
            self._set_timer(credential_id, 1)

    def _judge(self, credential: CredentialRow) -> None:
        for cut in list(self._cuts.get(credential.credential_id, ())):
            try:
                check_usable(credential)
            except WaypostError as error:
                cut(error)
            else:
                seconds = clock.seconds_until(credential.expires_at) if credential.expires_at else None
                self._set_timer(credential.credential_id, seconds)
                return

    def _set_timer(self, credential_id: str, seconds: float | None) -> None:
        if timer := self._timers.pop(credential_id, None):
            timer.cancel()
        if seconds is not None and credential_id in self._cuts:
            # Never at once: the loop's timers can be a little early.
            delay = min(seconds + 0.002, 3600)
            self._timers[credential_id] = asyncio.get_running_loop().call_later(
                delay, self._review, credential_id
            )


def _stopping() -> Unavailable:
    return Unavailable("The broker is stopping. Connect again.")
