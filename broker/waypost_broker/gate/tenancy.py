"""What follows from the tenant that a call or a record belongs to."""

from msgspec.structs import replace

from waypost.errors import NotFound, TenantSuspended
from waypost_broker import checks
from waypost_broker.config import Config, Webhooks
from waypost_broker.gate.call import DEFAULT_TENANT, Call
from waypost_broker.store.rows import TenantRow
from waypost_broker.store.store import Store

OTHERS = "*"
"""Stands in a metric's labels for all tenants but the default one, and for their agents."""


def present(tenant: TenantRow | None, name: str) -> TenantRow:
    if not tenant:
        raise NotFound(f"There is no tenant {checks.quoted(name)}.")
    return tenant


async def find_tenant(store: Store, name: str) -> TenantRow:
    return present(await store.cached(TenantRow, name), name)


def suspended(name: str) -> TenantSuspended:
    return TenantSuspended(f"The tenant {name} is suspended. Ask the broker's operator.", tenant=name)


async def may_name_private_address(call: Call, config: Config) -> bool:
    """The broker's own network is the operator's, so being a tenant's administrator is not enough."""
    if not (await find_tenant(call.store, call.caller.tenant)).private_network:
        return False
    return call.caller.is_admin or config.http_agents.allow_private_endpoints


def public_only(settings: Webhooks) -> Webhooks:
    return replace(settings, allowed_private_hosts=())


async def webhook_settings(store: Store, tenant: str, settings: Webhooks) -> Webhooks:
    return settings if (await find_tenant(store, tenant)).private_network else public_only(settings)


def on_behalf_of(tenant: str) -> dict[str, str]:
    """The broker signs for every tenant with one key, so a receiver must be able to tell them apart."""
    return {} if tenant == DEFAULT_TENANT else {"X-Tenant": tenant}
