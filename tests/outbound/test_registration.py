"""Registering an A2A server by its card, and the token that the broker calls an agent with."""

import asyncio
import contextlib
import json
import sqlite3
import subprocess
import sys

import httpx
import pytest

from tests.conftest import running_broker
from tests.outbound.remote import Remote
from tests.outbound.support import attach, card, error, one_store
from tests.tasks.endpoint import Endpoint, reply
from tests.tasks.support import Stage, unique
from waypost import errors
from waypost_broker.net.addresses import PrivateAddress, grpc_address, resolve

OLD_CARD = {
    "name": "aftersale-quality-agent",
    "description": "负责售后质检判定",
    "protocolVersion": "0.1",
    "skills": [{"id": "quality_check", "name": "质检判定", "description": "判断商品问题是否在退货范围"}],
    "authentication": {"scheme": "bearer"},
}


async def post(stage, body):
    headers = {"Authorization": f"Bearer {stage.broker.admin_token}"}
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return await client.post(f"{stage.broker.url}/v1/agents", json=body, headers=headers, timeout=30)


async def test_a_url_alone_registers_a_server(stage):
    remote = await stage.enter_async_context(Remote("HTTP+JSON"))
    remote.card.name = f"Écho Agent {unique('n')}"
    agent = (await post(stage, {"card_url": remote.url})).json()
    assert agent["agent_type"] == f"echo-agent-{remote.card.name.split()[-1]}"
    shown = [
        agent[field]
        for field in ("card_url", "endpoint", "binding", "protocol_version", "status", "warnings")
    ]
    assert shown == [remote.url, remote.url, "HTTP+JSON", "1.0", "active", []]
    assert (agent["description"], agent["input_modes"]) == (
        "Says it back.",
        ["text/plain", "application/json"],
    )
    assert [(skill["skill_id"], skill["tags"]) for skill in agent["skills"]] == [("echo", ["test"])]

    remote.card.ClearField("skills")
    again = await stage.admin.register_agent(
        card_url=f"{remote.url}/.well-known/agent-card.json", description="Mine"
    )
    assert (again.agent_type, again.skills, again.description) == (agent["agent_type"], (), "Mine")


async def test_a_card_from_before_the_standard_is_converted_and_called(stage):
    remote = await stage.enter_async_context(Remote("JSONRPC", "0.3"))
    agent = (await post(stage, {"card": OLD_CARD | {"url": f"{remote.url}/rpc"}})).json()
    assert (agent["agent_type"], agent["description"]) == (OLD_CARD["name"], OLD_CARD["description"])
    assert (agent["binding"], agent["protocol_version"], agent["skills"][0]["name"]) == (
        "JSONRPC",
        "0.3",
        "质检判定",
    )
    for words in ("converted", "'0.1'", "lacks version", "endpoint_token"):
        assert words in " ".join(agent["warnings"])
    changed = await stage.admin.register_agent(agent["agent_type"], endpoint_token="t")
    assert changed.warnings == tuple(agent["warnings"][:-1])
    task = await stage.admin.submit_task(agent["agent_type"], message="屏幕碎了")
    assert (await stage.ended(task)).output == "屏幕碎了"


async def test_a_base_url_may_have_the_older_file_as_an_editor_saved_it(stage, endpoint):
    base = f"http://127.0.0.1:{endpoint.port}/base/"
    old = OLD_CARD | {"name": unique("old"), "url": base, "skills": None, "provider": None}
    endpoint.replies = [
        reply(404),
        reply(200, json.dumps(old, indent=1).replace("\n", "\r\n").encode("utf-8-sig")),
    ]
    assert (await stage.admin.register_agent(card_url=base)).agent_type == old["name"]
    paths = [request.path for request in endpoint.requests]
    assert paths == ["/base/.well-known/agent-card.json", "/base/.well-known/agent.json"]


async def test_the_first_current_interface_that_can_be_called_is_chosen(stage, endpoint):
    offers = [
        (endpoint.url, "SOAP"),
        (endpoint.url, "JSONRPC", "0.3"),
        ("/relative",),
        (endpoint.url, "HTTP+JSON"),
    ]
    interfaces = [card(*offer)["supportedInterfaces"][0] for offer in offers]
    agent = await stage.admin.register_agent(card={"name": unique("many"), "supportedInterfaces": interfaces})
    assert (agent.binding, agent.protocol_version) == ("HTTP+JSON", "1.0")
    plain = await stage.admin.register_agent(agent.agent_type, endpoint=endpoint.url)
    assert (plain.binding, plain.warnings) == ("", ())
    assert (await stage.ended(await stage.admin.submit_task(agent.agent_type, 5))).output == {}


async def test_a_name_takes_over_no_other_agent(stage, endpoint):
    name = unique("twin")
    await stage.admin.register_agent(card=card(endpoint.url, name=name))
    for other in (card(endpoint.url + "2", name=name), card(endpoint.url, name=await stage.agent())):
        with pytest.raises(errors.AlreadyExists, match="agent_type"):
            await stage.admin.register_agent(card=other)
    moved = await stage.admin.register_agent(name, card=card(endpoint.url + "2"))
    assert moved.endpoint == endpoint.url + "2"


async def test_a_bad_card_is_refused_with_its_cause(stage, endpoint):
    good = card(endpoint.url)
    for body, cause in [
        ([], "JSON object"),
        ({}, "card.name"),
        ({"name": "x"}, "supportedInterfaces"),
        (good | {"name": "售后"}, "agent_type"),
        (good | {"name": 5}, "not an A2A agent card"),
        (good | {"skills": "many"}, "not an A2A agent card"),
        (good | {"skills": [{"id": "a"}, {"id": "a"}]}, "twice"),
        (good | {"skills": [{"description": "nameless"}]}, "skill_id"),
        (good | {"capabilities": {"streaming": "yes"}}, "streaming"),
        (good | {"description": "x" * 300_000}, "262144 bytes"),
        (good | {"documentationUrl": "https://me:pw@docs.invalid/"}, "credential"),
        (card(endpoint.url, "SOAP"), "SOAP"),
        (card(endpoint.url, version="2.0"), "2.0"),
        (card("ftp://127.0.0.1/"), "http or https"),
        (card("unix:no.sock", "GRPC"), "card.url"),
    ]:
        refusal = await post(stage, {"card": body})
        assert 400 <= refusal.status_code < 500, refusal.text
        assert cause in refusal.json()["error"]["message"]
    assert "only one" in (await post(stage, {"card": good, "endpoint": endpoint.url})).text


async def test_a_url_with_no_card_is_refused_with_its_cause(stage, endpoint):
    async with Endpoint() as elsewhere:
        for answer, cause in [
            (reply(404), "answered 404"),
            (reply(200, b"<html>"), "web page"),
            (reply(200, b"hello"), "not valid JSON"),
            (reply(200, b" " * 300_000), "262144 bytes"),
            (reply(302, b"", f"Location: {elsewhere.url}"), "no redirect"),
            (b"", "could not be read"),
        ]:
            endpoint.replies = [answer]
            refusal = await post(stage, {"card_url": endpoint.url})
            assert 400 <= refusal.status_code < 500
            assert cause in refusal.json()["error"]["message"]
    assert elsewhere.requests == []


async def test_only_an_administrator_gives_private_addresses(stage, endpoint):
    newcomer = stage.client(token=(await stage.admin.create_token("enrolment-token")).token)
    for registration in (
        {"card_url": endpoint.url},
        {"card": card(endpoint.url)},
        {"card": card(f"127.0.0.1:{endpoint.port}", "GRPC")},
        {"card": card(f"https://localhost:{endpoint.port}", "GRPC")},
    ):
        with pytest.raises(errors.PermissionDenied, match="private"):
            await newcomer.register_agent(unique("agent"), **registration)
    agent = await stage.agent()
    with pytest.raises(errors.PermissionDenied, match="administrator"):
        await (await stage.client_of(agent)).register_agent(agent, card_url=endpoint.url)
    assert endpoint.requests == []
    with pytest.raises(PrivateAddress):
        await resolve(grpc_address(f"localhost:{endpoint.port}", "url", True), allow_private=False)


async def test_the_token_reaches_its_own_server_and_nothing_else(endpoint, tmp_path):
    token = "s3cret-of-the-endpoint"
    endpoint.replies = [reply(401, f"bad token {token}".encode()), error(-32600, f"who is {token}?"), reply()]
    config = {"logging": {"level": "debug"}, "http_agents": {"allow_private_endpoints": True}}
    with running_broker(data_dir=tmp_path, config=config) as broker:
        async with Stage(broker) as stage, Endpoint() as successor:
            for where in ({"endpoint": endpoint.url}, {"card": card(endpoint.url)}):
                newcomer = stage.client(token=(await stage.admin.create_token("enrolment-token")).token)
                agent = await newcomer.register_agent(unique("agent"), endpoint_token=token, **where)
                task = await stage.ended(await stage.admin.submit_task(agent.agent_type, {}))
                assert agent.has_endpoint_token
                assert "(the endpoint token)" in task.error.message
                assert token not in repr(agent)
            assert [request.headers["authorization"] for request in endpoint.requests] == [
                f"Bearer {token}"
            ] * 2
            assert not (
                await stage.admin.register_agent(agent.agent_type, endpoint=successor.url)
            ).has_endpoint_token
            with pytest.raises(errors.InvalidRequest, match="token alone") as refusal:
                await stage.admin.register_agent(agent.agent_type, endpoint_token=f"Bearer {token}")
    with contextlib.closing(sqlite3.connect(tmp_path / "waypost.db")) as database:
        stored = [database.execute(f"SELECT * FROM {table}").fetchall() for table in ("events", "receipts")]
    assert token not in f"{stored} {refusal.value} {broker.log_path.read_text()}"


@pytest.mark.parametrize("binding", ["JSONRPC", "GRPC"])
@one_store
async def test_a_server_that_stops_becomes_inactive(tight, binding):
    remote, agent = await attach(tight, binding)
    assert (await tight.ended(await tight.admin.submit_task(agent, 1))).output == 1
    await remote.__aexit__()
    await tight.status_becomes(agent, "inactive")


@one_store
async def test_the_command_line_takes_card_files_and_terms(stage, endpoint, tmp_path):
    name = unique("saved")
    (tmp_path / "card.json").write_text(
        json.dumps(card(endpoint.url, name=name), indent=1), "utf-8-sig", newline="\r\n"
    )
    (tmp_path / "token").write_bytes(b"t0k\r\n")
    command = [sys.executable, "-m", "waypost_broker", "agents", "register", "--card", "@card.json"]
    command += ["--endpoint-token", "@token", "--skill", "sum=Adds a=b", "--input-mode", "text/plain"]
    command += ["--output-mode", "image/png", "--require-signatures", "--allow-repeated-message-ids"]
    command += ["--address", stage.broker.address, "--token", stage.broker.admin_token]
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "lacks version" in done.stdout
    agent = await stage.admin.get_agent(name)
    assert (agent.skills[0].skill_id, agent.skills[0].description) == ("sum", "Adds a=b")
    assert (agent.input_modes, agent.output_modes) == (("text/plain",), ("image/png",))
    assert agent.has_endpoint_token and agent.require_signatures and agent.allow_repeated_message_ids


@one_store
async def test_the_command_line_takes_a_card_with_no_quotes(stage, tmp_path):
    remote, name = await stage.enter_async_context(Remote("JSONRPC", "0.3")), unique("bare")
    skills = "[ { id: weigh, name: 称重 } ]"
    bare = f"{{ name: {name}, url: {remote.url}/rpc, protocolVersion: 0.2, version: 3, skills: {skills} }}"
    (tmp_path / "bare.txt").write_text(bare, "utf-8")
    (tmp_path / "broken.json").write_text('{\n"name": "x",\n}')

    async def register(argument):
        command = [sys.executable, "-m", "waypost_broker", "agents", "register", "--card", argument]
        command += ["--address", stage.broker.address, "--token", stage.broker.admin_token]
        return await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)

    assert "@FILE" in (await register("bare.txt")).stderr
    assert "cannot be read at line" in (await register("@broken.json")).stderr
    assert "protocol version '0.2'" in (await register("@bare.txt")).stdout
    assert (await stage.ended(await stage.admin.submit_task(name, 1))).state == "completed"
    assert (await stage.admin.get_agent(name)).skills[0].name == "称重"
