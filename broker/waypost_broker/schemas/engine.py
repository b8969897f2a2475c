"""The only place that configures jsonschema-rs: offline, linear-time patterns, formats checked."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn
from urllib.parse import quote

import jsonschema_rs

from waypost_broker.schemas.wording import Path, field_name, invalid_schema, shortened, shown

DRAFT_4 = jsonschema_rs.Draft4
DRAFT_6 = jsonschema_rs.Draft6
DRAFT_7 = jsonschema_rs.Draft7
DRAFT_2019 = jsonschema_rs.Draft201909
DRAFT_2020 = jsonschema_rs.Draft202012

METASCHEMAS = {
    DRAFT_4: "http://json-schema.org/draft-04/schema#",
    DRAFT_6: "http://json-schema.org/draft-06/schema#",
    DRAFT_7: "http://json-schema.org/draft-07/schema#",
    DRAFT_2019: "https://json-schema.org/draft/2019-09/schema",
    DRAFT_2020: "https://json-schema.org/draft/2020-12/schema",
}
FORMATS = {draft: frozenset(jsonschema_rs.known_formats(draft)) for draft in METASCHEMAS}

MAX_PATTERN_BYTES = 10 * 1024 * 1024
"""The most memory that one compiled pattern may take."""

_SCHEME_AND_FRAGMENT = re.compile(r"^https?://|#$")
_DRAFTS_BY_ADDRESS = {
    "json-schema.org/schema": DRAFT_2020,
    **{_SCHEME_AND_FRAGMENT.sub("", uri): draft for draft, uri in METASCHEMAS.items()},
}
_DOCUMENT_URI = "https://waypost.invalid/schema"
_MAX_LIBRARY_MESSAGE_LENGTH = 200


def compile_schema(
    schema: dict[str, Any],
    *,
    registry: jsonschema_rs.Registry | None = None,
    max_pattern_bytes: int = MAX_PATTERN_BYTES,
) -> jsonschema_rs.Validator:
    """Raises InvalidSchema if the schema does not compile."""
    try:
        return jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=True,
            pattern_options=jsonschema_rs.RegexOptions(size_limit=max_pattern_bytes),
            registry=registry,
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise invalid_schema([_problem(error, ())]) from None


def compile_subschemas(schema: dict[str, Any], locations: Sequence[Path]) -> jsonschema_rs.Validator:
    """One validator for many parts of a schema: `{"3": value}` is checked against `locations[3]`.

    Compiling each part alone would compile what they refer to again and again.
    """
    registry = jsonschema_rs.Registry([(_DOCUMENT_URI, schema)], draft=draft_of(schema), retriever=_refuse)
    references = {
        str(number): {"$ref": f"{_DOCUMENT_URI}#{_pointer(location)}"}
        for number, location in enumerate(locations)
    }
    return compile_schema({"properties": references}, registry=registry)


def draft_of(schema: dict[str, Any], location: Path = ()) -> int:
    uri = schema.get("$schema", METASCHEMAS[DRAFT_2020])
    draft = _DRAFTS_BY_ADDRESS.get(_SCHEME_AND_FRAGMENT.sub("", uri)) if isinstance(uri, str) else None
    if draft is None:
        message = f"{shown(uri)} is not one of the drafts 4, 6, 7, 2019-09 and 2020-12"
        raise invalid_schema([(field_name((*location, "$schema")), message)])
    return draft


def check_against_metaschema(schema: dict[str, Any], draft: int, location: Path = ()) -> None:
    try:
        jsonschema_rs.meta.validate({**schema, "$schema": METASCHEMAS[draft]})
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise invalid_schema([_problem(error, location)]) from None


class AssertionChecker:
    """Checks single keywords with a scalar limit, such as `pattern` or `minimum`, compiling each once."""

    def __init__(self) -> None:
        self._validators: dict[tuple[str, str], jsonschema_rs.Validator] = {}

    def passes(self, keyword: str, limit: Any, value: Any) -> bool:
        key = (keyword, repr(limit))
        if key not in self._validators:
            self._validators[key] = compile_schema({keyword: limit})
        return self._validators[key].is_valid(value)


def _refuse(uri: str) -> NoReturn:
    raise LookupError(f"{uri} is outside the schema")


def _pointer(location: Path) -> str:
    return "".join("/" + quote(str(step).replace("~", "~0").replace("/", "~1"), safe="") for step in location)


def _problem(error: Exception, location: Path) -> tuple[str, str]:
    # A failed anyOf says only that nothing matched. Its first alternative says what was wanted.
    while isinstance(error, jsonschema_rs.ValidationError) and isinstance(
        error.kind, jsonschema_rs.ValidationErrorKind.AnyOf
    ):
        causes = [cause for alternative in error.kind.context for cause in alternative]
        error = max(causes, key=lambda cause: len(cause.instance_path))
    message = shortened(getattr(error, "message", str(error)), _MAX_LIBRARY_MESSAGE_LENGTH)
    return field_name((*location, *getattr(error, "instance_path", ()))), message
