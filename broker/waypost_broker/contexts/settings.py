"""A context's access, labels and end: what changes without making a version."""

import contextlib
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from waypost.v1 import contexts_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import view
from waypost_broker.gate.call import BROKER, Call
from waypost_broker.store import sets
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import ContextRow
from waypost_broker.store.store import Store

_COLUMNS = {"readers": "readers", "writers": "writers", "metadata": "metadata", "ttl_seconds": "expires_at"}
_EXPIRIES_AT_ONCE = 200


def read_settings(
    call: Call, request: pb.CreateContextRequest | pb.UpdateContextSettingsRequest, limits: Limits
) -> dict[str, Any]:
    ttl = checks.within(request.ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
    return {
        "readers": checks.principals(request.readers, "readers"),
        "writers": checks.principals(request.writers, "writers"),
        "metadata": payloads.metadata(call, request.metadata, limits),
        "expires_at": clock.after(ttl) if ttl else 0,
    }


class ContextSettings:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store = store
        self._limits = limits

    async def update_context_settings(
        self, call: Call, request: pb.UpdateContextSettingsRequest
    ) -> pb.Context:
        settings = read_settings(call, request, self._limits)
        changed = {_COLUMNS[field]: settings[_COLUMNS[field]] for field in checks.given(request, _COLUMNS)}
        record = {
            name: Raw(value or b"null") if name == "metadata" else value for name, value in changed.items()
        }
        while True:
            context = await self._owned(call, request.context_id)
            if not context.version:
                rules.check_ready(context, call.caller.name)
            context, change = rules.next_settings(
                replace(context, **changed), "settings", call.caller.name, payloads.encode(record)
            )
            try:
                await call.commit(change, view(context))
            except Conflict:
                continue
            return view(context)

    async def delete_context(self, call: Call, request: pb.DeleteContextRequest) -> pb.DeleteContextResponse:
        while True:
            context, change = _tombstone(
                await self._owned(call, request.context_id), "deleted", call.caller.name
            )
            try:
                await call.commit(change, pb.DeleteContextResponse())
            except Conflict:
                continue
            await self._erase([context])
            return pb.DeleteContextResponse()

    async def erase_expired(self) -> None:
        while expired := await self._store.rows(
            ContextRow, "expired_contexts", now=clock.now(), limit=_EXPIRIES_AT_ONCE
        ):
            await self._erase(expired)

    async def _erase(self, contexts: list[ContextRow]) -> None:
        """The tombstone stops writes first, and stays due until the data is gone, in case of a crash."""
        ended, change = [], Change()
        for context in contexts:
            if not context.erased:
                context, ending = _tombstone(context, "expired", BROKER)
                change.extend(ending)
            ended.append(context)
        lengths = {(each.tenant, rules.subject(each.context_id)): each.version for each in ended}
        for context in ended:
            lengths[context.tenant, rules.settings_subject(context.context_id)] = context.settings_events
        with contextlib.suppress(Conflict):
            if change.rows:
                await self._store.commit(change)
            await sets.erase_payloads(self._store, lengths)
            await self._store.commit(
                Change(replace(context, revision=context.revision + 1, expires_at=0) for context in ended)
            )

    async def _owned(self, call: Call, context_id: str) -> ContextRow:
        return rules.owned(
            call.caller, await self._store.get(ContextRow, call.caller.tenant, context_id), context_id
        )


def _tombstone(context: ContextRow, kind: str, actor: str) -> tuple[ContextRow, Change]:
    return rules.next_settings(replace(context, erased=1, metadata=b"", expires_at=clock.now()), kind, actor)
