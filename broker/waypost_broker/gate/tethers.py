"""Ties open streams to their credentials, so that revocation, expiry and shutdown can cut them."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from waypost.errors import Unavailable, WaypostError
from waypost_broker import clock
from waypost_broker.background import Background
from waypost_broker.gate.call import Caller
from waypost_broker.gate.tenancy import suspended
from waypost_broker.gate.terms import check_term, check_unexpired, check_usable, subjects
from waypost_broker.store.backend import unreachable
from waypost_broker.store.rows import CredentialRow, Event
from waypost_broker.store.store import Store

Cut = Callable[[WaypostError], None]


class _TermWatch:
    """Checks one JWT again when it is due to expire, and whenever it is told to."""

    def __init__(self, store: Store, background: Background, caller: Caller, cut: Cut) -> None:
        self._store = store
        self._background = background
        self._caller = caller
        self._cut = cut
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = self._is_checking = self._is_over = False

    def review(self) -> None:
        self._is_due = True
        try:
            # At once, and even if the database is away.
            check_unexpired(self._caller)
        except WaypostError as error:
            self._cut(error)
            return
        assert self._caller.term
        self._review_in(clock.seconds_until(self._caller.term.expires_at))
        if not self._is_checking:
            self._is_checking = True
            self._background.spawn(self._check())

    def end(self) -> None:
        self._is_over = True
        if self._timer:
            self._timer.cancel()

    async def _check(self) -> None:
        try:
            while self._is_due and not self._is_over:
                self._is_due = False
                await check_term(self._store, self._caller)
        except Unavailable:
            self._review_in(1)
        except WaypostError as error:
            if not self._is_over:
                self._cut(error)
        finally:
            self._is_checking = False

    def _review_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._is_over:
            self._timer = _call_after(seconds, self.review)


class Tethers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cuts: dict[str, set[Cut]] = {}
        self._tenant_cuts: dict[str, set[Cut]] = {}
        self._suspensions: dict[str, tuple[int, bool]] = {}
        """The number of each tenant's latest suspension or resumption, and which it was."""
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._watches: dict[tuple[str, str], set[_TermWatch]] = {}
        self._background = Background()
        self.closed = False
        self.draining = asyncio.Event()
        self.follower = store.follower
        store.follower.on_catching_up.append(self._background.wait)
        store.follower.on_cut_off.append(lambda: self._cut_all(unreachable))
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)

    @contextmanager
    def hold(self, caller: Caller, cut: Cut) -> Iterator[None]:
        """Within the block, `cut` is called when the caller is shut out or the broker stops."""
        if self.closed:
            raise stopping()
        if self._suspensions.get(caller.tenant, (0, False))[1]:
            raise suspended(caller.tenant)
        self._tenant_cuts.setdefault(caller.tenant, set()).add(cut)
        credential_id = caller.credential_id
        cuts = self._cuts.setdefault(credential_id, set())
        cuts.add(cut)
        # The credential may have ended since the call was authenticated.
        self._review(credential_id)
        try:
            with self._watch(caller, cut) if caller.term else nullcontext():
                yield
        finally:
            self._tenant_cuts[caller.tenant].discard(cut)
            cuts.discard(cut)
            if not cuts:
                del self._cuts[credential_id]
                self._set_timer(credential_id, None)

    async def close(self) -> None:
        self.closed = True
        self.draining.set()
        self._cut_all(stopping)
        await self._background.close()

    def _cut_all(self, error: Callable[[], WaypostError]) -> None:
        for cut in [cut for cuts in self._cuts.values() for cut in cuts]:
            cut(error())

    @contextmanager
    def _watch(self, caller: Caller, cut: Cut) -> Iterator[None]:
        watch = _TermWatch(self._store, self._background, caller, cut)
        places = [_place(caller.tenant, subject) for subject in subjects(caller)]
        for place in places:
            self._watches.setdefault(place, set()).add(watch)
        try:
            watch.review()
            yield
        finally:
            watch.end()
            for place in places:
                self._watches[place].discard(watch)
                if not self._watches[place]:
                    del self._watches[place]

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.subject.startswith("credential/"):
                self._review(event.subject.removeprefix("credential/"))
            elif event.kind in ("suspended", "resumed") and event.subject == f"tenant/{event.tenant}":
                self._review_tenant(event.tenant, (event.number, event.kind == "suspended"))
        if self._watches:
            for place in {_place(event.tenant, event.subject) for event in events}:
                for watch in list(self._watches.get(place, ())):
                    watch.review()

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
            self._timers[credential_id] = _call_after(seconds, lambda: self._review(credential_id))


def _call_after(seconds: float, review: Callable[[], None]) -> asyncio.TimerHandle:
    # Never at once: the loop's timers can be a little early.
    return asyncio.get_running_loop().call_later(min(seconds + 0.002, 3600), review)


def _place(tenant: str, subject: str) -> tuple[str, str]:
    """A credential's id is unique across tenants, and the broker's keys sign for them all."""
    return "" if subject.startswith("credential/") else tenant, subject


def stopping() -> Unavailable:
    return Unavailable("The broker is stopping. Connect again.")
