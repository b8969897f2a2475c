"""Mappings: JSON templates whose parts are constants or expressions."""

from collections.abc import Callable, Iterator
from typing import Any

from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.language import Reference, Scope
from waypost_broker.expressions.limits import MAX_RESULT_BYTES, Budget, check_size
from waypost_broker.expressions.rules import Computed, Constant, Fields, Items, Report, Rule, RuleReader
from waypost_broker.expressions.values import MISSING, Path, encode


class _Tally(Budget):
    """One budget for all of a mapping's expressions, and the size of its result so far."""

    size = 0


_Builder = Callable[[Scope, _Tally], Any]


class Mapping:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.references: tuple[tuple[Path, Path, Reference], ...] = tuple(_references(rule, ()))
        """Each path that is read, after its location as written and the field that it feeds."""
        self._build = _builder(rule)
        self.fixed_size = _fixed_size(rule)
        """About how many bytes of the result are keys, punctuation and constants."""

    def evaluate(self, scope: Scope) -> Any:
        """Raises ExpressionError. The result shares values with the scope and with other results."""
        tally = _Tally()
        tally.size = self.fixed_size
        value = self._build(scope, tally)
        return None if value is MISSING else value


def compile_mapping(value: Any, report: Report, *, allow_root: bool = False) -> Mapping:
    """Reports every fault. A mapping that had faults can still be checked, and omits its faulty parts."""
    mapping = Mapping(RuleReader(report, allow_root).read(value))
    if mapping.fixed_size > MAX_RESULT_BYTES:
        report((), f"the constants are over {MAX_RESULT_BYTES:,} bytes", 0)
    return mapping


def _references(rule: Rule, field: Path) -> Iterator[tuple[Path, Path, Reference]]:
    match rule:
        case Computed():
            yield from ((rule.location, field, reference) for reference in rule.expression.references)
        case Items():
            for index, item in enumerate(rule.rules):
                yield from _references(item, (*field, index))
        case Fields():
            for entry in rule.entries:
                yield from _references(entry.rule, (*field, *entry.field))


def _fixed_size(rule: Rule) -> int:
    match rule:
        case Constant():
            return len(encode(rule.value))
        case Items():
            return 2 + sum(_fixed_size(item) + 1 for item in rule.rules)
        case Fields():
            return 2 + sum(len(encode(entry.field)) + _fixed_size(entry.rule) for entry in rule.entries)
        case _:
            return 0


def _builder(rule: Rule) -> _Builder:
    match rule:
        case Constant(value=value):
            return lambda scope, tally: value
        case Computed():
            return _computed(rule)
        case Items():
            return _list([_builder(item) for item in rule.rules])
        case Fields():
            return _container([(entry.field, entry.rule) for entry in rule.entries if not entry.overlaps])
        case _:
            return lambda scope, tally: MISSING


def _computed(rule: Computed) -> _Builder:
    evaluate = rule.expression.evaluate_within

    def build(scope: Scope, tally: _Tally) -> Any:
        try:
            value = evaluate(scope, tally)
            if value is not MISSING:
                tally.size += tally.measure(value)
                check_size(tally.size)
        except ExpressionError as error:
            error.place(1)
            error.location = rule.location
            raise
        return value

    return build


def _container(entries: list[tuple[Path, Rule]]) -> _Builder:
    """Gathers the keys that start alike, such as `address.city` and `address.zip`."""
    groups: dict[str | int, list[tuple[Path, Rule]]] = {}
    for field, rule in entries:
        groups.setdefault(field[0], []).append((field[1:], rule))
    members = {
        step: _container(group) if group[0][0] else _builder(group[0][1]) for step, group in groups.items()
    }
    if any(isinstance(step, int) for step in members):
        return _list([members[index] for index in sorted(members)])
    pairs = list(members.items())
    return lambda scope, tally: {
        name: value for name, build in pairs if (value := build(scope, tally)) is not MISSING
    }


def _list(items: list[_Builder]) -> _Builder:
    return lambda scope, tally: [
        None if (value := build(scope, tally)) is MISSING else value for build in items
    ]
