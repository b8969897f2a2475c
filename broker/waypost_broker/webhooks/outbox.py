"""Finds the webhooks that have events to post, and gives each a turn when there is room."""

import asyncio
import contextlib
import time
from collections import Counter

from waypost.errors import Unavailable
from waypost.keys import PrivateKey
from waypost_broker import clock
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.background import Background
from waypost_broker.config import Config
from waypost_broker.gate.tenancy import public_only
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.webhooks.courier import Courier
from waypost_broker.webhooks.formats import Formats
from waypost_broker.webhooks.sender import Sender

_SWEEP_SECONDS = 1
_PAUSE_SECONDS = 0.01
_TASKS_BY_NAME = 64
_GRACE_SECONDS = 1


class WebhookOutbox:
    """The node that stores a step looks at that task's webhooks at once.

    Every node also sweeps them all, which finds retries, and what a dead node or a lost wake-up left.
    """

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        reads: TaskReads,
        inliner: Inliner,
        key: PrivateKey,
        keyring: Keyring,
        config: Config,
    ) -> None:
        self._store = store
        self._settings = settings = config.webhooks
        self._senders = {
            terms: Sender(key, keyring, terms, config.approvals)
            for terms in (settings, public_only(settings))
        }
        self._courier = Courier(store, Formats(store, reads, inliner), self._senders, settings)
        self._search, self._turns = Background(), Background()
        self._running: set[tuple[str, str, str]] = set()
        self._receivers: Counter[str] = Counter()
        self._woken = asyncio.Event()
        self._stirred: set[tuple[str, str]] = set()
        """Tasks whose webhooks may have something new to post."""
        self._sweep_at = 0.0
        self._crowded: set[str] = set()
        """Receivers for which a webhook may be waiting, because there was no room."""
        ledger.on_step.append(self._notice)

    def start(self) -> None:
        self._search.repeat(self._start_due, _PAUSE_SECONDS)

    async def close(self) -> None:
        await self._search.close()
        await self._turns.close(_GRACE_SECONDS)
        for sender in self._senders.values():
            await sender.close()

    def _notice(self, step: Step) -> None:
        if step.task.webhook_changes:
            self._stir(step.task.tenant, step.task.task_id)

    def _stir(self, tenant: str, task_id: str) -> None:
        if len(self._stirred) < _TASKS_BY_NAME:
            self._stirred.add((tenant, task_id))
        else:
            self._sweep_at = 0
        self._woken.set()

    async def _start_due(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._sweep_at - time.monotonic()):
                await self._woken.wait()
        self._woken.clear()
        stirred, self._stirred = self._stirred, set()
        if self._sweep_at <= time.monotonic():
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
            self._crowded.clear()
            await self._start(None, None)
        else:
            for tenant, task_id in stirred:
                await self._start(tenant, task_id)

    async def _start(self, tenant: str | None, task_id: str | None) -> None:
        settings = self._settings
        due = await self._store.rows(
            WebhookRow,
            "due_webhooks",
            tenant=tenant,
            task_id=task_id,
            now=clock.now(),
            node=self._store.node,
            # Enough to see past those that are running, and to learn that more are waiting.
            per_receiver=settings.receiver_concurrency + 1,
            limit=2 * settings.concurrency + 1,
        )
        for webhook in due:
            if _key(webhook) in self._running:
                continue
            if self._is_full() or self._receivers[webhook.receiver] >= settings.receiver_concurrency:
                self._crowded.add(webhook.receiver)
                continue
            self._running.add(_key(webhook))
            self._receivers[webhook.receiver] += 1
            self._turns.spawn(self._turn(webhook))

    async def _turn(self, webhook: WebhookRow) -> None:
        wait = 0.0
        try:
            wait = clock.seconds_until((await self._courier.take_turn(webhook)).ready_at)
        except Conflict:
            pass
        except Unavailable:
            return
        finally:
            self._make_room(webhook)
        # An event may have been stored during the turn, and a sweep would be late for an early retry.
        if wait < _SWEEP_SECONDS:
            asyncio.get_running_loop().call_later(wait, self._stir, webhook.tenant, webhook.task_id)

    def _make_room(self, webhook: WebhookRow) -> None:
        if webhook.receiver in self._crowded or (self._crowded and self._is_full()):
            self._sweep_at = 0
            self._woken.set()
        self._running.remove(_key(webhook))
        self._receivers -= Counter([webhook.receiver])

    def _is_full(self) -> bool:
        return len(self._running) >= self._settings.concurrency


def _key(webhook: WebhookRow) -> tuple[str, str, str]:
    return webhook.tenant, webhook.task_id, webhook.webhook_id
