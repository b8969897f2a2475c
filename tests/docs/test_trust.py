"""The pages on credentials, tenants and the audit trail."""

import json
import re
import shutil

import httpx
import jwt
from a2a.client import ClientConfig, ClientFactory
from a2a.helpers import new_data_part
from a2a.types import Message, Role, SendMessageRequest

from tests.docs.reader import follows
from tests.docs.servers import greet, serve_handler
from tests.identity.authority import Authority
from tests.identity.provider import Provider
from tests.tasks.support import collect


async def caller(reader, token):
    async with reader.broker.client(token=token.strip()) as client:
        return await client.get_caller()


def certify(reader, authority, common_name, stem):
    files = authority.issue(common_name)
    shutil.copy(files.tls_cert_file, reader.folder / f"{stem}.crt")
    shutil.copy(files.tls_key_file, reader.folder / f"{stem}.key")


@follows("docs/trust.md")
async def test_trust(reader):
    await reader.start()
    reader.stand_in("broker.internal:50051", reader.broker.address)
    [token] = await reader.sh("enrolment", 1)
    reader.stand_in("THE_TOKEN", token.strip())
    await reader.sh("enrolment")
    async with (await reader.python("waypost.Agent"))["agent"].client as scorer:
        assert (await scorer.get_caller()).principal == "scorer"

    *_, token = await reader.sh("users add")
    dana = await caller(reader, token)
    assert (dana.principal, list(dana.roles), list(dana.grants)) == (
        "user:dana",
        ["approver"],
        ["flow:refund"],
    )

    authority = Authority(reader.folder)
    certify(reader, authority, "broker", "tls")
    admin = await reader.start({"ca_file": authority.file}, "other", config=reader.data("cert_file"))
    assert reader.broker.url.startswith("https:") and (await admin.get_caller()).principal == "user:admin"


@follows("docs/identity.md")
async def test_identity(reader):
    provider = reader.enter_context(Provider())
    reader.stand_in("https://login.example.com/realms/corp", provider.issuer)
    admin = await reader.start(config=reader.data("providers:"))
    scope = "orders:read orders:refund"
    dana = await caller(reader, provider.token(aud="waypost", groups=["support"], scope=scope))
    assert (dana.principal, list(dana.roles), sorted(dana.scopes)) == (
        "user:corp:dana",
        ["agent"],
        scope.split(),
    )

    await task_tokens(reader, admin)
    await oauth_clients(reader)
    await client_certificates(reader)


async def task_tokens(reader, admin):
    reader.stand_in("https://waypost.example.com", reader.broker.url)
    verified = []

    async def run_plugin(token):
        verified.append((await reader.python("PyJWKClient", jwt=jwt, token=token))["claims"])
        return "done"

    agent = await serve_handler(reader, "new_token", reader.broker.agent("refunder"), run_plugin=run_plugin)
    task = await admin.run_task("refunder", {}, scopes=["orders:read", "orders:refund"])
    assert [(claims["task_id"], claims["scope"]) for claims in verified] == [(task.task_id, "orders:read")]
    await agent.shutdown()


async def oauth_clients(reader):
    _, who, answer = await reader.sh("oauth-clients create")
    token = json.loads(answer)["access_token"]
    assert "refunder" in who and (await caller(reader, token)).principal == "refunder"

    client_id, secret = (reader.variables.pop(f"WAYPOST_CLIENT_{name}") for name in ("ID", "SECRET"))
    ran = await reader.python("fetch_token", client_id=client_id, secret=secret, fetch_token=lambda: token)
    for client in (ran["agent"].client, ran["client"]):
        async with client:
            assert (await client.get_caller()).principal == "refunder"


async def client_certificates(reader):
    servers, agents = Authority(reader.folder), Authority(reader.folder)
    shutil.copy(servers.file, reader.folder / "ca.crt")
    shutil.copy(agents.file, reader.folder / "agents-ca.crt")
    certify(reader, servers, "broker", "tls")
    certify(reader, agents, "refunder", "refunder")
    reader.broker.stop()
    await reader.start(config=reader.data("client_ca_file"))
    [who] = await reader.sh("--tls-cert-file")
    assert "refunder" in who and "cert_" in who


@follows("docs/secrets.md")
async def test_secrets(reader):
    admin = await reader.start()
    (reader.folder / "password.txt").write_text("correct horse\n")
    await reader.sh("secrets put")

    async def charge(input, password):
        return {"charged": password == "correct horse"}

    await serve_handler(reader, "fetch_secret", reader.broker.agent("billing"), charge=charge)
    assert (await admin.run_task("billing", {})).output == {"charged": True}

    [old] = await collect(admin.list_master_keys())
    reader.stand_in("OLD_KEY_ID", old.key_id)
    await reader.sh("master-keys add")
    [line] = (reader.folder / "waypost-data/master.key").read_text().splitlines()
    assert old.key_id not in line
    assert old.key_id not in [
        key.key_id for key in await collect(admin.list_master_keys()) if key.state == "current"
    ]
    assert (await admin.run_task("billing", {})).output == {"charged": True}


@follows("docs/tenants.md")
async def test_tenants(reader):
    admin = await reader.start()
    *_, token = await reader.sh("tenants create")
    dana = await caller(reader, token)
    assert (dana.tenant, dana.principal) == ("acme", "user:dana")
    assert (await admin.get_tenant("acme")).quotas.open_tasks == 500

    await reader.agent("greeter", greet, token=(token := reader.variables["WAYPOST_TOKEN"]))
    given = {"httpx": httpx, "ClientFactory": ClientFactory, "ClientConfig": ClientConfig}
    ran = await reader.python("create_from_url", token=token, broker=reader.broker.url, **given)
    message = Message(message_id="m1", role=Role.ROLE_USER, parts=[new_data_part({"user_name": "Ada"})])
    async with ran["client"] as client:
        assert "Hello, Ada!" in str(await collect(client.send_message(SendMessageRequest(message=message))))


@follows("docs/audit.md")
async def test_audit(reader):
    admin = await reader.start(config=reader.data("erase_after_seconds"))
    await reader.agent("greeter", greet)
    await admin.save_user("ada", roles=["agent"])
    async with reader.broker.client(token=(await admin.create_token("user-token", "ada")).token) as ada:
        task = await ada.run_task("greeter", {"user_name": "Ada"})
    reader.stand_in("TASK_ID", task.task_id)
    _, found, _, _ = await reader.sh("audit checkpoint", 4)
    reader.broker.stop()
    [story] = await reader.sh("audit checkpoint")
    assert task.task_id in found
    assert re.search(r"greeter completed #1.*Verified: 3 records", story, re.DOTALL)
