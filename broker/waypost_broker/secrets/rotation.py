"""Changes the current master key, and moves every stored value to it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from waypost.errors import InvalidTransition, MasterKeyUnavailable
from waypost.v1 import secrets_pb2 as pb
from waypost_broker import clock
from waypost_broker.gate.call import BROKER, Call
from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring, Sealer
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import AgentRow, Event, Row, SecretRow, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.store.tables import TABLES

_ROWS_AT_ONCE = 100


class _Place(NamedTuple):
    """A column of sealed values. It needs the query `sealed_TABLE`, and a line in `sealed_counts`."""

    row_type: type[Row]
    column: str
    purpose: Callable[[Any], str]


_PLACES = (
    _Place(SecretRow, "sealed", purposes.of_secret),
    _Place(AgentRow, "endpoint_token", purposes.of_agent),
    _Place(WebhookRow, "sealed", purposes.of_webhook),
)


class Rotation:
    """Each value names its key, so a rotation has no progress to keep, and any node can carry it on."""

    def __init__(self, store: Store, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring

    async def list_master_keys(
        self, call: Call, request: pb.ListMasterKeysRequest
    ) -> pb.ListMasterKeysResponse:
        state = await self._keyring.state()
        return await self._listing(state.key_id if state else "")

    async def rotate_master_key(
        self, call: Call, request: pb.RotateMasterKeyRequest
    ) -> pb.ListMasterKeysResponse:
        while True:
            state, held = await self._keyring.state(), self._keyring.read_file()
            if not held or (state and state.key_id == held[-1]):
                raise InvalidTransition(
                    "This node's key file ends with no new key. `waypost master-keys add` adds one."
                )
            change = self._keyring.switch(state, held[-1], call.caller.name, force=request.force)
            response = await self._listing(held[-1])
            for key in response.keys:
                # Until the commit, it can still gain values.
                if state and key.key_id == state.key_id:
                    key.state = pb.MASTER_KEY_STATE_RETIRING
            try:
                await call.commit(change, response)
            except Conflict:
                continue
            return response

    async def reseal(self) -> None:
        """A node that lacks a key leaves its values to those that have it."""
        await self._keyring.warn_of_loss()
        with contextlib.suppress(MasterKeyUnavailable):
            held = self._keyring.read_file()
            if len(held) > 1 and (state := await self._keyring.state()) and state.key_id in held:
                sealer = await self._keyring.sealer()
                for key_id in set(held) - {sealer.key_id}:
                    for place in _PLACES:
                        await self._move_all(place, key_id, sealer)

    async def _move_all(self, place: _Place, key_id: str, sealer: Sealer) -> None:
        query, passed = f"sealed_{place.row_type.table}", 0
        while rows := await self._store.rows(
            place.row_type, query, key_id=key_id, limit=_ROWS_AT_ONCE, passed=passed
        ):
            moved = await asyncio.gather(*(self._move(place, row, sealer) for row in rows))
            passed += moved.count(False)

    async def _move(self, place: _Place, row: Any, sealer: Sealer) -> bool:
        """False for a row that has changed meanwhile, or whose value is damaged."""
        change, purpose = Change(), place.purpose(row)
        try:
            value = self._keyring.open(row.tenant, purpose, getattr(row, place.column))
            sealed = sealer.seal(change, row.tenant, purpose, value)
            row = replace(row, revision=row.revision + 1, **{place.column: sealed})
            change.rows.append(row)
            if row.subject_kind:
                subject = f"{row.subject_kind}/{TABLES[place.row_type].key(row)[-1]}"
                change.events.append(
                    Event(row.tenant, subject, row.revision, "resealed", BROKER, clock.now())
                )
            await self._store.commit(change)
        except (Conflict, MasterKeyUnavailable):
            return False
        return True

    async def _listing(self, current: str) -> pb.ListMasterKeysResponse:
        held, counts = self._keyring.read_file(), Counter[str]()
        for key_id, count in await self._store.fetch("sealed_counts"):
            counts[key_id] += count
        response = pb.ListMasterKeysResponse()
        for key_id in dict.fromkeys(filter(None, (*held, current, *counts))):
            old = pb.MASTER_KEY_STATE_RETIRING if counts[key_id] else pb.MASTER_KEY_STATE_UNUSED
            state = pb.MASTER_KEY_STATE_CURRENT if key_id == current else old
            response.keys.add(key_id=key_id, state=state, values=counts[key_id], in_key_file=key_id in held)
        return response
