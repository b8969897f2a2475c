"""Finds the agent for a node that starts, and holds the node's input to that agent's terms."""

from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import payloads
from waypost_broker.agents import skills
from waypost_broker.agents.callers import admit_caller
from waypost_broker.agents.registry import find_agent
from waypost_broker.approvals.holds import GATE
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.dispatch.routing import Router
from waypost_broker.flows.engine import Start
from waypost_broker.flows.plan import Node, Plan
from waypost_broker.gate.call import AGENT, Arrival, Call, Caller
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Input
from waypost_broker.tools.catalogue import Catalogue, Tool
from waypost_broker.tools.intake import admit_arguments


def flow_call(store: Store, tenant: str, plan: Plan, trace_id: str) -> Call:
    """A flow gives work in its own name. It counts as signing if only signed calls can start it."""
    caller = Caller(tenant, plan.definition.flow_id, AGENT, signs=plan.definition.require_signatures)
    return Call(store, caller, Arrival("flow", trace_id, 0), queued=True)


class Casting:
    def __init__(self, store: Store, handoff: Handoff, router: Router, catalogue: Catalogue) -> None:
        self._store = store
        self._handoff = handoff
        self._router = router
        self._catalogue = catalogue

    async def tool(self, call: Call, node: Node) -> Tool:
        return await self._catalogue.tool(call.caller.tenant, node.tool)

    async def cast(self, call: Call, start: Start) -> tuple[AgentRow, Input]:
        node, tenant = start.node, call.caller.tenant
        if not node.has_agent:
            return AgentRow(tenant, GATE, 0, 0, 0), Input(start.data)
        if node.tool:
            tool = await self.tool(call, node)
            admit_arguments(call, tool, start.data, start.value)
            is_held = bool(tool.policy.approval(start.data))
            return AgentRow(tenant, tool.receiver, 0, 0, 0, require_approval=is_held), Input(start.data)
        if node.agent_type:
            agent = await find_agent(self._store, tenant, node.agent_type)
            admit_caller(call, agent)
            if node.skill:
                skills.find(agent, node.skill)
        else:
            agent = await self._router.route(call, SubmitTaskRequest(skill=node.skill, input=start.data))
        payloads.scan(call, start.data, start.value, await self._handoff.exemption(agent, ""))
        return agent, await self._handoff.with_fallback(agent, start.data, node.fallback_schema)
