"""Reads a mapping as it was written into a tree of rules, and reports its faults."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.language import Expression
from waypost_broker.expressions.lexer import name_end
from waypost_broker.expressions.limits import MAX_MAPPING_DEPTH
from waypost_broker.expressions.parser import parse
from waypost_broker.expressions.patterns import PatternCompiler
from waypost_broker.expressions.values import Path, is_unicode

Report = Callable[[Path, str, int], object]
"""Takes a fault's location, message and column."""

OVERLAP = "overlaps another mapped field; map either the whole or its parts"
_TOO_DEEP = f"the mapping nests deeper than {MAX_MAPPING_DEPTH} levels"
_SUBSCRIPT = re.compile(r'\[(?:(?P<index>[0-9]{1,9})|(?P<quoted>"(?:[^"\\]|\\["\\])*+"))\]')


@dataclass(frozen=True, slots=True)
class Rule:
    """On its own, stands for a rule whose fault has been reported."""

    location: Path


@dataclass(frozen=True, slots=True)
class Constant(Rule):
    value: Any


@dataclass(frozen=True, slots=True)
class Computed(Rule):
    expression: Expression


@dataclass(frozen=True, slots=True)
class Items(Rule):
    rules: tuple[Rule, ...]


@dataclass(frozen=True, slots=True)
class Entry:
    field: Path
    """Relative to the object that has the entry."""
    rule: Rule
    overlaps: bool


@dataclass(frozen=True, slots=True)
class Fields(Rule):
    entries: tuple[Entry, ...]

    @property
    def builds_list(self) -> bool:
        """Whether the keys are indexes, such as `[0]`."""
        return bool(self.entries) and isinstance(self.entries[0].field[0], int)


def key_path(key: str) -> Path:
    """The steps of a key such as `address.lines[0]` or `["a.b"]`. Any other key is one name."""
    text = key if key.startswith("[") else f".{key}"
    steps: list[str | int] = []
    position = 0
    while position < len(text):
        if text[position] == "." and (end := name_end(text, position + 1)) > position + 1:
            steps.append(text[position + 1 : end])
            position = end
        elif match := _SUBSCRIPT.match(text, position):
            steps.append(int(match["index"]) if match["index"] else json.loads(match["quoted"], strict=False))
            position = match.end()
        else:
            return (key,)
    return tuple(steps)


class RuleReader:
    def __init__(self, report: Report, allow_root: bool) -> None:
        self._report = report
        self._allow_root = allow_root
        self._patterns = PatternCompiler()

    def read(self, written: Any, location: Path = (), depth: int = 0) -> Rule:
        try:
            return self._rule(written, location, depth)
        except ExpressionError as error:
            self._report(location, error.message, error.column)
            return Rule(location)

    def _rule(self, written: Any, location: Path, depth: int) -> Rule:
        if depth > MAX_MAPPING_DEPTH:
            raise ExpressionError(_TOO_DEEP)
        if isinstance(written, str) and written.startswith(("$.", "$[")):
            return self._computed(written, location)
        if isinstance(written, list):
            rules = (self.read(item, (*location, index), depth + 1) for index, item in enumerate(written))
            return Items(location, tuple(rules))
        if not isinstance(written, dict):
            return Constant(location, _exact(written, depth))
        if written.keys() == {"const"}:
            return Constant(location, _exact(written["const"], depth))
        if written.keys() == {"expr"}:
            return self._computed(written["expr"], location)
        return self._fields(written, location, depth)

    def _computed(self, text: Any, location: Path) -> Computed:
        if not isinstance(text, str):
            raise ExpressionError("`expr` must be a string that holds an expression")
        return Computed(location, Expression(text, parse(text, self._patterns, allow_root=self._allow_root)))

    def _fields(self, written: dict[Any, Any], location: Path, depth: int) -> Fields:
        _check_keys(written)
        entries = []
        mapped: set[Path] = set()
        # For each field that keys reach into, whether they take it for a list.
        parents: dict[Path, bool] = {}
        for key, member in written.items():
            field = key_path(key)
            if depth + len(field) > MAX_MAPPING_DEPTH:
                self._report((*location, key), _TOO_DEEP, 0)
                continue
            own_parents = {field[:length]: isinstance(step, int) for length, step in enumerate(field)}
            overlaps = (
                field in mapped
                or field in parents
                or any(
                    path in mapped or parents.get(path, kind) != kind for path, kind in own_parents.items()
                )
            )
            if overlaps:
                self._report((*location, key), OVERLAP, 0)
            else:
                mapped.add(field)
                parents |= own_parents
            entries.append(Entry(field, self.read(member, (*location, key), depth + len(field)), overlaps))
        self._report_gaps(entries, mapped | parents.keys())
        return Fields(location, tuple(entries))

    def _report_gaps(self, entries: list[Entry], present: set[Path]) -> None:
        for entry in entries:
            for length, step in enumerate(entry.field):
                if isinstance(step, int) and step and (*entry.field[:length], step - 1) not in present:
                    self._report(entry.rule.location, f"leaves a gap: item {step - 1} is not mapped", 0)


def _check_keys(written: dict[Any, Any]) -> None:
    if not all(isinstance(key, str) and is_unicode(key) for key in written):
        raise ExpressionError("the keys of an object must be text")


def _exact(constant: Any, depth: int) -> Any:
    """A copy of the constant, with Decimal for float."""
    if depth > MAX_MAPPING_DEPTH:
        raise ExpressionError(_TOO_DEEP)
    match constant:
        case None | int():
            return constant
        case str() if is_unicode(constant):
            return constant
        case float() if math.isfinite(constant):
            return Decimal(repr(constant))
        case Decimal() if constant.is_finite() and math.isfinite(constant):
            return constant
        case list():
            return [_exact(item, depth + 1) for item in constant]
        case dict():
            _check_keys(constant)
            return {name: _exact(member, depth + 1) for name, member in constant.items()}
    raise ExpressionError("the constant is not a JSON value, or is a number out of range")
