"""Checks data against a schema, and says what is wrong with each bad field."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from waypost_broker.schemas import engine
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import (
    ALL_TYPES,
    Node,
    at,
    certain,
    common_types,
    json_key,
    possible,
    type_of,
)
from waypost_broker.schemas.wording import (
    MAX_REPORTED,
    Path,
    abridged,
    demand,
    field_name,
    listed,
    shown,
    type_names,
)

ALLOW_SECRET = "x-allow-secret"
_HIDDEN = "(hidden)"


class Violation(msgspec.Struct, frozen=True):
    field: str
    expected: Any
    got: Any
    message: str


class Validator:
    """Built once per schema, from the `json_schema` of a SchemaDefinition."""

    def __init__(self, json_schema: dict[str, Any]) -> None:
        self._json_schema = json_schema
        self._is_valid = engine.compile_schema(json_schema).is_valid

    def violations(self, value: Any) -> list[Violation]:
        if self._is_valid(value):
            return []
        return explain(self._graph, [self._graph.root], value, ()) or [
            Violation("$", "a value that fits the schema", type_of(value), "does not fit the schema")
        ]

    def allows_secret(self, path: Sequence[str | int]) -> bool:
        """Whether the schema exempts this field, or one that contains it, from the secret scan."""
        return _allows_secret(self._graph, path)

    @functools.cached_property
    def _graph(self) -> SchemaGraph:
        return SchemaGraph(self._json_schema)


def explain(graph: SchemaGraph, nodes: list[Node], value: Any, path: Path) -> list[Violation]:
    """The violations of the value at `path` against the nodes that apply there.

    The library's own error list is not used: it is built whole, which for large data takes minutes
    and gigabytes, and its paths lose empty and numeric field names.
    """
    explainer = _Explainer(graph)
    explainer.visit(nodes, value, path)
    return list(explainer.found.values())


def _allows_secret(graph: SchemaGraph, path: Sequence[str | int]) -> bool:
    nodes = possible([graph.root])
    for step in path:
        if _marked_secret(nodes):
            return True
        nodes = possible(at(nodes, step))
    return _marked_secret(nodes)


def _marked_secret(nodes: list[Node]) -> bool:
    return any(node.written.get(ALLOW_SECRET) is True for node in nodes)


class _Explainer:
    """Descends only into the parts of a value that the validator refuses, and stops at the cap."""

    def __init__(self, graph: SchemaGraph) -> None:
        self.found: dict[tuple[Path, str], Violation] = {}
        self._graph = graph
        self._accepts = graph.accepts

    def visit(self, nodes: list[Node], value: Any, path: Path) -> None:
        failing = self._refusing(nodes, value)
        if not failing:
            return
        found_before = len(self.found)
        seen = set(failing)
        for node in failing:
            causes = self._refusing(
                (part for part in self._check(node, value, path) if part not in seen), value
            )
            seen.update(causes)
            failing += causes
        if isinstance(value, dict | list):
            for step, member in value.items() if isinstance(value, dict) else enumerate(value):
                if self._is_full():
                    return
                self.visit(at(failing, step), member, (*path, step))
        if len(self.found) == found_before:
            keywords = sorted({name for node in failing for name in (*node.others, *node.other_assertions)})
            rule = ", ".join(keywords) or "its schema"
            self._mismatch(path, rule, value, f"must satisfy {rule}")

    def _refusing(self, nodes: Iterable[Node], value: Any) -> list[Node]:
        return [node for node in dict.fromkeys(nodes) if not self._accepts(node, value)]

    def _check(self, node: Node, value: Any, path: Path) -> Iterator[Node]:
        """Report what the node's own keywords refuse, and yield the subschemas that apply in place."""
        if not node.own_types:
            self._unexpected(path, value)
            return
        if node.options is not None and json_key(value) not in node.options:
            self._not_an_option(path, list(node.options.values()), value)
            return
        if type_of(value) not in node.own_types:
            self._wrong_type(path, node.own_types, value)
            return
        for keyword, limit in node.assertions.items():
            if not node.checker.passes(keyword, limit, value):
                self._mismatch(path, {keyword: limit}, value, f"must {demand(keyword, limit)}")
        if "not" in node.others and self._accepts(node.others["not"], value):
            self._mismatch(path, "not", value, "must not match the schema under `not`")
        yield from node.all_of
        for keyword, union in node.unions.items():
            yield from self._check_union(keyword, union, value, path)
        if "if" in node.others:
            outcome = "then" if self._accepts(node.others["if"], value) else "else"
            if outcome in node.others:
                yield node.others[outcome]
        if isinstance(value, dict):
            self._check_names(node, value, path)
            yield from (part for name, part in node.dependent_schemas.items() if name in value)

    def _check_union(self, keyword: str, union: list[Node], value: Any, path: Path) -> Iterator[Node]:
        matches = sum(self._accepts(branch, value) for branch in union)
        if matches > 1 and keyword == "oneOf":
            self._mismatch(path, keyword, value, f"must match exactly one alternative, not {matches}")
        if matches:
            return
        fitting = [branch for branch in union if type_of(value) in branch.types]
        meant = (
            fitting if len(fitting) == 1 else [branch for branch in fitting if _has_tags_of(branch, value)]
        )
        if len(meant) == 1:
            yield meant[0]
        elif fitting:
            self._mismatch(path, keyword, value, f"must match one of {len(union)} alternatives")
        else:
            self._wrong_type(path, frozenset().union(*(branch.types for branch in union)), value)

    def _check_names(self, node: Node, value: dict[str, Any], path: Path) -> None:
        required = dict.fromkeys(node.required, "is required")
        for trigger, names in node.dependent_required.items():
            if trigger in value:
                for name in names:
                    required.setdefault(name, f"is required along with {shown(trigger)}")
        for name, message in required.items():
            if name not in value:
                types = common_types(node.at(name))
                self._add(
                    (*path, name), "a value" if types == ALL_TYPES else type_names(types), None, message
                )
        if name_schema := node.others.get("propertyNames"):
            for name in value:
                if not self._accepts(name_schema, name):
                    self._add((*path, name), "propertyNames", abridged(name), "is not an allowed field name")
        if (rest := node.others.get("unevaluatedProperties")) and not rest.types:
            declaring = possible([node])
            for name, member in value.items():
                if not at(declaring, name):
                    self._unexpected((*path, name), member)

    def _unexpected(self, path: Path, value: Any) -> None:
        # Only the type: no schema vouches that an undeclared value is fit to show.
        self._add(path, "nothing", type_of(value), "is not allowed by the schema")

    def _wrong_type(self, path: Path, types: frozenset[str], value: Any) -> None:
        self._mismatch(path, type_names(types), value, f"must be of type {type_names(types)}")

    def _not_an_option(self, path: Path, options: list[Any], value: Any) -> None:
        advice = ""
        if isinstance(value, str):
            folded = value.casefold()
            twins = [option for option in options if isinstance(option, str) and option.casefold() == folded]
            advice = f"; options are case-sensitive, so write {shown(twins[0])}" if twins else ""
        self._mismatch(path, options, value, f"must be one of {listed(options)}", advice)

    def _mismatch(self, path: Path, expected: Any, value: Any, rule: str, advice: str = "") -> None:
        if _allows_secret(self._graph, path):
            self._add(path, expected, _HIDDEN, rule)
        else:
            self._add(path, expected, abridged(value), f"{rule}, got {shown(value)}{advice}")

    def _add(self, path: Path, expected: Any, got: Any, message: str) -> None:
        if not self._is_full():
            self.found.setdefault((path, message), Violation(field_name(path), expected, got, message))

    def _is_full(self) -> bool:
        return len(self.found) >= MAX_REPORTED


def _has_tags_of(branch: Node, value: Any) -> bool:
    """Whether the value agrees with every constant field, such as `kind`, that the branch declares."""
    if not isinstance(value, dict):
        return True
    return all(
        json_key(value[name]) in tag.options
        for node in certain([branch])
        for name, tag in node.properties.items()
        if name in value and tag.options is not None and len(tag.options) == 1
    )
