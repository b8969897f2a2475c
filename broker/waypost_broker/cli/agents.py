"""The commands for the registry of agents."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from waypost.errors import CredentialRevoked, InvalidRequest
from waypost.keys import generate_key, load_key
from waypost.v1 import agents_pb2 as pb
from waypost.v1.credentials_pb2 import ListCredentialsRequest
from waypost_broker import checks
from waypost_broker.cli.credentials import KEY_FORMS, public_pem
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    SECRET_FORMS,
    Clear,
    Limit,
    group,
    read_json,
    read_secret,
    remote,
)
from waypost_broker.documents import parse_document

commands = group("Register and inspect agents.")


@remote(commands)
async def register(
    link: Link,
    out: Printer,
    agent_type: Annotated[
        str, Argument(help="With a card, it is made from the card's name if left out.")
    ] = "",
    description: Annotated[str, Option(help="What it does.")] = "",
    endpoint: Annotated[str, Option(help="A URL to post tasks to. None if the agent dials in.")] = "",
    card: Annotated[
        str, Option(help="An A2A server's card: JSON or YAML text, @FILE, or - for standard input.")
    ] = "",
    card_url: Annotated[str, Option(help="An A2A server's base URL, or that of its card.")] = "",
    endpoint_token: Annotated[str, Option(help=f"The bearer token to call it with. {SECRET_FORMS}")] = "",
    skill: Annotated[
        list[str] | None, Option(help="What it can do: ID or ID=DESCRIPTION. Repeatable.")
    ] = None,
    input_mode: Annotated[list[str] | None, Option(help="A media type that it takes. Repeatable.")] = None,
    output_mode: Annotated[list[str] | None, Option(help="A media type that it makes. Repeatable.")] = None,
    require_signatures: Annotated[
        bool, Option("--require-signatures", help="Take work only from signed calls.")
    ] = False,
    require_approval: Annotated[
        bool, Option("--require-approval", help="Hold each of its tasks until a person has approved it.")
    ] = False,
    allow_repeated_message_ids: Annotated[
        bool, Option("--allow-repeated-message-ids", help="A message id seen before starts new work.")
    ] = False,
    offer_as_tool: Annotated[
        bool, Option("--offer-as-tool", help="Offer it at /mcp as the tool agent__AGENT.")
    ] = False,
    supported_schema: Annotated[
        list[str] | None, Option(help="A schema that it takes as input. Repeatable.")
    ] = None,
    output_schema: Annotated[str, Option(help="The schema that its output must fit.")] = "",
    fallback_schema: Annotated[str, Option(help="An older schema whose data is upgraded for it.")] = "",
    public_key: Annotated[Path | None, Option(help=KEY_FORMS)] = None,
    allowed_caller: Annotated[list[str] | None, Option(help="Who may give it tasks. Repeatable.")] = None,
    grant: Annotated[list[str] | None, Option(help="Such as intent:error_recovery. Repeatable.")] = None,
    timeout_seconds: Annotated[float, Option(help="How long one call to its endpoint may take.")] = 0,
    clear: Clear = None,
) -> None:
    """Register an agent, or change the given settings of a known one."""
    request = pb.RegisterAgentRequest(
        agent_type=agent_type,
        description=description,
        endpoint=endpoint,
        card=_read_card(card) if card else b"",
        card_url=card_url,
        endpoint_token=read_secret(endpoint_token),
        skills=map(_skill, skill or ()),
        input_modes=input_mode,
        output_modes=output_mode,
        require_signatures=require_signatures,
        require_approval=require_approval,
        allow_repeated_message_ids=allow_repeated_message_ids,
        offer_as_tool=offer_as_tool,
        supported_schemas=supported_schema,
        output_schema=output_schema,
        fallback_schema=fallback_schema,
        public_key=public_pem(public_key) if public_key else "",
        allowed_callers=allowed_caller,
        grants=grant,
        timeout_seconds=timeout_seconds,
        clear=clear,
    )
    out.record(await link.call(request))


# It comes right after `waypost serve &` in the steps that people paste.
@remote(commands, patience_seconds=10)
async def enrol(
    link: Link,
    out: Printer,
    agent_type: str,
    file: Annotated[Path | None, Argument(help="Its private key. AGENT_TYPE.key if left out.")] = None,
) -> None:
    """Register an agent with the key in a file, which is made if it is missing."""
    file = file or Path(f"{checks.name(agent_type, 'agent_type')}.key")
    if not file.exists():
        generate_key().save(file)
    key = load_key(file).public_key
    agent = await link.call(pb.RegisterAgentRequest(agent_type=agent_type, public_key=key.pem))
    said = f"{agent_type} signs with {file}. Keep that file secret."
    # An enrolment token is spent by now.
    with contextlib.suppress(CredentialRevoked):
        held = await link.collect(ListCredentialsRequest(principal=agent_type), "credentials", DEFAULT_LIMIT)
        if {one.credential_id for one in held.credentials if not one.HasField("revoked_at")} - {key.key_id}:
            said += " Its other credentials are not ended: `waypost credentials list` and `revoke` do that."
    out.line(agent, said)


@remote(commands, "list")
async def list_agents(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the agents."""
    page = await link.collect(pb.ListAgentsRequest(), "agents", limit)
    out.listing(page, "agents", ("agent_type", "status", "endpoint", "supported_schemas", "description"))


@remote(commands)
async def get(link: Link, out: Printer, agent_type: str) -> None:
    """Show one agent."""
    out.record(await link.call(pb.GetAgentRequest(agent_type=agent_type)))


def _read_card(argument: str) -> bytes:
    """The broker takes JSON alone. A card that lost its quotes in a shell or on a web page is still YAML."""
    card = parse_document(read_json(argument), what="card")
    if card == argument:
        raise InvalidRequest("--card takes the card itself. Give a file as @FILE, or a URL as --card-url.")
    return json.dumps(card, ensure_ascii=False, separators=(",", ":")).encode()


def _skill(option: str) -> pb.Skill:
    skill_id, _, description = option.partition("=")
    return pb.Skill(skill_id=skill_id, description=description)
