"""Compiles the short field format to JSON Schema 2020-12."""

from collections.abc import Callable, Collection
from typing import Any

from waypost_broker.schemas import engine
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import Node, exact
from waypost_broker.schemas.safety import PatternChecker, check_enums
from waypost_broker.schemas.validation import ALLOW_SECRET, explain
from waypost_broker.schemas.wording import MAX_REPORTED, Path, field_name, shown, suggestion

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "any")
_NUMERIC = ("number", "integer")

_Kind = tuple[str, Callable[[Any], bool]]
_TEXT: _Kind = ("text", lambda value: isinstance(value, str))
_FLAG: _Kind = ("true or false", lambda value: isinstance(value, bool))
_NUMBER: _Kind = ("a number", lambda value: type(value) in (int, float))
_COUNT: _Kind = ("a whole number, 0 or more", lambda value: type(value) is int and 0 <= value < 2**63)
_LIST: _Kind = ("a list", lambda value: isinstance(value, list))
_OPTIONS: _Kind = ("a list of one or more values", lambda value: isinstance(value, list) and bool(value))
_ITEMS: _Kind = ("a type name or a field without a name", lambda value: isinstance(value, str | dict))
_ANYTHING: _Kind = ("a value", lambda value: True)

# Each key: what its value must be, and the field types that it fits.
_KEYS: dict[str, tuple[_Kind, Collection[str]]] = {
    "name": (_TEXT, _TYPES),
    "type": (_TEXT, _TYPES),
    "required": (_FLAG, _TYPES),
    "description": (_TEXT, _TYPES),
    "default": (_ANYTHING, _TYPES),
    "enum": (_OPTIONS, _TYPES),
    "nullable": (_FLAG, [name for name in _TYPES if name != "any"]),
    "allow_secret": (_FLAG, _TYPES),
    "min": (_NUMBER, _NUMERIC),
    "max": (_NUMBER, _NUMERIC),
    "min_length": (_COUNT, ["string"]),
    "max_length": (_COUNT, ["string"]),
    "pattern": (_TEXT, ["string"]),
    "format": (_TEXT, ["string"]),
    "min_items": (_COUNT, ["array"]),
    "max_items": (_COUNT, ["array"]),
    "items": (_ITEMS, ["array"]),
    "fields": (_LIST, ["object"]),
    "additional_fields": (_FLAG, ["object"]),
}
_ITEM_KEYS = [key for key in _KEYS if key not in ("name", "required")]
_KEYWORDS = {
    "description": "description",
    "min": "minimum",
    "max": "maximum",
    "min_length": "minLength",
    "max_length": "maxLength",
    "pattern": "pattern",
    "format": "format",
    "min_items": "minItems",
    "max_items": "maxItems",
    "allow_secret": ALLOW_SECRET,
}
_RANGES = (("min", "max"), ("min_length", "max_length"), ("min_items", "max_items"))

# Words from other languages that are spelled too differently for a suggestion to find.
_FAMILIAR_KEYS = {keyword: key for key, keyword in _KEYWORDS.items()} | {
    "properties": "fields",
    "additionalProperties": "additional_fields",
}
_FAMILIAR_TYPES = {"float": "number", "double": "number", "text": "string", "list": "array", "dict": "object"}
_BOUND_ADVICE = {
    (bound, type_name): f"; use {bound}_{unit}"
    for bound in ("min", "max")
    for type_name, unit in (("string", "length"), ("array", "items"))
}


def compile_fields(document: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The JSON Schema for a document's `fields` and `additional_fields`, and each (field, problem)."""
    compiler = _Compiler()
    body: dict[str, Any] = {key: document[key] for key in ("fields", "additional_fields") if key in document}
    schema = compiler.field({"type": "object", **body}, "", _KEYS)
    compiler.check_declared_values(schema)
    return {"$schema": engine.METASCHEMAS[engine.DRAFT_2020], **schema}, compiler.problems


class _Compiler:
    """Leaves out whatever it reports, so the schemas that it builds always compile."""

    def __init__(self) -> None:
        self.problems: list[tuple[str, str]] = []
        self._patterns = PatternChecker()

    def field(self, written: dict[str, Any], where: str, known_keys: Collection[str]) -> dict[str, Any]:
        type_name = self._type_name(written, where)
        spec = self._usable_keys(written, type_name, where, known_keys)
        self._drop_bad_constraints(spec, where)
        schema: dict[str, Any] = {}
        if type_name not in (None, "any"):
            schema["type"] = [type_name, "null"] if spec.get("nullable") else type_name
        schema |= {word: spec[key] for key, word in _KEYWORDS.items() if spec.get(key, False) is not False}
        if "fields" in spec:
            schema |= self._members(spec["fields"], where)
        if spec.get("additional_fields") is False:
            schema["additionalProperties"] = False
        if "items" in spec:
            item = {"type": spec["items"]} if isinstance(spec["items"], str) else spec["items"]
            schema["items"] = self.field(item, f"{where}[]", _ITEM_KEYS)
        if "enum" in spec:
            adds_null = spec.get("nullable") and None not in spec["enum"]
            schema["enum"] = [*spec["enum"], None] if adds_null else spec["enum"]
        if "default" in spec:
            schema["default"] = spec["default"]
        return schema

    def check_declared_values(self, schema: dict[str, Any]) -> None:
        """Report each default and enum value that breaks its own field."""
        graph = SchemaGraph(schema)
        check_enums(graph.nodes)
        pending: list[tuple[Node, Path, str]] = [(graph.root, (), "")]
        for node, path, where in pending:
            declared = [("enum value", option) for option in node.written.get("enum", ())]
            if "default" in node.written:
                declared.append(("default", node.written["default"]))
            for role, value in declared:
                if len(self.problems) >= MAX_REPORTED:
                    return
                for violation in explain(graph, [node], value, path):
                    part = "" if violation.field == field_name(path) else f" at {violation.field}"
                    is_bare = node.written.get("type") == "string" and not isinstance(
                        value, str | list | dict
                    )
                    advice = "; put it in quotes" if is_bare else ""
                    self._report(where, f"{role}{part} {violation.message}{advice}")
            for name, child in node.properties.items():
                pending.append((child, (*path, name), _child(where, field_name([name]))))
            if node.items:
                pending.append((node.items, (*path, 0), f"{where}[]"))

    def _members(self, fields: list[Any], parent: str) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        required = []
        for index, written in enumerate(fields):
            if len(self.problems) >= MAX_REPORTED:
                break
            position = _child(parent, f"fields[{index}]")
            if not isinstance(written, dict):
                self._report(position, f"a field is a mapping with a name and a type, not {shown(written)}")
                continue
            name = written.get("name", "")
            if name == "":
                self._report(position, "name is missing")
            if not name or not isinstance(name, str):
                self.field(written, position, _KEYS)
                continue
            where = _child(parent, field_name([name]))
            if name in properties:
                self._report(where, "duplicate field name")
            elif written.get("required") is True:
                required.append(name)
            properties[name] = self.field(written, where, _KEYS)
        return {"properties": properties} | ({"required": sorted(required)} if required else {})

    def _type_name(self, written: dict[str, Any], where: str) -> str | None:
        name = written.get("type")
        if "type" not in written:
            self._report(where, f"type is missing; use one of {', '.join(_TYPES)}")
        elif isinstance(name, str):
            if name.lower() in _TYPES:
                return name.lower()
            advice = suggestion(_FAMILIAR_TYPES.get(name.lower(), name), _TYPES)
            self._report(where, f"unknown type {shown(name)}{advice or '; use one of ' + ', '.join(_TYPES)}")
        return None

    def _usable_keys(
        self, written: dict[str, Any], type_name: str | None, where: str, known_keys: Collection[str]
    ) -> dict[str, Any]:
        usable = {}
        for key, value in written.items():
            if len(self.problems) >= MAX_REPORTED:
                break
            if key not in known_keys:
                advice = suggestion(_FAMILIAR_KEYS.get(key, key), known_keys)
                self._report(where, f"unknown key {shown(key)}{advice}")
                continue
            (kind, is_of_kind), fitting_types = _KEYS[key]
            if not is_of_kind(value):
                self._report(where, f"{key} must be {kind}, got {shown(value)}")
            elif type_name and type_name not in fitting_types:
                advice = _BOUND_ADVICE.get((key, type_name), "")
                self._report(where, f"{key} does not apply to type {type_name}{advice}")
            else:
                usable[key] = value
        return usable

    def _drop_bad_constraints(self, spec: dict[str, Any], where: str) -> None:
        for low, high in _RANGES:
            if low in spec and high in spec and exact(spec[low]) > exact(spec[high]):
                self._report(where, f"{low} {shown(spec.pop(low))} is above {high} {shown(spec.pop(high))}")
        if "pattern" in spec and (problem := self._patterns.problem(spec["pattern"])):
            self._report(where, problem)
            del spec["pattern"]
        formats = engine.FORMATS[engine.DRAFT_2020]
        if "format" in spec and spec["format"] not in formats:
            unknown = spec.pop("format")
            self._report(where, f"unknown format {shown(unknown)}{suggestion(unknown, formats)}")

    def _report(self, where: str, message: str) -> None:
        self.problems.append((where or "$", message))


def _child(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent and not name.startswith("[") else parent + name
