"""The commands for the registry of agents."""

from pathlib import Path
from typing import Annotated

from typer import Option

from waypost.v1 import agents_pb2 as pb
from waypost_broker.cli.credentials import KEY_FORMS, public_pem
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Limit, group, remote

commands = group("Register and inspect agents.")


@remote(commands)
async def register(
    link: Link,
    out: Printer,
    agent_type: str,
    description: Annotated[str, Option(help="What it does.")] = "",
    endpoint: Annotated[str, Option(help="A URL to post tasks to. None if the agent dials in.")] = "",
    accepts: Annotated[list[str] | None, Option(help="A schema that it takes as input. Repeatable.")] = None,
    output_schema: Annotated[str, Option(help="The schema that its output must fit.")] = "",
    fallback_schema: Annotated[str, Option(help="An older schema whose data is upgraded for it.")] = "",
    public_key: Annotated[Path | None, Option(help=KEY_FORMS)] = None,
    allow_caller: Annotated[list[str] | None, Option(help="Who may give it tasks. Repeatable.")] = None,
    grant: Annotated[list[str] | None, Option(help="Such as intent:error_recovery. Repeatable.")] = None,
    timeout_seconds: Annotated[float, Option(help="How long one call to its endpoint may take.")] = 0,
    clear: Annotated[list[str] | None, Option(help="A field to empty, such as grants. Repeatable.")] = None,
) -> None:
    """Register an agent, or change the given settings of a known one."""
    request = pb.RegisterAgentRequest(
        agent_type=agent_type,
        description=description,
        endpoint=endpoint,
        supported_schemas=accepts,
        output_schema=output_schema,
        fallback_schema=fallback_schema,
        public_key=public_pem(public_key) if public_key else "",
        allowed_callers=allow_caller,
        grants=grant,
        timeout_seconds=timeout_seconds,
        clear=clear,
    )
    out.record(await link.call(request))


@remote(commands, "list")
async def list_agents(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the agents."""
    page = await link.collect(pb.ListAgentsRequest(), "agents", limit)
    out.listing(page, "agents", ("agent_type", "status", "endpoint", "supported_schemas", "description"))


@remote(commands)
async def get(link: Link, out: Printer, agent_type: str) -> None:
    """Show one agent."""
    out.record(await link.call(pb.GetAgentRequest(agent_type=agent_type)))
