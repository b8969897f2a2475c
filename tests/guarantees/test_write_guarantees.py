"""Durable, one winner, valid, attributed and idempotent, for writes to contexts."""

import asyncio

import pytest

from scripts.postgres import Postgres
from tests.conftest import running_broker
from tests.trust import fixtures
from tests.trust.fixtures import ANYTHING, NO_RATE_LIMIT, create, enrol
from tests.trust.wire import Wire, encoded, outcome, prepared, race, reason_of, session_call, unique
from waypost import errors

wire, agent, two_nodes = fixtures.wire, fixtures.agent, fixtures.two_nodes

WRITERS = 16


def history(wire, context_id):
    return list(wire.call("ListContextVersions", context_id=context_id, page_size=1000).versions)


def replacement(credential, context_id, version=1, data=b'{"n":1}', **fields):
    return prepared("ReplaceContext", credential, context_id=context_id, version=version, data=data, **fields)


async def write_until_crash(broker, crash):
    """Returns the last acknowledged version of each context. Version n holds {"n": n}."""
    acknowledged, loaded = {}, asyncio.Event()
    async with broker.client() as client:
        await client.register_schema(ANYTHING)

        async def write():
            written = await client.create_context("anything_v1", {"n": 1})
            while True:
                acknowledged[written.context_id] = version = written.version
                if sum(acknowledged.values()) > 20 * WRITERS:
                    loaded.set()
                written = await client.replace_context(
                    written.context_id, {"n": version + 1}, version=version
                )

        writers = [asyncio.create_task(write()) for _ in range(WRITERS)]
        await asyncio.wait_for(loaded.wait(), 60)
        await asyncio.to_thread(crash)
        for writer in writers:
            writer.cancel()
        endings = await asyncio.gather(*writers, return_exceptions=True)
    assert not [ending for ending in endings if isinstance(ending, Exception)]
    return acknowledged


async def check_survivors(broker, acknowledged):
    async with broker.client() as client:
        for context_id, last in acknowledged.items():
            versions = [(v.version, v.data["n"]) async for v in client.list_context_versions(context_id)]
            assert len(versions) >= last
            assert versions == [(n, n) for n in range(1, len(versions) + 1)]
        # Writing goes on, and no id is given out twice.
        assert (await client.create_context("anything_v1", {})).context_id not in acknowledged
        report = await client.verify_log()
    assert report.intact and report.events > sum(acknowledged.values())


async def test_durable_when_the_broker_is_killed_under_load(new_broker):
    broker = new_broker(config=NO_RATE_LIMIT)
    acknowledged = await write_until_crash(broker, broker.kill)
    broker.start()
    await check_survivors(broker, acknowledged)


@pytest.mark.usefixtures("postgres")
async def test_durable_when_postgres_crashes_under_load():
    with (
        Postgres() as server,
        running_broker(config=NO_RATE_LIMIT, database_url=server.new_database()) as broker,
    ):
        try:
            acknowledged = await write_until_crash(broker, server.crash)
        finally:
            server.start()
        await check_survivors(broker, acknowledged)


def race_for_versions(wires):
    context_id = create(wires[0])
    for version in range(1, 9):

        def write(number, version=version):
            data, through = b'{"by":%d}' % number, wires[number % len(wires)]
            name, field = ("PatchContext", "patch") if number % 3 else ("ReplaceContext", "data")
            try:
                through.call(name, context_id=context_id, version=version, **{field: data})
            except errors.VersionError as lost:
                assert lost.current_version == version + 1
                return None
            return data

        [winner] = filter(None, race(write, range(8)))
        for through in wires:
            latest = through.call("GetContext", context_id=context_id)
            assert (latest.version, latest.data) == (version + 1, winner)
    assert [entry.version for entry in history(wires[-1], context_id)] == list(range(1, 10))


def test_one_winner_among_racing_writers(wire):
    race_for_versions([wire])


def test_one_winner_across_two_nodes(two_nodes):
    race_for_versions(two_nodes)
    assert two_nodes[0].call("VerifyLog").intact


async def test_one_winner_means_that_no_update_is_lost(two_nodes):
    context_id = create(two_nodes[0], data=b'{"count":0}')
    async with two_nodes[0].broker.client() as one, two_nodes[1].broker.client() as other:
        await asyncio.gather(
            *(client.update(context_id, lambda d: {"count": d["count"] + 1}) for client in [one, other] * 10)
        )
        context = await one.get_context(context_id)
    assert (context.version, context.data) == (21, {"count": 20})


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{"level":"low"}', "SCHEMA_VIOLATION"),
        (b'{"level":null}', "SCHEMA_VIOLATION"),
        (b"[]", "SCHEMA_VIOLATION"),
        # A reader that takes the first of two keys would see the bad value.
        (b'{"level":"low","level":"LOW"}', "MALFORMED_INPUT"),
    ],
)
def test_valid_on_every_way_to_write(wire, data, reason):
    document = b"{type: level_v1, fields: [{name: level, type: string, required: true, enum: [LOW]}]}"
    schema_id = wire.call("RegisterSchema", document=document).schema_id
    domain = unique("valid")
    context_id = create(wire, data=b'{"level":"LOW"}', schema_id=schema_id, domain=domain)
    assert outcome(create, wire, data=data, schema_id=schema_id, domain=domain) == reason
    assert outcome(wire.call, "ReplaceContext", context_id=context_id, version=1, data=data) == reason
    assert outcome(wire.call, "PatchContext", context_id=context_id, version=1, patch=data) == reason
    for verb in ("PUT", "PATCH"):
        assert (
            reason_of(wire.rest(verb, f"/v1/contexts/{context_id}", data, {"X-Context-Version": "1"}))
            == reason
        )
    assert [context.version for context in wire.call("ListContexts", domain=domain).contexts] == [1]


def test_attributed_to_the_credential_that_wrote(wire, agent):
    token = wire.call("CreateToken", kind="CREDENTIAL_KIND_ADMIN_TOKEN", principal="user:kim").token
    context_id = create(wire, agent.key)
    wire.send("ReplaceContext", *replacement(token, context_id))
    # The header names a person only in dev mode.
    headers = {"X-Context-Version": "2", "X-Dev-User": "kim"}
    assert wire.rest("PUT", f"/v1/contexts/{context_id}", b"{}", headers, agent.key).is_success
    assert [entry.author for entry in history(wire, context_id)] == [agent.name, "user:kim", agent.name]


def test_attributed_so_an_altered_grpc_call_is_refused(wire, agent):
    context_id, other = create(wire, agent.key, writers=["*"]), enrol(wire)
    body, metadata = replacement(agent.key, context_id)
    signed = dict(metadata)
    altered = [
        ("ReplaceContext", body.replace(b'"n":1', b'"n":2'), signed),
        ("ReplaceContext", body + encoded("ReplaceContext", idempotency_key="k"), signed),
        ("PatchContext", body, signed),
        ("ReplaceContext", body, signed | {"waypost-nonce": "n" * 24}),
        ("ReplaceContext", body, signed | {"waypost-created": str(int(signed["waypost-created"]) + 1)}),
        ("ReplaceContext", body, signed | {"waypost-key-id": other.key.key_id}),
    ]
    for name, sent, claims in altered:
        assert outcome(wire.send, name, sent, list(claims.items())) == "INVALID_SIGNATURE"
    assert wire.send("ReplaceContext", body, metadata).version == 2


def test_attributed_so_an_altered_http_request_is_refused(wire, agent):
    path, other_path = (f"/v1/contexts/{create(wire, agent.key)}" for _ in range(2))
    signed = wire.http_request("PUT", path, b'{"n":1}', {"X-Context-Version": "1"}, agent.key)
    headers = {name: value for name, value in signed.headers.items() if name != "content-length"}
    other_digest = wire.http_request("PUT", path, b'{"n":2}', {}, agent.key).headers["content-digest"]
    altered = [
        ("PUT", path, b'{"n":2}', headers),
        ("PUT", path, b"", headers),
        ("PUT", path, b'{"n":2}', headers | {"content-digest": other_digest}),
        ("PATCH", path, b'{"n":1}', headers),
        ("PUT", other_path, b'{"n":1}', headers),
        ("PUT", f"{path}?intent=data_enrichment", b'{"n":1}', headers),
        ("PUT", path, b'{"n":1}', headers | {"x-context-version": "2"}),
        ("PUT", path, b'{"n":1}', headers | {"x-intent-type": "data_enrichment"}),
        ("PUT", path, b'{"n":1}', headers | {"idempotency-key": "k"}),
    ]
    for verb, target, body, sent in altered:
        assert reason_of(wire.http.request(verb, target, content=body, headers=sent)) == "INVALID_SIGNATURE"
    assert wire.http.send(signed).json()["version"] == 2


def capture(wire):
    """Send signed writes over gRPC and HTTP. Returns a check that replays them through another wire."""
    key, domain = enrol(wire).key, unique("replay")
    context_id = create(wire, key, domain=domain)
    path = f"/v1/contexts/{context_id}"
    creation = prepared("CreateContext", key, schema_id="anything_v1", data=b"{}", domain=domain)
    post = wire.http_request(
        "POST", f"/v1/contexts?domain={domain}", b"{}", {"X-Context-Schema-ID": "anything_v1"}, key
    )
    early_call = replacement(key, context_id, version=2)
    early_put = wire.http_request("PUT", path, b"{}", {"X-Context-Version": "2"}, key)

    def send_all(through):
        results = [
            outcome(through.send, "CreateContext", *creation),
            outcome(through.send, "ReplaceContext", *early_call),
        ]
        for request in (post, early_put):
            # The Host header stays as it was signed, as it does behind a load balancer.
            target = request.url.raw_path.decode()
            response = through.http.request(
                request.method, target, content=request.content, headers=request.headers
            )
            results.append(reason_of(response))
        return results

    assert send_all(wire) == ["OK", "TOO_EARLY"] * 2
    # From here on, only their spent nonces stop the two that were refused.
    wire.send("ReplaceContext", *replacement(key, context_id))

    def replay(through):
        assert send_all(through) == ["REPLAYED"] * 4
        assert [c.version for c in through.call("ListContexts", domain=domain).contexts] == [2, 1, 1]

    return replay


def test_attributed_so_a_replay_does_nothing_even_after_a_restart(new_broker):
    broker = new_broker()
    with Wire(broker) as before:
        replay = capture(before)
        replay(before)
    broker.kill()
    broker.start()
    with Wire(broker) as after:
        replay(after)


def test_attributed_so_a_replay_does_nothing_on_another_node(two_nodes):
    capture(two_nodes[0])(two_nodes[1])


def test_attributed_so_a_call_sent_to_two_nodes_at_once_counts_once(two_nodes):
    key, domain = enrol(two_nodes[0]).key, unique("twice")
    create(two_nodes[0])
    for _ in range(5):
        call = prepared("CreateContext", key, schema_id="anything_v1", data=b"{}", domain=domain)
        results = race(lambda node, call=call: outcome(node.send, "CreateContext", *call), two_nodes)
        assert sorted(results) == ["OK", "REPLAYED"]
    assert len(two_nodes[0].call("ListContexts", domain=domain).contexts) == 5


def test_attributed_so_a_frame_works_once_and_on_one_connection(wire, agent):
    domain = unique("frame")
    create(wire)
    call = session_call(1, "CreateContext", schema_id="anything_v1", data=b"{}", domain=domain)
    with wire.session() as first, wire.session() as second:
        frame = first.frame(agent.key, 1, hello={"key_id": agent.key.key_id}, calls=[call])
        first.send(frame)
        assert first.reply().response
        for session in (second, first):
            session.send(frame)
            assert outcome(session.reply) == "INVALID_SIGNATURE"
    assert len(wire.call("ListContexts", domain=domain).contexts) == 1


def test_idempotent_before_the_version_gate(wire, agent):
    context_id = create(wire, agent.key)
    first = wire.send("ReplaceContext", *replacement(agent.key, context_id, idempotency_key="k"))
    wire.send("ReplaceContext", *replacement(agent.key, context_id, version=2))
    assert wire.send("ReplaceContext", *replacement(agent.key, context_id, idempotency_key="k")) == first
    headers = {"X-Context-Version": "1", "Idempotency-Key": "k"}
    assert (
        wire.rest("PUT", f"/v1/contexts/{context_id}", b'{"n":1}', headers, agent.key).json()["version"] == 2
    )
    assert len(history(wire, context_id)) == 3


def test_idempotent_keys_fit_one_request_of_one_caller(wire, agent):
    context_id, other = create(wire, agent.key, writers=["*"]), enrol(wire)
    wire.send("ReplaceContext", *replacement(agent.key, context_id, idempotency_key="k"))
    reused = replacement(agent.key, context_id, version=2, idempotency_key="k")
    assert outcome(wire.send, "ReplaceContext", *reused) == "IDEMPOTENCY_KEY_REUSED"
    same_bytes = prepared(
        "PatchContext", agent.key, context_id=context_id, version=1, patch=b'{"n":1}', idempotency_key="k"
    )
    assert outcome(wire.send, "PatchContext", *same_bytes) == "IDEMPOTENCY_KEY_REUSED"
    assert (
        wire.send("ReplaceContext", *replacement(other.key, context_id, 2, idempotency_key="k")).version == 3
    )


def test_idempotent_keys_are_not_used_up_by_a_refusal(wire, agent):
    context_id = create(wire, agent.key)
    early = replacement(agent.key, context_id, version=2, idempotency_key="k")
    assert outcome(wire.send, "ReplaceContext", *early) == "TOO_EARLY"
    assert wire.send("ReplaceContext", *replacement(agent.key, context_id, idempotency_key="k")).version == 2


def race_with_one_key(wires):
    key, domain = enrol(wires[0]).key, unique("once")
    create(wires[0])
    [context_id] = set(
        race(lambda w: create(w, key, schema_id="anything_v1", domain=domain, idempotency_key="a"), wires)
    )
    writes = race(
        lambda w: w.send("ReplaceContext", *replacement(key, context_id, idempotency_key="b")), wires
    )
    assert all(write == writes[0] for write in writes)
    assert [context.version for context in wires[0].call("ListContexts", domain=domain).contexts] == [2]


def test_idempotent_when_the_repeats_race(wire):
    race_with_one_key([wire] * 8)


def test_idempotent_across_two_nodes(two_nodes):
    race_with_one_key(two_nodes * 4)


def test_idempotent_after_a_crash(new_broker):
    broker, data = new_broker(), b"[1]"
    with Wire(broker) as before:
        context_id = create(before, data=data, idempotency_key="k")
    broker.kill()
    broker.start()
    with Wire(broker) as after:
        assert create(after, data=data, idempotency_key="k") == context_id
        assert len(after.call("ListContexts").contexts) == 1
