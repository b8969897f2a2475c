"""Checks that what a mapping builds fits a schema, before any data flows."""

import dataclasses
import itertools
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from waypost_broker.expressions.mapping import Mapping
from waypost_broker.expressions.rules import Computed, Constant, Fields, Items, Rule
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import ALL_TYPES, Node, at, certain, common_types, declared_defaults
from waypost_broker.schemas.validation import Violation, explain
from waypost_broker.schemas.wording import MAX_REPORTED, Path, abridged, field_name, type_names
from waypost_broker.typecheck.findings import Finding, mismatch
from waypost_broker.typecheck.inference import Inference, Sources
from waypost_broker.typecheck.shapes import (
    Shape,
    field_names,
    follow,
    nearest_field,
    required_names,
    step_into,
    types_fit,
)

_MAX_DEPTH = 64
_MAX_NESTED_COMPARISONS = 50_000


def check_fit(
    sources: Sources,
    target: SchemaGraph | None,
    mapping: Mapping,
    *,
    partial: bool = False,
    defaults_filled: bool = False,
) -> list[Finding]:
    """Constants are checked in full here, and expressions by type. Values are checked when data flows.

    `partial` is for a mapping that is merged over another, and so need not give the required fields.
    With `defaults_filled`, it need not give those that declare a default.
    """
    place = _Place((), [target.root] if target else [], partial)
    findings = _FitCheck(sources, target, defaults_filled).rule(mapping.rule, place)
    return list(itertools.islice(findings, MAX_REPORTED))


@dataclasses.dataclass(frozen=True, slots=True)
class _Place:
    """A field of the target."""

    path: Path
    shape: Shape
    is_partial: bool

    def inner(self, steps: Path, shape: Shape) -> "_Place":
        # Merging replaces a list whole, so its items are never partial.
        is_partial = self.is_partial and not any(isinstance(step, int) for step in steps)
        return _Place((*self.path, *steps), shape, is_partial)


class _FitCheck:
    def __init__(self, sources: Sources, target: SchemaGraph | None, defaults_filled: bool) -> None:
        self._sources = sources
        self._target = target
        self._defaults_filled = defaults_filled
        self._comparisons = 0

    def rule(self, rule: Rule, place: _Place) -> Iterator[Finding]:
        if isinstance(rule, Computed):
            yield from self._computed(rule, place)
        elif isinstance(rule, Fields) and not place.path:
            yield from self._fields(rule, place)
        elif _is_constant(rule):
            yield from self._constant(rule, place)
        elif isinstance(rule, Fields | Items):
            container = "array" if isinstance(rule, Items) or rule.builds_list else "object"
            types = common_types(place.shape)
            if container not in types:
                violation = mismatch(container, type_names(types), field_name(place.path))
                yield Finding("type-mismatch", rule.location, violation.message, 0, violation)
                place = place.inner((), [])
            yield from self._fields(rule, place) if isinstance(rule, Fields) else self._items(rule, place)

    def _items(self, rule: Items, place: _Place) -> Iterator[Finding]:
        for index, item in enumerate(rule.rules):
            yield from self._member(item, (index,), follow(place.shape, (index,)), place)

    def _fields(self, rule: Fields, place: _Place) -> Iterator[Finding]:
        if not rule.entries and "object" not in (types := common_types(place.shape)):
            violation = mismatch("object", type_names(types), field_name(place.path))
            yield Finding("type-mismatch", rule.location, violation.message, 0, violation)
        mapped: set[Path] = set()
        parents: dict[Path, Shape] = {(): place.shape}
        for entry in rule.entries:
            shapes = follow(place.shape, entry.field)
            yield from self._member(entry.rule, entry.field, shapes, place)
            if len(shapes) > len(entry.field):
                mapped.add(entry.field)
                parents.update((entry.field[:length], shape) for length, shape in enumerate(shapes[:-1]))
        for path, shape in parents.items():
            for name in self._needed(shape, place.inner(path, shape).is_partial):
                if mapped.isdisjoint([path, (*path, name)]) and (*path, name) not in parents:
                    field = field_name((*place.path, *path, name))
                    violation = Violation(
                        field, "a mapping", None, "is required by the target, but not mapped"
                    )
                    location = (*rule.location, field_name((*path, name)))
                    yield Finding("unmapped-field", location, f"{field} {violation.message}", 0, violation)

    def _member(self, rule: Rule, steps: Path, shapes: list[Shape], place: _Place) -> Iterator[Finding]:
        is_known = len(shapes) > len(steps)
        if not is_known:
            field = field_name((*place.path, *steps))
            message = f"the target has no field {field}{nearest_field(shapes[-1], steps[len(shapes) - 1])}"
            violation = Violation(field, "a field of the target", abridged(rule.location[-1]), message)
            yield Finding("unknown-field", rule.location, message, 0, violation)
        yield from self.rule(rule, place.inner(steps, shapes[-1] if is_known else []))

    def _needed(self, shape: Shape, is_partial: bool) -> list[str]:
        if is_partial:
            return []
        filled = declared_defaults(certain(shape, "object")) if self._defaults_filled else {}
        return [name for name in required_names(shape) if name not in filled]

    def _constant(self, rule: Rule, place: _Place) -> Iterator[Finding]:
        if not (self._target and place.shape):
            return
        value = _with_floats(
            rule.value if isinstance(rule, Constant) else Mapping(rule).evaluate(lambda name: None)
        )
        if violations := explain(self._target, place.shape, value, place.path):
            excused = set(self._excused_absences(value, place))
            for violation in violations:
                if violation.field not in excused:
                    message = f"{violation.field} {violation.message}"
                    yield Finding("bad-constant", rule.location, message, 0, violation)

    def _excused_absences(self, value: Any, place: _Place) -> Iterator[str]:
        """The required fields that a constant leaves to another mapping or to a default."""
        if isinstance(value, dict):
            absent = (
                required_names(place.shape).keys() - value - {*self._needed(place.shape, place.is_partial)}
            )
            yield from (field_name((*place.path, name)) for name in absent)
        if place.shape and isinstance(value, dict | list):
            for step, member in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._excused_absences(
                    member, place.inner((step,), step_into(place.shape, step) or [])
                )

    def _computed(self, rule: Computed, place: _Place) -> Iterator[Finding]:
        field = field_name(place.path)
        inference = Inference(self._sources, rule.expression, rule.location)
        given = inference.shape_of(rule.expression.tree)
        for finding in inference.findings:
            assert finding.violation
            yield dataclasses.replace(
                finding, violation=msgspec.structs.replace(finding.violation, field=field)
            )
        for violation in self._types(given, place.shape, field, place.is_partial, frozenset()):
            if violation.got is None:
                kind, message = "unmapped-field", f"{violation.field} {violation.message}"
            else:
                where = "" if violation.field == field else f" at {violation.field}"
                kind, message = "type-mismatch", violation.message + where
            yield Finding(kind, rule.location, message, 1, violation)

    def _types(
        self, given: Shape, wanted: Shape, field: str, is_partial: bool, seen: frozenset[tuple[Node, ...]]
    ) -> Iterator[Violation]:
        given_types, wanted_types = common_types(given), common_types(wanted)
        if given_types == ALL_TYPES or not wanted:
            return
        if not types_fit(given_types, wanted_types):
            yield mismatch(type_names(given_types), type_names(wanted_types), field)
            return
        # `seen` holds the pairs above this one, which ends the descent through recursive schemas.
        pair = (*given, *wanted)
        self._comparisons += 1
        if pair in seen or len(seen) == _MAX_DEPTH or self._comparisons > _MAX_NESTED_COMPARISONS:
            return
        seen |= {pair}
        if "array" in given_types:
            items = [
                [node.items for node in certain(shape, "array") if node.items] for shape in (given, wanted)
            ]
            yield from self._types(items[0], items[1], f"{field}[]", False, seen)
        if "object" in given_types:
            needed = dict.fromkeys(self._needed(wanted, is_partial))
            for name in field_names(given) | needed:
                self._comparisons += 1
                step = field_name([name])
                inner = step if field == "$" else field + (step if step.startswith("[") else f".{step}")
                ours, theirs = step_into(given, name), at(certain(wanted, "object"), name)
                if ours is not None:
                    yield from self._types(ours, theirs, inner, is_partial, seen)
                elif name in needed:
                    yield Violation(
                        inner, "a mapping", None, "is required by the target, but the source lacks it"
                    )


def _is_constant(rule: Rule) -> bool:
    match rule:
        case Items():
            return all(map(_is_constant, rule.rules))
        case Fields():
            return all(_is_constant(entry.rule) for entry in rule.entries)
        case _:
            return isinstance(rule, Constant)


def _with_floats(value: Any) -> Any:
    """The value as the validator will see it when data flows."""
    if isinstance(value, dict):
        return {name: _with_floats(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
