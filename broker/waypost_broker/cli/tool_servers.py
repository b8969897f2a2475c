"""The commands for MCP servers."""

from typing import Annotated

from typer import Argument, Option

from waypost.v1 import tools_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_note
from waypost_broker.cli.remote import DEFAULT_LIMIT, JSON_FORMS, Clear, Limit, group, read_json, remote
from waypost_broker.cli.wording import counted

commands = group("Register the MCP servers whose tools the gateway offers.")

_SURVEY_SECONDS = 120


@remote(commands)
async def register(
    link: Link,
    out: Printer,
    name: str,
    url: Annotated[str, Argument(help="Its MCP endpoint. Leave it out to read a known server again.")] = "",
    timeout_seconds: Annotated[float, Option(help="How long a request may take.")] = 0,
    secret: Annotated[str, Option(help="The name of the secret to send it.")] = "",
    secret_header: Annotated[str, Option(help="The header for that, in place of a bearer token.")] = "",
    credentials: Annotated[str, Option(help=f"A list of rules that choose other secrets: {JSON_FORMS}")] = "",
    clear: Clear = None,
) -> None:
    """Register a server or change what is given, and read what it offers."""
    request = pb.RegisterToolServerRequest(
        name=name,
        url=url,
        timeout_seconds=timeout_seconds,
        secret=secret,
        secret_header=secret_header,
        clear=clear,
    )
    if credentials:
        rules = b'{"credentials":%b}' % read_json(credentials).removeprefix(b"\xef\xbb\xbf")
        request.MergeFrom(protojson.decode(pb.RegisterToolServerRequest, rules))
    server = await link.call(request, _SURVEY_SECONDS)
    counts = (len(server.tools), "tool"), (server.resource_count, "resource"), (server.prompt_count, "prompt")
    offered = ", ".join(counted(*count) for count in counts)
    out.line(server, f"{name} offers {offered}. No agent may use them until it is granted them.")
    for warning in () if out.as_json else server.warnings:
        print_note(f"Warning: {warning}")


@remote(commands, "list")
async def list_servers(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the servers."""
    page = await link.collect(pb.ListToolServersRequest(), "tool_servers", limit)
    out.listing(page, "tool_servers", ("name", "url", "circuit_open", "updated_at"))


@remote(commands)
async def get(link: Link, out: Printer, name: str) -> None:
    """Show a server with its tools and warnings."""
    out.record(await link.call(pb.GetToolServerRequest(name=name)))


@remote(commands)
async def delete(link: Link, out: Printer, name: str) -> None:
    """Remove a server. Its calls, business keys and policies are kept."""
    out.line(await link.call(pb.DeleteToolServerRequest(name=name)), f"Removed {name}.")
