"""The agents and flows that are offered as MCP tools."""

from typing import Any

from waypost.v1 import agents_pb2 as pb
from waypost_broker import checks, payloads
from waypost_broker.agents import skills
from waypost_broker.agents.callers import is_allowed
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TOOL

PREFIX = "agent__"

_MESSAGE = {"type": "string", "description": "What to ask of the agent."}


class AgentTools:
    def __init__(self, store: Store, schemas: SchemaRegistry) -> None:
        self._store = store
        self._schemas = schemas

    async def list_agent_tools(
        self, call: Call, request: pb.ListAgentToolsRequest
    ) -> pb.ListAgentToolsResponse:
        caller, size = call.caller, checks.page_size(request)
        if name := checks.text(request.agent_type, "agent_type", 1000):
            agent = await self._store.cached(AgentRow, caller.tenant, name)
            rows = [agent] if agent and agent.offer_as_tool else []
        else:
            after = checks.text(request.page_token, "page_token", 1000)
            rows = await self._store.rows(
                AgentRow, "list_agent_tools", tenant=caller.tenant, after=after, limit=size + 1
            )
        rows, token = checks.page(rows, size, lambda row: row.agent_type, AgentRow.weight)
        held = await grants.held_by(self._store, caller)
        tools = [
            await self._tool(agent)
            for agent in rows
            if grants.allows(held, f"{TOOL}{PREFIX}{agent.agent_type}") and is_allowed(caller, agent)
        ]
        return pb.ListAgentToolsResponse(agent_tools=tools, next_page_token=token)

    async def _tool(self, agent: AgentRow) -> pb.AgentTool:
        argument, schema = await self._input(agent)
        if argument:
            schema = {"type": "object", "properties": {argument: schema}, "required": [argument]}
        description = agent.description or " ".join(skill.description for skill in skills.declared(agent))
        definition = {
            "name": PREFIX + agent.agent_type,
            "description": description.strip() or f"Gives a task to {agent.agent_type}.",
            "inputSchema": schema,
        }
        if agent.output_schema and _is_object(output := await self._schema(agent, agent.output_schema)):
            definition["outputSchema"] = output
        return pb.AgentTool(
            agent_type=agent.agent_type, definition=payloads.encode(definition), argument=argument
        )

    async def _input(self, agent: AgentRow) -> tuple[str, dict[str, Any]]:
        """MCP's arguments are always an object, so any other input is one named argument."""
        taken = {name: await self._schema(agent, name) for name in agent.supported_schemas}
        if not taken:
            only_text = agent.input_modes and all(mode.startswith("text/") for mode in agent.input_modes)
            return ("message", _MESSAGE) if only_text else ("", {"type": "object"})
        # With an id of its own, a schema's references keep their meaning inside another schema.
        nested = [{"$id": f"urn:waypost:schema:{name}", **schema} for name, schema in taken.items()]
        if not all(map(_is_object, nested)):
            return "input", nested[0] if len(nested) == 1 else {"anyOf": nested}
        return "", taken.popitem()[1] if len(taken) == 1 else {"type": "object", "anyOf": nested}

    async def _schema(self, agent: AgentRow, name: str) -> dict[str, Any]:
        return (await self._schemas.get(agent.tenant, name)).json_schema


def _is_object(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "object"
