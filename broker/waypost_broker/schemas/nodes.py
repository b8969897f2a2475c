"""A subschema in one shape for every draft, and the ways to move from one to the next."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from waypost_broker.schemas.engine import AssertionChecker
from waypost_broker.schemas.wording import Path

ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
"""A set of types that holds "number" always holds "integer" too."""


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One subschema, holding only the keywords that its draft enforces, under their 2020-12 names."""

    number: int
    location: Path
    written: dict[str, Any]
    """The subschema as its author wrote it, for annotations such as `default`."""
    checker: AssertionChecker
    """Shared by all the nodes of a schema."""
    own_types: frozenset[str] = ALL_TYPES
    types: frozenset[str] = ALL_TYPES
    """`own_types`, narrowed by `options`, `all_of` and `unions`."""
    options: dict[Hashable, Any] | None = None
    """The values of `enum` or `const`, by their `json_key`."""
    assertions: dict[str, Any] = field(default_factory=dict)
    """Keywords with a scalar limit that `checker` can check alone."""
    other_assertions: dict[str, Any] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    dependent_required: dict[str, list[str]] = field(default_factory=dict)
    all_of: list["Node"] = field(default_factory=list)
    """Includes the target of `$ref`."""
    unions: dict[str, list["Node"]] = field(default_factory=dict)
    """The branches of `anyOf` and `oneOf`."""
    properties: dict[str, "Node"] = field(default_factory=dict)
    pattern_properties: dict[str, "Node"] = field(default_factory=dict)
    additional_properties: "Node | None" = None
    prefix_items: list["Node"] = field(default_factory=list)
    items: "Node | None" = None
    dependent_schemas: dict[str, "Node"] = field(default_factory=dict)
    others: dict[str, "Node"] = field(default_factory=dict)
    """`not`, `if`, `then`, `else`, `contains`, `propertyNames` and the two `unevaluated` keywords."""

    def branches(self) -> list["Node"]:
        return [branch for union in self.unions.values() for branch in union]

    def conditionals(self) -> list["Node"]:
        chosen = [self.others[keyword] for keyword in ("if", "then", "else") if keyword in self.others]
        return [*chosen, *self.dependent_schemas.values()]

    def in_place(self) -> list["Node"]:
        """The subschemas that are checked against the same value as this one."""
        negated = [self.others["not"]] if "not" in self.others else []
        return [*self.all_of, *self.branches(), *self.conditionals(), *negated]

    def children(self) -> dict[tuple[str, str | int], "Node"]:
        """Every direct subschema, by its role."""
        groups: dict[str, Iterable[tuple[str | int, Node | None]]] = {
            "allOf": enumerate(self.all_of),
            **{keyword: enumerate(union) for keyword, union in self.unions.items()},
            "properties": self.properties.items(),
            "patternProperties": self.pattern_properties.items(),
            "prefixItems": enumerate(self.prefix_items),
            "dependentSchemas": self.dependent_schemas.items(),
            "rest": [("properties", self.additional_properties), ("items", self.items)],
            "other": self.others.items(),
        }
        return {(group, key): child for group, members in groups.items() for key, child in members if child}

    def at(self, step: str | int) -> list["Node"]:
        """The subschemas that this node's own keywords apply to one field or item."""
        if isinstance(step, int):
            item = self.prefix_items[step] if step < len(self.prefix_items) else self.items
            return [item] if item else []
        found = [self.properties[step]] if step in self.properties else []
        found += [
            node
            for regex, node in self.pattern_properties.items()
            if self.checker.passes("pattern", regex, step)
        ]
        return found or ([self.additional_properties] if self.additional_properties else [])


def at(nodes: Iterable[Node], step: str | int) -> list[Node]:
    return [child for node in nodes for child in node.at(step)]


def reachable(nodes: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The nodes and all that they lead to, each once, nearest first."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def certain(nodes: Iterable[Node], json_type: str | None = None) -> list[Node]:
    """What a value must satisfy along with these nodes. Its type, if known, may settle a union."""

    def successors(node: Node) -> Iterator[Node]:
        yield from node.all_of
        for union in node.unions.values():
            fitting = [branch for branch in union if json_type in branch.types]
            if len(fitting) == 1:
                yield from fitting

    return reachable(nodes, successors)


def possible(nodes: Iterable[Node]) -> list[Node]:
    """What may describe a value along with these nodes, depending on the value."""
    return reachable(nodes, lambda node: (*node.all_of, *node.branches(), *node.conditionals()))


def common_types(nodes: Iterable[Node]) -> frozenset[str]:
    return ALL_TYPES.intersection(*(node.types for node in nodes))


def declared_defaults(object_nodes: list[Node]) -> dict[str, Any]:
    """The default of each field that has one. The declaration nearest to the object wins."""
    defaults: dict[str, Any] = {}
    for node in object_nodes:
        for name, child in node.properties.items():
            for part in certain([child]):
                if "default" in part.written:
                    defaults.setdefault(name, part.written["default"])
    return defaults


def type_of(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case str():
            return "string"
        case list():
            return "array"
        case dict():
            return "object"
        case _:
            return "integer" if value == int(value) else "number"


def exact(number: float) -> Decimal:
    """The number as it was written, which is how the validator compares it."""
    return Decimal(repr(number) if isinstance(number, float) else number)


def json_key(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    match value:
        case None | str():
            return value
        case bool():
            return b"true" if value else b"false"
        case list():
            return tuple(map(json_key, value))
        case dict():
            return frozenset((name, json_key(member)) for name, member in value.items())
        case _:
            return exact(value)
