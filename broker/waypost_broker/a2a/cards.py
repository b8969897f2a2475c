"""Each agent's A2A card, which names the broker as the place to call it."""

import re
import socket
from email.utils import formatdate
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict

from waypost.keys import PrivateKey
from waypost_broker import clock, payloads
from waypost_broker.a2a import extension, security
from waypost_broker.a2a.versions import CURRENT, LEGACY
from waypost_broker.agents import keys, skills
from waypost_broker.agents.registry import find_agent
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Config, Server
from waypost_broker.gate.call import BROKER, DEFAULT_TENANT
from waypost_broker.gate.paths import KEYS_PATH
from waypost_broker.lazy import load
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store

_EVERY_INTERFACE = re.compile(r"(?<=//)(0\.0\.0\.0|\[::\])")
_JSON, _TEXT = "application/json", "text/plain"


class PublicAddresses(NamedTuple):
    url: str
    grpc: str


def public_addresses(server: Server, bound_url: str, grpc_port: int) -> PublicAddresses:
    """From the settings, never from a request, whose Host may be a proxy's upstream or a forgery."""
    url = server.public_url.rstrip("/") or _EVERY_INTERFACE.sub(socket.gethostname(), bound_url)
    host = re.sub(r":[0-9]+$", "", urlsplit(url).netloc)
    return PublicAddresses(url, server.public_grpc_address or f"{host}:{grpc_port}")


class Cards:
    """No field of a card is empty, because verifiers disagree on whether a signature covers one that is."""

    def __init__(self, store: Store, schemas: SchemaRegistry, key: PrivateKey, config: Config) -> None:
        self._store = store
        self._schemas = schemas
        self._key = key
        self._config = config
        self._started_at = clock.now()
        self._public: BoundedCache[tuple[str, str, int, bool], bytes] = BoundedCache(
            config.limits.cache_bytes
        )
        self.addresses = PublicAddresses("", "")
        """Set once the ports are bound."""

    async def agent(self, tenant: str, agent_type: str) -> AgentRow:
        return await find_agent(self._store, tenant, agent_type)

    async def public(self, agent: AgentRow, for_legacy: bool) -> bytes:
        """`for_legacy` adds 0.3's fields. Some verifiers drop them, so it is signed both ways."""
        place = (agent.tenant, agent.agent_type, agent.revision, for_legacy)
        if not (encoded := self._public.get(place)):
            card = MessageToDict(self._card(agent, {}))
            forms = [_with_legacy_fields(card, self._schemes(agent)), card] if for_legacy else [card]
            encoded = payloads.encode({**forms[0], "signatures": await self._signatures(*forms)})
            self._public.put(place, encoded, len(encoded))
        return encoded

    async def extended(self, agent: AgentRow) -> a2a.AgentCard:
        """For a caller with a credential: it adds the schemas themselves, as JSON text."""
        named = filter(None, (*agent.supported_schemas, agent.fallback_schema, agent.output_schema))
        schemas = {
            name: (await self._schemas.get(agent.tenant, name)).row.json_schema.decode() for name in named
        }
        card = self._card(agent, schemas)
        return ParseDict({"signatures": await self._signatures(MessageToDict(card))}, card)

    async def key_set(self) -> dict[str, Any]:
        """Every node's key."""
        rows = await keys.live_keys(self._store, DEFAULT_TENANT, BROKER)
        jose = await load("jwts.jose")
        return {"keys": [jose.public_jwk(row.public_key) for row in rows]}

    def last_modified(self, agent: AgentRow) -> str:
        """A restart counts, because the addresses may have changed with it."""
        return formatdate(max(agent.updated_at, self._started_at) / clock.SECOND, usegmt=True)

    async def _signatures(self, *cards: dict[str, Any]) -> list[dict[str, str]]:
        jose = await load("a2a.jose")
        return [jose.sign(card, self._key, self.addresses.url + KEYS_PATH) for card in cards]

    def _card(self, agent: AgentRow, schemas: dict[str, str]) -> a2a.AgentCard:
        remote = a2a.AgentCard.FromString(agent.card)
        description = agent.description or f"The agent {agent.agent_type}."
        card = a2a.AgentCard(
            name=remote.name or agent.agent_type,
            description=description,
            version=remote.version or str(agent.revision),
            provider=remote.provider if remote.provider.url and remote.provider.organization else None,
            documentation_url=remote.documentation_url or None,
            icon_url=remote.icon_url or None,
            supported_interfaces=self._interfaces(agent),
            capabilities=a2a.AgentCapabilities(
                streaming=True, push_notifications=True, extended_agent_card=True
            ),
            default_input_modes=agent.input_modes or ([_JSON] if agent.supported_schemas else [_TEXT, _JSON]),
            default_output_modes=agent.output_modes or ([_JSON] if agent.output_schema else [_TEXT, _JSON]),
        )
        for name, scheme in self._schemes(agent).items():
            ParseDict(scheme.current, card.security_schemes[name])
            if not self._config.server.dev:
                card.security_requirements.add().schemes[name].list.append(scheme.needs)
        for skill in skills.offered(agent):
            card.skills.add(
                id=skill.skill_id,
                name=skill.name or skill.skill_id,
                description=skill.description or skill.name or description,
                tags=skill.tags or [skill.skill_id],
                examples=skill.examples,
                input_modes=skill.input_modes,
                output_modes=skill.output_modes,
            )
        handoff = card.capabilities.extensions.add(
            uri=extension.URI, description="Carries a context and its version, a schema and an intent."
        )
        terms: dict[str, Any] = {
            "agentType": agent.agent_type,
            "inputSchemas": list(agent.supported_schemas),
            "outputSchema": agent.output_schema,
            "schemas": schemas,
            "requireSignatures": bool(agent.require_signatures),
        }
        handoff.params.update({name: term for name, term in terms.items() if term})
        return card

    def _schemes(self, agent: AgentRow) -> dict[str, security.Scheme]:
        return security.schemes(self._config, self.addresses.url, agent.tenant)

    def _interfaces(self, agent: AgentRow) -> list[a2a.AgentInterface]:
        url, grpc = f"{self.addresses.url}/a2a/{agent.agent_type}", self.addresses.grpc
        listed = [
            ("JSONRPC", CURRENT, url, ""),
            ("GRPC", CURRENT, grpc, agent.agent_type),
            ("HTTP+JSON", CURRENT, url, ""),
            ("JSONRPC", LEGACY, url, ""),
            ("HTTP+JSON", LEGACY, url, ""),
        ]
        # 0.3 has no tenant, so on gRPC it can reach only one agent.
        if agent.agent_type == self._config.a2a.default_agent:
            listed.append(("GRPC", LEGACY, grpc, ""))
        return [
            a2a.AgentInterface(protocol_binding=binding, protocol_version=version, url=where, tenant=tenant)
            for binding, version, where, tenant in listed
        ]


def _with_legacy_fields(card: dict[str, Any], schemes: dict[str, security.Scheme]) -> dict[str, Any]:
    interfaces = [
        {"url": interface["url"], "transport": interface["protocolBinding"]}
        for interface in card["supportedInterfaces"]
        if interface["protocolVersion"] == LEGACY
    ]
    required = [{name: [scheme.needs]} for name, scheme in schemes.items()]
    return {
        **card,
        "protocolVersion": "0.3.0",
        "url": interfaces[0]["url"],
        "preferredTransport": interfaces[0]["transport"],
        "additionalInterfaces": interfaces,
        "supportsAuthenticatedExtendedCard": True,
        "securitySchemes": {name: scheme.both for name, scheme in schemes.items()},
        **({"security": required} if "securityRequirements" in card else {}),
    }
