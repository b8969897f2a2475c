import re
from hashlib import sha256

import pytest

from tests.trust.fixtures import create, enrol
from tests.trust.wire import Wire, outcome, prepared, reason_of, sql, stored_bytes, unique, until
from waypost import errors


def write(wire, context_id, version, data=b"{}", credential=None):
    return wire.call("ReplaceContext", credential, context_id=context_id, version=version, data=data)


def test_ids_name_the_domain_and_day_and_count_up(wire):
    domain = unique("ids")
    for number in (1, 2):
        assert re.fullmatch(rf"{domain}_\d{{8}}_00000{number}", create(wire, domain=domain))
    assert create(wire).startswith("anything_")
    assert outcome(create, wire, domain="a/b") == "INVALID_REQUEST"


def test_a_reserved_id_is_written_once_and_by_whoever_reserved_it(wire, agent):
    context_id, other = wire.call("GenerateContextId", agent.key).context_id, enrol(wire)
    with pytest.raises(errors.TooEarly) as early:
        wire.call("GetContext", other.key, context_id=context_id)
    assert early.value.details == {"waiting_for": "creation"}
    assert outcome(create, wire, other.key, context_id=context_id) == "PERMISSION_DENIED"
    assert create(wire, agent.key, context_id=context_id) == context_id
    assert not wire.call("GetContext", context_id=context_id).HasField("expires_at")
    assert outcome(create, wire, agent.key, context_id=context_id) == "ALREADY_EXISTS"
    assert outcome(create, wire, agent.key, context_id="made_20260101_000001") == "NOT_FOUND"


@pytest.mark.parametrize("verb", ["PUT", "PATCH"])
def test_each_refusal_has_its_status_and_details(wire, verb):
    write(wire, context_id := create(wire), 1)
    for version, body, status, details in [
        ("1", b"{}", 412, {"current_version": 2}),
        ("3", b"{}", 425, {"waiting_for": "version", "current_version": 2}),
        ("", b"{}", 428, {}),
        ("2", b'{"password":"x"}', 422, {"fields": [{"field": "password", "kind": "field_name"}]}),
        ("2", b'"%b"' % (b"x" * 2**20), 413, {"limit": "document_bytes", "maximum": 2**20}),
        ("2", b"[" * 65 + b"]" * 65, 413, {"limit": "document_depth", "maximum": 64}),
    ]:
        response = wire.rest(verb, f"/v1/contexts/{context_id}", body, {"X-Context-Version": version})
        assert (response.status_code, response.json()["error"]["details"]) == (status, details)
    assert wire.call("GetContext", context_id=context_id, version=2).version == 2


def test_a_write_that_loses_in_the_database_gets_409(wire):
    context_id = create(wire)
    # What another node's write looks like before word of it arrives.
    sql(wire.broker, f"UPDATE contexts SET revision = 2, version = 2 WHERE context_id = '{context_id}'")
    response = wire.rest("PUT", f"/v1/contexts/{context_id}", b"{}", {"X-Context-Version": "1"})
    assert (response.status_code, response.json()["error"]["details"]) == (409, {"current_version": 2})
    wire.call("DeleteContext", context_id=context_id)


def test_patches_cannot_grow_a_document_past_the_limit(wire):
    half = b"x" * 600_000
    context_id = create(wire, data=b'{"a":"%b"}' % half)
    assert (
        outcome(wire.call, "PatchContext", context_id=context_id, version=1, patch=b'{"b":"%b"}' % half)
        == "TOO_LARGE"
    )


def test_the_rate_limit_is_for_one_callers_writes_on_one_context(new_broker):
    with Wire(new_broker(config={"limits": {"context_calls_per_second": 0.001}})) as wire:
        context_id, other = create(wire, writers=["*"]), enrol(wire)
        write(wire, context_id, 1)
        response = wire.rest("PUT", f"/v1/contexts/{context_id}", b"{}", {"X-Context-Version": "2"})
        assert (reason_of(response), int(response.headers["retry-after"]) > 0) == ("RATE_LIMITED", True)
        assert wire.call("GetContext", context_id=context_id).version == 2
        write(wire, create(wire), 1)
        write(wire, context_id, 2, credential=other.key)
        recovery = {"context_id": context_id, "version": 3, "data": b"{}", "intent": "error_recovery"}
        assert outcome(wire.call, "ReplaceContext", other.key, **recovery) == "PERMISSION_DENIED"
        wire.call("RegisterAgent", agent_type=other.name, grants=["intent:error_recovery"])
        assert wire.call("ReplaceContext", other.key, **recovery).version == 4


def test_json_comes_back_exactly(wire):
    members = '"big":123456789012345678901234567890,"two":2,"real":2.0,'
    members += '"fine":0.10000000000000000001,"文":"مرحبا😀\\u0000"'
    document = f"{{{members}}}".encode()
    context_id = create(wire)
    write(wire, context_id, 1, document)
    assert document in wire.rest("GET", f"/v1/contexts/{context_id}").content
    wire.call("PatchContext", context_id=context_id, version=2, patch=b'{"new":{"n":1.50,"gone":null}}')
    assert wire.call("GetContext", context_id=context_id).data == document[:-1] + b',"new":{"n":1.50}}'


def test_history_is_paged_in_order(wire):
    context_id = create(wire, data=b"1")
    for version in range(1, 5):
        write(wire, context_id, version, b"%d" % (version + 1))
    pages, token = [], ""
    while token or not pages:
        page = wire.call("ListContextVersions", context_id=context_id, after=1, page_size=2, page_token=token)
        pages.append([entry.data for entry in page.versions])
        token = page.next_page_token
    assert pages == [[b"2", b"3"], [b"4", b"5"]]
    assert page.versions[-1].data_hash == sha256(b"5").hexdigest()
    assert (
        outcome(wire.call, "ListContextVersions", context_id=context_id, page_token="x") == "INVALID_REQUEST"
    )


def test_a_watch_resumes_follows_and_ends_with_the_access(wire, agent):
    write(wire, context_id := create(wire, readers=[agent.name]), 1)
    with wire.stream(
        "WatchContext", *prepared("WatchContext", agent.key, context_id=context_id, after=1)
    ) as versions:
        assert next(versions).version == 2
        write(wire, context_id, 2, b"[3]")
        assert next(versions).data == b"[3]"
        wire.call("UpdateContextSettings", context_id=context_id, clear=["readers"])
        assert outcome(next, versions) == "NOT_FOUND"
    assert outcome(wire.call, "WatchContext", context_id=context_id, after=9) == "TOO_EARLY"


def test_readers_writers_and_the_owner_may_each_do_more(wire):
    stranger, reader, writer, owner = (enrol(wire) for _ in range(4))
    context_id = create(wire, owner.key, readers=[reader.name], writers=[writer.name])

    def attempts(who, version):
        reads = {
            outcome(wire.call, name, who.key, context_id=context_id)
            for name in ("GetContext", "ListContextVersions", "WatchContext")
        }
        owning = [
            outcome(wire.call, name, who.key, context_id=context_id)
            for name in ("UpdateContextSettings", "DeleteContext")
        ]
        return [*reads, outcome(write, wire, context_id, version, credential=who.key), *owning]

    assert attempts(stranger, 1) == ["NOT_FOUND"] * 4
    assert attempts(reader, 1) == ["OK", *["PERMISSION_DENIED"] * 3]
    assert attempts(writer, 1) == ["OK", "OK", *["PERMISSION_DENIED"] * 2]
    assert wire.call("GetContext", context_id=context_id).participants == [owner.name, writer.name]
    assert attempts(owner, 2) == ["OK", "NOT_FOUND", "OK", "OK"]


def test_lists_filter_and_show_only_what_the_caller_may_read(wire, agent):
    domain = unique("list")
    schema_id = wire.call("RegisterSchema", document=b'{"type":"object"}', type=domain).schema_id
    own = create(wire, agent.key, domain=domain)
    public = create(wire, domain=domain, readers=["*"], schema_id=schema_id)
    hidden = create(wire, domain=domain, readers=[agent.name + "x"])
    create(wire, domain=f"{domain}_2")
    wire.call("GenerateContextId", domain=domain)

    def listed(credential=None, **filters):
        return [found.context_id for found in wire.call("ListContexts", credential, **filters).contexts]

    assert listed(domain=domain) == [own, public, hidden]
    assert listed(agent.key, domain=domain) == [own, public]
    assert listed(schema_id=domain) == [public]
    assert listed(participant=agent.name) == [own]
    token = wire.call("ListContexts", domain=domain, page_size=2).next_page_token
    assert listed(domain=domain, page_token=token) == [hidden]


def test_settings_change_without_a_new_version(wire):
    context_id = create(wire, metadata=b'{"team":"a"}', readers=["*"], ttl_seconds=3600)
    changed = wire.call(
        "UpdateContextSettings", context_id=context_id, metadata=b'{"team":"b"}', clear=["ttl_seconds"]
    )
    assert (changed.version, changed.metadata, changed.readers) == (1, b'{"team":"b"}', ["*"])
    assert not changed.HasField("expires_at")
    for bad in (
        {"metadata": b"[]"},
        {"ttl_seconds": float("nan")},
        {"readers": ['a"']},
        {"clear": ["owner"]},
    ):
        assert outcome(wire.call, "UpdateContextSettings", context_id=context_id, **bad) == "INVALID_REQUEST"


@pytest.mark.parametrize("ending", ["DeleteContext", "UpdateContextSettings"])
def test_deletion_and_expiry_erase_every_version_and_the_log_still_verifies(wire, ending):
    marker = b'{"note":"%b"}' % unique("private").encode()
    write(wire, context_id := create(wire, data=marker, metadata=marker), 1, marker)
    assert marker in stored_bytes(wire.broker)
    wire.call(ending, context_id=context_id, **({} if ending == "DeleteContext" else {"ttl_seconds": 0.01}))
    until(
        lambda: (
            not sql(
                wire.broker,
                f"SELECT 1 FROM events WHERE subject = 'context/{context_id}' AND payload IS NOT NULL",
            )
        )
    )
    assert marker not in stored_bytes(wire.broker)
    assert outcome(wire.call, "GetContext", context_id=context_id) == "NOT_FOUND"
    assert outcome(write, wire, context_id, 2) == "NOT_FOUND"
    assert wire.call("VerifyLog").intact
