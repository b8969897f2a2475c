"""Fills a schema's declared defaults into data that was written for an older schema."""

import copy
from typing import Any

from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import Node, at, certain, declared_defaults


def fill_defaults(json_schema: dict[str, Any], value: Any) -> Any:
    """A copy of the value in which each missing field that declares a default has it.

    Anything but a dict or a list is passed through unread. A default goes in as it was declared.
    """
    return _filled([SchemaGraph(json_schema).root], value)


def _filled(nodes: list[Node], value: Any) -> Any:
    if isinstance(value, list):
        nodes = certain(nodes, "array")
        return [_filled(at(nodes, index), item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        nodes = certain(nodes, "object")
        filled = {name: _filled(at(nodes, name), member) for name, member in value.items()}
        for name, default in declared_defaults(nodes).items():
            if name not in filled:
                filled[name] = copy.deepcopy(default)
        return filled
    return value
