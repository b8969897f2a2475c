"""All the checks of a definition, from its text to the agents and schemas that it names."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from waypost._secrets import find_secrets
from waypost.errors import WaypostError
from waypost.v1.discovery_pb2 import SearchSkillsRequest
from waypost_broker import payloads
from waypost_broker.agents import skills
from waypost_broker.agents.callers import is_allowed
from waypost_broker.config import Config
from waypost_broker.discovery.search import SkillSearch
from waypost_broker.documents import parse_document
from waypost_broker.flows.compiler import compile_plan
from waypost_broker.flows.fit import FitCheck, Shapes
from waypost_broker.flows.plan import Node, Plan
from waypost_broker.flows.problems import Place, Problems
from waypost_broker.flows.reach import check_reads
from waypost_broker.flows.reading import read_definition
from waypost_broker.gate.call import AGENT, Caller
from waypost_broker.gate.tenancy import webhook_settings
from waypost_broker.schemas.registry import Schema, SchemaRegistry
from waypost_broker.schemas.service import compare
from waypost_broker.schemas.wording import shown, suggestion
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store
from waypost_broker.tools.catalogue import Catalogue
from waypost_broker.webhooks.changes import notice_webhook

_AGENTS_TO_SUGGEST_FROM = 500


class Checked(NamedTuple):
    document: bytes
    """As JSON."""
    plan: Plan
    shapes: Shapes
    problems: Problems


class Checker:
    def __init__(
        self, store: Store, schemas: SchemaRegistry, search: SkillSearch, catalogue: Catalogue, config: Config
    ) -> None:
        self._store = store
        self._schemas = schemas
        self._search = search
        self._catalogue = catalogue
        self._config = config

    async def check(self, tenant: str, source: bytes, flow_id: str = "") -> Checked:
        """Raises only if the text cannot be read. `flow_id` names a draft that has no name of its own."""
        problems = Problems()
        document, plan = await asyncio.to_thread(self._compile, source, flow_id, problems)
        definition, stored = plan.definition, payloads.encode(document)
        for place, kind in find_secrets(document, stored):
            if not (kind == "field_name" and _is_expression(document, place)):
                problems.add("secret", tuple(place), f"this seems to be a credential ({kind})")
        if url := definition.stop.notify_url:
            try:
                notice_webhook(
                    url, "notify_url", await webhook_settings(self._store, tenant, self._config.webhooks)
                )
            except WaypostError as refusal:
                problems.add("bad-value", ("stop", "notify_url"), refusal.message)
        namesake = not problems.found and await self._store.get(AgentRow, tenant, definition.flow_id)
        if namesake and not namesake.is_flow:
            problems.add("name-taken", ("flow_id",), "an agent has this name, and a flow is an agent too")
        shapes = Shapes(
            await self._schema(tenant, definition.input_schema, ("input_schema",), problems),
            await self._schema(tenant, definition.output_schema, ("output_schema",), problems),
        )
        caller = Caller(tenant, definition.flow_id, AGENT, signs=definition.require_signatures)
        for node in plan.nodes.values():
            if node.tool:
                await self._learn_tool(tenant, node, shapes, problems)
            elif node.has_agent:
                await self._learn_shapes(node, await self._agents(caller, node, problems), shapes, problems)
        await asyncio.to_thread(lambda: FitCheck(plan, shapes, problems).run())
        return Checked(stored, plan, shapes, problems)

    def _compile(self, source: bytes, flow_id: str, problems: Problems) -> tuple[Any, Plan]:
        document = parse_document(source, what="flow", max_bytes=self._config.limits.flow_bytes)
        if flow_id and isinstance(document, dict) and document.setdefault("flow_id", flow_id) != flow_id:
            problems.add("bad-value", ("flow_id",), f"the call is about the flow {shown(flow_id)}")
        plan = compile_plan(read_definition(document, problems), problems)
        check_reads(plan, problems)
        return document, plan

    async def _agents(self, flow: Caller, node: Node, problems: Problems) -> list[AgentRow]:
        """Those that could be given the node's task."""
        place = (*node.place, "agent_type" if node.agent_type else "skill")
        if not node.agent_type:
            offers = await self._search.find(flow, SearchSkillsRequest(skill=node.skill[:255]))
            if not offers:
                problems.add(
                    "unknown-agent", place, f"no agent that the flow may call offers {shown(node.skill)}"
                )
            return [offer.agent for offer in offers]
        if node.agent_type == flow.name:
            problems.add("unbounded-cycle", place, "a flow cannot call itself; loop with max_rounds")
            return []
        if not (agent := await self._store.get(AgentRow, flow.tenant, node.agent_type[:255])):
            known = await self._store.fetch(
                "agent_revisions", tenant=flow.tenant, after="", limit=_AGENTS_TO_SUGGEST_FROM
            )
            advice = suggestion(node.agent_type, (name for name, _ in known))
            problems.add("unknown-agent", place, f"there is no agent {shown(node.agent_type)}{advice}")
            return []
        if node.skill and all(skill.skill_id != node.skill for skill in skills.offered(agent)):
            problems.add("unknown-agent", (*node.place, "skill"), f"{agent.agent_type} has no such skill")
        if not is_allowed(flow, agent):
            problems.add(
                "not-allowed", place, f"{flow.name} is not among the allowed_callers of {agent.agent_type}"
            )
        if agent.require_signatures and not flow.signs:
            problems.add(
                "not-allowed",
                place,
                "the agent takes only signed calls, so the flow needs require_signatures",
            )
        if agent.is_flow and node.max_attempts > 1:
            problems.add("bad-retry", place, "a flow is not retried as a whole; give its own nodes a retry")
        return [agent]

    async def _learn_tool(self, tenant: str, node: Node, shapes: Shapes, problems: Problems) -> None:
        place = (*node.place, "tool")
        if not (tool := await self._catalogue.find(tenant, node.tool, fresh=True)):
            known = (
                tool.name
                for server in await self._catalogue.servers(tenant)
                for tool in server.tools.values()
            )
            problems.add(
                "unknown-tool", place, f"there is no tool {shown(node.tool)}{suggestion(node.tool, known)}"
            )
            return
        if tool.policy.written.require_business_key and not tool.policy.written.business_key:
            problems.add(
                "not-allowed", place, "a node gives no business key, so the tool's policy must make one"
            )
        shapes.inputs[node.node_id] = [tool.takes]
        if tool.gives:
            shapes.outputs[node.node_id] = tool.gives

    async def _learn_shapes(
        self, node: Node, agents: list[AgentRow], shapes: Shapes, problems: Problems
    ) -> None:
        if not agents:
            return
        tenant, place = agents[0].tenant, (*node.place, "fallback_schema")
        if len(outputs := {agent.output_schema for agent in agents}) == 1 and (name := outputs.pop()):
            shapes.outputs[node.node_id] = await self._schemas.get(tenant, name)
        names = [
            name for agent in agents for name in (*agent.supported_schemas, agent.fallback_schema) if name
        ]
        accepted = [await self._schemas.get(tenant, name) for name in dict.fromkeys(names)]
        if older := await self._schema(tenant, node.fallback_schema, place, problems):
            newer = [schema for schema in accepted if schema.row.schema_id != older.row.schema_id]
            if not any([(await compare(older, schema)).compatible_with_defaults for schema in newer]):
                problems.add(
                    "bad-value", place, "defaults cannot upgrade it to another schema that the agent takes"
                )
            accepted.append(older)
        if all(agent.supported_schemas for agent in agents):
            shapes.inputs[node.node_id] = accepted

    async def _schema(self, tenant: str, name: str, place: Place, problems: Problems) -> Schema | None:
        schema = await self._schemas.find(tenant, name[:255]) if name else None
        if name and not schema:
            problems.add("unknown-schema", place, f"there is no schema {shown(name)}")
        return schema


def _is_expression(document: Any, place: Sequence[str | int]) -> bool:
    for step in place:
        document = document[step]
    return "expr" in document if isinstance(document, dict) else str(document).startswith("$")
