from tests.trust import fixtures
from tests.trust.wire import outcome, race, unique

wire = fixtures.wire


def publish(wire, name, fields="[{name: n, type: integer, required: true}]", extra=""):
    return wire.call("RegisterSchema", document=f"type: {name}\nfields: {fields}\n{extra}".encode())


def test_a_schema_is_published_once_and_never_changes(wire):
    name = unique("s").replace("_", "")
    first, again = publish(wire, name), publish(wire, name)
    assert (first.schema_id, first.status) == (f"sch_{name}_001", "created")
    assert (again.schema_id, again.status) == (first.schema_id, "exists")
    assert outcome(publish, wire, name, "[]") == "SCHEMA_IMMUTABLE"
    assert outcome(publish, wire, unique("s"), extra=f"id: {name}") == "SCHEMA_IMMUTABLE"
    assert wire.call("GetSchema", schema_id=name) == wire.call("GetSchema", schema_id=first.schema_id)
    assert wire.call("ListSchemas", page_token=f"sch_{name}", page_size=1).schemas[0].type == name
    assert outcome(wire.call, "GetSchema", schema_id=unique("s")) == "NOT_FOUND"


def test_racing_publishers_share_a_schema_and_never_an_id(wire):
    stem = unique("s").replace("_", "")
    results = race(lambda n: publish(wire, f"{stem}_v{n % 3}"), range(6))
    assert len({(result.type, result.schema_id) for result in results}) == 3
    assert sorted(r.schema_id[-3:] for r in results if r.status == "created") == ["001", "002", "003"]


def test_validation_names_every_bad_field(wire):
    source = publish(
        wire, unique("s"), "[{name: a, type: string, required: true}, {name: b, type: boolean}]"
    ).schema_id
    result = wire.call("ValidateSchema", schema_id=source, data=b'{"b":1}')
    assert (result.valid, sorted(found.field for found in result.violations)) == (False, ["a", "b"])
    assert wire.call("ValidateSchema", schema_id=source, data=b'{"a":""}').valid
    target = publish(wire, unique("s")).schema_id
    mapped = wire.call("ValidateSchema", schema_id=target, source_schema_id=source, mapping=b'{"n":"$.a"}')
    assert [found.field for found in mapped.violations] == ["n"]
    assert outcome(wire.call, "ValidateSchema", schema_id=source) == "INVALID_REQUEST"


def test_a_fallback_is_accepted_only_where_defaults_close_the_gap(wire):
    old, strict = (
        publish(wire, unique("s"), "[]", "additional_fields: false").schema_id,
        publish(wire, unique("s")).schema_id,
    )
    lenient = publish(wire, unique("s"), "[{name: n, type: integer, required: true, default: 1}]").schema_id
    backward = wire.call("CompareSchemas", old_schema_id=old, new_schema_id=lenient).backward
    assert (backward.compatible, backward.compatible_with_defaults, backward.reasons[0].field) == (
        False,
        True,
        "n",
    )
    for new, result in ((lenient, "OK"), (strict, "SCHEMA_NOT_ACCEPTED")):
        assert (
            outcome(
                wire.call,
                "RegisterAgent",
                agent_type=unique("a"),
                supported_schemas=[new],
                fallback_schema=old,
            )
            == result
        )
