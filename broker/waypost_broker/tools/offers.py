"""Reads what a server offers, and keeps what the gateway can govern."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from waypost.errors import InvalidSchema, TooLarge, ToolFailed
from waypost_broker import checks, payloads
from waypost_broker.schemas.safety import PatternChecker, check_json_schema
from waypost_broker.tools import advice
from waypost_broker.tools.upstream import Json, Link, Upstreams

_METHOD_NOT_FOUND = -32601
_MAX_ITEMS = 2000
_MAX_BYTES = 2**22
_MAX_WARNINGS = 100
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,94}")
"""With the server's name before it, it stays within MCP's 128 characters."""


class OfferedTool(msgspec.Struct):
    definition: Json
    input_schema: Json
    """As the gateway checks it."""
    output_schema: Json | None = None


class Offers(msgspec.Struct):
    tools: dict[str, OfferedTool] = {}
    resources: dict[str, Json] = {}
    templates: dict[str, Json] = {}
    prompts: dict[str, Json] = {}


read_offers = msgspec.json.Decoder(Offers).decode


async def survey(upstreams: Upstreams, link: Link) -> tuple[bytes, tuple[str, ...]]:
    """The server's Offers as JSON, and the warnings about them."""
    tools = await _listed(upstreams, link, "tools/list", "tools", "name")
    offers = Offers(
        resources=await _listed(upstreams, link, "resources/list", "resources", "uri"),
        templates=await _listed(
            upstreams, link, "resources/templates/list", "resourceTemplates", "uriTemplate"
        ),
        prompts=await _listed(upstreams, link, "prompts/list", "prompts", "name"),
    )
    warnings = await asyncio.to_thread(lambda: list(_admit_tools(tools, offers)))
    warnings += advice.about({name: tool.definition for name, tool in offers.tools.items()})
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"And {len(warnings) - _MAX_WARNINGS} more."]
    return payloads.encode(offers), tuple(warnings)


async def _listed(upstreams: Upstreams, link: Link, method: str, field: str, key: str) -> dict[str, Json]:
    found: dict[str, Json] = {}
    params, size = Json(), 0
    for _ in range(_MAX_ITEMS):
        try:
            page = await upstreams.request(link, method, params)
        except ToolFailed as error:
            if error.details.get("code") == _METHOD_NOT_FOUND:
                return found
            raise
        items = page.get(field)
        if not isinstance(items, list):
            raise ToolFailed(f"The server answered {method} with no list of {field}.", server=link.server)
        found |= {item[key]: item for item in items if isinstance(item, dict) and _is_text(item.get(key))}
        size += len(payloads.encode(items))
        if len(found) > _MAX_ITEMS or size > _MAX_BYTES:
            break
        if not (cursor := page.get("nextCursor")):
            return dict(sorted(found.items()))
        params = {"cursor": cursor}
    message = f"The server's {field} are over {_MAX_ITEMS} items or pages, or {_MAX_BYTES} bytes."
    raise TooLarge(message, limit="tool_server_items", maximum=_MAX_ITEMS)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 2000 and "\0" not in value


def _admit_tools(tools: dict[str, Json], offers: Offers) -> Iterator[str]:
    for name, definition in tools.items():
        if not _NAME.fullmatch(name):
            yield f"{checks.quoted(name)} is left out: a name has up to 94 letters, digits, '_', '.' and '-'."
            continue
        unchecked: list[str] = []
        try:
            takes = _checkable(definition.get("inputSchema"), unchecked)
        except InvalidSchema as refusal:
            yield f"{name} is left out, because its arguments cannot be validated. {refusal.message}"
            continue
        for problem in unchecked:
            yield f"{name}: {problem}, so the gateway does not check it."
        try:
            gives = _checkable(definition.get("outputSchema"), [])
        except InvalidSchema:
            gives = None
        offers.tools[name] = OfferedTool(definition, takes, gives)


def _checkable(schema: Any, unchecked: list[str]) -> Json:
    """Common libraries write patterns with lookaround, which must not cost a server its whole tool."""
    patterns = PatternChecker()

    def pruned(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(pruned, value))
        if not isinstance(value, dict):
            return value
        kept = {name: pruned(member) for name, member in value.items()}
        if isinstance(pattern := kept.get("pattern"), str) and (problem := patterns.problem(pattern)):
            unchecked.append(problem)
            del kept["pattern"]
        return kept

    if not isinstance(schema, dict):
        raise InvalidSchema("It has no schema.")
    try:
        checkable: Json = pruned(schema)
        check_json_schema(checkable)
    except RecursionError:
        raise InvalidSchema("Its schema nests too deeply.") from None
    return checkable
