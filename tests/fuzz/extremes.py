"""The values at the edges of each type, which a generator seldom hits in a short run."""

from waypost_broker import protojson

TEXTS = (
    *(
        "",
        " ",
        "*",
        "-1",
        "0",
        "9" * 5000,
        "1e999",
        "²",
        "a\0b",
        "a\r\nb",
        "%",
        "%s{0}",
        "'\"\\",
        "a:b",
        "a__b",
    ),
    *("密码", "\U0010ffff", "x" * 300, "a/../b", "$.", "$[", "1:1", "1.1", "9" * 19, "user:", "[]"),
)
_INT32 = (0, 1, -1, 2**31 - 1, -(2**31))
_INT64 = (*_INT32, 2**31, 2**53, 2**63 - 1, -(2**63))
_DOUBLES = (0, -1, 5e-324, 1e-9, 1e9, 1e18, 1.7e308, -1.7e308)
NUMBERS = (*_INT64, *_DOUBLES, 2**64, 10**400)
JSON_VALUES = (
    *(None, True, 0, "", "\0", "\ud800", [], {}, [None], [[]], [{}], 10**400, 1e308, "$.", {"": None}),
    *({"a": {"a": []}}, {"\0": "\0"}, {"expr": 1}, {"a": "$.["}, {"owners_node": 1}, {"owners_node": [{}]}),
)
_BY_KIND = {
    "string": TEXTS,
    "int32": _INT32,
    "int64": _INT64,
    "number": _DOUBLES,
    "boolean": (True, False),
    "date-time": ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999-23:59"),
    "json": JSON_VALUES,
}


def extreme_values(field):
    """For a message, values that set one field inside it."""
    if scalar := protojson.scalar_of(field):
        schema = scalar.schema
        values = schema.get("enum") or _BY_KIND[schema.get("format") or schema.get("type", "json")]
    else:
        values = [
            {inner.name: value} for inner in field.message_type.fields for value in extreme_values(inner)
        ]
    return [[value] for value in values] if field.is_repeated else list(values)


def laid_over(good, value):
    if isinstance(good, dict) and isinstance(value, dict) and value:
        return good | {name: laid_over(good.get(name), member) for name, member in value.items()}
    return value
