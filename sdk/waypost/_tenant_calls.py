"""The client's methods for tenants."""

from collections.abc import AsyncGenerator
from dataclasses import asdict

from waypost._calls import Calls, Rpc
from waypost._reading import read
from waypost._records.credentials import NewToken
from waypost._records.tenants import Activity, Quotas, Tenant, Usage
from waypost.v1 import activity_pb2
from waypost.v1 import tenants_pb2 as pb
from waypost.v1.credentials_pb2 import CreateTokenResponse

_CREATE = Rpc(pb.DESCRIPTOR, "CreateTenant", pb.Tenant)
_GET = Rpc(pb.DESCRIPTOR, "GetTenant", pb.Tenant)
_LIST = Rpc(pb.DESCRIPTOR, "ListTenants", pb.ListTenantsResponse)
_UPDATE = Rpc(pb.DESCRIPTOR, "UpdateTenant", pb.Tenant)
_CREATE_TOKEN = Rpc(pb.DESCRIPTOR, "CreateTenantToken", CreateTokenResponse)
_GET_USAGE = Rpc(pb.DESCRIPTOR, "GetUsage", pb.Usage)
_GET_ACTIVITY = Rpc(activity_pb2.DESCRIPTOR, "GetActivity", activity_pb2.Activity)


class TenantCalls(Calls):
    async def create_tenant(
        self,
        name: str,
        *,
        description: str = "",
        quotas: Quotas | None = None,
        private_network: bool = False,
        idempotency_key: str = "",
    ) -> Tenant:
        """Add a tenant. `create_tenant_token` then lets its administrator in."""
        request = pb.CreateTenantRequest(
            name=name,
            description=description,
            quotas=_write_quotas(quotas),
            private_network=private_network,
            idempotency_key=idempotency_key,
        )
        return read(Tenant, await self._call(_CREATE, request))

    async def get_tenant(self, name: str) -> Tenant:
        """Read a tenant."""
        return read(Tenant, await self._call(_GET, pb.GetTenantRequest(name=name)))

    def list_tenants(self) -> AsyncGenerator[Tenant, None]:
        """Every tenant, by name."""
        return self._list(_LIST, pb.ListTenantsRequest(), "tenants", Tenant)

    async def update_tenant(
        self,
        name: str,
        *,
        description: str | None = None,
        suspended: bool | None = None,
        quotas: Quotas | None = None,
        private_network: bool | None = None,
        idempotency_key: str = "",
    ) -> Tenant:
        """Change what is given. In `quotas`, None keeps a limit and 0 lifts it."""
        request = pb.UpdateTenantRequest(
            name=name,
            description=description,
            suspended=suspended,
            quotas=_write_quotas(quotas),
            private_network=private_network,
            idempotency_key=idempotency_key,
        )
        return read(Tenant, await self._call(_UPDATE, request))

    async def create_tenant_token(
        self, name: str, principal: str = "", *, ttl_seconds: float = 0
    ) -> NewToken:
        """Make an admin token of the tenant, for "user:NAME" or else "user:admin"."""
        while True:
            request = pb.CreateTenantTokenRequest(name=name, principal=principal, ttl_seconds=ttl_seconds)
            # A repeat's reply has no token. Nobody ever saw the first one, so nobody can use it.
            if (created := read(NewToken, await self._call(_CREATE_TOKEN, request))).token:
                return created

    async def get_usage(self, tenant: str = "") -> Usage:
        """What this client's tenant, or the named one, has used of its quotas."""
        return read(Usage, await self._call(_GET_USAGE, pb.GetUsageRequest(tenant=tenant)))

    async def get_activity(self, hours: int = 24) -> Activity:
        """Count the tasks that this client's tenant has submitted lately, and its backlog."""
        return read(Activity, await self._call(_GET_ACTIVITY, activity_pb2.GetActivityRequest(hours=hours)))


def _write_quotas(quotas: Quotas | None) -> pb.Quotas | None:
    return pb.Quotas(**asdict(quotas)) if quotas else None
