"""Tells whether two subschemas enforce the same rules, wherever their definitions are kept."""

from collections.abc import Callable

from waypost_broker.schemas.nodes import Node


def same_rules(first: Node, second: Node, spend: Callable[[int], None]) -> bool:
    """Annotations do not count. `spend` is told of the work done, and may raise to end it."""
    pairs = [(first, second)]
    seen = set(pairs)
    for left, right in pairs:
        left_children, right_children = left.children(), right.children()
        spend(1 + len(left_children) + len(left.options or ()))
        if _own_rules(left) != _own_rules(right) or left_children.keys() != right_children.keys():
            return False
        for role, child in left_children.items():
            if (pair := (child, right_children[role])) not in seen:
                seen.add(pair)
                pairs.append(pair)
    return True


def _own_rules(node: Node) -> tuple[object, ...]:
    # Beside an `unevaluated` keyword, even a subschema that accepts anything changes the outcome.
    catch_alls = ("additionalProperties", "items", "additionalItems")
    accept_all = [node.written.get(keyword) in (True, {}) for keyword in catch_alls]
    options = None if node.options is None else node.options.keys()
    rules = (node.assertions, node.other_assertions, set(node.required), node.dependent_required)
    return node.own_types, options, accept_all, *rules
