"""The commands for secrets."""

import sys
from typing import Annotated

from typer import Option

from waypost.errors import InvalidRequest
from waypost.v1 import secrets_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.passwords import ask_hidden
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Limit, group, read_file, remote

commands = group("Keep the credentials that agents and the broker use.")


@remote(commands)
async def put(
    link: Link,
    out: Printer,
    name: str,
    file: Annotated[
        str, Option(help="Holds the value. Else it comes from a prompt or standard input.")
    ] = "-",
    description: Annotated[str | None, Option(help="What it is for.")] = None,
) -> None:
    """Store a value. Line breaks at its end are dropped."""
    try:
        is_typed = file == "-" and sys.stdin.isatty()
        value = ask_hidden("Value: ") if is_typed else read_file(file).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InvalidRequest("The value is not UTF-8. Put binary data in base64.") from None
    out.record(await link.call(pb.PutSecretRequest(name=name, value=value, description=description)))


@remote(commands, "list")
async def list_secrets(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the secrets, without their values."""
    page = await link.collect(pb.ListSecretsRequest(), "secrets", limit)
    out.listing(page, "secrets", ("name", "version", "updated_by", "updated_at", "description"))


@remote(commands)
async def delete(link: Link, out: Printer, name: str) -> None:
    """Remove a secret."""
    out.line(await link.call(pb.DeleteSecretRequest(name=name)), f"Deleted {name}.")


@remote(commands)
async def fetch(link: Link, out: Printer, name: str) -> None:
    """Print a value. It takes the --key-file of an agent that has the grant secret:NAME."""
    lease = await link.call(pb.FetchSecretRequest(name=name))
    if out.as_json or sys.stdout.isatty():
        out.line(lease, lease.value)
    else:
        sys.stdout.buffer.write(f"{lease.value}\n".encode())
