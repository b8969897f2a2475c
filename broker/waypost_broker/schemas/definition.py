"""Reads a schema document, in any accepted form, into a named and checked JSON Schema."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from waypost_broker import checks
from waypost_broker.documents import parse_document, stripped_newlines_hint
from waypost_broker.schemas.field_format import compile_fields
from waypost_broker.schemas.graph import ASSERTED_TYPES
from waypost_broker.schemas.nodes import ALL_TYPES
from waypost_broker.schemas.safety import check_json_schema
from waypost_broker.schemas.wording import MAX_REPORTED, field_name, invalid_schema, shown, suggestion

_MAX_NAME_LENGTH = 128
_RESERVED_NAMES = ("validate", "compare")
_NAME_RULE = "must be 1 to 128 of A-Z, a-z, 0-9, '_', '.' and '-', starting with a letter or digit"

_HEADER_KEYS = ("type", "id", "description")
_FIELD_FORMAT_KEYS = (*_HEADER_KEYS, "fields", "additional_fields")
_WRAPPER_KEYS = (*_HEADER_KEYS, "json_schema")
_JSON_SCHEMA_KEYS = {
    *("$schema", "$id", "$ref", "$defs", "definitions", "enum", "const", "required"),
    *("properties", "patternProperties", "additionalProperties", "propertyNames", "items", "prefixItems"),
    *("allOf", "anyOf", "oneOf", "not", "if", "contains", "dependentRequired", "dependentSchemas"),
    *ASSERTED_TYPES,
}

_Problems = list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class SchemaDefinition:
    type_name: str
    chosen_id: str
    """The id that the document asks for, or ''."""
    description: str
    json_schema: dict[str, Any]


def parse_schema(source: bytes, *, type_name: str = "", max_bytes: int = 262144) -> SchemaDefinition:
    """Raises MalformedInput, TooLarge or InvalidSchema. A large document can take seconds."""
    document = parse_document(source, what="schema", max_bytes=max_bytes)
    if not isinstance(document, dict):
        problem = f"a schema is a mapping, not {shown(document)}.{stripped_newlines_hint(source)}"
        raise invalid_schema([("$", problem)])
    if _is_json_schema(document):
        return _from_json_schema(document, type_name)

    wrapped = "json_schema" in document
    problems = _header_problems(document, type_name, _WRAPPER_KEYS if wrapped else _FIELD_FORMAT_KEYS)
    if wrapped:
        json_schema = document["json_schema"]
        if not isinstance(json_schema, dict):
            problems.append(("json_schema", f"must be a mapping, got {shown(json_schema)}"))
    else:
        if "fields" not in document:
            problems.append(("fields", f"is missing.{stripped_newlines_hint(source)}"))
        json_schema, field_problems = compile_fields(document)
        problems += field_problems
    if problems:
        raise invalid_schema(problems)
    check_json_schema(json_schema)
    description = document.get("description", json_schema.get("description", ""))
    return SchemaDefinition(document.get("type", type_name), document.get("id", ""), description, json_schema)


def _is_json_schema(document: dict[str, Any]) -> bool:
    """JSON Schema ignores unknown keys, so a mistyped field format must not pass for it."""
    if "json_schema" in document or "fields" in document:
        return False
    if not _JSON_SCHEMA_KEYS.isdisjoint(document):
        return True
    declared = document.get("type", [])
    names_json_type = isinstance(declared, list) or (isinstance(declared, str) and declared in ALL_TYPES)
    annotations = {*_HEADER_KEYS, "title", "default", "examples"}
    return names_json_type and all(key in annotations or key.startswith(("$", "x-")) for key in document)


def _header_problems(document: dict[str, Any], type_name: str, known_keys: tuple[str, ...]) -> _Problems:
    unknown_keys = [key for key in document if key not in known_keys][:MAX_REPORTED]
    problems = [
        (field_name([key]), f"unknown key{suggestion(key, (*known_keys, 'json_schema'))}")
        for key in unknown_keys
    ]
    name = document.get("type", type_name)
    problems += _name_problems("type", name) if name != "" else [("type", "is missing; it names the schema")]
    if type_name and name != type_name:
        problems.append(("type", f"is {shown(name)}, but the request names the schema {shown(type_name)}"))
    if "id" in document:
        problems += _name_problems("id", document["id"])
    if not isinstance(document.get("description", ""), str):
        problems.append(("description", f"must be text, got {shown(document['description'])}"))
    return problems


def _from_json_schema(document: dict[str, Any], type_name: str) -> SchemaDefinition:
    chosen_id = document.pop("id") if _looks_like_name(document.get("id")) else ""
    problems = _name_problems("type", type_name) if type_name else []
    problems += _name_problems("id", chosen_id) if chosen_id else []
    if problems:
        raise invalid_schema(problems)
    check_json_schema(document)
    description = document.get("description", "")
    return SchemaDefinition(type_name or _derived_name(document), chosen_id, description, document)


def _derived_name(json_schema: dict[str, Any]) -> str:
    address = json_schema.get("$id", json_schema.get("id"))
    last_segment = ""
    if isinstance(address, str):
        last_segment = re.split("[/:]", re.split("[#?]", address)[0].rstrip("/"))[-1]
        last_segment = re.sub(r"(\.schema)?\.(json|ya?ml)$", "", last_segment)
    for text in (json_schema.get("title", ""), last_segment):
        # Dropping letters outside ASCII would give different titles the same name.
        if not _looks_like_name(text) and text.isascii():
            text = "_".join(re.findall("[a-z0-9]+", text.lower()))[:_MAX_NAME_LENGTH]
        if not _name_problems("type", text):
            return str(text)
    content = json.dumps(json_schema, sort_keys=True).encode()
    return f"schema_{hashlib.sha256(content).hexdigest()[:12]}"


def _looks_like_name(value: Any) -> bool:
    return isinstance(value, str) and checks.is_name(value)


def _name_problems(key: str, value: Any) -> _Problems:
    if not isinstance(value, str):
        return [(key, f"must be text, got {shown(value)}")]
    if not _looks_like_name(value):
        return [(key, f"{shown(value)} {_NAME_RULE}")]
    return [(key, f"{shown(value)} is reserved")] if value in _RESERVED_NAMES else []
