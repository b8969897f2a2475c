from unittest import mock

import msgspec
import pytest

from waypost.errors import TooLarge
from waypost_broker.schemas import defaults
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


def test_a_schema_is_read_once_for_all_items():
    with mock.patch.object(defaults, "declared_defaults", wraps=defaults.declared_defaults) as read:
        assert fill_defaults({"items": LINE}, [{}] * 100) == [{"count": 1}] * 100
    assert read.call_count == 1


def test_defaults_cannot_multiply_without_bound():
    with pytest.raises(TooLarge, match="defaults would add over"):
        fill_defaults({"items": {"properties": {"note": {"default": "x" * 2000}}}}, [{}] * 1000)
