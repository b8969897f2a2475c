"""Turns a JSON Schema document of any draft into linked nodes, with its references resolved."""

import functools
import graphlib
from collections import deque
from typing import Any
from urllib.parse import unquote, urljoin

import jsonschema_rs

from waypost.errors import InvalidSchema
from waypost_broker.schemas import engine
from waypost_broker.schemas.engine import DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020
from waypost_broker.schemas.nodes import ALL_TYPES, Node, json_key, type_of
from waypost_broker.schemas.wording import Path, field_name, invalid_schema, shown

ASSERTED_TYPES = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number"),
    **dict.fromkeys(("minLength", "maxLength", "pattern", "format"), "string"),
    **dict.fromkeys(("minItems", "maxItems", "uniqueItems"), "array"),
    **dict.fromkeys(("minProperties", "maxProperties"), "object"),
}
"""The keywords of `Node.assertions`, and the type of value that each one constrains."""

_FIRST_DRAFTS = {
    **dict.fromkeys(("const", "contains", "propertyNames"), DRAFT_6),
    **dict.fromkeys(("if", "then", "else"), DRAFT_7),
    **dict.fromkeys(("minContains", "maxContains", "dependentRequired", "dependentSchemas"), DRAFT_2019),
    **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems", "$defs", "$anchor"), DRAFT_2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef", "$dynamicAnchor"), DRAFT_2020),
}
_ONLY_DRAFTS = {"contentEncoding": DRAFT_7, "contentMediaType": DRAFT_7, "$recursiveRef": DRAFT_2019}
_OTHER_APPLICATORS = (
    *("not", "if", "then", "else"),
    *("contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
)
_OTHER_ASSERTIONS = ("minContains", "maxContains", "contentEncoding", "contentMediaType")
_ROOT_BASE = "https://waypost.invalid/"


class SchemaGraph:
    """Raises InvalidSchema for a reference that leaves the document, leads nowhere or loops in place."""

    def __init__(self, json_schema: dict[str, Any]) -> None:
        self._json_schema = json_schema
        self.draft = engine.draft_of(json_schema)
        reader = _Reader(json_schema, self.draft)
        self.root = reader.read()
        self.nodes = _in_place_order(list(reader.nodes.values()))
        """Every node, each after those that it applies in place."""
        for node in self.nodes:
            node.types = _admitted_types(node)

    def accepts(self, node: Node, value: Any) -> bool:
        return self._subschemas.is_valid({str(node.number): value})

    @functools.cached_property
    def _subschemas(self) -> jsonschema_rs.Validator:
        locations = [node.location for node in sorted(self.nodes, key=lambda node: node.number)]
        return engine.compile_subschemas(self._json_schema, locations)


def _in_place_order(nodes: list[Node]) -> list[Node]:
    try:
        return list(graphlib.TopologicalSorter({node: node.in_place() for node in nodes}).static_order())
    except graphlib.CycleError as error:
        message = "a $ref cycle leads back here without entering a field or an item"
        raise invalid_schema([(field_name(error.args[1][0].location), message)]) from None


def _admitted_types(node: Node) -> frozenset[str]:
    types = node.own_types.intersection(*(part.types for part in node.all_of))
    for union in node.unions.values():
        types &= frozenset().union(*(branch.types for branch in union))
    if node.options is not None:
        types &= _with_integers({type_of(option) for option in node.options.values()})
    return types


def _with_integers(types: set[str]) -> frozenset[str]:
    return frozenset(types | {"integer"} if "number" in types else types)


class _Reader:
    def __init__(self, document: dict[str, Any], draft: int) -> None:
        self.nodes: dict[Path, Node] = {}
        self._document = document
        self._draft = draft
        self._checker = engine.AssertionChecker()
        self._resources: dict[str, Node] = {}
        self._anchors: dict[tuple[str, str], Node] = {}
        self._references: deque[tuple[Node, str, str]] = deque()

    def read(self) -> Node:
        root = self._node(self._document, (), _ROOT_BASE)
        while self._references:
            node, keyword, base = self._references.popleft()
            node.all_of.append(self._resolve(node, keyword, base))
        return root

    def _node(self, written: Any, location: Path, base: str) -> Node:
        if location in self.nodes:
            return self.nodes[location]
        node = Node(len(self.nodes), location, written if isinstance(written, dict) else {}, self._checker)
        self.nodes[location] = node
        if written is False:
            node.own_types = frozenset()
        if "$schema" in node.written and engine.draft_of(written, location) != self._draft:
            raise _problem(node, "$schema", "one schema cannot mix drafts")
        keywords = self._enforced_keywords(node.written)
        base = self._register(node, keywords, base)
        self._read_assertions(node, keywords)
        self._read_applicators(node, keywords, base)
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in keywords:
                self._references.append((node, keyword, base))
        return node

    def _enforced_keywords(self, written: dict[str, Any]) -> dict[str, Any]:
        if self._draft <= DRAFT_7 and "$ref" in written:
            return {keyword: written[keyword] for keyword in ("$ref", "definitions") if keyword in written}
        return {
            keyword: value
            for keyword, value in written.items()
            if _FIRST_DRAFTS.get(keyword, DRAFT_4) <= self._draft == _ONLY_DRAFTS.get(keyword, self._draft)
        }

    def _register(self, node: Node, keywords: dict[str, Any], base: str) -> str:
        """Record the names that references may use for this node, and return its base URI."""
        id_keyword = "id" if self._draft == DRAFT_4 else "$id"
        address, _, fragment = keywords.get(id_keyword, "").partition("#")
        if address or not node.location:
            base = _joined(base, address, node, id_keyword)
            if self._resources.setdefault(base, node) is not node:
                raise _problem(node, id_keyword, "another subschema has the same id")
        for anchor in (fragment, keywords.get("$anchor", ""), keywords.get("$dynamicAnchor", "")):
            is_name = anchor and not anchor.startswith("/")
            if is_name and self._anchors.setdefault((base, anchor), node) is not node:
                raise invalid_schema([(field_name(node.location), f"the anchor {shown(anchor)} is taken")])
        return base

    def _read_assertions(self, node: Node, keywords: dict[str, Any]) -> None:
        if "type" in keywords:
            names = keywords["type"]
            node.own_types = ALL_TYPES & _with_integers({names} if isinstance(names, str) else set(names))
        if "enum" in keywords:
            node.options = {json_key(option): option for option in keywords["enum"]}
        if "const" in keywords:
            key = json_key(keywords["const"])
            node.options = {key: keywords["const"]} if node.options is None or key in node.options else {}
        node.required = keywords.get("required", [])
        node.other_assertions = {name: keywords[name] for name in _OTHER_ASSERTIONS if name in keywords}
        assertions = {
            name: keywords[name] for name in ASSERTED_TYPES if keywords.get(name, False) is not False
        }
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if assertions.get(flag) is True:
                assertions[flag] = assertions.pop(bound)
        if assertions.get("format") not in engine.FORMATS[self._draft]:
            assertions.pop("format", None)
        node.assertions = assertions

    def _read_applicators(self, node: Node, keywords: dict[str, Any], base: str) -> None:
        def one(keyword: str) -> Node:
            return self._node(keywords[keyword], (*node.location, keyword), base)

        def member(keyword: str, key: str | int) -> Node:
            return self._node(keywords[keyword][key], (*node.location, keyword, key), base)

        def sequence(keyword: str) -> list[Node]:
            return [member(keyword, index) for index in range(len(keywords.get(keyword, ())))]

        def named(keyword: str) -> dict[str, Node]:
            return {name: member(keyword, name) for name in keywords.get(keyword, ())}

        def unless_anything(keyword: str) -> Node | None:
            return None if keywords.get(keyword, True) in (True, {}) else one(keyword)

        named("$defs")
        named("definitions")
        node.all_of = sequence("allOf")
        node.unions = {keyword: sequence(keyword) for keyword in ("anyOf", "oneOf") if keyword in keywords}
        node.properties = named("properties")
        node.pattern_properties = named("patternProperties")
        node.additional_properties = unless_anything("additionalProperties")
        if isinstance(keywords.get("items"), list):
            node.prefix_items, node.items = sequence("items"), unless_anything("additionalItems")
        else:
            node.prefix_items, node.items = sequence("prefixItems"), unless_anything("items")
        node.others = {keyword: one(keyword) for keyword in _OTHER_APPLICATORS if keyword in keywords}
        node.dependent_schemas = named("dependentSchemas")
        node.dependent_required = dict(keywords.get("dependentRequired", {}))
        for name, dependency in keywords.get("dependencies", {}).items():
            if name in node.dependent_required or name in node.dependent_schemas:
                raise _problem(node, "dependencies", f"{shown(name)} is under a dependent* keyword as well")
            if isinstance(dependency, list):
                node.dependent_required[name] = dependency
            else:
                node.dependent_schemas[name] = member("dependencies", name)

    def _resolve(self, node: Node, keyword: str, base: str) -> Node:
        reference = node.written[keyword]
        if not isinstance(reference, str):
            raise _problem(node, keyword, "must be a string")
        # Within a single resource a dynamic reference can only reach what a plain one would.
        if keyword != "$ref" and len(self._resources) > 1:
            raise _problem(node, keyword, "is not supported in a schema with nested $id")
        address, _, fragment = reference.partition("#")
        uri = _joined(base, address, node, keyword)
        if uri not in self._resources:
            cause = "is outside this schema, and remote and file references are never fetched"
            raise _problem(node, keyword, f"{shown(reference)} {cause}; copy it into $defs")
        fragment = unquote(fragment)
        if fragment and not fragment.startswith("/"):
            target = self._anchors.get((uri, fragment))
        else:
            target = self._follow_pointer(uri, fragment)
        if target is None:
            raise _problem(node, keyword, f"{shown(reference)} leads to no subschema")
        return target

    def _follow_pointer(self, uri: str, pointer: str) -> Node | None:
        resource = self._resources[uri]
        location = resource.location
        written: Any = resource.written
        for token in pointer.split("/")[1:]:
            step: str | int = token.replace("~1", "/").replace("~0", "~")
            if isinstance(written, list) and token.isascii() and token.isdigit() and len(token) < 10:
                step = int(token)
            try:
                written, location = written[step], (*location, step)
            except (LookupError, TypeError):
                return None
        if not isinstance(written, dict | bool):
            return None
        if location not in self.nodes and isinstance(written, dict):
            # Under a keyword that the draft does not know, so nothing has checked it yet.
            engine.check_against_metaschema(written, self._draft, location)
        return self._node(written, location, uri)


def _joined(base: str, address: str, node: Node, keyword: str) -> str:
    try:
        return urljoin(base, address)
    except ValueError:
        raise _problem(node, keyword, f"{shown(address)} is not a URI") from None


def _problem(node: Node, keyword: str, message: str) -> InvalidSchema:
    return invalid_schema([(field_name((*node.location, keyword)), message)])
