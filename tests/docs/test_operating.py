"""The pages on running a broker."""

import asyncio
import json

import waypost
from scripts.postgres import find_programs
from tests.docs.reader import follows
from tests.identity.authority import Authority
from tests.tasks.support import collect
from waypost_broker.embedded import EdgeBroker


@follows("docs/configuration.md")
async def test_configuration(reader):
    config = reader.config("logging:")
    assert (config.storage.type, config.server.tls.cert_file) == ("postgres", "tls.crt")
    admin = await reader.start(config=reader.data("nightly_backfill"))
    intents = {intent.name: list(intent.steps) for intent in await collect(admin.list_intents())}
    assert intents["nightly_backfill"] == ["permission", "quota"] and "data_enrichment" in intents


@follows("docs/tracing.md")
async def test_tracing(reader):
    assert reader.config("otlp_endpoint").tracing.otlp_endpoint == "http://collector:4318"


@follows("docs/cluster.md")
async def test_a_cluster(reader, postgres):
    config = reader.config("drain_seconds")
    assert (config.storage.type, config.server.drain_seconds) == ("postgres", 15)

    url, nodes = postgres.new_database(), []
    for name in "abc":
        await reader.start(data_dir=name, database_url=url)
        reader.stand_in(f"{name}.internal:50051", reader.broker.address)
        nodes.append(reader.broker)
    reader.monkeypatch.setenv("WAYPOST_TOKEN", nodes[0].admin_token)
    async with (await reader.python("a.internal"))["_"] as client:
        await client.register_agent("greeter")
        nodes[0].stop()
        nodes[1].stop()
        assert (await client.get_agent("greeter")).agent_type == "greeter"


def use(reader, postgres):
    reader.stand_in("postgresql://localhost/", server := f"postgresql://waypost@127.0.0.1:{postgres.port}/")
    reader.variables |= {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "waypost"}
    reader.monkeypatch.setenv("PATH", str(find_programs()), prepend=":")
    return server


@follows("docs/databases.md")
async def test_databases(reader, postgres):
    await reader.start(data_dir="unused")
    use(reader, postgres)
    # The server's superuser already has the page's name.
    reader.stand_in("waypost", "plain")
    (reader.folder / "create.sql").write_text(reader.text("CREATE ROLE"))
    await reader.enter("psql --no-psqlrc --set ON_ERROR_STOP=1 --file create.sql postgres")
    admin = await reader.start(database_url=f"postgresql://plain@127.0.0.1:{postgres.port}/plain")
    assert (await admin.register_schema({"type": "object"}, type="note_v1")).schema_id


@follows("docs/backup.md")
async def test_backups(reader, postgres):
    admin = await reader.start()
    await admin.register_agent("greeter")
    (reader.folder / "waypost.yaml").write_text("storage: {data_dir: waypost-data}")
    reader.stand_in("/backups/monday", reader.folder / "monday")

    async def agents_of(ready):
        async with reader.broker.client(address=json.loads(ready)["grpc"]) as client:
            return [agent.agent_type for agent in await collect(client.list_agents())]

    await reader.sh("storage backup", 3)
    await admin.register_agent("latecomer")
    ready, _ = await reader.sh("storage backup")
    assert await agents_of(ready) == ["greeter"]

    use(reader, postgres)
    await reader.sh("createdb", 1)
    reader.broker.stop()
    _, ready = await reader.sh("createdb")
    assert await agents_of(ready) == ["greeter", "latecomer"]


@follows("docs/edge.md")
async def test_edge_mode(reader):
    authority = Authority(reader.folder)
    _, certificate, key = authority.issue("central")
    tls = {"cert_file": str(certificate), "key_file": str(key)}
    admin = await reader.start({"ca_file": authority.file}, config={"server": {"tls": tls}})
    reader.monkeypatch.setenv("WAYPOST_CA_FILE", str(authority.file))
    assert await reader.enter(reader.program("asyncio.run")) == "{'action': 'brake'}\n"

    for flow_id in ("car_braking", "office"):
        await admin.publish_flow({"flow_id": flow_id, "nodes": [{"node_id": "pass"}]})
    *_, token = await reader.sh("follow:car_*")
    reader.stand_in("central.internal:50051", reader.broker.address)
    edge = (await reader.python("central.internal", EdgeBroker=EdgeBroker, token=token.strip()))["edge"]
    with edge:
        assert (await asyncio.to_thread(edge.sync)).error is None
        (key := waypost.generate_key()).save("camera.key")
        async with edge.client() as local:
            assert [flow.flow_id for flow in await collect(local.list_flows())] == ["car_braking"]
            await local.register_agent("camera", public_key=key.public_key)
        reader.stand_in("/var/lib/planner", reader.folder)
        async with (await reader.python("unix:"))["client"] as camera:
            assert (await camera.get_caller()).principal == "camera"
