"""Refuses a schema that would take the validator unbounded time, memory or stack."""

import re
from collections import defaultdict
from typing import Any

from waypost.errors import InvalidSchema
from waypost_broker.schemas import engine
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import Node, reachable
from waypost_broker.schemas.wording import field_name, invalid_schema, shown

_MAX_IN_PLACE_DEPTH = 32
_MAX_IN_PLACE_SUBSCHEMAS = 10_000
_MAX_UNEVALUATED_NESTING = 6
_MAX_SLOW_OPTIONS = 256
_PATTERN_BUDGET_MEBIBYTES = 64
_PATTERN_SIZE_STEPS = (2**15, 2**17, 2**19, 2**21, engine.MAX_PATTERN_BYTES)

_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_BACKREFERENCE = re.compile(r"\\[1-9]|\\k<|\(\?P=")


def check_json_schema(json_schema: dict[str, Any]) -> None:
    """Raise InvalidSchema unless the schema is well-formed, self-contained, cheap to run and compiles."""
    engine.check_against_metaschema(json_schema, engine.draft_of(json_schema))
    nodes = SchemaGraph(json_schema).nodes
    _check_fan_out(nodes)
    _check_unevaluated_nesting(nodes)
    check_enums(nodes)
    _check_patterns(nodes)
    engine.compile_schema(json_schema)


class PatternChecker:
    """Tries the patterns of one schema, within a budget, since a short one can compile to megabytes."""

    def __init__(self) -> None:
        self._problems: dict[str, str] = {}
        self._bytes_left = _PATTERN_BUDGET_MEBIBYTES * 2**20

    def problem(self, pattern: str) -> str:
        """Why the pattern cannot be used, or ''."""
        if pattern not in self._problems:
            self._problems[pattern] = self._try(pattern)
        return self._problems[pattern]

    def _try(self, pattern: str) -> str:
        # The library does not tell a pattern's size, only whether it fits a limit.
        for size in _PATTERN_SIZE_STEPS:
            if size > self._bytes_left:
                return (
                    f"the schema's patterns compile to over {_PATTERN_BUDGET_MEBIBYTES} MiB; "
                    "replace long repeats such as {1,500} with a length limit"
                )
            if _compiles(pattern, size):
                self._bytes_left -= size
                return ""
        self._bytes_left -= engine.MAX_PATTERN_BYTES
        if _LOOKAROUND.search(pattern):
            cause = "uses lookaround, which cannot be matched in linear time"
        elif _BACKREFERENCE.search(pattern):
            cause = "uses a backreference, which cannot be matched in linear time"
        else:
            cause = "is not a regular expression, or repeats too much to compile"
        return f"the pattern {shown(pattern)} {cause}"


def _compiles(pattern: str, max_bytes: int) -> bool:
    try:
        engine.compile_schema({"pattern": pattern}, max_pattern_bytes=max_bytes)
    except InvalidSchema:
        return False
    return True


def _check_patterns(nodes: list[Node]) -> None:
    checker = PatternChecker()
    problems = []
    for node in nodes:
        patterns = [("patternProperties", pattern) for pattern in node.pattern_properties]
        if "pattern" in node.assertions:
            patterns.append(("pattern", node.assertions["pattern"]))
        for keyword, pattern in patterns:
            if problem := checker.problem(pattern):
                problems.append((field_name((*node.location, keyword)), problem))
    if problems:
        raise invalid_schema(problems)


def check_enums(nodes: list[Node]) -> None:
    """The validator looks up text and small integers, but compares a value with each other option in turn."""
    for node in nodes:
        options = (node.options or {}).values()
        is_text = all(option is None or isinstance(option, str) for option in options)
        is_whole = all(option is None or (type(option) is int and abs(option) < 2**63) for option in options)
        if len(options) > _MAX_SLOW_OPTIONS and not (is_text or is_whole):
            message = (
                f"an enum of over {_MAX_SLOW_OPTIONS} values must hold only text, or only 64-bit integers"
            )
            raise invalid_schema([(field_name((*node.location, "enum")), message)])


def _check_fan_out(nodes: list[Node]) -> None:
    """Bound the work on one value. The validator remembers what a `$ref` said of a field or an item."""
    depths: dict[Node, int] = {}
    counts: dict[Node, int] = {}
    for node in nodes:
        parts = node.in_place()
        depths[node] = 1 + max((depths[part] for part in parts), default=0)
        counts[node] = 1 + sum(counts[part] for part in parts)
        if depths[node] > _MAX_IN_PLACE_DEPTH:
            message = f"$ref and combinators chain more than {_MAX_IN_PLACE_DEPTH} deep on one value"
            raise invalid_schema([(field_name(node.location), message)])
        if counts[node] > _MAX_IN_PLACE_SUBSCHEMAS:
            message = f"$ref and combinators fan out to over {_MAX_IN_PLACE_SUBSCHEMAS} checks of one value"
            raise invalid_schema([(field_name(node.location), message)])


def _check_unevaluated_nesting(nodes: list[Node]) -> None:
    """An `unevaluated` keyword runs its sibling subschemas again, so each level of it doubles the work."""
    doubling = [
        node
        for node in nodes
        if node.others.keys() & {"unevaluatedProperties", "unevaluatedItems"}
        and (node.in_place() or "contains" in node.others)
    ]
    parents: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for child in node.children().values():
            parents[child].append(node)
    for _ in range(_MAX_UNEVALUATED_NESTING):
        above = set(reachable((parent for node in doubling for parent in parents[node]), parents.__getitem__))
        doubling = [node for node in doubling if node in above]
    if doubling:
        message = (
            "unevaluatedProperties or unevaluatedItems beside $ref or a combinator takes exponential time "
            f"when recursive or nested over {_MAX_UNEVALUATED_NESTING} deep; "
            "use additionalProperties or items"
        )
        raise invalid_schema([(field_name(doubling[0].location), message)])
