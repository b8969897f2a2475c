"""The client's methods for agents, their credentials and the broker itself."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal

from waypost import _json
from waypost._calls import Calls, Rpc, emptied, names, scope_text
from waypost._reading import enum_number, read
from waypost._records.agents import AgentInfo, Skill
from waypost._records.contexts import Intent
from waypost._records.credentials import AccessToken, Caller, Credential, NewOauthClient, NewToken, User
from waypost.keys import PublicKey, load_public_key
from waypost.v1 import agents_pb2, intents_pb2, users_pb2
from waypost.v1 import credentials_pb2 as pb

_REGISTER_AGENT = Rpc(agents_pb2.DESCRIPTOR, "RegisterAgent", agents_pb2.Agent)
_GET_AGENT = Rpc(agents_pb2.DESCRIPTOR, "GetAgent", agents_pb2.Agent)
_LIST_AGENTS = Rpc(agents_pb2.DESCRIPTOR, "ListAgents", agents_pb2.ListAgentsResponse)
_ADD_KEY = Rpc(pb.DESCRIPTOR, "AddKey", pb.Credential)
_CREATE_TOKEN = Rpc(pb.DESCRIPTOR, "CreateToken", pb.CreateTokenResponse)
_CREATE_TASK_TOKEN = Rpc(pb.DESCRIPTOR, "CreateTaskToken", pb.AccessToken)
_CREATE_CLIENT = Rpc(pb.DESCRIPTOR, "CreateOauthClient", pb.CreateOauthClientResponse)
_REVOKE = Rpc(pb.DESCRIPTOR, "RevokeCredential", pb.Credential)
_LIST_CREDENTIALS = Rpc(pb.DESCRIPTOR, "ListCredentials", pb.ListCredentialsResponse)
_SAVE_USER = Rpc(users_pb2.DESCRIPTOR, "SaveUser", users_pb2.User)
_LIST_USERS = Rpc(users_pb2.DESCRIPTOR, "ListUsers", users_pb2.ListUsersResponse)
_GET_CALLER = Rpc(pb.DESCRIPTOR, "GetCaller", pb.Caller)
_GET_BROKER_KEYS = Rpc(pb.DESCRIPTOR, "GetBrokerKeys", pb.GetBrokerKeysResponse)
_LIST_INTENTS = Rpc(intents_pb2.DESCRIPTOR, "ListIntents", intents_pb2.ListIntentsResponse)


class RegistryCalls(Calls):
    async def register_agent(
        self,
        agent_type: str = "",
        *,
        public_key: PublicKey | str | None = None,
        description: str | None = None,
        endpoint: str | None = None,
        card: _json.Source | None = None,
        card_url: str = "",
        endpoint_token: str | None = None,
        supported_schemas: Sequence[str] | None = None,
        output_schema: str | None = None,
        fallback_schema: str | None = None,
        allowed_callers: Sequence[str] | None = None,
        grants: Sequence[str] | None = None,
        timeout_seconds: float | None = None,
        skills: Sequence[Skill] | None = None,
        input_modes: Sequence[str] | None = None,
        output_modes: Sequence[str] | None = None,
        require_signatures: bool | None = None,
        allow_repeated_message_ids: bool | None = None,
        offer_as_tool: bool | None = None,
        require_approval: bool | None = None,
        idempotency_key: str = "",
    ) -> AgentInfo:
        """Register an agent or change it. None keeps a setting, and an empty value clears it.

        An A2A server needs only `card_url`, or `card` as a dict, JSON text or a file's Path.
        """
        request = agents_pb2.RegisterAgentRequest(
            agent_type=agent_type,
            public_key=_pem(public_key) if public_key else "",
            description=description or "",
            endpoint=endpoint or "",
            card=b"" if card is None else _json.source(card),
            card_url=card_url,
            endpoint_token=endpoint_token or "",
            supported_schemas=names(supported_schemas),
            output_schema=output_schema or "",
            fallback_schema=fallback_schema or "",
            allowed_callers=names(allowed_callers),
            grants=names(grants),
            timeout_seconds=timeout_seconds or 0,
            skills=map(_write_skill, skills or ()),
            input_modes=names(input_modes),
            output_modes=names(output_modes),
            require_signatures=bool(require_signatures),
            allow_repeated_message_ids=bool(allow_repeated_message_ids),
            offer_as_tool=bool(offer_as_tool),
            require_approval=bool(require_approval),
            clear=emptied(
                require_approval=require_approval,
                description=description,
                endpoint=endpoint,
                endpoint_token=endpoint_token,
                supported_schemas=supported_schemas,
                output_schema=output_schema,
                fallback_schema=fallback_schema,
                allowed_callers=allowed_callers,
                grants=grants,
                timeout_seconds=timeout_seconds,
                skills=skills,
                input_modes=input_modes,
                output_modes=output_modes,
                require_signatures=require_signatures,
                allow_repeated_message_ids=allow_repeated_message_ids,
                offer_as_tool=offer_as_tool,
            ),
            idempotency_key=idempotency_key,
        )
        return read(AgentInfo, await self._call(_REGISTER_AGENT, request))

    async def get_agent(self, agent_type: str) -> AgentInfo:
        """Read one agent's registration and status."""
        return read(
            AgentInfo, await self._call(_GET_AGENT, agents_pb2.GetAgentRequest(agent_type=agent_type))
        )

    def list_agents(self) -> AsyncGenerator[AgentInfo, None]:
        """Every agent, by name."""
        return self._list(_LIST_AGENTS, agents_pb2.ListAgentsRequest(), "agents", AgentInfo)

    async def add_key(
        self,
        agent_type: str,
        public_key: PublicKey | str,
        *,
        ttl_seconds: float = 0,
        retire_others_after_seconds: float | None = None,
        idempotency_key: str = "",
    ) -> Credential:
        """Add a key, or a PEM key or certificate. With `retire_others_after_seconds` it is a rotation."""
        request = pb.AddKeyRequest(
            agent_type=agent_type,
            public_key=_pem(public_key),
            ttl_seconds=ttl_seconds,
            retire_others_after_seconds=retire_others_after_seconds,
            idempotency_key=idempotency_key,
        )
        return read(Credential, await self._call(_ADD_KEY, request))

    async def create_token(
        self,
        kind: Literal["agent-token", "admin-token", "user-token", "enrolment-token"],
        principal: str = "",
        *,
        ttl_seconds: float = 0,
    ) -> NewToken:
        """Make a token for an agent type, or for "user:NAME" as an administrator or a user."""
        number = enum_number(pb.CredentialKind.DESCRIPTOR, kind)
        while True:
            request = pb.CreateTokenRequest(kind=number, principal=principal, ttl_seconds=ttl_seconds)
            created = read(NewToken, await self._call(_CREATE_TOKEN, request))
            if created.token:
                return created
            # The only reply that held the secret was lost, so nobody can use this token.
            await self.revoke_credential(created.credential.credential_id)

    async def create_task_token(
        self, task_id: str, attempt: int = 0, *, scopes: Sequence[str] | None = None
    ) -> AccessToken:
        """A fresh or narrower token for the attempt that holds a task. With a task's token, it is its own."""
        request = pb.CreateTaskTokenRequest(task_id=task_id, attempt=attempt, scope=scope_text(scopes))
        return read(AccessToken, await self._call(_CREATE_TASK_TOKEN, request))

    async def create_oauth_client(self, agent_type: str, *, ttl_seconds: float = 0) -> NewOauthClient:
        """Make an id and a secret with which an agent gets access tokens."""
        while True:
            request = pb.CreateOauthClientRequest(agent_type=agent_type, ttl_seconds=ttl_seconds)
            created = read(NewOauthClient, await self._call(_CREATE_CLIENT, request))
            if created.client_secret:
                return created
            await self.revoke_credential(created.client_id)

    async def revoke_credential(self, credential_id: str, *, idempotency_key: str = "") -> Credential:
        """End a key or token for good, and cut the sessions that use it."""
        request = pb.RevokeCredentialRequest(credential_id=credential_id, idempotency_key=idempotency_key)
        return read(Credential, await self._call(_REVOKE, request))

    def list_credentials(self, *, principal: str = "") -> AsyncGenerator[Credential, None]:
        """Keys and tokens, by id. An agent sees only its own."""
        request = pb.ListCredentialsRequest(principal=principal)
        return self._list(_LIST_CREDENTIALS, request, "credentials", Credential)

    async def save_user(
        self,
        name: str,
        *,
        roles: Sequence[str] = (),
        password: str = "",
        disabled: bool | None = None,
        grants: Sequence[str] | None = None,
        idempotency_key: str = "",
    ) -> User:
        """Add a person's account, or change what is given. A change revokes the user's tokens."""
        request = users_pb2.SaveUserRequest(
            name=name,
            roles=names(roles),
            password=password,
            disabled=disabled,
            grants=names(grants),
            clear=emptied(grants=grants),
            idempotency_key=idempotency_key,
        )
        return read(User, await self._call(_SAVE_USER, request))

    def list_users(self) -> AsyncGenerator[User, None]:
        """Every user, by name."""
        return self._list(_LIST_USERS, users_pb2.ListUsersRequest(), "users", User)

    async def get_caller(self) -> Caller:
        """Who the broker takes this client for."""
        return read(Caller, await self._call(_GET_CALLER, pb.GetCallerRequest()))

    async def get_broker_keys(self) -> list[PublicKey]:
        """The keys that sign the broker's calls to HTTP agents, for `waypost.signing.verify_http`."""
        response = await self._call(_GET_BROKER_KEYS, pb.GetBrokerKeysRequest())
        return [load_public_key(key.public_key) for key in response.keys]

    async def list_intents(self) -> AsyncGenerator[Intent, None]:
        """The intents that this broker declares, by name."""
        for intent in (await self._call(_LIST_INTENTS, intents_pb2.ListIntentsRequest())).intents:
            yield read(Intent, intent)


def _write_skill(skill: Skill) -> agents_pb2.Skill:
    return agents_pb2.Skill(
        skill_id=skill.skill_id,
        name=skill.name,
        description=skill.description,
        tags=names(skill.tags),
        examples=names(skill.examples),
        input_modes=names(skill.input_modes),
        output_modes=names(skill.output_modes),
    )


def _pem(public_key: PublicKey | str) -> str:
    if isinstance(public_key, PublicKey):
        return public_key.pem
    # Refuses a private key here, before it is sent anywhere.
    load_public_key(public_key)
    return public_key
