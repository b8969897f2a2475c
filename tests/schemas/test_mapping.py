import pytest

from tests.schemas.support import record
from waypost_broker.expressions.language import compile_expression
from waypost_broker.expressions.mapping import compile_mapping
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.validation import Violation
from waypost_broker.typecheck.mapping import Finding, Sources, check_expression, check_fit, check_mapping

STRING = {"type": "string"}
NUMBER = {"type": "number"}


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
        {"amount": "$.count * 100", "title": "$.days[-1].rain * 100 + '%'"},
        {"title": {"expr": "default($.note, 'none')"}},
        {"place": {"lat": 0.5, "lon": {"expr": "sum($.days[*].rain)"}}},
        {"words[0]": "$.city"},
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
        ({"amount": "$.count * 100 + '%'"}, "amount", "Type mismatch: string -> number"),
        ({"amount": "$.city * 100"}, "amount", "Type mismatch: string -> number"),
        ({"title": "$.count / 2"}, "title", "Type mismatch: number -> string"),
        ({"words": "$.days[*].rain"}, "words[]", "Type mismatch: number -> string"),
        ({"words": ["a", "$.count"]}, "words[1]", "Type mismatch: integer -> string"),
        ({"amount": ["$.count"]}, "amount", "Type mismatch: array -> number"),
        ({"place": {"lat": "$.count"}}, "place.lon", "not mapped"),
        ({"place": {"lat": 1, "lon": "$.count *"}}, "place.lon", "(column 9)"),
        ({"amount": {"expr": 3}}, "amount", "must be a string"),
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


def test_a_declared_name_with_dots_is_one_field():
    assert check_mapping(SOURCE, record("a.b", **{"a.b": STRING}), {"a.b": "$.city"}) == []
    assert check_mapping(SOURCE, record("expr", expr=STRING), {"expr": "$.city"}) == []


def test_a_source_may_be_a_list():
    assert check_mapping(array(STRING), TARGET, {"title": "$[0]"}) == []


SOURCES = Sources({("input",): SOURCE, ("node", "output"): SchemaGraph(SOURCE), ("loose", "output"): None})
ORDER = SchemaGraph(
    record(
        "id",
        "unit",
        id={"type": "integer"},
        unit={**STRING, "default": "kg"},
        spot=record("lat", "datum", lat=STRING, datum={**STRING, "default": "WGS84"}),
        lines=array(record("sku", sku=STRING, n=NUMBER)),
    )
)


def fit(mapping, target=ORDER, **options):
    return check_fit(SOURCES, target, compile_mapping(mapping, pytest.fail), **options)


def places(findings):
    return [(finding.kind, *finding.location) for finding in findings]


@pytest.mark.parametrize(
    "text",
    [
        "$.node.output.days[0].rain > 0.7 and $.input.city in ['a', 'b']",
        "$.loose.output.x[3] * 2 > $.unlisted.y and exists($.node)",
        "$.input.note != null and length($.input.note) > $.input.count",
        "max(last($.input.days, 3)[*].rain) > 1",
        "$.unlisted.a + 1 == 'x1'",
    ],
)
def test_sound_conditions(text):
    assert check_expression(SOURCES, compile_expression(text), "boolean") == []


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("$.input.count", 1, "Type mismatch: integer -> boolean"),
        ("1 < $.node.output.city * 2", 5, "Type mismatch: string -> number"),
        ("$.input.count == '3'", 15, "Type mismatch: integer -> string"),
        ("$.input.city > 3", 14, "Type mismatch: string -> number"),
        ("$.input.city in [1, 2]", 1, "Type mismatch: string -> number"),
        ("true and lower($.input.city)", 10, "Type mismatch: string -> boolean"),
        ("if(true, 1, 'a')", 1, "Type mismatch: integer or string -> boolean"),
        ("matches($.input.days[*].rain, 'x')", 9, "Type mismatch: number -> string"),
        ("not $.input.citty", 5, 'the source has no field input.citty; did you mean "city"?'),
        ("1 in $.input.days[*].snow", 6, "the source has no field input.days[*].snow"),
        ("1 in last(default($.input.days, []), 3)[*].snow", 6, "the source has no field [*].snow"),
    ],
)
def test_faulty_conditions(text, column, message):
    kind = "type-mismatch" if message.startswith("Type") else "unknown-path"
    findings = check_expression(SOURCES, compile_expression(text), "boolean")
    assert findings == [Finding(kind, (), message, column)]


def test_all_findings_come_back_together_with_their_locations():
    assert places(fit({"id": "$.input.city", "unit": 1, "spot.lat": "$.input.x", "idd": "$.input.y"})) == [
        ("type-mismatch", "id"),
        ("bad-constant", "unit"),
        ("unknown-path", "spot.lat"),
        ("unknown-field", "idd"),
        ("unknown-path", "idd"),
        ("unmapped-field", "spot.datum"),
    ]


def test_only_a_computed_number_may_go_to_an_integer_field():
    assert fit({"id": {"expr": "if(true, $.input.days[0].rain * 2, 0)"}}, partial=True) == []
    assert fit({"id": "$.input.days[0].rain"}, partial=True) == [
        Finding("type-mismatch", ("id",), "Type mismatch: number -> integer", 1)
    ]


@pytest.mark.parametrize(
    "spot", ["$.input.spot", {"lat": "$.input.city"}, {"lat": "1"}, {"const": {"lat": "1"}}]
)
def test_required_fields_may_come_from_another_mapping_or_a_default(spot):
    assert len(fit({"id": 1, "spot": spot})) == 2
    assert fit({"id": 1, "spot": spot}, defaults_filled=True) == []
    assert fit({"spot": spot}, partial=True) == []
    assert places(fit({"spot": spot}, defaults_filled=True)) == [("unmapped-field", "id")]


@pytest.mark.parametrize("lines", [[{"n": 1}], [{"n": "$.input.count"}], "$.input.days"])
def test_the_items_of_a_list_are_never_partial(lines):
    [finding] = fit({"lines": lines}, partial=True)
    assert "sku is required" in finding.message


def test_one_expression_as_the_whole_mapping():
    [finding] = fit("$.input.spot", defaults_filled=True)
    assert finding.message == "id is required by the target, but the source lacks it"


def test_without_a_target_only_the_sources_are_checked():
    findings = fit({"a.b": ["$.input.x", 1], "c": "$.input.city * 2"}, None)
    assert places(findings) == [("unknown-path", "a.b", 0), ("type-mismatch", "c")]
