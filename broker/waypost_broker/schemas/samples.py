"""Makes a small value that fits a schema, to stand in for an agent's output."""

import copy
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import ALL_TYPES, Node, at, common_types, exact, json_key, reachable
from waypost_broker.schemas.pattern_text import text_for

MAX_VALUES = 2000
"""How many values are tried for one sample, beyond which fields and items are left out."""
MAX_CHARACTERS = 200_000
"""How much text and copied example one sample may hold."""

_MAX_DEPTH = 24
_MAX_CHOICES = 16
_TYPE_PREFERENCE = ("object", "array", "string", "number", "integer", "boolean", "null")
_TYPE_CLUES = {
    "object": ("properties", "required", "additionalProperties", "minProperties"),
    "array": ("items", "prefixItems", "minItems", "contains"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_FORMATS = {
    "date-time": "2025-01-01T00:00:00Z",
    "date": "2025-01-01",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "json-pointer": "/sample",
    "relative-json-pointer": "0/sample",
    **dict.fromkeys(("email", "idn-email"), "sample@example.com"),
    **dict.fromkeys(("hostname", "idn-hostname"), "example.com"),
    **dict.fromkeys(("uri", "uri-reference", "uri-template", "iri", "iri-reference"), "https://example.com/"),
}


def sample(json_schema: dict[str, Any]) -> Any:
    """The same plain JSON for the same schema. Where no fitting value is found, it is a near miss."""
    graph = SchemaGraph(json_schema)
    return _Sampler(graph).value([graph.root], ())


class _Sampler:
    def __init__(self, graph: SchemaGraph) -> None:
        self._graph = graph
        self._values_left = MAX_VALUES
        self._characters_left = MAX_CHARACTERS
        self._depth = 0

    def value(self, nodes: list[Node], above: tuple[Node, ...], variant: int = 0) -> Any:
        """`above` holds the nodes of the enclosing values. Each `variant` differs, for unique items."""
        self._values_left -= 1
        misses = []
        for candidate in self._candidates(nodes, above, variant):
            if self._fits(nodes, candidate):
                return candidate
            misses.append(candidate)
            self._values_left -= len(misses) > 1
            if self._values_left <= 0:
                break
        return misses[-1] if misses else None

    def _fits(self, nodes: list[Node], value: Any) -> bool:
        return all(self._graph.accepts(node, value) for node in nodes)

    def _candidates(self, nodes: list[Node], above: tuple[Node, ...], variant: int) -> Iterator[Any]:
        for parts in itertools.islice(_choices(nodes, frozenset(), set(above)), _MAX_CHOICES):
            for given in itertools.islice(_given_values(parts), variant, variant + _MAX_CHOICES):
                if self._fits(nodes, given) and self._afford(len(repr(given))):
                    yield copy.deepcopy(given)
            is_repeat = not set(above).isdisjoint(parts)
            for json_type in _likely_types(parts, is_repeat):
                yield from self._made(json_type, parts, above, variant, is_repeat)

    def _made(
        self, json_type: str, parts: list[Node], above: tuple[Node, ...], variant: int, is_repeat: bool
    ) -> Iterator[Any]:
        inside = (*above, *parts)
        match json_type:
            case "null":
                yield None
            case "boolean":
                yield from (variant % 2 == 0, variant % 2 == 1)
            case "string":
                yield from self._strings(parts, variant)
            case "number" | "integer":
                yield from _numbers(parts, variant, whole=json_type == "integer")
            case _ if self._depth == _MAX_DEPTH:
                yield {} if json_type == "object" else []
            case _:
                build = self._object if json_type == "object" else self._array
                # Within a recursive schema only what is required is made, so that the value ends.
                for is_minimal in (True,) if is_repeat else (False, True):
                    self._depth += 1
                    value = build(parts, inside, variant, is_minimal)
                    self._depth -= 1
                    yield value

    def _object(self, parts: list[Node], inside: tuple[Node, ...], variant: int, is_minimal: bool) -> Any:
        required = dict.fromkeys(name for node in parts for name in node.required)
        declared = dict.fromkeys(name for node in parts for name in node.properties)
        fewest = min(int(max(_limits(parts, "minProperties"), default=0)), MAX_VALUES)
        extra = dict.fromkeys(f"field{number}" for number in range(1, fewest + 1))
        value: dict[str, Any] = {}
        for name in required | declared | extra:
            if name in required or len(value) < fewest or (name in declared and not is_minimal):
                if self._values_left <= 0 or not self._afford(len(name)):
                    break
                nodes = at(parts, name)
                member = self.value(nodes, inside, variant)
                if name in required or self._fits(nodes, member):
                    value[name] = member
        return {name: value[name] for name in declared | value if name in value}

    def _array(self, parts: list[Node], inside: tuple[Node, ...], variant: int, is_minimal: bool) -> Any:
        contained = [node.others["contains"] for node in parts if "contains" in node.others]
        wished = 0 if is_minimal else max([1, *(len(node.prefix_items) for node in parts)])
        length = min([max([wished, *_limits(parts, "minItems")]), *_limits(parts, "maxItems"), MAX_VALUES])
        is_unique = any(_limits(parts, "uniqueItems"))
        items: list[Any] = []
        while len(items) < length and self._values_left > 0:
            nodes = at(parts, len(items)) + ([] if items else contained)
            items.append(self.value(nodes, inside, variant + len(items) * is_unique))
        return items

    def _strings(self, parts: list[Node], variant: int) -> Iterator[str]:
        yield from (_FORMATS[name] for name in _limits(parts, "format") if name in _FORMATS)
        shortest = int(max(_limits(parts, "minLength"), default=0))
        longest = int(min(_limits(parts, "maxLength"), default=MAX_CHARACTERS))
        if not self._afford(shortest):
            shortest = 0
        suffix = str(variant + 1) if variant else ""
        plain = ("sample"[: max(longest - len(suffix), 0)] + suffix).ljust(shortest, "x")
        yield plain
        if _limits(parts, "pattern"):
            for pattern in _limits(parts, "pattern"):
                yield text_for(pattern)
                yield text_for(pattern, shortest)[:longest]
            yield plain

    def _afford(self, characters: int) -> bool:
        if characters > self._characters_left:
            return False
        self._characters_left -= characters
        return True


def _choices(nodes: list[Node], settled: frozenset[int], above: set[Node]) -> Iterator[list[Node]]:
    """All that applies along with the nodes, for each way to pick one branch of every union."""
    parts = reachable(nodes, lambda node: node.all_of)
    unions = [union for node in parts for union in node.unions.values() if id(union) not in settled]
    if not unions or len(settled) == _MAX_DEPTH:
        yield parts
        return

    def reluctance(branch: Node) -> tuple[bool, bool]:
        return not above.isdisjoint(reachable([branch], lambda node: node.all_of)), branch.types == {"null"}

    for branch in sorted(unions[0], key=reluctance):
        yield from _choices([*parts, branch], settled | {id(unions[0])}, above)


def _given_values(parts: list[Node]) -> Iterator[Any]:
    """The distinct values that the schema itself offers. A default of null shows nothing, so is skipped."""
    seen = set()
    for value in itertools.chain(
        *(examples for node in parts if isinstance(examples := node.written.get("examples"), list)),
        (node.written["default"] for node in parts if node.written.get("default") is not None),
        *(node.options.values() for node in parts if node.options),
    ):
        if (key := json_key(value)) not in seen:
            seen.add(key)
            yield value


def _likely_types(parts: list[Node], is_repeat: bool) -> list[str]:
    types = common_types(parts)
    ordered = [name for name in _TYPE_PREFERENCE if name in types]
    if types == ALL_TYPES:
        keywords = {keyword for node in parts for keyword in node.written}
        first = next((name for name, clues in _TYPE_CLUES.items() if keywords.intersection(clues)), "string")
        ordered.sort(key=lambda name: name != first)
    elif is_repeat:
        ordered.sort(key=lambda name: name != "null")
    return ordered


def _limits(parts: list[Node], keyword: str) -> list[Any]:
    return [node.assertions[keyword] for node in parts if keyword in node.assertions]


def _numbers(parts: list[Node], variant: int, *, whole: bool) -> Iterator[int | float]:
    """Numbers near 1, which unlike 0 can divide, or else near a bound."""

    def limits(*keywords: str) -> list[Fraction]:
        return [Fraction(exact(limit)) for keyword in keywords for limit in _limits(parts, keyword)]

    low = max(limits("minimum", "exclusiveMinimum"), default=None)
    high = min(limits("maximum", "exclusiveMaximum"), default=None)
    multiples = limits("multipleOf") + ([Fraction(1)] if whole else [])
    step = Fraction(
        math.lcm(*(multiple.numerator for multiple in multiples)),
        math.gcd(*(multiple.denominator for multiple in multiples)) or 1,
    )
    start = Fraction(1) if low is None else max(low, Fraction(1))
    is_capped = high is not None and high <= start
    count = math.floor((high or 0) / step) if is_capped else math.ceil(start / step)
    direction = -1 if is_capped else 1
    found = [(count + direction * offset) * step for offset in (variant, variant + 1, -1)]
    if low is not None and high is not None and not multiples:
        found.insert(2, low + (high - low) / (2 + variant))
    for number in found:
        yield int(number) if number.denominator == 1 or abs(number) > 2**53 else float(number)
