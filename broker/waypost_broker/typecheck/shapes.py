"""What is known of a value before it exists: the subschemas that all apply to it."""

from collections.abc import Iterable, Sequence

from waypost_broker.schemas.engine import AssertionChecker
from waypost_broker.schemas.nodes import ALL_TYPES, Node, at, certain, common_types, possible
from waypost_broker.schemas.wording import suggestion

Shape = list[Node]
"""With no subschema, the value may be anything."""

_NUMERIC = frozenset({"number", "integer"})
_UNUSED_CHECKER = AssertionChecker()


def of_types(types: Iterable[str], *, items: Shape | None = None) -> Shape:
    """A shape that no schema wrote. "number" without "integer" is a computed number, which may be whole."""
    node = Node(-1, (), {}, _UNUSED_CHECKER, types=frozenset(types))
    if items:
        node.items = _as_node(items, common_types(items))
    return [node]


def either(shapes: Sequence[Shape]) -> Shape:
    branches = [_as_node(shape, common_types(shape)) for shape in shapes]
    types = frozenset[str]().union(*(branch.types for branch in branches))
    if not branches or types == ALL_TYPES:
        return []
    if "number" in types and not any(branch.types >= _NUMERIC for branch in branches):
        types -= {"integer"}
    [node] = of_types(types)
    node.unions = {"anyOf": branches}
    return [node]


def without_null(shape: Shape) -> Shape:
    types = common_types(shape)
    return shape if types == ALL_TYPES else [_as_node(shape, types - {"null"})]


def _as_node(shape: Shape, types: frozenset[str]) -> Node:
    return Node(-1, (), {}, _UNUSED_CHECKER, types=types, all_of=shape)


def kinds_of(shape: Shape) -> frozenset[str]:
    """The possible types, with integers as "number"."""
    return frozenset("number" if name == "integer" else name for name in common_types(shape))


def types_fit(given: frozenset[str], wanted: frozenset[str]) -> bool:
    if "number" in given and "integer" not in given:
        given = given - {"number"} | {"integer"}
    return given <= wanted


def follow(root: Shape, path: Iterable[str | int]) -> list[Shape]:
    """The shape at the root and after each step, as far as the schema has the path."""
    shapes = [root]
    for step in path:
        shape = step_into(shapes[-1], step)
        if shape is None:
            break
        shapes.append(shape)
    return shapes


def step_into(shape: Shape, step: str | int) -> Shape | None:
    container = "array" if isinstance(step, int) else "object"
    if container not in common_types(shape):
        return None
    if isinstance(step, int) and step < 0:
        return any_item(shape)
    if found := at(certain(shape, container), step):
        return found if common_types(found) else None
    # An object that names no fields is free-form, and a field of only some alternatives has no one type.
    if isinstance(step, int) or step in field_names(shape) or not field_names(shape):
        return []
    return [] if common_types(alternatives := at(possible(shape), step)) and alternatives else None


def any_item(shape: Shape) -> Shape:
    """The shape that all the items of a list share."""
    return [node.items for node in certain(shape, "array") if node.items and not node.prefix_items]


def field_names(shape: Shape) -> dict[str, None]:
    return dict.fromkeys(name for node in possible(shape) for name in (*node.properties, *node.required))


def required_names(shape: Shape) -> dict[str, None]:
    return dict.fromkeys(name for node in certain(shape, "object") for name in node.required)


def nearest_field(shape: Shape, step: str | int) -> str:
    return suggestion(step, field_names(shape)) if isinstance(step, str) else ""
