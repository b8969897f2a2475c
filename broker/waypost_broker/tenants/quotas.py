"""Holds each tenant's new tasks to its quotas, and says how much of them it has used."""

from waypost.errors import PermissionDenied
from waypost.v1 import tenants_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.gate.admission import exceeded
from waypost_broker.gate.call import DEFAULT_TENANT, Call
from waypost_broker.gate.tenancy import find_tenant, present
from waypost_broker.store.rows import TenantRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tenants.holdings import Holding, count_held
from waypost_broker.tenants.service import quotas_of
from waypost_broker.tenants.spending import Spending, period_at


class Quotas:
    def __init__(self, store: Store, ledger: Ledger, spending: Spending) -> None:
        self._store = store
        self._spending = spending
        self._open: dict[str, Holding] = {}
        ledger.admissions.append(self._admit)
        ledger.on_step.append(spending.notice)

    async def get_usage(self, call: Call, request: pb.GetUsageRequest) -> pb.Usage:
        caller = call.caller
        name = checks.text(request.tenant, "tenant", 255) or caller.tenant
        if name != caller.tenant and not (caller.is_admin and caller.tenant == DEFAULT_TENANT):
            raise PermissionDenied("Only an administrator of the default tenant may read another's usage.")
        tenant = present(await self._store.get(TenantRow, name), name)
        spent = await self._spending.spent(name, period_at(clock.now()))
        return pb.Usage(
            tenant=name,
            quotas=quotas_of(tenant),
            open_tasks=await count_held(self._store, "open_tasks", name),
            reported_tokens_today=spent.today,
            reported_tokens_this_month=spent.this_month,
            artifact_bytes=await count_held(self._store, "artifact_bytes", name),
        )

    async def _admit(self, joint: Joint, task_tenant: str) -> None:
        tenant = self._store.peek(TenantRow, task_tenant) or await find_tenant(self._store, task_tenant)
        if tenant.tokens_per_day or tenant.tokens_per_month:
            period = period_at(clock.now())
            spent = await self._spending.spent(tenant.name, period)
            if 0 < tenant.tokens_per_month <= spent.this_month:
                raise exceeded(tenant, "tokens_per_month", period.seconds_left_this_month)
            if 0 < tenant.tokens_per_day <= spent.today:
                raise exceeded(tenant, "tokens_per_day", period.seconds_left_today)
        if tenant.open_tasks:
            if tenant.name not in self._open:
                self._open[tenant.name] = Holding(self._store, "open_tasks", tenant.name)
            if not await self._open[tenant.name].take(tenant.open_tasks):
                raise exceeded(tenant, "open_tasks", 1)
            joint.on_outcome.append(self._open[tenant.name].settle)
