"""Checks a mapping from one schema's fields to another's, before any data flows."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import ALL_TYPES, Node, at, certain, common_types, possible
from waypost_broker.schemas.validation import Violation, explain
from waypost_broker.schemas.wording import (
    MAX_REPORTED,
    Path,
    abridged,
    field_name,
    shown,
    suggestion,
    type_names,
)

_MAX_DEPTH = 64
_MAX_NESTED_COMPARISONS = 50_000
_STEP = re.compile(r'\.(?P<name>[\w-]+)|\[(?P<index>[0-9]{1,9})\]|\[(?P<quoted>"(?:[^"\\]|\\["\\])*+")\]')

# The subschemas that all apply to one value. With none, it may be anything.
_Shape = list[Node]


def check_mapping(source: dict[str, Any], target: dict[str, Any], mapping: dict[str, Any]) -> list[Violation]:
    """Each violation is named by its target field. Values are checked when data flows, types here."""
    check = _MappingCheck(SchemaGraph(source), SchemaGraph(target))
    return list(itertools.islice(check.violations(mapping), MAX_REPORTED))


class _MappingCheck:
    def __init__(self, source: SchemaGraph, target: SchemaGraph) -> None:
        self._source = source
        self._target = target
        self._comparisons = 0

    def violations(self, mapping: dict[str, Any]) -> Iterator[Violation]:
        mapped: set[Path] = set()
        parents: dict[Path, _Shape] = {(): [self._target.root]}
        for key, rule in mapping.items():
            path = self._target_path(key)
            shapes = _follow([self._target.root], path)
            if len(shapes) <= len(path):
                advice = _nearest_field(shapes[-1], path[len(shapes) - 1])
                message = f"the target has no field {field_name(path)}{advice}"
                yield Violation(field_name(path), "a field of the target", abridged(key), message)
                continue
            prefixes = [path[:length] for length in range(len(path))]
            if path in mapped or path in parents or not mapped.isdisjoint(prefixes):
                message = "overlaps another mapped field; map either the whole or its parts"
                yield Violation(field_name(path), "one mapping", abridged(key), message)
            mapped.add(path)
            parents.update(zip(prefixes, shapes, strict=False))
            yield from self._check_rule(rule, shapes[-1], path)
        for path, shape in parents.items():
            for name in _required(shape):
                if mapped.isdisjoint([path, (*path, name)]) and (*path, name) not in parents:
                    field = field_name((*path, name))
                    yield Violation(field, "a mapping", None, "is required by the target, but not mapped")

    def _target_path(self, key: str) -> Path:
        is_declared = any(key in node.properties for node in possible([self._target.root]))
        return (key,) if is_declared else _parse_steps(key if key.startswith("[") else f".{key}") or (key,)

    def _check_rule(self, rule: Any, wanted: _Shape, path: Path) -> Iterator[Violation]:
        if isinstance(rule, dict) and rule.keys() == {"expr"}:
            yield from self._check_expression(rule["expr"], wanted, path)
        elif isinstance(rule, str) and rule.startswith("$."):
            yield from self._check_expression(rule, wanted, path)
        else:
            constant = rule["const"] if isinstance(rule, dict) and rule.keys() == {"const"} else rule
            if _nesting_fits(constant, _MAX_DEPTH):
                yield from explain(self._target, wanted, constant, path)
            else:
                message = f"the constant nests deeper than {_MAX_DEPTH} levels"
                yield Violation(field_name(path), "a constant", abridged(constant), message)

    def _check_expression(self, expression: Any, wanted: _Shape, path: Path) -> Iterator[Violation]:
        is_rooted = isinstance(expression, str) and expression.startswith("$")
        steps = _parse_steps(expression[1:].rstrip()) if is_rooted else None
        if steps is None:
            message = f"only plain paths such as $.items[0].name are supported, got {shown(expression)}"
            yield Violation(field_name(path), "a plain path", abridged(expression), message)
            return
        shapes = _follow([self._source.root], steps)
        if len(shapes) <= len(steps):
            advice = _nearest_field(shapes[-1], steps[len(shapes) - 1])
            message = f"the source has no field {field_name(steps)}{advice}"
            yield Violation(field_name(path), "a field of the source", abridged(expression), message)
            return
        yield from self._check_types(shapes[-1], wanted, field_name(path), set(), _MAX_DEPTH)

    def _check_types(
        self, given: _Shape, wanted: _Shape, field: str, seen: set[tuple[Node, ...]], depth_left: int
    ) -> Iterator[Violation]:
        given_types, wanted_types = common_types(given), common_types(wanted)
        if given_types == ALL_TYPES or not wanted:
            return
        if not given_types <= wanted_types:
            got, expected = type_names(given_types), type_names(wanted_types)
            yield Violation(field, expected, got, f"Type mismatch: {got} -> {expected}")
            return
        # `seen` holds the pairs above this one, which ends the descent through recursive schemas.
        pair = (*given, *wanted)
        self._comparisons += 1
        if pair in seen or not depth_left or self._comparisons > _MAX_NESTED_COMPARISONS:
            return
        seen = seen | {pair}
        if "array" in given_types:
            items = [
                [node.items for node in certain(shape, "array") if node.items] for shape in (given, wanted)
            ]
            yield from self._check_types(items[0], items[1], f"{field}[]", seen, depth_left - 1)
        if "object" in given_types:
            required = _required(wanted)
            for name in _field_names(given) | required:
                self._comparisons += 1
                step = field_name([name])
                inner = field + (step if step.startswith("[") else f".{step}")
                ours, theirs = _step(given, name), at(certain(wanted, "object"), name)
                if ours is not None:
                    yield from self._check_types(ours, theirs, inner, seen, depth_left - 1)
                elif name in required:
                    yield Violation(
                        inner, "a mapping", None, "is required by the target, but the source lacks it"
                    )


def _parse_steps(text: str) -> Path | None:
    """The steps of `.a[0]["b c"]`, or None if the text is anything else."""
    steps: list[str | int] = []
    position = 0
    while position < len(text):
        match = _STEP.match(text, position)
        if not match or len(steps) >= _MAX_DEPTH:
            return None
        steps.append(match["name"] or json.loads(match["quoted"] or str(int(match["index"])), strict=False))
        position = match.end()
    return tuple(steps)


def _follow(root: _Shape, path: Path) -> list[_Shape]:
    """The shape at the root and after each step, as far as the schema has the path."""
    shapes = [root]
    for step in path:
        shape = _step(shapes[-1], step)
        if shape is None:
            break
        shapes.append(shape)
    return shapes


def _step(shape: _Shape, step: str | int) -> _Shape | None:
    container = "array" if isinstance(step, int) else "object"
    if container not in common_types(shape):
        return None
    if found := at(certain(shape, container), step):
        return found if common_types(found) else None
    # An object that names no fields is free-form, and a field of only some alternatives has no one type.
    if isinstance(step, int) or step in _field_names(shape) or not _field_names(shape):
        return []
    return [] if common_types(alternatives := at(possible(shape), step)) and alternatives else None


def _field_names(shape: _Shape) -> dict[str, None]:
    return dict.fromkeys(name for node in possible(shape) for name in (*node.properties, *node.required))


def _required(shape: _Shape) -> dict[str, None]:
    return dict.fromkeys(name for node in certain(shape, "object") for name in node.required)


def _nearest_field(shape: _Shape, step: str | int) -> str:
    return suggestion(step, _field_names(shape)) if isinstance(step, str) else ""


def _nesting_fits(value: Any, depth_left: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    members = value.values() if isinstance(value, dict) else value
    return depth_left > 0 and all(_nesting_fits(member, depth_left - 1) for member in members)
