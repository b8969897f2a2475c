"""Putting, listing, deleting and fetching."""

import json

import pytest

from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.outbound.support import one_store
from tests.secrets.support import new_value
from tests.trust.fixtures import enrol
from tests.trust.wire import outcome, prepared, reason_of, sql, unique, until
from waypost.errors import NotFound


@pytest.fixture
def secret(wire):
    name, value = unique("db"), new_value()
    wire.call("PutSecret", name=name, value=value, description="The orders database")
    return name, value, enrol(wire, grants=[f"secret:{name}"])


def fetches(broker, name):
    found = sql(broker, f"SELECT actor, detail FROM events WHERE subject LIKE 'lease/{name}/%'")
    return [(actor, json.loads(detail)["version"]) for actor, detail in found]


def test_an_administrator_puts_lists_and_deletes_over_rest(wire):
    name, value = unique("db"), " 密码\r\n" + new_value()
    reader, path = enrol(wire, grants=["secret:db_*"]), f"/v1/secrets/{name}"
    first = wire.rest("POST", "/v1/secrets", json.dumps({"name": name, "value": "a", "description": "DB"}))
    second = wire.rest("PUT", path, json.dumps({"value": value}))
    assert [(put.json()["version"], put.json()["description"]) for put in (first, second)] == [
        (1, "DB"),
        (2, "DB"),
    ]
    assert second.json() in wire.rest("GET", "/v1/secrets?page_size=1000").json()["secrets"]
    lease = wire.rest("POST", f"{path}/fetch", credential=reader.key).json()
    assert (lease["value"], lease["version"], lease["lease_seconds"]) == (value, 2, 300)

    assert reason_of(wire.rest("DELETE", path)) == "OK"
    assert name not in wire.rest("GET", "/v1/secrets?page_size=1000").text
    assert reason_of(wire.rest("POST", f"{path}/fetch", credential=reader.key)) == "NOT_FOUND"
    assert reason_of(wire.rest("DELETE", path)) == "NOT_FOUND"
    assert wire.call("PutSecret", name=name, value="b").version == 3


def test_a_fetch_takes_a_signature_and_the_grant(wire, secret, agent):
    name, value, reader = secret
    token = wire.call("CreateToken", kind="CREDENTIAL_KIND_AGENT_TOKEN", principal=reader.name).token
    assert outcome(wire.call, "FetchSecret", token, name=name) == "SIGNATURE_REQUIRED"
    assert outcome(wire.call, "FetchSecret", name=name) == "SIGNATURE_REQUIRED"
    for wanted in (name, "absent"):
        assert outcome(wire.call, "FetchSecret", agent.key, name=wanted) == "PERMISSION_DENIED"
    assert fetches(wire.broker, name) == []

    for _ in range(2):
        assert wire.call("FetchSecret", reader.key, name=name, idempotency_key="same").value == value
    assert fetches(wire.broker, name) == [(reader.name, 1)] * 2
    wire.call("RegisterAgent", agent_type=reader.name, clear=["grants"])
    assert outcome(wire.call, "FetchSecret", reader.key, name=name, idempotency_key="same") == (
        "PERMISSION_DENIED"
    )


def test_a_signed_fetch_works_once(wire, secret):
    name, value, reader = secret
    call = prepared("FetchSecret", reader.key, name=name)
    assert wire.send("FetchSecret", *call).value == value
    assert outcome(wire.send, "FetchSecret", *call) == "REPLAYED"


def test_a_repeated_put_is_known_by_its_value(wire):
    put = {"name": unique("db"), "idempotency_key": unique("key")}
    assert [wire.call("PutSecret", value="one", **put).version for _ in range(2)] == [1, 1]
    assert outcome(wire.call, "PutSecret", value="two", **put) == "IDEMPOTENCY_KEY_REUSED"


@pytest.mark.parametrize(
    "body",
    [
        '{"name": "a/b", "value": "VALUE"}',
        '{"name": "a", "value": ["VALUE"]}',
        '{"name": "a", "value": "VALUE\\u0000"}',
        '{"name": "a", "value": "VALUE',
        '{"name": "a", "value": "' + "VALUE" * 20_000 + '"}',
        '{"name": "a", "value": ""}',
    ],
    ids=["name", "type", "nul", "cut", "long", "empty"],
)
@one_store
def test_a_refusal_does_not_repeat_the_value(wire, body):
    reply = wire.rest("POST", "/v1/secrets", body)
    assert reply.status_code in (400, 413) and "VALUE" not in reply.text


@pytest.fixture(scope="module")
def hasty():
    """Each test leaves it with no secret."""
    with running_broker(config={"secrets": {"lease_seconds": 1}}) as broker:
        yield broker


def test_the_sdk_keeps_a_value_for_its_lease_and_hides_it(hasty):
    key = hasty.enrol("reader", grants=["secret:db"])
    with hasty.blocking_client() as admin, hasty.blocking_client(key=key) as reader:
        admin.put_secret("db", "first-value")
        lease = reader.fetch_secret("db")
        assert lease.value == "first-value" and "first-value" not in f"{lease} {lease!r}"
        admin.put_secret("db", "second-value")
        until(lambda: reader.fetch_secret("db").value == "second-value")
        assert fetches(hasty, "db") == [("reader", 1), ("reader", 2)]
        admin.delete_secret("db")
        with pytest.raises(NotFound):
            reader.fetch_secret("db", refresh=True)
        assert list(admin.list_secrets()) == []


def test_the_commands_store_a_saved_file_and_rotate_the_key(hasty, tmp_path):
    shell, keys = QuickShell(hasty), hasty.data_dir / "master.key"
    hasty.enrol("operator", grants=["secret:vault"]).save(tmp_path / "reader.key")
    (tmp_path / "value").write_bytes("\ufeffline one\n密码 \r\n\r\n".encode())
    shell("secrets", "put", "vault", "--file", tmp_path / "value")
    old = keys.read_text().split()[-1]
    new = shell("master-keys", "add", keys).strip()
    assert "in use" in shell("master-keys", "remove", keys, old, status=1)
    listed = shell.json("master-keys", "rotate")["keys"]
    assert [(key["key_id"], key["state"], key["values"]) for key in listed] == [
        (old, "unused", 0),
        (new, "current", 1),
    ]
    shell("master-keys", "remove", keys, old)
    assert old not in keys.read_text() and keys.stat().st_mode & 0o777 == 0o600
    assert shell("secrets", "fetch", "vault", "--key-file", tmp_path / "reader.key") == "line one\n密码 \n"
    shell("secrets", "delete", "vault")
