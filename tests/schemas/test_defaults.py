import msgspec

from waypost_broker.schemas.defaults import fill_defaults

LINE = {"type": "object", "properties": {"count": {"default": 1}}}
ORDER = {
    "allOf": [{"properties": {"tone": {"$ref": "#/$defs/tone"}}}],
    "properties": {
        "tags": {"default": []},
        "lines": {"items": {"$ref": "#/$defs/line"}},
        "gift": {"anyOf": [{"type": "null"}, LINE]},
        "either": {"anyOf": [LINE, {"type": "object"}]},
        "parent": {"$ref": "#"},
    },
    "$defs": {"line": LINE, "tone": {"default": "formal"}},
}


def test_fills_missing_fields_at_every_level():
    value = {"lines": [{}, {"count": 5}], "gift": {}, "either": {}, "parent": {"tone": None}}
    assert fill_defaults(ORDER, value) == {
        "lines": [{"count": 1}, {"count": 5}],
        "gift": {"count": 1},
        "either": {},
        "parent": {"tone": None, "tags": []},
        "tags": [],
        "tone": "formal",
    }


def test_shares_nothing_with_the_value_or_the_schema():
    value = {"lines": [{}]}
    fill_defaults(ORDER, value)["tags"].append("changed")
    assert value == {"lines": [{}]}
    assert ORDER["properties"]["tags"]["default"] == []


def test_leaves_pass_through_unread():
    digits = msgspec.Raw(b"0.10")
    assert fill_defaults(ORDER, {"gift": digits})["gift"] is digits


def test_a_recursive_default_is_filled_once():
    assert fill_defaults({"properties": {"next": {"$ref": "#", "default": {}}}}, {}) == {"next": {}}
