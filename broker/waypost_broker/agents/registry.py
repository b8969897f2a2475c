"""The RPCs that register and list agents."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from waypost.errors import AlreadyExists, MasterKeyUnavailable, NotFound, PermissionDenied, SchemaNotAccepted
from waypost.v1 import agents_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.agents import cards, keys, media, skills
from waypost_broker.config import Config
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call, Caller
from waypost_broker.gate.tenancy import may_name_private_address
from waypost_broker.gate.terms import check_usable
from waypost_broker.net.addresses import check_url, origin
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.schemas.service import compare
from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import AgentRow, CredentialRow, Event, TaskRow
from waypost_broker.store.store import Store

DEFAULT_TIMEOUT_SECONDS = 60.0

_OWN_FIELDS = (
    "description",
    "supported_schemas",
    "output_schema",
    "fallback_schema",
    "skills",
    "input_modes",
    "output_modes",
    "require_signatures",
    "allow_repeated_message_ids",
    "offer_as_tool",
    "require_approval",
)
_ENROLMENT_FIELDS = (*_OWN_FIELDS, "endpoint", "endpoint_token", "timeout_seconds", "allowed_callers")
_FIELDS = (*_ENROLMENT_FIELDS, "grants")
_TOKEN = re.compile(r"[!-~]{0,8000}")

ActiveAgents = Callable[[Sequence[AgentRow]], Awaitable[set[str]]]


async def find_agent(store: Store, tenant: str, agent_type: str) -> AgentRow:
    if agent := await store.cached(AgentRow, tenant, checks.required(agent_type, "agent_type")):
        return agent
    raise NotFound(f"There is no agent {checks.quoted(agent_type)}.")


async def agent_of(store: Store, task: TaskRow) -> AgentRow:
    """A tool or an approval has no registration, and so sets no terms."""
    if ":" in task.agent_type:
        return AgentRow(task.tenant, task.agent_type, 0, 0, 0)
    return await find_agent(store, task.tenant, task.agent_type)


def registration(agent: AgentRow, actor: str) -> Change:
    record = payloads.encode(asdict(agent) | {"endpoint_token": bool(agent.endpoint_token)})
    subject = f"agent/{agent.agent_type}"
    return Change(
        [agent], [Event(agent.tenant, subject, agent.revision, "registered", actor, agent.updated_at, record)]
    )


class AgentService:
    def __init__(
        self,
        store: Store,
        schemas: SchemaRegistry,
        active: ActiveAgents,
        read_card: Callable[[Call, pb.RegisterAgentRequest], Awaitable[cards.Card | None]],
        keyring: Keyring,
        config: Config,
    ) -> None:
        self._store = store
        self._schemas = schemas
        self._active = active
        self._read_card = read_card
        self._keyring = keyring
        self._config = config

    async def register_agent(self, call: Call, request: pb.RegisterAgentRequest) -> pb.Agent:
        if not _TOKEN.fullmatch(request.endpoint_token):
            raise checks.invalid(
                "endpoint_token", "takes the token alone: up to 8000 ASCII characters, no spaces"
            )
        if card := await self._read_card(call, request):
            card.fill(request)
        caller = call.caller
        agent_type = checks.name(request.agent_type or (card.slug() if card else ""), "agent_type")
        if caller.roles.isdisjoint(("admin", "enrolment")) and caller.name != agent_type:
            raise PermissionDenied(
                f"This credential belongs to {caller.name}, not {agent_type}."
                " Registering another agent takes an administrator or an enrolment token."
            )
        values = await self._values(call, request)
        given = {field: values[field] for field in checks.given(request, _FIELDS)}
        if card or "endpoint" in given:
            given |= card.columns if card else cards.NO_CARD
        while True:
            known = await self._store.get(AgentRow, caller.tenant, agent_type)
            if known and known.is_flow:
                raise AlreadyExists(f"{agent_type} is a flow. Publish a new version to change it.")
            if known and card and not request.agent_type:
                card.check_describes(known)
            agent = known or AgentRow(caller.tenant, agent_type, 0, clock.now(), 0)
            changed = {field: value for field, value in given.items() if getattr(agent, field) != value}
            # Only for an administrator: it would tell others that they have guessed the token.
            if caller.is_admin and self._has_token(agent, request.endpoint_token):
                del changed["endpoint_token"]
            change = await self._authorise(caller, agent, changed)
            if token := changed.get("endpoint_token"):
                sealer = await self._keyring.sealer()
                changed["endpoint_token"] = sealer.seal(change, agent.tenant, purposes.of_agent(agent), token)
            if "endpoint" in changed:
                changed["private_endpoint"] = int(caller.is_admin)
                # A token is for one server, and moving the endpoint must not reveal it to another.
                if "endpoint_token" not in given and origin(changed["endpoint"]) != origin(agent.endpoint):
                    changed["endpoint_token"] = ""
            if changed or not known:
                agent = replace(agent, revision=agent.revision + 1, updated_at=clock.now(), **changed)
                await self._check_fallback(agent)
                change.extend(registration(agent, caller.name))
            if request.public_key:
                change.extend(
                    (await keys.key_addition(self._store, caller, agent_type, request.public_key))[1]
                )
            response = _view(agent, await self._active([agent]))
            try:
                await call.commit(change, response)
            except Conflict:
                continue
            return response

    async def get_agent(self, call: Call, request: pb.GetAgentRequest) -> pb.Agent:
        await self._store.get(AgentRow, call.caller.tenant, request.agent_type)
        agent = await find_agent(self._store, call.caller.tenant, request.agent_type)
        return _view(agent, await self._active([agent]))

    async def list_agents(self, call: Call, request: pb.ListAgentsRequest) -> pb.ListAgentsResponse:
        size = checks.page_size(request)
        rows = await self._store.rows(
            AgentRow,
            "list_agents",
            tenant=call.caller.tenant,
            agent_type=request.agent_type or None,
            after=request.page_token,
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.agent_type, AgentRow.weight)
        active = await self._active(rows)
        return pb.ListAgentsResponse(agents=[_view(row, active) for row in rows], next_page_token=token)

    def _has_token(self, agent: AgentRow, token: str) -> bool:
        if not (token and agent.endpoint_token):
            return False
        try:
            return token == self._keyring.open(agent.tenant, purposes.of_agent(agent), agent.endpoint_token)
        except MasterKeyUnavailable:
            return False

    async def _values(self, call: Call, request: pb.RegisterAgentRequest) -> dict[str, Any]:
        async def schema_id(name: str) -> str:
            return name and (await self._schemas.get(call.caller.tenant, name)).row.schema_id

        if request.endpoint:
            private = await may_name_private_address(call, self._config)
            check_url(checks.text(request.endpoint, "endpoint", 2000), "endpoint", private)
        payloads.scan_text(call, request.description, "description")
        supported = [
            await schema_id(name) for name in checks.few(request.supported_schemas, "supported_schemas")
        ]
        return {
            "description": checks.text(request.description, "description", 4000),
            "supported_schemas": tuple(
                dict.fromkeys(checks.required(name, "supported_schemas") for name in supported)
            ),
            "output_schema": await schema_id(request.output_schema),
            "fallback_schema": await schema_id(request.fallback_schema),
            "endpoint": request.endpoint,
            "endpoint_token": request.endpoint_token,
            "timeout_seconds": checks.within(request.timeout_seconds, "timeout_seconds", 86400),
            "allowed_callers": checks.principals(request.allowed_callers, "allowed_callers"),
            "grants": grants.admit(request.grants, self._config.all_intents),
            "skills": skills.admit(call, request.skills),
            "input_modes": media.admit(request.input_modes, "input_modes"),
            "output_modes": media.admit(request.output_modes, "output_modes"),
            "require_signatures": int(request.require_signatures),
            "allow_repeated_message_ids": int(request.allow_repeated_message_ids),
            "offer_as_tool": int(request.offer_as_tool),
            "require_approval": int(request.require_approval),
        }

    async def _authorise(self, caller: Caller, agent: AgentRow, changed: dict[str, Any]) -> Change:
        """Returns the change that uses up the caller's enrolment token, if that is its credential."""
        if caller.is_admin:
            return Change()
        permitted = _OWN_FIELDS if agent.revision else (*_ENROLMENT_FIELDS, *cards.NO_CARD)
        refused = [field for field in changed if field not in permitted]
        for guard in ("require_signatures", "require_approval"):
            if getattr(agent, guard) and guard in changed:
                refused.append(f"{guard} back")
        if refused:
            raise PermissionDenied(f"Only an administrator may set {', '.join(refused)}.")
        if "enrolment" not in caller.roles:
            return Change()
        token = await self._store.get(CredentialRow, caller.credential_id)
        assert token
        check_usable(token)
        if token.principal not in ("", agent.agent_type):
            raise PermissionDenied(f"This enrolment token is for the agent {token.principal}.")
        if agent.revision and not token.principal:
            raise AlreadyExists(f"The agent {agent.agent_type} exists. Joining it takes a token made for it.")
        return keys.revocation(token, caller.name)[1]

    async def _check_fallback(self, agent: AgentRow) -> None:
        if not agent.fallback_schema:
            return
        targets = [name for name in agent.supported_schemas if name != agent.fallback_schema]
        if not targets:
            raise checks.invalid(
                "fallback_schema", "needs another schema in `supported_schemas` to upgrade to"
            )
        source = await self._schemas.get(agent.tenant, agent.fallback_schema)
        reasons = []
        for name in targets:
            verdict = await compare(source, await self._schemas.get(agent.tenant, name))
            if verdict.compatible_with_defaults:
                return
            reasons += [
                f"{name}: {gap.field} {gap.message}" for gap in verdict.reasons if not gap.fixed_by_default
            ]
        why = "; ".join(reasons[:5])
        message = f"Defaults cannot upgrade {agent.fallback_schema} to a supported schema. {why}."
        raise SchemaNotAccepted(message, reasons=reasons[:50])


def _view(agent: AgentRow, active: set[str]) -> pb.Agent:
    return pb.Agent(
        agent_type=agent.agent_type,
        status=pb.AGENT_STATUS_ACTIVE if agent.agent_type in active else pb.AGENT_STATUS_INACTIVE,
        description=agent.description,
        endpoint=agent.endpoint,
        supported_schemas=agent.supported_schemas,
        output_schema=agent.output_schema,
        fallback_schema=agent.fallback_schema,
        allowed_callers=agent.allowed_callers,
        grants=agent.grants,
        timeout_seconds=agent.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
        created_at=clock.timestamp(agent.created_at),
        updated_at=clock.timestamp(agent.updated_at),
        skills=skills.declared(agent),
        input_modes=agent.input_modes,
        output_modes=agent.output_modes,
        require_signatures=bool(agent.require_signatures),
        allow_repeated_message_ids=bool(agent.allow_repeated_message_ids),
        offer_as_tool=bool(agent.offer_as_tool),
        card_url=agent.card_url,
        binding=agent.binding,
        protocol_version=agent.protocol_version,
        warnings=cards.warnings(agent),
        has_endpoint_token=bool(agent.endpoint_token),
        require_approval=bool(agent.require_approval),
        is_flow=bool(agent.is_flow),
    )
