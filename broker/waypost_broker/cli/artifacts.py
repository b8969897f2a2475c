"""The commands for stored artifacts."""

import sys
from typing import Annotated

from typer import Argument, Option

from waypost.v1 import artifacts_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Clear, IdempotencyKey, Lifetime, Limit, group, remote

commands = group("Store files of any size, and pass them to agents by id.")

_Readers = Annotated[
    list[str] | None, Option("--reader", help='An agent type, user:NAME or "*" that may read it. Repeatable.')
]


@remote(commands)
async def upload(
    link: Link,
    out: Printer,
    file: Annotated[str, Argument(help="A path, or - for standard input.")],
    media_type: Annotated[str, Option(help="Else it is guessed from the file's name.")] = "",
    filename: Annotated[str, Option(help="Else the file's own.")] = "",
    readers: _Readers = None,
    ttl_seconds: Lifetime = 0,
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Store a file, and print its id."""
    request = pb.UploadArtifactRequest(
        media_type=media_type,
        filename=filename,
        readers=readers,
        ttl_seconds=ttl_seconds,
        idempotency_key=idempotency_key,
    )
    artifact = await link.upload(request, sys.stdin.buffer if file == "-" else file)
    out.line(artifact, artifact.artifact_id)


@remote(commands)
async def download(
    link: Link,
    out: Printer,
    artifact_id: str,
    file: Annotated[str, Argument(help="A path, which is replaced, or - for standard output.")],
) -> None:
    """Save an artifact's content, and verify its hash."""
    if file == "-":
        await link.save(artifact_id, sys.stdout.buffer)
    else:
        artifact = await link.save(artifact_id, file)
        out.line(artifact, f"Saved {artifact.size} bytes to {file}.")


@remote(commands)
async def get(link: Link, out: Printer, artifact_id: str) -> None:
    """Describe one artifact."""
    out.record(await link.call(pb.GetArtifactRequest(artifact_id=artifact_id)))


@remote(commands, "list")
async def list_artifacts(
    link: Link,
    out: Printer,
    owner: Annotated[str, Option(help="Only this uploader's.")] = "",
    task_id: Annotated[str, Option(help="Only those that this task refers to.")] = "",
    sha256: Annotated[str, Option(help="Only those with this content.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List the artifacts that you may read, newest first."""
    request = pb.ListArtifactsRequest(owner=owner, task_id=task_id, sha256=sha256)
    page = await link.collect(request, "artifacts", limit)
    out.listing(page, "artifacts", ("artifact_id", "size", "media_type", "owner", "filename", "expires_at"))


@remote(commands)
async def update(
    link: Link,
    out: Printer,
    artifact_id: str,
    readers: _Readers = None,
    ttl_seconds: Lifetime = 0,
    clear: Clear = None,
) -> None:
    """Replace an artifact's readers or its lifetime."""
    request = pb.UpdateArtifactRequest(
        artifact_id=artifact_id, readers=readers, ttl_seconds=ttl_seconds, clear=clear
    )
    out.record(await link.call(request))


@remote(commands)
async def delete(link: Link, out: Printer, artifact_id: str) -> None:
    """Delete an artifact for every reader."""
    out.line(await link.call(pb.DeleteArtifactRequest(artifact_id=artifact_id)), f"Deleted {artifact_id}.")
