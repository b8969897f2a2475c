"""The client's methods that govern tools: servers, policies, grants and freezes."""

from collections.abc import AsyncGenerator, Sequence

from waypost._approval_calls import write_policy
from waypost._calls import Calls, Rpc, emptied, names
from waypost._reading import read
from waypost._records.approvals import ApprovalPolicy
from waypost._records.tools import CredentialRule, FreezeState, Tool, ToolServer
from waypost.v1 import access_pb2
from waypost.v1 import tools_pb2 as pb

_REGISTER = Rpc(pb.DESCRIPTOR, "RegisterToolServer", pb.ToolServer)
_GET = Rpc(pb.DESCRIPTOR, "GetToolServer", pb.ToolServer)
_LIST = Rpc(pb.DESCRIPTOR, "ListToolServers", pb.ListToolServersResponse)
_DELETE = Rpc(pb.DESCRIPTOR, "DeleteToolServer", pb.DeleteToolServerResponse)
_SET_POLICY = Rpc(pb.DESCRIPTOR, "SetToolPolicy", pb.Tool)
_UPDATE_GRANTS = Rpc(access_pb2.DESCRIPTOR, "UpdateGrants", access_pb2.UpdateGrantsResponse)
_FREEZE = Rpc(access_pb2.DESCRIPTOR, "Freeze", access_pb2.FreezeState)
_THAW = Rpc(access_pb2.DESCRIPTOR, "Thaw", access_pb2.FreezeState)
_LIST_FREEZES = Rpc(access_pb2.DESCRIPTOR, "ListFreezes", access_pb2.ListFreezesResponse)

_SURVEY_SECONDS = 120


class ToolServerCalls(Calls):
    async def register_tool_server(
        self,
        name: str,
        url: str = "",
        *,
        timeout_seconds: float | None = None,
        secret: str | None = None,
        secret_header: str | None = None,
        credentials: Sequence[CredentialRule] | None = None,
        idempotency_key: str = "",
    ) -> ToolServer:
        """Register an MCP server or change what is given, and read what it offers. Mind its `warnings`."""
        request = pb.RegisterToolServerRequest(
            name=name,
            url=url,
            timeout_seconds=timeout_seconds or 0,
            secret=secret or "",
            secret_header=secret_header or "",
            credentials=map(_write_rule, credentials or ()),
            clear=emptied(
                timeout_seconds=timeout_seconds,
                secret=secret,
                secret_header=secret_header,
                credentials=credentials,
            ),
            idempotency_key=idempotency_key,
        )
        return read(ToolServer, await self._call(_REGISTER, request, _SURVEY_SECONDS))

    async def get_tool_server(self, name: str) -> ToolServer:
        """Read one server's registration."""
        return read(ToolServer, await self._call(_GET, pb.GetToolServerRequest(name=name)))

    def list_tool_servers(self) -> AsyncGenerator[ToolServer, None]:
        """Every server, by name."""
        return self._list(_LIST, pb.ListToolServersRequest(), "tool_servers", ToolServer)

    async def delete_tool_server(self, name: str, *, idempotency_key: str = "") -> None:
        """Remove a server. Its calls, business keys and policies are kept."""
        await self._call(_DELETE, pb.DeleteToolServerRequest(name=name, idempotency_key=idempotency_key))

    async def set_tool_policy(
        self,
        name: str,
        *,
        approval: ApprovalPolicy | None = None,
        business_key: str = "",
        require_business_key: bool = False,
        scopes: Sequence[str] = (),
        timeout_seconds: float = 0,
        allow_secrets: bool = False,
        idempotency_key: str = "",
    ) -> Tool:
        """Replace a tool's whole policy. `business_key` is an expression, such as "$.arguments.order_id"."""
        policy = pb.ToolPolicy(
            approval=write_policy(approval),
            business_key=business_key,
            require_business_key=require_business_key,
            scopes=names(scopes),
            timeout_seconds=timeout_seconds,
            allow_secrets=allow_secrets,
        )
        request = pb.SetToolPolicyRequest(name=name, policy=policy, idempotency_key=idempotency_key)
        return read(Tool, await self._call(_SET_POLICY, request))

    async def update_grants(
        self,
        agent_type: str,
        *,
        add: Sequence[str] = (),
        remove: Sequence[str] = (),
        idempotency_key: str = "",
    ) -> tuple[str, ...]:
        """Change what an agent or a flow is granted, and return all its grants."""
        request = access_pb2.UpdateGrantsRequest(
            agent_type=agent_type, add=names(add), remove=names(remove), idempotency_key=idempotency_key
        )
        return tuple((await self._call(_UPDATE_GRANTS, request)).grants)

    async def freeze(self, target: str, reason: str = "", *, idempotency_key: str = "") -> FreezeState:
        """Stop an agent, a flow or "tool:NAME" at once."""
        request = access_pb2.FreezeRequest(target=target, reason=reason, idempotency_key=idempotency_key)
        return read(FreezeState, await self._call(_FREEZE, request))

    async def thaw(self, target: str, reason: str = "", *, idempotency_key: str = "") -> FreezeState:
        """End a freeze."""
        request = access_pb2.ThawRequest(target=target, reason=reason, idempotency_key=idempotency_key)
        return read(FreezeState, await self._call(_THAW, request))

    def list_freezes(self) -> AsyncGenerator[FreezeState, None]:
        """What is frozen, by target."""
        return self._list(_LIST_FREEZES, access_pb2.ListFreezesRequest(), "freezes", FreezeState)


def _write_rule(rule: CredentialRule) -> pb.CredentialRule:
    return pb.CredentialRule(
        secret=rule.secret,
        targets=names(rule.targets),
        scopes=names(rule.scopes),
        callers=names(rule.callers),
    )
