"""An edge's field filter: what its target may see of the node that it leaves."""

from dataclasses import dataclass
from typing import Any

from waypost.v1.flow_definition_pb2 import FlowEdge
from waypost_broker.expressions.values import MISSING, Path

PARTS = ("output", "error", "events")
"""What a filter applies to. A node's `state` and `round` always pass."""

Fields = tuple[tuple[str, ...], ...]


def meanings(text: str, edge: FlowEdge) -> Fields:
    """Each field that the text could name, the likeliest first. A filter that guessed could hide nothing."""
    steps = tuple(text.strip().replace("[*]", "").split("."))
    if not all(steps) or steps[0] == "$" or "[" in "".join(steps):
        return ()
    if steps[0] == getattr(edge, "from") and steps[1:] and steps[1] in PARTS:
        steps = steps[1:]
    if steps[0] == "output":
        return (steps,)
    whole = [steps] if steps[0] in PARTS else []
    in_event = [("events", edge.on_custom_event, *steps)] if edge.on_custom_event else []
    return (*whole, *in_event, ("output", *steps))


@dataclass(frozen=True, slots=True)
class Filter:
    include: Fields
    exclude: Fields

    def apply(self, parts: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = _without(_only(parts, self.include) if self.include else parts, self.exclude)
        return kept

    def hides_all(self, path: Path) -> bool:
        names = _names(path)
        if not names or names[0] not in PARTS:
            return False
        left_out = bool(self.include) and not any(overlap(field, names) for field in self.include)
        return left_out or any(_within(names, field) for field in self.exclude)

    def hides_some(self, path: Path) -> bool:
        names = _names(path)
        if names and names[0] not in PARTS:
            return False
        left_out = bool(self.include) and not any(_within(names, field) for field in self.include)
        return left_out or any(overlap(field, names) for field in self.exclude)


def overlap(one: Path, other: Path) -> bool:
    return all(ours == theirs for ours, theirs in zip(_names(one), _names(other), strict=False))


def _names(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


def _within(path: Path, field: Path) -> bool:
    return path[: len(field)] == field


def _under(fields: Fields, name: str) -> Fields:
    return tuple(field[1:] for field in fields if field[0] == name)


def _only(value: Any, fields: Fields) -> Any:
    if () in fields:
        return value
    if isinstance(value, list):
        return [kept for item in value if (kept := _only(item, fields)) is not MISSING]
    if not isinstance(value, dict):
        return MISSING
    members = (
        (name, _only(member, under)) for name, member in value.items() if (under := _under(fields, name))
    )
    return {name: member for name, member in members if member is not MISSING}


def _without(value: Any, fields: Fields) -> Any:
    if fields and isinstance(value, list):
        return [_without(item, fields) for item in value]
    if not (fields and isinstance(value, dict)):
        return value
    members = ((name, member, _under(fields, name)) for name, member in value.items())
    return {name: _without(member, under) for name, member, under in members if () not in under}
