"""Fills a schema's declared defaults into data that was written for an older schema."""

import copy
from typing import Any

import msgspec

from waypost.errors import TooLarge
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import Node, at, certain, declared_defaults

MAX_ADDED_BYTES = 2**20
"""Each item of an array gets its own defaults, so small data and a small schema could make gigabytes."""


def fill_defaults(json_schema: dict[str, Any], value: Any) -> Any:
    """A copy of the value in which each missing field that declares a default has it. Raises TooLarge.

    Anything but a dict or a list is passed through unread. A default goes in as it was declared.
    """
    return _Filler().filled([SchemaGraph(json_schema).root], value)


class _Filler:
    def __init__(self) -> None:
        self._defaults: dict[tuple[Node, ...], dict[str, Any]] = {}
        self._added_bytes = 0

    def filled(self, nodes: list[Node], value: Any) -> Any:
        if isinstance(value, list):
            nodes = certain(nodes, "array")
            return [self.filled(at(nodes, index), item) for index, item in enumerate(value)]
        if isinstance(value, dict):
            nodes = certain(nodes, "object")
            filled = {name: self.filled(at(nodes, name), member) for name, member in value.items()}
            for name, default in self._declared(nodes).items():
                if name not in filled:
                    self._count({name: default})
                    filled[name] = copy.deepcopy(default)
            return filled
        return value

    def _declared(self, nodes: list[Node]) -> dict[str, Any]:
        """Read once, and not for each of an array's items."""
        declaring = tuple(node for node in nodes if node.properties)
        if declaring not in self._defaults:
            self._defaults[declaring] = declared_defaults(list(declaring))
        return self._defaults[declaring]

    def _count(self, added: dict[str, Any]) -> None:
        self._added_bytes += len(msgspec.json.encode(added))
        if self._added_bytes > MAX_ADDED_BYTES:
            message = f"The schema's defaults would add over {MAX_ADDED_BYTES} bytes to the data."
            raise TooLarge(message, limit="default_bytes", maximum=MAX_ADDED_BYTES)
