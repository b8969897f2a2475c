"""The commands for tenants."""

from typing import Annotated

from typer import Argument, Option

from waypost.v1 import tenants_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Lifetime, Limit, group, remote

commands = group("Keep the organisations that share the broker. All but `usage` are for the default tenant.")

_Description = Annotated[str | None, Option(help="Who it is.")]
_Calls = Annotated[float | None, Option(help="A quota, for each node. 0 is no limit.")]
_Count = Annotated[int | None, Option(help="A quota. 0 is no limit.")]
_PRIVATE_NETWORK = "Whether the broker may call private and loopback addresses for it."


@remote(commands)
async def create(
    link: Link,
    out: Printer,
    name: str,
    description: _Description = None,
    calls_per_second: _Calls = None,
    open_tasks: _Count = None,
    tokens_per_day: _Count = None,
    tokens_per_month: _Count = None,
    artifact_bytes: _Count = None,
    private_network: Annotated[bool, Option("--private-network", help=_PRIVATE_NETWORK)] = False,
) -> None:
    """Add a tenant. `tenants create-token` then lets its administrator in."""
    quotas = _quotas(calls_per_second, open_tasks, tokens_per_day, tokens_per_month, artifact_bytes)
    request = pb.CreateTenantRequest(
        name=name, description=description or "", quotas=quotas, private_network=private_network
    )
    out.record(await link.call(request))


@remote(commands)
async def update(
    link: Link,
    out: Printer,
    name: str,
    description: _Description = None,
    calls_per_second: _Calls = None,
    open_tasks: _Count = None,
    tokens_per_day: _Count = None,
    tokens_per_month: _Count = None,
    artifact_bytes: _Count = None,
    private_network: Annotated[bool | None, Option(help=_PRIVATE_NETWORK)] = None,
) -> None:
    """Change the settings and quotas that are given."""
    quotas = _quotas(calls_per_second, open_tasks, tokens_per_day, tokens_per_month, artifact_bytes)
    request = pb.UpdateTenantRequest(
        name=name, description=description, quotas=quotas, private_network=private_network
    )
    out.record(await link.call(request))


@remote(commands)
async def get(link: Link, out: Printer, name: str) -> None:
    """Show a tenant."""
    out.record(await link.call(pb.GetTenantRequest(name=name)))


@remote(commands, "list")
async def list_tenants(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the tenants."""
    page = await link.collect(pb.ListTenantsRequest(), "tenants", limit)
    out.listing(page, "tenants", ("name", "suspended", "private_network", "quotas", "description"))


@remote(commands)
async def suspend(link: Link, out: Printer, name: str) -> None:
    """Refuse a tenant's calls, cut its streams, and give its agents no tasks."""
    out.record(await link.call(pb.UpdateTenantRequest(name=name, suspended=True)))


@remote(commands)
async def resume(link: Link, out: Printer, name: str) -> None:
    """Let a suspended tenant back in."""
    out.record(await link.call(pb.UpdateTenantRequest(name=name, suspended=False)))


@remote(commands, "create-token")
async def create_token(
    link: Link,
    out: Printer,
    name: str,
    principal: Annotated[str, Argument(help="Who it speaks for.")] = "user:admin",
    ttl_seconds: Lifetime = 0,
) -> None:
    """Make a token for a tenant's administrator and print it. The broker cannot show it again."""
    made = await link.call(
        pb.CreateTenantTokenRequest(name=name, principal=principal, ttl_seconds=ttl_seconds)
    )
    out.line(made, made.token)


@remote(commands)
async def usage(
    link: Link, out: Printer, name: Annotated[str, Argument(help="The caller's own tenant if left out.")] = ""
) -> None:
    """Show how much of its quotas a tenant has used."""
    out.record(await link.call(pb.GetUsageRequest(tenant=name)))


def _quotas(
    calls: float | None, tasks: int | None, daily: int | None, monthly: int | None, stored: int | None
) -> pb.Quotas:
    return pb.Quotas(
        calls_per_second=calls,
        open_tasks=tasks,
        tokens_per_day=daily,
        tokens_per_month=monthly,
        artifact_bytes=stored,
    )
