"""The RPCs that keep tenants."""

import re

from msgspec.structs import asdict, replace

from waypost.errors import AlreadyExists
from waypost.v1 import tenants_pb2 as pb
from waypost.v1.credentials_pb2 import CreateTokenResponse
from waypost_broker import checks, clock, payloads
from waypost_broker.agents import credentials, keys
from waypost_broker.gate.call import DEFAULT_TENANT, Call
from waypost_broker.gate.tenancy import present
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, TenantRow
from waypost_broker.store.store import Store

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_MAX_QUOTA = 10**15
_MIN_CALLS_PER_SECOND = 0.001


class TenantService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create_tenant(self, call: Call, request: pb.CreateTenantRequest) -> pb.Tenant:
        if not _NAME.fullmatch(name := checks.required(request.name, "name")):
            shape = "up to 63 lower-case letters, digits, '_' and '-'"
            raise checks.invalid("name", f"takes {shape}, not {checks.quoted(name)}")
        if await self._store.get(TenantRow, name):
            raise AlreadyExists(f"There is a tenant {name} already.")
        tenant = TenantRow(name, 1, clock.now(), _description(call, request.description))
        tenant = _with_quotas(replace(tenant, private_network=int(request.private_network)), request.quotas)
        try:
            await call.commit(_recorded(tenant, "created", call), _view(tenant))
        except Conflict:
            raise AlreadyExists(f"The tenant {name} was added just now.") from None
        return _view(tenant)

    async def get_tenant(self, call: Call, request: pb.GetTenantRequest) -> pb.Tenant:
        return _view(await self._find(request.name))

    async def list_tenants(self, call: Call, request: pb.ListTenantsRequest) -> pb.ListTenantsResponse:
        size, after = checks.page_size(request), checks.text(request.page_token, "page_token", 255)
        rows = await self._store.rows(TenantRow, "list_tenants", after=after, limit=size + 1)
        rows, token = checks.page(rows, size, lambda row: row.name, TenantRow.weight)
        return pb.ListTenantsResponse(tenants=map(_view, rows), next_page_token=token)

    async def update_tenant(self, call: Call, request: pb.UpdateTenantRequest) -> pb.Tenant:
        while True:
            known = await self._find(request.name)
            tenant = _with_quotas(known, request.quotas)
            if request.HasField("description"):
                tenant.description = _description(call, request.description)
            for flag in ("suspended", "private_network"):
                if request.HasField(flag) and getattr(request, flag) != getattr(known, flag):
                    if known.name == DEFAULT_TENANT:
                        raise checks.invalid(flag, "cannot be changed for the default tenant")
                    setattr(tenant, flag, int(getattr(request, flag)))
            if tenant == known:
                return _view(tenant)
            tenant.revision += 1
            kind = {1: "suspended", -1: "resumed", 0: "updated"}[tenant.suspended - known.suspended]
            try:
                await call.commit(_recorded(tenant, kind, call), _view(tenant))
            except Conflict:
                continue
            return _view(tenant)

    async def create_tenant_token(
        self, call: Call, request: pb.CreateTenantTokenRequest
    ) -> CreateTokenResponse:
        tenant, principal = await self._find(request.name), request.principal or "user:admin"
        if not checks.principal(principal, "principal").startswith("user:"):
            raise checks.invalid("principal", "must read user:NAME")
        ttl = checks.within(request.ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
        token = keys.new_token()
        row = keys.token_row(token, tenant.name, "admin_token", principal, clock.after(ttl) if ttl else 0)
        response = CreateTokenResponse(credential=credentials.view(row))
        await call.commit(keys.recorded(row, "added", _actor(call, tenant.name)), response)
        response.token = token
        return response

    async def _find(self, name: str) -> TenantRow:
        return present(await self._store.get(TenantRow, checks.text(name, "name", 255)), name)


def quotas_of(tenant: TenantRow) -> pb.Quotas:
    return pb.Quotas(**{name: getattr(tenant, name) or None for name in pb.Quotas.DESCRIPTOR.fields_by_name})


def _with_quotas(tenant: TenantRow, quotas: pb.Quotas) -> TenantRow:
    if 0 < quotas.calls_per_second < _MIN_CALLS_PER_SECOND:
        raise checks.invalid("quotas.calls_per_second", f"must be 0, or at least {_MIN_CALLS_PER_SECOND}")
    given = {
        field.name: checks.within(value, f"quotas.{field.name}", _MAX_QUOTA)
        for field, value in quotas.ListFields()
    }
    return replace(tenant, **given)


def _description(call: Call, text: str) -> str:
    payloads.scan_text(call, checks.text(text, "description", 1000), "description")
    return text


def _actor(call: Call, seen_by: str) -> str:
    """A tenant may have a user of the same name as the operator."""
    return call.caller.name if seen_by == call.caller.tenant else f"{call.caller.tenant}/{call.caller.name}"


def _recorded(tenant: TenantRow, kind: str, call: Call) -> Change:
    """Both the tenant's log and the operator's get it."""
    subject, record = f"tenant/{tenant.name}", payloads.encode(asdict(tenant))
    events = (
        Event(owner, subject, tenant.revision, kind, _actor(call, owner), clock.now(), record)
        for owner in dict.fromkeys((tenant.name, DEFAULT_TENANT))
    )
    return Change([tenant], events)


def _view(tenant: TenantRow) -> pb.Tenant:
    return pb.Tenant(
        name=tenant.name,
        description=tenant.description,
        suspended=bool(tenant.suspended),
        quotas=quotas_of(tenant),
        private_network=bool(tenant.private_network),
        created_at=clock.timestamp(tenant.created_at),
    )
