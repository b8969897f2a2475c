"""Requests to a server on the current revision, each of which stands alone."""

import contextlib

from mcp.shared import inbound
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    HEADER_MISMATCH,
    PROTOCOL_VERSION_META_KEY,
)
from mcp_types.version import LATEST_MODERN_VERSION

from waypost_broker.background import Background
from waypost_broker.logs import log
from waypost_broker.outbound.mcp.channel import Channel
from waypost_broker.outbound.mcp.failures import Delivery, RpcError
from waypost_broker.outbound.mcp.sessions import CLIENT_INFO
from waypost_broker.outbound.mcp.wire import Wire
from waypost_broker.tools.upstream import Json, Link, Notify

_MAX_PAGES = 100
_MAX_TOOLS = 10_000


class CurrentServer:
    def __init__(self, wire: Wire, background: Background) -> None:
        self._wire = wire
        self._background = background
        self._listed = False
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}
        """By tool, the arguments that its schema wants repeated in headers."""

    async def is_spoken(self, link: Link) -> bool:
        versions = (await self._send(link, "server/discover", {})).get("supportedVersions")
        return isinstance(versions, list) and LATEST_MODERN_VERSION in versions

    async def request(
        self, link: Link, method: str, params: Json, delivery: Delivery, notify: Notify | None
    ) -> Json:
        if method == "tools/call" and not self._listed:
            await self._list_tools(link)
        try:
            return await self._send(link, method, params, delivery, notify)
        except RpcError as error:
            if error.code != HEADER_MISMATCH or delivery.possible:
                raise
        await self._list_tools(link)
        return await self._send(link, method, params, delivery, notify)

    async def _send(
        self,
        link: Link,
        method: str,
        params: Json,
        delivery: Delivery | None = None,
        notify: Notify | None = None,
    ) -> Json:
        meta = {
            CLIENT_CAPABILITIES_META_KEY: {},
            **params.get("_meta", {}),
            CLIENT_INFO_META_KEY: CLIENT_INFO,
            PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
        }
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: LATEST_MODERN_VERSION,
            inbound.MCP_METHOD_HEADER: method,
        }
        if field := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[field])
        if method == "tools/call" and (mirrored := self._mirrored.get(params["name"])):
            headers |= inbound.mcp_param_headers(mirrored, params.get("arguments", {}))
        channel = Channel(self._wire, self._background, link, headers)
        result = await channel.call(method, {**params, "_meta": meta}, delivery, notify)
        if method == "tools/list":
            self._learn(link, result)
        return {"resultType": "complete", **result}

    async def _list_tools(self, link: Link) -> None:
        params: Json = {}
        with contextlib.suppress(RpcError):
            for _ in range(_MAX_PAGES):
                if not (cursor := (await self._send(link, "tools/list", params)).get("nextCursor")):
                    break
                params = {"cursor": cursor}
        self._listed = True

    def _learn(self, link: Link, page: Json) -> None:
        """Takes out of the page each tool whose `x-mcp-header` is wrong, as MCP asks of a client."""
        self._listed |= not page.get("nextCursor")
        if isinstance(tools := page.get("tools"), list):
            page["tools"] = [tool for tool in tools if not isinstance(tool, dict) or self._admit(link, tool)]

    def _admit(self, link: Link, tool: Json) -> bool:
        name, schema = str(tool.get("name")), tool.get("inputSchema")
        self._mirrored.pop(name, None)
        if problem := inbound.find_invalid_x_mcp_header(schema):
            log.warning("tool_left_out", server=link.server, tool=name[:200], cause=problem[:200])
            return False
        if (mirrored := inbound.x_mcp_header_map(schema)) and len(self._mirrored) < _MAX_TOOLS:
            self._mirrored[name] = mirrored
        return True
