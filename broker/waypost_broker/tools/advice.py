"""What would make a model choose the wrong tool. A description is all the manual that it gets."""

import re
from collections.abc import Iterator
from typing import Any

from waypost_broker.tools.upstream import Json

_MANY_TOOLS = 20
_FEW_WORDS = 5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[\u3400-\u9fff]{1,2}|[^\W\d_A-Za-z\u3400-\u9fff]+")
_VAGUE_VERBS = frozenset({"do", "execute", "handle", "manage", "perform", "process"})
_READING = frozenset({"fetch", "find", "get", "list", "query", "read", "search", "查询", "获取"})
_WRITING = frozenset(
    {"cancel", "create", "delete", "modify", "remove", "update", "write", "修改", "删除", "创建"}
)


def about(tools: dict[str, Json]) -> Iterator[str]:
    if len(tools) > _MANY_TOOLS:
        yield f"It has {len(tools)} tools. Models choose worse among over {_MANY_TOOLS}: split it by domain."
    described: dict[tuple[str, ...], str] = {}
    for name, tool in tools.items():
        words, own = _words(tool.get("description")), _words(name)
        if len(set(words) - set(own)) < _FEW_WORDS:
            yield f"{name} has a vague description. Say when to use it, what it takes, and when not to."
        elif (twin := described.setdefault(words, name)) != name:
            yield f"{name} has the same description as {twin}."
        if own and own[0] in _VAGUE_VERBS:
            yield f"{name} has a vague name. Name the action, as get_order or cancel_order do."
        if argument := _mode_switch(tool):
            yield f"{name} reads or writes, as `{argument}` says. Split it, to grant each apart."


def _words(text: Any) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(text)) if isinstance(text, str) else ()


def _mode_switch(tool: Json) -> str:
    for name, schema in tool["inputSchema"].get("properties", {}).items():
        options = schema.get("enum", ()) if isinstance(schema, dict) else ()
        verbs = {word for option in options for word in _words(option)[:1]}
        if verbs & _READING and verbs & _WRITING:
            return str(name)[:100]
    return ""
