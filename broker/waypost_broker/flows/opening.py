"""Makes a new task a run: gives it a version, the flow's limits and a context."""

from waypost_broker import clock
from waypost_broker.contexts import rules
from waypost_broker.contexts.ids import ContextIds
from waypost_broker.flows.versions import Versions
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import ContextRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Input
from waypost_broker.tasks.machine import Step

_DOMAIN = "run"


class Opening:
    def __init__(self, store: Store, versions: Versions) -> None:
        self._versions = versions
        self._context_ids = ContextIds(store)

    async def open(self, step: Step, caller: Caller, given: Input) -> None:
        run = step.task
        run.flow_version = await self._versions.for_new_run(run.tenant, run.agent_type)
        plan = await self._versions.plan(run.tenant, run.agent_type, run.flow_version)
        run.deadline = min(run.deadline, step.now + int(plan.timeout_seconds * clock.SECOND))
        run.token_budget = min(run.token_budget or plan.token_budget, plan.token_budget)
        run.max_attempts, run.retries = 1, ""
        if context := given.context:
            if plan.writes_context:
                rules.writable(caller, context, context.context_id)
        else:
            # It has no schema, because the flow's nodes add to it.
            context_id = await self._context_ids.next(run.tenant, _DOMAIN)
            blank = ContextRow(run.tenant, context_id, 0, _DOMAIN, run.owner, step.now, step.now)
            context, change = rules.next_version(blank, given.data, run.owner)
            step.change.extend(change)
        run.context_id, run.context_version = context.context_id, context.version
