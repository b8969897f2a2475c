"""Reads an A2A server's card, of any version, into the fields of a registration."""

from typing import Any

from a2a.client.card_resolver import parse_agent_card
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import ParseError
from msgspec.structs import replace

from waypost.errors import InvalidRequest
from waypost.v1.agents_pb2 import RegisterAgentRequest, Skill
from waypost_broker import checks, payloads
from waypost_broker.a2a.versions import LEGACY
from waypost_broker.agents.cards import MAX_CARD_BYTES, NO_TOKEN_WARNING, Card
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call
from waypost_broker.net.addresses import check_url, grpc_address
from waypost_broker.outbound.a2a import interfaces

# A card's extensions hold protobuf Values, which nest only so deep.
_MAX_DEPTH = 24
_BEARER_SCHEMES = ("oauth2_security_scheme", "open_id_connect_security_scheme")


def read_card(call: Call, source: bytes, limits: Limits, allow_private: bool) -> Card:
    room = replace(limits, document_bytes=MAX_CARD_BYTES, document_depth=_MAX_DEPTH)
    _, plain = payloads.parse(source, "card", room)
    if not isinstance(plain, dict):
        raise checks.invalid("card", "must be a JSON object")
    # Only its values are judged: a card's own field names speak of passwords and credentials.
    payloads.scan_text(call, payloads.encode(plain).decode(), "card")
    plain = _without_nulls(plain)
    _quote_versions(plain)
    is_old = "supportedInterfaces" not in plain and "supported_interfaces" not in plain
    asks_credential = bool(plain.pop("authentication", None))
    card = _parsed(plain)
    interface = _chosen(card, allow_private)
    warnings = _version_warnings(card, interface, is_old) + _term_warnings(card, interface)
    if asks_credential or card.security_requirements:
        warnings.append(NO_TOKEN_WARNING)
    # They would not verify on the converted card.
    card.ClearField("signatures")
    return Card(
        name=card.name,
        columns={
            "card": card.SerializeToString(deterministic=True),
            "endpoint": interface.url,
            "binding": interface.protocol_binding,
            "protocol_version": interface.protocol_version,
            "warnings": tuple(warnings),
        },
        registration=RegisterAgentRequest(
            description=card.description,
            skills=map(_skill, card.skills),
            input_modes=card.default_input_modes,
            output_modes=card.default_output_modes,
        ),
    )


def _without_nulls(holder: dict[str, Any]) -> dict[str, Any]:
    """Many servers write an unset field as null."""
    return {name: value for name, value in holder.items() if value is not None}


def _quote_versions(plain: dict[str, Any]) -> None:
    """Cards that are written by hand have 0.1 for "0.1"."""
    offers = plain.get("supportedInterfaces")
    for holder in (plain, *(offers if isinstance(offers, list) else ())):
        for name in ("version", "protocolVersion"):
            if isinstance(holder, dict) and type(holder.get(name)) in (int, float):
                holder[name] = str(holder[name])


def _parsed(plain: dict[str, Any]) -> a2a.AgentCard:
    try:
        card = parse_agent_card(plain)
    except (ParseError, ValueError, TypeError, OverflowError) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise checks.invalid("card", f"is not an A2A agent card: {cause}") from None
    checks.text(checks.required(card.name.strip(), "card.name"), "card.name", 255)
    return card


def _chosen(card: a2a.AgentCard, allow_private: bool) -> a2a.AgentInterface:
    if not card.supported_interfaces:
        raise checks.invalid("card", "needs `supportedInterfaces`, or the `url` of an older card")
    callable_, refusals = [], []
    for interface in interfaces.usable(card):
        check = grpc_address if interface.protocol_binding == interfaces.GRPC else check_url
        try:
            check(checks.text(interface.url, "card.url", 2000), "card.url", allow_private)
            callable_.append(interface)
        except InvalidRequest as refusal:
            refusals.append(refusal)
    if callable_:
        return callable_[0]
    if refusals:
        raise refusals[0]
    offers = ", ".join(
        f"{offer.protocol_binding} {offer.protocol_version}" for offer in card.supported_interfaces
    )
    raise checks.invalid(
        "card",
        f"offers {checks.quoted(offers)}, and the broker speaks JSONRPC, HTTP+JSON and GRPC, 1.0 or 0.3",
    )


def _version_warnings(card: a2a.AgentCard, interface: a2a.AgentInterface, is_old: bool) -> list[str]:
    warnings = []
    if is_old:
        warnings.append("The card is in a form from before A2A 1.0, and was converted.")
    if interface.protocol_version == LEGACY:
        stated = next(
            offer for offer in card.supported_interfaces if offer.url == interface.url
        ).protocol_version
        if stated.split(".")[:2] != ["0", "3"]:
            warnings.append(
                f"The card names protocol version {checks.quoted(stated)}. The server is called as 0.3,"
                " which it may not understand."
            )
    required = {
        "version": card.version,
        "capabilities": card.HasField("capabilities"),
        "defaultInputModes": card.default_input_modes,
        "defaultOutputModes": card.default_output_modes,
    }
    if lacking := [name for name, value in required.items() if not value]:
        warnings.append(f"The card lacks {', '.join(lacking)}.")
    return warnings


def _term_warnings(card: a2a.AgentCard, interface: a2a.AgentInterface) -> list[str]:
    warnings = []
    if card.security_schemes and not any(map(_takes_bearer, card.security_schemes.values())):
        warnings.append(
            "None of the card's security schemes takes a bearer token, which is all the broker sends."
        )
    if required := [extension.uri for extension in card.capabilities.extensions if extension.required]:
        warnings.append(
            f"Callers must use the extensions that the card requires: {checks.quoted(' '.join(required))}."
        )
    is_bare_grpc = interface.protocol_binding == interfaces.GRPC and "://" not in interface.url
    if is_bare_grpc and not grpc_address(interface.url, "card.url", True).tls:
        warnings.append(
            "The gRPC address is called without TLS. For TLS, the card must put https:// before it."
        )
    return warnings


def _takes_bearer(scheme: a2a.SecurityScheme) -> bool:
    return (
        scheme.WhichOneof("scheme") in _BEARER_SCHEMES
        or scheme.http_auth_security_scheme.scheme.lower() == "bearer"
    )


def _skill(skill: a2a.AgentSkill) -> Skill:
    return Skill(
        skill_id=skill.id or skill.name,
        name=skill.name,
        description=skill.description,
        tags=filter(None, skill.tags),
        examples=filter(None, skill.examples),
        input_modes=filter(None, skill.input_modes),
        output_modes=filter(None, skill.output_modes),
    )
