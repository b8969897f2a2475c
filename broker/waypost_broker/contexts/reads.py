"""The RPCs that read contexts. Each asks the database, never a cache."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from waypost.v1 import contexts_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.contexts import rules
from waypost_broker.gate.call import Call
from waypost_broker.hub import Hub, read_page
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.rows import ContextRow, Event
from waypost_broker.store.store import Store
from waypost_broker.store.tables import TABLES


async def read_context(store: Store, tenant: str, context_id: str) -> tuple[ContextRow | None, bytes]:
    """A context and the data of its latest version, at one moment."""
    for *columns, data in await store.fetch(
        "context_with_data", tenant=tenant, context_id=context_id, subject=rules.subject(context_id)
    ):
        return TABLES[ContextRow].row(columns), data or b""
    return None, b""


def view(context: ContextRow, data: bytes = b"") -> pb.Context:
    return pb.Context(
        context_id=context.context_id,
        version=context.version,
        data=data,
        schema_id=context.schema_id,
        domain=context.domain,
        owner=context.owner,
        readers=context.readers,
        writers=context.writers,
        participants=context.participants,
        metadata=context.metadata,
        created_at=clock.timestamp(context.created_at),
        updated_at=clock.timestamp(context.updated_at),
        expires_at=clock.timestamp(context.expires_at),
        producer_task_id=context.producer_task,
    )


class ContextReads:
    def __init__(self, store: Store, schemas: SchemaRegistry, hub: Hub) -> None:
        self._store = store
        self._schemas = schemas
        self._hub = hub

    async def get_context(self, call: Call, request: pb.GetContextRequest) -> pb.Context:
        found, data = await read_context(self._store, call.caller.tenant, request.context_id)
        context = rules.readable(call.caller, found, request.context_id)
        rules.check_ready(context, call.caller.name)
        if request.HasField("version"):
            rules.check_version(context, request.version)
        return view(context, data)

    async def list_contexts(self, call: Call, request: pb.ListContextsRequest) -> pb.ListContextsResponse:
        caller, size = call.caller, checks.page_size(request)
        schema = await self._schemas.get(caller.tenant, request.schema_id) if request.schema_id else None
        participant = request.participant and checks.principal(request.participant, "participant")
        rows = await self._store.rows(
            ContextRow,
            "list_contexts",
            tenant=caller.tenant,
            after=request.page_token,
            now=clock.now(),
            domain=request.domain or None,
            schema_id=schema.row.schema_id if schema else None,
            quoted_participant=f'"{participant}"' if participant else None,
            viewer=caller.viewer,
            quoted_viewer=f'"{caller.name}"',
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.context_id, ContextRow.weight)
        return pb.ListContextsResponse(contexts=map(view, rows), next_page_token=token)

    async def list_context_versions(
        self, call: Call, request: pb.ListContextVersionsRequest
    ) -> pb.ListContextVersionsResponse:
        token = request.page_token
        if token and not (token.isascii() and token.isdigit() and len(token) < 19):
            raise checks.invalid("page_token", "is not one that this list gave out")
        after = int(token) if token else checks.within(request.after, "after", 2**62)
        subject = rules.subject(request.context_id)
        events = await read_page(self._store, call.caller.tenant, subject, after, checks.page_size(request))
        context = await self._readable(call, request.context_id)
        more = events and events[-1].number < context.version
        return pb.ListContextVersionsResponse(
            versions=[_version(context, event) for event in events if event.number <= context.version],
            next_page_token=str(events[-1].number) if more else "",
        )

    async def watch_context(
        self, call: Call, request: pb.WatchContextRequest
    ) -> AsyncGenerator[pb.ContextVersion, None]:
        context = await self._readable(call, request.context_id)
        if checks.within(request.after, "after", 2**62) > context.version:
            rules.check_version(context, request.after)
        return self._versions(call, request.context_id, request.after)

    async def _versions(
        self, call: Call, context_id: str, after: int
    ) -> AsyncGenerator[pb.ContextVersion, None]:
        caller, subject = call.caller, rules.subject(context_id)
        with self._hub.subscribe(caller, subject, rules.settings_subject(context_id)) as subscription:
            async with aclosing(self._hub.follow(subscription, caller.tenant, subject, after)) as runs:
                async for events in runs:
                    context = await self._readable(call, context_id)
                    for event in events:
                        subscription.check()
                        yield _version(context, event)

    async def _readable(self, call: Call, context_id: str) -> ContextRow:
        found = await self._store.get(ContextRow, call.caller.tenant, context_id)
        return rules.readable(call.caller, found, context_id)


def _version(context: ContextRow, event: Event) -> pb.ContextVersion:
    return pb.ContextVersion(
        context_id=context.context_id,
        version=event.number,
        data=event.payload or b"",
        author=event.actor,
        created_at=clock.timestamp(event.at),
        data_hash=event.payload_hash.hex(),
    )
