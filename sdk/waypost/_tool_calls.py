"""The client's methods that use tools, resources and prompts."""

from collections.abc import AsyncGenerator
from typing import Any, Literal

from waypost import _json
from waypost._calls import LONGEST_WAIT_SECONDS, Calls, Rpc, is_under_way
from waypost._reading import enum_number, read
from waypost._records.tools import Effect, EffectState, Prompt, Resource, Tool, ToolCall
from waypost.v1 import tool_calls_pb2 as pb
from waypost.v1 import tools_pb2

_CALL = Rpc(pb.DESCRIPTOR, "CallTool", pb.ToolCall)
_GET = Rpc(pb.DESCRIPTOR, "GetToolCall", pb.ToolCall)
_LIST_EFFECTS = Rpc(pb.DESCRIPTOR, "ListEffects", pb.ListEffectsResponse)
_RESOLVE = Rpc(pb.DESCRIPTOR, "ResolveToolCall", pb.Effect)
_LIST_TOOLS = Rpc(tools_pb2.DESCRIPTOR, "ListTools", tools_pb2.ListToolsResponse)
_LIST_RESOURCES = Rpc(tools_pb2.DESCRIPTOR, "ListResources", tools_pb2.ListResourcesResponse)
_READ_RESOURCE = Rpc(tools_pb2.DESCRIPTOR, "ReadResource", tools_pb2.McpResult)
_LIST_PROMPTS = Rpc(tools_pb2.DESCRIPTOR, "ListPrompts", tools_pb2.ListPromptsResponse)
_GET_PROMPT = Rpc(tools_pb2.DESCRIPTOR, "GetPrompt", tools_pb2.McpResult)

_BRIEF_POLL_SECONDS = 5


class ToolCalls(Calls):
    def list_tools(
        self, *, server: str = "", parent_task_id: str | None = None
    ) -> AsyncGenerator[Tool, None]:
        """The tools that the caller may call, by name."""
        request = tools_pb2.ListToolsRequest(server=server, parent_task_id=self._parent(parent_task_id))
        return self._list(_LIST_TOOLS, request, "tools", Tool)

    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        business_key: str = "",
        parent_task_id: str | None = None,
        idempotency_key: str = "",
    ) -> ToolCall:
        """Call a tool, and return once the call has completed, or is input-required. Else raise its error.

        In a handler, the call is on behalf of the handler's task. `task.call_tool` also waits for people.
        """
        request = pb.CallToolRequest(
            name=name,
            arguments=_json.encode_optional(arguments),
            business_key=business_key,
            parent_task_id=self._parent(parent_task_id),
            idempotency_key=idempotency_key,
        )
        call = read(ToolCall, await self._call(_CALL, request, LONGEST_WAIT_SECONDS))
        while is_under_way(call):
            call = await self._poll_call(call.call_id, _BRIEF_POLL_SECONDS)
        if call.error and call.state != "input-required":
            call.error.details.setdefault("call_id", call.call_id)
            raise call.error
        return call

    async def get_tool_call(self, call_id: str) -> ToolCall:
        """Read a call as it stands."""
        return await self._poll_call(call_id, 0)

    async def wait_tool_call(self, call_id: str, *, timeout: float | None = None) -> ToolCall:
        """Wait, for people too, until the call has ended or its tool asks a question. Else TimeoutError."""
        return await self._wait(
            lambda seconds: self._poll_call(call_id, seconds),
            timeout,
            lambda call: f"call {call.call_id}",
            lambda call: call.question is None and (is_under_way(call) or call.state == "input-required"),
        )

    def list_effects(
        self, *, name: str = "", business_key: str = "", state: EffectState | None = None
    ) -> AsyncGenerator[Effect, None]:
        """The ledger of side effects, by tool and business key."""
        number = enum_number(pb.EffectState.DESCRIPTOR, state)
        request = pb.ListEffectsRequest(name=name, business_key=business_key, state=number)
        return self._list(_LIST_EFFECTS, request, "effects", Effect)

    async def resolve_tool_call(
        self,
        call_id: str,
        resolution: Literal["done", "not-done", "retry"],
        *,
        output: dict[str, Any] | None = None,
        comment: str = "",
        idempotency_key: str = "",
    ) -> Effect:
        """Say what became of a call whose outcome is unknown, having looked in the tool's own system."""
        request = pb.ResolveToolCallRequest(
            call_id=call_id,
            resolution=enum_number(pb.Resolution.DESCRIPTOR, resolution),
            output=_json.encode_optional(output),
            comment=comment,
            idempotency_key=idempotency_key,
        )
        return read(Effect, await self._call(_RESOLVE, request))

    def list_resources(self, *, server: str = "") -> AsyncGenerator[Resource, None]:
        """The resources and templates that the caller may read."""
        return self._list(
            _LIST_RESOURCES, tools_pb2.ListResourcesRequest(server=server), "resources", Resource
        )

    async def read_resource(self, uri: str, *, server: str = "", parent_task_id: str | None = None) -> Any:
        """The MCP result, whose `contents` hold the text or the bytes."""
        request = tools_pb2.ReadResourceRequest(
            uri=uri, server=server, parent_task_id=self._parent(parent_task_id)
        )
        return _json.decode((await self._call(_READ_RESOURCE, request, LONGEST_WAIT_SECONDS)).result)

    def list_prompts(self, *, server: str = "") -> AsyncGenerator[Prompt, None]:
        """The prompts that the caller may get, by name."""
        return self._list(_LIST_PROMPTS, tools_pb2.ListPromptsRequest(server=server), "prompts", Prompt)

    async def get_prompt(
        self, name: str, arguments: dict[str, str] | None = None, *, parent_task_id: str | None = None
    ) -> Any:
        """The MCP result, with its `messages`."""
        request = tools_pb2.GetPromptRequest(
            name=name, arguments=_json.encode_optional(arguments), parent_task_id=self._parent(parent_task_id)
        )
        return _json.decode((await self._call(_GET_PROMPT, request, LONGEST_WAIT_SECONDS)).result)

    async def _poll_call(self, call_id: str, seconds: float) -> ToolCall:
        request = pb.GetToolCallRequest(call_id=call_id, wait_seconds=seconds)
        return read(ToolCall, await self._call(_GET, request, seconds))
