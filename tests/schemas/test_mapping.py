import pytest

from waypost_broker.schemas.mapping import check_mapping
from waypost_broker.schemas.validation import Violation

STRING = {"type": "string"}
NUMBER = {"type": "number"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items):
    return {"type": "array", "items": items}


SOURCE = record(
    city=STRING,
    count={"type": "integer"},
    days=array(record(rain=NUMBER)),
    note={"type": ["string", "null"]},
    owner={"anyOf": [{"type": "null"}, record(name=STRING)]},
    extras={"type": "object"},
    spot=record(lat=STRING),
    next={"$ref": "#"},
    **{"a b": STRING},
)
TARGET = record(
    "title",
    title=STRING,
    amount=NUMBER,
    tone={"enum": ["formal", "casual"]},
    place=record("lat", "lon", lat=NUMBER, lon=NUMBER),
    words=array(STRING),
    key={**STRING, "x-allow-secret": True},
    copy=record(next={"$ref": "#/properties/copy"}),
)


def check(mapping):
    return check_mapping(SOURCE, TARGET, {"title": "$.city", **mapping})


@pytest.mark.parametrize(
    "mapping",
    [
        {"amount": "$.count"},
        {"amount": {"expr": "$.days[0].rain"}},
        {"amount": "$.extras.anything[3]"},
        {"title": "$.next.next.owner.name"},
        {"title": {"expr": '$["a b"]'}},
        {"title": {"const": "$.not.a.path"}},
        {"title": "$5"},
        {"tone": "$.city"},
        {"place.lat": 1, "place.lon": "$.count"},
        {"place": {"lat": 1, "lon": 2}},
        {"copy": {"expr": "$"}},
    ],
)
def test_sound_mappings(mapping):
    assert check(mapping) == []


def test_type_mismatch():
    assert check({"amount": "$.city"}) == [
        Violation("amount", "number", "string", "Type mismatch: string -> number")
    ]


@pytest.mark.parametrize(
    ("mapping", "field", "message"),
    [
        ({"title": "$.citty"}, "title", 'the source has no field citty; did you mean "city"?'),
        ({"title": "$.city[0]"}, "title", "the source has no field city[0]"),
        ({"title": "$.days[0].snow"}, "title", "the source has no field days[0].snow"),
        ({"amuont": 1}, "amuont", 'the target has no field amuont; did you mean "amount"?'),
        ({"title.part": 1}, "title.part", "the target has no field"),
        ({"place.lat": 1}, "place.lon", "not mapped"),
        ({"tone": "Formal"}, "tone", "case-sensitive"),
        ({"place": {"const": {"lat": 1, "lon": "x"}}}, "place.lon", "must be of type number"),
        ({"title": "$.note"}, "title", "Type mismatch: string or null -> string"),
        ({"words": "$.days"}, "words[]", "Type mismatch: object -> string"),
        ({"amount": "$.count * 100"}, "amount", "only plain paths"),
        ({"amount": {"expr": 3}}, "amount", "only plain paths"),
        ({"place": {"lat": 1, "lon": 2}, "place.lat": 1}, "place.lat", "overlaps"),
    ],
)
def test_faults(mapping, field, message):
    [violation] = check(mapping)
    assert violation.field == field
    assert message in violation.message


def test_unmapped_required_field():
    assert [violation.field for violation in check_mapping(SOURCE, TARGET, {})] == ["title"]


def test_whole_objects_are_compared_field_by_field():
    assert [(violation.field, violation.message) for violation in check({"place": "$.spot"})] == [
        ("place.lat", "Type mismatch: string -> number"),
        ("place.lon", "is required by the target, but the source lacks it"),
    ]


def test_a_secret_constant_is_not_shown():
    [violation] = check({"key": 424242})
    assert "424242" not in repr(violation)


def test_schemas_that_declare_nothing_accept_any_path():
    assert check_mapping({}, {}, {"a.b": "$.c[0].d"}) == []
