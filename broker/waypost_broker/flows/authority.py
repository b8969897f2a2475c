"""A flow calls agents in its own name, so whoever may change it can use what that name is trusted with."""

from waypost.errors import PermissionDenied
from waypost_broker import clock
from waypost_broker.agents import skills
from waypost_broker.flows.plan import Plan
from waypost_broker.gate import grants
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store

_AGENTS_AT_ONCE = 200
_SIGNS = "counts as signing its calls"


async def is_entrusted(store: Store, caller: Caller, flow_id: str) -> bool:
    return grants.allows(await grants.held_by(store, caller), f"flow:{flow_id}")


async def check_may_change(store: Store, caller: Caller, plan: Plan) -> None:
    """`plan` is the version that new runs would get."""
    flow_id = plan.definition.flow_id
    if await is_entrusted(store, caller, flow_id):
        return
    if (
        why := _SIGNS
        if plan.definition.require_signatures
        else await _trust_in(store, caller.tenant, flow_id)
    ):
        raise PermissionDenied(
            f"The name {flow_id} {why}, so changing its flow takes the grant flow:{flow_id}.",
            grant=f"flow:{flow_id}",
        )


async def _trust_in(store: Store, tenant: str, name: str) -> str:
    if await store.fetch("live_enrolments", tenant=tenant, principal=name, now=clock.now()):
        return "is kept for an agent that has yet to enrol"
    after = ""
    while agents := await store.rows(
        AgentRow, "list_agents", tenant=tenant, agent_type=None, after=after, limit=_AGENTS_AT_ONCE
    ):
        for agent in agents:
            if agent.agent_type == name:
                if agent.grants or agent.require_signatures:
                    return "has grants" if agent.grants else _SIGNS
            elif name in agent.allowed_callers:
                return f"is among the allowed callers of {agent.agent_type}"
            elif any(skill.skill_id == name for skill in skills.declared(agent)):
                return f"is a skill of {agent.agent_type}, whose tasks the flow would share"
        after = agents[-1].agent_type
    return ""
