"""The client's methods for contexts."""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any

from waypost import _json
from waypost._backoff import backoff_seconds
from waypost._calls import Calls, Rpc, emptied, names
from waypost._reading import read
from waypost._records.contexts import Context, ContextVersion, ContextWrite
from waypost.errors import RateLimited, TooEarly, VersionError
from waypost.v1 import contexts_pb2 as pb

_GENERATE = Rpc(pb.DESCRIPTOR, "GenerateContextId", pb.GenerateContextIdResponse)
_CREATE = Rpc(pb.DESCRIPTOR, "CreateContext", pb.ContextWrite)
_GET = Rpc(pb.DESCRIPTOR, "GetContext", pb.Context)
_REPLACE = Rpc(pb.DESCRIPTOR, "ReplaceContext", pb.ContextWrite)
_PATCH = Rpc(pb.DESCRIPTOR, "PatchContext", pb.ContextWrite)
_SETTINGS = Rpc(pb.DESCRIPTOR, "UpdateContextSettings", pb.Context)
_DELETE = Rpc(pb.DESCRIPTOR, "DeleteContext", pb.DeleteContextResponse)
_HISTORY = Rpc(pb.DESCRIPTOR, "ListContextVersions", pb.ListContextVersionsResponse)
_WATCH = Rpc(pb.DESCRIPTOR, "WatchContext", pb.ContextVersion)
_LIST = Rpc(pb.DESCRIPTOR, "ListContexts", pb.ListContextsResponse)


class ContextCalls(Calls):
    async def generate_context_id(self, domain: str = "", *, idempotency_key: str = "") -> str:
        """Reserve an id for `create_context`. Until then, reading it raises TooEarly."""
        request = pb.GenerateContextIdRequest(domain=domain, idempotency_key=idempotency_key)
        return (await self._call(_GENERATE, request)).context_id

    async def create_context(
        self,
        schema_id: str,
        data: Any,
        *,
        context_id: str = "",
        domain: str = "",
        readers: Sequence[str] = (),
        writers: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        ttl_seconds: float = 0,
        intent: str = "",
        idempotency_key: str = "",
    ) -> ContextWrite:
        """Store version 1 of a context. A schema's type name works as its id."""
        request = pb.CreateContextRequest(
            data=await self._document(data, schema_id=schema_id),
            schema_id=schema_id,
            context_id=context_id,
            domain=domain,
            readers=names(readers),
            writers=names(writers),
            metadata=_json.encode_optional(metadata),
            ttl_seconds=ttl_seconds,
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(ContextWrite, await self._call(_CREATE, request))

    async def get_context(self, context_id: str, *, version: int | None = None, intent: str = "") -> Context:
        """Read the latest version. If `version` is not it, raise StaleVersion or TooEarly."""
        request = pb.GetContextRequest(context_id=context_id, version=version, intent=intent)
        return read(Context, await self._call(_GET, request))

    async def replace_context(
        self,
        context_id: str,
        data: Any,
        *,
        version: int,
        schema_id: str = "",
        intent: str = "",
        idempotency_key: str = "",
    ) -> ContextWrite:
        """Write the next version. VersionError if the context is no longer at `version`."""
        request = pb.ReplaceContextRequest(
            context_id=context_id,
            version=version,
            data=await self._document(data, context_id=context_id),
            schema_id=schema_id,
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(ContextWrite, await self._call(_REPLACE, request))

    async def patch_context(
        self,
        context_id: str,
        patch: Any,
        *,
        version: int,
        schema_id: str = "",
        intent: str = "",
        idempotency_key: str = "",
    ) -> ContextWrite:
        """Apply a JSON merge patch, in which None removes a field, to the context at `version`."""
        request = pb.PatchContextRequest(
            context_id=context_id,
            version=version,
            patch=await self._document(patch, context_id=context_id),
            schema_id=schema_id,
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(ContextWrite, await self._call(_PATCH, request))

    async def update(
        self, context_id: str, change: Callable[[Any], Any], *, intent: str = "", timeout: float | None = None
    ) -> ContextWrite:
        """Read the data, `change` it and write it back, starting over whenever another writer wins.

        `change` may be async, and may run several times. It returns the new data, or None after changing
        its argument in place. RateLimited and TooEarly are waited out. When the timeout leaves no time for
        another round, the last refusal is raised.
        """
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        failures = 0
        while True:
            try:
                context = await self.get_context(context_id, intent=intent)
                data = change(context.data)
                if inspect.isawaitable(data):
                    data = await data
                return await self.replace_context(
                    context_id, context.data if data is None else data, version=context.version, intent=intent
                )
            except (VersionError, RateLimited, TooEarly) as refusal:
                pause = backoff_seconds(failures, first=0.005, longest=0.5)
                if isinstance(refusal, RateLimited):
                    pause += refusal.retry_after_seconds
                if time.monotonic() + pause > deadline:
                    raise
            failures += 1
            await asyncio.sleep(pause)

    async def update_context_settings(
        self,
        context_id: str,
        *,
        readers: Sequence[str] | None = None,
        writers: Sequence[str] | None = None,
        metadata: dict[str, Any] | None = None,
        ttl_seconds: float | None = None,
        idempotency_key: str = "",
    ) -> Context:
        """Change access, labels or expiry. None keeps a setting, and an empty value or 0 clears it."""
        request = pb.UpdateContextSettingsRequest(
            context_id=context_id,
            readers=names(readers),
            writers=names(writers),
            metadata=_json.encode_optional(metadata or None),
            ttl_seconds=ttl_seconds or 0,
            clear=emptied(readers=readers, writers=writers, metadata=metadata, ttl_seconds=ttl_seconds),
            idempotency_key=idempotency_key,
        )
        return read(Context, await self._call(_SETTINGS, request))

    async def delete_context(self, context_id: str, *, idempotency_key: str = "") -> None:
        """Erase the data of every version."""
        await self._call(
            _DELETE, pb.DeleteContextRequest(context_id=context_id, idempotency_key=idempotency_key)
        )

    def list_context_versions(
        self, context_id: str, *, after: int = 0
    ) -> AsyncGenerator[ContextVersion, None]:
        """The context's history, oldest first."""
        request = pb.ListContextVersionsRequest(context_id=context_id, after=after)
        return self._list(_HISTORY, request, "versions", ContextVersion)

    def watch_context(self, context_id: str, *, after: int = 0) -> AsyncGenerator[ContextVersion, None]:
        """Every version after `after`, stored or yet to come. NotFound once the context is gone."""
        request = pb.WatchContextRequest(context_id=context_id, after=after)

        def advance(version: pb.ContextVersion) -> ContextVersion:
            request.after = version.version
            return read(ContextVersion, version)

        return self._watch(_WATCH, request, advance)

    def list_contexts(
        self, *, domain: str = "", schema_id: str = "", participant: str = ""
    ) -> AsyncGenerator[Context, None]:
        """The contexts that the caller may read, by id and without their data."""
        request = pb.ListContextsRequest(domain=domain, schema_id=schema_id, participant=participant)
        return self._list(_LIST, request, "contexts", Context)
