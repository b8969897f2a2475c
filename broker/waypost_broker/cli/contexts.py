"""The commands for contexts."""

from typing import Annotated

from typer import Argument, Option

from waypost.v1 import contexts_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    JSON_FORMS,
    IdempotencyKey,
    Intent,
    Lifetime,
    Limit,
    Metadata,
    group,
    read_json,
    remote,
)

commands = group("Read and write versioned contexts.")

_Data = Annotated[str, Argument(help=JSON_FORMS)]
_Version = Annotated[int, Option(help="The version that you last saw.")]
_After = Annotated[int, Option(help="Start after this version.")]
_VERSION_COLUMNS = ("version", "created_at", "author", "data")


@remote(commands)
async def create(
    link: Link,
    out: Printer,
    schema: str,
    data: _Data,
    context_id: Annotated[str, Option(help="A reserved id.")] = "",
    domain: Annotated[str, Option(help="What a new id starts with.")] = "",
    reader: Annotated[list[str] | None, Option(help="Who else may read it. Repeatable.")] = None,
    writer: Annotated[list[str] | None, Option(help="Who else may write it. Repeatable.")] = None,
    metadata: Metadata = "",
    ttl_seconds: Lifetime = 0,
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Store version 1 of a context."""
    request = pb.CreateContextRequest(
        data=read_json(data),
        schema_id=schema,
        context_id=context_id,
        domain=domain,
        readers=reader,
        writers=writer,
        metadata=read_json(metadata),
        ttl_seconds=ttl_seconds,
        intent=intent,
        idempotency_key=idempotency_key,
    )
    out.record(await link.call(request))


@remote(commands)
async def get(
    link: Link,
    out: Printer,
    context_id: str,
    version: Annotated[int | None, Option(help="Fail unless this is the latest version.")] = None,
) -> None:
    """Show the latest version."""
    out.record(await link.call(pb.GetContextRequest(context_id=context_id, version=version)))


@remote(commands)
async def replace(
    link: Link,
    out: Printer,
    context_id: str,
    data: _Data,
    version: _Version,
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Write the next version, whole."""
    request = pb.ReplaceContextRequest(
        context_id=context_id,
        version=version,
        data=read_json(data),
        intent=intent,
        idempotency_key=idempotency_key,
    )
    out.record(await link.call(request))


@remote(commands)
async def patch(
    link: Link,
    out: Printer,
    context_id: str,
    patch: _Data,
    version: _Version,
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Write the next version as a JSON merge patch, in which null removes a field."""
    request = pb.PatchContextRequest(
        context_id=context_id,
        version=version,
        patch=read_json(patch),
        intent=intent,
        idempotency_key=idempotency_key,
    )
    out.record(await link.call(request))


@remote(commands)
async def versions(
    link: Link, out: Printer, context_id: str, after: _After = 0, limit: Limit = DEFAULT_LIMIT
) -> None:
    """List the versions, oldest first."""
    page = await link.collect(
        pb.ListContextVersionsRequest(context_id=context_id, after=after), "versions", limit
    )
    out.listing(page, "versions", _VERSION_COLUMNS)


@remote(commands, "list")
async def list_contexts(
    link: Link,
    out: Printer,
    domain: Annotated[str, Option(help="Only this domain.")] = "",
    schema_id: Annotated[str, Option(help="Only this schema.")] = "",
    participant: Annotated[str, Option(help="Only contexts with this participant.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List the contexts that you may read."""
    request = pb.ListContextsRequest(domain=domain, schema_id=schema_id, participant=participant)
    page = await link.collect(request, "contexts", limit)
    out.listing(page, "contexts", ("context_id", "version", "schema_id", "owner", "updated_at"))


@remote(commands)
async def watch(link: Link, out: Printer, context_id: str, after: _After = 0) -> None:
    """Print every version, stored or yet to come."""
    request = pb.WatchContextRequest(context_id=context_id, after=after)
    async for version in link.follow(request, place="version", resume_at="after"):
        out.line(version, *map(protojson.to_plain(version).get, _VERSION_COLUMNS))


@remote(commands)
async def delete(link: Link, out: Printer, context_id: str) -> None:
    """Erase the data of every version."""
    out.line(await link.call(pb.DeleteContextRequest(context_id=context_id)), f"Deleted {context_id}.")
