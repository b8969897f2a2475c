"""The RPCs for keys and tokens."""

from msgspec.structs import replace

from waypost.errors import NotFound, PermissionDenied
from waypost.v1 import credentials_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.agents import keys
from waypost_broker.agents.registry import find_agent
from waypost_broker.gate import grants
from waypost_broker.gate.call import BROKER, DEFAULT_TENANT, Call
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import CredentialRow, UserRow
from waypost_broker.store.store import Store

_KINDS = {
    "key": pb.CREDENTIAL_KIND_KEY,
    "broker_key": pb.CREDENTIAL_KIND_KEY,
    "agent_token": pb.CREDENTIAL_KIND_AGENT_TOKEN,
    "admin_token": pb.CREDENTIAL_KIND_ADMIN_TOKEN,
    "user_token": pb.CREDENTIAL_KIND_USER_TOKEN,
    "enrolment_token": pb.CREDENTIAL_KIND_ENROLMENT_TOKEN,
    "oauth_client": pb.CREDENTIAL_KIND_OAUTH_CLIENT,
    "certificate": pb.CREDENTIAL_KIND_CERTIFICATE,
}
_TOKEN_KINDS = {number: kind for kind, number in _KINDS.items() if kind.endswith("_token")}
_ENROLMENT_SECONDS = 86400


class CredentialService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add_key(self, call: Call, request: pb.AddKeyRequest) -> pb.Credential:
        caller = call.caller
        if not caller.is_admin and caller.name != request.agent_type:
            raise PermissionDenied("Only the agent itself or an administrator may add a key to it.")
        await find_agent(self._store, caller.tenant, request.agent_type)
        ttl = checks.within(request.ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
        overlap = checks.within(
            request.retire_others_after_seconds, "retire_others_after_seconds", checks.MAX_TTL_SECONDS
        )
        while True:
            added, change = await keys.key_addition(
                self._store, caller, request.agent_type, request.public_key, ttl
            )
            if request.HasField("retire_others_after_seconds"):
                end = clock.after(overlap)
                for other in await keys.live_keys(self._store, caller.tenant, request.agent_type):
                    if other.credential_id != added.credential_id and not 0 < other.expires_at <= end:
                        retired = replace(other, revision=other.revision + 1, expires_at=end)
                        change.extend(keys.recorded(retired, "retired", caller.name))
            try:
                await call.commit(change, view(added))
            except Conflict:
                continue
            return view(added)

    async def create_token(self, call: Call, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
        tenant, principal = call.caller.tenant, request.principal
        ttl = checks.within(request.ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
        match kind := _TOKEN_KINDS.get(request.kind, ""):
            case "agent_token":
                await find_agent(self._store, tenant, checks.required(principal, "principal"))
            case "admin_token":
                if not checks.principal(principal, "principal").startswith("user:"):
                    raise checks.invalid("principal", "must read user:NAME for an admin token")
            case "user_token":
                principal = f"user:{checks.account_name(principal)}"
                user = await self._store.get(UserRow, tenant, principal.removeprefix("user:"))
                if not user or user.disabled:
                    raise NotFound(f"There is no {checks.quoted(principal)} who may sign in.")
            case "enrolment_token":
                ttl = ttl or _ENROLMENT_SECONDS
                principal = principal and checks.name(principal, "principal")
            case _:
                raise checks.invalid(
                    "kind", "must be agent-token, admin-token, user-token or enrolment-token"
                )
        token = keys.new_token()
        row = keys.token_row(token, tenant, kind, principal, clock.after(ttl) if ttl else 0)
        response = pb.CreateTokenResponse(credential=view(row))
        await call.commit(keys.recorded(row, "added", call.caller.name), response)
        response.token = token
        return response

    async def revoke_credential(self, call: Call, request: pb.RevokeCredentialRequest) -> pb.Credential:
        caller = call.caller
        while True:
            row = await self._store.get(CredentialRow, request.credential_id)
            if not row or row.tenant != caller.tenant or caller.viewer not in (None, row.principal):
                raise NotFound(f"The caller has no credential {checks.quoted(request.credential_id)}.")
            if grants.is_narrowed(caller) and row.credential_id != caller.credential_id:
                raise PermissionDenied(
                    "A token that is limited to some scopes can revoke only its own client."
                )
            if row.revoked_at:
                return view(row)
            revoked, change = keys.revocation(row, caller.name)
            try:
                await call.commit(change, view(revoked))
            except Conflict:
                continue
            return view(revoked)

    async def list_credentials(
        self, call: Call, request: pb.ListCredentialsRequest
    ) -> pb.ListCredentialsResponse:
        caller, size = call.caller, checks.page_size(request)
        if request.principal and caller.viewer not in (None, request.principal):
            raise PermissionDenied("Only an administrator may list the credentials of others.")
        rows = await self._store.rows(
            CredentialRow,
            "list_credentials",
            tenant=caller.tenant,
            principal=request.principal or caller.viewer,
            after=request.page_token,
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.credential_id, CredentialRow.weight)
        return pb.ListCredentialsResponse(credentials=map(view, rows), next_page_token=token)

    async def get_caller(self, call: Call, request: pb.GetCallerRequest) -> pb.Caller:
        caller = call.caller
        return pb.Caller(
            principal=caller.name,
            tenant=caller.tenant,
            roles=sorted(caller.roles),
            grants=() if caller.is_admin else await grants.held_by(self._store, caller),
            scopes=caller.scopes if caller.task_id else await grants.own_scopes(self._store, caller),
            credential_id=caller.credential_id,
            task_id=caller.task_id,
        )

    async def get_broker_keys(self, call: Call, request: pb.GetBrokerKeysRequest) -> pb.GetBrokerKeysResponse:
        return pb.GetBrokerKeysResponse(
            keys=map(view, await keys.live_keys(self._store, DEFAULT_TENANT, BROKER))
        )


def view(row: CredentialRow) -> pb.Credential:
    return pb.Credential(
        credential_id=row.credential_id,
        kind=_KINDS[row.kind],
        principal=row.principal,
        public_key=row.public_key,
        created_at=clock.timestamp(row.created_at),
        expires_at=clock.timestamp(row.expires_at),
        revoked_at=clock.timestamp(row.revoked_at),
    )
