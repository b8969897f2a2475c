"""Reads a definition from plain JSON values. A bad value is reported and left out, and reading goes on."""

from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from waypost.v1.flow_definition_pb2 import FlowDefinition
from waypost_broker import payloads, protojson
from waypost_broker.flows.problems import Place, Problems
from waypost_broker.schemas.wording import shown, suggestion

_MAX_ITEMS = {"nodes": 200, "edges": 1000}
_MAX_OTHER_ITEMS = 100


def read_definition(document: Any, problems: Problems) -> FlowDefinition:
    if isinstance(document, dict):
        document = {name: value for name, value in document.items() if name != "$schema"}
    definition = FlowDefinition(**_fields(FlowDefinition.DESCRIPTOR, document, (), problems))
    problems.node_ids = [node.node_id for node in definition.nodes]
    return definition


def _fields(descriptor: Any, given: Any, place: Place, problems: Problems) -> dict[str, Any]:
    if not isinstance(given, dict):
        problems.unreadable(place, "must be an object")
        return {}
    known, values = {field.name: field for field in descriptor.fields}, {}
    for name, value in given.items():
        if not (field := known.get(name)):
            advice = suggestion(name, known) or f"; it takes {', '.join(known)}"
            problems.add("unknown-key", (*place, name), f"unknown key {shown(name)}{advice}")
        elif name == "when" and value == "":
            problems.unreadable((*place, name), "is empty; leave it out for no condition")
        elif value is not None:
            values[name] = (_list if field.is_repeated else _value)(field, value, (*place, name), problems)
        elif name == "approval":
            # A bare `approval:` in YAML must not leave the node unguarded.
            values[name] = {}
    return values


def _list(field: FieldDescriptor, given: Any, place: Place, problems: Problems) -> list[Any]:
    most = _MAX_ITEMS.get(field.name, _MAX_OTHER_ITEMS)
    if not isinstance(given, list) or len(given) > most:
        problems.unreadable(place, f"must be a list of at most {most} items")
        return []
    items = (_value(field, item, (*place, index), problems) for index, item in enumerate(given))
    return ["" if item is None else item for item in items]


def _value(field: FieldDescriptor, given: Any, place: Place, problems: Problems) -> Any:
    if not (scalar := protojson.scalar_of(field)):
        return _fields(field.message_type, given, place, problems)
    if field.enum_type and isinstance(given, str):
        given = given.lower()
    try:
        return scalar.read(scalar.decoder.decode(payloads.encode(given)))
    except (msgspec.DecodeError, KeyError, ValueError):
        is_unquoted = field.type == field.TYPE_STRING and not isinstance(given, str)
        expected = "text, in quotes" if is_unquoted else scalar.expected
        is_text = isinstance(given, str) and scalar.schema.get("type") != "string"
        problems.unreadable(place, f"must be {expected}, not text" if is_text else f"must be {expected}")
        return None
